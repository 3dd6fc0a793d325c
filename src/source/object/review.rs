//! Goes through all cursors after a sweep: reports what can no longer be read, and moves the horizon.

use std::io;

use super::horizon::{Arrivals, Horizon};
use super::options::ObjectSource;
use super::record::StoredCursor;
use super::sweep::Sweep;
use crate::channel::{Cursor, Key};
use crate::source::outlet::{Outlet, WriteQueue};
use crate::telemetry::{Metric, Stats};

/// The horizon stays this far before a sweep's start. An object that is made during the sweep may be
/// missing from it, and the store's clock may be somewhat behind ours.
const HORIZON_MARGIN_MS: i64 = 60_000;

pub struct Review {
    /// The keys of the cursors behind the horizon, to be forgotten once the horizon is synced.
    pub passed_keys: Vec<Key>,
    /// Whether another review would change nothing, until more objects are read.
    pub is_final: bool,
}

/// Reviews the cursors, and moves the `horizon` if there are too many. Call this only when a sweep
/// has ended and the queue is synced.
pub fn review(
    sweep: &Sweep,
    horizon: &mut Horizon,
    source: &ObjectSource,
    outlet: &Outlet,
    queue: &mut WriteQueue,
) -> io::Result<Review> {
    let mut passed_keys = Vec::new();
    let mut remembered = 0;
    let mut passable = Vec::new();
    for stored in StoredCursor::all(outlet) {
        if Some(stored.rank) <= horizon.end() {
            passed_keys.push(stored.key);
            continue;
        }
        remembered += 1;
        if sweep.oldest_unread.is_some_and(|oldest| stored.rank >= oldest) {
            continue;
        }
        // The sweep has finished every listed object of this age. So if the cursor is unfinished,
        // its object is no longer in the store.
        if stored.is_unfinished() {
            let name =
                stored.record.url.as_ref().map_or("an object".into(), |url| format!("{url:?}"));
            report_failed(&outlet.stats, format!("{name} was gone before it was read to its end"));
            let mut record = stored.record.clone();
            record.url = None;
            let cursor = Cursor::new(stored.resume.furthest.position, &record)?;
            queue.push(Default::default(), vec![(stored.key.clone(), Some(cursor))]);
        }
        if stored.rank.modified_ms < sweep.began_ms - HORIZON_MARGIN_MS {
            let size = sweep.finished.contains(&stored.rank).then_some(stored.record.size);
            passable.push((stored.rank, size, stored.key));
        }
    }
    // The horizon moves in strides, so that it is not written again for each new object.
    let limit = source.keys.remember;
    let is_too_many = remembered > limit + limit / 8;
    if is_too_many {
        passable.sort_unstable();
        let mut passed = Vec::new();
        for (rank, size, key) in passable.into_iter().take(remembered - limit) {
            passed.push((rank, size));
            passed_keys.push(key);
        }
        // A crash can leave two cursors of one rank, whose object counts once.
        passed.dedup_by_key(|(rank, _)| *rank);
        horizon.pass(&passed, source.selection());
    }
    Ok(Review { passed_keys, is_final: !is_too_many && sweep.oldest_unread.is_none() })
}

/// Counts and logs an object that went before it was read to its end.
pub fn report_failed(stats: &Stats, message: String) {
    stats.add(Metric::SourceFilesBroken, 1);
    stats.add(Metric::SourceFilesFailed, 1);
    stats.note_error(message);
}

pub fn report_arrivals(stats: &Stats, arrivals: &[Arrivals]) {
    let Some(newest) = arrivals.last() else { return };
    let objects: u64 = arrivals.iter().map(|arrivals| arrivals.objects).sum();
    stats.add(Metric::SourceFilesFailed, objects);
    stats.add(Metric::SourceLostBytes, arrivals.iter().map(|arrivals| arrivals.bytes).sum());
    let until = jiff::Timestamp::from_millisecond(newest.until_ms).unwrap_or_default();
    stats.note_error(format!(
        "objects dated {until} or earlier have turned up behind those that the source remembers, \
         and are not read: {objects} in all; upload them again to give them a new date, or read \
         them with a source of another name, and raise `remember`"
    ));
}
