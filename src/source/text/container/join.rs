//! Joins pieces into lines, and lines into events, for stdout and stderr separately.
//!
//! The pieces of the two streams are interleaved. A batch ends only where no event has pieces on
//! both sides, so the cursor is all that a source must keep.

use std::borrow::Cow;

use super::piece::{Piece, STREAMS};
use crate::event::{Batch, BatchBuilder, Event, Fact, HeaderBuf, LineNumbers, TIMESTAMP};
use crate::source::text::csv::Chunk;
use crate::source::text::encoding::Encoding;
use crate::source::text::line_ends::Cut;
use crate::source::text::long_line::push_head;
use crate::source::text::multiline::{Trace, Verdict};
use crate::source::text::output::Start;
use crate::source::text::rules::{LineRules, Refusal};

/// How long an event waits for its next piece, by the log's own times. The limit keeps a quiet
/// stream from holding back a busy one.
const SEQUEL_WITHIN_MS: i64 = 2000;
/// The most that is held back, in multiples of `max_line`. Docker's escapes can make a line six
/// times as long.
const HELD_LINES_MAX: usize = 8;
const NOT_A_PIECE: &str = "the line is neither CRI's nor Docker's; \
                           read other logs with a source that has no `container_logs`";

/// An event, or as much of it as has come.
struct Joined<'a> {
    start: Start,
    /// The offset after the event's last piece.
    end: usize,
    text: Cow<'a, [u8]>,
    /// The time of the event's first piece.
    time_ms: i64,
    /// The origin of the event's last piece.
    origin: Origin,
}

#[derive(Clone, Copy)]
enum Origin {
    Stream { stream: usize, last_ms: i64, ends_line: bool },
    Foreign,
    TooLong,
}

struct OpenEvent<'a> {
    joined: Joined<'a>,
    trace: Trace,
    /// The lines that belong to the event only if a later line does.
    unsure: Vec<Joined<'a>>,
    /// The length that the event would have with those lines.
    len: usize,
}

struct Joiner<'a> {
    rules: &'a LineRules,
    /// For each stream, the line that lacks its end.
    lines: [Option<Joined<'a>>; 2],
    /// For each stream, the event to which `multiline` may add lines.
    events: [Option<OpenEvent<'a>>; 2],
    done: Vec<Joined<'a>>,
}

/// Returns the events, and the start of what is left because later pieces may belong to it. The
/// chunk starts at `offset` in its file, after `lines_before` lines.
pub fn split(
    rules: &LineRules,
    chunk: Chunk<'_>,
    offset: u64,
    lines_before: u64,
    cut: Cut,
    refused: &mut Vec<(u64, Refusal)>,
) -> (Batch, Start) {
    let mut joiner = Joiner { rules, lines: [None, None], events: [None, None], done: Vec::new() };
    let mut start = Start { offset: 0, lines_before };
    while start.offset < chunk.bytes.len() {
        let span = chunk.ends.line_at(chunk.bytes, start.offset);
        joiner.take(start, span.next, &chunk.bytes[span.start..span.end]);
        start = Start { offset: span.next, lines_before: start.lines_before + 1 };
    }
    if cut != Cut::Flowing {
        (0..2).for_each(|stream| joiner.close_event(stream));
    }
    let mut left = joiner.first_unfinished(start);
    // Once the log has paused, an unfinished line must not keep whole lines from being sent.
    let holds_others = joiner.done.iter().any(|event| event.start.offset >= left.offset);
    let is_given_up = cut == Cut::End || (cut == Cut::Paused && holds_others);
    if is_given_up || start.offset - left.offset > HELD_LINES_MAX * rules.max_line {
        for stream in 0..2 {
            joiner.close_line(stream);
            joiner.close_event(stream);
        }
        left = start;
    }
    joiner.done.retain(|event| event.start.offset < left.offset);
    joiner.done.sort_by_key(|event| event.start.offset);
    (joiner.into_batch(offset, refused), left)
}

impl Joined<'_> {
    fn append(&mut self, between: &[u8], next: &Joined<'_>) {
        self.text.to_mut().extend_from_slice(between);
        self.text.to_mut().extend_from_slice(&next.text);
        self.end = next.end;
        self.origin = next.origin;
    }

    fn is_stale_at(&self, now_ms: i64) -> bool {
        matches!(self.origin, Origin::Stream { last_ms, .. } if now_ms - last_ms > SEQUEL_WITHIN_MS)
    }
}

impl<'a> Joiner<'a> {
    fn take(&mut self, start: Start, end: usize, raw: &'a [u8]) {
        let max_line = self.rules.max_line;
        let piece = if raw.len() <= max_line { Piece::parse(raw) } else { None };
        let Some(piece) = piece else {
            let origin = if raw.len() > max_line { Origin::TooLong } else { Origin::Foreign };
            let is_blank = raw.trim_ascii().is_empty();
            if !is_blank {
                self.done.push(Joined { start, end, text: raw.into(), time_ms: 0, origin });
            }
            return;
        };
        let Piece { time_ms, stream, text, ends_line } = piece;
        let other = 1 - stream;
        let open =
            self.events[other].as_ref().map(|open| open.unsure.last().unwrap_or(&open.joined));
        let last_of_other = self.lines[other].as_ref().or(open);
        if last_of_other.is_some_and(|joined| joined.is_stale_at(time_ms)) {
            self.close_line(other);
            self.close_event(other);
        }
        if self.lines[stream].as_ref().is_some_and(|line| line.text.len() + text.len() > max_line) {
            self.close_line(stream);
            self.close_event(stream);
        }
        let origin = Origin::Stream { stream, last_ms: time_ms, ends_line };
        let piece = Joined { start, end, text, time_ms, origin };
        match &mut self.lines[stream] {
            Some(line) => line.append(b"", &piece),
            none => *none = Some(piece),
        }
        if ends_line {
            self.close_line(stream);
        }
    }

    fn close_line(&mut self, stream: usize) {
        let Some(mut line) = self.lines[stream].take() else { return };
        let rules = self.rules;
        let is_whole = matches!(line.origin, Origin::Stream { ends_line: true, .. });
        if is_whole && !rules.keep_cr && line.text.ends_with(b"\r") {
            line.text.to_mut().pop();
        }
        self.add_line(stream, line);
    }

    /// Adds a whole line to the stream's open event, or begins an event with it.
    fn add_line(&mut self, stream: usize, line: Joined<'a>) {
        let rules = self.rules;
        if rules.leaves_out_of_event(&line.text) {
            return;
        }
        // When an event ends, its lines in doubt may open another, which this line may continue.
        while let (Some(open), Some(rule)) = (&mut self.events[stream], &rules.multiline) {
            open.len += 1 + line.text.len();
            let fits = open.len <= rules.max_line;
            match if fits { rule.judge(&mut open.trace, &line.text) } else { Verdict::Starts } {
                Verdict::Starts => self.end_event(stream),
                Verdict::Unsure => return open.unsure.push(line),
                Verdict::Joins => {
                    for next in open.unsure.drain(..).chain([line]) {
                        open.joined.append(b"\n", &next);
                    }
                    return;
                }
            }
        }
        if rules.skips(&line.text) {
            return;
        }
        match rules.multiline.as_ref().and_then(|rule| rule.begin(&line.text, None)) {
            None => self.done.push(line),
            Some(trace) => {
                let len = line.text.len();
                self.events[stream] =
                    Some(OpenEvent { joined: line, trace, unsure: Vec::new(), len });
            }
        }
    }

    /// Ends the stream's open event, and judges its lines in doubt anew.
    fn end_event(&mut self, stream: usize) {
        let Some(OpenEvent { mut joined, trace, unsure, .. }) = self.events[stream].take() else {
            return;
        };
        if let Some(record) = trace.fold_into_record(&joined.text) {
            joined.text = record.into();
        }
        self.done.push(joined);
        for line in unsure {
            self.add_line(stream, line);
        }
    }

    /// Ends events until the stream has none open.
    fn close_event(&mut self, stream: usize) {
        while self.events[stream].is_some() {
            self.end_event(stream);
        }
    }

    /// Returns the last point up to `end` that lies before everything open, and within no event.
    fn first_unfinished(&mut self, end: Start) -> Start {
        let events = self.events.iter().flatten().map(|open| &open.joined);
        let open = self.lines.iter().flatten().chain(events).map(|joined| joined.start);
        let first = open.min_by_key(|start| start.offset).unwrap_or(end);
        self.done.sort_by_key(|event| event.start.offset);
        self.done.iter().rev().fold(first, |point, event| {
            if (event.start.offset..event.end).contains(&point.offset) {
                event.start
            } else {
                point
            }
        })
    }

    fn into_batch(self, offset: u64, refused: &mut Vec<(u64, Refusal)>) -> Batch {
        let mut out = BatchBuilder::default();
        let mut own = HeaderBuf::default();
        let mut lines = LineNumbers::default();
        let mut number = itoa::Buffer::new();
        for Joined { start, text, time_ms, origin, .. } in &self.done {
            let line = start.lines_before + 1;
            own.clear();
            match *origin {
                Origin::Stream { stream, ends_line, .. } => {
                    own.push_new(TIMESTAMP, number.format(*time_ms).as_bytes());
                    own.push_new("stream", STREAMS[stream].as_bytes());
                    if !ends_line {
                        own.push_new("partial", b"true");
                    }
                }
                Origin::Foreign => {}
                Origin::TooLong => {
                    refused.push((line, Refusal::TooLong));
                    if !self.rules.keeps_long_lines {
                        continue;
                    }
                }
            }
            self.rules.set_position_headers(&mut own, offset + start.offset as u64, line);
            lines.push(line);
            let event = Event { body: text, own: own.view(), ..Event::default() };
            match origin {
                Origin::Foreign => out.push_rejected(event, "not_container_log", NOT_A_PIECE),
                Origin::TooLong => {
                    push_head(&text[..self.rules.max_line], Encoding::Binary, &own, &mut out)
                }
                Origin::Stream { .. } => out.push(event),
            }
        }
        let mut common = HeaderBuf::default();
        if lines.range().is_some() {
            common.set_fact(Fact::Lines, &lines.text());
        }
        out.finish(common)
    }
}
