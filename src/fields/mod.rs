//! Reads the fields of a line, for interceptors and typed formats alike.
//!
//! Nothing here panics on a line's content or rounds a number silently. What cannot be read becomes
//! a [`Rejection`], whose detail is only put together after the failure. Read `reason.rs` first,
//! then `document` for JSON, `delimited.rs` and `shape.rs` for CSV, `time` for times, and `pattern`
//! for regular expressions.

mod column_key;
mod delimited;
mod detail;
pub mod document;
mod heading;
mod number;
pub mod pattern;
mod reason;
mod scan;
mod separators;
mod shape;
#[cfg(test)]
mod tests;
mod time;

pub use column_key::ColumnKey;
pub use delimited::{BAD_QUOTING, BadQuote, Delimiter, Dialect};
pub use detail::{check_utf8, utf8};
pub use document::missing_field;
pub use heading::{ByHeading, CSV_COLUMNS, CSV_DELIMITER, Heading};

pub use number::{digits, integer, scaled, scaled_with_exponent, short_double};
pub use reason::{
    BAD_OTLP_RECORD, BLANK_LINE, COLUMN_COUNT, MISSING_COLUMN, MISSING_FIELD, MISSING_HEADER,
    NOT_UTF8, Reason, Rejection, refuse_blank, refuse_blank_json,
};
pub use scan::{find_near, starts_with, without_bom};
pub use separators::Separators;
pub use shape::{DialectOptions, Shape, name_letters};
pub use time::{
    Context, DefaultDate, JodaPattern, Locale, TimeFormat, TimeFormats, TimeReader, TimeRules,
    read_rfc3339,
};
