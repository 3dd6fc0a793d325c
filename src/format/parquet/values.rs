//! The cells of one leaf column in one row group.

use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescriptor;

use super::plain::put_text;
use super::row::CellSink;
use crate::format::columns::kind::{Level, Value};
use crate::format::encoder::ColumnNulls;

const DAY_MICROS: i64 = 86_400_000_000;
const JULIAN_DAY_OF_1970: i64 = 2_440_588;

pub struct Values {
    /// The cells' levels as runs, so that a column that is mostly null takes next to no memory.
    pub levels: Vec<(Level, u32)>,
    /// The values in the plain encoding, except that booleans take a byte each.
    pub plain: Vec<u8>,
    pub nulls: ColumnNulls,
    /// The number of rows that have been begun.
    rows: u32,
    physical: Physical,
    /// The length of a decimal that is stored as bytes.
    fixed_len: usize,
}

impl Values {
    pub fn new(leaf: &ColumnDescriptor) -> Self {
        Self {
            levels: Vec::new(),
            plain: Vec::new(),
            nulls: ColumnNulls::default(),
            rows: 0,
            physical: leaf.physical_type(),
            fixed_len: leaf.type_length().max(0) as usize,
        }
    }

    /// Makes room for this many times the values so far.
    pub fn reserve(&mut self, factor: f64) {
        self.plain.reserve_exact((self.plain.len() as f64 * (factor - 1.0)) as usize);
    }

    #[inline(always)]
    fn push_levels(&mut self, level: Level, cells: u32) {
        match self.levels.last_mut() {
            Some((last, count)) if *last == level => *count += cells,
            _ => self.levels.push((level, cells)),
        }
    }
}

impl CellSink for Values {
    #[inline(always)]
    fn begin_row(&mut self, row: u32) {
        if row > self.rows {
            self.push_levels(Level::default(), row - self.rows);
            self.nulls.absent += u64::from(row - self.rows);
        }
        self.rows = row + 1;
    }

    #[inline(always)]
    fn push(&mut self, mut level: Level, value: &Value<'_>) {
        level.defined += i16::from(!value.is_null());
        self.push_levels(level, 1);
        let plain = &mut self.plain;
        match *value {
            Value::Null | Value::Nested(_) => {}
            Value::Absent => self.nulls.absent += 1,
            Value::Unreadable => self.nulls.unreadable += 1,
            Value::Boolean(value) => plain.push(value.into()),
            Value::Int32(value) => plain.extend_from_slice(&value.to_le_bytes()),
            Value::Int64(micros) if self.physical == Physical::INT96 => put_int96(plain, micros),
            Value::Int64(value) => plain.extend_from_slice(&value.to_le_bytes()),
            Value::Float(value) => plain.extend_from_slice(&value.to_le_bytes()),
            Value::Double(value) => plain.extend_from_slice(&value.to_le_bytes()),
            Value::Decimal(value) => match self.physical {
                Physical::INT32 => plain.extend_from_slice(&(value as i32).to_le_bytes()),
                Physical::INT64 => plain.extend_from_slice(&(value as i64).to_le_bytes()),
                _ => plain.extend_from_slice(&value.to_be_bytes()[16 - self.fixed_len..]),
            },
            Value::Bytes(ref text) => put_text(plain, text),
        }
    }
}

/// Appends an INT96, which is the nanoseconds of the day and then the Julian day.
fn put_int96(plain: &mut Vec<u8>, micros: i64) {
    let day = micros.div_euclid(DAY_MICROS) + JULIAN_DAY_OF_1970;
    plain.extend_from_slice(&(micros.rem_euclid(DAY_MICROS) * 1000).to_le_bytes());
    plain.extend_from_slice(&(day as u32).to_le_bytes());
}
