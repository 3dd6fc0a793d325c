//! What a source keeps in its cursor, to go on in the middle of a text.

use serde::{Deserialize, Serialize};

use super::encoding::Encoding;

/// What the start of a text has told about the rest of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TextState {
    /// The encoding that its BOM stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) bom: Option<Encoding>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_cr_ends: bool,
    /// Under `csv`, once it has come. Empty if it could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) header_row: Option<String>,
    pub(super) has_events: bool,
}

impl TextState {
    /// Whether any of its lines so far has become an event.
    pub fn has_events(&self) -> bool {
        self.has_events
    }
}
