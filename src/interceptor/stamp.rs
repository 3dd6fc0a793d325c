//! `timestamp`, `host` and `static`: each gives a whole batch the same header.

use schemars::JsonSchema;
use serde::Deserialize;

use super::rewrite::remove_headers;
use super::{Interceptor, InterceptorOptions};
use crate::base::host;
use crate::event::{Batch, TIMESTAMP};
use crate::options::Options;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Timestamp {
    /// The header that gets the present time, in epoch milliseconds.
    header: String,
    /// An event that has the header already keeps its own.
    preserve_existing: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Host {
    /// The header that gets this machine's address or name.
    header: String,
    /// The address, or else the full name.
    use_ip: bool,
    /// An event that has the header already keeps its own.
    preserve_existing: bool,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Static {
    /// The header's name.
    key: String,
    /// Its value.
    value: String,
    /// An event that has the header already keeps its own. True unless set.
    preserve_existing: Option<bool>,
}

impl Default for Timestamp {
    fn default() -> Self {
        Self { header: TIMESTAMP.into(), preserve_existing: false }
    }
}

impl Default for Host {
    fn default() -> Self {
        Self { header: "host".into(), use_ip: true, preserve_existing: false }
    }
}

impl Options for Timestamp {}
impl Options for Host {}
impl Options for Static {}

impl Interceptor for Timestamp {
    fn apply(&self, batch: Batch, now_ms: i64) -> Batch {
        stamp(batch, &self.header, &now_ms.to_string(), self.preserve_existing)
    }
}

impl InterceptorOptions for Host {
    fn build(&self) -> anyhow::Result<Box<dyn Interceptor>> {
        let found =
            if self.use_ip { host::address().map(|ip| ip.to_string()) } else { host::full_name() };
        let value = found.unwrap_or_else(|error| {
            tracing::warn!("{error}; until then the `host` interceptor gives that name");
            host::name()
        });
        let preserve_existing = Some(self.preserve_existing);
        Static { key: self.header.clone(), value, preserve_existing }.build()
    }
}

impl Interceptor for Static {
    fn apply(&self, batch: Batch, _now_ms: i64) -> Batch {
        stamp(batch, &self.key, &self.value, self.preserve_existing.unwrap_or(true))
    }
}

fn stamp(mut batch: Batch, name: &str, value: &str, preserve_existing: bool) -> Batch {
    if !preserve_existing {
        batch = remove_headers(batch, |found| found == name);
    }
    if batch.common.view().get(name).is_none() {
        batch.common.set(name, value.as_bytes());
    }
    batch
}
