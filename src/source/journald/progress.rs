//! What the source knows of each journal file, and stores in the file's cursor.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::file::{Fingerprint, Header, Id};
use crate::channel::{Change, Cursor, CursorState};
use crate::source::outlet::Resume;

/// The prefix of each file's key, before its id.
pub const KEY: &[u8] = b"journal";

/// The progress in each known file, by the file's id.
pub type Files = BTreeMap<Id, Progress>;

#[derive(Default)]
pub struct Progress {
    /// The number of entries that have been read, which is the cursor's position.
    pub next: u64,
    pub record: Record,
    /// The time of the first listing that lacked the file.
    pub missing_since: Option<Duration>,
    /// The time since which the next entry has been counted in the header, but not been there.
    pub gap_since: Option<Duration>,
}

/// The state in a file's cursor.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// The number of entries that `start = "end"` has passed over.
    pub skipped: u64,
    /// The number of entries that the file is known to have had.
    pub seen: u64,
    pub path: String,
    /// The id of the file's sequence numbers, and the last number that the file was seen to have.
    pub sequence_id: Id,
    pub last_number: u64,
    /// Whether journald could still add to the file when it was last listed.
    pub is_active: bool,
    /// What a missing file gained after it was last listed.
    pub unseen: Unseen,
    pub first: Option<Fingerprint>,
    /// The last entry before the cursor.
    pub last_read: Option<Moment>,
    /// The folder into which journald has copied the file's entries.
    pub copied_to: Option<String>,
}

/// The entries that were written and removed between two listings.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unseen {
    #[default]
    Nothing,
    Entries(u64),
    /// The sequence numbers have started over, so they do not tell.
    Unknown,
}

/// An entry's position in the order of its boot, which is the same in a copy of the entry.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment {
    pub boot: Id,
    pub monotonic_micros: u64,
    /// The number of entries just before this entry that have the same time. journald gives one
    /// time to all the lines that it reads together.
    pub ties: u64,
}

impl CursorState for Record {
    const KIND: &'static str = "journald";

    fn from_format_1(_: &[u8]) -> Option<Self> {
        None
    }
}

impl Progress {
    /// Restores the progress of the channel that has least.
    pub fn resume(stored: Resume) -> Self {
        let mut record: Record = stored.furthest.state().unwrap_or_default();
        let least = stored.least.as_ref();
        record.last_read = least.and_then(|least| least.state::<Record>()?.last_read);
        let next = least.map_or(record.skipped, |least| least.position);
        Self { next, record, ..Self::default() }
    }

    pub fn change(&self, id: &Id) -> io::Result<Change> {
        Ok(([KEY, id].concat(), Some(Cursor::new(self.next, &self.record)?)))
    }

    /// Takes over what a listing has found. Returns true if the record has changed.
    pub fn note_listed(&mut self, path: &Path, header: &Header) -> bool {
        let record = Record {
            seen: self.record.seen.max(header.entries),
            path: path.to_string_lossy().into(),
            sequence_id: header.sequence_id,
            last_number: header.last_number,
            is_active: !header.is_archived,
            unseen: Unseen::Nothing,
            first: header.first.or(self.record.first),
            ..self.record.clone()
        };
        self.missing_since = None;
        std::mem::replace(&mut self.record, record) != self.record
    }
}

impl Record {
    pub fn folder(&self) -> &str {
        self.path.rsplit_once('/').map_or("", |(folder, _)| folder)
    }
}

impl Moment {
    /// Returns the moment of `entry`, which follows the entry at `previous` in its file.
    pub fn of(entry: &Fingerprint, previous: Option<Self>) -> Self {
        let mut moment =
            Self { boot: entry.boot, monotonic_micros: entry.monotonic_micros, ties: 0 };
        if let Some(previous) = previous
            && moment == (Self { ties: 0, ..previous })
        {
            moment.ties = previous.ties.saturating_add(1);
        }
        moment
    }
}
