//! `event_time`: sets the `timestamp` header from a time in the event.

use schemars::JsonSchema;
use serde::Deserialize;

use super::locator::Locator;
use super::rewrite::rewrite;
use super::{Interceptor, Pass, TryAgain};
use crate::event::{Batch, TIMESTAMP};
use crate::fields::pattern::Pattern;
use crate::fields::{Column, Delimiter, Dialect, TimeFormat, TimeReader, Years};
use crate::options::{Options, Problem, Section, Zone};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EventTimeOptions {
    /// The column that holds the time.
    column: Option<Column>,
    /// What stands between columns.
    delimiter: Delimiter,
    /// Read CSV's quotes. Unless set, true for a delimiter of one character.
    quoting: Option<bool>,
    /// The JSON field that holds the time. A dot goes into an object.
    field: Option<String>,
    /// The time is this pattern's first group, or else its whole match.
    regex: Option<Pattern>,
    /// The header that holds the time.
    header: Option<String>,
    /// How the time is written.
    format: TimeFormat,
    /// The zone of times that show none.
    time_zone: Zone,
    /// An earlier time is rejected. 1980 unless set.
    min_year: Option<i16>,
    /// A later time is rejected. 2099 unless set.
    max_year: Option<i16>,
}

#[derive(Clone)]
pub struct EventTime {
    locator: Locator,
    reader: TimeReader,
}

impl Options for EventTimeOptions {
    type Resolved = EventTime;

    fn resolve(self, section: &Section<'_>) -> Result<EventTime, Problem> {
        let column = (Dialect::new(&self.delimiter, self.quoting, true), self.column);
        let locator = Locator::choose(section, column, &self.field, &self.regex, &self.header)?;
        let years = Years::PLAUSIBLE.overridden(self.min_year, self.max_year);
        let reader = TimeReader::new(&self.format, &self.time_zone.0, years, true)
            .map_err(|error| section.problem("", error))?;
        Ok(EventTime { locator, reader })
    }
}

impl Interceptor for EventTime {
    fn apply(&mut self, batch: Batch, pass: &mut Pass) -> Result<Batch, TryAgain> {
        let mut find = self.locator.finder();
        Ok(rewrite(&batch, |event, edit| {
            edit.set_time(TIMESTAMP, self.reader.read(&find(event)?, Some(pass.now_ms))?);
            Ok(())
        }))
    }
}
