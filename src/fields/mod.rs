//! Reads the fields of a line, for interceptors and typed formats alike.

mod delimited;
mod json;
mod number;
pub mod pattern;
mod reason;
#[cfg(test)]
mod tests;
mod time;

pub use delimited::{Column, Delimiter, Dialect};
pub use json::{JsonFields, json_text};
pub use number::scaled;
pub use reason::{MISSING_COLUMN, Reason, Rejection, refuse_blank, utf8};
pub use time::{TimeFormat, TimeReader, Years};
