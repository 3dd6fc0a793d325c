//! What a sink with `audit` has published and has yet to record.
//!
//! A batch enters this state in the commit that ends its intent, and leaves it in the commit that
//! fixes a record's content. That record stays until it is stored. So each batch is in one record,
//! whenever the agent is killed.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::audit::{Record, Share, Shares, StoredBatch};

/// While this much is unrecorded, the sink leaves further events in its channel.
const UNRECORDED_BYTES_MAX: usize = 8 << 20;
/// Past this many unfinished buckets, the ends of the earliest are forgotten.
const BUCKET_ENDS_MAX: usize = 64;
/// An estimate of what one account, or a record's other fields, take in a ledger.
const ACCOUNT_BYTES: usize = 704;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum BookEntry {
    /// The sink begins a new book. What it has not recorded in an earlier book carries over, and is
    /// marked as lying below `earlier_url`, if that is given.
    Begin {
        location: String,
        since_ms: i64,
        follows_gap: bool,
        earlier_url: Option<String>,
    },
    /// The sink keeps no books any more.
    End,
    Published(Box<Unrecorded>),
    /// The batch with this number will never be in its table.
    Abandoned(u64),
    Skipped(Share),
    /// The next record is fixed. It takes every unrecorded batch whose number is not `withheld`.
    Cut {
        record: Box<Record>,
        withheld: BTreeSet<u64>,
        digest: u32,
    },
    /// The record that was cut is stored.
    Stored,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unrecorded {
    pub batch: StoredBatch,
    /// The offset of the frame that has the batch's first event.
    pub offset: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Books {
    /// Where the records go. It is empty if the sink keeps no books.
    pub location: String,
    pub since_ms: i64,
    pub follows_gap: bool,
    pub next_sequence: u64,
    pub previous_ms: Option<i64>,
    /// Whether the store has a record that allows for further batches.
    pub is_open: bool,
    /// A checksum of the totals that were last recorded, which tells a start whether it has news.
    pub digest: u32,
    pub unrecorded: Vec<Unrecorded>,
    pub skipped: Shares,
    /// The ends of the recorded time buckets that no record has shown to be complete.
    pub bucket_ends: BTreeSet<i64>,
    /// The record that has been cut and is not known to be stored.
    pub unstored: Option<Record>,
    unrecorded_bytes: usize,
    unstored_bytes: usize,
}

impl Books {
    pub fn is_off(&self) -> bool {
        self.location.is_empty()
    }

    pub fn has_stored_nothing(&self) -> bool {
        self.next_sequence == u64::from(self.unstored.is_some())
    }

    pub fn is_backlog_full(&self) -> bool {
        self.unrecorded_bytes > UNRECORDED_BYTES_MAX
    }

    /// Returns the offset of the oldest event in the unrecorded batches with these numbers.
    pub fn least_offset_of(&self, numbers: &BTreeSet<u64>) -> u64 {
        let chosen = self.unrecorded.iter().filter(|it| numbers.contains(&it.batch.number));
        chosen.map(|unrecorded| unrecorded.offset).fold(u64::MAX, u64::min)
    }

    pub(super) fn size_bytes(&self) -> usize {
        self.unrecorded_bytes + self.unstored_bytes + self.skipped.size_bytes()
    }

    pub(super) fn apply(&mut self, entry: BookEntry) {
        match entry {
            BookEntry::Begin { location, since_ms, follows_gap, earlier_url } => {
                let old = std::mem::take(self);
                *self = Self { location, since_ms, follows_gap, ..Self::default() };
                self.carry_over(old, earlier_url.as_deref());
            }
            BookEntry::End => *self = Self::default(),
            BookEntry::Published(unrecorded) => self.push(*unrecorded),
            BookEntry::Abandoned(number) => {
                for Unrecorded { batch, .. } in &mut self.unrecorded {
                    batch.is_abandoned |= batch.number == number;
                }
            }
            BookEntry::Skipped(share) => self.skipped.add(share),
            BookEntry::Cut { record, withheld, digest } => {
                self.digest = digest;
                self.cut(*record, &withheld);
            }
            BookEntry::Stored => {
                self.is_open = self.unstored.take().is_some_and(|record| !record.is_last);
                self.unstored_bytes = 0;
            }
        }
    }

    fn push(&mut self, unrecorded: Unrecorded) {
        self.unrecorded_bytes += unrecorded.batch.size_bytes();
        self.unrecorded.push(unrecorded);
    }

    fn carry_over(&mut self, old: Self, earlier_url: Option<&str>) {
        let Record { batches, skipped, .. } = old.unstored.unwrap_or_default();
        self.skipped = old.skipped;
        skipped.into_iter().for_each(|share| self.skipped.add(share));
        let cut = batches.into_iter().map(|batch| Unrecorded { batch, offset: u64::MAX });
        for mut unrecorded in cut.chain(old.unrecorded) {
            let elsewhere = &mut unrecorded.batch.elsewhere;
            *elsewhere = elsewhere.take().or(earlier_url.map(str::to_owned));
            self.push(unrecorded);
        }
    }

    fn cut(&mut self, mut record: Record, withheld: &BTreeSet<u64>) {
        let taken = self.unrecorded.extract_if(.., |it| !withheld.contains(&it.batch.number));
        record.batches = taken.map(|unrecorded| unrecorded.batch).collect();
        let batch_bytes: usize = record.batches.iter().map(StoredBatch::size_bytes).sum();
        self.unrecorded_bytes -= batch_bytes;
        let name_bytes: usize = record.replayed.keys().map(|name| name.len() + 16).sum();
        self.unstored_bytes = batch_bytes
            + name_bytes
            + self.skipped.size_bytes()
            + ACCOUNT_BYTES * (record.accounts.len() + 1);
        record.skipped = std::mem::take(&mut self.skipped).into_list();
        self.bucket_ends.extend(record.batches.iter().filter_map(|batch| batch.bucket_ends_ms));
        self.bucket_ends.retain(|ends_ms| record.complete_until_ms < Some(*ends_ms));
        while self.bucket_ends.len() > BUCKET_ENDS_MAX {
            self.bucket_ends.pop_first();
        }
        self.next_sequence = record.sequence + 1;
        self.previous_ms = Some(record.written_ms);
        self.is_open &= !record.is_last;
        self.unstored = Some(record);
    }
}
