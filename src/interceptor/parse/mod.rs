//! Parsers turn a line of text into fields: `grok`, and those that know a format.

mod access_format;
mod access_log;
mod found;
mod grok;
pub(super) mod grok_library;
mod java_layout;
mod java_log;
mod logfmt;
mod parser;

pub use access_log::{ApacheOptions, NginxOptions};
pub use grok::GrokOptions;
pub use java_log::JavaLogOptions;
pub use logfmt::Logfmt;
