//! The frames that a sink has in hand, and its place among them.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use crate::channel::{Channel, FrameOrGap, Header, Position, Reader};
use crate::event::Batch;
use crate::sink::ledger::EventPosition;

/// Small frames are gathered up to this, so that one round trip serves many.
const BYTES_WANTED: usize = 3 << 19;
pub const EVENTS_WANTED: usize = 32_768;

pub struct ReadAhead {
    channel: Arc<Channel>,
    reader: Reader,
    /// Each with its events that are not yet passed, of which there is at least one.
    frames: VecDeque<(Header, Batch)>,
    /// Where reading goes on.
    next: EventPosition,
    writer_id: u64,
}

impl ReadAhead {
    pub fn new(channel: Arc<Channel>, resume: EventPosition, writer_id: u64) -> Self {
        let reader = Reader::new(channel.clone());
        Self { channel, reader, frames: VecDeque::new(), next: resume, writer_id }
    }

    /// Reads on, and gives what is in hand: nothing only at the end of the synced log.
    pub fn fill(&mut self) -> io::Result<Vec<(Header, Batch)>> {
        let mut bytes = 0;
        while bytes < BYTES_WANTED
            && self.next.frame.event.saturating_sub(self.first_event()) < EVENTS_WANTED as u64
        {
            let Some(item) = self.reader.frame_or_gap_at(self.next.frame.offset)? else { break };
            bytes += (item.end_offset() - self.next.frame.offset) as usize;
            self.take(item);
            if self.frames.is_empty() {
                bytes = 0;
            }
        }
        Ok(self.frames.iter().cloned().collect())
    }

    fn take(&mut self, item: FrameOrGap) {
        match item {
            FrameOrGap::Gap(gap) => {
                let synced = self.channel.progress().synced;
                let after = Position { offset: gap.end, ..self.next.frame };
                self.next = if gap.end == synced.offset { synced } else { after }.into();
            }
            FrameOrGap::Frame(frame) => {
                let len = frame.batch.data.len();
                assert!(self.next.at as usize <= len, "the ledger points past the end of a frame");
                let unsent = frame.batch.slice(self.next.at as usize..len);
                self.next = frame.header.end().into();
                if (unsent.events > 0) && unsent.common.view().is_for(self.writer_id) {
                    self.frames.push_back((frame.header, unsent));
                }
            }
        }
    }

    /// Moves past so many events.
    pub fn pass(&mut self, mut events: u64) {
        while let Some((_, unsent)) = self.frames.front_mut() {
            if events < unsent.events.into() {
                return unsent.drop_front(unsent.run_until(events, u64::MAX));
            }
            events -= u64::from(unsent.events);
            self.frames.pop_front();
        }
        assert_eq!(events, 0, "only events that were read are passed");
    }

    /// The first event that is not passed.
    pub fn position(&self) -> EventPosition {
        self.frames.front().map_or(self.next, |(header, unsent)| EventPosition {
            frame: header.start,
            at: header.data_len - unsent.data.len() as u32,
        })
    }

    /// The end of the last frame read.
    pub fn seen(&self) -> Position {
        self.next.frame
    }

    pub fn lag_events(&self) -> u64 {
        self.channel.progress().synced.event.saturating_sub(self.first_event())
    }

    pub fn oldest_arrival_ms(&self) -> Option<i64> {
        self.frames.front().map(|(header, _)| header.arrival_ms)
    }

    fn first_event(&self) -> u64 {
        let first = self.frames.front();
        first.map_or(self.next.frame.event, |(header, unsent)| {
            header.end().event - u64::from(unsent.events)
        })
    }
}
