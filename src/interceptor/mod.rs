//! Interceptors change batches on their way from a source to its channels.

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

use crate::event::Batch;
use crate::options::{Kind, kind};

pub const KINDS: &[Kind<dyn InterceptorOptions>] = &[
    kind!("timestamp", stamp::Timestamp),
    kind!("host", stamp::Host),
    kind!("static", stamp::Static),
    kind!("remove_header", remove_header::RemoveHeader),
    kind!("uuid", uuid::Uuid),
    kind!("regex_filter", regex_filter::RegexFilter),
    kind!("search_replace", search_replace::SearchReplace),
    kind!("regex_extractor", regex_extractor::RegexExtractor),
    kind!("event_time", event_time::EventTime),
    kind!("columns", columns::Columns),
    kind!("json", json::Json),
    kind!("geoip", geoip::GeoIp),
];

pub trait InterceptorOptions: Send + Sync {
    fn build(&self) -> anyhow::Result<Box<dyn Interceptor>>;
}

pub trait Interceptor: Send + Sync {
    /// Never fails: an event that cannot be handled is marked as rejected and goes on. Which events
    /// are kept depends on them alone, so that a replay keeps the same ones.
    fn apply(&self, batch: Batch, now_ms: i64) -> Batch;
}

/// Options that are all an interceptor needs are that interceptor.
impl<T: Interceptor + Clone + 'static> InterceptorOptions for T {
    fn build(&self) -> anyhow::Result<Box<dyn Interceptor>> {
        Ok(Box::new(self.clone()))
    }
}
