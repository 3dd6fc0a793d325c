//! Cuts one batch's rows into blocks, and gives each row the two columns that identify it.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};

use super::column::{Column, put_heading};
use super::leaf::Leaf;
use crate::base::varint;
use crate::event::Batch;
use crate::format::columns::kind::Kind;
use crate::format::encoder::Nulls;
use crate::format::infer::{FieldType, LeafPath, REST, Scalar};
use crate::format::parquet::{Screening, Table, count_rest_keys, distribute_cells, take_row};

/// The column that holds the id of each row's batch, as a `UInt128`.
pub const BATCH_COLUMN: &str = "_spoolway_batch";
/// The column that holds each row's number within its batch, as a `UInt32`.
pub const ROW_COLUMN: &str = "_spoolway_row";
const ID_BYTES: usize = size_of::<u128>() + size_of::<u32>();
/// A block ends once it may take this much memory. Each of a sink's workers holds one block.
const BLOCK_BYTES: usize = 16 << 20;
const DAMAGED: &str = "its rows are damaged";

/// Tells what a table calls the columns of a format.
pub trait ColumnNames {
    fn of_listed(&self, name: &str) -> Option<&str>;
    /// Returns `None` unless the table has a column of this type for the path.
    fn of_inferred(&self, path: &LeafPath, scalar: Scalar) -> Option<&str>;
}

pub struct Block {
    /// The part of the batch that the block covers. It depends only on the batch and the format,
    /// and not on which rows were skipped.
    pub rows: Range<u32>,
    pub column_names: Vec<String>,
    pub bytes: Vec<u8>,
}

pub struct NativeEncoder {
    table: Arc<Table>,
    columns: Vec<Column>,
    leaves: Vec<Leaf>,
    /// The most bytes that a row takes in a block, beyond the size of its cells.
    row_bytes: usize,
    screening: Screening,
    nulls: Nulls,
    /// The batch's id, if the table has the columns that identify a row.
    batch_id: Option<u128>,
    /// The numbers of the rows to leave out, with the lowest last.
    skipped: Vec<u32>,
    /// The part of the batch that the open block covers.
    covered: Range<u32>,
    covered_bytes: usize,
    /// The number of each row in the open block.
    row_numbers: Vec<u32>,
}

impl NativeEncoder {
    /// Fails if the table lacks one of the format's columns.
    pub(in crate::format) fn new(
        table: Arc<Table>,
        names: &dyn ColumnNames,
        batch_id: Option<u128>,
    ) -> Result<Self> {
        let lacking = |name: &str| format!("the table has no column for {name:?}");
        let mut columns = Vec::new();
        let mut leaves = Vec::new();
        for (index, column) in table.columns.iter().enumerate() {
            let name = names.of_listed(&column.name).with_context(|| lacking(&column.name))?;
            let rules = table.layout.as_ref().and_then(|layout| layout.fields().get(index));
            columns.push(Column::whole(name, &column.kind, rules, &mut leaves));
        }
        // A listed column may have taken the place of one of the schema's fields.
        let mut fields = table.inferred.schema.columns.iter();
        for (field_name, kind) in &table.inferred.kinds {
            let field = fields.find(|it| it.name == *field_name).expect("each kind has a field");
            let first_leaf = leaves.len();
            // Only the field's leaves are wanted from this call, since each is a column of its own.
            Column::whole(field_name, kind, None, &mut leaves);
            for (leaf, (path, scalar)) in (first_leaf..).zip(field.leaf_paths()) {
                let name = names.of_inferred(&path, scalar).with_context(|| lacking(field_name))?;
                let kind = FieldType::Scalar(scalar).to_kind().map_err(anyhow::Error::msg)?;
                columns.push(Column::of_leaf(name, &kind, leaf, &leaves));
            }
        }
        if table.rest_leaf.is_some() {
            let name = names.of_listed(REST).with_context(|| lacking(REST))?;
            columns.push(Column::whole(name, &Kind::String, None, &mut leaves));
        }
        Ok(Self {
            row_bytes: ID_BYTES + leaves.iter().map(Leaf::absent_bytes).sum::<usize>(),
            nulls: table.no_nulls(),
            table,
            columns,
            leaves,
            screening: Screening::default(),
            batch_id,
            skipped: Vec::new(),
            covered: 0..0,
            covered_bytes: 0,
            row_numbers: Vec::new(),
        })
    }

    /// Leaves out the rows with these numbers, which count from zero.
    pub fn skip(&mut self, mut row_numbers: Vec<u32>) {
        row_numbers.sort_unstable_by(|one, other| other.cmp(one));
        row_numbers.dedup();
        self.skipped = row_numbers;
    }

    /// Adds rows that screening has made, and passes each block that they fill to `send`.
    pub fn write_rows(
        &mut self,
        mut rows: &[u8],
        send: &mut dyn FnMut(Block) -> Result<()>,
    ) -> Result<()> {
        while !rows.is_empty() {
            let cells = take_row(&mut rows).context(DAMAGED)?;
            let number = self.covered.end;
            if self.skipped.pop_if(|next| *next == number).is_none() {
                let row = self.row_numbers.len() as u32;
                distribute_cells(cells, row, &mut self.leaves).context(DAMAGED)?;
                self.row_numbers.push(number);
            }
            self.covered.end += 1;
            self.covered_bytes += self.row_bytes + cells.len();
            if self.covered_bytes >= BLOCK_BYTES {
                self.end_block(send)?;
            }
        }
        Ok(())
    }

    /// Does what `write_rows` does for events, and fails if one of them does not fit the columns.
    pub fn write_events(
        &mut self,
        batch: &Batch,
        send: &mut dyn FnMut(Block) -> Result<()>,
    ) -> Result<()> {
        for event in batch.iter() {
            // The detail is left out, since it quotes a value that the sink may have to hide.
            (self.table.screen(&event, &mut Vec::new(), &mut self.screening))
                .map_err(|why| anyhow!("a waiting line does not fit the table ({})", why.reason))?;
            let mut rows = std::mem::take(&mut self.screening.rows);
            self.write_rows(&rows, send)?;
            rows.clear();
            self.screening.rows = rows;
        }
        Ok(())
    }

    /// Sends the last block. Returns the number of rows, including those that were skipped, and the
    /// nulls of the rows that were sent.
    pub fn finish(mut self, send: &mut dyn FnMut(Block) -> Result<()>) -> Result<(u64, Nulls)> {
        self.end_block(send)?;
        for (total, leaf) in self.nulls.columns.iter_mut().zip(&self.leaves) {
            total.absent = leaf.nulls.absent;
            total.unreadable = leaf.nulls.unreadable;
        }
        Ok((self.covered.end.into(), self.nulls))
    }

    fn end_block(&mut self, send: &mut dyn FnMut(Block) -> Result<()>) -> Result<()> {
        if !self.row_numbers.is_empty() {
            let block = self.encode_block();
            self.count_rows();
            self.leaves.iter_mut().for_each(Leaf::clear);
            self.row_numbers.clear();
            send(block)?;
        }
        self.covered.start = self.covered.end;
        self.covered_bytes = 0;
        Ok(())
    }

    fn encode_block(&mut self) -> Block {
        let rows = self.row_numbers.len();
        let is_used = |it: &&Column| it.optional_leaf.is_none_or(|leaf| self.leaves[leaf].rows > 0);
        let columns: Vec<_> = self.columns.iter().filter(is_used).collect();
        let listed_leaves = self.nulls.columns.len();
        for (index, leaf) in self.leaves.iter_mut().enumerate() {
            if leaf.rows > 0 || index < listed_leaves || Some(index) == self.table.rest_leaf {
                leaf.fill_to(rows);
            }
        }
        let mut bytes = Vec::with_capacity(self.covered_bytes);
        let mut column_names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
        if self.batch_id.is_some() {
            column_names.extend([BATCH_COLUMN.to_owned(), ROW_COLUMN.to_owned()]);
        }
        varint::put(&mut bytes, column_names.len() as u64);
        varint::put(&mut bytes, rows as u64);
        columns.iter().for_each(|column| column.put(&self.leaves, &mut bytes));
        if let Some(batch_id) = self.batch_id {
            put_heading(BATCH_COLUMN, "UInt128", &mut bytes);
            (0..rows).for_each(|_| bytes.extend_from_slice(&batch_id.to_le_bytes()));
            put_heading(ROW_COLUMN, "UInt32", &mut bytes);
            bytes.extend(self.row_numbers.iter().flat_map(|number| number.to_le_bytes()));
        }
        Block { rows: self.covered.clone(), column_names, bytes }
    }

    fn count_rows(&mut self) {
        self.nulls.rows += self.row_numbers.len() as u64;
        let Some(leaf) = self.table.rest_leaf else { return };
        let mut values = &self.leaves[leaf].values[..];
        let objects = std::iter::from_fn(|| varint::take_bytes(&mut values));
        let objects = objects.filter(|object| !object.is_empty());
        let keys = count_rest_keys(objects, &self.table.columns, &self.table.inferred);
        self.nulls.rest_keys.merge(&keys);
    }
}
