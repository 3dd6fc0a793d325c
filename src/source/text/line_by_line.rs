//! Makes the events of a chunk whose lines must each be examined, to decode, join, skip or number
//! them.

use std::borrow::Cow;

use super::csv::{
    Csv, FirstRow, Framed, HEADER_ROW_BYTES_MAX, NO_HEADER_ROW, STARTS_WITH_VALUES, STRAY_QUOTE,
    UNLIKE_EARLIER_NAMES, with_lf_breaks,
};
use super::line_ends::{Cut, Span};
use super::multiline::{Trace, Verdict};
use super::output::{Output, Start};
use super::rules::Refusal;
use super::state::TextState;
use super::w3c::W3cReader;
use crate::event::Batch;
use crate::fields::BAD_QUOTING;

/// One chunk on its way into a batch.
pub struct LineByLine<'a> {
    output: Output<'a>,
    state: &'a mut TextState,
    /// The event to which later lines may be added. `joined` has its text so far.
    open: Option<OpenEvent>,
    joined: Vec<u8>,
}

struct OpenEvent {
    start: Start,
    trace: Trace,
    /// The length of the text that certainly belongs to the event.
    sure_len: usize,
    /// The first of the lines that belong to the event only if a later line does.
    first_unsure: Option<Start>,
}

impl<'a> LineByLine<'a> {
    pub fn new(output: Output<'a>, state: &'a mut TextState) -> Self {
        Self { output, state, open: None, joined: Vec::new() }
    }

    /// Returns the events, and the start of what is left because later lines may belong to it.
    pub fn split(mut self, lines_before: u64, cut: Cut) -> (Batch, Start) {
        let rules = self.output.rules;
        let chunk = self.output.chunk;
        let mut start = Start { offset: 0, lines_before };
        let mut open_until = None;
        let mut w3c = if rules.is_w3c { Some(W3cReader::new(self.state)) } else { None };
        loop {
            if start.offset == chunk.bytes.len() {
                let unsure = if cut == Cut::Flowing { None } else { self.close_joined() };
                let Some(unsure) = unsure else { break };
                start = unsure;
            }
            let mut span = chunk.ends.line_at(chunk.bytes, start.offset);
            match (&rules.csv, &mut w3c) {
                _ if start.lines_before < rules.skip_lines => {}
                (None, None) => {
                    if let Some(unsure) = self.take_line(start, span) {
                        start = unsure;
                        continue;
                    }
                }
                (None, Some(w3c)) => {
                    let raw = self.raw(span);
                    w3c.take(start, raw, self.state, &mut self.output);
                }
                (Some(csv), _) => match csv.frame(chunk, span, start.lines_before, &mut open_until)
                {
                    Framed::Record(record) => {
                        span = record;
                        self.take_record(csv, start, span);
                    }
                    Framed::Open if cut != Cut::End => break,
                    Framed::Open | Framed::Stray => self.take_stray(start, span),
                },
            }
            start = Start { offset: span.next, lines_before: start.lines_before + span.lines };
        }
        (self.output.finish(), self.open.map_or(start, |open| open.start))
    }

    /// Takes one line. If the line ends an event that had lines in doubt, returns the first of
    /// those lines instead, from which the caller must go on.
    #[inline]
    fn take_line(&mut self, start: Start, span: Span) -> Option<Start> {
        let rules = self.output.rules;
        let raw = self.raw(span);
        let line = self.output.decode(raw);
        let mut verdict = None;
        if let (Some(open), Some(rule), Ok(line)) = (&mut self.open, &rules.multiline, &line)
            && span.end - open.start.offset <= self.output.chunk.line_bytes_max
            && *verdict.insert(rule.judge(&mut open.trace, line)) != Verdict::Starts
        {
            if !rules.leaves_out_of_event(line) {
                self.joined.push(b'\n');
                self.joined.extend_from_slice(line);
            }
            if verdict == Some(Verdict::Joins) {
                open.sure_len = self.joined.len();
                open.first_unsure = None;
            } else {
                open.first_unsure.get_or_insert(start);
            }
            return None;
        }
        if let Some(unsure) = self.close_joined() {
            return Some(unsure);
        }
        match line {
            Err(why) => self.output.reject_or_refuse(start, raw, why),
            Ok(line) if rules.skips(&line) => {}
            Ok(line) => {
                match rules.multiline.as_ref().and_then(|rule| rule.begin(&line, verdict)) {
                    None => self.output.emit(start, &line),
                    Some(trace) => {
                        self.joined.extend_from_slice(&line);
                        self.open = Some(OpenEvent {
                            start,
                            trace,
                            sure_len: line.len(),
                            first_unsure: None,
                        });
                    }
                }
            }
        }
        None
    }

    /// Emits the open event without its lines in doubt, and returns the first of those lines.
    #[inline]
    fn close_joined(&mut self) -> Option<Start> {
        let open = self.open.take()?;
        let text = &self.joined[..open.sure_len];
        match open.trace.fold_into_record(text) {
            None => self.output.emit(open.start, text),
            Some(record) => {
                self.state.folded_lines += memchr::memchr_iter(b'\n', text).count() as u64;
                self.output.emit(open.start, &record);
            }
        }
        self.joined.clear();
        open.first_unsure
    }

    fn take_record(&mut self, csv: &Csv, start: Start, span: Span) {
        let rules = self.output.rules;
        let raw = self.raw(span);
        let record: Cow<'_, [u8]> = match self.output.decode(raw) {
            Ok(record) if span.lines > 1 => with_lf_breaks(&record).into(),
            Ok(record) => record,
            Err(why) => {
                rules.miss_header_row(self.state);
                return self.output.reject_or_refuse(start, raw, why);
            }
        };
        if csv.dialect.is_empty_row(&record) {
            return;
        }
        if rules.awaits_header_row(self.state) {
            self.judge_first_row(csv, &record);
        }
        match &self.state.header_row {
            _ if !csv.has_header => self.output.emit(start, &record),
            Some(_) if self.state.starts_with_values && !csv.trusts_first_row => {
                self.output.reject(start, &record, NO_HEADER_ROW, STARTS_WITH_VALUES);
            }
            Some(_) if self.state.earlier_header_row.is_some() => {
                self.output.reject(start, &record, NO_HEADER_ROW, UNLIKE_EARLIER_NAMES);
            }
            // Exports that were joined into one file repeat the header row.
            Some(row) if *row.as_bytes() == *record => {}
            Some(_) => self.output.emit(start, &record),
            None if record.len() > HEADER_ROW_BYTES_MAX => {
                rules.miss_header_row(self.state);
                self.output.reject_or_refuse(start, raw, Refusal::HeaderRowTooLong);
            }
            None => self.state.header_row = Some(String::from_utf8_lossy(&record).into_owned()),
        }
    }

    /// Decides whether a file's first row is a header row. If it is, `header_row` stays unset.
    fn judge_first_row(&mut self, csv: &Csv, record: &[u8]) {
        let state = &mut *self.state;
        let Some(earlier) = &state.earlier_header_row else {
            if !csv.trusts_first_row && csv.holds_values(record) {
                state.header_row = Some(String::new());
                state.starts_with_values = true;
            }
            return;
        };
        match csv.classify_first_row(record, earlier.as_bytes()) {
            FirstRow::Names => state.earlier_header_row = None,
            FirstRow::Values => state.header_row = state.earlier_header_row.take(),
            FirstRow::Unclear => state.header_row = Some(String::new()),
        }
    }

    fn take_stray(&mut self, start: Start, span: Span) {
        self.output.rules.miss_header_row(self.state);
        let raw = self.raw(span);
        match self.output.decode(raw) {
            Ok(line) => self.output.reject(start, &line, BAD_QUOTING, STRAY_QUOTE),
            Err(why) => self.output.reject_or_refuse(start, raw, why),
        }
    }

    #[inline]
    fn raw(&self, span: Span) -> &'a [u8] {
        let chunk = self.output.chunk;
        let line = &chunk.bytes[span.start..span.end];
        if self.output.rules.keep_cr { line } else { chunk.ends.without_cr(line) }
    }
}
