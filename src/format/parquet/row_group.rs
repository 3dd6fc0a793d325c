//! Turns rows into column chunks, a slice of rows at a time, so that typed values stay in cache.

use std::io;

use bytes::Bytes;
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer};
use parquet::data_type::ByteArray;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};

use super::table::Table;
use crate::base::varint;
use crate::event::Event;
use crate::fields::{Heading, Rejection};
use crate::format::kind::Value;
use crate::format::nulls::ColumnNulls;

const SLICE_BYTES: usize = 64 << 10;

/// One column of a row group, ready to be copied into the file.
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

/// One column's values in a slice. Only the list for its type is used.
#[derive(Default)]
struct Values {
    /// 0 for a null, else 1.
    levels: Vec<i16>,
    booleans: Vec<bool>,
    int32s: Vec<i32>,
    int64s: Vec<i64>,
    floats: Vec<f32>,
    doubles: Vec<f64>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// Of the whole row group.
    nulls: ColumnNulls,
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
        let columns = table.schema.columns();
        let mut outputs: Vec<_> = columns.iter().map(|_| TrackedWrite::new(Vec::new())).collect();
        let mut writers: Vec<_> = (columns.iter().zip(&mut outputs))
            .map(|(column, out)| {
                let pages = Box::new(SerializedPageWriter::new(out));
                get_column_writer(column.clone(), table.properties.clone(), pages)
            })
            .collect();
        let mut values: Vec<_> = columns.iter().map(|_| Values::default()).collect();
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
                let take = |column: usize, value| values[column].push(value);
                let syntax = syntax.as_ref().map_err(no_longer_fits)?;
                (table.read(syntax, line, |index| headers[index], take))
                    .map_err(|why| no_longer_fits(&why))?;
            }
            for (values, writer) in values.iter_mut().zip(&mut writers) {
                values.drain_into(writer)?;
            }
        }
        let summaries: Vec<_> = writers.into_iter().map(ColumnWriter::close).collect();
        let chunks = outputs.into_iter().zip(summaries).zip(values);
        chunks
            .map(|((out, summary), values)| Ok((out.into_inner()?.into(), summary?, values.nulls)))
            .collect()
    }
}

fn no_longer_fits(why: &Rejection) -> io::Error {
    io::Error::other(format!("a line no longer fits the columns ({})", why.reason))
}

impl Values {
    #[inline(always)]
    fn push(&mut self, value: Value<'_>) {
        self.levels
            .push((!matches!(value, Value::Null | Value::Absent | Value::Unreadable)).into());
        match value {
            Value::Null => {}
            Value::Absent => self.nulls.absent += 1,
            Value::Unreadable => self.nulls.unreadable += 1,
            Value::Boolean(value) => self.booleans.push(value),
            Value::Int32(value) => self.int32s.push(value),
            Value::Int64(value) => self.int64s.push(value),
            Value::Float(value) => self.floats.push(value),
            Value::Double(value) => self.doubles.push(value),
            Value::Int128(value) => self.push_bytes(&value.to_be_bytes()),
            Value::Bytes(value) => self.push_bytes(&value),
        }
    }

    fn push_bytes(&mut self, value: &[u8]) {
        self.bytes.extend_from_slice(value);
        self.ends.push(self.bytes.len());
    }

    fn arrays<T: From<ByteArray>>(&self) -> Vec<T> {
        // Statistics keep two of these until the file ends, so they must not share a large buffer.
        let (bytes, mut start) = (Bytes::copy_from_slice(&self.bytes), 0);
        let spans = self.ends.iter().map(|end| std::mem::replace(&mut start, *end)..*end);
        spans.map(|span| ByteArray::from(bytes.slice(span)).into()).collect()
    }

    fn drain_into(&mut self, writer: &mut ColumnWriter<'_>) -> io::Result<()> {
        use ColumnWriter::*;
        let levels = Some(&self.levels[..]);
        match writer {
            BoolColumnWriter(writer) => writer.write_batch(&self.booleans, levels, None),
            Int32ColumnWriter(writer) => writer.write_batch(&self.int32s, levels, None),
            Int64ColumnWriter(writer) => writer.write_batch(&self.int64s, levels, None),
            FloatColumnWriter(writer) => writer.write_batch(&self.floats, levels, None),
            DoubleColumnWriter(writer) => writer.write_batch(&self.doubles, levels, None),
            ByteArrayColumnWriter(writer) => writer.write_batch(&self.arrays(), levels, None),
            FixedLenByteArrayColumnWriter(writer) => {
                writer.write_batch(&self.arrays(), levels, None)
            }
            Int96ColumnWriter(_) => return Err(io::Error::other("no column is an INT96")),
        }?;
        self.levels.clear();
        self.booleans.clear();
        self.int32s.clear();
        self.int64s.clear();
        self.floats.clear();
        self.doubles.clear();
        self.bytes.clear();
        self.ends.clear();
        Ok(())
    }
}
