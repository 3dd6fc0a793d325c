//! What a writer records, wherever the records lie. A record is stored as JSON, so the names of
//! these fields must not change. A field may be added if it has a default.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::channel::totals::{Account, Origin, Stamp};

/// The version of the records that this release writes and reads.
pub const VERSION: u32 = 1;
/// The most that a share takes in a ledger, apart from its names.
const SHARE_BYTES: usize = 160;

/// What one writer has done since its previous record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub version: u32,
    pub book: Book,
    /// The record's number in its book, from 0.
    pub sequence: u64,
    pub written_ms: i64,
    /// The `written_ms` of the book's previous record.
    pub previous_ms: Option<i64>,
    /// Whether the writer has stopped. It then publishes nothing before its next record.
    pub is_last: bool,
    /// No batch that the writer has yet to record has a lower number.
    pub next_number: u64,
    /// The writer has recorded all that its sources could read by this time.
    pub complete_until_ms: Option<i64>,
    /// The source or sender that is furthest behind.
    pub waits_for: Option<String>,
    /// The accounts that have changed.
    pub accounts: Vec<Account>,
    pub batches: Vec<StoredBatch>,
    /// The blank lines that the sink has passed over.
    pub skipped: Vec<Share>,
    /// How many events replays have taken from a batch of rejected events, by the batch's name.
    pub replayed: BTreeMap<String, u64>,
}

/// One writer's unbroken series of records.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Book {
    /// The writer id, in hexadecimal.
    pub writer: String,
    /// When the writer began this book. With `writer`, it identifies the book.
    pub since_ms: i64,
    /// Whether the writer had published without keeping books before this book began.
    pub follows_gap: bool,
    pub host: String,
    pub sink: String,
    /// A checksum of how the sink names its batches. The sinks of one fleet share it.
    pub layout_digest: u32,
    /// A checksum of the sink's folder on its host, which stays the same when that is wiped.
    pub folder_digest: u32,
}

/// Events that were published together, such as an object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredBatch {
    /// The name below the sink's `url`, or below its `rejected_url` if `rejected` is set.
    pub name: String,
    /// The number in the name, which is about the time of sealing in epoch milliseconds.
    pub number: u64,
    pub size: u64,
    pub crc32c: u32,
    pub events: u64,
    /// How many of the events each origin has read in each period.
    pub shares: Vec<Share>,
    /// The reason for which the events were rejected, if they were.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejected: Option<String>,
    /// The time at which the batch's time bucket ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bucket_ends_ms: Option<i64>,
    /// For rejected events, how many would be in each time bucket, by the bucket's end.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rejected_by_bucket: BTreeMap<i64, u64>,
    /// The URL that the batch was published to, if the sink's `url` changed before it was recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elsewhere: Option<String>,
    /// For a file of an Iceberg table, the partition that its rows stay in when they are compacted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<Partition>,
    /// Whether the batch could not be put into its table, so that its events are lost.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_abandoned: bool,
}

/// A partition of an Iceberg table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Partition {
    pub spec_id: i32,
    /// The value of each of the spec's fields in Iceberg's binary form, or `None` for a null.
    pub values: Vec<Option<ByteBuf>>,
}

/// A number of events that one origin has read in one period.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Share {
    pub origin: Origin,
    pub period_ms: i64,
    pub events: u64,
    /// The least [`Stamp::start`] among the events.
    pub start: u64,
    /// The greatest [`Stamp::end`] among the events.
    pub end: u64,
}

/// Shares in the order of their origins and periods.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shares {
    list: Vec<Share>,
    size_bytes: usize,
}

impl Record {
    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut bytes = serde_json::to_vec(self)?;
        bytes.push(b'\n');
        Ok(bytes)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Versioned { version } = serde_json::from_slice(bytes)?;
        ensure!(version == VERSION, "it has version {version}; use the release that wrote it");
        Ok(serde_json::from_slice(bytes)?)
    }
}

impl StoredBatch {
    /// Returns an upper bound for the bytes that the batch takes in a ledger.
    pub fn size_bytes(&self) -> usize {
        let texts = [&self.rejected, &self.elsewhere].into_iter().flatten().map(String::len);
        let shares = self.shares.iter().map(|share| share_bytes(&share.origin));
        let values = self.partition.iter().flat_map(|partition| &partition.values);
        let values = values.map(|value| 8 + value.as_ref().map_or(0, |bytes| bytes.len()));
        224 + self.name.len()
            + texts.chain(shares).chain(values).sum::<usize>()
            + 18 * self.rejected_by_bucket.len()
    }
}

impl Shares {
    /// Returns the index of the share for events with this stamp, which is valid until the next
    /// call. The share is added if it is new.
    pub fn index_for(&mut self, stamp: &Stamp) -> usize {
        let Stamp { ref origin, period_ms, start, end } = *stamp;
        let found = self
            .list
            .binary_search_by(|share| (&share.origin, share.period_ms).cmp(&(origin, period_ms)));
        let index = found.unwrap_or_else(|index| {
            self.size_bytes += share_bytes(origin);
            let origin = origin.clone();
            self.list.insert(index, Share { origin, period_ms, events: 0, start, end });
            index
        });
        let share = &mut self.list[index];
        share.start = share.start.min(start);
        share.end = share.end.max(end);
        index
    }

    pub fn add_at(&mut self, index: usize, events: u64) {
        self.list[index].events += events;
    }

    pub fn add(&mut self, Share { origin, period_ms, events, start, end }: Share) {
        let index = self.index_for(&Stamp { origin, period_ms, start, end });
        self.add_at(index, events);
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// Returns an upper bound for the bytes that the shares take in a ledger.
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    pub fn into_list(self) -> Vec<Share> {
        self.list
    }
}

fn share_bytes(origin: &Origin) -> usize {
    SHARE_BYTES + origin.id.len() + origin.host.len() + origin.source.len()
}
