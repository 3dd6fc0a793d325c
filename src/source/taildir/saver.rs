//! Saves the changes to cursors that come without a batch.
//!
//! They have a queue of their own, and so pass a batch that waits for room. Otherwise what is seen
//! while a channel is full would be unknown after a restart, and its loss would go unreported.

use std::io;
use std::sync::Arc;

use super::record::Record;
use super::scan::Followed;
use super::setup::Setup;
use super::tail::Tail;
use crate::channel::{Change, Cursor};
use crate::event::Batch;
use crate::source::outlet::{Outlet, WriteQueue};

/// While it waits to be read, a tail is saved each time its unread bytes grow by this share.
const GROWTH_ONE_PART_IN: u64 = 8;

const SAVING: &str = "saving";
const NO_ROOM: &str =
    "a channel is too full even for cursors, so a restart forgets what it sees now";

pub struct Saver {
    pub notes: WriteQueue,
    /// Some tail may have something to save.
    pub has_changes: bool,
    pub last_batch: Option<LastBatch>,
}

/// The tail of the last batch, as it was before that batch.
pub struct LastBatch {
    pub key: u64,
    pub position: u64,
    pub record: Record,
    /// How much the channels know to have been seen, without that batch.
    pub saved_seen_len: u64,
    /// A change has been saved that the batch's own record lacks, and will undo.
    pub is_outdated: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// Every batch is written.
    Flowing,
    /// The last batch waits for room.
    Stuck,
    /// The last batch may have been given up.
    Stopping,
}

impl Saver {
    pub fn new(outlet: Arc<Outlet>) -> Self {
        Self { notes: WriteQueue::new(outlet), has_changes: false, last_batch: None }
    }

    pub fn is_due(&self, queue: &WriteQueue) -> bool {
        let is_outdated = self.last_batch.as_ref().is_some_and(|last| last.is_outdated);
        self.has_changes || (is_outdated && queue.is_written())
    }

    pub fn save(&mut self, followed: &mut Followed, pace: Pace, setup: &Setup) -> io::Result<()> {
        self.has_changes = false;
        let is_unwritten = |last: &LastBatch| {
            let least = || setup.outlet.resume(&last.key.to_be_bytes())?.least;
            pace != Pace::Flowing && least().is_none_or(|least| least.position <= last.position)
        };
        if let Some(last) = self.last_batch.take_if(|last| !is_unwritten(last))
            && let Some(tail) = followed.tails.get_mut(&last.key)
        {
            tail.is_unsaved |= last.is_outdated;
        }
        let mut unwritten = self.last_batch.as_mut();
        let unwritten_key = unwritten.as_ref().map(|last| last.key);
        let forgotten = followed.forgotten.extract_if(.., |key| Some(*key) != unwritten_key);
        let mut changes: Vec<_> = forgotten.map(|key| (key.to_be_bytes().to_vec(), None)).collect();
        for (&key, tail) in &mut followed.tails {
            match unwritten.as_mut().filter(|last| last.key == key) {
                // Its cursor stays before the batch.
                Some(last) => {
                    let has_grown = has_grown(last.saved_seen_len, last.position, tail, pace);
                    if tail.is_unsaved || has_grown {
                        let record = tail.record.with_progress_of(&last.record);
                        changes.push(change(key, last.position, &record)?);
                        (last.saved_seen_len, last.is_outdated) = (record.seen.len, true);
                        tail.is_unsaved = false;
                    }
                }
                None if tail.is_unsaved
                    || has_grown(tail.saved_seen_len, tail.position, tail, pace) =>
                {
                    changes.push(save_tail(key, tail)?);
                }
                None => {}
            }
        }
        if !changes.is_empty() {
            self.notes.push(Batch::default(), changes);
        }
        self.flush(setup)
    }

    pub fn flush(&mut self, setup: &Setup) -> io::Result<()> {
        self.notes.flush()?;
        let notice = (!self.notes.is_written()).then(|| NO_ROOM.to_owned());
        setup.outlet.stats.set_notice(SAVING, notice);
        Ok(())
    }
}

/// Whether enough has been seen since `saved_len` to be worth saving.
fn has_grown(saved_len: u64, position: u64, tail: &Tail, pace: Pace) -> bool {
    let growth = tail.record.seen.len.saturating_sub(saved_len);
    let unread = if pace == Pace::Stopping { 0 } else { saved_len.saturating_sub(position) };
    growth > unread / GROWTH_ONE_PART_IN
}

pub fn save_tail(key: u64, tail: &mut Tail) -> io::Result<Change> {
    (tail.is_unsaved, tail.saved_seen_len) = (false, tail.record.seen.len);
    change(key, tail.position, &tail.record)
}

fn change(key: u64, position: u64, record: &Record) -> io::Result<Change> {
    Ok((key.to_be_bytes().to_vec(), Some(Cursor::new(position, record)?)))
}
