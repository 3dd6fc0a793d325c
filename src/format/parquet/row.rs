//! A row's typed values as bytes, in which they wait between screening and encoding.
//!
//! A row is its length in four bytes, then its cells. A cell is a number that holds its leaf and
//! its tag, then the value. A leaf without a cell is absent. Rows are never read by another
//! release, so this layout may change freely.

use std::mem::ManuallyDrop;
use std::ops::Range;

use crate::base::varint::{self, put_signed, take_signed};
use crate::format::columns::kind::{Cell, Level, Value};

const TAG_BITS: u32 = 4;
const TAG_MASK: u64 = (1 << TAG_BITS) - 1;
const NULL: u64 = 0;
const ABSENT: u64 = 1;
const UNREADABLE: u64 = 2;
const BOOLEAN: u64 = 3;
const INT32: u64 = 4;
const INT64: u64 = 5;
const DECIMAL: u64 = 6;
const FLOAT: u64 = 7;
const DOUBLE: u64 = 8;
const BYTES: u64 = 9;
/// This tag gives the level of the next cell. Without the tag, the level is zero.
const LEVEL: u64 = 10;

/// Appends a row whose cells `put_cells` appends, or nothing if that fails.
#[inline(always)]
pub fn put_row<E>(
    rows: &mut Vec<u8>,
    put_cells: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
) -> Result<(), E> {
    let start = rows.len();
    rows.extend_from_slice(&[0; 4]);
    put_cells(rows).inspect_err(|_| rows.truncate(start))?;
    let len = (rows.len() - start - 4) as u32;
    rows[start..start + 4].copy_from_slice(&len.to_le_bytes());
    Ok(())
}

/// Takes the next row from `rows`, and returns its cells.
#[inline(always)]
pub fn take_row<'a>(rows: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (len, rest) = rows.split_first_chunk()?;
    let cells;
    (cells, *rows) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
    Some(cells)
}

/// Appends any value of a column that has these leaves.
pub fn put_value(out: &mut Vec<u8>, leaves: Range<usize>, value: &Value<'_>) {
    match value {
        // An absent value needs no cell, so a wide table that is mostly empty takes no more space
        // than its lines.
        Value::Absent if leaves.len() == 1 => {}
        Value::Nested(cells) => {
            for Cell { leaf, level, value } in cells {
                put_level(out, leaves.start + leaf, *level);
                put_cell(out, leaves.start + leaf, value);
            }
        }
        _ => {
            put_cell(out, leaves.start, value);
            leaves.skip(1).for_each(|leaf| put_cell(out, leaf, &Value::Null));
        }
    }
}

/// Gives the next cell its level.
#[inline(always)]
pub fn put_level(out: &mut Vec<u8>, leaf: usize, level: Level) {
    put_head(out, leaf, LEVEL);
    put_signed(out, level.defined.into());
    put_signed(out, level.repeated.into());
}

#[inline(always)]
pub fn put_cell(out: &mut Vec<u8>, leaf: usize, value: &Value<'_>) {
    match *value {
        Value::Null | Value::Nested(_) => _ = put_head(out, leaf, NULL),
        Value::Absent => _ = put_head(out, leaf, ABSENT),
        Value::Unreadable => _ = put_head(out, leaf, UNREADABLE),
        Value::Boolean(value) => put_head(out, leaf, BOOLEAN).push(value.into()),
        Value::Int32(value) => put_integer(put_head(out, leaf, INT32), value.into()),
        Value::Int64(value) => put_integer(put_head(out, leaf, INT64), value),
        Value::Decimal(value) => {
            put_signed(put_head(out, leaf, DECIMAL), value as i64);
            put_signed(out, (value >> 64) as i64);
        }
        Value::Float(value) => put_head(out, leaf, FLOAT).extend_from_slice(&value.to_le_bytes()),
        Value::Double(value) => put_head(out, leaf, DOUBLE).extend_from_slice(&value.to_le_bytes()),
        Value::Bytes(ref bytes) => varint::put_bytes(put_head(out, leaf, BYTES), bytes),
    }
}

#[inline(always)]
fn put_head(out: &mut Vec<u8>, leaf: usize, tag: u64) -> &mut Vec<u8> {
    varint::put(out, (leaf as u64) << TAG_BITS | tag);
    out
}

/// Appends an integer's length and then its low bytes. Unlike a varint, that takes no loop.
#[inline(always)]
fn put_integer(out: &mut Vec<u8>, value: i64) {
    let spare_bytes = ((value ^ (value >> 63)).leading_zeros() as usize - 1) / 8;
    let mut bytes = [(8 - spare_bytes) as u8; 9];
    bytes[1..].copy_from_slice(&value.to_le_bytes());
    out.extend_from_slice(&bytes);
    out.truncate(out.len() - spare_bytes);
}

#[inline(always)]
fn take_integer(cells: &mut &[u8]) -> Option<i64> {
    let len = usize::from(*cells.split_off_first()?);
    let word = match cells.first_chunk() {
        Some(bytes) => i64::from_le_bytes(*bytes),
        None => cells.iter().rfold(0, |word, byte| word << 8 | i64::from(*byte)),
    };
    cells.split_off(..len)?;
    let spare_bits = 8 * 8usize.checked_sub(len)? as u32;
    Some(word.checked_shl(spare_bits)? >> spare_bits)
}

#[inline(always)]
fn take_array<const N: usize>(cells: &mut &[u8]) -> Option<[u8; N]> {
    cells.split_off(..N)?.try_into().ok()
}

/// Gathers the cells of one leaf, from rows in their order.
pub trait CellSink {
    /// Starts the cells of this row. The leaf is absent in each earlier row that gave it no cell.
    fn begin_row(&mut self, row: u32);
    fn push(&mut self, level: Level, value: &Value<'_>);
}

/// Gives each leaf its cells of the row with this number. Returns `None` if the bytes are not a
/// valid row.
#[inline(always)]
pub fn distribute_cells(mut cells: &[u8], row: u32, leaves: &mut [impl CellSink]) -> Option<()> {
    let cells = &mut cells;
    while let Some(mut head) = varint::take(cells) {
        let mut level = Level::default();
        if head & TAG_MASK == LEVEL {
            level.defined = take_signed(cells)? as i16;
            level.repeated = take_signed(cells)? as i16;
            head = varint::take(cells)?;
        }
        let leaf = leaves.get_mut((head >> TAG_BITS) as usize)?;
        leaf.begin_row(row);
        match head & TAG_MASK {
            NULL => push(leaf, level, Value::Null),
            ABSENT => push(leaf, level, Value::Absent),
            UNREADABLE => push(leaf, level, Value::Unreadable),
            BOOLEAN => push(leaf, level, Value::Boolean(take_array(cells)? == [1])),
            INT32 => push(leaf, level, Value::Int32(take_integer(cells)? as i32)),
            INT64 => push(leaf, level, Value::Int64(take_integer(cells)?)),
            DECIMAL => {
                let low = take_signed(cells)? as u64;
                let high = take_signed(cells)?;
                push(leaf, level, Value::Decimal(i128::from(high) << 64 | i128::from(low)));
            }
            FLOAT => push(leaf, level, Value::Float(f32::from_le_bytes(take_array(cells)?))),
            DOUBLE => push(leaf, level, Value::Double(f64::from_le_bytes(take_array(cells)?))),
            BYTES => push(leaf, level, Value::Bytes(varint::take_bytes(cells)?.into())),
            _ => return None,
        }
    }
    Some(())
}

/// Gives a leaf a value without dropping it afterwards. A value that is read from a row owns no
/// memory, and the call to its destructor would only cost time.
#[inline(always)]
fn push(leaf: &mut impl CellSink, level: Level, value: Value<'_>) {
    leaf.push(level, &ManuallyDrop::new(value));
}
