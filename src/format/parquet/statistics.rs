//! Computes the statistics in a file's footer: the least and greatest value of a column in one row
//! group or page.

use parquet::basic::{ConvertedType, Type as Physical};
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescriptor;

use super::plain::{numbers, put_text, texts};
use crate::format::columns::kind::signed_from_bytes;

/// A bound that is longer than this is cut, unless no shorter text is a valid bound.
pub const BOUND_BYTES_MAX: usize = 64;
/// For each length of a text, the mask of the bits in its 16-byte head that belong to the text.
const HEAD_MASKS: [u128; 17] = {
    let mut masks = [u128::MAX; 17];
    let mut len = 0;
    while len < 16 {
        masks[len] = !(u128::MAX >> (8 * len));
        len += 1;
    }
    masks
};

/// Computes a leaf's statistics. `values` are in the plain encoding, except that booleans take a
/// byte each.
pub fn statistics(leaf: &ColumnDescriptor, values: &[u8], nulls: u64) -> Statistics {
    // Parquet readers from before 2017 read only the older fields, whose order suits numbers.
    fn of_numbers<T>(bounds: Option<(T, T)>, nulls: u64) -> ValueStatistics<T> {
        of(bounds, nulls).with_backwards_compatible_min_max(true)
    }
    let floats = |all: &mut dyn Iterator<Item = f64>| {
        let mut has_nan = false;
        let (least, greatest) = bounds(all.inspect(|number| has_nan |= number.is_nan()))?;
        // Engines take bounds to hold for every row, even to delete a file by, and none holds for
        // a NaN. A zero of either sign must be within them.
        (!has_nan).then_some((if least == 0.0 { -0.0 } else { least }, greatest + 0.0))
    };
    match leaf.physical_type() {
        Physical::BOOLEAN => of(bounds(values.iter().map(|byte| *byte == 1)), nulls).into(),
        Physical::INT32 => {
            of_numbers(bounds(numbers(values).map(i32::from_le_bytes)), nulls).into()
        }
        Physical::INT64 => {
            of_numbers(bounds(numbers(values).map(i64::from_le_bytes)), nulls).into()
        }
        // INT96 has no agreed order, so it gets no bounds.
        Physical::INT96 => Statistics::Int96(of(None, nulls)),
        Physical::FLOAT => {
            let both = floats(&mut numbers(values).map(|it| f32::from_le_bytes(it).into()));
            of_numbers(both.map(|(least, greatest)| (least as f32, greatest as f32)), nulls).into()
        }
        Physical::DOUBLE => {
            of_numbers(floats(&mut numbers(values).map(f64::from_le_bytes)), nulls).into()
        }
        Physical::FIXED_LEN_BYTE_ARRAY => {
            let decimals = values.chunks(leaf.type_length() as usize);
            let both = bounds(decimals.map(|it| (signed_from_bytes(it.iter().copied()), it)));
            let own = |(_, bytes): (i128, &[u8])| bytes.to_vec().into();
            Statistics::FixedLenByteArray(of(both.map(|(a, b)| (own(a), own(b))), nulls))
        }
        Physical::BYTE_ARRAY => {
            of_texts(values, leaf.converted_type() == ConvertedType::UTF8, nulls).into()
        }
    }
}

fn of<T>(bounds: Option<(T, T)>, nulls: u64) -> ValueStatistics<T> {
    let (least, greatest) = bounds.unzip();
    ValueStatistics::new(least, greatest, None, Some(nulls), false)
}

#[inline]
fn bounds<T: Copy + PartialOrd>(mut values: impl Iterator<Item = T>) -> Option<(T, T)> {
    let (mut least, mut greatest) = values.next().map(|first| (first, first))?;
    for value in values {
        if value < least {
            least = value;
        } else if value > greatest {
            greatest = value;
        }
    }
    Some((least, greatest))
}

/// Returns the least and the greatest of some texts, in the plain encoding as the texts are.
pub fn extreme_texts(values: &[u8]) -> Vec<u8> {
    let mut extremes = Vec::new();
    let Some(first) = texts(values).next() else { return extremes };
    let mut least = (head_of(first, first.len()), first);
    let mut greatest = least;
    // This loop does not use `bounds` and `texts`, since the compiler would make a call for each text.
    let mut rest = values;
    while let Some((len, from_text)) = rest.split_first_chunk() {
        let text;
        (text, rest) = from_text.split_at(u32::from_le_bytes(*len) as usize);
        let own = (head_of(from_text, text.len()), text);
        if own < least {
            least = own;
        } else if own > greatest {
            greatest = own;
        }
    }
    put_text(&mut extremes, least.1);
    put_text(&mut extremes, greatest.1);
    extremes
}

/// Returns the first 16 bytes of a text as a number, which decides most comparisons. They are read
/// with whatever follows the text, since a copy of the right length would cost a call.
#[inline(always)]
fn head_of(from_text: &[u8], len: usize) -> u128 {
    let head = match from_text.first_chunk() {
        Some(bytes) => *bytes,
        None => std::array::from_fn(|at| *from_text.get(at).unwrap_or(&0)),
    };
    u128::from_be_bytes(head) & HEAD_MASKS[len.min(16)]
}

fn of_texts(values: &[u8], is_utf8: bool, nulls: u64) -> ValueStatistics<ByteArray> {
    let Some((least, greatest)) = bounds(texts(values)) else {
        return of(None, nulls);
    };
    let low = cut(least, is_utf8);
    let high = above(greatest, is_utf8);
    let is_least = low == least;
    let is_greatest = high == greatest;
    let both = Some((low.to_vec().into(), high.into()));
    of(both, nulls).with_min_is_exact(is_least).with_max_is_exact(is_greatest)
}

fn cut(text: &[u8], is_utf8: bool) -> &[u8] {
    let start = &text[..text.len().min(BOUND_BYTES_MAX)];
    match str::from_utf8(start) {
        Err(error) if is_utf8 => &start[..error.valid_up_to()],
        _ => start,
    }
}

/// Returns an upper bound: the text itself, or a shorter text that sorts after it.
fn above(text: &[u8], is_utf8: bool) -> Vec<u8> {
    let mut start = cut(text, is_utf8).to_vec();
    if start.len() == text.len() {
        return start;
    }
    while let Some(last) = start.pop() {
        if let Some(next) = last.checked_add(1) {
            start.push(next);
            if !is_utf8 || str::from_utf8(&start).is_ok() {
                return start;
            }
            start.pop();
        }
    }
    text.to_vec()
}
