//! Reads back values that are in Parquet's plain encoding.

use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescriptor;

/// Iterates over the bytes of each value, which for a text include its length. A boolean is taken to
/// be one byte.
pub fn values<'a>(
    leaf: &ColumnDescriptor,
    mut plain: &'a [u8],
) -> impl Iterator<Item = &'a [u8]> + Clone + use<'a> {
    let fixed_len = fixed_len(leaf);
    std::iter::from_fn(move || {
        let of_text =
            || Some(size_of::<u32>() + u32::from_le_bytes(*plain.first_chunk()?) as usize);
        let len = fixed_len.or_else(of_text)?;
        plain.split_off(..len)
    })
}

/// Returns how many bytes the first `count` values take.
pub fn len_of_first(leaf: &ColumnDescriptor, plain: &[u8], count: usize) -> usize {
    match fixed_len(leaf) {
        Some(len) => len * count,
        None => values(leaf, plain).take(count).map(<[u8]>::len).sum(),
    }
}

fn fixed_len(leaf: &ColumnDescriptor) -> Option<usize> {
    match leaf.physical_type() {
        Physical::BOOLEAN => Some(1),
        Physical::INT32 | Physical::FLOAT => Some(4),
        Physical::INT64 | Physical::DOUBLE => Some(8),
        Physical::INT96 => Some(12),
        Physical::FIXED_LEN_BYTE_ARRAY => Some(leaf.type_length() as usize),
        Physical::BYTE_ARRAY => None,
    }
}

/// Iterates over texts, each of which follows its length.
pub fn texts(mut plain: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    std::iter::from_fn(move || {
        let (len, rest) = plain.split_first_chunk()?;
        let text;
        (text, plain) = rest.split_at(u32::from_le_bytes(*len) as usize);
        Some(text)
    })
}

pub fn numbers<const N: usize>(plain: &[u8]) -> impl Iterator<Item = [u8; N]> + Clone {
    plain.as_chunks().0.iter().copied()
}

#[inline(always)]
pub fn put_text(plain: &mut Vec<u8>, text: &[u8]) {
    plain.extend_from_slice(&(text.len() as u32).to_le_bytes());
    plain.extend_from_slice(text);
}
