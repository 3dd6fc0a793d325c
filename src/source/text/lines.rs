//! Cuts a byte stream into batches of lines, in bounded memory.
//!
//! A chunk that needs no change becomes a batch as it is, after a few SIMD scans.

#[cfg(test)]
mod tests;

use std::io::{self, ErrorKind, Read};

use bytes::{Buf, Bytes, BytesMut};
use memchr::{memchr, memrchr};
use tokio::io::AsyncRead;

use super::compression::ByteStream;
use super::container;
use super::csv::Chunk;
use super::encoding::Encoding;
use super::line_by_line::LineByLine;
use super::line_ends::{Cut, LineEnds};
use super::long_line::{SkippedLine, prepend_head};
use super::output::{Output, Start};
use super::receive::{RECEIVE_BYTES, compact, receive};
use super::rules::{LineRules, Refusal};
use super::state::TextState;
use crate::base::checksum;
use crate::event::{Batch, HeaderBuf, Layout};

/// A point between two lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LinePosition {
    pub offset: u64,
    pub lines: u64,
    /// The checksum of every byte before this point.
    pub crc: u32,
}

pub struct Lines {
    pub batch: Batch,
    /// The lines that were left out, each with its number, counted from 1.
    pub refused: Vec<(u64, Refusal)>,
}

/// How the bytes that were added to a text meet the text's earlier end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Junction {
    /// The earlier text has ended with a whole line, or nothing was added.
    BetweenLines,
    /// The earlier text lacked only its last line end, which takes this many of the added bytes.
    BeforeLineEnd(usize),
    /// The added bytes go on with the last line, whose start has already become an event.
    WithinLine,
    /// The text is JSON, of which no unfinished element has become an accepted event.
    InJson,
}

pub struct LineSplitter {
    rules: LineRules,
    /// The encoding of the present stream, whose BOM may overrule the rules.
    encoding: Encoding,
    state: TextState,
    buffer: BytesMut,
    position: LinePosition,
    /// How far a line that is too long has been skipped, while its end has not come.
    skipped_to: Option<SkippedLine>,
    open_quote_line: Option<u64>,
}

impl LinePosition {
    pub fn after(self, bytes: &[u8], lines: u64) -> Self {
        Self {
            offset: self.offset + bytes.len() as u64,
            lines: self.lines + lines,
            crc: checksum::extend(self.crc, bytes),
        }
    }
}

impl LineSplitter {
    /// Makes a splitter for a stream that is read from its start.
    pub fn new(rules: LineRules) -> Self {
        Self {
            encoding: rules.encoding,
            rules,
            state: TextState::default(),
            buffer: BytesMut::new(),
            position: LinePosition::default(),
            skipped_to: None,
            open_quote_line: None,
        }
    }

    /// Turns to a stream in this `encoding`, which was left at this `state`, `position` and
    /// `skipped_to`.
    pub fn resume(
        &mut self,
        encoding: Encoding,
        state: TextState,
        position: LinePosition,
        skipped_to: Option<SkippedLine>,
    ) {
        self.buffer.clear();
        self.encoding = state.bom.unwrap_or(encoding);
        self.state = state;
        self.position = position;
        self.skipped_to = skipped_to;
        self.open_quote_line = None;
    }

    /// Returns the state with which to resume at `offset`. If the `kept` state is not enough, the
    /// stream's start is read again. That happens if the cursor came from Flume or from format 1,
    /// or was saved before `csv`, `json` or `w3c` was set, or if reading starts at a file's end.
    pub fn recall(
        &self,
        encoding: Encoding,
        kept: &TextState,
        offset: u64,
        open_at_start: impl FnOnce() -> io::Result<ByteStream>,
    ) -> io::Result<TextState> {
        let earlier_header_row = kept.earlier_header_row.clone();
        let at_start = TextState { earlier_header_row, ..TextState::default() };
        if offset == 0 {
            return Ok(at_start);
        }
        let is_enough = if self.rules.json.is_some() {
            kept.json.is_some()
        } else {
            (kept.has_events || kept.header_row.is_some()) && !self.rules.awaits_header_row(kept)
        };
        if kept.is_utf_32 || is_enough {
            return Ok(kept.clone());
        }
        // The nesting of JSON and the names of a W3C log can change at any point.
        let is_start_enough = self.rules.json.is_none() && !self.rules.is_w3c;
        let mut start = open_at_start()?.take(offset);
        let mut again = Self::new(LineRules { encoding, ..self.rules.clone() });
        again.state = at_start;
        let mut is_in_hole = true;
        loop {
            let is_end = again.fill(&mut start, RECEIVE_BYTES)? < RECEIVE_BYTES;
            // A writer that keeps its offset leaves zeros at the start of a truncated file.
            is_in_hole &= again.buffer.iter().all(|byte| *byte == 0);
            if is_in_hole {
                again.buffer.clear();
            }
            again.take(is_end);
            if is_end || (is_start_enough && again.state.has_events) || again.state.is_utf_32 {
                return Ok(again.state);
            }
        }
    }

    /// Reads `text` from its start and discards its events. The splitter then holds the unfinished
    /// last line, so that it can complete that line with what follows `text`.
    pub fn pass_over(&mut self, encoding: Encoding, text: &mut dyn Read) -> io::Result<()> {
        self.resume(encoding, TextState::default(), LinePosition::default(), None);
        while self.fill(text, RECEIVE_BYTES)? > 0 {
            self.cut(Cut::Flowing);
        }
        Ok(())
    }

    /// Tells how the `added` bytes meet the text that `pass_over` has read. `at_end` is the state
    /// that was stored when that text was first read to its end.
    pub fn junction(&self, at_end: &TextState, added: &[u8]) -> Junction {
        if self.rules.json.is_some() {
            return Junction::InJson;
        }
        let ends = self.line_ends();
        let has_unfinished_line = self.skipped_to.is_some()
            || ends.find(&self.buffer).next_back().unwrap_or(0) < self.buffer.len();
        // A short text whose lines end in CR is cut only at its end, so all its lines are held.
        let holds_whole_lines = at_end.has_cr_ends && !self.state.has_cr_ends;
        if added.is_empty() || !has_unfinished_line || holds_whole_lines {
            return Junction::BetweenLines;
        }
        let rest_of_line = ends.line_at(added, 0);
        if rest_of_line.next > rest_of_line.end
            && ends.without_cr(&added[..rest_of_line.end]).is_empty()
        {
            Junction::BeforeLineEnd(rest_of_line.next)
        } else {
            Junction::WithinLine
        }
    }

    /// Returns what the source must keep beside `position`, to resume with.
    pub fn state(&self) -> &TextState {
        &self.state
    }

    /// Returns the line of a CSV record that waits for its closing quote, and so holds back those
    /// after it.
    pub fn open_quote_line(&self) -> Option<u64> {
        self.open_quote_line
    }

    /// Returns the end of the last line taken.
    pub fn position(&self) -> LinePosition {
        self.position
    }

    /// Returns how far the line being read has been skipped, if it is already too long.
    pub fn skipped_to(&self) -> Option<SkippedLine> {
        self.skipped_to.clone()
    }

    /// Returns the offset of the next byte to read.
    pub fn read_offset(&self) -> u64 {
        self.skipped_to.as_ref().map_or(self.position, |line| line.end).offset
            + self.buffer.len() as u64
    }

    /// Reads `wanted` bytes, or fewer if the stream ends. What came before an error is kept.
    pub fn fill(&mut self, stream: &mut dyn Read, wanted: usize) -> io::Result<usize> {
        let start = self.buffer.len();
        self.buffer.resize(start + wanted, 0);
        let mut end = start;
        let outcome = loop {
            if end == self.buffer.len() {
                break Ok(wanted);
            }
            match stream.read(&mut self.buffer[end..]) {
                Ok(0) => break Ok(end - start),
                Ok(len) => end += len,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => break Err(error),
            }
        };
        self.buffer.truncate(end);
        outcome
    }

    /// Reads whatever `stream` has ready, and returns zero if it has ended. This is safe to cancel.
    pub async fn receive(&mut self, stream: &mut (impl AsyncRead + Unpin)) -> io::Result<usize> {
        receive(stream, &mut self.buffer).await
    }

    /// Frees the memory of the lines taken. Returns the bytes still held.
    pub fn compact(&mut self) -> usize {
        compact(&mut self.buffer)
    }

    /// Splits a text that is all in memory.
    pub fn split_whole(rules: LineRules, text: &[u8]) -> Lines {
        Self::holding(rules, text).cut(Cut::End)
    }

    /// Makes a splitter that has read this text, and cut none of it.
    pub fn holding(rules: LineRules, text: &[u8]) -> Self {
        Self { buffer: text.into(), ..Self::new(rules) }
    }

    /// Takes the whole lines read so far. With `is_end`, what follows the last newline is a line
    /// too.
    pub fn take(&mut self, is_end: bool) -> Lines {
        self.cut(if is_end { Cut::End } else { Cut::Flowing })
    }

    /// Takes the events that are complete. `cut` says how much of the buffer's end counts as such.
    pub fn cut(&mut self, cut: Cut) -> Lines {
        let mut refused = Vec::new();
        let is_encoding_known = self.take_bom(cut);
        if self.state.is_utf_32 {
            return self.refuse_utf_32();
        }
        if is_encoding_known && let Some(batch) = self.split_json(cut, &mut refused) {
            return Lines { batch, refused };
        }
        if !is_encoding_known || !self.learn_line_ends(cut) {
            return Lines { batch: Batch::default(), refused };
        }
        let long_line_start = self.position;
        let long_line_head = self.skip_long_line(cut, &mut refused);
        let ends = self.line_ends();
        let whole = match cut {
            Cut::End => self.buffer.len(),
            _ => ends.find(self.searchable(cut)).next_back().unwrap_or(0),
        };
        // What is left may also hold the CR of a CRLF, and half of a wide LF.
        let longest_unfinished = self.line_bytes_max().saturating_add(2 * ends.width() - 1);
        let is_too_long = self.buffer.len() - whole > longest_unfinished;
        let mut batch = if self.is_clean(&self.buffer[..whole]) {
            let chunk = self.buffer.split_to(whole).freeze();
            let batch = Batch::new(Layout::Lines, chunk, HeaderBuf::default());
            self.position = self.position.after(&batch.data, batch.events.into());
            batch
        } else {
            // Nothing that comes before a line that is too long can still grow.
            self.split_line_by_line(whole, if is_too_long { Cut::End } else { cut }, &mut refused)
        };
        if let Some(head) = long_line_head {
            batch = prepend_head(&head, long_line_start, self.encoding, &self.rules, &batch);
        }
        self.state.has_events |= batch.events > 0;
        if let Some(csv) = &self.rules.csv {
            let headers = csv.headers(self.state.header_row.as_deref());
            headers.view().iter().for_each(|(name, value)| batch.common.set(name, value));
        }
        if is_too_long {
            let kept_len = if self.rules.keeps_long_lines { self.line_bytes_max() } else { 0 };
            let head = Bytes::copy_from_slice(&self.buffer[..kept_len]);
            self.skipped_to = Some(SkippedLine { end: self.position, head });
            let ended = self.skip_long_line(cut, &mut refused);
            debug_assert!(ended.is_none(), "the rest of the buffer holds no line end");
        }
        Lines { batch, refused }
    }

    /// Reads the BOM at a stream's start. Returns false while more of the stream is needed to tell
    /// which BOM it has.
    fn take_bom(&mut self, cut: Cut) -> bool {
        if self.position.offset > 0 || self.skipped_to.is_some() {
            return true;
        }
        match self.encoding.has_utf_32_bom(&self.buffer) {
            None if cut != Cut::End => return false,
            Some(true) => self.state.is_utf_32 = true,
            _ => {
                let bom_len;
                (self.encoding, bom_len) = self.encoding.with_bom_of(&self.buffer);
                self.state.bom = (bom_len > 0).then_some(self.encoding);
                self.position = self.position.after(&self.buffer.split_to(bom_len), 0);
            }
        }
        true
    }

    /// Drops what has been read of a text in UTF-32. The whole text counts as one refused line.
    fn refuse_utf_32(&mut self) -> Lines {
        let is_new = self.position.lines == 0;
        self.position = self.position.after(&self.buffer.split(), is_new.into());
        let refused = if is_new { vec![(1, Refusal::Utf32)] } else { Vec::new() };
        Lines { batch: Batch::default(), refused }
    }

    /// Decides at a stream's start whether its lines end in CR alone. Returns false while more of
    /// the stream is needed to tell.
    fn learn_line_ends(&mut self, cut: Cut) -> bool {
        let is_at_start =
            self.position.lines == 0 && self.skipped_to.is_none() && !self.state.has_events;
        if !(is_at_start && self.rules.may_end_in_cr) {
            return true;
        }
        let are_cr = self.line_ends().are_cr_in(&self.buffer, self.line_bytes_max(), cut);
        self.state.has_cr_ends = are_cr == Some(true);
        are_cr.is_some()
    }

    fn line_ends(&self) -> LineEnds {
        let is_cr_enough = self.state.has_cr_ends || self.rules.csv.is_some();
        LineEnds { is_cr_enough, ..self.encoding.line_ends() }
    }

    /// Returns the part of the buffer in which a line end is certain. That leaves out half a
    /// character at its end, and a CR that an LF may yet follow.
    fn searchable(&self, cut: Cut) -> &[u8] {
        let ends = self.line_ends();
        let held = self.buffer.len();
        let characters = &self.buffer[..held - held % ends.width()];
        let may_lf_follow = match cut {
            Cut::Flowing => true,
            Cut::Paused => !self.state.has_cr_ends,
            Cut::End => false,
        };
        if ends.is_cr_enough && may_lf_follow { ends.without_cr(characters) } else { characters }
    }

    /// Drops what has come of a line that is too long, and refuses the line once it has ended.
    /// Returns the start of the line at that point, if the rules keep it.
    fn skip_long_line(&mut self, cut: Cut, refused: &mut Vec<(u64, Refusal)>) -> Option<Bytes> {
        let SkippedLine { end, head } = self.skipped_to.take()?;
        let searchable = self.searchable(cut);
        let stream_end = (cut == Cut::End).then_some(self.buffer.len());
        let line_end = self.line_ends().find(searchable).next().or(stream_end);
        let len = line_end.unwrap_or(searchable.len());
        let dropped = self.buffer.split_to(len);
        if line_end.is_none() {
            self.skipped_to = Some(SkippedLine { end: end.after(&dropped, 0), head });
            return None;
        }
        self.position = end.after(&dropped, 1);
        if self.position.lines <= self.rules.skip_lines {
            return None;
        }
        self.rules.miss_header_row(&mut self.state);
        refused.push((self.position.lines, Refusal::TooLong));
        self.rules.keeps_long_lines.then_some(head)
    }

    /// Takes the first `whole` bytes, except for an event at their end that may still grow.
    fn split_line_by_line(
        &mut self,
        whole: usize,
        cut: Cut,
        refused: &mut Vec<(u64, Refusal)>,
    ) -> Batch {
        let chunk = Chunk { bytes: &self.buffer[..whole], ..self.empty_chunk() };
        let LinePosition { offset, lines, .. } = self.position;
        let (batch, left) = if self.rules.is_container_log {
            container::split(&self.rules, chunk, offset, lines, cut, refused)
        } else {
            let output = Output::new(&self.rules, chunk, offset, refused);
            LineByLine::new(output, &mut self.state).split(lines, cut)
        };
        let is_in_quotes = self.rules.csv.is_some() && left.offset < whole;
        self.open_quote_line = is_in_quotes.then_some(left.lines_before + 1);
        self.advance_to(left);
        batch
    }

    /// Takes the whole elements read so far. Returns `None` unless the text is read as JSON.
    fn split_json(&mut self, cut: Cut, refused: &mut Vec<(u64, Refusal)>) -> Option<Batch> {
        let Some(json) = &self.rules.json else {
            // A state from before the config was changed says nothing about the next position.
            self.state.json = None;
            return None;
        };
        let chunk = Chunk { bytes: &self.buffer, ..self.empty_chunk() };
        let output = Output::new(&self.rules, chunk, self.position.offset, refused);
        let state = self.state.json.get_or_insert_default();
        let (batch, left) = json.split(output, state, self.position.lines, cut);
        self.state.has_events |= batch.events > 0;
        self.advance_to(left);
        Some(batch)
    }

    fn empty_chunk(&self) -> Chunk<'static> {
        Chunk {
            bytes: &[],
            encoding: self.encoding,
            ends: self.line_ends(),
            line_bytes_max: self.line_bytes_max(),
        }
    }

    /// Drops the buffer up to `left`, and moves the position there.
    fn advance_to(&mut self, left: Start) {
        let lines = left.lines_before - self.position.lines;
        self.position = self.position.after(&self.buffer[..left.offset], lines);
        self.buffer.advance(left.offset);
    }

    /// Returns `max_line` in the stream's own bytes, so that it allows as many ASCII characters in
    /// UTF-16 as in any other encoding.
    fn line_bytes_max(&self) -> usize {
        self.rules.max_line.saturating_mul(self.encoding.line_ends().width())
    }

    /// Returns true if the chunk can be a batch just as it is.
    fn is_clean(&self, chunk: &[u8]) -> bool {
        if chunk.is_empty() {
            return true;
        }
        let rules = &self.rules;
        let looks_at_each_line = rules.multiline.is_some()
            || rules.csv.is_some()
            || rules.is_w3c
            || rules.is_container_log
            || rules.offset_header.is_some()
            || rules.line_header.is_some()
            || rules.skip_blank_lines
            || self.position.lines < rules.skip_lines;
        !looks_at_each_line
            && chunk.ends_with(b"\n")
            && (rules.keep_cr || memchr(b'\r', chunk).is_none())
            && self.encoding.passes_through(chunk)
            && lines_fit(chunk, rules.max_line)
    }
}

/// Returns true if no line is longer than `max_line`. It strides from one newline to the last that
/// is within reach, and so touches few bytes.
fn lines_fit(mut chunk: &[u8], max_line: usize) -> bool {
    while chunk.len() > max_line {
        let Some(end) = memrchr(b'\n', &chunk[..=max_line]) else { return false };
        chunk = &chunk[end + 1..];
    }
    true
}
