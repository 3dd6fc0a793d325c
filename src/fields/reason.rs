//! Why a line is rejected, and the checks that every reader makes.

/// Why an event is rejected. It shows in a file name and a metric's label, so it must not change.
pub type Reason = &'static str;

pub const MISSING_COLUMN: Reason = "missing_column";

pub fn refuse_blank(line: &[u8]) -> Result<(), Reason> {
    if line.trim_ascii_start().is_empty() { Err("blank_line") } else { Ok(()) }
}

pub fn utf8(bytes: &[u8]) -> Result<&str, Reason> {
    str::from_utf8(bytes).map_err(|_| "not_utf8")
}
