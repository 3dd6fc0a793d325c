//! The keys of an `object_store` source, and the objects that they select.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::checksum;
use crate::event::HeaderBuf;
use crate::options::{Interval, KeySet, OneOrMany, Options, Problem, Section};
use crate::source::sample::add_file_headers;
use crate::source::text::{Glob, LineRules, TextOptions};
use crate::store::{Destination, StoreOptions};

const REMEMBER_MAX: usize = 10_000_000;
/// The endings that Flume and Hadoop give to a file until it is finished and renamed.
const UNFINISHED_SUFFIXES: [&str; 2] = [".tmp", "._COPYING_"];

/// An `object_store` source's settings, once its keys are checked.
#[derive(Clone)]
pub struct ObjectSource {
    pub(super) keys: ObjectSourceOptions,
    pub(super) location: Destination,
    pub(super) lines: LineRules,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ObjectSourceOptions {
    /// The folder or URL to read, such as "s3://bucket/logs".
    url: String,
    /// How to reach the store.
    #[serde(default)]
    pub(super) store: StoreOptions,
    /// Globs of the objects to read. One with a `/` is matched against the key below `url`.
    #[serde(default)]
    include: OneOrMany<Glob>,
    /// Globs of the objects to leave alone.
    #[serde(default)]
    exclude: OneOrMany<Glob>,
    /// The pause between two looks for new objects.
    #[serde(default = "default_poll_interval")]
    pub(super) poll_interval: Interval,
    /// How many of the newest objects are remembered one by one.
    #[serde(default = "default_remember")]
    pub(super) remember: usize,
    /// The name of a header to hold the object's URL.
    file_header: Option<String>,
    /// The name of a header to hold the last part of the object's key.
    basename_header: Option<String>,
}

fn default_poll_interval() -> Interval {
    Interval(std::time::Duration::from_secs(5))
}

fn default_remember() -> usize {
    50_000
}

impl Options for ObjectSourceOptions {
    type Resolved = ObjectSource;

    const ALSO: &'static [KeySet] = &[KeySet::of::<TextOptions>()];

    fn resolve(mut self, section: &Section<'_>) -> Result<ObjectSource, Problem> {
        let mut lines = section.parse_some::<TextOptions>()?;
        // An object cannot be set aside as a spool file is, so what is wrong in it is kept as a
        // rejected event.
        lines.keeps_long_lines = true;
        self.store = self.store.resolve(section)?;
        let location = Destination::parse(section, "url", &self.url, &self.store)?;
        if self.poll_interval.0.is_zero() {
            return Err(section.problem("poll_interval", "`poll_interval` must be more than 0"));
        }
        if !(1..=REMEMBER_MAX).contains(&self.remember) {
            let message = format!("`remember` must be from 1 to {REMEMBER_MAX}");
            return Err(section.problem("remember", message));
        }
        Ok(ObjectSource { keys: self, location, lines })
    }
}

impl ObjectSource {
    /// Returns true if the object with this name, which is relative to `url`, is to be read.
    pub(super) fn selects(&self, name: &str) -> bool {
        // A glob that matches a folder stands for everything in the folder.
        let paths = || Path::new(name).ancestors().filter(|path| !path.as_os_str().is_empty());
        let any = |globs: &OneOrMany<Glob>| {
            globs.0.iter().any(|glob| paths().any(|path| glob.matches(path)))
        };
        let ObjectSourceOptions { include, exclude, .. } = &self.keys;
        is_data(name) && (include.0.is_empty() || any(include)) && !any(exclude)
    }

    /// Returns a checksum of the keys that decide which objects are read.
    pub(super) fn selection(&self) -> u32 {
        let globs = [&self.keys.include, &self.keys.exclude]
            .map(|globs| globs.0.iter().map(Glob::as_str).collect::<Vec<_>>().join("\0"));
        checksum::of(format!("{}\n{}", self.location.url, globs.join("\n")).as_bytes())
    }

    pub(super) fn url_of(&self, name: &str) -> String {
        self.location.join(name).url
    }

    /// Returns the headers that every event of the object with this name gets.
    pub(super) fn headers(&self, name: &str) -> HeaderBuf {
        let mut headers = HeaderBuf::default();
        let file = self.keys.file_header.as_deref();
        let basename = self.keys.basename_header.as_deref();
        add_file_headers(&mut headers, Path::new(&self.url_of(name)), file, basename);
        headers
    }
}

/// Returns false for the names that query engines skip, and for files that are not yet finished.
pub(super) fn is_data(name: &str) -> bool {
    let is_hidden = |segment: &str| match segment {
        // A key with such a segment is an odd key, which is reported and not passed over.
        "." | ".." => false,
        // A partition's column may begin with an underscore, as in `_day=2027-01-02`.
        _ => segment.starts_with('.') || (segment.starts_with('_') && !segment.contains('=')),
    };
    !name.split('/').any(is_hidden)
        && !UNFINISHED_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}
