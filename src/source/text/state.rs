//! What a cursor keeps about a text, beside the position in it.

use serde::{Deserialize, Serialize};

use super::encoding::Encoding;
use super::json::JsonState;

/// What has been read of a text tells about the rest of it. A source keeps this in its cursor, so
/// that it can go on in the middle of the text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TextState {
    /// The encoding that the text's BOM stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) bom: Option<Encoding>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_cr_ends: bool,
    /// The CSV header row or the latest W3C `#Fields:` row, once it has come. It is empty if it
    /// could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) header_row: Option<String>,
    /// The header row of the log's previous generation, for a file that may have none of its own.
    /// If this is still set while `header_row` is empty, the file's rows cannot be given names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) earlier_header_row: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_utf_32: bool,
    pub(super) has_events: bool,
    /// Whether the first row of a CSV file is data, so that nothing names the columns.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) starts_with_values: bool,
    /// Whether a W3C log says that its times are local, and so in an unknown zone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_local_times: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) json: Option<JsonState>,
    /// The number of lines of stack traces that have become a field of the record before them.
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) folded_lines: u64,
}

impl TextState {
    /// Returns true if any of the text's lines so far has become an event.
    pub fn has_events(&self) -> bool {
        self.has_events
    }

    /// Returns true if the text so far ends within a JSON array or element.
    pub fn is_cut_short(&self) -> bool {
        self.json.is_some_and(|json| json.is_open())
    }

    /// Returns how many lines a receipt counts for the `lines` that were read. A JSON element
    /// counts as one, and so does a record with the trace that was folded into it.
    pub fn count_lines(&self, lines: u64) -> u64 {
        self.json.map_or(lines.saturating_sub(self.folded_lines), |json| json.elements)
    }

    /// Returns true if nothing is known yet of the names of the text's CSV columns.
    pub fn lacks_column_names(&self) -> bool {
        self.header_row.is_none() && self.earlier_header_row.is_none()
    }

    /// Returns the CSV header row that the log's next generation inherits.
    pub fn column_names(&self) -> Option<&str> {
        let own = self.header_row.as_deref().filter(|row| !row.is_empty());
        own.or(self.earlier_header_row.as_deref())
    }

    /// Notes the header row of the log's previous generation.
    pub fn inherit_column_names(&mut self, row: String) {
        self.earlier_header_row = Some(row);
    }
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}
