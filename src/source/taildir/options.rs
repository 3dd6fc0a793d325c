//! The keys of a `taildir` source.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::selector::FilePattern;
use crate::event::HeaderBuf;
use crate::fields::pattern::Pattern;
use crate::options::{Interval, OneOrMany, Options, Problem, Section, Size};
use crate::source::text::charset::Charset;
use crate::source::text::glob::Glob;
use crate::source::text::lines::{
    LinePosition, LineRules, LineSplitter, MAX_LINE, Multiline, check_max_line,
};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Taildir {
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
    /// Joins lines into one event, such as a stack trace.
    pub multiline: Option<Multiline>,
    /// With `multiline`, a file's last event is whole once the file is unchanged this long.
    pub multiline_timeout: Interval,
    /// The files' encoding, such as "gbk". Without one, bytes pass through.
    pub encoding: Charset,
    /// A longer line is refused.
    pub max_line: Size,
    /// Keep the CR of a CRLF.
    pub keep_cr: bool,
    /// Pass over lines of nothing but white space.
    pub skip_blank_lines: bool,
    /// Pass over this many lines at the start of each file.
    pub skip_lines: u64,
    /// The name of a header to hold the path under which the file was first seen.
    pub file_header: Option<String>,
    /// The name of a header to hold the last part of that path.
    pub basename_header: Option<String>,
    /// The name of a header to hold the byte offset at which the event starts.
    pub offset_header: Option<String>,
    /// `paths` and `groups`, compiled.
    #[serde(skip)]
    pub(super) selectors: Vec<(FilePattern, HeaderBuf)>,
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

impl Default for Taildir {
    fn default() -> Self {
        Self {
            paths: OneOrMany::default(),
            groups: Vec::new(),
            exclude: OneOrMany::default(),
            start: Start::Beginning,
            flume_position_file: None,
            poll_interval: Interval(std::time::Duration::from_millis(250)),
            idle_timeout: Interval::seconds(120),
            multiline: None,
            multiline_timeout: Interval::seconds(2),
            encoding: Charset::default(),
            max_line: MAX_LINE,
            keep_cr: false,
            skip_blank_lines: false,
            skip_lines: 0,
            file_header: None,
            basename_header: None,
            offset_header: None,
            selectors: Vec::new(),
        }
    }
}

impl Options for Taildir {
    fn validate(&mut self, section: &Section<'_>) -> Result<(), Problem> {
        let plain = FileGroup { paths: self.paths.clone(), ..FileGroup::default() };
        let groups = self.groups.iter().map(|group| ("groups", group));
        for (key, group) in groups.chain([("paths", &plain)]) {
            let selectors = group.selectors(section).map_err(|why| section.problem(key, why))?;
            if selectors.is_empty() && (key == "groups" || self.groups.is_empty()) {
                let message = "the key `paths` is needed: globs of the files to follow";
                return Err(section.problem(key, message));
            }
            let mut headers = HeaderBuf::default();
            group.headers.iter().for_each(|(name, value)| headers.set(name, value.as_bytes()));
            for selector in selectors {
                if let Some(doubt) = selector.doubt() {
                    section.warn(key, doubt);
                }
                self.selectors.push((selector, headers.clone()));
            }
        }
        if self.poll_interval.0.is_zero() {
            return Err(section.problem("poll_interval", "`poll_interval` must be above zero"));
        }
        self.flume_position_file =
            self.flume_position_file.take().map(|path| section.resolve(&path));
        check_max_line(self.max_line, section)
    }
}

impl FileGroup {
    fn selectors(&self, section: &Section<'_>) -> Result<Vec<FilePattern>, String> {
        let by_regex = match (&self.dir, &self.name_regex) {
            (Some(dir), Some(regex)) => Some(FilePattern::regex(section.resolve(dir), regex)),
            (None, None) => None,
            _ => return Err("a group has both `dir` and `name_regex`, or neither".to_owned()),
        };
        let by_glob = self.paths.0.iter().map(|glob| FilePattern::glob(glob.trim(), section));
        by_glob.chain(by_regex).collect()
    }
}

impl Taildir {
    pub(super) fn splitter(&self) -> LineSplitter {
        let rules = LineRules {
            max_line: self.max_line.0 as usize,
            keep_cr: self.keep_cr,
            skip_blank_lines: self.skip_blank_lines,
            skip_lines: self.skip_lines,
            refuse_replaced: false,
        };
        LineSplitter::new(rules, LinePosition::default())
            .with_multiline(self.multiline.clone())
            .with_offset_header(self.offset_header.clone())
    }

    /// The headers of the file's group, or `None` if it is not to be followed.
    pub(super) fn group_of(&self, path: &Path) -> Option<&HeaderBuf> {
        let (_, headers) = self.selectors.iter().find(|(selector, _)| selector.matches(path))?;
        (!self.exclude.0.iter().any(|glob| glob.matches(path))).then_some(headers)
    }
}
