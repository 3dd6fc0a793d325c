//! Brings a sink's count of unreplayed events up to date after a replay.

use std::sync::Arc;

use crate::sink::rejected::Record;
use crate::telemetry::{RejectedTally, Stats};

pub struct Recount {
    stats: Arc<Stats>,
    settled_at_start: u64,
    replayed: RejectedTally,
    left: RejectedTally,
    /// Whether the replay has passed over records that the sink's count may include.
    pub is_partial: bool,
}

impl Recount {
    /// Begins a count. Call this before listing the sink's objects.
    pub fn new(stats: Arc<Stats>) -> Self {
        Self {
            settled_at_start: stats.with_unreplayed(|unreplayed| unreplayed.settled_events),
            stats,
            replayed: RejectedTally::default(),
            left: RejectedTally::default(),
            is_partial: false,
        }
    }

    pub fn add_replayed(&mut self, record: &Record) {
        record.count_in(&mut self.replayed);
    }

    pub fn add_left(&mut self, record: &Record) {
        record.count_in(&mut self.left);
    }

    /// Updates the sink's count, once the replayed events are synced. If the replay has seen every
    /// record, what it has left is the new count. That also forgets the objects which a user has
    /// removed, and the events which a killed replay has sent.
    pub fn finish(self) {
        self.stats.with_unreplayed(|unreplayed| {
            if self.is_partial || unreplayed.settled_events != self.settled_at_start {
                unreplayed.subtract_replayed(&self.replayed);
            } else {
                unreplayed.recount(self.left);
            }
        });
        self.stats.save_unreplayed();
    }
}
