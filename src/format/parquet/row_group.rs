//! Gathers a row group's rows, and turns them into column chunks.

use std::io;

use bytes::Bytes;

use super::chunk::{Chunk, ChunkOptions};
use super::inferred::count_rest_keys;
use super::plain::texts;
use super::row::{CellSink, distribute_cells, take_row};
use super::table::Table;
use super::values::Values;
use crate::telemetry::RestKeys;

/// Each core holds this much memory, and so does each object that is being built from the log.
const ROW_GROUP_BYTES: usize = 8 << 20;
/// This many bytes of a group's rows are taken as a sample of the rest.
const SAMPLE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct RowGroup {
    /// The rows. Each slice is freed once it is read, so the columns replace the rows in memory.
    slices: Vec<Bytes>,
    bytes: usize,
    pub rows: u32,
}

pub struct EncodedGroup {
    pub chunks: Vec<Chunk>,
    pub rest_keys: RestKeys,
}

impl RowGroup {
    pub fn is_full(&self) -> bool {
        self.bytes >= ROW_GROUP_BYTES
    }

    /// Takes rows from the front of `rows` until the group is full.
    pub fn take_from(&mut self, rows: &mut Bytes) -> io::Result<()> {
        let mut rest = &rows[..];
        let room = ROW_GROUP_BYTES - self.bytes;
        while !rest.is_empty() && rows.len() - rest.len() < room {
            take_row(&mut rest).ok_or_else(not_rows)?;
            self.rows += 1;
        }
        let taken = rows.split_to(rows.len() - rest.len());
        self.bytes += taken.len();
        self.slices.push(taken);
        Ok(())
    }

    pub fn encode(self, table: &Table) -> io::Result<EncodedGroup> {
        let leaves = table.schema.columns();
        let mut values = Vec::from_iter(leaves.iter().map(|it| Values::new(it)));
        let mut row = 0;
        let mut read_bytes = 0;
        for slice in self.slices {
            let mut rest = &slice[..];
            while let Some(cells) = take_row(&mut rest) {
                distribute_cells(cells, row, &mut values).ok_or_else(not_rows)?;
                row += 1;
            }
            // The first rows show how much memory each leaf will need, which spares its growing.
            if read_bytes < SAMPLE_BYTES && read_bytes + slice.len() >= SAMPLE_BYTES {
                let factor = self.bytes as f64 / (read_bytes + slice.len()) as f64;
                values.iter_mut().for_each(|leaf| leaf.reserve(factor * 1.1));
            }
            read_bytes += slice.len();
        }
        values.iter_mut().for_each(|leaf| leaf.begin_row(row));
        let rest = table.rest_leaf.map_or(&[][..], |leaf| &values[leaf].plain);
        let rest_keys = count_rest_keys(texts(rest), &table.columns, &table.inferred);
        let chunks =
            leaves.iter().zip(values).zip(&table.bloom_filters).map(|((leaf, it), has)| {
                let allows_delta = table.allows_delta;
                Chunk::new(
                    leaf,
                    it,
                    ChunkOptions { codec: table.pages, allows_delta, has_bloom_filter: *has },
                )
            });
        Ok(EncodedGroup { chunks: chunks.collect::<io::Result<_>>()?, rest_keys })
    }
}

fn not_rows() -> io::Error {
    io::Error::other("its rows are damaged")
}
