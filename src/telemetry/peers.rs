//! The other agents and sinks that a part works with, as the status shows them: the senders of an
//! `avro` source, and the members of a sink group.

use serde::{Deserialize, Serialize};

/// A sender that the markers wait for counts as silent after this long.
pub const SILENT_AFTER_MS: i64 = 60_000;

/// One agent that sends to a source. This is part of the status, so its field names are a public
/// contract.
#[derive(Clone, Serialize, Deserialize)]
pub struct SenderStatus {
    /// The sender's host and the name of its sink, joined with `/`.
    pub name: String,
    pub address: String,
    pub connected: bool,
    /// The result of `is_silent` at the time of the status. A silent sender's lag is unknown, and
    /// the figures below are those of its last report.
    #[serde(default)]
    pub silent: bool,
    pub last_contact_ms: i64,
    /// The events received from the sender since this source started.
    pub events: u64,
    pub events_per_second: f64,
    /// The events that the sender had yet to deliver at its last report.
    pub lag_events: u64,
    pub lag_seconds: u64,
    /// The sender's watermark: it has delivered everything that its own sources had at this time.
    pub watermark_ms: Option<i64>,
}

impl SenderStatus {
    /// Returns whether the sender is gone, or keeps its connection but says nothing.
    pub fn is_silent(&self, now_ms: i64) -> bool {
        !self.connected || now_ms.saturating_sub(self.last_contact_ms) >= SILENT_AFTER_MS
    }
}

/// The agents that send to one source.
pub trait Fleet: Send + Sync {
    /// Returns the senders that markers wait for, sorted by name.
    fn senders(&self) -> Vec<SenderStatus>;

    /// Stops waiting for the disconnected senders that have this name or host. Returns how many
    /// there were.
    fn forget(&self, name: &str) -> usize;
}

/// One member of a sink group. This is part of the status, so its field names are a public
/// contract.
#[derive(Clone, Serialize, Deserialize)]
pub struct MemberStatus {
    pub name: String,
    pub state: MemberState,
    /// Why the member is failing.
    pub error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemberState {
    InUse,
    /// The member gets no events at present, so it is not known to work.
    Standby,
    Failing,
}
