//! Reads and writes times as they appear in lines.
//!
//! A time is held as microseconds since 1970. A reader tries each configured format in turn, and
//! rejects a time in an implausible year. Read `reader.rs` first. `usual.rs` is a fast path that
//! must agree with the general parser, and `joda` reads the patterns of Flume's configs.

mod default_date;
mod format;
mod joda;
mod locale;
mod pattern;
mod reader;
mod spelling;
mod suggest;
#[cfg(test)]
mod tests;
mod usual;
mod zone_name;

pub use default_date::DefaultDate;
pub use format::{TimeFormat, TimeFormats};
pub use joda::JodaPattern;
pub use locale::Locale;
pub use reader::{Context, TimeReader, TimeRules};
pub use usual::read_rfc3339;
