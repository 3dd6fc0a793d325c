//! Writes one Parquet object. Each row group is encoded as one job.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use parquet::file::writer::SerializedFileWriter;

use super::row_group::{EncodedGroup, RowGroup};
use super::screen::Screening;
use super::table::Table;
use crate::event::Batch;
use crate::format::encoder::{Encoder, Finished, Output};

use crate::format::encoder::Nulls;
use crate::format::workers::InOrder;

/// When the file reads rows from events itself, it passes them on in slices of about this size.
const SLICE_BYTES: usize = 64 << 10;

pub struct File<'a> {
    table: Arc<Table>,
    writer: SerializedFileWriter<Output<'a>>,
    screening: Screening,
    open: RowGroup,
    jobs: InOrder<EncodedGroup>,
    nulls: Nulls,
    /// The partition key of the first row, which all rows of the file share.
    partition_key: Option<Vec<u8>>,
}

impl<'a> File<'a> {
    pub fn new(table: Arc<Table>, out: Output<'a>) -> io::Result<Self> {
        let writer =
            SerializedFileWriter::new(out, table.schema.root_schema_ptr(), Arc::default())?;
        let screening = Screening::of_accepted_lines();
        let open = RowGroup::default();
        let jobs = InOrder::new();
        let nulls = table.no_nulls();
        Ok(Self { table, writer, screening, open, jobs, nulls, partition_key: None })
    }

    /// Writes a whole file of rows that screening has made from events of one partition.
    pub fn write_all_rows(
        mut self: Box<Self>,
        slices: impl IntoIterator<Item = io::Result<Bytes>>,
        partition_key: &[u8],
    ) -> io::Result<Finished> {
        for rows in slices {
            self.write_rows(rows?, partition_key)?;
            // With the core taken before a group is filled, no more groups than cores are in memory.
            self.jobs.reserve_core();
        }
        self.finish()
    }

    fn write_rows(&mut self, mut rows: Bytes, partition_key: &[u8]) -> io::Result<()> {
        self.partition_key.get_or_insert_with(|| partition_key.to_vec());
        while !rows.is_empty() {
            // A full group waits for one more row, so that the last group is never empty.
            if self.open.is_full() {
                self.send(false)?;
            }
            self.open.take_from(&mut rows)?;
        }
        Ok(())
    }

    fn write_screened(&mut self, partition_key: &[u8]) -> io::Result<()> {
        let rows = Bytes::copy_from_slice(&self.screening.rows);
        self.screening.rows.clear();
        self.write_rows(rows, partition_key)
    }

    fn send(&mut self, is_last: bool) -> io::Result<()> {
        let table = self.table.clone();
        let group = std::mem::take(&mut self.open);
        self.nulls.rows += u64::from(group.rows);
        let append = |EncodedGroup { chunks, rest_keys }| {
            self.nulls.rest_keys.merge(&rest_keys);
            let mut group = self.writer.next_row_group()?;
            for (chunk, total) in chunks.iter().zip(&mut self.nulls.columns) {
                total.absent += chunk.nulls.absent;
                total.unreadable += chunk.nulls.unreadable;
            }
            for chunk in chunks {
                group.append_column(&chunk.bytes, chunk.summary)?;
            }
            group.close()?;
            Ok(())
        };
        self.jobs.run(move || group.encode(&table), is_last, append)
    }
}

impl Encoder for File<'_> {
    fn write(&mut self, batch: &Batch, _arrival_ms: i64) -> io::Result<()> {
        let mut key = Vec::new();
        for event in batch.iter() {
            key.clear();
            self.table.screen(&event, &mut key, &mut self.screening).map_err(|why| {
                io::Error::other(format!(
                    "an accepted line does not fit the columns ({})",
                    why.reason
                ))
            })?;
            if self.partition_key.is_none() || self.screening.rows.len() >= SLICE_BYTES {
                self.write_screened(&key)?;
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> io::Result<Finished> {
        self.write_screened(&[])?;
        self.send(true)?;
        let Self { table, writer, nulls, partition_key, .. } = *self;
        let footer = writer.close()?;
        let key = partition_key.unwrap_or_default();
        let summary = table.layout.as_ref().map(|it| it.summarize(&key, footer.row_groups()));
        Ok(Finished { nulls, summary })
    }
}
