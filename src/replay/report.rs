//! What a replay has done, or would do.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Past this, further causes are counted together.
const CAUSES_MAX: usize = 20;

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// Where the records are.
    pub place: String,
    pub objects: u64,
    pub sent: u64,
    /// Sent, or dropped, by an earlier replay.
    pub earlier: u64,
    /// The config now drops them, or has a copy go elsewhere that is not this sink's to send.
    pub not_for_sink: u64,
    /// By the sink whose replay takes them to channels that never had them.
    pub left_to: BTreeMap<String, u64>,
    /// Kept by another agent or sink.
    pub foreign: u64,
    /// By reason.
    pub refused_again: Causes,
    /// Events, by why they cannot be replayed.
    pub impossible: Causes,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Causes(pub BTreeMap<String, Tally>);

#[derive(Serialize, Deserialize)]
pub struct Tally {
    pub events: u64,
    pub example: String,
}

impl Causes {
    pub fn add(&mut self, cause: &str, events: u64, example: impl FnOnce() -> String) {
        let has_room = (self.0.len() < CAUSES_MAX) || self.0.contains_key(cause);
        let cause = if has_room { cause } else { "other causes" }.to_owned();
        let tally = self.0.entry(cause).or_insert_with(|| Tally { events: 0, example: example() });
        tally.events += events;
    }
}
