//! The rules by which bytes become lines, and the keys that set them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::csv::{Csv, CsvOptions};
use super::encoding::{Encoding, OnUndecodable, UNDECODABLE};
use super::json::{Json, JsonOptions};
use super::multiline::Multiline;
use super::state::TextState;
use super::w3c::W3cOptions;
use crate::event::HeaderBuf;
use crate::fields::pattern::Pattern;
use crate::options::{Options, Problem, Section, Size};

pub const LINE_TOO_LONG: &str = "line_too_long";
pub const MAX_LINE: Size = Size(1 << 20);
const LARGEST_MAX_LINE: u64 = 256 << 20;
/// Each key that says where a record ends, with the keys that cannot stand beside it.
const EXCLUSIVE_KEYS: [(&str, &[&str]); 3] = [
    ("csv", &["multiline", "keep_cr"]),
    ("w3c", &["csv", "multiline", "keep_cr"]),
    ("json", &["csv", "w3c", "multiline", "keep_cr", "skip_lines"]),
];

/// The keys of every source that reads files.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct TextOptions {
    /// The files' encoding, such as "gbk", or "binary" to leave even a BOM.
    encoding: Encoding,
    /// What happens to a line with bytes that `encoding` does not allow.
    on_undecodable: Option<OnUndecodable>,
    /// The longest line that is delivered.
    max_line: Size,
    /// Joins lines into one event: stack traces with "auto", or any lines by a pattern.
    multiline: Option<Multiline>,
    /// Reads CSV: a line break in quotes ends no event, and each file's first row names its
    /// columns.
    csv: Option<CsvOptions>,
    /// Reads a JSON array, or objects one after another: each element is an event.
    json: Option<JsonOptions>,
    /// Reads a W3C extended log: each row becomes a JSON object, by the latest `#Fields:` row.
    w3c: Option<W3cOptions>,
    /// Keep the CR of a CRLF, and end no line at a CR.
    keep_cr: bool,
    /// Pass over lines of nothing but white space.
    skip_blank_lines: bool,
    /// Pass over this many lines at the start of each file.
    skip_lines: u64,
    /// The name of a header to hold the number of the line at which each event starts.
    line_header: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct LineRules {
    pub encoding: Encoding,
    pub on_undecodable: OnUndecodable,
    pub max_line: usize,
    /// Whether the start of a line over `max_line` becomes a rejected event. The line is listed
    /// among the refused lines either way.
    pub keeps_long_lines: bool,
    pub multiline: Option<Multiline>,
    pub csv: Option<Csv>,
    pub json: Option<Json>,
    pub is_w3c: bool,
    /// Whether each line is a container runtime's record of what a program wrote.
    pub is_container_log: bool,
    pub keep_cr: bool,
    /// Whether a stream whose first lines end in CR alone is cut at each CR.
    pub may_end_in_cr: bool,
    pub skip_blank_lines: bool,
    pub skip_lines: u64,
    /// The name of a header for the byte offset at which each event starts.
    pub offset_header: Option<String>,
    /// The name of a header for the number of the line at which each event starts, counted from 1.
    pub line_header: Option<String>,
}

/// The reason why a line is left out. Cursors of format 1 hold a variant's number, so a new variant
/// goes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refusal {
    TooLong,
    Undecodable,
    HeaderRowTooLong,
    /// The text is in UTF-32, so all of it is left out.
    Utf32,
}

impl Default for TextOptions {
    fn default() -> Self {
        Self {
            encoding: Encoding::ByBom,
            on_undecodable: None,
            max_line: MAX_LINE,
            multiline: None,
            csv: None,
            json: None,
            w3c: None,
            keep_cr: false,
            skip_blank_lines: false,
            skip_lines: 0,
            line_header: None,
        }
    }
}

impl Options for TextOptions {
    type Resolved = LineRules;

    fn resolve(self, section: &Section<'_>) -> Result<LineRules, Problem> {
        check_max_line(self.max_line, section)?;
        let is_set = |key: &str| match key {
            "csv" => self.csv.is_some(),
            "json" => self.json.is_some(),
            "w3c" => self.w3c.is_some(),
            "multiline" => self.multiline.is_some(),
            "keep_cr" => self.keep_cr,
            _ => self.skip_lines > 0,
        };
        for (key, others) in EXCLUSIVE_KEYS {
            if is_set(key)
                && let Some(other) = others.iter().find(|other| is_set(other))
            {
                let message = format!("`{key}` says where a record ends; leave out `{other}`");
                return Err(section.problem(key, message));
            }
        }
        Ok(LineRules {
            encoding: self.encoding,
            on_undecodable: self.on_undecodable.unwrap_or_default(),
            max_line: self.max_line.0 as usize,
            keeps_long_lines: false,
            multiline: self.multiline,
            csv: self.csv.map(Csv::from),
            json: self.json.map(Json::from),
            is_w3c: self.w3c.is_some(),
            is_container_log: false,
            keep_cr: self.keep_cr,
            may_end_in_cr: !self.keep_cr && self.encoding != Encoding::Binary,
            skip_blank_lines: self.skip_blank_lines,
            skip_lines: self.skip_lines,
            offset_header: None,
            line_header: self.line_header,
        })
    }
}

impl LineRules {
    pub fn for_container_logs(self, section: &Section<'_>) -> Result<Self, Problem> {
        match ["csv", "json", "w3c", "encoding", "on_undecodable", "skip_lines"]
            .into_iter()
            .find(|key| section.has(key))
        {
            Some(key) => Err(section.problem(key, format!("`container_logs` takes no `{key}`"))),
            None => Ok(Self {
                is_container_log: true,
                may_end_in_cr: false,
                encoding: Encoding::Binary,
                ..self
            }),
        }
    }

    /// Returns true if the line is passed over where it would begin an event.
    #[inline]
    pub(super) fn skips(&self, line: &[u8]) -> bool {
        self.skip_blank_lines && line.trim_ascii_start().is_empty()
    }

    /// Returns true if the line is passed over within an event.
    #[inline]
    pub(super) fn leaves_out_of_event(&self, line: &[u8]) -> bool {
        self.skips(line) && !self.multiline.as_ref().is_some_and(Multiline::keeps_blank_lines)
    }

    /// Returns true if a row of each file names its columns.
    pub fn has_column_names(&self) -> bool {
        self.is_w3c || self.csv.as_ref().is_some_and(|csv| csv.has_header)
    }

    /// Returns true if an event may come from several lines that its body does not show as lines.
    pub fn hides_line_ends(&self) -> bool {
        self.is_container_log
            || self.json.is_some()
            || matches!(self.multiline, Some(Multiline::Auto))
    }

    /// Returns true if each event is a line or a CSV record, just as it was written.
    pub(super) fn keeps_lines_as_written(&self) -> bool {
        self.multiline.is_none() && self.json.is_none() && !self.is_w3c
    }

    /// Joins lines by `start`, the pattern of a layout's first line, unless the config already
    /// says where an event ends. Returns true if the rules have changed.
    pub fn imply_multiline(&mut self, start: Pattern) -> bool {
        if !self.keeps_lines_as_written() || self.csv.is_some() {
            return false;
        }
        self.multiline = Some(Multiline::Implied(start));
        true
    }

    /// Sets the headers that tell at which byte and line an event starts, if the rules name any.
    #[inline]
    pub(super) fn set_position_headers(&self, headers: &mut HeaderBuf, offset: u64, line: u64) {
        if let Some(name) = &self.offset_header {
            headers.set(name, itoa::Buffer::new().format(offset).as_bytes());
        }
        if let Some(name) = &self.line_header {
            headers.set(name, itoa::Buffer::new().format(line).as_bytes());
        }
    }

    pub(super) fn awaits_header_row(&self, state: &TextState) -> bool {
        self.has_column_names() && state.header_row.is_none()
    }

    /// Notes a line that cannot be read. If it was the header row, no row of data may take its
    /// place.
    pub(super) fn miss_header_row(&self, state: &mut TextState) {
        if self.awaits_header_row(state) {
            state.header_row = Some(String::new());
            state.earlier_header_row = None;
        }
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
            Self::TooLong | Self::HeaderRowTooLong => LINE_TOO_LONG,
            Self::Undecodable | Self::Utf32 => UNDECODABLE,
        }
    }

    /// Says what is wrong with the line, and the remedy.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::TooLong => "longer than `max_line`; raise it",
            Self::Utf32 => {
                "the byte order mark says that the text is UTF-32, which cannot be read; \
                 convert it, as with `iconv -f UTF-32 -t UTF-8`"
            }
            Self::HeaderRowTooLong => "a header row of more than 64 KiB; set csv.header = false",
            Self::Undecodable => {
                "not valid in the configured `encoding`; correct that, \
                 or set on_undecodable = \"replace\""
            }
        }
    }
}
