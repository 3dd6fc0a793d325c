//! The data files that are on their way into an Iceberg table.
//!
//! A file is described with each attempt to publish it, waits once it is published, and leaves with
//! its batch. There is one batch at a time, and its token is how the table says that it has it.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::format::FileSummary;
use crate::store::{Destination, Fingerprint};

/// Past this, the sink leaves further events in its channel.
const WAITING_BYTES_MAX: usize = 8 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DataFile {
    pub destination: Destination,
    pub name: String,
    /// That in its name, which is about when it was sealed.
    pub number: u64,
    pub fingerprint: Fingerprint,
    pub summary: FileSummary,
}

/// The first `files` of those that wait.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileBatch {
    pub token: u64,
    pub files: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Append {
    Described(Box<DataFile>),
    Published {
        number: u64,
        fingerprint: Fingerprint,
    },
    Batched(FileBatch),
    /// It is in the table, or has been given up.
    Settled {
        token: u64,
    },
    Discarded,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Appends {
    /// By the number of their intent.
    described: BTreeMap<u64, Vec<DataFile>>,
    pub waiting: VecDeque<DataFile>,
    pub batch: Option<FileBatch>,
    /// Roughly what the files take.
    pub size_bytes: usize,
}

impl DataFile {
    fn size_bytes(&self) -> usize {
        let Destination { url, endpoint } = &self.destination;
        let names = url.len() + endpoint.as_ref().map_or(0, String::len) + self.name.len();
        192 + names + self.summary.size_bytes()
    }
}

impl Appends {
    pub fn apply(&mut self, change: Append) {
        match change {
            Append::Described(file) => {
                self.size_bytes += file.size_bytes();
                self.described.entry(file.number).or_default().push(*file);
            }
            Append::Published { number, fingerprint } => {
                let Some(attempts) = self.described.get_mut(&number) else { return };
                let landed = attempts.iter().position(|file| file.fingerprint == fingerprint);
                self.waiting.extend(landed.map(|at| attempts.swap_remove(at)));
            }
            Append::Batched(batch) => self.batch = Some(batch),
            Append::Settled { token } => {
                let batch = self.batch.take_if(|batch| batch.token == token);
                self.drop_first(batch.map_or(0, |batch| batch.files));
            }
            Append::Discarded => {
                self.batch = None;
                self.drop_first(self.waiting.len());
            }
        }
    }

    /// The intent has ended, or starts over.
    pub fn forget_attempts(&mut self, number: u64) {
        let attempts = self.described.remove(&number).unwrap_or_default();
        self.size_bytes -= attempts.iter().map(DataFile::size_bytes).sum::<usize>();
    }

    pub fn is_empty(&self) -> bool {
        self.described.is_empty() && self.waiting.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.size_bytes > WAITING_BYTES_MAX
    }

    pub fn waiting_rows(&self) -> u64 {
        self.waiting.iter().map(|file| file.summary.rows).sum()
    }

    fn drop_first(&mut self, files: usize) {
        let gone = self.waiting.drain(..files.min(self.waiting.len()));
        self.size_bytes -= gone.map(|file| file.size_bytes()).sum::<usize>();
    }
}
