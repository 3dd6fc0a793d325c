//! `_SUCCESS` markers, which tell readers that a time bucket is complete.
//!
//! A bucket is due once the channel's watermark is later, by the grace, than both the bucket's end
//! and the arrival of its last event. The clock alone never makes a bucket due. A due marker is
//! posted to the outbox, from which `marker_writer.rs` creates it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use super::clock_skew::ClockSkew;
use super::marker_options::MarkerOptions;
use super::state::{Entry, MARKERS, Marked, Marker, ObjectState};
use super::writers::Writers;
use crate::channel::Watermark;
use crate::sink::ledger::Ledger;
use crate::telemetry::{Metric, Stats};

/// While this many buckets await a marker, further buckets get none.
const UNMARKED_MAX: usize = 50_000;
const WAITING: &str = "markers";
const CLOCKS: &str = "clocks";

/// The folder that `path` gave for an event, with the time at which its bucket ends.
pub struct Folder {
    pub path: String,
    pub ends_ms: i64,
}

struct WaitingBucket {
    ends_ms: i64,
    last_arrival_ms: i64,
    /// Whether the bucket has a marker already, and waits again because of late events.
    is_marked: bool,
}

pub struct Markers {
    name: String,
    grace_ms: i64,
    started_ms: i64,
    /// Whether the ledger knew no bucket at the start, as after the loss of the data folder.
    is_ledger_new: bool,
    stats: Arc<Stats>,
    waiting: BTreeMap<String, WaitingBucket>,
    /// A copy of the ledger's list of marked buckets, so that placing events needs no lock.
    marked: Marked,
    /// The entries that the next call of `record` gives to the ledger.
    unrecorded: Vec<Entry>,
    /// Whether the warning about `UNMARKED_MAX` has been logged.
    has_overflowed: bool,
    writers: Option<Arc<Writers>>,
    clock_skew: ClockSkew,
}

impl Markers {
    /// Takes up the buckets that wait in the ledger's `state`. The grace of each starts again,
    /// because the restart may have cut senders off.
    pub fn new(
        options: &MarkerOptions,
        writers: Option<Arc<Writers>>,
        state: &ObjectState,
        stats: Arc<Stats>,
        now_ms: i64,
    ) -> Self {
        let waiting = state.unmarked.iter().map(|(path, &ends_ms)| {
            let is_marked = state.marked.contains(ends_ms, path);
            (path.clone(), WaitingBucket { ends_ms, last_arrival_ms: now_ms, is_marked })
        });
        Self {
            name: options.name.clone(),
            grace_ms: options.grace.0.as_millis() as i64,
            started_ms: now_ms,
            is_ledger_new: state.unmarked.is_empty() && state.marked.folders().next().is_none(),
            stats,
            waiting: waiting.collect(),
            marked: state.marked.clone(),
            unrecorded: Vec::new(),
            has_overflowed: false,
            writers,
            clock_skew: ClockSkew::default(),
        }
    }

    pub fn note_events(&mut self, folder: &Folder, events: u32, arrival_ms: i64) {
        let is_late = match self.waiting.get_mut(&folder.path) {
            Some(waiting) if folder.ends_ms <= waiting.ends_ms => {
                waiting.last_arrival_ms = waiting.last_arrival_ms.max(arrival_ms);
                waiting.is_marked
            }
            // A path such as `%H` is used again the next day, and then its end moves on.
            _ => self.begin_waiting(folder, arrival_ms),
        };
        if is_late {
            self.stats.add(Metric::SinkLateEvents, events.into());
        }
    }

    /// Adds the bucket to those that await a marker. Returns true if it has a marker already.
    fn begin_waiting(&mut self, Folder { path, ends_ms }: &Folder, arrival_ms: i64) -> bool {
        let stats = &self.stats;
        let ends_ms = *ends_ms;
        let is_marked = self.marked.contains(ends_ms, path)
            || self.writers.as_ref().is_some_and(|writers| writers.has_vouched_for(ends_ms));
        if self.waiting.len() >= UNMARKED_MAX && !self.waiting.contains_key(path) {
            if !self.has_overflowed {
                self.has_overflowed = true;
                tracing::warn!(
                    "{stats}: {UNMARKED_MAX} buckets await a marker; {path:?} and further ones \
                     get none"
                );
            }
            return is_marked;
        }
        if is_marked {
            tracing::warn!(
                bucket = path,
                "{stats}: late events go into {path:?}, which is marked complete; whatever has \
                 read it must read it again. A longer `success.grace` waits for such events"
            );
        }
        // A collector with a new data folder gets old events from one sender before the others have
        // connected. So the grace counts from this sink's start at the earliest.
        let last_arrival_ms = arrival_ms.max(self.started_ms);
        let waiting = WaitingBucket { ends_ms, last_arrival_ms, is_marked };
        self.waiting.insert(path.clone(), waiting);
        self.unrecorded.push(Entry::Unmarked { folder: path.clone(), ends_ms: Some(ends_ms) });
        is_marked
    }

    /// Records the buckets that have begun to wait. Must be called before any object that holds
    /// their events is recorded.
    pub fn record(&mut self, ledger: &mut Ledger) -> io::Result<()> {
        self.unrecorded.drain(..).try_for_each(|entry| ledger.record(entry))
    }

    /// Returns the folders whose grace is over.
    pub fn due(&self, watermark: &Watermark, now_ms: i64) -> BTreeSet<String> {
        let due =
            self.waiting.iter().filter(|(_, waiting)| self.is_due(waiting, watermark, now_ms));
        due.map(|(path, _)| path.clone()).collect()
    }

    /// Returns the ends of the buckets of these waiting folders.
    pub fn ends_of(&self, folders: &BTreeSet<String>) -> BTreeSet<i64> {
        folders.iter().map(|path| self.waiting[path].ends_ms).collect()
    }

    /// `complete` has the folders that this writer has finished. Removes those to which another
    /// writer may still add, and tells `Writers` how far this writer has come.
    pub fn await_writers(
        &self,
        complete: &mut BTreeSet<String>,
        watermark: &Watermark,
        now_ms: i64,
    ) {
        let Some(writers) = &self.writers else { return };
        let complete_ms = self.complete_until_ms(complete, watermark, now_ms);
        let ends = complete.iter().map(|path| self.waiting[path].ends_ms);
        let wanted_ms = ends.filter(|ends_ms| writers.awaited(*ends_ms).is_some()).min();
        writers.note_progress(complete_ms, wanted_ms, now_ms);
        complete.retain(|path| writers.awaited(self.waiting[path].ends_ms).is_none());
    }

    /// Returns the time up to which this writer has published all its buckets. That is the
    /// watermark less the grace, or the end of the oldest bucket that is not `complete` if that is
    /// earlier.
    fn complete_until_ms(
        &self,
        complete: &BTreeSet<String>,
        watermark: &Watermark,
        now_ms: i64,
    ) -> Option<i64> {
        let due_ms = watermark.at_ms?.min(now_ms).saturating_sub(self.grace_ms);
        // A collector with a new data folder knows no sender, so its watermark is the present. The
        // edges still need the grace to connect and to send again what the old folder held.
        if self.is_ledger_new && !watermark.is_final && due_ms <= self.started_ms {
            return None;
        }
        let unfinished = (self.waiting.iter())
            .filter(|(path, bucket)| !bucket.is_marked && !complete.contains(*path));
        Some(unfinished.map(|(_, bucket)| bucket.ends_ms).fold(due_ms, i64::min).saturating_sub(1))
    }

    fn is_due(&self, waiting: &WaitingBucket, watermark: &Watermark, now_ms: i64) -> bool {
        let due_ms = self.grace_ends_ms(waiting, watermark);
        watermark.at_ms.is_some_and(|at_ms| at_ms.min(now_ms) > due_ms)
    }

    fn grace_ends_ms(&self, waiting: &WaitingBucket, watermark: &Watermark) -> i64 {
        // Once every input has ended, no event can follow the last one.
        let quiet_from_ms = if watermark.is_final {
            waiting.ends_ms
        } else {
            waiting.ends_ms.max(waiting.last_arrival_ms)
        };
        quiet_from_ms.saturating_add(self.grace_ms)
    }

    /// Posts a marker for each destination that holds objects of the folder, or else for the
    /// destination of the output `current`.
    pub fn mark(&mut self, folder: String, current: usize, ledger: &mut Ledger) -> io::Result<()> {
        let waiting = self.waiting.remove(&folder).expect("only a waiting folder is due");
        self.marked.insert(waiting.ends_ms, folder.clone());
        for output in ledger.objects().holders.get(&folder).cloned().unwrap_or(vec![current]) {
            let destination = ledger.objects().outputs[output].destination.clone();
            let marker =
                Marker { destination, folder: folder.clone(), file_name: self.name.clone() };
            ledger.post(MARKERS, &marker, 0)?;
        }
        ledger.record(Entry::Unmarked { folder, ends_ms: None })
    }

    /// Says in the status what the oldest bucket waits for, once its grace is over on the clock,
    /// and in a metric how long the wait has been. Also warns of a sender whose clock is behind.
    pub fn report(&mut self, watermark: &Watermark, now_ms: i64) {
        let warning = self.clock_skew.watch(watermark, now_ms);
        self.stats.warn_with_notice(CLOCKS, warning.map(str::to_owned));
        let clock = Watermark { at_ms: Some(now_ms), ..Watermark::default() };
        let overdue = (self.waiting.iter())
            .filter(|(_, waiting)| !waiting.is_marked && self.is_due(waiting, &clock, now_ms));
        let due_ms = overdue.clone().map(|(_, waiting)| self.grace_ends_ms(waiting, &clock)).min();
        let overdue_ms = due_ms.map_or(0, |due_ms| now_ms.abs_diff(due_ms));
        self.stats.set(Metric::SinkMarkerOverdueSeconds, overdue_ms / 1000);
        let notice = overdue.min_by_key(|(_, waiting)| waiting.ends_ms).map(|(path, waiting)| {
            let writer = self.writers.as_ref().and_then(|writers| writers.awaited(waiting.ends_ms));
            let writer = writer.map(|name| format!("writer {name}"));
            let awaited = match &watermark.held_by {
                _ if self.is_due(waiting, watermark, now_ms) => {
                    writer.as_deref().unwrap_or("its objects to be published")
                }
                Some(input) => input,
                None => "this sink to read its backlog",
            };
            format!("the marker of {path:?} waits for {awaited}")
        });
        self.stats.set_notice(WAITING, notice);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::telemetry::Role;

    const STARTED_MS: i64 = 86_400_000;
    /// The end of the default grace of five minutes.
    const GRACE_ENDS_MS: i64 = STARTED_MS + 300_000;

    fn of_new_collector() -> Markers {
        let stats = Stats::new(Role::Sink, "lake");
        Markers::new(&MarkerOptions::default(), None, &ObjectState::default(), stats, STARTED_MS)
    }

    fn caught_up(at_ms: i64) -> Watermark {
        Watermark { at_ms: Some(at_ms), ..Watermark::default() }
    }

    #[test]
    fn a_new_collector_marks_no_old_bucket_within_its_grace() {
        let mut markers = of_new_collector();
        markers.note_events(&Folder { path: "old".to_owned(), ends_ms: 1000 }, 1, 500);
        let due_at = |now_ms| markers.due(&caught_up(now_ms), now_ms).len();
        assert_eq!([STARTED_MS, GRACE_ENDS_MS, GRACE_ENDS_MS + 1].map(due_at), [0, 0, 1]);
    }

    #[test]
    fn a_new_collector_tells_other_writers_nothing_within_its_grace() {
        let markers = of_new_collector();
        let complete_at =
            |now_ms| markers.complete_until_ms(&BTreeSet::new(), &caught_up(now_ms), now_ms);
        assert_eq!(
            [STARTED_MS, GRACE_ENDS_MS, GRACE_ENDS_MS + 1].map(complete_at),
            [None, None, Some(STARTED_MS)]
        );
    }
}
