//! The keys of a `taildir` source.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::files::pattern::FilePattern;
use super::pods::{Kubernetes, KubernetesOptions};
use crate::event::HeaderBuf;
use crate::fields::pattern::Pattern;
use crate::options::{Interval, KeySet, OneOrMany, Options, Problem, Section, Size};
use crate::source::sample::add_file_headers;
use crate::source::text::{Glob, LineRules, TextOptions, add_container_headers};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TaildirOptions {
    /// Globs of the files to follow, such as "/var/log/app/*.log*".
    pub paths: OneOrMany<String>,
    /// Further sets of files, each with its own headers. A file belongs to the first that has it.
    pub groups: Vec<FileGroup>,
    /// Globs of the files to leave alone. One with a `/` is matched against the whole path.
    pub exclude: OneOrMany<Glob>,
    /// Where to start in the files that are there at the source's very first start.
    pub start: Start,
    /// Flume's `positionFile`. At the very first start, its positions are taken over.
    pub flume_position_file: Option<PathBuf>,
    /// How often to look for new lines and files.
    pub poll_interval: Interval,
    /// A file that has not changed for this long is closed until it does.
    pub idle_timeout: Interval,
    /// How long the cursor of a file that is gone is kept, in case it or a copy turns up.
    pub forget_after: Interval,
    /// The most disk space that deleted files may take while they are held open to be read.
    pub max_deleted: Size,
    /// With `multiline`, a file's last event is whole once the file is unchanged this long.
    pub multiline_timeout: Interval,
    /// The name of a header to hold the path under which the file was first seen.
    pub file_header: Option<String>,
    /// The name of a header to hold the last part of that path.
    pub basename_header: Option<String>,
    /// The name of a header to hold the byte offset at which the event starts.
    pub offset_header: Option<String>,
    /// The files are a container runtime's, in CRI's format or Docker's.
    pub container_logs: bool,
    /// Adds the labels, owner and node of each log's pod, and selects pods.
    pub kubernetes: Option<KubernetesOptions>,
}

/// A `taildir` source's settings, once its keys are checked.
#[derive(Clone)]
pub struct Taildir {
    /// The patterns of `groups` and then those of `paths`, each with the headers for its files.
    pub(super) patterns: Vec<(FilePattern, HeaderBuf)>,
    pub exclude: Vec<Glob>,
    pub start: Start,
    pub flume_position_file: Option<PathBuf>,
    pub poll_interval: Interval,
    pub idle_timeout: Interval,
    pub forget_after: Interval,
    pub max_deleted: Size,
    pub multiline_timeout: Interval,
    pub lines: LineRules,
    pub file_header: Option<String>,
    pub basename_header: Option<String>,
    pub kubernetes: Option<Kubernetes>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FileGroup {
    /// Globs of the files to follow.
    pub paths: OneOrMany<String>,
    /// A folder, for `name_regex`.
    pub dir: Option<PathBuf>,
    /// Follow the files in `dir` whose whole name matches this.
    pub name_regex: Option<Pattern>,
    /// Headers for every event of these files.
    pub headers: BTreeMap<String, String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    Beginning,
    End,
}

impl Default for TaildirOptions {
    fn default() -> Self {
        Self {
            paths: OneOrMany::default(),
            groups: Vec::new(),
            exclude: OneOrMany::default(),
            start: Start::Beginning,
            flume_position_file: None,
            poll_interval: Interval(std::time::Duration::from_millis(250)),
            idle_timeout: Interval::seconds(120),
            forget_after: Interval::seconds(86_400),
            max_deleted: Size(1 << 30),
            multiline_timeout: Interval::seconds(2),
            file_header: None,
            basename_header: None,
            offset_header: None,
            container_logs: false,
            kubernetes: None,
        }
    }
}

impl Options for TaildirOptions {
    type Resolved = Taildir;

    const ALSO: &'static [KeySet] = &[KeySet::of::<TextOptions>()];

    fn resolve(self, section: &Section<'_>) -> Result<Taildir, Problem> {
        let mut all = Vec::new();
        let plain = FileGroup { paths: self.paths.clone(), ..FileGroup::default() };
        let groups = self.groups.iter().map(|group| ("groups", group));
        for (key, group) in groups.chain([("paths", &plain)]) {
            let patterns = group.patterns(section).map_err(|why| section.problem(key, why))?;
            if patterns.is_empty() && (key == "groups" || self.groups.is_empty()) {
                let message = "the key `paths` is needed: globs of the files to follow";
                return Err(section.problem(key, message));
            }
            let mut headers = HeaderBuf::default();
            group.headers.iter().for_each(|(name, value)| headers.set(name, value.as_bytes()));
            for pattern in patterns {
                if let Some(warning) = pattern.warning() {
                    section.warn(key, warning);
                }
                all.push((pattern, headers.clone()));
            }
        }
        if self.poll_interval.0.is_zero() {
            return Err(section.problem("poll_interval", "`poll_interval` must be above zero"));
        }
        if self.kubernetes.is_some() && !self.container_logs {
            return Err(section.problem("kubernetes", "`kubernetes` needs `container_logs = true`"));
        }
        let lines = section.parse_some::<TextOptions>()?;
        let lines = if self.container_logs { lines.for_container_logs(section)? } else { lines };
        Ok(Taildir {
            patterns: all,
            exclude: self.exclude.0,
            start: self.start,
            flume_position_file: self.flume_position_file.map(|path| section.absolute_path(&path)),
            poll_interval: self.poll_interval,
            idle_timeout: self.idle_timeout,
            forget_after: self.forget_after,
            max_deleted: self.max_deleted,
            multiline_timeout: self.multiline_timeout,
            lines: LineRules { offset_header: self.offset_header, keeps_long_lines: true, ..lines },
            file_header: self.file_header,
            basename_header: self.basename_header,
            kubernetes: section.nested(self.kubernetes)?,
        })
    }
}

impl FileGroup {
    fn patterns(&self, section: &Section<'_>) -> Result<Vec<FilePattern>, String> {
        let by_regex = match (&self.dir, &self.name_regex) {
            (Some(dir), Some(regex)) => Some(FilePattern::regex(section.absolute_path(dir), regex)),
            (None, None) => None,
            _ => return Err("a group has both `dir` and `name_regex`, or neither".to_owned()),
        };
        let by_glob = self.paths.0.iter().map(|glob| FilePattern::glob(glob.trim(), section));
        by_glob.chain(by_regex).collect()
    }
}

impl Taildir {
    /// Returns the headers for the events of a file that was first selected as `origin`, and is now
    /// at `path`.
    pub(super) fn headers(&self, origin: &Path, path: &Path) -> HeaderBuf {
        let pattern = self.pattern_of(origin).or_else(|| self.pattern_of(path));
        let mut headers = pattern.map(|number| self.patterns[number].1.clone()).unwrap_or_default();
        let file = self.file_header.as_deref();
        let basename = self.basename_header.as_deref();
        add_file_headers(&mut headers, origin, file, basename);
        if self.lines.is_container_log {
            add_container_headers(&mut headers, origin);
        }
        headers
    }

    /// Returns the index of the first pattern that selects this path.
    pub(super) fn pattern_of(&self, path: &Path) -> Option<usize> {
        let number = self.patterns.iter().position(|(pattern, _)| pattern.matches(path))?;
        (!self.exclude.iter().any(|glob| glob.matches(path))).then_some(number)
    }
}
