//! Interceptors change batches on their way from a source to its channels.

mod chain;
mod columns;
mod condition;
mod conditional;
mod drop;
mod editor;
mod event_time;
mod geoip;
mod java;
mod java_outcome;
mod json;
mod locator;
mod lua;
mod mask;
mod parse;
mod pass;
mod pieces;
mod redact;
mod regex_extractor;
mod regex_filter;
mod remove_field;
mod remove_header;
mod rename;
mod replacement;
mod rewrite;
mod search_replace;
mod set;
mod stamp;
mod step;
mod subject;
#[cfg(test)]
mod tests;
mod uuid;

use crate::options::{Kind, Problem, Section};
pub use chain::{Chain, Interceptor, InterceptorOptions, Sharing};
pub use conditional::ConditionKeys;
pub use java::JavaPlugin;
pub use pass::{Pass, TryAgain};
pub use step::kind_of;
use step::step;

pub const KINDS: &[Kind<dyn InterceptorOptions>] = &[
    step!("timestamp", stamp::Timestamp),
    step!("host", stamp::HostOptions),
    step!("static", stamp::Static),
    step!("remove_header", remove_header::RemoveHeader),
    step!("uuid", uuid::Uuid),
    step!("regex_filter", regex_filter::RegexFilterOptions),
    step!("search_replace", search_replace::SearchReplaceOptions),
    step!("regex_extractor", regex_extractor::RegexExtractorOptions),
    step!("event_time", event_time::EventTimeOptions),
    step!("columns", columns::ColumnsOptions),
    step!("json", json::JsonOptions),
    step!("geoip", geoip::GeoIpOptions),
    step!("java", java::JavaInterceptorOptions),
    step!("set", set::SetOptions),
    step!("rename", rename::Rename),
    step!("remove_field", remove_field::RemoveField),
    step!("drop", drop::DropEvents),
    step!("redact", redact::RedactOptions),
    step!("grok", parse::GrokOptions),
    step!("nginx", parse::NginxOptions),
    step!("apache", parse::ApacheOptions),
    step!("log4j", parse::JavaLogOptions),
    step!("logback", parse::JavaLogOptions),
    step!("logfmt", parse::Logfmt),
    step!("lua", lua::LuaOptions),
];

/// Reads one table of a source's `interceptors`.
pub fn parse(section: &mut Section<'_>) -> Result<Box<dyn InterceptorOptions>, Problem> {
    conditional::parse(section, KINDS)
}
