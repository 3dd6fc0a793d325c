//! Finds where each CSV record ends, and passes on what the header row says about the others.

use std::collections::HashSet;
use std::sync::LazyLock;

use memchr::memchr;
use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::encoding::{Encoding, OnUndecodable};
use super::line_ends::{LineEnds, Span};
use crate::event::HeaderBuf;
use crate::fields::{BadQuote, CSV_COLUMNS, CSV_DELIMITER, Delimiter, Dialect};

/// The limit on the header row, which each cursor and each batch repeats.
pub const HEADER_ROW_BYTES_MAX: usize = 64 << 10;
/// The limit on a record's lines, and so on how far a stray quote can hold back the lines after it.
const RECORD_LINES_MAX: u64 = 1000;
pub const STRAY_QUOTE: &str = "a quote opens a value, and no quote ends it properly within 1000 \
    lines and `max_line`, or before the next whole row of a file with tabs; the lines after this one were read as records of their own";
pub const NO_HEADER_ROW: &str = "no_header_row";
pub const STARTS_WITH_VALUES: &str = "the file's first row has a number or a date, so it is taken \
    for data, and nothing names the columns; add a header row, or set csv.header = false, or set \
    csv.header = true if that row does name them";
pub const UNLIKE_EARLIER_NAMES: &str = "the file's first row is unlike the header row that the \
    log had before it was rotated, and may be either names or values; have the writer repeat \
    that header row, or set csv.header = false";

/// A number, an amount, a date or a time, but not a name such as `2fa` or the range `18-24`.
static VALUE: LazyLock<Regex> = LazyLock::new(|| {
    compile(r"^(?:[-+]?[$€£]?[0-9][0-9.,]*%?|[0-9]{4}-[0-9]{2}|[0-9]+(?:[-/.]\w+[-/.]|:)[0-9].*)$")
});
static YEAR: LazyLock<Regex> = LazyLock::new(|| compile("^(?:19|20)[0-9]{2}$"));
static DAY_OR_MONTH: LazyLock<Regex> =
    LazyLock::new(|| compile(r"^(?:[0-9]{4}-[0-9]{2}|[0-9]+[-/.]\w+[-/.][0-9]+)$"));

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table, such as {}")]
pub struct CsvOptions {
    /// What stands between columns.
    delimiter: Delimiter,
    /// Whether the first row of each file names its columns. By default it does, unless it has a
    /// number or a date.
    header: Option<bool>,
}

#[derive(Clone, Debug)]
pub struct Csv {
    pub dialect: Dialect,
    pub has_header: bool,
    /// Whether the config says that the first row has names, whatever they look like.
    pub trusts_first_row: bool,
}

/// Whole lines that are not yet decoded.
#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    pub bytes: &'a [u8],
    pub encoding: Encoding,
    pub ends: LineEnds,
    pub line_bytes_max: usize,
}

/// What a line turns out to begin.
pub enum Framed {
    Record(Span),
    /// The chunk ends within quotes.
    Open,
    /// The line's quote opens no value, so the line stands alone.
    Stray,
}

/// What the first row of a log's new generation turns out to hold.
pub enum FirstRow {
    Names,
    Values,
    Unclear,
}

/// The last of a run of lines that each leave a quoted value open. When the record that began the run
/// turns out to be a stray quote, the next record goes on from here, so no line is scanned again.
#[derive(Clone, Copy)]
pub struct OpenUntil {
    line: Span,
    /// The number of lines before `line` in the stream.
    lines_before: u64,
}

#[derive(PartialEq, Eq)]
enum LineStart {
    Plain,
    InQuotes,
}

impl From<CsvOptions> for Csv {
    fn from(options: CsvOptions) -> Self {
        let dialect = Dialect::new(&options.delimiter, Some(true), true);
        let has_header = options.header != Some(false);
        Self { dialect, has_header, trusts_first_row: options.header == Some(true) }
    }
}

impl Csv {
    /// Adds lines to `first` for as long as a value's quotes are open. `lines_before` counts the
    /// stream's lines before `first`, and `open_until` is kept between the calls for one chunk.
    pub fn frame(
        &self,
        chunk: Chunk<'_>,
        first: Span,
        lines_before: u64,
        open_until: &mut Option<OpenUntil>,
    ) -> Framed {
        let fits = |span: Span| {
            chunk.ends.without_cr(&chunk.bytes[span.start..span.end]).len() <= chunk.line_bytes_max
        };
        if !fits(first)
            || self.bad_quote(chunk, first, LineStart::Plain) != Some(BadQuote::Unclosed)
        {
            return Framed::Record(first);
        }
        let mut record = match *open_until {
            Some(open) if open.lines_before > lines_before => Span {
                start: first.start,
                lines: open.lines_before - lines_before + 1,
                ..open.line
            },
            _ => first,
        };
        while record.next < chunk.bytes.len() {
            let line = chunk.ends.line_at(chunk.bytes, record.next);
            record = Span { start: first.start, lines: record.lines + 1, ..line };
            if !fits(record) || record.lines > RECORD_LINES_MAX {
                return Framed::Stray;
            }
            match self.bad_quote(chunk, line, LineStart::InQuotes) {
                None if self.spans_whole_rows(chunk, record) => return Framed::Stray,
                None => return Framed::Record(record),
                Some(BadQuote::Unclosed) => {
                    *open_until =
                        Some(OpenUntil { line, lines_before: lines_before + record.lines - 1 });
                }
                // The quote that seemed to close the value opens another, or is plain text.
                Some(BadQuote::TextAfter) => return Framed::Stray,
            }
        }
        Framed::Open
    }

    /// Returns true if each line of a record of TSV has as many tabs as the record has delimiters.
    /// Many programs write TSV without quoting, and two stray quotes then seem to enclose rows. With
    /// any other delimiter, a quoted text could have that shape by chance.
    fn spans_whole_rows(&self, chunk: Chunk<'_>, record: Span) -> bool {
        if self.dialect.delimiter() != b"\t" {
            return false;
        }
        let raw = &chunk.bytes[record.start..record.end];
        let Some(text) = chunk.encoding.decode(raw, OnUndecodable::Replace) else { return false };
        let delimiters = self.dialect.split(&text).count().saturating_sub(1);
        let lines = text.split(|byte| matches!(byte, b'\n' | b'\r'));
        let mut lines = lines.filter(|line| !line.is_empty());
        delimiters > 0 && lines.all(|line| memchr::memchr_iter(b'\t', line).count() == delimiters)
    }

    fn bad_quote(&self, chunk: Chunk<'_>, line: Span, start: LineStart) -> Option<BadQuote> {
        let starts_in_quotes = start == LineStart::InQuotes;
        let raw = &chunk.bytes[line.start..line.end];
        if memchr(b'"', raw).is_none() {
            return starts_in_quotes.then_some(BadQuote::Unclosed);
        }
        let text = chunk.encoding.decode(raw, OnUndecodable::Replace)?;
        self.dialect.bad_quote(&text, starts_in_quotes)
    }

    /// Returns true if the row cannot be a header row, because it has a number, a date or a time.
    /// A table with a column for each year or day is the exception: its row has names, and then
    /// only years or only dates.
    pub fn holds_values(&self, row: &[u8]) -> bool {
        let cells = self.dialect.split(row).map_while(Result::ok);
        let cells: Vec<_> = cells.filter(|cell| !cell.is_empty()).collect();
        let Some(first_value) = cells.iter().position(|cell| VALUE.is_match(cell)) else {
            return false;
        };
        let periods = &cells[first_value..];
        let are_all = |form: &Regex, least: usize| {
            periods.len() >= least && periods.iter().all(|cell| form.is_match(cell))
        };
        first_value == 0 || !(are_all(&YEAR, 2) || are_all(&DAY_OR_MONTH, 3))
    }

    /// Tells a header row from a row of data, by comparing it with the `earlier` header row. A
    /// program whose log is truncated under it writes no header row again, but a program that
    /// starts a new file may give it other columns.
    pub fn classify_first_row(&self, row: &[u8], earlier: &[u8]) -> FirstRow {
        let cells_of = |row: &[u8]| -> Vec<Vec<u8>> {
            let cells = self.dialect.split(row).map_while(Result::ok);
            cells.map(|cell| cell.to_ascii_lowercase()).collect()
        };
        let names = cells_of(earlier);
        let cells = cells_of(row);
        let known: HashSet<_> = names.iter().collect();
        let (shared, new): (Vec<_>, Vec<_>) =
            cells.iter().filter(|cell| !cell.is_empty()).partition(|cell| known.contains(cell));
        let has_number =
            new.iter().any(|cell| matches!(cell[..], [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..]));
        let is_as_wide = cells.len() == names.len();
        if shared.len() > new.len() || (!has_number && (shared.len() == new.len() || !is_as_wide)) {
            FirstRow::Names
        } else if has_number && is_as_wide {
            FirstRow::Values
        } else {
            FirstRow::Unclear
        }
    }

    /// Returns the headers by which interceptors and sinks know the columns.
    pub fn headers(&self, header_row: Option<&str>) -> HeaderBuf {
        let mut headers = HeaderBuf::default();
        headers.push_new(CSV_DELIMITER, self.dialect.delimiter());
        if self.has_header
            && let Some(row) = header_row
        {
            headers.push_new(CSV_COLUMNS, row.as_bytes());
        }
        headers
    }
}

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Returns the record with an LF for each line break within it.
pub fn with_lf_breaks(record: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(record.len());
    for (at, &byte) in record.iter().enumerate() {
        match byte {
            b'\r' if record.get(at + 1) == Some(&b'\n') => {}
            b'\r' => plain.push(b'\n'),
            _ => plain.push(byte),
        }
    }
    plain
}
