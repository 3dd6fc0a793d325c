//! The cells of one leaf column, on their way to its writer.

use std::io;
use std::iter::repeat_n;

use bytes::Bytes;
use parquet::basic::Type as Physical;
use parquet::column::writer::ColumnWriter;
use parquet::data_type::{ByteArray, Int96};
use parquet::schema::types::ColumnDescriptor;

use crate::format::kind::{Level, Value};
use crate::format::nulls::ColumnNulls;

const DAY_MICROS: i64 = 86_400_000_000;
const JULIAN_DAY_OF_1970: i64 = 2_440_588;

/// How the column stores them.
#[derive(Clone, Copy, Default)]
enum Decimals {
    #[default]
    Int32,
    Int64,
    Bytes(usize),
}

/// Only the list for its type is used.
#[derive(Default)]
pub struct Values {
    /// As runs, so that a column that is mostly null takes next to nothing.
    levels: Vec<(Level, u32)>,
    booleans: Vec<bool>,
    int32s: Vec<i32>,
    int64s: Vec<i64>,
    floats: Vec<f32>,
    doubles: Vec<f64>,
    bytes: Vec<u8>,
    lengths: Vec<u32>,
    decimals: Decimals,
    /// Of the whole row group.
    pub nulls: ColumnNulls,
}

impl Values {
    pub fn new(leaf: &ColumnDescriptor) -> Self {
        let decimals = match leaf.physical_type() {
            Physical::FIXED_LEN_BYTE_ARRAY => Decimals::Bytes(leaf.type_length() as usize),
            Physical::INT64 => Decimals::Int64,
            _ => Decimals::Int32,
        };
        Self { decimals, ..Self::default() }
    }

    #[inline(always)]
    pub fn push(&mut self, mut level: Level, value: Value<'_>) {
        level.defined += i16::from(!value.is_null());
        match self.levels.last_mut() {
            Some((last, count)) if *last == level => *count += 1,
            _ => self.levels.push((level, 1)),
        }
        match value {
            Value::Null | Value::Nested(_) => {}
            Value::Absent => self.nulls.absent += 1,
            Value::Unreadable => self.nulls.unreadable += 1,
            Value::Boolean(value) => self.booleans.push(value),
            Value::Int32(value) => self.int32s.push(value),
            Value::Int64(value) => self.int64s.push(value),
            Value::Float(value) => self.floats.push(value),
            Value::Double(value) => self.doubles.push(value),
            Value::Decimal(value) => match self.decimals {
                Decimals::Int32 => self.int32s.push(value as i32),
                Decimals::Int64 => self.int64s.push(value as i64),
                Decimals::Bytes(len) => self.push_bytes(&value.to_be_bytes()[16 - len..]),
            },
            Value::Bytes(value) => self.push_bytes(&value),
        }
    }

    fn push_bytes(&mut self, value: &[u8]) {
        self.bytes.extend_from_slice(value);
        self.lengths.push(value.len() as u32);
    }

    fn arrays<T: From<ByteArray>>(&self) -> Vec<T> {
        let mut bytes = Bytes::copy_from_slice(&self.bytes);
        let arrays = self.lengths.iter().map(|len| ByteArray::from(bytes.split_to(*len as usize)));
        arrays.map(T::from).collect()
    }

    fn spread(&self, pick: impl Fn(Level) -> i16) -> Vec<i16> {
        let mut all = Vec::new();
        self.levels.iter().for_each(|&(it, count)| all.extend(repeat_n(pick(it), count as usize)));
        all
    }

    pub fn drain_into(&mut self, writer: &mut ColumnWriter<'_>, repeats: bool) -> io::Result<()> {
        use ColumnWriter::*;
        let defined = self.spread(|level| level.defined);
        let repeated = repeats.then(|| self.spread(|level| level.repeated));
        let (defined, repeated) = (Some(&defined[..]), repeated.as_deref());
        match writer {
            BoolColumnWriter(writer) => writer.write_batch(&self.booleans, defined, repeated),
            Int32ColumnWriter(writer) => writer.write_batch(&self.int32s, defined, repeated),
            Int64ColumnWriter(writer) => writer.write_batch(&self.int64s, defined, repeated),
            Int96ColumnWriter(writer) => {
                let times: Vec<_> = self.int64s.iter().copied().map(int96).collect();
                writer.write_batch(&times, defined, repeated)
            }
            FloatColumnWriter(writer) => writer.write_batch(&self.floats, defined, repeated),
            DoubleColumnWriter(writer) => writer.write_batch(&self.doubles, defined, repeated),
            ByteArrayColumnWriter(writer) => writer.write_batch(&self.arrays(), defined, repeated),
            FixedLenByteArrayColumnWriter(writer) => {
                writer.write_batch(&self.arrays(), defined, repeated)
            }
        }?;
        self.levels.clear();
        self.booleans.clear();
        self.int32s.clear();
        self.int64s.clear();
        self.floats.clear();
        self.doubles.clear();
        self.bytes.clear();
        self.lengths.clear();
        Ok(())
    }
}

/// The nanoseconds of the day, then the Julian day.
fn int96(micros: i64) -> Int96 {
    let nanos = micros.rem_euclid(DAY_MICROS) * 1000;
    let day = micros.div_euclid(DAY_MICROS) + JULIAN_DAY_OF_1970;
    let mut time = Int96::new();
    time.set_data(nanos as u32, (nanos >> 32) as u32, day as u32);
    time
}
