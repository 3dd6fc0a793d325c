//! Cuts a byte stream into batches of lines, in bounded memory.
//!
//! A chunk that needs no change becomes a batch as it is, after a few SIMD scans.

#[cfg(test)]
mod tests;

use std::io::{self, ErrorKind, Read};

use bytes::{Buf, BytesMut};
use memchr::{memchr, memchr_iter, memmem, memrchr};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::base::checksum;
use crate::event::{Batch, BatchBuilder, Event, HeaderBuf, Layout};
use crate::fields::pattern::Pattern;
use crate::options::{Problem, Section, Size};

const REPLACEMENT_CHARACTER: &[u8] = "\u{FFFD}".as_bytes();
pub const RECEIVE_BYTES: usize = 64 << 10;
pub const MAX_LINE: Size = Size(1 << 20);
const LARGEST_MAX_LINE: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, Default)]
pub struct LineRules {
    pub max_line: usize,
    pub keep_cr: bool,
    pub skip_blank_lines: bool,
    pub skip_lines: u64,
    /// Refuse a line in which a decoder has replaced something.
    pub refuse_replaced: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Multiline {
    /// A line that matches begins an event. Any other is added to the event before it.
    pub start: Pattern,
}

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refusal {
    TooLong,
    Undecodable,
}

pub struct Lines {
    pub batch: Batch,
    /// With line numbers, from 1.
    pub refused: Vec<(u64, Refusal)>,
}

pub struct LineSplitter {
    rules: LineRules,
    multiline: Option<Multiline>,
    offset_header: Option<String>,
    buffer: BytesMut,
    place: LinePosition,
    /// While a line that is too long is passed over: how far that has got.
    passed: Option<LinePosition>,
}

pub fn check_max_line(max_line: Size, section: &Section<'_>) -> Result<(), Problem> {
    match max_line.0 {
        1..=LARGEST_MAX_LINE => Ok(()),
        _ => Err(section.problem("max_line", "`max_line` must be from 1 byte to 256MiB")),
    }
}

impl LineRules {
    fn refusal(&self, line: &[u8]) -> Option<Refusal> {
        if line.len() > self.max_line {
            return Some(Refusal::TooLong);
        }
        let is_replaced =
            self.refuse_replaced && memmem::find(line, REPLACEMENT_CHARACTER).is_some();
        is_replaced.then_some(Refusal::Undecodable)
    }
}

impl Refusal {
    pub fn reason(self) -> &'static str {
        match self {
            Self::TooLong => "line_too_long",
            Self::Undecodable => "undecodable",
        }
    }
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
    pub fn new(rules: LineRules, place: LinePosition) -> Self {
        let buffer = BytesMut::new();
        Self { rules, multiline: None, offset_header: None, buffer, place, passed: None }
    }

    pub fn with_multiline(self, multiline: Option<Multiline>) -> Self {
        Self { multiline, ..self }
    }

    pub fn with_offset_header(self, offset_header: Option<String>) -> Self {
        Self { offset_header, ..self }
    }

    /// Starts on another stream, with the same buffer.
    pub fn restart(&mut self, place: LinePosition) {
        self.resume(place, None);
    }

    /// Goes back to a stream that was left at this `place` and `passed`.
    pub fn resume(&mut self, place: LinePosition, passed: Option<LinePosition>) {
        self.buffer.clear();
        (self.place, self.passed) = (place, passed);
    }

    /// The end of the last line taken.
    pub fn position(&self) -> LinePosition {
        self.place
    }

    /// The offset of the next byte to read.
    pub fn read_offset(&self) -> u64 {
        self.passed.unwrap_or(self.place).offset + self.buffer.len() as u64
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

    /// How far the line being read has been passed over, if it is already too long.
    pub fn passed(&self) -> Option<LinePosition> {
        self.passed
    }

    /// The whole lines read so far. With `is_end`, what follows the last newline is one too.
    pub fn take(&mut self, is_end: bool) -> Lines {
        self.cut(if is_end { Cut::End } else { Cut::Flowing })
    }

    pub fn cut(&mut self, cut: Cut) -> Lines {
        let (mut refused, is_end) = (Vec::new(), cut == Cut::End);
        if let Some(passed) = self.passed.take() {
            let line_end = memchr(b'\n', &self.buffer).map(|at| at + 1);
            let rest = self.buffer.split_to(line_end.unwrap_or(self.buffer.len()));
            if line_end.is_some() || is_end {
                self.place = passed.after(&rest, 1);
                if self.place.lines > self.rules.skip_lines {
                    refused.push((self.place.lines, Refusal::TooLong));
                }
            } else {
                self.passed = Some(passed.after(&rest, 0));
            }
        }
        let whole = match is_end {
            true => self.buffer.len(),
            false => memrchr(b'\n', &self.buffer).map_or(0, |at| at + 1),
        };
        // One byte more may be the CR of a CRLF.
        let is_overlong = self.buffer.len() - whole > self.rules.max_line.saturating_add(1);
        let batch = if self.is_clean(&self.buffer[..whole]) {
            let chunk = self.buffer.split_to(whole).freeze();
            let batch = Batch::new(Layout::Lines, chunk, HeaderBuf::default());
            self.place = self.place.after(&batch.data, batch.events.into());
            batch
        } else {
            self.frame(whole, cut == Cut::Flowing && !is_overlong, &mut refused)
        };
        if is_overlong {
            self.passed = Some(self.place.after(&self.buffer, 0));
            self.buffer.clear();
        }
        Lines { batch, refused }
    }

    /// Goes line by line. If it `may_grow`, a joined event at the end stays in the buffer.
    fn frame(&mut self, whole: usize, may_grow: bool, refused: &mut Vec<(u64, Refusal)>) -> Batch {
        let (rules, chunk) = (self.rules, &self.buffer[..whole]);
        let (mut builder, mut own) = (BatchBuilder::with_capacity(whole + 1), HeaderBuf::default());
        let mut emit = |start: usize, body: &[u8]| {
            let Some(name) = &self.offset_header else { return builder.push_body(body) };
            own.set(name, (self.place.offset + start as u64).to_string().as_bytes());
            builder.push(Event { body, own: own.view(), ..Event::default() });
        };
        // Where the event being joined starts, and how many lines come before it.
        let (mut open, mut joined) = (None::<(usize, u64)>, Vec::new());
        let (mut next, mut number) = (0, self.place.lines);
        let unterminated = (!chunk.ends_with(b"\n")).then_some(chunk.len());
        for end in memchr_iter(b'\n', chunk).chain(unterminated) {
            let start = std::mem::replace(&mut next, end + 1);
            let mut line = &chunk[start..end];
            number += 1;
            if !rules.keep_cr {
                line = line.strip_suffix(b"\r").unwrap_or(line);
            }
            if number <= rules.skip_lines {
                continue;
            }
            let refusal = rules.refusal(line);
            if let Some((first, _)) = open.take_if(|(first, _)| {
                refusal.is_some() || end - *first > rules.max_line || self.starts_event(line)
            }) {
                emit(first, &joined);
            }
            if let Some(why) = refusal {
                refused.push((number, why));
            } else if rules.skip_blank_lines && line.trim_ascii_start().is_empty() {
            } else if self.multiline.is_none() {
                emit(start, line);
            } else {
                match open {
                    Some(_) => joined.push(b'\n'),
                    None => joined.clear(),
                }
                open.get_or_insert((start, number - 1));
                joined.extend_from_slice(line);
            }
        }
        if let Some((first, _)) = open.take_if(|_| !may_grow) {
            emit(first, &joined);
        }
        let (taken, lines) = open.unwrap_or((whole, number));
        self.place = self.place.after(&chunk[..taken], lines - self.place.lines);
        self.buffer.advance(taken);
        builder.finish(HeaderBuf::default())
    }

    /// A search that gives up leaves the line on its own.
    fn starts_event(&self, line: &[u8]) -> bool {
        self.multiline.as_ref().is_none_or(|rule| rule.start.is_match(line).unwrap_or(true))
    }

    fn is_clean(&self, chunk: &[u8]) -> bool {
        let rules = &self.rules;
        chunk.is_empty()
            || chunk.ends_with(b"\n")
                && self.place.lines >= rules.skip_lines
                && self.multiline.is_none()
                && self.offset_header.is_none()
                && !rules.skip_blank_lines
                && (rules.keep_cr || memchr(b'\r', chunk).is_none())
                && (!rules.refuse_replaced || memmem::find(chunk, REPLACEMENT_CHARACTER).is_none())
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
