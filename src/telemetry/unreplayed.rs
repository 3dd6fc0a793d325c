//! Remembers a sink's rejected events from the moment that it reads them until they are replayed.
//!
//! An event is *unstored* while it waits in the channel for its object. A start reads such events
//! again, so only the *stored* ones are saved, in a file beside the sink's ledger. No delivery
//! depends on that file: failing to write it stops nothing, and a replay counts the records anew.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::metric::Metric;
use super::rejected_tally::RejectedTally;
use super::stats::Stats;
use crate::base::disk::absent_is_none;

const FILE_NAME: &str = "unreplayed.json";
/// This many numbers cover the objects of one commit of the ledger.
const COUNTED_OBJECTS_MAX: usize = 256;
const LOCATIONS_MAX: usize = 10;
const SAVING: &str = "saving the count of rejected events";

#[derive(Default)]
pub struct Unreplayed {
    pub unstored: RejectedTally,
    /// The folder or URL in which the running config keeps rejected events.
    pub location: String,
    /// Whether the running config keeps them as text, which a replay cannot read.
    pub is_text: bool,
    /// The tallies of the objects that are being published, by the object's number.
    pub building: BTreeMap<u64, RejectedTally>,
    /// The number of events that have been stored, or lost to damage, since the sink started.
    pub settled_events: u64,
    saved: Saved,
    path: Option<PathBuf>,
    is_changed: bool,
}

/// The content of the file.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Saved {
    stored: RejectedTally,
    locations: BTreeSet<String>,
    /// The numbers of the latest objects in `stored`. The file is written before the ledger ends
    /// their intents, so a crash between the two would otherwise count them twice.
    counted_objects: VecDeque<u64>,
}

/// An object of rejected events, as its intent describes it.
#[derive(Clone, Copy)]
pub struct RejectedObject<'a> {
    pub number: u64,
    pub reason: &'a str,
    pub events: u64,
}

impl Unreplayed {
    pub fn events(&self) -> u64 {
        self.saved.stored.events() + self.unstored.events()
    }

    /// Returns the stored and the unstored events together.
    pub fn tally(&self) -> RejectedTally {
        let mut all = self.saved.stored.clone();
        all.add_all(&self.unstored);
        all
    }

    /// Returns each folder or URL that holds some of the events, or is about to.
    pub fn locations(&self) -> Vec<String> {
        let mut locations = self.saved.locations.clone();
        if locations.is_empty() || self.unstored.events() > 0 {
            locations.insert(self.location.clone());
        }
        locations.into_iter().collect()
    }

    /// Counts an object that an earlier run has sealed. Its files are known once it is built.
    pub fn add_sealed(&mut self, RejectedObject { number, reason, events }: RejectedObject<'_>) {
        if !self.saved.counted_objects.contains(&number) {
            self.unstored.add_all(&RejectedTally::of_unknown_origin(reason, events));
        }
    }

    /// Moves an object's events from the unstored to the stored. `stored_events` leaves out those
    /// that damage has destroyed.
    pub fn store_object(&mut self, object: RejectedObject<'_>, stored_events: u64, location: &str) {
        if self.saved.counted_objects.contains(&object.number) {
            return;
        }
        self.saved.counted_objects.truncate(COUNTED_OBJECTS_MAX - 1);
        self.saved.counted_objects.push_front(object.number);
        // An object is not built again if an earlier try turns out to have stored it.
        let unknown = || RejectedTally::of_unknown_origin(object.reason, stored_events);
        let tally = self.building.remove(&object.number).unwrap_or_else(unknown);
        let mut left = object.events.saturating_sub(self.unstored.subtract(&tally));
        left -= self.unstored.take(left, |origin| origin.reason == object.reason);
        self.unstored.take(left, |_| true);
        self.settled_events += object.events - stored_events.min(object.events);
        if stored_events > 0 {
            self.store(&tally, location);
        }
    }

    /// Counts events whose records are durable.
    pub fn store(&mut self, tally: &RejectedTally, location: &str) {
        self.saved.stored.add_all(tally);
        if self.saved.locations.len() < LOCATIONS_MAX {
            self.saved.locations.insert(location.to_owned());
        }
        self.settled_events += tally.events();
        self.is_changed = true;
    }

    pub fn subtract_replayed(&mut self, replayed: &RejectedTally) {
        self.saved.stored.subtract(replayed);
        if self.saved.stored.events() == 0 {
            self.saved.locations.clear();
        }
        self.is_changed = true;
    }

    /// Replaces the stored events with those that a replay has found and left.
    pub fn recount(&mut self, left: RejectedTally) {
        self.saved.stored = left;
        self.saved.locations.clear();
        if self.saved.stored.events() > 0 {
            self.saved.locations.insert(self.location.clone());
        }
        self.is_changed = true;
    }

    fn save(&mut self) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let draft = path.with_extension("new");
        let mut file = std::fs::File::create(&draft)?;
        file.write_all(&serde_json::to_vec(&self.saved)?)?;
        file.sync_data()?;
        std::fs::rename(draft, path)
    }
}

fn load(path: &Path) -> io::Result<Saved> {
    match absent_is_none(std::fs::read(path))? {
        Some(bytes) => Ok(serde_json::from_slice(&bytes)?),
        None => Ok(Saved::default()),
    }
}

impl Stats {
    /// Reads or changes the sink's unreplayed events. `save_unreplayed` makes a change last.
    pub fn with_unreplayed<T>(&self, act: impl FnOnce(&mut Unreplayed) -> T) -> T {
        let mut unreplayed = self.unreplayed.lock();
        let outcome = act(&mut unreplayed);
        self.set(Metric::SinkUnreplayedEvents, unreplayed.events());
        outcome
    }

    /// Loads the count that an earlier run has saved in `folder`, and keeps it there from now on.
    pub fn keep_unreplayed_in(&self, folder: &Path) {
        let path = folder.join(FILE_NAME);
        let saved = load(&path).unwrap_or_else(|error| {
            self.note_error(format!(
                "cannot read {path:?}: {error}; `spoolway replay` counts the rejected events anew"
            ));
            Saved::default()
        });
        self.with_unreplayed(|unreplayed| {
            unreplayed.saved = saved;
            unreplayed.path = Some(path);
        });
    }

    /// Writes the count if it has changed. After a failure, the next call tries again.
    pub fn save_unreplayed(&self) {
        let mut unreplayed = self.unreplayed.lock();
        if !unreplayed.is_changed {
            return;
        }
        let failure = unreplayed.save().err();
        unreplayed.is_changed = failure.is_some();
        let notice = failure.map(|error| {
            format!("cannot save its count of rejected events, which a restart would lose: {error}")
        });
        self.set_notice(SAVING, notice);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::telemetry::Role;

    #[test]
    fn an_object_that_is_finished_again_after_a_crash_counts_once() {
        let folder = tempfile::tempdir().unwrap();
        let object = RejectedObject { number: 7, reason: "bad_time", events: 5 };
        for _run in 0..2 {
            let stats = Stats::new(Role::Sink, "lake");
            stats.keep_unreplayed_in(folder.path());
            stats.with_unreplayed(|unreplayed| unreplayed.add_sealed(object));
            assert_eq!(stats.get(Metric::SinkUnreplayedEvents), 5);
            stats.with_unreplayed(|unreplayed| unreplayed.store_object(object, 5, "out"));
            stats.save_unreplayed();
            assert_eq!(stats.get(Metric::SinkUnreplayedEvents), 5);
            assert_eq!(stats.with_unreplayed(|unreplayed| unreplayed.unstored.events()), 0);
        }
    }
}
