//! Collects a column's distinct values, if they are few.

use std::hash::Hash;

use foldhash::HashMap;
use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescriptor;

use super::plain;

/// A column whose distinct values take more than this gains little from a dictionary, which costs
/// time.
const BYTES_MAX: usize = 128 << 10;
/// If hardly any of the first this many values repeats, the column is assumed to hold ids or times.
const SAMPLE: usize = 1024;

#[derive(Default)]
pub struct Dictionary {
    /// The distinct values, in the plain encoding.
    pub values: Vec<u8>,
    pub len: u32,
    /// The index in the dictionary of each value of the column.
    pub indices: Vec<u32>,
}

impl Dictionary {
    pub fn of(values: &[u8], physical: Physical) -> Option<Self> {
        match physical {
            Physical::BYTE_ARRAY => Self::gather(plain::texts(values), plain::put_text),
            Physical::INT32 | Physical::FLOAT => {
                let numbers = plain::numbers(values).map(u32::from_ne_bytes);
                Self::gather(numbers, |out, number| out.extend(number.to_ne_bytes()))
            }
            Physical::INT64 | Physical::DOUBLE => {
                let numbers = plain::numbers(values).map(u64::from_ne_bytes);
                Self::gather(numbers, |out, number| out.extend(number.to_ne_bytes()))
            }
            Physical::INT96 => Self::gather(plain::numbers::<12>(values), |out, it| out.extend(it)),
            // Old readers do not support a dictionary for these types.
            Physical::BOOLEAN | Physical::FIXED_LEN_BYTE_ARRAY => None,
        }
    }

    /// Returns the values that these indices stand for, each once, in the plain encoding.
    pub fn values_at(&self, leaf: &ColumnDescriptor, indices: &[u32]) -> Vec<u8> {
        let mut is_used = vec![false; self.len as usize];
        indices.iter().for_each(|index| is_used[*index as usize] = true);
        let mut used = Vec::new();
        for (value, _) in plain::values(leaf, &self.values).zip(is_used).filter(|(_, is)| *is) {
            used.extend_from_slice(value);
        }
        used
    }

    fn gather<T: Copy + Eq + Hash>(
        values: impl Iterator<Item = T>,
        put: impl Fn(&mut Vec<u8>, T),
    ) -> Option<Self> {
        let mut all = Self::default();
        let mut known = HashMap::default();
        for value in values {
            let index = known.get(&value).copied().unwrap_or_else(|| {
                put(&mut all.values, value);
                known.insert(value, all.len);
                all.len += 1;
                all.len - 1
            });
            all.indices.push(index);
            let is_varied = all.indices.len() == SAMPLE && all.len as usize > SAMPLE * 31 / 32;
            if is_varied || all.values.len() > BYTES_MAX {
                return None;
            }
        }
        ((all.len as usize) < all.indices.len()).then_some(all)
    }
}
