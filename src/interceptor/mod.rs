//! Interceptors change batches on their way from a source to its channels.

mod chain;
mod columns;
mod event_time;
mod geoip;
mod json;
mod locator;
mod regex_extractor;
mod regex_filter;
mod remove_header;
mod rewrite;
mod search_replace;
mod stamp;
#[cfg(test)]
mod tests;
mod uuid;

use crate::options::{Kind, kind};
pub use chain::{Chain, Interceptor, InterceptorOptions, Pass, TryAgain};

pub const KINDS: &[Kind<dyn InterceptorOptions>] = &[
    kind!("timestamp", stamp::Timestamp),
    kind!("host", stamp::HostOptions),
    kind!("static", stamp::Static),
    kind!("remove_header", remove_header::RemoveHeader),
    kind!("uuid", uuid::Uuid),
    kind!("regex_filter", regex_filter::RegexFilter),
    kind!("search_replace", search_replace::SearchReplaceOptions),
    kind!("regex_extractor", regex_extractor::RegexExtractorOptions),
    kind!("event_time", event_time::EventTimeOptions),
    kind!("columns", columns::ColumnsOptions),
    kind!("json", json::JsonOptions),
    kind!("geoip", geoip::GeoIpOptions),
];
