//! Cuts a byte stream into batches of lines, in bounded memory.
//!
//! A chunk that needs no change becomes a batch as it is, after a few SIMD scans.

#[cfg(test)]
mod tests;

use std::io::{self, ErrorKind, Read};

use bytes::{Buf, BytesMut};
use memchr::{memchr, memrchr};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::encoding::{Encoding, OnUndecodable, UNDECODABLE};
use super::rules::{LineRules, Refusal};
use crate::base::checksum;
use crate::event::{Batch, BatchBuilder, Event, HeaderBuf, Layout};

pub const RECEIVE_BYTES: usize = 64 << 10;

/// How much of what has been read is whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// More may follow, of the last line or of the last joined event.
    Flowing,
    /// Only the last line may be unfinished.
    Paused,
    End,
}

/// A point between two lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LinePosition {
    pub offset: u64,
    pub lines: u64,
    /// Of every byte before it.
    pub crc: u32,
}

pub struct Lines {
    pub batch: Batch,
    /// With line numbers, from 1.
    pub refused: Vec<(u64, Refusal)>,
}

pub struct LineSplitter {
    rules: LineRules,
    /// Of the present stream, whose BOM may overrule the rules.
    encoding: Encoding,
    buffer: BytesMut,
    position: LinePosition,
    /// While a line that is too long is passed over: how far that has got.
    passed: Option<LinePosition>,
}

/// The first line of an event that later lines may be added to.
#[derive(Clone, Copy)]
struct JoinedStart {
    /// In the buffer.
    offset: usize,
    lines_before: u64,
}

impl LinePosition {
    fn after(self, bytes: &[u8], lines: u64) -> Self {
        Self {
            offset: self.offset + bytes.len() as u64,
            lines: self.lines + lines,
            crc: checksum::extend(self.crc, bytes),
        }
    }
}

impl LineSplitter {
    /// For a stream that is read from its start.
    pub fn new(rules: LineRules) -> Self {
        let (buffer, position) = Default::default();
        Self { encoding: rules.encoding, rules, buffer, position, passed: None }
    }

    /// Turns to a stream that was left at this `position` and `passed`. Unless that is its start,
    /// `encoding` must allow for its BOM.
    pub fn resume(
        &mut self,
        encoding: Encoding,
        position: LinePosition,
        passed: Option<LinePosition>,
    ) {
        self.buffer.clear();
        (self.encoding, self.position, self.passed) = (encoding, position, passed);
    }

    /// The end of the last line taken.
    pub fn position(&self) -> LinePosition {
        self.position
    }

    /// How far the line being read has been passed over, if it is already too long.
    pub fn passed(&self) -> Option<LinePosition> {
        self.passed
    }

    /// The offset of the next byte to read.
    pub fn read_offset(&self) -> u64 {
        self.passed.unwrap_or(self.position).offset + self.buffer.len() as u64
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

    /// Reads whatever `stream` has ready. Zero means that it has ended. Safe to cancel.
    pub async fn receive(&mut self, stream: &mut (impl AsyncRead + Unpin)) -> io::Result<usize> {
        self.buffer.reserve(RECEIVE_BYTES);
        stream.read_buf(&mut self.buffer).await
    }

    /// The lines of a text that is all in memory.
    pub fn split_whole(rules: LineRules, text: &[u8]) -> Lines {
        Self { buffer: text.into(), ..Self::new(rules) }.cut(Cut::End)
    }

    /// The whole lines read so far. With `is_end`, what follows the last newline is one too.
    pub fn take(&mut self, is_end: bool) -> Lines {
        self.cut(if is_end { Cut::End } else { Cut::Flowing })
    }

    pub fn cut(&mut self, cut: Cut) -> Lines {
        let (mut refused, is_end) = (Vec::new(), cut == Cut::End);
        self.take_bom();
        self.pass_long_line(is_end, &mut refused);
        let ends = self.encoding.line_ends();
        let whole = match is_end {
            true => self.buffer.len(),
            false => ends.find(&self.buffer).next_back().unwrap_or(0),
        };
        // What is left may also hold the CR of a CRLF, and half of a wide LF.
        let longest_unfinished = self.line_bytes_max().saturating_add(2 * ends.width() - 1);
        let is_too_long = self.buffer.len() - whole > longest_unfinished;
        let batch = if self.is_clean(&self.buffer[..whole]) {
            let chunk = self.buffer.split_to(whole).freeze();
            let batch = Batch::new(Layout::Lines, chunk, HeaderBuf::default());
            self.position = self.position.after(&batch.data, batch.events.into());
            batch
        } else {
            self.split_line_by_line(whole, cut == Cut::Flowing && !is_too_long, &mut refused)
        };
        if is_too_long {
            self.passed = Some(self.position);
            self.pass_long_line(false, &mut refused);
        }
        Lines { batch, refused }
    }

    fn take_bom(&mut self) {
        if self.position.offset == 0 && self.passed.is_none() {
            let bom_len;
            (self.encoding, bom_len) = self.encoding.with_bom_of(&self.buffer);
            self.position = self.position.after(&self.buffer.split_to(bom_len), 0);
        }
    }

    /// Drops what has come of a line that is too long, and refuses the line once it has ended.
    fn pass_long_line(&mut self, is_end: bool, refused: &mut Vec<(u64, Refusal)>) {
        let Some(passed) = self.passed.take() else { return };
        let (ends, held) = (self.encoding.line_ends(), self.buffer.len());
        let line_end = ends.find(&self.buffer).next().or(is_end.then_some(held));
        let dropped = self.buffer.split_to(line_end.unwrap_or(held - held % ends.width()));
        if line_end.is_none() {
            self.passed = Some(passed.after(&dropped, 0));
            return;
        }
        self.position = passed.after(&dropped, 1);
        if self.position.lines > self.rules.skip_lines {
            refused.push((self.position.lines, Refusal::TooLong));
        }
    }

    /// Takes the first `whole` bytes. If it `may_grow`, a joined event at their end stays.
    fn split_line_by_line(
        &mut self,
        whole: usize,
        may_grow: bool,
        refused: &mut Vec<(u64, Refusal)>,
    ) -> Batch {
        let (rules, chunk, ends) = (&self.rules, &self.buffer[..whole], self.encoding.line_ends());
        let (mut builder, mut own) = (BatchBuilder::with_capacity(whole + 1), HeaderBuf::default());
        let mut emit = |start: usize, body: &[u8], rejected: Option<&str>| {
            if let Some(name) = &rules.offset_header {
                let offset = self.position.offset + start as u64;
                own.set(name, itoa::Buffer::new().format(offset).as_bytes());
            }
            let event = Event { body, own: own.view(), rejected, ..Event::default() };
            match rejected {
                Some(UNDECODABLE) => self.encoding.push_undecodable(event, &mut builder),
                _ => builder.push(event),
            }
        };
        let (mut open, mut joined) = (None::<JoinedStart>, Vec::new());
        let (mut next, mut number) = (0, self.position.lines);
        let has_unended_line = ends.find(chunk).next_back().unwrap_or(0) < whole;
        let line_ends = ends.find(chunk).map(|after| after - ends.width());
        for end in line_ends.chain(has_unended_line.then_some(whole)) {
            let start = std::mem::replace(&mut next, end + ends.width());
            let mut raw = &chunk[start..end];
            number += 1;
            if !rules.keep_cr {
                raw = raw.strip_suffix(ends.cr).unwrap_or(raw);
            }
            if number <= rules.skip_lines {
                continue;
            }
            let line = match raw.len() > self.line_bytes_max() {
                true => Err(Refusal::TooLong),
                false => {
                    self.encoding.decode(raw, rules.on_undecodable).ok_or(Refusal::Undecodable)
                }
            };
            let is_added_to = |first: &JoinedStart| {
                let fits = end - first.offset <= self.line_bytes_max();
                fits && line.as_ref().is_ok_and(|line| !self.starts_event(line))
            };
            if let Some(first) = open.take_if(|first| !is_added_to(first)) {
                emit(first.offset, &joined, None);
            }
            match line {
                Err(Refusal::Undecodable) if rules.on_undecodable == OnUndecodable::Reject => {
                    emit(start, raw, Some(UNDECODABLE));
                }
                Err(why) => refused.push((number, why)),
                Ok(line) if rules.skip_blank_lines && line.trim_ascii_start().is_empty() => {}
                Ok(line) if rules.multiline.is_none() => emit(start, &line, None),
                Ok(line) => {
                    match open {
                        Some(_) => joined.push(b'\n'),
                        None => joined.clear(),
                    }
                    open.get_or_insert(JoinedStart { offset: start, lines_before: number - 1 });
                    joined.extend_from_slice(&line);
                }
            }
        }
        if let Some(first) = open.take_if(|_| !may_grow) {
            emit(first.offset, &joined, None);
        }
        let (taken, lines) = open.map_or((whole, number), |kept| (kept.offset, kept.lines_before));
        self.position = self.position.after(&chunk[..taken], lines - self.position.lines);
        self.buffer.advance(taken);
        builder.finish(HeaderBuf::default())
    }

    /// `max_line` allows as many ASCII characters in UTF-16 as in any other encoding.
    fn line_bytes_max(&self) -> usize {
        self.rules.max_line.saturating_mul(self.encoding.line_ends().width())
    }

    /// A search that gives up leaves the line on its own.
    fn starts_event(&self, line: &[u8]) -> bool {
        let multiline = self.rules.multiline.as_ref();
        multiline.is_none_or(|rule| rule.start.is_match(line).unwrap_or(true))
    }

    /// Whether the chunk is a batch as it is.
    fn is_clean(&self, chunk: &[u8]) -> bool {
        if chunk.is_empty() {
            return true;
        }
        let rules = &self.rules;
        let looks_at_each_line = rules.multiline.is_some()
            || rules.offset_header.is_some()
            || rules.skip_blank_lines
            || self.position.lines < rules.skip_lines;
        !looks_at_each_line
            && chunk.ends_with(b"\n")
            && (rules.keep_cr || memchr(b'\r', chunk).is_none())
            && self.encoding.passes_through(chunk)
            && lines_fit(chunk, rules.max_line)
    }
}

/// Strides from one newline to the last that is within reach of it.
fn lines_fit(mut chunk: &[u8], max_line: usize) -> bool {
    while chunk.len() > max_line {
        let Some(end) = memrchr(b'\n', &chunk[..=max_line]) else { return false };
        chunk = &chunk[end + 1..];
    }
    true
}
