//! Holds the batches that a source has handed over, in order, until they are synced.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use super::channels::{Outlet, PendingWrite};
use super::pending::PendingSync;
use crate::channel::Change;
use crate::event::Batch;

/// The number of one batch in a queue. A later batch has a higher number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct WriteId(u64);

pub struct WriteQueue {
    outlet: Arc<Outlet>,
    unwritten: VecDeque<(WriteId, PendingWrite)>,
    unsynced: VecDeque<(WriteId, PendingSync)>,
    last_pushed: WriteId,
    last_synced: WriteId,
    /// The wall time at which a batch was last given up.
    discarded_at_ms: Option<i64>,
}

impl WriteQueue {
    pub fn new(outlet: Arc<Outlet>) -> Self {
        Self {
            outlet,
            unwritten: VecDeque::new(),
            unsynced: VecDeque::new(),
            last_pushed: WriteId(0),
            last_synced: WriteId(0),
            discarded_at_ms: None,
        }
    }

    /// Queues a batch with the changes that say where the source stands after it, which commit
    /// together. The first change is the cursor of the batch's input, and must rise.
    /// `events_before` tells how many of the events lie before a position in that input, so that
    /// the outlet can cut the batch for a channel that already has some of them.
    pub fn push_cuttable(
        &mut self,
        batch: Batch,
        changes: Vec<Change>,
        events_before: impl Fn(u64) -> u64 + Send + Sync + 'static,
    ) -> WriteId {
        self.push_write(PendingWrite::Cuttable(batch, changes, Box::new(events_before)))
    }

    /// Queues a batch that needs no cut: it has no events, or no cursor, or it is text that ends
    /// no later than [`Outlet::next_event_end`].
    pub fn push(&mut self, batch: Batch, changes: Vec<Change>) -> WriteId {
        self.push_write(PendingWrite::Taken(batch, changes))
    }

    fn push_write(&mut self, write: PendingWrite) -> WriteId {
        self.last_pushed.0 += 1;
        self.unwritten.push_back((self.last_pushed, write));
        self.last_pushed
    }

    /// Returns true if the channels have everything pushed so far. Until then a source reads no
    /// more.
    pub fn is_written(&self) -> bool {
        self.unwritten.is_empty()
    }

    /// Returns true if the channels have everything that had been pushed by this wall time.
    pub fn has_written_all_of(&self, at_ms: i64) -> bool {
        self.is_written() && self.discarded_at_ms < Some(at_ms)
    }

    /// Returns true once the batch is durable. Only then may the source acknowledge or retire its
    /// input.
    pub fn has_synced(&self, id: WriteId) -> bool {
        id <= self.last_synced
    }

    pub fn is_synced(&self) -> bool {
        self.unwritten.is_empty() && self.unsynced.is_empty()
    }

    /// Writes what there is room for, and notes what has been synced. An error is final.
    pub fn flush(&mut self) -> io::Result<()> {
        while let Some((id, write)) = self.unwritten.front_mut()
            && let Some(sync) = self.outlet.try_write(write)?
        {
            self.unsynced.push_back((*id, sync));
            self.unwritten.pop_front();
        }
        if self.has_counted_only_written() {
            self.outlet.flush_totals()?;
        }
        while let Some((id, sync)) = self.unsynced.front()
            && sync.is_synced()
        {
            sync.record_ack_time();
            self.last_synced = *id;
            self.unsynced.pop_front();
        }
        Ok(())
    }

    /// Returns false if the source may have counted losses in a batch that it will read again.
    pub(super) fn has_counted_only_written(&self) -> bool {
        self.is_written() && self.discarded_at_ms.is_none()
    }

    /// Gives up the batches that are not written. The source must go back to the channels' cursors,
    /// and must not ask `has_synced` about those batches after it has pushed another.
    pub fn discard_unwritten(&mut self) {
        if !self.is_written() {
            self.discarded_at_ms = Some(self.outlet.clock.wall_ms());
        }
        self.unwritten.clear();
    }
}
