//! Why a line is rejected, and the checks that every reader makes.

/// Why an event is rejected. It shows in a file name and a metric's label, so it must not change.
pub type Reason = &'static str;

/// Why an event is rejected, for programs and for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub reason: Reason,
    /// In words: the column, its value and the likely cause. It may be empty.
    pub detail: String,
}

impl Rejection {
    #[cold]
    pub fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into() }
    }
}

impl From<Reason> for Rejection {
    fn from(reason: Reason) -> Self {
        Self::new(reason, String::new())
    }
}

pub const MISSING_COLUMN: Reason = "missing_column";

pub fn refuse_blank(line: &[u8]) -> Result<(), Reason> {
    if line.trim_ascii_start().is_empty() { Err("blank_line") } else { Ok(()) }
}

pub fn utf8(bytes: &[u8]) -> Result<&str, Reason> {
    str::from_utf8(bytes).map_err(|_| "not_utf8")
}
