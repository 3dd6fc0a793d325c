//! Parquet's `DELTA_BINARY_PACKED` encoding, which stores the differences between integers in as few
//! bits as they need. Times that rise slowly shrink to a byte or two each.

use parquet::basic::Type as Physical;

use super::hybrid::put_bits;
use super::plain::numbers;
use crate::base::varint;

const BLOCK: usize = 128;
const MINIBLOCKS: usize = 4;
const MINIBLOCK: usize = BLOCK / MINIBLOCKS;
/// A page with fewer numbers than this gains nothing.
pub const NUMBERS_MIN: usize = 64;

/// Returns a leaf's values, which are in the plain encoding, if they are integers that this encoding
/// suits. Numbers that lie far apart would not shrink, and their differences could overflow, which
/// readers handle in different ways.
pub fn suitable_numbers(physical: Physical, values: &[u8]) -> Option<Vec<i64>> {
    let (all, spread_max): (Vec<i64>, u64) = match physical {
        Physical::INT32 => {
            (numbers(values).map(|it| i32::from_le_bytes(it).into()).collect(), 1 << 24)
        }
        Physical::INT64 => (numbers(values).map(i64::from_le_bytes).collect(), 1 << 48),
        _ => return None,
    };
    let spread = all.iter().max()?.abs_diff(*all.iter().min()?);
    (spread < spread_max).then_some(all)
}

/// Appends some of the `suitable_numbers`, at least one.
pub fn put(out: &mut Vec<u8>, numbers: &[i64]) {
    for count in [BLOCK, MINIBLOCKS, numbers.len()] {
        varint::put(out, count as u64);
    }
    varint::put_signed(out, numbers[0]);
    let differences = Vec::from_iter(numbers.windows(2).map(|pair| pair[1] - pair[0]));
    for block in differences.chunks(BLOCK) {
        let least = block.iter().copied().min().unwrap_or_default();
        varint::put_signed(out, least);
        let widths_at = out.len();
        out.extend([0; MINIBLOCKS]);
        for (index, miniblock) in block.chunks(MINIBLOCK).enumerate() {
            let excesses = miniblock.iter().map(|difference| (difference - least) as u64);
            let width = u64::BITS - excesses.clone().fold(0, |all, it| all | it).leading_zeros();
            out[widths_at + index] = width as u8;
            let end = out.len() + MINIBLOCK * width as usize / 8;
            put_bits(out, excesses, width);
            out.resize(end, 0);
        }
    }
}
