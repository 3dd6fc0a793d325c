//! Collects the events that are cut from one chunk, with their line numbers.

use std::borrow::Cow;

use super::csv::Chunk;
use super::encoding::OnUndecodable;
use super::long_line::push_head;
use super::rules::{LineRules, Refusal};
use crate::event::{Batch, BatchBuilder, Event, Fact, HeaderBuf, LineNumbers};

/// The point in a chunk at which a line or an event starts.
#[derive(Clone, Copy)]
pub struct Start {
    /// The offset in the chunk.
    pub offset: usize,
    /// The number of whole lines before this point in the stream.
    pub lines_before: u64,
}

pub struct Output<'a> {
    pub rules: &'a LineRules,
    pub chunk: Chunk<'a>,
    /// The headers that the next event gets for itself.
    pub own: HeaderBuf,
    /// The offset of the chunk in its stream.
    offset: u64,
    refused: &'a mut Vec<(u64, Refusal)>,
    events: BatchBuilder,
    line_numbers: LineNumbers,
}

impl<'a> Output<'a> {
    pub fn new(
        rules: &'a LineRules,
        chunk: Chunk<'a>,
        offset: u64,
        refused: &'a mut Vec<(u64, Refusal)>,
    ) -> Self {
        Self {
            rules,
            chunk,
            own: HeaderBuf::default(),
            offset,
            refused,
            events: BatchBuilder::with_capacity(chunk.bytes.len() + 1),
            line_numbers: LineNumbers::default(),
        }
    }

    #[inline]
    pub fn decode(&self, raw: &'a [u8]) -> Result<Cow<'a, [u8]>, Refusal> {
        if raw.len() > self.chunk.line_bytes_max {
            return Err(Refusal::TooLong);
        }
        self.chunk.encoding.decode(raw, self.rules.on_undecodable).ok_or(Refusal::Undecodable)
    }

    #[inline]
    pub fn emit(&mut self, start: Start, body: &[u8]) {
        self.note_start(start);
        self.events.push(Event { body, own: self.own.view(), ..Event::default() });
    }

    /// Adds a rejected event. The event notes its own line, because a batch's line numbers are
    /// inexact where many events share a line or span several.
    #[cold]
    pub fn reject(&mut self, start: Start, body: &[u8], reason: &str, detail: &str) {
        self.note_start(start);
        let line = start.lines_before + 1;
        let lines = format!("{line} {line}");
        let own = self.own.view();
        let event = Event { body, own, rejected: Some(reason), ..Event::default() };
        self.events.push_with_facts(event, &[(Fact::Detail, detail), (Fact::Lines, &lines)]);
    }

    /// Rejects or refuses bytes that cannot be delivered, as the rules say.
    #[cold]
    pub fn reject_or_refuse(&mut self, start: Start, raw: &[u8], why: Refusal) {
        let Chunk { encoding, line_bytes_max, .. } = self.chunk;
        if why == Refusal::Undecodable && self.rules.on_undecodable == OnUndecodable::Reject {
            self.note_start(start);
            let event = Event { body: raw, own: self.own.view(), ..Event::default() };
            return encoding.push_undecodable(event, &mut self.events);
        }
        if why == Refusal::TooLong && self.rules.keeps_long_lines {
            self.note_start(start);
            push_head(&raw[..line_bytes_max], encoding, &self.own, &mut self.events);
        }
        self.refused.push((start.lines_before + 1, why));
    }

    pub fn finish(self) -> Batch {
        let mut common = HeaderBuf::default();
        if self.line_numbers.range().is_some() {
            common.set_fact(Fact::Lines, &self.line_numbers.text());
        }
        self.events.finish(common)
    }

    #[inline]
    fn note_start(&mut self, start: Start) {
        let offset = self.offset + start.offset as u64;
        self.rules.set_position_headers(&mut self.own, offset, start.lines_before + 1);
        self.line_numbers.push(start.lines_before + 1);
    }
}
