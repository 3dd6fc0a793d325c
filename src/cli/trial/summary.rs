//! What `try --summary` says about a whole sample. The field names are a public contract.

use std::fmt;

use serde::Serialize;

use super::report::{Outcome, Report, describe_outcome};
use super::rows::TableSummary;
use crate::admin::shown::printable;
use crate::cli::summary::{count, describe_rest_keys};

/// The text shows this many characters of an example's body.
const BODY_CHARS_SHOWN: usize = 200;
/// A longer name or type does not widen its column of the text.
const PADDED_CHARS_MAX: usize = 40;

#[derive(Default, Serialize)]
pub struct Summary {
    published: u64,
    filtered: u64,
    pub rejected: u64,
    /// The groups are in the order of `Outcome`, and then of their first events.
    outcomes: Vec<Group>,
    pub tables: Vec<TableSummary>,
}

/// The events that have the same outcome, at the same step and for the same reason.
#[derive(Serialize)]
struct Group {
    outcome: Outcome,
    step: Option<String>,
    reason: Option<String>,
    events: u64,
    example: Example,
}

#[derive(Serialize)]
struct Example {
    line: u64,
    detail: Option<String>,
    body: Option<String>,
}

impl Summary {
    pub fn count(&mut self, report: &Report) {
        let Report { line, outcome, step, rejected, event, .. } = report;
        match outcome {
            Outcome::Published => self.published += 1,
            Outcome::Filtered => self.filtered += 1,
            Outcome::Rejected => self.rejected += 1,
        }
        let reason = rejected.as_ref().map(|why| why.reason.clone());
        let mut groups = self.outcomes.iter_mut();
        if let Some(group) = groups.find(|group| group.step == *step && group.reason == reason) {
            group.events += 1;
            return;
        }
        let example = Example {
            line: *line,
            detail: rejected.as_ref().map(|why| why.detail.clone()),
            body: event.as_ref().map(|event| event.body.clone()),
        };
        let step = step.clone();
        self.outcomes.push(Group { outcome: *outcome, step, reason, events: 1, example });
        self.outcomes.sort_by_key(|group| group.outcome);
    }

    pub fn totals(&self) -> String {
        let Self { published, filtered, rejected, .. } = self;
        format!("{published} published, {filtered} filtered, {rejected} rejected")
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.outcomes.iter().try_for_each(|group| group.fmt(f))?;
        self.tables.iter().try_for_each(|table| write_table(table, f))
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Example { line, detail, body } = &self.example;
        let outcome = describe_outcome(self.step.as_deref(), self.reason.as_ref());
        let mut heading = format!("{} {outcome}, such as line {line}", self.events);
        if let Some(detail) = detail.as_ref().filter(|detail| !detail.is_empty()) {
            heading += &format!(": {detail}");
        }
        writeln!(f, "{}", printable(&heading))?;
        let Some(body) = body else { return Ok(()) };
        let start: String = body.chars().take(BODY_CHARS_SHOWN).collect();
        writeln!(f, "  {}{}", printable(&start), if start == *body { "" } else { "…" })
    }
}

fn write_table(table: &TableSummary, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    writeln!(f, "\nsink {}: {}", table.sink, count(table.rows, "row"))?;
    let mut lines = vec![["column", "type", "nulls"].map(str::to_owned)];
    for column in &table.columns {
        let percent = 100.0 * column.nulls as f64 / table.rows as f64;
        let nulls = format!("{} ({percent:.1}%)", column.nulls);
        lines.push([printable(&column.name), printable(&column.kind), nulls]);
    }
    let [name_width, type_width] = [0, 1].map(|index| {
        let widths = lines.iter().map(|line| line[index].chars().count());
        widths.filter(|width| *width <= PADDED_CHARS_MAX).max().unwrap_or(0)
    });
    for [name, kind, nulls] in &lines {
        writeln!(f, "  {name:<name_width$}  {kind:<type_width$}  {nulls}")?;
    }
    describe_rest_keys(&table.rest_keys).iter().try_for_each(|key| writeln!(f, "  in _rest: {key}"))
}
