//! Reads the fields of a line, for interceptors and typed formats alike.

mod delimited;
mod json;
mod number;
pub mod pattern;
#[cfg(test)]
mod tests;
mod time;

pub use delimited::{Column, Delimiter, Dialect};
pub use json::{JsonFields, json_text};
pub use number::scaled;
pub use time::{TimeFormat, TimeReader, Years};

/// Why an event is rejected. It shows in a file name and a metric's label, so it is kept for good.
pub type Reason = &'static str;

pub const MISSING_COLUMN: Reason = "missing_column";

pub fn refuse_blank(line: &[u8]) -> Result<(), Reason> {
    if line.trim_ascii_start().is_empty() { Err("blank_line") } else { Ok(()) }
}

pub fn utf8(bytes: &[u8]) -> Result<&str, Reason> {
    str::from_utf8(bytes).map_err(|_| "not_utf8")
}
