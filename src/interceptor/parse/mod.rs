//! The parsers, which turn a line of text into fields: `grok`, and those for a known format.
//!
//! Read `parser` first. Each parser implements its `Format`, and puts a line's values into a
//! `Found`.

mod access;
mod error_log;
mod escapes;
mod found;
mod grok;

mod java;
mod logfmt;
mod parser;

pub use access::{ApacheOptions, NginxOptions};
pub use error_log::ErrorLogOptions;
pub use grok::GrokOptions;
pub use java::{JavaLogOptions, implied_event_start};
pub use logfmt::Logfmt;
