//! Gathers a row group's lines, and turns them into column chunks.

use std::io;

use super::chunk::Chunk;
use super::table::{Row, Table};
use super::values::Values;
use crate::base::varint;
use crate::event::Event;
use crate::fields::document::Picker;
use crate::fields::{Heading, Rejection};
use crate::format::kind::{Level, Value};

/// Each slice is freed once it is read, so the values take the place of the lines.
const SLICE_BYTES: usize = 64 << 10;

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
        self.read(table, &mut values)?;
        leaves.iter().zip(values).map(|(leaf, it)| Chunk::new(leaf, it, table.pages)).collect()
    }

    /// Gives each leaf its cells.
    fn read(self, table: &Table, values: &mut [Values]) -> io::Result<()> {
        let (mut picker, mut leaves) = (Picker::default(), Leaves { table, values });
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
                let syntax = syntax.as_ref().map_err(no_longer_fits)?;
                (table.read(syntax, &mut picker, line, |index| headers[index], &mut leaves))
                    .map_err(|why| no_longer_fits(&why))?;
            }
        }
        Ok(())
    }
}

struct Leaves<'a> {
    table: &'a Table,
    values: &'a mut [Values],
}

impl Row for Leaves<'_> {
    #[inline(always)]
    fn put(&mut self, column: usize, value: &Value<'_>) {
        match &mut self.values[self.table.leaves[column].clone()] {
            [only] if !matches!(value, Value::Nested(_)) => only.push(Level::default(), value),
            leaves => push_nested(leaves, value),
        }
    }
}

/// Any other value than cells is a null for every leaf.
fn push_nested(leaves: &mut [Values], value: &Value<'_>) {
    if let Value::Nested(cells) = value {
        return cells.iter().for_each(|cell| leaves[cell.leaf].push(cell.level, &cell.value));
    }
    leaves[0].push(Level::default(), value);
    leaves[1..].iter_mut().for_each(|leaf| leaf.push(Level::default(), &Value::Null));
}

fn no_longer_fits(why: &Rejection) -> io::Error {
    io::Error::other(format!("a line no longer fits the columns ({})", why.reason))
}
