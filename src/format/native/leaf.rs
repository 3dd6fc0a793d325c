//! The values of one scalar in one block, with the ends of the lists around it.

use crate::base::varint;
use crate::format::columns::domain::Domain;
use crate::format::columns::kind::{Kind, Level, Value};
use crate::format::encoder::ColumnNulls;
use crate::format::parquet::CellSink;

pub struct Leaf {
    /// The lists and maps around the scalar, outermost first.
    pub lists: Vec<List>,
    /// A byte for each value, which is 1 for a null.
    pub null_map: Vec<u8>,
    /// The values. A null takes the room of an empty value.
    pub values: Vec<u8>,
    pub nulls: ColumnNulls,
    /// How a text becomes the number that is sent for it, in an enum, a UUID or an address.
    coding: Option<Domain>,
    /// The bytes that an empty value takes.
    width: usize,
    /// A negative number is rounded down to a multiple of this. The server would round towards zero,
    /// and so move a time from before 1970 forwards, perhaps into the next day.
    step: i64,
    /// How many of the block's rows the leaf covers so far. Later rows have not given it a cell.
    pub rows: usize,
}

#[derive(Clone)]
pub struct List {
    /// A cell whose definition level is at least this lies within an entry of the list. Levels
    /// mean the same as in Parquet.
    entry_level: i16,
    entries: u64,
    /// For each list, the number of entries in it and in all earlier lists.
    pub ends: Vec<u64>,
}

impl List {
    pub fn new(entry_level: i16) -> Self {
        Self { entry_level, entries: 0, ends: Vec::new() }
    }
}

impl Leaf {
    pub fn new(kind: &Kind, domain: Option<&Domain>, lists: &[List]) -> Self {
        let coded_width = match domain {
            Some(Domain::Enum(_)) => Some(2),
            Some(Domain::Ipv4) => Some(4),
            Some(Domain::Uuid | Domain::Ipv6) => Some(16),
            Some(Domain::Range { .. } | Domain::Unsigned | Domain::Length(_)) | None => None,
        };
        let width = match kind {
            Kind::Int32 | Kind::Float | Kind::Date(_) | Kind::Decimal { precision: ..=9, .. } => 4,
            Kind::Decimal { precision: 19.., .. } => 16,
            Kind::Int64 | Kind::Double | Kind::Timestamp(_) | Kind::Decimal { .. } => 8,
            _ => 1,
        };
        Self {
            lists: lists.to_vec(),
            null_map: Vec::new(),
            values: Vec::new(),
            nulls: ColumnNulls::default(),
            coding: coded_width.and(domain.cloned()),
            width: coded_width.unwrap_or(width),
            step: if let Some(Domain::Range { step, .. }) = domain { *step } else { 1 },
            rows: 0,
        }
    }

    /// Returns the bytes that the leaf takes for a row in which it is absent.
    pub fn absent_bytes(&self) -> usize {
        if self.lists.is_empty() { 1 + self.width } else { size_of::<u64>() }
    }

    /// Makes the leaf absent in each of the first `rows` rows that has given it no cell.
    pub fn fill_to(&mut self, rows: usize) {
        let absent = rows - self.rows;
        if let Some(list) = self.lists.first_mut() {
            list.ends.resize(rows, list.entries);
        } else {
            self.null_map.resize(rows, 1);
            self.values.resize(self.values.len() + absent * self.width, 0);
        }
        self.nulls.absent += absent as u64;
        self.rows = rows;
    }

    /// Empties the leaf for the next block, and frees its memory, since the block that has been
    /// copied from it may wait long for the server. The counts of nulls stay.
    pub fn clear(&mut self) {
        self.lists.iter_mut().for_each(|list| *list = List::new(list.entry_level));
        self.null_map = Vec::new();
        self.values = Vec::new();
        self.rows = 0;
    }

    /// Begins the lists and entries that a cell's levels call for. Returns false if the cell stands
    /// for a list without entries, and so for no value.
    #[inline(always)]
    fn enter_lists(&mut self, Level { defined, repeated }: Level) -> bool {
        for (depth, list) in (1..).zip(&mut self.lists) {
            if repeated < depth {
                list.ends.push(list.entries);
            }
            if defined < list.entry_level {
                return false;
            }
            if repeated <= depth {
                list.entries += 1;
                *list.ends.last_mut().expect("a list begins before its entries") = list.entries;
            }
        }
        true
    }

    #[inline(always)]
    fn put_text(&mut self, text: &[u8]) {
        let Some(domain) = &self.coding else { return varint::put_bytes(&mut self.values, text) };
        let number = domain.number_of(text).expect("screening has checked the value");
        let bytes = match domain {
            Domain::Ipv6 => number.to_be_bytes(),
            // A UUID is two little-endian halves, of which the high one comes first.
            Domain::Uuid => number.rotate_left(64).to_le_bytes(),
            _ => number.to_le_bytes(),
        };
        self.values.extend_from_slice(&bytes[..self.width]);
    }
}

impl CellSink for Leaf {
    #[inline(always)]
    fn begin_row(&mut self, row: u32) {
        if row as usize > self.rows {
            self.fill_to(row as usize);
        }
        self.rows = row as usize + 1;
    }

    #[inline(always)]
    fn push(&mut self, mut level: Level, value: &Value<'_>) {
        self.nulls.absent += u64::from(matches!(value, Value::Absent));
        self.nulls.unreadable += u64::from(matches!(value, Value::Unreadable));
        level.defined += i16::from(!value.is_null());
        if !self.enter_lists(level) {
            return;
        }
        self.null_map.push(value.is_null().into());
        let values = &mut self.values;
        match *value {
            Value::Null | Value::Absent | Value::Unreadable | Value::Nested(_) => {
                values.resize(values.len() + self.width, 0);
            }
            Value::Boolean(value) => values.push(value.into()),
            Value::Int32(value) => values.extend_from_slice(&value.to_le_bytes()),
            Value::Int64(value @ ..0) => {
                values.extend_from_slice(&(value - value.rem_euclid(self.step)).to_le_bytes());
            }
            Value::Int64(value) => values.extend_from_slice(&value.to_le_bytes()),
            Value::Float(value) => values.extend_from_slice(&value.to_le_bytes()),
            Value::Double(value) => values.extend_from_slice(&value.to_le_bytes()),
            Value::Decimal(value) => values.extend_from_slice(&value.to_le_bytes()[..self.width]),
            Value::Bytes(ref text) => self.put_text(text),
        }
    }
}
