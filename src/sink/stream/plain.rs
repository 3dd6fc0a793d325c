//! Delivery through a transport, to a peer that keeps no cursor. It is at-least-once: the position
//! moves past events when the peer has answered.

use super::Fault;
use super::backlog::Backlog;
use super::backlog::read_ahead::EVENTS_WANTED;
use super::backlog::slice::{Slice, count_events};
use super::backlog::tally::Tally;
use super::rejected::Rejects;
use crate::event::Event;
use crate::fields::Rejection;
use crate::sink::rejected::Refused;
use crate::sink::transport::{LogEntry, Settled};
use crate::telemetry::{Metric, Stats};

/// The events in hand, split into those to send and those that are already rejected. Each event is
/// known by its index among all of them.
pub struct Delivery<'s> {
    slices: &'s [Slice],
    /// For each slice, the number of events up to its end.
    ends: Vec<usize>,
    /// The events for the transport. `indexes` has the index of each.
    events: Vec<Event<'s>>,
    indexes: Vec<usize>,
    /// The events that an earlier step has rejected, with their indexes, in reverse order.
    already_rejected: Vec<(usize, Event<'s>)>,
    total: usize,
    /// The number of `events` that the transport has settled.
    settled: usize,
    passed: usize,
    tally: Tally,
}

impl<'s> Delivery<'s> {
    pub fn new(slices: &'s [Slice]) -> Self {
        let total = EVENTS_WANTED.min(count_events(slices) as usize);
        let mut events = Vec::with_capacity(total);
        let mut indexes = Vec::with_capacity(total);
        let mut already_rejected = Vec::new();
        for (index, event) in slices.iter().flat_map(|it| it.batch.iter()).take(total).enumerate() {
            if event.rejected.is_some() {
                already_rejected.push((index, event));
            } else {
                events.push(event);
                indexes.push(index);
            }
        }
        already_rejected.reverse();
        let ends = slices.iter().scan(0, |end, slice| {
            *end += slice.batch.events as usize;
            Some(*end)
        });
        let ends = ends.collect();
        let tally = Tally::new(slices.iter().map(|slice| &slice.batch));
        Self {
            slices,
            ends,
            events,
            indexes,
            already_rejected,
            total,
            settled: 0,
            passed: 0,
            tally,
        }
    }

    pub fn unsettled(&self) -> &[Event<'s>] {
        &self.events[self.settled..]
    }

    /// Returns the entry of the event with this index in `unsettled`.
    pub fn log_entry(&self, channel_id: u64, index: usize) -> LogEntry {
        let (slice, index) = self.locate(self.indexes[self.settled + index]);
        LogEntry {
            channel_id,
            frame_offset: slice.start.frame.offset,
            frame_digest: slice.frame_digest,
            index: slice.index + index as u32,
            arrival_ms: slice.arrival_ms,
        }
    }

    /// Moves past the events that the transport has settled, and past the rejected events that
    /// precede the next event to send.
    pub fn settle(
        &mut self,
        settled: &Settled,
        backlog: &mut Backlog,
        rejects: &mut Rejects,
        stats: &Stats,
    ) -> Result<(), Fault> {
        assert!(
            settled.events <= self.unsettled().len(),
            "a transport settles only what it is given"
        );
        for (index, Rejection { reason, detail }) in &settled.refused {
            let event = self.unsettled()[*index];
            let index = self.indexes[self.settled + index];
            rejects.add(&self.refused(index, event, reason, detail));
            self.tally.reject(index);
        }
        self.settled += settled.events;
        let next = self.indexes.get(self.settled).copied().unwrap_or(self.total);
        while let Some((index, event)) = self.already_rejected.pop_if(|(index, _)| *index < next) {
            rejects.add(&self.refused(index, event, event.rejected.unwrap_or_default(), ""));
            self.tally.reject(index);
        }
        let newly = (next - std::mem::replace(&mut self.passed, next)) as u64;
        backlog.pass(newly);
        self.tally.pass(next, &mut backlog.ledger)?;
        stats.add(Metric::SinkEvents, newly);
        stats.add(Metric::SinkBytes, settled.bytes);
        rejects.save().map_err(Fault::keeping)
    }

    fn refused<'e>(
        &self,
        index: usize,
        event: Event<'e>,
        reason: &'e str,
        detail: &'e str,
    ) -> Refused<'e> {
        let (slice, index) = self.locate(index);
        slice.refused(index, event, reason, detail)
    }

    /// Returns the slice that holds an event, and the event's index within that slice.
    fn locate(&self, index: usize) -> (&Slice, usize) {
        let at = self.ends.partition_point(|end| *end <= index);
        let slice = &self.slices[at];
        (slice, slice.batch.events as usize - (self.ends[at] - index))
    }
}
