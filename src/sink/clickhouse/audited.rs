//! Keeps the audit's records in a table beside the sink's, and compares them with the rows.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context as _, Result};
use serde::Deserialize;

use super::options::{ClickHouseSink, TableName};
use super::server::{Server, UNKNOWN_DATABASE, UNKNOWN_TABLE, code_of};
use super::table::Table;
use super::target::batch_id;
use crate::audit::{
    Contents, Inspection, Lake, ObjectFolders, OpenStore, Record, RecordStore, StoredBatch,
};
use crate::base::varint;
use crate::format::Format;
use crate::format::native::{BATCH_COLUMN, ROW_COLUMN};
use crate::part::Context;

/// The table `TABLE_audit`, which has a row for each record.
pub struct RecordTable {
    server: Server,
    name: TableName,
    origin: String,
}

struct TableContents {
    server: Server,
    name: TableName,
    /// The folder of the rejected events.
    folders: ObjectFolders,
}

/// What the table holds of one batch.
#[derive(Deserialize)]
struct Counts {
    batch_id: String,
    all_rows: u32,
    distinct_rows: u32,
}

impl ClickHouseSink {
    pub(super) fn open_lake(&self, context: &Context) -> Result<Lake> {
        let server = Server::new(self, context)?;
        let sink = self.object_sink(Format::default(), 0);
        let open_store: OpenStore = sink.store_opener(context, 0, &std::env::temp_dir()).into();
        let folders = sink.folders(open_store.clone());
        Ok(Lake {
            records: Box::new(RecordTable::new(server.clone(), self)),
            contents: Box::new(TableContents { server, name: self.table.clone(), folders }),
            ..sink.lake_in(&context.stats.name, open_store).context("it keeps no books")?
        })
    }
}

impl RecordTable {
    pub fn new(server: Server, sink: &ClickHouseSink) -> Self {
        let name = TableName { name: format!("{}_audit", sink.table.name), ..sink.table.clone() };
        Self { server, name, origin: sink.endpoint.origin() }
    }
}

impl RecordStore for RecordTable {
    fn location(&self) -> String {
        format!("{} at {}", self.name, self.origin)
    }

    /// A repeated record is a second row until the engine merges them, and `read` passes over it.
    fn put(&self, record: &Record) -> Result<()> {
        let table = self.name.in_sql();
        let mut row = record.written_ms.to_le_bytes().to_vec();
        varint::put_bytes(
            &mut row,
            format!("{}-{}", record.book.writer, record.sequence).as_bytes(),
        );
        varint::put_bytes(&mut row, &record.encode()?);
        let statement = format!("INSERT INTO {table} (written_ms, name, record) FORMAT RowBinary");
        match self.server.insert(&statement, row.clone(), &[]) {
            Err(error) if code_of(&error) == Some(UNKNOWN_TABLE) => {
                self.server.execute(&format!(
                    "CREATE TABLE IF NOT EXISTS {table} (written_ms Int64, name String, record \
                     String) ENGINE = ReplacingMergeTree ORDER BY (written_ms, name) SETTINGS \
                     fsync_after_insert = 1, fsync_part_directory = 1"
                ))?;
                self.server.insert(&statement, row, &[])
            }
            outcome => outcome,
        }
    }

    fn read(&self, Range { start, end }: Range<i64>) -> Result<Vec<Result<Record>>> {
        #[derive(Deserialize)]
        struct Row {
            name: String,
            record: String,
        }
        let query = format!(
            "SELECT name, record FROM {} WHERE written_ms >= {start} AND written_ms < {end} \
             LIMIT 1 BY written_ms, name",
            self.name.in_sql()
        );
        let rows = match self.server.select::<Row>(&query, &[]) {
            Err(error) if matches!(code_of(&error), Some(UNKNOWN_TABLE | UNKNOWN_DATABASE)) => {
                Vec::new()
            }
            rows => rows.with_context(|| format!("cannot read {}", self.location()))?,
        };
        let decode = |Row { name, record }| {
            let invalid = || format!("{name:?} in {} is not a valid record", self.name);
            Record::decode(record.as_bytes()).with_context(invalid)
        };
        Ok(rows.into_iter().map(decode).collect())
    }
}

impl Contents for TableContents {
    fn inspect(&self, inspection: &mut Inspection<'_>) -> Result<()> {
        self.folders.inspect_rejected(inspection)?;
        let mut batches = inspection.batches();
        batches.retain(|recorded| recorded.batch.rejected.is_none());
        let table = Table::load(&self.server, &self.name)?;
        let mut counts = match &table {
            None => BTreeMap::new(),
            Some(table) if table.has_row_ids() => {
                let numbers = || batches.iter().map(|recorded| recorded.batch.number);
                let of_span = numbers().min().unwrap_or(1)..=numbers().max().unwrap_or(0);
                let all = 1..=u64::MAX;
                self.count(if inspection.is_of_all_time() { all } else { of_span }, inspection)?
            }
            Some(_) => {
                let name = &self.name;
                inspection.add_note(format!("{name} has no {BATCH_COLUMN}, so no row is checked"));
                return Ok(());
            }
        };
        for recorded in batches {
            let StoredBatch { name, events, .. } = recorded.batch;
            let url = format!("{}/{name}", self.name);
            let found = id_of(recorded.batch).and_then(|id| counts.get(&id));
            let all = found.map_or(0, |counts| u64::from(counts.all_rows));
            let distinct = found.map_or(0, |counts| u64::from(counts.distinct_rows).min(*events));
            if all > distinct {
                let repeated = all - distinct;
                inspection.add_problem(format!("there twice: {repeated} rows of {url}"));
            }
            if distinct == *events {
                inspection.note_found(recorded);
            } else if table.as_ref().is_some_and(Table::replaces_rows) {
                inspection.counts().compacted += 1;
            } else if distinct == 0 || inspection.may_have_expired(recorded) {
                inspection.note_absent(recorded, url);
            } else {
                let lacking = events - distinct;
                inspection.add_problem(format!("missing: {lacking} of the {events} rows of {url}"));
            }
        }
        for id in inspection.known_batches().filter_map(id_of) {
            counts.remove(&id);
        }
        for id in counts.into_keys() {
            let number = (id >> 64) as u64;
            inspection
                .note_unrecorded(number, &format!("{}/{:016x}.{number}", self.name, id as u64));
        }
        Ok(())
    }
}

impl TableContents {
    /// Counts the rows of each batch with one of these numbers, by the batch's id.
    fn count(
        &self,
        numbers: std::ops::RangeInclusive<u64>,
        inspection: &Inspection<'_>,
    ) -> Result<BTreeMap<u128, Counts>> {
        let distinct = if inspection.is_deep() {
            format!("groupBitmap({ROW_COLUMN})")
        } else {
            "count()".into()
        };
        let query = format!(
            "SELECT toString({BATCH_COLUMN}) AS batch_id, toUInt32(count()) AS all_rows, \
             toUInt32({distinct}) AS distinct_rows FROM {} \
             WHERE {BATCH_COLUMN} BETWEEN toUInt128('{}') AND toUInt128('{}') GROUP BY {BATCH_COLUMN}",
            self.name.in_sql(),
            batch_id(0, *numbers.start()),
            batch_id(u64::MAX, *numbers.end()),
        );
        let counts = self.server.select::<Counts>(&query, &[]);
        let counts = counts.with_context(|| format!("cannot count the rows of {}", self.name))?;
        counts.into_iter().map(|counts| Ok((counts.batch_id.parse()?, counts))).collect()
    }
}

/// Returns the id of a batch that is named `WRITER.NUMBER`.
fn id_of(batch: &StoredBatch) -> Option<u128> {
    let writer_id = u64::from_str_radix(batch.name.split_once('.')?.0, 16).ok()?;
    Some(batch_id(writer_id, batch.number))
}
