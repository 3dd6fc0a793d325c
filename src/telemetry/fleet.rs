//! The agents that send to a source, as the status shows them.

use serde::{Deserialize, Serialize};

/// Part of the status, so its field names are a public contract.
#[derive(Clone, Serialize, Deserialize)]
pub struct SenderStatus {
    /// Its host and its sink, joined with `/`.
    pub name: String,
    pub address: String,
    pub connected: bool,
    pub last_contact_ms: i64,
    /// Since this source started.
    pub events: u64,
    pub events_per_second: f64,
    /// What it had yet to deliver at its last report.
    pub lag_events: u64,
    pub lag_seconds: u64,
    /// It has delivered all that its inputs had by then.
    pub watermark_ms: Option<i64>,
}

pub trait Fleet: Send + Sync {
    /// Those that markers wait for, by name.
    fn senders(&self) -> Vec<SenderStatus>;

    /// Stops waiting for the senders of this name or host that are not live. Gives their number.
    fn forget(&self, name: &str) -> usize;
}
