//! The report of what a replay has done, or in a dry run would do.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// The most causes that are listed. Further causes are counted together.
const CAUSES_MAX: usize = 20;

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// The URL or folder that holds the records.
    #[serde(rename = "place")]
    pub location: String,
    pub objects: u64,
    pub sent: u64,
    /// The number of records that an earlier replay has sent or dropped.
    pub earlier: u64,
    /// The number of records that the current config drops, or routes only to channels that this
    /// sink's replay does not serve.
    pub not_for_sink: u64,
    /// The number of records that are also due in channels which never had them, by the sink whose
    /// replay serves those channels.
    pub left_to: BTreeMap<String, u64>,
    /// The number of records that another agent or sink has kept.
    pub foreign: u64,
    /// The number of rejected events that the sink has not stored yet, so that they were not read.
    #[serde(default)]
    pub unstored: u64,
    /// The events that are rejected again, by reason.
    pub refused_again: Causes,
    /// The events that cannot be replayed, by cause.
    pub impossible: Causes,
    /// The reasons that the sink has kept events for, if the request's reason is not among them.
    #[serde(default)]
    pub other_reasons: Option<BTreeSet<String>>,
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
