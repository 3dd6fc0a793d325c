//! Accounts and stamps. They are stored in channels, sent over the hop and written to the audit's
//! records, so the names of their fields must not change.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::channel::CursorState;
use crate::event::{Fact, Headers};

/// A period ends at the next multiple of this length, or when its agent stops.
pub const PERIOD_MS: i64 = 600_000;
/// The limit on a stamp's text, which another agent may have written.
const STAMP_BYTES_MAX: usize = 400;

/// What has become of the events that a source took in, as one channel sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    #[serde(skip_serializing_if = "is_zero")]
    pub read: u64,
    /// The events that were dropped as the config says, or were routed to other channels.
    #[serde(skip_serializing_if = "is_zero")]
    pub filtered: u64,
    /// The events that interceptors have made, beyond one for each event that they took.
    #[serde(skip_serializing_if = "is_zero")]
    pub added: u64,
    /// The events that the source refused, or that an optional channel went without.
    #[serde(skip_serializing_if = "is_zero")]
    pub destroyed: u64,
    /// The bytes of followed files that vanished before they were read.
    #[serde(skip_serializing_if = "is_zero")]
    pub bytes_lost: u64,
    /// The files that could not be read to their end, so that nobody knows how many lines they had.
    #[serde(skip_serializing_if = "is_zero")]
    pub broken_files: u64,
    /// The broken files that another version has replaced, whose rest has then been read.
    #[serde(skip_serializing_if = "is_zero")]
    pub mended_files: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub possible_repeats: u64,
}

/// An account's counts since it began, at the start of its latest period and at present.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    /// The time at which the latest period began, on the origin's clock.
    pub period_ms: i64,
    /// The last period before `period_ms` in which the account has counted anything, or zero.
    pub previous_period_ms: i64,
    pub opening: Counts,
    pub closing: Counts,
}

/// One source of one host, as the writer of one channel.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// The id of the origin's own account. It is empty for events that no account has counted.
    pub id: String,
    pub host: String,
    pub source: String,
    /// Whether the events are those that a replay has made of the source's rejected events.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_replay: bool,
}

/// What one source has done with the events of one origin, for one channel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    pub id: String,
    pub origin: Origin,
    /// The time at which the account's first period began.
    pub began_ms: i64,
    /// The id of the channel, which changes when its folder is wiped.
    pub channel_id: u64,
    /// A checksum of the path of the channel's folder, which stays the same when the folder is wiped.
    pub folder_digest: u32,
    /// A number that the accounts of one source's channels share, if the source has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fork: Option<u32>,
    /// The writer id of the only sink that takes the events, as in a replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only_for: Option<u64>,
    /// Whether the account has come from another channel, through a hop or a group.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_relayed: bool,
    pub totals: Totals,
    /// The latest totals whose events are no longer on their way: each is published or lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settled: Option<Totals>,
}

/// The fact that ties a batch to its origin's account.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    pub origin: Origin,
    pub period_ms: i64,
    /// The number of events that the origin had passed on before this batch.
    pub start: u64,
    /// The number of events that the origin had passed on, with this batch.
    pub end: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Counts {
    /// Returns the number of events that the channel was given.
    pub fn passed(self) -> u64 {
        let taken = self.read.saturating_add(self.added);
        taken.saturating_sub(self.filtered.saturating_add(self.destroyed))
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    pub fn minus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }

    fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            read: operation(self.read, other.read),
            filtered: operation(self.filtered, other.filtered),
            added: operation(self.added, other.added),
            destroyed: operation(self.destroyed, other.destroyed),
            bytes_lost: operation(self.bytes_lost, other.bytes_lost),
            broken_files: operation(self.broken_files, other.broken_files),
            mended_files: operation(self.mended_files, other.mended_files),
            possible_repeats: operation(self.possible_repeats, other.possible_repeats),
        }
    }
}

impl Totals {
    /// Adds the counts of a batch that was read in this period.
    pub fn add(&mut self, period_ms: i64, counts: Counts) {
        if period_ms > self.period_ms {
            self.previous_period_ms = self.period_ms;
            self.period_ms = period_ms;
            self.opening = self.closing;
        } else if period_ms < self.period_ms {
            self.previous_period_ms = self.previous_period_ms.max(period_ms);
            self.opening = self.opening.plus(counts);
        }
        self.closing = self.closing.plus(counts);
    }

    /// Returns a key by which the totals of one account sort from earlier to later.
    pub fn order(&self) -> (i64, u128) {
        let Counts { read, filtered, added, destroyed, possible_repeats, .. } = self.closing;
        let Counts { bytes_lost, broken_files, mended_files, .. } = self.closing;
        let of_events = [read, filtered, added, destroyed, possible_repeats];
        let all = of_events.into_iter().chain([bytes_lost, broken_files, mended_files]);
        (self.period_ms, all.map(u128::from).sum())
    }
}

impl Account {
    /// Returns false for the account of a source that has the events from another agent's account.
    pub fn is_origin(&self) -> bool {
        self.id == self.origin.id
    }
}

impl CursorState for Account {
    const KIND: &'static str = "account";

    fn from_format_1(_: &[u8]) -> Option<Self> {
        None
    }
}

impl Stamp {
    /// Returns the stamp of the batch with these common headers, unless it is absent or malformed.
    pub fn of(common: Headers<'_>) -> Option<Self> {
        let text = common.fact(Fact::Stamp).filter(|text| text.len() <= STAMP_BYTES_MAX)?;
        let mut fields = text.splitn(7, '/');
        let id = fields.next()?.to_owned();
        let period_ms = fields.next()?.parse().ok()?;
        let start = fields.next()?.parse().ok()?;
        let end = fields.next()?.parse().ok()?;
        let is_replay = fields.next()? == "r";
        let source = fields.next()?.to_owned();
        let host = fields.next()?.to_owned();
        Some(Self { origin: Origin { id, host, source, is_replay }, period_ms, start, end })
    }
}

/// The stamp's text in a batch's facts. No source has a `/` in its name.
impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { origin: Origin { id, host, source, is_replay }, period_ms, start, end } = self;
        let replay = if *is_replay { "r" } else { "" };
        write!(f, "{id}/{period_ms}/{start}/{end}/{replay}/{source}/{host}")
    }
}
