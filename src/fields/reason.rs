//! Why a line is rejected, and the checks that every reader makes.

/// The code for why an event is rejected. Codes appear in file names and metric labels, so they
/// must not change.
pub type Reason = &'static str;

/// Why an event is rejected, for programs and for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub reason: Reason,
    /// An explanation for people, with the column, its value and the likely cause. It may be empty.
    pub detail: String,
}

impl Rejection {
    #[cold]
    pub fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into() }
    }

    /// Returns whether the line is a blank one among lines of JSON. Such a line holds no record, so
    /// it is passed over instead of being kept as rejected.
    pub fn is_blank_json(&self) -> bool {
        self.reason == BLANK_LINE && self.detail == BLANK_JSON_DETAIL
    }
}

impl From<Reason> for Rejection {
    fn from(reason: Reason) -> Self {
        Self::new(reason, String::new())
    }
}

const BLANK_JSON_DETAIL: &str = "the line is blank, and so holds no JSON";

pub const BLANK_LINE: Reason = "blank_line";
pub const COLUMN_COUNT: Reason = "column_count";
pub const MISSING_COLUMN: Reason = "missing_column";
pub const MISSING_FIELD: Reason = "missing_field";
pub const MISSING_HEADER: Reason = "missing_header";
pub const BAD_OTLP_RECORD: Reason = "bad_otlp_record";
pub const NOT_UTF8: Reason = "not_utf8";

#[inline]
pub fn refuse_blank(line: &[u8]) -> Result<(), Rejection> {
    let detail = "the line is blank; the source's `skip_blank_lines` passes over such lines";
    if line.trim_ascii_start().is_empty() {
        Err(Rejection::new(BLANK_LINE, detail))
    } else {
        Ok(())
    }
}

/// Does what `refuse_blank` does for a line that should be JSON. See [`Rejection::is_blank_json`].
#[inline]
pub fn refuse_blank_json(line: &[u8]) -> Result<(), Rejection> {
    if line.trim_ascii_start().is_empty() {
        Err(Rejection::new(BLANK_LINE, BLANK_JSON_DETAIL))
    } else {
        Ok(())
    }
}
