//! Signed numbers as Parquet and Iceberg store decimals.

/// A decimal's digits, in the fewest bytes.
pub fn decimal_to_bytes(value: i128) -> Vec<u8> {
    let spare_bits = if value < 0 { value.leading_ones() } else { value.leading_zeros() } - 1;
    value.to_be_bytes()[spare_bits as usize / 8..].to_vec()
}

/// From up to 16 bytes, the most significant first.
pub fn signed_from_bytes(bytes: impl IntoIterator<Item = u8>) -> i128 {
    let mut bytes = bytes.into_iter();
    let first = i128::from(bytes.next().unwrap_or(0) as i8);
    bytes.fold(first, |value, byte| value << 8 | i128::from(byte))
}
