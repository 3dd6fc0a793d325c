//! One partition that this agent holds: where to begin in it, and the records not yet written.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::options::{KafkaSource, Start};
use crate::channel::{Change, Cursor, CursorState, Key};
use crate::event::{Batch, BatchBuilder, Event, HeaderBuf};
use crate::source::Outlet;
use crate::telemetry::Metric;

pub struct Partition {
    pub topic: String,
    pub number: i32,
    /// After the last record taken.
    pub next: u64,
    /// That record's time.
    last_time: Option<i64>,
    /// What the group may be told.
    pub synced: u64,
    /// Where it ended when it was assigned.
    pub end: u64,
    /// Offsets at which a batch must end, since some channel stands there.
    stops: Vec<u64>,
    key: Key,
    common: HeaderBuf,
    unwritten: Option<BatchBuilder>,
    /// Its cursors belong to records that Kafka no longer has.
    pub is_stale: bool,
    /// Only our cursor vouches for `next`, so the record before it is read again as a check.
    pub is_doubted: bool,
}

/// A cursor's state.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct LastRecord {
    time_ms: Option<i64>,
}

impl CursorState for LastRecord {
    const KIND: &'static str = "kafka";

    fn from_format_1(bytes: &[u8]) -> Option<Self> {
        Some(Self { time_ms: bytes.try_into().ok().map(i64::from_le_bytes) })
    }
}

/// How a record follows on what has been taken.
#[derive(PartialEq, Eq)]
pub enum Arrival {
    Next,
    /// The batch must be written first.
    PastStop,
    /// The last one again, read to check that the partition is still the same.
    Repeated,
    /// The topic was made anew or cut short.
    Unexpected,
}

impl Partition {
    /// Begins at the later of our cursor and the group's offset. `kept` is what Kafka still has.
    pub fn resume(
        options: &KafkaSource,
        outlet: &Outlet,
        (topic, number): (&str, i32),
        committed: Option<u64>,
        kept: Range<u64>,
    ) -> Self {
        let key = format!("{topic}/{number}/{}", options.group).into_bytes();
        let resume = outlet.resume(&key);
        let is_stale = resume.as_ref().is_some_and(|resume| resume.furthest.position > kept.end);
        let (ours, stops) = resume.map(|resume| (resume.least, resume.stops)).unwrap_or_default();
        let known = ours.as_ref().map(|ours| ours.position).max(committed);
        let next = match known {
            None if options.start == Start::Latest => kept.end,
            Some(offset) if (kept.start..=kept.end).contains(&offset) => offset,
            _ => kept.start,
        };
        // Kafka drops a group's offsets with the topic, so only ours can outlive the records.
        let last_time = ours
            .filter(|ours| Some(ours.position) > committed && next > kept.start)
            .and_then(|ours| ours.state::<LastRecord>()?.time_ms);

        let mut common = HeaderBuf::default();
        if !options.topic_header.is_empty() {
            common.set(&options.topic_header, topic.as_bytes());
        }
        common.set("partition", number.to_string().as_bytes());
        let partition = Self {
            topic: topic.to_owned(),
            number,
            next,
            last_time,
            synced: next,
            end: kept.end,
            stops,
            key,
            common,
            // Where "latest" was must survive a crash, so an empty batch records it.
            unwritten: (known.is_none() && next > kept.start).then(BatchBuilder::default),
            is_stale,
            is_doubted: last_time.is_some(),
        };
        if let Some(offset) = known.filter(|offset| *offset < kept.start) {
            let (stats, last) = (&outlet.stats, kept.start - 1);
            stats.add(Metric::SourceErrors, 1);
            tracing::error!(
                "{stats}: Kafka deleted offsets {offset} to {last} of {partition} before they were read"
            );
        }
        partition
    }

    pub fn first_to_fetch(&self) -> u64 {
        self.next - u64::from(self.is_doubted)
    }

    pub fn arrival(&self, offset: u64, time: Option<i64>) -> Arrival {
        if offset < self.next {
            let is_last = offset + 1 == self.next && time == self.last_time;
            return if is_last { Arrival::Repeated } else { Arrival::Unexpected };
        }
        let passes_stop = self.stops.iter().any(|stop| (self.next..=offset).contains(stop));
        if passes_stop && self.unwritten.is_some() { Arrival::PastStop } else { Arrival::Next }
    }

    pub fn take(&mut self, offset: u64, time: Option<i64>, event: Event<'_>) {
        self.unwritten.get_or_insert_default().push(event);
        (self.next, self.last_time, self.is_doubted) = (offset + 1, time, false);
    }

    /// What has been taken since the last call, and the cursor that goes with it.
    pub fn end_batch(&mut self) -> Option<(Batch, Change)> {
        if self.is_stale {
            return Some((Batch::default(), (self.key.clone(), None)));
        }
        let batch = self.unwritten.take()?.finish(self.common.clone());
        let cursor = Cursor::new(self.next, &LastRecord { time_ms: self.last_time });
        Some((batch, (self.key.clone(), Some(cursor.expect("numbers can always be encoded")))))
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.number)
    }
}

#[test]
fn a_version_1_cursor_is_read() {
    let time_in = |state: &[u8]| Cursor::from_format_1(7, state.to_vec()).state::<LastRecord>();
    assert_eq!(
        time_in(&[0x34, 0x12, 0, 0, 0, 0, 0, 0]),
        Some(LastRecord { time_ms: Some(0x1234) })
    );
    assert_eq!(time_in(&[]), Some(LastRecord { time_ms: None }));
}
