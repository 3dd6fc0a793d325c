//! The ledger's record of the events that each member has acknowledged and has not yet reported as
//! published.
//!
//! The record holds only positions. The channel keeps the events themselves for as long as it has
//! room, and `hop/resend.rs` sends them again if the member loses them.

use std::collections::{BTreeMap, VecDeque};
use std::io;

use serde::{Deserialize, Serialize};

use super::grants::{Grants, Range};
use crate::channel::Tallies;
use crate::sink::ledger::{
    EventPosition, Handover, Ledger, LedgerState, SinkEntry, SinkKind, SinkState,
};

/// The most spans of one member, which cover about 8 GiB.
const SPANS_MAX: usize = 4096;
/// The most bytes that a span takes in the ledger, and about what a member takes without spans.
const SPAN_BYTES: usize = 160;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Unpublished {
    /// The sender id to which the stream offsets belong.
    pub sender_id: u64,
    pub members: BTreeMap<String, Receiver>,
}

/// What is known of the agent behind one member.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Receiver {
    /// The id of its data folder, as its last welcome gave it.
    pub id: Option<u64>,
    /// The stream offsets up to which it has acknowledged and published.
    pub acknowledged: u64,
    pub published: u64,
    /// Whether it has failed since its last welcome, with events unpublished.
    pub has_failed: bool,
    /// The events between the two offsets, in rising order of stream offset.
    pub spans: VecDeque<Span>,
}

/// One or more acknowledged ranges that follow one another in the log.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Span {
    pub start: EventPosition,
    /// The offset in the log at which the span ends.
    pub end: u64,
    /// The number that is added to an offset in the log to give the member's stream offset.
    pub shift: u64,
    pub events: u64,
    pub arrival_ms: i64,
    /// Whether the span only counts its events, because there was no room to record where they are.
    pub is_only_counted: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Entry {
    /// Forgets every member.
    Reset {
        sender_id: u64,
    },
    Forget(String),
    Change(String, Change),
}

/// A change to one member's record.
#[derive(Serialize, Deserialize)]
pub enum Change {
    /// The member has welcomed the sink, and has the stream up to `stream_offset`.
    Welcomed {
        id: Option<u64>,
        stream_offset: u64,
    },
    Acknowledged {
        stream_offset: u64,
        span: Span,
        placement: Placement,
    },
    Published(u64),
    Failed,
}

/// How a span is added to a member's spans.
#[derive(Serialize, Deserialize)]
pub enum Placement {
    ExtendLast,
    Append,
    /// The span is appended. To make room, the two oldest spans are merged into one that keeps only
    /// their count, so their events can no longer be sent again.
    AppendAndFold,
}

impl LedgerState {
    pub fn unpublished(&self) -> &Unpublished {
        self.own()
    }
}

impl Unpublished {
    pub fn events(&self) -> u64 {
        self.members.values().map(Receiver::events).sum()
    }

    /// Records that `member` has acknowledged the range, by answering with `stream_offset`. Spans
    /// grow up to about `span_bytes`, since a span that is sent again is read into memory whole.
    pub fn add(
        ledger: &mut Ledger,
        member: &str,
        range: &Range,
        stream_offset: u64,
        span_bytes: u64,
    ) -> io::Result<()> {
        let Range { start, end, shift, events, arrival_ms, .. } = *range;
        let span = Span { start, end, shift, events, arrival_ms, is_only_counted: false };
        // A member that does not report what it publishes has no record.
        let Some(Receiver { spans, .. }) = ledger.state().unpublished().members.get(member) else {
            return Ok(());
        };
        let placement = if spans.back().is_some_and(|last| last.can_take(&span, span_bytes)) {
            Placement::ExtendLast
        } else if spans.len() < SPANS_MAX && ledger.reserve(2 * SPAN_BYTES)? {
            Placement::Append
        } else {
            Placement::AppendAndFold
        };
        let change = Change::Acknowledged { stream_offset, span, placement };
        ledger.record(Entry::Change(member.to_owned(), change))
    }

    /// Records how far `member` says that it has published, if that is news.
    pub fn note_published(
        ledger: &mut Ledger,
        member: &str,
        published: Option<u64>,
    ) -> io::Result<()> {
        match (ledger.state().unpublished().members.get(member), published) {
            (Some(receiver), Some(published)) if published > receiver.published => {
                ledger.record(Entry::Change(member.to_owned(), Change::Published(published)))
            }
            _ => Ok(()),
        }
    }

    fn forget_all(ledger: &mut Ledger) -> io::Result<()> {
        let Self { sender_id, ref members } = *ledger.state().unpublished();
        if members.is_empty() { Ok(()) } else { ledger.record(Entry::Reset { sender_id }) }
    }
}

impl Receiver {
    pub fn events(&self) -> u64 {
        self.spans.iter().map(|span| span.events).sum()
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::Welcomed { id, stream_offset } => {
                self.id = id;
                self.has_failed = false;
                if stream_offset < self.acknowledged {
                    self.spans.retain(|span| span.start.log_offset() + span.shift < stream_offset);
                    self.acknowledged = stream_offset;
                }
                self.published = self.published.min(stream_offset);
            }
            Change::Acknowledged { stream_offset, span, placement } => {
                self.acknowledged = self.acknowledged.max(stream_offset);
                self.place(span, placement);
            }
            Change::Published(stream_offset) => self.published = stream_offset,
            Change::Failed => self.has_failed = true,
        }
        // A span may end with events that were too large to send, and so reach past `acknowledged`.
        let is_published =
            |span: &Span| (span.end + span.shift).min(self.acknowledged) <= self.published;
        while self.spans.front().is_some_and(is_published) {
            self.spans.pop_front();
        }
    }

    fn place(&mut self, span: Span, placement: Placement) {
        if let (Placement::ExtendLast, Some(last)) = (&placement, self.spans.back_mut()) {
            last.end = span.end;
            last.events += span.events;
            return;
        }
        self.spans.push_back(span);
        if matches!(placement, Placement::AppendAndFold) && self.spans.len() > 1 {
            let oldest = self.spans.pop_front().expect("there are two spans");
            let next = &mut self.spans[0];
            next.start = next.start.min(oldest.start);
            next.events += oldest.events;
            next.is_only_counted = true;
        }
    }
}

impl Span {
    /// Returns whether `next` follows with no event between, and the two are small enough together.
    fn can_take(&self, next: &Self, bytes_max: u64) -> bool {
        !self.is_only_counted
            && self.shift == next.shift
            && self.start.at == 0
            && next.start.at == 0
            && self.start.frame.event + self.events == next.start.frame.event
            && next.end.saturating_sub(self.start.log_offset()) <= bytes_max
    }
}

impl SinkEntry for Entry {
    type Owner = Unpublished;
}

impl SinkState for Unpublished {
    const NAME: &'static str = "unpublished";

    type Entry = Entry;

    fn apply(&mut self, entry: Entry, _: EventPosition, _: &Tallies) -> io::Result<()> {
        match entry {
            Entry::Reset { sender_id } => *self = Self { sender_id, ..Self::default() },
            Entry::Forget(member) => _ = self.members.remove(&member),
            Entry::Change(member, change) => self.members.entry(member).or_default().apply(change),
        }
        Ok(())
    }

    fn needed_offset(&self) -> Option<u64> {
        None
    }

    fn kept_offset(&self) -> Option<u64> {
        let spans = self.members.values().flat_map(|receiver| &receiver.spans);
        spans.map(|span| span.start.frame.offset).min()
    }

    fn undelivered(&self) -> u64 {
        0
    }

    fn hand_over(ledger: &mut Ledger, next: SinkKind) -> io::Result<Handover> {
        if next.state != Grants::NAME {
            Self::forget_all(ledger)?;
        }
        Ok(Handover::Done)
    }

    fn discard(ledger: &mut Ledger) -> io::Result<()> {
        Self::forget_all(ledger)
    }

    fn size_bytes(&self) -> usize {
        self.members.values().map(|receiver| (1 + receiver.spans.len()) * SPAN_BYTES).sum()
    }
}
