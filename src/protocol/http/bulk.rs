//! The reply of Elasticsearch's and OpenSearch's bulk API. Its status is 200 even if items have
//! failed, so only its body tells what was stored.

use serde::Deserialize;
use url::Url;

/// A reply has about 200 bytes an item, but the reason of a failed item may quote its document.
pub const BULK_REPLY_BYTES_MAX: usize = 64 << 20;

#[derive(Deserialize)]
pub struct BulkReply {
    pub errors: bool,
    /// The outcome of each action, in the request's order. Servers that only imitate the API, such
    /// as VictoriaLogs, may leave it out.
    items: Option<Vec<Action>>,
}

#[derive(Deserialize)]
struct Action {
    #[serde(alias = "index", alias = "update", alias = "delete")]
    create: BulkItem,
}

#[derive(Deserialize)]
pub struct BulkItem {
    pub status: u16,
    pub error: Option<BulkError>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct BulkError {
    #[serde(rename = "type")]
    pub kind: String,
    pub reason: Option<String>,
    caused_by: Option<Box<Self>>,
}

pub fn is_bulk_url(url: &Url) -> bool {
    url.path().trim_end_matches('/').ends_with("/_bulk")
}

impl BulkReply {
    /// Returns `None` if the body is not a bulk reply.
    pub fn parse(body: &[u8]) -> Option<Self> {
        // A reason may quote the bytes for which its document was refused.
        serde_json::from_str(&String::from_utf8_lossy(body)).ok()
    }

    pub fn into_items(self) -> Option<Vec<BulkItem>> {
        Some(self.items?.into_iter().map(|action| action.create).collect())
    }
}

impl BulkItem {
    /// Returns the status, the error's type, and the reason with each of its causes.
    pub fn describe(&self) -> String {
        let Some(error) = &self.error else { return self.status.to_string() };
        let causes = std::iter::successors(Some(error), |error| error.caused_by.as_deref());
        let reasons: Vec<_> = causes.filter_map(|cause| cause.reason.as_deref()).collect();
        format!("{} {}: {}", self.status, error.kind, reasons.join(": "))
    }
}
