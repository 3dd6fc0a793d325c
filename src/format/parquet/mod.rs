//! Parquet. Lines are gathered as they are, and each row group is typed and encoded as one job.

mod bounds;
mod chunk;
mod dictionary;
mod hybrid;
mod page_codec;
mod partitioner;
mod placing;
mod plain;
mod rest;
mod row_group;
mod schema;
mod summary;
mod table;
#[cfg(test)]
mod tests;
mod values;

use std::io;
use std::sync::Arc;

use parquet::file::writer::SerializedFileWriter;

use super::blocks::{BlockFile, Job};
use super::encoder::{Finished, Output};
use super::iceberg::FileSummary;
use super::nulls::{ColumnNulls, Nulls};
use crate::event::Event;
use chunk::Chunk;
use row_group::Rows;
pub use schema::decimal_bytes;
pub use table::{Screening, Table};

/// The bytes of lines in a row group. Each object that is being built holds this much, and so does each core.
const ROW_GROUP_BYTES: usize = 8 << 20;

pub struct File<'a> {
    table: Arc<Table>,
    writer: SerializedFileWriter<Output<'a>>,
    rows: Rows,
    nulls: Nulls,
    /// That of the first row, and so of all.
    partition_key: Option<Vec<u8>>,
}

impl<'a> File<'a> {
    pub fn new(table: Arc<Table>, out: Output<'a>) -> io::Result<Self> {
        let writer =
            SerializedFileWriter::new(out, table.schema.root_schema_ptr(), Arc::default())?;
        // A column's nulls are counted in its first leaf.
        let mut columns = vec![ColumnNulls::default(); table.schema.num_columns()];
        for (column, leaves) in table.columns.iter().zip(&table.leaves) {
            columns[leaves.start].place = (column.required != Some(false)).then(|| column.place());
        }
        let nulls = Nulls { rows: 0, columns };
        Ok(Self { table, writer, rows: Rows::default(), nulls, partition_key: None })
    }
}

impl BlockFile for File<'_> {
    type Encoded = Vec<Chunk>;

    fn push(&mut self, event: &Event<'_>, _arrival_ms: i64) -> bool {
        self.partition_key.get_or_insert_with(|| self.table.partition_key(event));
        self.rows.push(&self.table, event) >= ROW_GROUP_BYTES
    }

    fn seal(&mut self, events: u64) -> Job<Vec<Chunk>> {
        self.nulls.rows += events;
        let (table, rows) = (self.table.clone(), std::mem::take(&mut self.rows));
        Box::new(move || rows.encode(&table))
    }

    fn append(&mut self, chunks: Vec<Chunk>) -> io::Result<()> {
        let mut group = self.writer.next_row_group()?;
        for (Chunk { bytes, summary, nulls }, total) in
            chunks.into_iter().zip(&mut self.nulls.columns)
        {
            total.absent += nulls.absent;
            total.unreadable += nulls.unreadable;
            group.append_column(&bytes, summary)?;
        }
        group.close()?;
        Ok(())
    }

    fn close(&mut self) -> io::Result<Finished> {
        let (footer, nulls) = (self.writer.finish()?, std::mem::take(&mut self.nulls));
        let summary = self.table.rules.as_ref().map(|rules| FileSummary {
            table: rules.table.clone(),
            spec_id: rules.spec_id,
            partition: self
                .table
                .partitioner
                .values(self.partition_key.as_deref().unwrap_or_default()),
            rows: nulls.rows,
            columns: summary::of_columns(footer.row_groups()),
        });
        Ok(Finished { nulls, summary })
    }
}
