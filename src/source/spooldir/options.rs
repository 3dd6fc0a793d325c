//! The keys of a `spooldir` source.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fields::pattern::Pattern;
use crate::options::{Interval, OneOrMany, Options, Problem, Section, Size, from_string};
use crate::source::text::glob::Glob;
use crate::source::text::lines::{LineRules, MAX_LINE, Multiline, check_max_line};

const SUFFIX_BYTES_MAX: usize = 100;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Spooldir {
    /// The folder to watch.
    pub dir: PathBuf,
    /// Globs of the files to read. One with a `/` is matched against the path below `dir`.
    pub include: OneOrMany<Glob>,
    /// Globs of the files to leave alone.
    pub exclude: OneOrMany<Glob>,
    /// Read only files whose whole name matches this.
    pub include_regex: Option<NameRegex>,
    /// Leave alone the files and folders whose whole name matches this.
    pub exclude_regex: Option<NameRegex>,
    /// Which of the waiting files is read first.
    pub order: Order,
    /// Also read the folders below `dir`.
    pub recursive: bool,
    /// What happens to a file once its lines are durable.
    pub on_complete: OnComplete,
    /// What a finished file's name gains. Names that end in it are never read.
    pub completed_suffix: String,
    /// Flume's `trackerDir`. What it records as sent is not read again.
    pub flume_tracker_dir: Option<PathBuf>,
    /// How long a file must be unmodified before it is read.
    pub settle: Option<Interval>,
    /// The files' encoding, such as "gbk", or "binary" to leave even a BOM.
    pub encoding: Decoding,
    /// What happens to a line with bytes that `encoding` does not allow.
    pub on_undecodable: OnUndecodable,
    /// Unpack `.gz`, `.zst` and `.bz2` files.
    pub unpack: bool,
    /// A longer line is refused.
    pub max_line: Size,
    /// Joins lines into one event, such as a stack trace.
    pub multiline: Option<Multiline>,
    /// Keep the CR of a CRLF.
    pub keep_cr: bool,
    /// Pass over lines of nothing but white space.
    pub skip_blank_lines: bool,
    /// Pass over this many lines at the start of each file.
    pub skip_lines: u64,
    /// The name of a header to hold the file's path.
    pub file_header: Option<String>,
    /// The name of a header to hold the file's name.
    pub basename_header: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnComplete {
    Rename,
    Delete,
    Keep,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnUndecodable {
    Refuse,
    Replace,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Oldest,
    Newest,
}

#[derive(Clone)]
pub struct NameRegex(Pattern);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decoding {
    /// Bytes pass through, unless a BOM names an encoding.
    ByBom,
    Binary,
    From(&'static encoding_rs::Encoding),
}

impl Default for Spooldir {
    fn default() -> Self {
        Self {
            dir: PathBuf::new(),
            include: OneOrMany::default(),
            exclude: OneOrMany::default(),
            include_regex: None,
            exclude_regex: None,
            order: Order::Oldest,
            recursive: false,
            on_complete: OnComplete::Rename,
            completed_suffix: ".COMPLETED".to_owned(),
            flume_tracker_dir: None,
            settle: None,
            encoding: Decoding::ByBom,
            on_undecodable: OnUndecodable::Refuse,
            unpack: true,
            max_line: MAX_LINE,
            multiline: None,
            keep_cr: false,
            skip_blank_lines: false,
            skip_lines: 0,
            file_header: None,
            basename_header: None,
        }
    }
}

impl Options for Spooldir {
    fn validate(&mut self, section: &Section<'_>) -> Result<(), Problem> {
        if self.dir.as_os_str().is_empty() {
            return Err(section.problem("dir", "the key `dir` is needed: the folder to watch"));
        }
        self.dir = section.resolve(&self.dir);
        if !self.dir.is_dir() {
            let message = format!("{:?} is not a folder; nothing is read until it is", self.dir);
            section.warn("dir", message);
        }
        self.flume_tracker_dir = self.flume_tracker_dir.take().map(|dir| section.resolve(&dir));
        let suffix = &self.completed_suffix;
        if !(1..=SUFFIX_BYTES_MAX).contains(&suffix.len()) || suffix.contains(['/', '\0']) {
            let message = "`completed_suffix` has 1 to 100 bytes and no `/`";
            return Err(section.problem("completed_suffix", message));
        }
        check_max_line(self.max_line, section)?;
        Ok(())
    }
}

impl Spooldir {
    pub fn line_rules(&self) -> LineRules {
        LineRules {
            max_line: self.max_line.0 as usize,
            keep_cr: self.keep_cr,
            skip_blank_lines: self.skip_blank_lines,
            skip_lines: self.skip_lines,
            refuse_replaced: self.on_undecodable == OnUndecodable::Refuse
                && matches!(self.encoding, Decoding::From(from) if from != encoding_rs::UTF_8),
        }
    }

    /// `path` is relative to `dir`.
    pub fn selects(&self, path: &Path) -> bool {
        let any = |globs: &OneOrMany<Glob>| globs.0.iter().any(|glob| glob.matches(path));
        (self.include.0.is_empty() || any(&self.include))
            && self.include_regex.as_ref().is_none_or(|regex| regex.matches(path))
            && !any(&self.exclude)
            && !self.excludes_name(path)
    }

    pub fn excludes_name(&self, path: &Path) -> bool {
        self.exclude_regex.as_ref().is_some_and(|regex| regex.matches(path))
    }

    pub fn selects_all(&self) -> bool {
        self.include.0.is_empty()
            && self.exclude.0.is_empty()
            && self.include_regex.is_none()
            && self.exclude_regex.is_none()
    }
}

impl NameRegex {
    fn matches(&self, path: &Path) -> bool {
        self.0.is_match(path.file_name().unwrap_or_default().as_encoded_bytes()) == Ok(true)
    }
}

impl FromStr for NameRegex {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<Pattern>()?.whole().map(Self)
    }
}
from_string!(NameRegex);

impl FromStr for Decoding {
    type Err = String;

    fn from_str(label: &str) -> Result<Self, String> {
        match label.trim().to_lowercase().as_str() {
            "none" => Ok(Self::ByBom),
            "binary" => Ok(Self::Binary),
            label => encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())
                .map(Self::From)
                .ok_or_else(|| {
                    format!(
                        "unknown encoding {label:?}; use a label such as \"utf-8\", \"gbk\", \
                         \"utf-16le\" or \"latin1\", or \"binary\""
                    )
                }),
        }
    }
}
from_string!(Decoding);

impl Serialize for Decoding {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(match self {
            Self::ByBom => "none",
            Self::Binary => "binary",
            Self::From(encoding) => encoding.name(),
        })
    }
}
