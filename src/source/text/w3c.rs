//! Turns the rows of a W3C extended log into JSON objects, by the latest `#Fields:` directive.
//!
//! The directive's names are kept where a CSV file's header row is, so they too last through a
//! restart and pass to the log's next generation.

use std::io::Write;

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::Offset;
use schemars::JsonSchema;
use serde::Deserialize;

use super::csv::{HEADER_ROW_BYTES_MAX, NO_HEADER_ROW};
use super::output::{Output, Start};
use super::state::TextState;
use crate::event::TIMESTAMP;
use crate::fields::document::push_quoted;
use crate::fields::{COLUMN_COUNT, Delimiter, Dialect, without_bom};

const NO_FIELDS: &str = "no `#Fields:` row of up to 64 KiB comes before this row; \
                         have the writer add one, or read the file with `csv`";
/// The fields that hold numbers, in the logs of IIS, CloudFront and proxies.
const NUMERIC_FIELDS: &[&str] = &[
    "bytes",
    "c-port",
    "cs-bytes",
    "s-port",
    "sc-bytes",
    "sc-content-len",
    "sc-range-end",
    "sc-range-start",
    "sc-status",
    "sc-substatus",
    "sc-win32-status",
    "time-taken",
    "time-to-first-byte",
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table, such as {}")]
pub struct W3cOptions {}

pub struct W3cReader {
    columns: Vec<Column>,
    /// The ways to split a row that has no tab.
    without_tabs: [Dialect; 2],
    with_tabs: [Dialect; 2],
    /// The object of the latest row, without its closing brace.
    object: Vec<u8>,
}

struct Column {
    /// The column's name as a JSON string, with the brace or comma before it and a colon after it.
    prefix: Vec<u8>,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Text,
    Number,
    Date,
    Time,
    /// The log has a field of its own with the name under which the row's time would be added.
    Timestamp,
}

/// The parts of a row's time, where the row has them.
#[derive(Default)]
struct RowTime {
    date: Option<Date>,
    time: Option<Time>,
}

impl W3cReader {
    pub fn new(state: &TextState) -> Self {
        let row = state.column_names().unwrap_or_default();
        // Exchange separates both names and values with commas.
        let has_commas = row.contains(',') && !row.contains([' ', '\t']);
        let names =
            row.split(|letter: char| letter.is_whitespace() || (has_commas && letter == ','));
        let columns = names.filter(|name| !name.is_empty()).enumerate().map(|(index, name)| {
            let mut prefix = vec![if index == 0 { b'{' } else { b',' }];
            push_quoted(&mut prefix, name.as_bytes());
            prefix.push(b':');
            Column { prefix, kind: Kind::of(name) }
        });
        Self {
            columns: columns.collect(),
            without_tabs: dialects(if has_commas { "," } else { " " }),
            with_tabs: dialects(if has_commas { "," } else { "\t" }),
            object: Vec::new(),
        }
    }

    /// Takes one line, which is a directive, a row or blank.
    pub fn take<'a>(
        &mut self,
        start: Start,
        raw: &'a [u8],
        state: &mut TextState,
        output: &mut Output<'a>,
    ) {
        output.own.clear();
        let line = match output.decode(raw) {
            Ok(line) => line,
            Err(why) => {
                // Earlier names must not be given to the rows below names that cannot be read.
                if directive(raw, "#Fields:").is_some() {
                    self.set_names(b"", state);
                }
                return output.reject_or_refuse(start, raw, why);
            }
        };
        let line = without_bom(&line);
        if let Some(names) = directive(line, "#Fields:") {
            self.set_names(names, state);
        } else if let Some(format) = directive(line, "#Time Format:") {
            state.has_local_times = format.eq_ignore_ascii_case(b"local");
        } else if !line.starts_with(b"#") && !line.trim_ascii().is_empty() {
            if state.header_row.is_none() {
                state.header_row = Some(state.earlier_header_row.take().unwrap_or_default());
            }
            self.take_row(start, line, state, output);
        }
    }

    fn set_names(&mut self, names: &[u8], state: &mut TextState) {
        let names = if names.len() <= HEADER_ROW_BYTES_MAX { names } else { &[] };
        state.header_row = Some(String::from_utf8_lossy(names).into_owned());
        state.earlier_header_row = None;
        *self = Self::new(state);
    }

    fn take_row(&mut self, start: Start, row: &[u8], state: &TextState, output: &mut Output<'_>) {
        if self.columns.is_empty() {
            return output.reject(start, row, NO_HEADER_ROW, NO_FIELDS);
        }
        let Self { columns, without_tabs, with_tabs, object } = self;
        let has_tab = memchr::memchr(b'\t', row).is_some();
        let dialects = if has_tab { &*with_tabs } else { &*without_tabs };
        let values = if has_tab { row } else { row.trim_ascii_end() };
        let written =
            dialects.iter().find_map(|dialect| write_values(columns, dialect, values, object));
        let Some(row_time) = written else {
            let found = dialects[1].split(values).count();
            let detail =
                format!("the row has {found} values, and `#Fields:` names {}", columns.len());
            return output.reject(start, row, COLUMN_COUNT, &detail);
        };
        if !state.has_local_times
            && let Some(time) = row_time.in_utc()
        {
            output.own.set(TIMESTAMP, itoa::Buffer::new().format(time.as_millisecond()).as_bytes());
            if columns.iter().all(|column| column.kind != Kind::Timestamp) {
                write!(object, r#","{TIMESTAMP}":"{time}""#).expect("a vector takes every write");
            }
        }
        object.push(b'}');
        output.emit(start, object);
    }
}

impl Kind {
    fn of(name: &str) -> Self {
        match name.to_ascii_lowercase().as_str() {
            "date" => Self::Date,
            "time" => Self::Time,
            TIMESTAMP => Self::Timestamp,
            name if NUMERIC_FIELDS.contains(&name) => Self::Number,
            _ => Self::Text,
        }
    }
}

impl RowTime {
    fn in_utc(&self) -> Option<Timestamp> {
        Offset::UTC.to_timestamp(self.date?.to_datetime(self.time?)).ok()
    }
}

/// Returns a dialect with quoting, as the standard has it, and then one without, because IIS writes
/// a client's quotes as they are.
fn dialects(delimiter: &str) -> [Dialect; 2] {
    let delimiter = Delimiter::try_from(delimiter.to_owned()).expect("the delimiter is valid");
    let is_trimming = false;
    [true, false].map(|quoting| Dialect::new(&delimiter, Some(quoting), is_trimming))
}

/// Returns the text after the directive with this `name`, if the line is that directive.
fn directive<'a>(line: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let (start, rest) = line.split_at_checked(name.len())?;
    start.eq_ignore_ascii_case(name.as_bytes()).then_some(rest.trim_ascii())
}

/// Writes the row into `object`. Returns `None` unless the row has one value for each column.
fn write_values(
    columns: &[Column],
    dialect: &Dialect,
    row: &[u8],
    object: &mut Vec<u8>,
) -> Option<RowTime> {
    object.clear();
    let mut row_time = RowTime::default();
    let mut values = dialect.split(row);
    for Column { prefix, kind } in columns {
        let value = values.next()?.ok()?;
        object.extend_from_slice(prefix);
        let text = || str::from_utf8(&value).unwrap_or_default();
        match kind {
            Kind::Date => row_time.date = text().parse().ok(),
            Kind::Time => row_time.time = text().parse().ok(),
            _ => {}
        }
        if *value == *b"-" {
            object.extend_from_slice(b"null");
        } else if *kind == Kind::Number
            && let Some(number) = as_json_number(&value)
        {
            object.extend_from_slice(number);
        } else {
            push_quoted(object, &value);
        }
    }
    values.next().is_none().then_some(row_time)
}

/// Returns a decimal number without the leading zeros that JSON forbids, as in the status `000`.
fn as_json_number(mut value: &[u8]) -> Option<&[u8]> {
    let is_digits = |part: &[u8]| !part.is_empty() && part.iter().all(u8::is_ascii_digit);
    while let [b'0', b'0'..=b'9', ..] = value {
        value = &value[1..];
    }
    value.splitn(2, |byte| *byte == b'.').all(is_digits).then_some(value)
}
