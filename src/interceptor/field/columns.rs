//! `columns`: keeps, reorders and rewrites the columns of a delimited line.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::event::Event;
use crate::fields::{
    ByHeading, CSV_COLUMNS, CSV_DELIMITER, ColumnKey, DefaultDate, Delimiter, Dialect,
    DialectOptions, Heading, Locale, Rejection, Separators, Shape, TimeFormat, TimeFormats,
    TimeReader, TimeRules, refuse_blank, scaled,
};
use crate::interceptor::chain::editor::{Change, Edit, Editor};
use crate::interceptor::chain::effect::{Effect, Hiding};
use crate::interceptor::chain::links::{CopiedHeader, Summary};
use crate::interceptor::select::subject::Subject;
use crate::options::{Options, Problem, Section, Zone};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ColumnsOptions {
    /// The header to read and rewrite instead of the body.
    header: Option<String>,
    /// The delimiter of the columns that come in. The default is that of the source's `csv`, or
    /// else a comma.
    delimiter: Option<Delimiter>,
    /// The delimiter of the columns that go out. The default is `delimiter`.
    output_delimiter: Option<Delimiter>,
    /// Whether to read and write CSV's quotes. The default is true for a delimiter of one
    /// character.
    quoting: Option<bool>,
    /// Whether to drop the spaces around a value that is not in quotes. The default is true.
    trim: Option<bool>,
    /// The number of columns that a line must have. Any other line is rejected.
    count: Option<NonZeroU32>,
    /// A line is rejected unless each of these columns holds a decimal number.
    numbers: Vec<ColumnKey>,
    /// The decimal separator in `numbers`, which is "." or ",". The numbers are written out with a
    /// point.
    decimal_separator: Option<char>,
    /// The thousands separator in `numbers`. The numbers are written out without it.
    thousands_separator: Option<char>,
    /// The columns to write, in this order. The default is all of them.
    keep: Option<Vec<ColumnKey>>,
    /// A column to rewrite in another time format.
    time: Option<TimeColumnOptions>,
    /// Each header to set, with the column to copy.
    headers: BTreeMap<String, ColumnKey>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TimeColumnOptions {
    /// The column's number or name in the line that comes in.
    column: ColumnKey,
    /// The format of the time that comes in. Of several formats, the first that fits is used.
    #[serde(default)]
    format: TimeFormats,
    /// The format to write the time in.
    output_format: TimeFormat,
    /// The zone of times that show none.
    #[serde(default)]
    time_zone: Zone,
    /// The zone to write the time in. The default is `time_zone`.
    output_time_zone: Option<Zone>,
    /// The language of the names of months and days, such as "de".
    locale: Option<Locale>,
    /// The year or date of times that show none, or "%{name}" for a header that holds it.
    default_date: Option<DefaultDate>,
    /// The earliest year that is accepted. An earlier time is rejected.
    min_year: Option<i16>,
    /// The latest year that is accepted. A later time is rejected.
    max_year: Option<i16>,
}

#[derive(Clone)]
pub struct Columns {
    subject: Subject,
    input: DialectOptions,
    output: DialectOptions,
    count: Option<usize>,
    numbers: Vec<ColumnKey>,
    separators: Option<Separators>,
    keep: Option<Vec<ColumnKey>>,
    time: Option<TimeColumn>,
    headers: BTreeMap<String, ColumnKey>,
}

#[derive(Clone)]
struct TimeColumn {
    column: ColumnKey,
    reader: TimeReader,
    output_format: TimeFormat,
    output_zone: Zone,
}

/// The indices of the configured columns, for the lines under one heading.
struct Plan {
    shape: Shape,
    output: Dialect,
    numbers: Vec<usize>,
    keep: Option<Vec<usize>>,
    time: Option<usize>,
    headers: Vec<usize>,
    /// The headers that describe the outgoing line, where they differ from those of the incoming
    /// line.
    new_heading: Vec<(&'static str, Vec<u8>)>,
}

impl Options for ColumnsOptions {
    type Resolved = Columns;

    fn resolve(self, section: &Section<'_>) -> Result<Columns, Problem> {
        if self.keep.as_ref().is_some_and(Vec::is_empty) {
            return Err(section.problem("keep", "list a column, or leave `keep` out to keep all"));
        }
        let separators = Separators::new(self.decimal_separator, self.thousands_separator)
            .map_err(|error| section.problem("", error))?;
        if separators.is_some() && self.numbers.is_empty() {
            return Err(section.problem("", "the separators apply to the columns in `numbers`"));
        }
        let quoting = self.quoting;
        let is_trimming = self.trim != Some(false);
        let dialect = |delimiter| DialectOptions { delimiter, quoting, is_trimming };
        Ok(Columns {
            subject: self.header.map_or(Subject::Body, Subject::Header),
            input: dialect(self.delimiter.clone()),
            output: dialect(self.output_delimiter.or(self.delimiter)),
            count: self.count.map(|count| count.get() as usize),
            numbers: self.numbers,
            separators,
            keep: self.keep,
            time: section.nested(self.time)?,
            headers: self.headers,
        })
    }
}

impl Options for TimeColumnOptions {
    type Resolved = TimeColumn;

    fn resolve(self, section: &Section<'_>) -> Result<TimeColumn, Problem> {
        let reader = TimeReader::new(TimeRules {
            formats: self.format,
            zone: self.time_zone.0.clone(),
            locale: self.locale,
            default_date: self.default_date,
            min_year: self.min_year,
            max_year: self.max_year,
            is_data: true,
            has_clock: true,
        });
        Ok(TimeColumn {
            column: self.column,
            reader: reader.map_err(|error| section.problem("time", error))?,
            output_format: self.output_format,
            output_zone: self.output_time_zone.unwrap_or(self.time_zone),
        })
    }
}

impl TimeColumn {
    /// Returns whether two days of a month, or one day of two years, are written alike, as when a
    /// date of birth becomes a year.
    fn drops_part_of_the_date(&self) -> bool {
        const DAY_MICROS: i64 = 86_400_000_000;
        let [one, next_day, next_year] = [10, 11, 10 + 365].map(|day| {
            let mut text = Vec::new();
            self.output_format
                .write(&mut text, day * DAY_MICROS, &self.output_zone.0)
                .ok()
                .map(|()| text)
        });
        (one == next_day) || (one == next_year)
    }

    fn convert(
        &self,
        event: &Event<'_>,
        text: &[u8],
        now_ms: i64,
        out: &mut Vec<u8>,
    ) -> Result<(), Rejection> {
        out.clear();
        let micros = self.reader.read_in(event, text, now_ms)?;
        (self.output_format.write(out, micros, &self.output_zone.0))
            .map_err(|why| Rejection::of_value(why, text, "cannot be written in `output_format`"))
    }
}

impl Columns {
    fn plan(&self, heading: &Heading) -> Result<Plan, Rejection> {
        let shape = Shape::new(&self.input, heading);
        let output = self.output.dialect(heading);
        let index = |key: &ColumnKey| shape.index(key);
        let indexes = |keys: &Vec<ColumnKey>| keys.iter().map(index).collect::<Result<Vec<_>, _>>();
        let keep = self.keep.as_ref().map(indexes).transpose()?;
        let mut new_heading = Vec::new();
        if heading.delimiter.as_ref().is_some_and(|delimiter| delimiter != output.delimiter()) {
            new_heading.push((CSV_DELIMITER, output.delimiter().to_vec()));
        }
        if let Some(names) = shape.names()
            && (keep.is_some() || !new_heading.is_empty())
        {
            let kept = keep.clone().unwrap_or_else(|| (0..names.len()).collect());
            let name = |index: usize| Ok(names.get(index).map_or(&b""[..], String::as_bytes));
            let mut row = Vec::new();
            output.join(&mut row, kept.into_iter().map(name))?;
            new_heading.push((CSV_COLUMNS, row));
        }
        let mut numbers = indexes(&self.numbers)?;
        // Each number is converted only once. A second time, its new point would be taken for a
        // separator of the input.
        numbers.sort_unstable();
        numbers.dedup();
        let time = self.time.as_ref().map(|time| index(&time.column)).transpose()?;
        let headers = self.headers.values().map(index).collect::<Result<_, _>>()?;
        Ok(Plan { shape, output, numbers, keep, time, headers, new_heading })
    }

    /// Fills `fields` with the line's values, and converts its numbers to a plain form with a
    /// point.
    #[inline]
    fn read<'a>(
        &self,
        plan: &Plan,
        line: &'a [u8],
        fields: &mut Vec<Cow<'a, [u8]>>,
    ) -> Result<(), Rejection> {
        for field in plan.shape.dialect.split(line) {
            fields.push(field?);
        }
        match self.count {
            Some(count) if count != fields.len() => {
                return Err(Shape::wrong_width(fields.len(), count, "`count` is"));
            }
            _ => plan.shape.check_width(fields.len())?,
        }
        for &index in &plan.numbers {
            let field = fields.get_mut(index).ok_or_else(|| plan.shape.too_short(line, index))?;
            let is_number = |text: &[u8]| scaled(text.trim_ascii(), 0).is_some();
            match self.separators.map(|separators| separators.plain(field)) {
                None if is_number(field) => {}
                Some(Some(plain)) if is_number(&plain) => *field = plain.into(),
                _ => {
                    let why = Rejection::of_value("bad_number", field, "is not a decimal number");
                    let hint = Separators::hint(field, self.separators);
                    return Err(why.within(plan.shape.label(index)).with_hint(hint));
                }
            }
        }
        Ok(())
    }

    /// Writes the outgoing line and the headers. `time_text` replaces the time's column.
    #[inline]
    fn write(
        &self,
        plan: &Plan,
        line: &[u8],
        fields: &[Cow<'_, [u8]>],
        time_text: &[u8],
        edit: &mut Edit,
    ) -> Result<(), Rejection> {
        let value = |index: usize| match fields.get(index) {
            Some(_) if Some(index) == plan.time => Ok(time_text),
            Some(field) => Ok(&**field),
            None => Err(plan.shape.too_short(line, index)),
        };
        for (name, index) in self.headers.keys().zip(&plan.headers) {
            edit.set(name, value(*index)?);
        }
        for (name, text) in &plan.new_heading {
            edit.set(name, text);
        }
        let mut joined = Vec::new();
        let out = if self.subject == Subject::Body { edit.body() } else { &mut joined };
        match &plan.keep {
            Some(keep) => plan.output.join(out, keep.iter().copied().map(value))?,
            None => plan.output.join(out, (0..fields.len()).map(value))?,
        }
        if let Subject::Header(name) = &self.subject {
            edit.set(name, &joined);
        }
        Ok(())
    }
}

/// Empties a list so that its memory can hold values that borrow from another line. `collect`
/// reuses the allocation.
fn emptied<'a>(mut fields: Vec<Cow<'_, [u8]>>) -> Vec<Cow<'a, [u8]>> {
    fields.clear();
    fields.into_iter().map(|_| Cow::default()).collect()
}

impl Editor for Columns {
    fn effect(&self) -> Effect {
        let hides_time = self.time.as_ref().is_some_and(TimeColumn::drops_part_of_the_date);
        let hides = self.keep.is_some() || hides_time;
        let mut effect = Effect::setting(self.headers.keys());
        match &self.subject {
            Subject::Header(name) => effect = effect.hiding_headers([name]),
            _ if hides => {
                effect = Effect { hiding: Hiding::ByPosition, rewrites_body: true, ..effect }
            }
            _ => effect.rewrites_body = true,
        }
        // A line with a bad number or time can still lose the columns that are not kept.
        let unchecked = Self { numbers: Vec::new(), ..self.clone() };
        effect.fallbacks.push(Box::new(unchecked.clone()));
        if !hides_time {
            effect.fallbacks.push(Box::new(Self { time: None, ..unchecked }));
        }
        effect
    }

    fn summary(&self) -> Summary {
        let mut summary = Summary::default();
        for (header, column) in &self.headers {
            if let ColumnKey::Name(name) = column {
                let origin = name.clone();
                summary.copied_headers.push(CopiedHeader { header: header.clone(), origin });
            }
        }
        summary
    }

    fn begin(&self) -> Change<'_> {
        let mut plans = ByHeading::default();
        let mut spare = Vec::new();
        let mut time_text = Vec::new();
        Box::new(move |view, edit, pass| {
            let line = &*self.subject.require(view)?;
            let event = &view.event;
            // A file's header row and delimiter describe the bodies of its events, so they do not
            // apply when a header is being split.
            let described = if self.subject == Subject::Body { event } else { &Event::default() };
            let mut fields = emptied(std::mem::take(&mut spare));
            refuse_blank(line)?;
            let plan = plans.get(described, |heading| self.plan(heading));
            let plan = plan.as_ref().map_err(Rejection::clone)?;
            let explain = |why| plan.shape.explain(why, line);
            self.read(plan, line, &mut fields).map_err(explain)?;
            if let Some((time, index)) = self.time.as_ref().zip(plan.time) {
                let text = fields.get(index);
                let text = text.ok_or_else(|| explain(plan.shape.too_short(line, index)))?;
                time.convert(event, text, pass.now_ms, &mut time_text)
                    .map_err(|why| explain(why.within(plan.shape.label(index))))?;
            }
            self.write(plan, line, &fields, &time_text, edit).map_err(explain)?;
            spare = emptied(fields);
            Ok(())
        })
    }
}
