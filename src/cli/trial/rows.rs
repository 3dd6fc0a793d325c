//! Makes the rows of a sample. As in a run, each sink infers its columns from all of its events.

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;

use super::report::Report;
use crate::config::SinkConfig;
use crate::format::{Format, Kind};
use crate::telemetry::{RestKey, RestKeys};

/// The tables of the sinks that make rows of some of a sample's events.
pub struct SampleTables {
    tables: Vec<SampleTable>,
    now_ms: i64,
}

struct SampleTable {
    sink: String,
    format: Format,
    rows: u64,
    columns: Vec<ColumnSummary>,
    rest_keys: RestKeys,
}

/// What `--summary` says about one table. The field names are a public contract.
#[derive(Serialize)]
pub struct TableSummary {
    pub sink: String,
    pub rows: u64,
    pub columns: Vec<ColumnSummary>,
    pub rest_keys: Vec<RestKey>,
}

/// A column that is no struct, or such a member of a struct.
#[derive(Serialize)]
pub struct ColumnSummary {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub nulls: u64,
    /// The position of the column in a row.
    #[serde(skip)]
    column_index: usize,
    /// The names of the members that lead from the column to the value.
    #[serde(skip)]
    members: Vec<String>,
}

impl SampleTables {
    pub fn infer(sinks: &[SinkConfig], reports: &[Report], now_ms: i64) -> Result<Self> {
        let mut tables = Vec::new();
        for sink in sinks {
            let Some((format, limits)) = sink.options.row_format() else { continue };
            let name = &sink.id.name;
            let all = reports.iter().flat_map(|report| &report.sinks);
            let own = all.filter(|report| report.name == *name);
            let mut batches = own.filter_map(|report| report.row_input.as_ref()).peekable();
            if batches.peek().is_none() {
                continue;
            }
            let format = format.extended_for(batches.flat_map(|batch| batch.iter()), &limits);
            tables.push(SampleTable::new(name, format.with_context(|| format!("sink {name}"))?));
        }
        Ok(Self { tables, now_ms })
    }

    /// Gives the reports their rows, and counts those rows for `describe`.
    pub fn add_rows(&mut self, reports: &mut [Report]) -> Result<()> {
        for table in &mut self.tables {
            let all = reports.iter_mut().flat_map(|report| &mut report.sinks);
            let own = all.filter(|report| report.name == table.sink && report.row_input.is_some());
            let own: Vec<_> = own.collect();
            let batches = own.iter().filter_map(|report| report.row_input.as_ref());
            let (rows, rest_keys) = (table.format.preview_rows(batches, self.now_ms))
                .with_context(|| format!("sink {}", table.sink))?;
            table.rest_keys.merge(&rest_keys);
            for (report, row) in own.into_iter().zip(rows) {
                table.count(&row);
                report.row = Some(row);
            }
        }
        Ok(())
    }

    pub fn describe(self) -> Vec<TableSummary> {
        let describe = |SampleTable { sink, rows, columns, rest_keys, .. }| TableSummary {
            sink,
            rows,
            columns,
            rest_keys: rest_keys.list(),
        };
        self.tables.into_iter().map(describe).collect()
    }
}

impl SampleTable {
    fn new(sink: &str, format: Format) -> Self {
        let mut columns = Vec::new();
        for (index, (name, kind)) in format.kinds().enumerate() {
            list_columns(index, &[name], kind, &mut columns);
        }
        Self { sink: sink.to_owned(), format, rows: 0, columns, rest_keys: RestKeys::default() }
    }

    fn count(&mut self, row: &[(String, Value)]) {
        self.rows += 1;
        for column in &mut self.columns {
            let (_, whole) = &row[column.column_index];
            let value = column.members.iter().fold(whole, |value, member| &value[member]);
            column.nulls += u64::from(value.is_null());
        }
    }
}

/// Lists the column or member at `path`, or its members if it is a struct.
fn list_columns(column_index: usize, path: &[&str], kind: &Kind, list: &mut Vec<ColumnSummary>) {
    if let Kind::Struct(members) = kind {
        for (name, kind) in members {
            list_columns(column_index, &[path, &[name.as_str()]].concat(), kind, list);
        }
        return;
    }
    // The quotes tell the key `a.b` from the member `b` of a struct `a`.
    let shown = |name: &&str| if name.contains('.') { format!("{name:?}") } else { (*name).into() };
    list.push(ColumnSummary {
        name: path.iter().map(shown).collect::<Vec<_>>().join("."),
        kind: kind.to_string(),
        nulls: 0,
        column_index,
        members: path[1..].iter().map(|&member| member.to_owned()).collect(),
    });
}
