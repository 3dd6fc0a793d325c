//! `columns`: keeps, reorders and rewrites the columns of a delimited line.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Interceptor;
use super::rewrite::rewrite;
use crate::event::Batch;
use crate::fields::{
    Column, Delimiter, Dialect, MISSING_COLUMN, Reason, TimeFormat, TimeReader, Years,
    refuse_blank, scaled,
};
use crate::options::{Options, Problem, Section, Zone};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Columns {
    /// What stands between the columns that come in.
    delimiter: Delimiter,
    /// What to put between the columns that go out. Unless set, the same.
    output_delimiter: Option<Delimiter>,
    /// Read and write CSV's quotes. Unless set, true for a delimiter of one character.
    quoting: Option<bool>,
    /// Drop the spaces around a value that is not in quotes. True unless set.
    trim: Option<bool>,
    /// A line with another number of columns is rejected.
    count: Option<Column>,
    /// A line is rejected unless each of these columns holds a decimal number.
    numbers: Vec<Column>,
    /// The columns to write, in this order. Unless set, all.
    keep: Option<Vec<Column>>,
    /// A column to rewrite in another time format.
    time: Option<TimeColumn>,
    /// Each header to set, with the column to copy.
    headers: BTreeMap<String, Column>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TimeColumn {
    /// Its number in the line that comes in.
    column: Column,
    /// How it is written there.
    #[serde(default)]
    format: TimeFormat,
    /// How to write it.
    output_format: TimeFormat,
    /// The zone of times that show none.
    #[serde(default)]
    time_zone: Zone,
    /// The zone to write it in. Unless set, `time_zone`.
    output_time_zone: Option<Zone>,
    /// An earlier time is rejected.
    min_year: Option<i16>,
    /// A later time is rejected.
    max_year: Option<i16>,
    #[serde(skip)]
    reader: Option<TimeReader>,
}

impl Options for Columns {
    fn validate(&mut self, section: &Section<'_>) -> Result<(), Problem> {
        if self.keep.as_ref().is_some_and(Vec::is_empty) {
            return Err(section.problem("keep", "list a column, or leave `keep` out to keep all"));
        }
        if let Some(time) = &mut self.time {
            let years = Years::for_data(&time.format).overridden(time.min_year, time.max_year);
            let reader = TimeReader::new(&time.format, &time.time_zone.0, years, true);
            time.reader = Some(reader.map_err(|error| section.problem("time", error))?);
        }
        Ok(())
    }
}

impl TimeColumn {
    fn convert(&self, text: &[u8], now_ms: i64, out: &mut Vec<u8>) -> Result<(), Reason> {
        let Some(reader) = &self.reader else { return Ok(()) };
        let zone = self.output_time_zone.as_ref().unwrap_or(&self.time_zone);
        out.clear();
        self.output_format.write(out, reader.read(text, Some(now_ms))?, &zone.0)
    }
}

impl Interceptor for Columns {
    fn apply(&self, batch: Batch, now_ms: i64) -> Batch {
        let [input, output] = [None, self.output_delimiter.as_ref()].map(|delimiter| {
            Dialect::new(
                delimiter.unwrap_or(&self.delimiter),
                self.quoting,
                self.trim != Some(false),
            )
        });
        let time_index = self.time.as_ref().map(|time| time.column.index());
        let (mut fields, mut time_text) = (Vec::new(), Vec::new());
        rewrite(&batch, |event, edit| {
            refuse_blank(event.body)?;
            fields.clear();
            for field in input.split(event.body) {
                fields.push(field?);
            }
            if self.count.is_some_and(|last| last.index() + 1 != fields.len()) {
                return Err("column_count");
            }
            let original = |index: usize| fields.get(index).ok_or(MISSING_COLUMN);
            for column in &self.numbers {
                scaled(original(column.index())?.trim_ascii(), 0).ok_or("bad_number")?;
            }
            if let Some(time) = &self.time {
                time.convert(original(time.column.index())?, now_ms, &mut time_text)?;
            }
            let value = |index: usize| match Some(index) == time_index {
                true => Ok(&time_text[..]),
                false => original(index).map(|field| &**field),
            };
            for (name, column) in &self.headers {
                edit.set(name, value(column.index())?);
            }
            let body = edit.body();
            for place in 0..self.keep.as_ref().map_or(fields.len(), Vec::len) {
                if place > 0 {
                    body.extend_from_slice(output.delimiter());
                }
                output.write(
                    body,
                    value(self.keep.as_ref().map_or(place, |keep| keep[place].index()))?,
                )?;
            }
            Ok(())
        })
    }
}
