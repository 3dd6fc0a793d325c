//! Interceptors change batches on their way from a source to its channels.
//!
//! The outcome for an event depends on that event alone. An event that a step cannot handle stays
//! in its batch, marked as rejected, and later steps leave it alone. At the chain's end it loses all
//! that those steps would have hidden.
//!
//! Read `chain` first, which has the traits and runs the steps. `select` finds the value or the
//! events that a step works on. The other folders hold the interceptors, grouped by what they do.
//! To add an interceptor, write a module in one of them and add a line to `KINDS`.

mod chain;
mod drop;
mod field;
mod header;
mod java;
mod lua;
mod parse;
mod pattern;
mod redact;
mod select;
#[cfg(test)]
mod tests;

use crate::options::{Kind, Problem, Section};
pub use chain::branch::{BOUNDARY_KIND, Branch, boundary_id, boundary_in};
pub use chain::detail::without_hidden_values;
pub use chain::effect::Effect;
pub use chain::keys::{Encryptor, RejectedKeys};
pub use chain::links::link;

pub use chain::original::Original;
#[cfg(test)]
pub use chain::rewrite::reject;
pub use chain::step::kind_of;
use chain::step::step;
pub use chain::{Chain, Interceptor, InterceptorOptions, Pass, Sharing, TryAgain};
pub use java::JavaPlugin;
pub use parse::implied_event_start;
pub use select::conditional::ConditionKeys;

pub const KINDS: &[Kind<dyn InterceptorOptions>] = &[
    step!("timestamp", header::stamp::Timestamp),
    step!("host", header::stamp::HostOptions),
    step!("static", header::stamp::Static),
    step!("remove_header", header::remove_header::RemoveHeader),
    step!("uuid", header::uuid::Uuid),
    step!("regex_filter", pattern::regex_filter::RegexFilterOptions),
    step!("search_replace", pattern::search_replace::SearchReplaceOptions),
    step!("regex_extractor", pattern::regex_extractor::RegexExtractorOptions),
    step!("event_time", field::event_time::EventTimeOptions),
    step!("columns", field::columns::ColumnsOptions),
    step!("json", field::json::JsonOptions),
    step!("geoip", field::geoip::GeoIpOptions),
    step!("java", java::JavaInterceptorOptions),
    step!("set", field::set::SetOptions),
    step!("rename", field::rename::Rename),
    step!("remove_field", field::remove_field::RemoveField),
    step!("drop", drop::DropEvents),
    step!("sample", select::sample::SampleOptions),
    step!("redact", redact::RedactOptions),
    step!("grok", parse::GrokOptions),
    step!("nginx", parse::NginxOptions),
    step!("apache", parse::ApacheOptions),
    step!("nginx_error", parse::ErrorLogOptions),
    step!("apache_error", parse::ErrorLogOptions),
    step!("log4j", parse::JavaLogOptions),
    step!("logback", parse::JavaLogOptions),
    step!("logfmt", parse::Logfmt),
    step!("lua", lua::LuaOptions),
];

/// Reads one table of a source's `interceptors`.
pub fn parse(section: &mut Section<'_>) -> Result<Box<dyn InterceptorOptions>, Problem> {
    select::conditional::parse(section, KINDS)
}
