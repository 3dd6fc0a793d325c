//! Cuts a byte stream into batches of lines, in bounded memory.
//!
//! A chunk that needs no change becomes a batch as it is, after a few SIMD scans.

use std::io::{self, ErrorKind, Read};

use bytes::{Bytes, BytesMut};
use memchr::{memchr, memchr_iter, memmem, memrchr};
use serde::{Deserialize, Serialize};

use crate::checksum;
use crate::event::{Batch, BatchBuilder, HeaderBuf, Layout};

const REPLACEMENT_CHARACTER: &[u8] = "\u{FFFD}".as_bytes();

#[derive(Clone, Copy, Debug)]
pub struct LineRules {
    pub max_line: usize,
    pub keep_cr: bool,
    pub skip_blank_lines: bool,
    pub skip_lines: u64,
    /// Refuse a line in which a decoder has replaced something.
    pub refuse_replaced: bool,
}

/// A point between two lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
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

pub struct LineFramer {
    rules: LineRules,
    buffer: BytesMut,
    place: Place,
    /// While a line that is too long is passed over: how far that has got.
    passed: Option<Place>,
}

impl Refusal {
    pub fn reason(self) -> &'static str {
        match self {
            Self::TooLong => "line_too_long",
            Self::Undecodable => "undecodable",
        }
    }
}

impl Place {
    fn after(self, bytes: &[u8], lines: u64) -> Self {
        Self {
            offset: self.offset + bytes.len() as u64,
            lines: self.lines + lines,
            crc: checksum::extend(self.crc, bytes),
        }
    }
}

impl LineFramer {
    pub fn new(rules: LineRules, place: Place) -> Self {
        Self { rules, buffer: BytesMut::new(), place, passed: None }
    }

    /// Starts on another stream, with the same buffer.
    pub fn restart(&mut self, place: Place) {
        self.buffer.clear();
        (self.place, self.passed) = (place, None);
    }

    /// The end of the last line taken.
    pub fn place(&self) -> Place {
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

    /// The whole lines read so far. With `is_end`, what follows the last newline is one too.
    pub fn take(&mut self, is_end: bool) -> Lines {
        let mut refused = Vec::new();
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
        let chunk = self.buffer.split_to(whole).freeze();
        let batch = self.frame(chunk, &mut refused);
        // One byte more may be the CR of a CRLF.
        if self.buffer.len() > self.rules.max_line.saturating_add(1) {
            self.passed = Some(self.place.after(&self.buffer, 0));
            self.buffer.clear();
        }
        Lines { batch, refused }
    }

    fn frame(&mut self, chunk: Bytes, refused: &mut Vec<(u64, Refusal)>) -> Batch {
        if self.is_clean(&chunk) {
            let batch = Batch::new(Layout::Lines, chunk, HeaderBuf::default());
            self.place = self.place.after(&batch.data, batch.events.into());
            return batch;
        }
        let rules = self.rules;
        let mut builder = BatchBuilder::with_capacity(chunk.len() + 1);
        let (mut start, mut number) = (0, self.place.lines);
        let unterminated = (!chunk.ends_with(b"\n")).then_some(chunk.len());
        for end in memchr_iter(b'\n', &chunk).chain(unterminated) {
            let mut line = &chunk[start..end];
            (start, number) = (end + 1, number + 1);
            if !rules.keep_cr {
                line = line.strip_suffix(b"\r").unwrap_or(line);
            }
            if number <= rules.skip_lines {
                continue;
            }
            if line.len() > rules.max_line {
                refused.push((number, Refusal::TooLong));
            } else if rules.refuse_replaced && memmem::find(line, REPLACEMENT_CHARACTER).is_some() {
                refused.push((number, Refusal::Undecodable));
            } else if !(rules.skip_blank_lines && line.trim_ascii_start().is_empty()) {
                builder.push_body(line);
            }
        }
        self.place = self.place.after(&chunk, number - self.place.lines);
        builder.finish(HeaderBuf::default())
    }

    fn is_clean(&self, chunk: &[u8]) -> bool {
        let rules = &self.rules;
        chunk.is_empty()
            || chunk.ends_with(b"\n")
                && self.place.lines >= rules.skip_lines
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
