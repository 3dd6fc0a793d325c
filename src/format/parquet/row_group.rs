//! Turns rows into column chunks.
//!
//! A narrow table's values go to their writers a slice of rows at a time, so that they stay in
//! cache. A writer takes tens of kilobytes, so a wide table's wait for one writer after another.

use std::io;

use bytes::Bytes;
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer};
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::table::Table;
use super::values::Values;
use crate::base::varint;
use crate::event::Event;
use crate::fields::{Heading, Rejection};
use crate::format::kind::{Level, Value};
use crate::format::nulls::ColumnNulls;

const SLICE_BYTES: usize = 64 << 10;
const NARROW_LEAVES_MAX: usize = 32;

/// One leaf column of a row group, ready to be copied into the file.
pub type Chunk = (Bytes, ColumnCloseResult, ColumnNulls);

/// Slices of rows. A row is its line, then for each header that the table reads, a count of 0 or
/// 1 and so many values.
#[derive(Default)]
pub struct Rows {
    slices: Vec<Vec<u8>>,
    open: Vec<u8>,
    bytes: usize,
    count: u64,
    /// Each change of heading, with the number of rows before it.
    headings: Vec<(u64, Heading)>,
}

impl Rows {
    /// Gives the bytes held.
    pub fn push(&mut self, table: &Table, event: &Event<'_>) -> usize {
        if self.open.len() + event.body.len() > SLICE_BYTES {
            self.bytes += self.open.len();
            self.slices
                .push(std::mem::replace(&mut self.open, Vec::with_capacity(SLICE_BYTES + 1024)));
        }
        if self.headings.last().is_none_or(|(_, heading)| !heading.is_of(event)) {
            let heading = Heading::of(event);
            self.bytes += heading.row.as_ref().map_or(0, Vec::len);
            self.headings.push((self.count, heading));
        }
        self.count += 1;
        varint::put_bytes(&mut self.open, event.body);
        for value in table.headers.iter().map(|name| event.header(name)) {
            self.open.push(value.is_some().into());
            value.inspect(|value| varint::put_bytes(&mut self.open, value));
        }
        self.bytes + self.open.len()
    }

    pub fn encode(self, table: &Table) -> io::Result<Vec<Chunk>> {
        let leaves = table.schema.columns();
        let mut values: Vec<_> = leaves.iter().map(|it| Values::new(it)).collect();
        let narrow = if leaves.len() <= NARROW_LEAVES_MAX { leaves } else { &[] };
        let mut outputs: Vec<_> = narrow.iter().map(|_| TrackedWrite::new(Vec::new())).collect();
        let mut writers: Vec<_> =
            narrow.iter().zip(&mut outputs).map(|(leaf, out)| writer(table, leaf, out)).collect();
        self.read(table, &mut values, |values| {
            let mut all = values.iter_mut().zip(&mut writers).zip(leaves);
            all.try_for_each(|((it, writer), leaf)| it.drain_into(writer, leaf.max_rep_level() > 0))
        })?;
        let summaries: Vec<_> = writers.into_iter().map(ColumnWriter::close).collect();
        let mut written = outputs.into_iter().zip(summaries);
        let chunks = values.into_iter().zip(leaves).map(|(mut values, leaf)| {
            let (out, summary) = match written.next() {
                Some(written) => written,
                None => {
                    let mut out = TrackedWrite::new(Vec::new());
                    let mut writer = writer(table, leaf, &mut out);
                    values.drain_into(&mut writer, leaf.max_rep_level() > 0)?;
                    let summary = writer.close();
                    (out, summary)
                }
            };
            Ok((out.into_inner()?.into(), with_own_bounds(summary?)?, values.nulls))
        });
        chunks.collect()
    }

    /// Gives each leaf its cells, and calls `after_slice` now and then and at the end.
    fn read(
        self,
        table: &Table,
        values: &mut [Values],
        mut after_slice: impl FnMut(&mut [Values]) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut headings, mut row) = (self.headings.iter().peekable(), 0);
        let mut syntax = table.syntax(&Heading::default());
        for slice in self.slices.into_iter().chain([self.open]) {
            let (mut rest, mut headers) = (&slice[..], Vec::new());
            while let Some(line) = varint::take_bytes(&mut rest) {
                if let Some((_, heading)) = headings.next_if(|(first_row, _)| *first_row == row) {
                    syntax = table.syntax(heading);
                }
                row += 1;
                headers.clear();
                headers.extend(table.headers.iter().map(|_| {
                    varint::take(&mut rest).filter(|count| *count == 1)?;
                    varint::take_bytes(&mut rest)
                }));
                let take =
                    |column: usize, value| push(&mut values[table.leaves[column].clone()], value);
                let syntax = syntax.as_ref().map_err(no_longer_fits)?;
                (table.read(syntax, line, |index| headers[index], take))
                    .map_err(|why| no_longer_fits(&why))?;
            }
            after_slice(values)?;
        }
        Ok(())
    }
}

#[inline(always)]
fn push(leaves: &mut [Values], value: Value<'_>) {
    if let Value::Nested(cells) = value {
        return cells.into_iter().for_each(|cell| leaves[cell.leaf].push(cell.level, cell.value));
    }
    leaves[0].push(Level::default(), value);
    leaves[1..].iter_mut().for_each(|leaf| leaf.push(Level::default(), Value::Null));
}

fn writer<'a>(
    table: &Table,
    leaf: &ColumnDescPtr,
    out: &'a mut TrackedWrite<Vec<u8>>,
) -> ColumnWriter<'a> {
    let pages = Box::new(SerializedPageWriter::new(out));
    get_column_writer(leaf.clone(), table.properties.clone(), pages)
}

/// The least and greatest value stay until the file ends, and must not keep all others alive.
fn with_own_bounds(mut summary: ColumnCloseResult) -> io::Result<ColumnCloseResult> {
    fn copied<T: AsRef<[u8]> + From<Vec<u8>>>(of: &ValueStatistics<T>) -> ValueStatistics<T> {
        let copy = |bound: Option<&T>| bound.map(|bound| bound.as_ref().to_vec().into());
        ValueStatistics::new(
            copy(of.min_opt()),
            copy(of.max_opt()),
            None,
            of.null_count_opt(),
            false,
        )
        .with_min_is_exact(of.min_is_exact())
        .with_max_is_exact(of.max_is_exact())
    }
    let own = match summary.metadata.statistics() {
        Some(Statistics::ByteArray(shared)) => Statistics::ByteArray(copied(shared)),
        Some(Statistics::FixedLenByteArray(shared)) => {
            Statistics::FixedLenByteArray(copied(shared))
        }
        _ => return Ok(summary),
    };
    summary.metadata = summary.metadata.into_builder().set_statistics(own).build()?;
    Ok(summary)
}

fn no_longer_fits(why: &Rejection) -> io::Error {
    io::Error::other(format!("a line no longer fits the columns ({})", why.reason))
}
