//! `_SUCCESS` markers, which tell readers that a time bucket is complete.
//!
//! A marker is an intent without events, so it is retried and survives a crash like any object.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::options::Interval;
use crate::sink::ledger::{Bucket, Entry, Intent, Ledger};

/// Further buckets get no marker.
const UNMARKED_MAX: usize = 50_000;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MarkerOptions {
    /// The marker's file name.
    pub name: String,
    /// How long after a bucket's end, and after its last event, to wait for more.
    pub grace: Interval,
}

impl Default for MarkerOptions {
    fn default() -> Self {
        Self { name: "_SUCCESS".to_owned(), grace: Interval::seconds(300) }
    }
}

/// What `path` gave for an event.
pub struct Folder {
    pub path: String,
    pub ends_ms: i64,
}

struct Waiting {
    ends_ms: i64,
    last_arrival_ms: i64,
}

pub struct Markers {
    name: String,
    grace_ms: i64,
    waiting: BTreeMap<String, Waiting>,
    unrecorded: Vec<Entry>,
    has_overflowed: bool,
}

impl Markers {
    /// Events may have been cut off by the restart, so every bucket's grace starts again.
    pub fn new(options: &MarkerOptions, ledger: &Ledger, now_ms: i64) -> Self {
        let unmarked = ledger.state().unmarked.iter();
        let waiting = unmarked
            .map(|(path, &ends_ms)| (path.clone(), Waiting { ends_ms, last_arrival_ms: now_ms }));
        Self {
            name: options.name.clone(),
            grace_ms: options.grace.0.as_millis() as i64,
            waiting: waiting.collect(),
            unrecorded: Vec::new(),
            has_overflowed: false,
        }
    }

    pub fn note_event(&mut self, folder: &Folder, arrival_ms: i64) {
        let Folder { path, ends_ms } = folder;
        if let Some(waiting) = self.waiting.get_mut(path) {
            waiting.last_arrival_ms = waiting.last_arrival_ms.max(arrival_ms);
            // A path such as `%H` is used again the next day, and then its end moves on.
            if *ends_ms <= waiting.ends_ms {
                return;
            }
        } else if self.waiting.len() >= UNMARKED_MAX {
            if !std::mem::replace(&mut self.has_overflowed, true) {
                tracing::warn!(
                    "{UNMARKED_MAX} buckets await a marker; {path:?} and further ones get none"
                );
            }
            return;
        }
        self.waiting
            .insert(path.clone(), Waiting { ends_ms: *ends_ms, last_arrival_ms: arrival_ms });
        self.unrecorded.push(Entry::Unmarked { folder: path.clone(), ends_ms: Some(*ends_ms) });
    }

    /// Call before recording any object that holds the events noted.
    pub fn record(&mut self, ledger: &mut Ledger) -> io::Result<()> {
        self.unrecorded.drain(..).try_for_each(|entry| ledger.record(entry))
    }

    /// The folders whose time is up. With `is_input_complete`, no event can be on its way.
    pub fn due(&self, now_ms: i64, is_input_complete: bool) -> BTreeSet<String> {
        let is_due = |waiting: &Waiting| {
            let last_ms = if is_input_complete { 0 } else { waiting.last_arrival_ms };
            waiting.ends_ms.max(last_ms) + self.grace_ms <= now_ms
        };
        self.waiting
            .iter()
            .filter(|(_, waiting)| is_due(waiting))
            .map(|(path, _)| path.clone())
            .collect()
    }

    /// Gives the marker to seal. It must go into the same commit.
    pub fn mark(&mut self, folder: String, now_ms: i64, ledger: &mut Ledger) -> io::Result<Intent> {
        self.waiting.remove(&folder);
        let bucket = Bucket {
            stem: format!("{folder}/{}", self.name),
            is_marker: true,
            ..Bucket::default()
        };
        ledger.record(Entry::Unmarked { folder, ends_ms: None })?;
        Ok(Intent { bucket, first_arrival_ms: now_ms, ..Intent::default() })
    }
}

/// Each folder that an object of this bucket lies in.
pub fn folders_of(bucket: &Bucket) -> impl Iterator<Item = &str> {
    bucket.stem.match_indices('/').map(|(slash, _)| &bucket.stem[..slash])
}
