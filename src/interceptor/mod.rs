//! Interceptors change batches on their way from a source to its channels.

mod chain;
mod columns;
mod event_time;
mod geoip;
mod java;
mod java_outcome;
mod json;
mod locator;
mod mask;
mod regex_extractor;
mod regex_filter;
mod remove_header;
mod rewrite;
mod search_replace;
mod stamp;
mod step;
#[cfg(test)]
mod tests;
mod uuid;

use crate::options::Kind;
pub use chain::{Chain, Interceptor, InterceptorOptions, Pass, TryAgain};
pub use step::kind_of;
use step::step;

pub const KINDS: &[Kind<dyn InterceptorOptions>] = &[
    step!("timestamp", stamp::Timestamp),
    step!("host", stamp::HostOptions),
    step!("static", stamp::Static),
    step!("remove_header", remove_header::RemoveHeader),
    step!("uuid", uuid::Uuid),
    step!("regex_filter", regex_filter::RegexFilter),
    step!("search_replace", search_replace::SearchReplaceOptions),
    step!("regex_extractor", regex_extractor::RegexExtractorOptions),
    step!("event_time", event_time::EventTimeOptions),
    step!("columns", columns::ColumnsOptions),
    step!("json", json::JsonOptions),
    step!("geoip", geoip::GeoIpOptions),
    step!("java", java::JavaInterceptorOptions),
];
