//! `columns`: keeps, reorders and rewrites the columns of a delimited line.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::rewrite::rewrite;
use super::{Interceptor, Pass, TryAgain};
use crate::event::Batch;
use crate::fields::{
    Column, Delimiter, Dialect, MISSING_COLUMN, Reason, TimeFormat, TimeReader, Years,
    refuse_blank, scaled,
};
use crate::options::{Options, Problem, Section, Zone};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ColumnsOptions {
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
    time: Option<TimeColumnOptions>,
    /// Each header to set, with the column to copy.
    headers: BTreeMap<String, Column>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TimeColumnOptions {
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
}

#[derive(Clone)]
pub struct Columns {
    input: Dialect,
    output: Dialect,
    count: Option<Column>,
    numbers: Vec<Column>,
    keep: Option<Vec<Column>>,
    time: Option<TimeColumn>,
    headers: BTreeMap<String, Column>,
}

#[derive(Clone)]
struct TimeColumn {
    column: Column,
    reader: TimeReader,
    output_format: TimeFormat,
    output_zone: Zone,
}

impl Options for ColumnsOptions {
    type Resolved = Columns;

    fn resolve(self, section: &Section<'_>) -> Result<Columns, Problem> {
        if self.keep.as_ref().is_some_and(Vec::is_empty) {
            return Err(section.problem("keep", "list a column, or leave `keep` out to keep all"));
        }
        let dialect = |delimiter| Dialect::new(delimiter, self.quoting, self.trim != Some(false));
        Ok(Columns {
            input: dialect(&self.delimiter),
            output: dialect(self.output_delimiter.as_ref().unwrap_or(&self.delimiter)),
            count: self.count,
            numbers: self.numbers,
            keep: self.keep,
            time: section.nested(self.time)?,
            headers: self.headers,
        })
    }
}

impl Options for TimeColumnOptions {
    type Resolved = TimeColumn;

    fn resolve(self, section: &Section<'_>) -> Result<TimeColumn, Problem> {
        let years = Years::for_data(&self.format).overridden(self.min_year, self.max_year);
        let reader = TimeReader::new(&self.format, &self.time_zone.0, years, true);
        Ok(TimeColumn {
            column: self.column,
            reader: reader.map_err(|error| section.problem("time", error))?,
            output_format: self.output_format,
            output_zone: self.output_time_zone.unwrap_or(self.time_zone),
        })
    }
}

impl TimeColumn {
    fn convert(&self, text: &[u8], now_ms: i64, out: &mut Vec<u8>) -> Result<(), Reason> {
        out.clear();
        self.output_format.write(out, self.reader.read(text, Some(now_ms))?, &self.output_zone.0)
    }
}

impl Interceptor for Columns {
    fn apply(&mut self, batch: Batch, pass: &mut Pass) -> Result<Batch, TryAgain> {
        let Self { input, output, .. } = &*self;
        let time_index = self.time.as_ref().map(|time| time.column.index());
        let (mut fields, mut time_text) = (Vec::new(), Vec::new());
        Ok(rewrite(&batch, |event, edit| {
            refuse_blank(event.body)?;
            fields.clear();
            for field in input.split(event.body) {
                fields.push(field?);
            }
            if self.count.is_some_and(|last| last.index() + 1 != fields.len()) {
                return Err("column_count".into());
            }
            let original = |index: usize| fields.get(index).ok_or(MISSING_COLUMN);
            for column in &self.numbers {
                scaled(original(column.index())?.trim_ascii(), 0).ok_or("bad_number")?;
            }
            if let Some(time) = &self.time {
                time.convert(original(time.column.index())?, pass.now_ms, &mut time_text)?;
            }
            let value = |index: usize| match Some(index) == time_index {
                true => Ok(&time_text[..]),
                false => original(index).map(|field| &**field),
            };
            for (name, column) in &self.headers {
                edit.set(name, value(column.index())?);
            }
            let body = edit.body();
            for index in 0..self.keep.as_ref().map_or(fields.len(), Vec::len) {
                if index > 0 {
                    body.extend_from_slice(output.delimiter());
                }
                output.write(
                    body,
                    value(self.keep.as_ref().map_or(index, |keep| keep[index].index()))?,
                )?;
            }
            Ok(())
        }))
    }
}
