//! A batch, and the events in it.

use std::cmp::Ordering;
use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::facts::Fact;
use super::headers::{HeaderBuf, Headers};
use super::lines::LineNumbers;
use crate::base::varint;

/// The header that holds an event's own time, in epoch milliseconds.
pub const TIMESTAMP: &str = "timestamp";

/// The encoding of a batch's data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    /// Each event is its body and a newline. It has no headers of its own, and is not rejected.
    #[default]
    Lines,
    /// Each event is its rejection reason, its headers and its body, each after its length. The
    /// reason is empty for an accepted event, and may be followed by a zero byte and notes.
    Records,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    pub layout: Layout,
    pub data: Bytes,
    pub events: u32,
    /// The headers that all events share. An event's own header overrides a common one of the same
    /// name.
    pub common: HeaderBuf,
}

/// A view of one event in a batch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Event<'a> {
    pub body: &'a [u8],
    pub own: Headers<'a>,
    pub common: Headers<'a>,
    /// The reason for which the event was rejected. It is a short fixed word, fit for a file name
    /// or a label.
    pub rejected: Option<&'a str>,
    /// A rejected event's own [`Fact`]s.
    pub notes: Headers<'a>,
}

/// The size of a run of whole events at the start of a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Run {
    pub events: u32,
    /// The number of bytes that the events take in the batch's data.
    pub len: usize,
    pub body_bytes: u64,
}

impl Batch {
    /// Makes a batch of `data`, which the caller knows to be whole events.
    pub fn new(layout: Layout, data: Bytes, common: HeaderBuf) -> Self {
        let mut batch = Self { layout, data, events: 0, common };
        batch.events = match layout {
            Layout::Lines => count_lines(&batch.data),
            Layout::Records => batch.iter().count() as u32,
        };
        batch
    }

    /// Makes a batch of data from outside. Returns `None` unless `data` is whole events.
    pub fn checked(layout: Layout, data: Bytes, common: HeaderBuf) -> Option<Self> {
        let events = match layout {
            Layout::Lines => {
                if data.last().is_some_and(|last| *last != b'\n') {
                    return None;
                }
                count_lines(&data)
            }
            Layout::Records => {
                let mut rest = Events { layout, rest: &data, common: Headers::default() };
                let mut count = 0;
                while rest.bytes_left() > 0 {
                    rest.next()?;
                    count += 1;
                }
                count
            }
        };
        Some(Self { layout, data, events, common })
    }

    /// Splits off and returns the first `len` bytes. Returns `None` if they are not whole events.
    pub fn split_to(&mut self, len: usize) -> Option<Self> {
        let front = match len.cmp(&self.data.len()) {
            Ordering::Less => {
                Self::checked(self.layout, self.data.slice(..len), self.common.clone())?
            }
            Ordering::Equal => self.clone(),
            Ordering::Greater => return None,
        };
        self.drop_front(Run { events: front.events, len, body_bytes: 0 });
        Some(front)
    }

    pub fn iter(&self) -> Events<'_> {
        Events { layout: self.layout, rest: &self.data, common: self.common.view() }
    }

    /// Returns the shortest run that reaches `events` or `body_bytes`, or else the whole batch.
    pub fn run_until(&self, events: u64, body_bytes: u64) -> Run {
        let mut run = Run::default();
        let mut rest = self.iter();
        if self.layout == Layout::Lines {
            // Lines are counted with SIMD, first in the whole batch and then in small blocks. Only
            // the block that reaches a limit is left for the loop below.
            for block_bytes in [self.data.len(), 4096] {
                while let Some(end) = last_newline_within(rest.rest, block_bytes) {
                    let lines = if end + 1 == self.data.len() {
                        self.events - run.events
                    } else {
                        count_lines(&rest.rest[..=end])
                    };
                    let bodies = run.body_bytes + (end + 1) as u64 - u64::from(lines);
                    if u64::from(run.events + lines) >= events || bodies >= body_bytes {
                        break;
                    }
                    run.events += lines;
                    run.body_bytes = bodies;
                    rest.rest = &rest.rest[end + 1..];
                }
            }
        }
        while u64::from(run.events) < events && run.body_bytes < body_bytes {
            let Some(event) = rest.next() else { break };
            run.events += 1;
            run.body_bytes += event.body.len() as u64;
        }
        run.len = self.data.len() - rest.bytes_left();
        run
    }

    pub fn drop_front(&mut self, run: Run) {
        bytes::Buf::advance(&mut self.data, run.len);
        self.events -= run.events;
    }

    /// Returns the events in a range of the data, which must start and end between events.
    pub fn slice(&self, range: Range<usize>) -> Self {
        if range.len() == self.data.len() {
            return self.clone();
        }
        Self::new(self.layout, self.data.slice(range), self.common.clone())
    }
}

fn count_lines(data: &[u8]) -> u32 {
    memchr::memchr_iter(b'\n', data).count() as u32
}

fn last_newline_within(data: &[u8], bytes: usize) -> Option<usize> {
    memchr::memrchr(b'\n', &data[..bytes.min(data.len())])
}

impl<'a> Event<'a> {
    #[inline(always)]
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        if let Some(own) = self.own.get(name) { Some(own) } else { self.common.get(name) }
    }

    /// Returns in words why the event was rejected. The text is empty if only the reason is known.
    pub fn detail(&self) -> &'a str {
        self.fact(Fact::Detail).unwrap_or_default()
    }

    /// Returns the event's own fact, or else its batch's.
    pub fn fact(&self, fact: Fact) -> Option<&'a str> {
        fact.text_in(self.notes).or_else(|| self.common.fact(fact))
    }

    /// Returns the event's own line number if it has one, or else the line numbers of its batch.
    pub fn lines(&self) -> LineNumbers {
        LineNumbers::parse(self.fact(Fact::Lines).unwrap_or_default())
    }

    /// Returns when the event first arrived, if it has been replayed or has come from another
    /// agent.
    pub fn first_arrival_ms(&self) -> Option<i64> {
        self.common.first_arrival_ms()
    }

    /// Returns the common and the own headers, with each name once.
    pub fn headers(&self) -> impl Iterator<Item = (&'a str, &'a [u8])> + use<'a> {
        let own = self.own;
        self.common.iter().filter(move |(name, _)| own.get(name).is_none()).chain(own.iter())
    }
}

pub struct Events<'a> {
    pub(super) layout: Layout,
    pub(super) rest: &'a [u8],
    pub(super) common: Headers<'a>,
}

impl Events<'_> {
    pub fn bytes_left(&self) -> usize {
        self.rest.len()
    }
}

impl<'a> Iterator for Events<'a> {
    type Item = Event<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Event<'a>> {
        let mut event = Event { common: self.common, ..Event::default() };
        match self.layout {
            Layout::Lines => {
                let end = memchr::memchr(b'\n', self.rest)?;
                event.body = &self.rest[..end];
                self.rest = &self.rest[end + 1..];
            }
            Layout::Records => {
                let rejection = varint::take_bytes(&mut self.rest)?;
                if !rejection.is_empty() {
                    let mut parts = rejection.splitn(2, |byte| *byte == 0);
                    event.rejected = Some(str::from_utf8(parts.next()?).ok()?);
                    event.notes = Headers::from_encoded(parts.next().unwrap_or_default());
                }
                event.own = Headers::from_encoded(varint::take_bytes(&mut self.rest)?);
                event.body = varint::take_bytes(&mut self.rest)?;
            }
        }
        Some(event)
    }
}
