//! Keeps the open objects, and applies the rules that seal them.
//!
//! An open object consists of ranges of the log. For Parquet it also has rows, which the stash
//! keeps within its limits. So memory does not depend on `roll.size`, and a crash leaves nothing to
//! clean up.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;

use super::placer::Placement;
use crate::channel::totals::Stamp;
use crate::channel::{Extent, Header};
use crate::event::{Batch, InputId, Run};
use crate::format::take_row;
use crate::sink::ledger::EventPosition;
use crate::sink::object::options::{LARGEST_OBJECT_BYTES, Roll};
use crate::sink::object::publishing::Rows;
use crate::sink::object::state::{Bucket, Intent};

/// Past this many open objects, the oldest is sealed early.
const OPEN_OBJECTS_MAX: usize = 20_000;

struct OpenObject {
    intent: Intent,
    /// The object's typed rows. They are `None` unless there is a row for each of its events.
    rows: Option<Rows>,
    /// The position of the object's first event in the log.
    start: EventPosition,
    /// When `roll.interval` seals the object.
    due: Duration,
    /// When `roll.idle` seals the object, unless it gets another event.
    idle_at: Duration,
    /// When the object's bucket ends, if its events were placed by their arrival.
    ends_ms: Option<i64>,
    /// The offset of the frame that the object last took events from, and the index of their share.
    last_share: Option<(u64, usize)>,
}

/// An object that takes no more events, and that the ledger does not have yet.
pub struct SealedObject {
    pub intent: Intent,
    pub rows: Option<Rows>,
    /// The position of the object's first event in the log.
    pub start: EventPosition,
}

/// A description of an object that was sealed early, to make room for others.
pub struct Crowding {
    /// The number of objects that were open at the time.
    pub open: usize,
    pub events: u64,
    pub stem: String,
}

/// A run of events that share a bucket, with where the run lies in the log.
pub struct RunInFrame<'a> {
    pub frame: &'a Header,
    /// The input that the frame's events come from, if that input gets a receipt.
    pub input: Option<InputId>,
    /// Whose events the frame holds, if the sink keeps books.
    pub stamp: Option<&'a Stamp>,
    /// The offset of the run in the frame's data.
    pub at: u32,
    /// The frame's events from the start of the run on.
    pub unplaced: &'a Batch,
    pub run: Run,
    /// The run's typed rows, if the format has any.
    pub rows: &'a [u8],
}

pub struct Roller {
    count: u64,
    size: u64,
    interval: Duration,
    idle: Duration,
    /// The open objects by id. Ids rise from 1, so the objects are in the order of their first
    /// events.
    open: BTreeMap<u64, OpenObject>,
    ids: HashMap<Bucket, u64>,
    next_id: u64,
    /// No open object's bucket ends before this time.
    first_end_ms: i64,
    /// No open object becomes idle before this time.
    first_idle_at: Duration,
    /// An estimate of the bytes that the open objects take.
    pub size_bytes: usize,
    /// The number of events in the open objects.
    pub events: u64,
    /// The objects that have been sealed and that the planner has not yet recorded.
    pub sealed: Vec<SealedObject>,
    /// The first object that was sealed to make room since the planner last took this field.
    pub crowding: Option<Crowding>,
}

impl Roller {
    pub fn new(roll: Roll) -> Self {
        let or_never = |limit: u64| if limit == 0 { u64::MAX } else { limit };
        let or_forever = |time: Duration| if time.is_zero() { Duration::MAX } else { time };
        Self {
            count: or_never(roll.count),
            size: or_never(roll.size.0).min(LARGEST_OBJECT_BYTES),
            interval: or_forever(roll.interval.0),
            idle: or_forever(roll.idle.0),
            open: BTreeMap::new(),
            ids: HashMap::default(),
            next_id: 0,
            first_end_ms: i64::MAX,
            first_idle_at: Duration::MAX,
            size_bytes: 0,
            events: 0,
            sealed: Vec::new(),
            crowding: None,
        }
    }

    /// Returns how many bytes of `batch`'s data fill at most this many objects.
    pub fn enough_for(&self, objects: u64, batch: &Batch) -> usize {
        let events = self.count.saturating_mul(objects);
        let bytes = self.size * objects;
        let fits = u64::from(batch.events) <= events && batch.data.len() as u64 <= bytes;
        if fits { batch.data.len() } else { batch.run_until(events, bytes).len }
    }

    /// Adds a run of events to the open object of its bucket. Whenever that object fills up, it is
    /// sealed and the next is opened.
    pub fn add(&mut self, placement: &Placement, events: RunInFrame<'_>, now: Duration) {
        let RunInFrame { frame, input, stamp, mut at, unplaced, mut run, mut rows } = events;
        let first_at = at;
        while run.events > 0 {
            // No id is used twice, so an id that is still open still belongs to this bucket.
            let id = placement.last_object.get();
            let Some(open) = self.open.get_mut(&id) else {
                placement.last_object.set(self.id_for(placement, frame, at, now));
                continue;
            };
            open.idle_at = now.saturating_add(self.idle);
            self.first_idle_at = self.first_idle_at.min(open.idle_at);
            let intent = &mut open.intent;
            let events_left = self.count - intent.events;
            let bytes_left = self.size - intent.body_bytes;
            let mut taken = run;
            let mut later_rows = &[][..];
            let is_full = u64::from(run.events) >= events_left || run.body_bytes >= bytes_left;
            if is_full {
                let data = unplaced.data.slice((at - first_at) as usize..).slice(..run.len);
                taken = Batch { data, events: run.events, ..unplaced.clone() }
                    .run_until(events_left, bytes_left);
                later_rows = rows;
                for _ in 0..taken.events {
                    if take_row(&mut later_rows).is_none() {
                        break;
                    }
                }
            }
            if let Some(own) = &mut open.rows {
                own.push(&rows[..rows.len() - later_rows.len()]);
            }
            rows = later_rows;
            self.size_bytes -= intent.size_bytes();
            intent.extents.push(Extent {
                frame: frame.start.offset,
                start: at,
                end: at + taken.len as u32,
            });
            intent.events += u64::from(taken.events);
            intent.body_bytes += taken.body_bytes;
            if let Some(input) = input {
                *intent.inputs.entry(input).or_default() += u64::from(taken.events);
            }
            if let Some(stamp) = stamp {
                let offset = frame.start.offset;
                if open.last_share.is_none_or(|(last_offset, _)| last_offset != offset) {
                    open.last_share = Some((offset, intent.shares.index_for(stamp)));
                    intent.bucket_ends_ms = placement.folder.as_ref().map(|folder| folder.ends_ms);
                }
                let (_, share) = open.last_share.expect("the share has been found");
                intent.shares.add_at(share, taken.events.into());
            }
            if let Some(ends_ms) = placement.missed_bucket_ends_ms {
                *intent.rejected_by_bucket.entry(ends_ms).or_default() += u64::from(taken.events);
            }
            self.size_bytes += intent.size_bytes();
            self.events += u64::from(taken.events);
            if is_full {
                self.seal(id);
            }
            at += taken.len as u32;
            run.events -= taken.events;
            run.len -= taken.len;
            run.body_bytes -= taken.body_bytes;
        }
    }

    /// Returns how many objects have ever been opened.
    pub fn opened(&self) -> u64 {
        self.next_id
    }

    /// Yields the rows of every object that the planner has not taken.
    pub fn rows(&mut self) -> impl Iterator<Item = &mut Option<Rows>> {
        let sealed = self.sealed.iter_mut().map(|sealed| &mut sealed.rows);
        self.open.values_mut().map(|open| &mut open.rows).chain(sealed)
    }

    /// Returns where the oldest open object starts in the log, and when its first event arrived.
    pub fn oldest(&self) -> Option<(EventPosition, i64)> {
        self.open.values().next().map(|open| (open.start, open.intent.first_arrival_ms))
    }

    /// Seals the oldest open object, if there is any.
    fn seal_oldest(&mut self) {
        if let Some(&oldest) = self.open.keys().next() {
            self.seal(oldest);
        }
    }

    pub fn seal_all(&mut self) {
        self.seal_where(|_| true);
        assert_eq!((self.events, self.size_bytes), (0, 0), "the totals count only open objects");
    }

    /// Seals the objects whose first event lies before `offset` in the log.
    pub fn seal_begun_before(&mut self, offset: u64) {
        while self.oldest().is_some_and(|(start, _)| start.frame.offset < offset) {
            self.seal_oldest();
        }
    }

    /// Seals the oldest objects, at least one, until the rest take at most `size_bytes`.
    pub fn shrink_to(&mut self, size_bytes: usize) {
        self.crowd_out_oldest();
        while self.size_bytes > size_bytes {
            self.crowd_out_oldest();
        }
    }

    fn crowd_out_oldest(&mut self) {
        let open = self.open.len();
        // If only one object is open, it is sealed for its own size, which is not crowding.
        if open > 1
            && let Some(OpenObject { intent, .. }) = self.open.values().next()
        {
            let events = intent.events;
            let stem = &intent.bucket.stem;
            self.crowding.get_or_insert_with(|| Crowding { open, events, stem: stem.clone() });
        }
        self.seal_oldest();
    }

    pub fn seal_due(&mut self, now: Duration) {
        while self.open.values().next().is_some_and(|open| open.due <= now) {
            self.seal_oldest();
        }
        if now >= self.first_idle_at {
            let times = self.open.iter().map(|(id, open)| (*id, open.idle_at));
            let (idle, busy): (Vec<_>, Vec<_>) = times.partition(|(_, at)| *at <= now);
            self.first_idle_at = busy.iter().map(|(_, at)| *at).min().unwrap_or(Duration::MAX);
            idle.into_iter().for_each(|(id, _)| self.seal(id));
        }
    }

    /// Seals each object that was placed by arrival time and whose bucket has ended.
    pub fn seal_ended(&mut self, now_ms: i64) {
        if now_ms < self.first_end_ms {
            return;
        }
        let ends = self.open.iter().filter_map(|(id, open)| Some((*id, open.ends_ms?)));
        let (ended, running): (Vec<_>, Vec<_>) = ends.partition(|(_, end)| *end <= now_ms);
        self.first_end_ms = running.iter().map(|(_, end)| *end).min().unwrap_or(i64::MAX);
        ended.into_iter().for_each(|(id, _)| self.seal(id));
    }

    pub fn seal_where(&mut self, is_chosen: impl Fn(&Intent) -> bool) {
        let chosen = self.open.iter().filter(|(_, open)| is_chosen(&open.intent));
        let ids: Vec<_> = chosen.map(|(id, _)| *id).collect();
        ids.into_iter().for_each(|id| self.seal(id));
    }

    /// Returns how long it will be until the passing of time alone may seal an object.
    pub fn next_due(&self, now: Duration, now_ms: i64) -> Duration {
        let Some(oldest) = self.open.values().next() else { return Duration::MAX };
        let until_end =
            Duration::from_millis(self.first_end_ms.saturating_sub(now_ms).max(0) as u64);
        until_end.min(oldest.due.min(self.first_idle_at).saturating_sub(now))
    }

    /// Returns the id of the bucket's open object, and opens an object if the bucket has none.
    fn id_for(&mut self, placement: &Placement, frame: &Header, at: u32, now: Duration) -> u64 {
        if let Some(id) = self.ids.get(&placement.bucket) {
            return *id;
        }
        if self.open.len() >= OPEN_OBJECTS_MAX {
            self.crowd_out_oldest();
        }
        let bucket = placement.bucket.clone();
        let intent = Intent {
            bucket: bucket.clone(),
            first_arrival_ms: frame.arrival_ms,
            ..Intent::default()
        };
        self.size_bytes += intent.size_bytes();
        self.first_end_ms = self.first_end_ms.min(placement.ends_ms.unwrap_or(i64::MAX));
        self.next_id += 1;
        self.ids.insert(bucket, self.next_id);
        let start = EventPosition { frame: frame.start, at };
        let due = now.saturating_add(self.interval);
        let rows = placement.partition_key.as_deref().map(Rows::new);
        self.open.insert(
            self.next_id,
            OpenObject {
                intent,
                rows,
                start,
                due,
                idle_at: Duration::MAX,
                ends_ms: placement.ends_ms,
                last_share: None,
            },
        );
        self.next_id
    }

    fn seal(&mut self, id: u64) {
        let OpenObject { intent, rows, start, .. } =
            self.open.remove(&id).expect("only an open object is sealed");
        self.ids.remove(&intent.bucket);
        self.size_bytes -= intent.size_bytes();
        self.events -= intent.events;
        self.sealed.push(SealedObject { intent, rows, start });
    }
}
