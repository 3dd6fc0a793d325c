//! A sink's durable memory: its place in the channel and its intents.
//!
//! Entries take effect at once and become durable, in order, at the next commit. The channel frees
//! only what a commit has passed.

mod extents;
mod journal;
mod state;

use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::base::disk::{Disk, had_room};
use crate::channel::{Channel, Position};
pub use extents::{Extents, Merged};
use journal::{Contents, Journal};
pub use state::{Bucket, Entry, EventPosition, Intent, State, Target};

/// A ledger as it was found on disk.
#[derive(Default)]
pub struct Stored {
    /// `None` if both copies are lost.
    pub state: Option<State>,
    contents: Contents,
}

pub struct Ledger {
    sink: String,
    channel: Arc<Channel>,
    /// `None` after a failure that a second try must not paper over.
    journal: Option<Journal>,
    state: State,
    uncommitted: Vec<u8>,
}

impl Stored {
    pub fn read(disk: &(dyn Disk + 'static), folder: &Path) -> io::Result<Self> {
        let contents = Contents::read(disk, folder)?;
        let Some((snapshot, records)) = contents.records.split_first() else {
            return Ok(Self { state: None, contents });
        };
        let mut state: State = postcard::from_bytes(snapshot).map_err(io::Error::other)?;
        state.weigh();
        for mut record in records.iter().map(Vec::as_slice) {
            while !record.is_empty() {
                let entry;
                (entry, record) = postcard::take_from_bytes(record).map_err(io::Error::other)?;
                state.apply(entry);
            }
        }
        Ok(Self { state: Some(state), contents })
    }

    /// The name and bytes of each damaged copy.
    pub fn damaged(&self) -> &[(&'static str, Vec<u8>)] {
        &self.contents.damaged
    }
}

impl Ledger {
    /// Carries on from `stored`, or from `start` if that has no state.
    pub fn open(
        disk: &dyn Disk,
        folder: &Path,
        stored: Stored,
        start: Position,
        sink: &str,
        channel: Arc<Channel>,
    ) -> io::Result<Self> {
        let mut state = stored.state.unwrap_or_else(|| State::new(start));
        if state.intents.is_empty() {
            state.targets.clear();
            state.current.clear();
        }
        let journal = Some(Journal::open(disk, folder, &stored.contents, &snapshot(&state)?)?);
        channel.register(sink, state.needed_offset());
        Ok(Self { sink: sink.to_owned(), channel, journal, state, uncommitted: Vec::new() })
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn record(&mut self, entry: Entry) -> io::Result<()> {
        postcard::to_io(&entry, &mut self.uncommitted).map_err(io::Error::other)?;
        self.state.apply(entry);
        Ok(())
    }

    /// Notes that everything before `resume` is delivered or sealed.
    pub fn advance(&mut self, resume: EventPosition, seen: Position) -> io::Result<()> {
        if resume == self.state.resume && seen <= self.state.seen {
            return Ok(());
        }
        self.record(Entry::Advance { resume, seen })
    }

    pub fn target_index(&mut self, target: Target) -> io::Result<usize> {
        if let Some(index) = self.state.targets.iter().position(|known| *known == target) {
            return Ok(index);
        }
        self.record(Entry::Target(target))?;
        Ok(self.state.targets.len() - 1)
    }

    /// Sets space aside for the state to grow by `bytes`. False if the disk is full.
    pub fn reserve(&mut self, bytes: usize) -> io::Result<bool> {
        let journal = self.journal.as_mut().ok_or_else(failed_before)?;
        had_room(journal.reserve((self.state.weight + bytes) as u64))
    }

    /// False if the disk is full, which may be tried again. An error is final.
    pub fn commit(&mut self) -> io::Result<bool> {
        let mut journal = self.journal.take().ok_or_else(failed_before)?;
        let is_committed = self.uncommitted.is_empty()
            || had_room(journal.commit(&self.uncommitted, || snapshot(&self.state)))?;
        self.journal = Some(journal);
        if is_committed {
            self.uncommitted = Vec::new();
            self.channel.release(&self.sink, self.state.needed_offset())?;
        }
        Ok(is_committed)
    }
}

fn snapshot(state: &State) -> io::Result<Vec<u8>> {
    postcard::to_stdvec(state).map_err(io::Error::other)
}

fn failed_before() -> io::Error {
    io::Error::other("an earlier write of the sink's state failed")
}
