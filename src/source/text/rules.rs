//! The rules by which bytes become lines, and the keys that set them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::encoding::{Encoding, OnUndecodable, UNDECODABLE};
use crate::fields::pattern::Pattern;
use crate::options::{Options, Problem, Section, Size};

pub const MAX_LINE: Size = Size(1 << 20);
const LARGEST_MAX_LINE: u64 = 256 << 20;

/// The keys of every source that reads files.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct TextOptions {
    /// The files' encoding, such as "gbk", or "binary" to leave even a BOM.
    encoding: Encoding,
    /// What happens to a line with bytes that `encoding` does not allow.
    on_undecodable: Option<OnUndecodable>,
    /// A longer line is refused.
    max_line: Size,
    /// Joins lines into one event, such as a stack trace.
    multiline: Option<Multiline>,
    /// Keep the CR of a CRLF.
    keep_cr: bool,
    /// Pass over lines of nothing but white space.
    skip_blank_lines: bool,
    /// Pass over this many lines at the start of each file.
    skip_lines: u64,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Multiline {
    /// A line that matches begins an event. Any other is added to the event before it.
    pub start: Pattern,
}

#[derive(Clone, Debug, Default)]
pub struct LineRules {
    pub encoding: Encoding,
    pub on_undecodable: OnUndecodable,
    pub max_line: usize,
    pub multiline: Option<Multiline>,
    pub keep_cr: bool,
    pub skip_blank_lines: bool,
    pub skip_lines: u64,
    /// A header for the byte offset at which each event starts.
    pub offset_header: Option<String>,
}

/// Why a line is left out. Cursors of format 1 hold a variant's number, so a new one goes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refusal {
    TooLong,
    Undecodable,
}

impl Default for TextOptions {
    fn default() -> Self {
        Self {
            encoding: Encoding::ByBom,
            on_undecodable: None,
            max_line: MAX_LINE,
            multiline: None,
            keep_cr: false,
            skip_blank_lines: false,
            skip_lines: 0,
        }
    }
}

impl Options for TextOptions {
    type Resolved = LineRules;

    fn resolve(self, section: &Section<'_>) -> Result<LineRules, Problem> {
        check_max_line(self.max_line, section)?;
        Ok(LineRules {
            encoding: self.encoding,
            on_undecodable: self.on_undecodable.unwrap_or_default(),
            max_line: self.max_line.0 as usize,
            multiline: self.multiline,
            keep_cr: self.keep_cr,
            skip_blank_lines: self.skip_blank_lines,
            skip_lines: self.skip_lines,
            offset_header: None,
        })
    }
}

pub fn check_max_line(max_line: Size, section: &Section<'_>) -> Result<(), Problem> {
    match max_line.0 {
        1..=LARGEST_MAX_LINE => Ok(()),
        _ => Err(section.problem("max_line", "`max_line` must be from 1 byte to 256MiB")),
    }
}

impl Refusal {
    pub fn reason(self) -> &'static str {
        match self {
            Self::TooLong => "line_too_long",
            Self::Undecodable => UNDECODABLE,
        }
    }

    /// What is wrong with the line, and the remedy.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::TooLong => "longer than `max_line`; raise it",
            Self::Undecodable => {
                "not valid in the configured `encoding`; correct that, \
                 or set on_undecodable = \"replace\""
            }
        }
    }
}
