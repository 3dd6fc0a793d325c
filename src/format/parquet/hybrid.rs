//! Parquet's encoding of small numbers: long runs are counted, and the rest is packed into bits.

use crate::base::varint;

const RUN_MIN: usize = 16;
/// A packed run has at most 63 groups of eight, so that its header is one byte, as with other
/// writers.
const PACKED_MAX: usize = 504;

/// Returns the number of bits that hold every number up to `greatest`.
pub fn width(greatest: u32) -> u32 {
    greatest.max(1).ilog2() + 1
}

pub fn put(out: &mut Vec<u8>, numbers: &[u32], width: u32) {
    let mut unwritten = 0;
    let mut at = 0;
    while let Some(&first) = numbers.get(at) {
        let run = numbers[at..].iter().take_while(|number| **number == first).count();
        if run < RUN_MIN {
            // The search moves in steps of eight, because only the last packed group may be
            // shorter.
            at += 8;
            continue;
        }
        put_groups(out, &numbers[unwritten..at], width);
        put_run(out, first, run, width);
        at += run;
        unwritten = at;
    }
    put_groups(out, &numbers[unwritten..], width);
}

pub fn put_run(out: &mut Vec<u8>, number: u32, count: usize, width: u32) {
    varint::put(out, (count as u64) << 1);
    out.extend_from_slice(&number.to_le_bytes()[..width.div_ceil(8) as usize]);
}

fn put_groups(out: &mut Vec<u8>, numbers: &[u32], width: u32) {
    for numbers in numbers.chunks(PACKED_MAX) {
        let groups = numbers.len().div_ceil(8);
        out.push((groups << 1 | 1) as u8);
        let end = out.len() + groups * width as usize;
        put_bits(out, numbers.iter().map(|number| u64::from(*number)), width);
        out.resize(end, 0);
    }
}

/// Packs numbers of under 64 bits, filling each byte from its lowest bit up.
pub fn put_bits(out: &mut Vec<u8>, numbers: impl Iterator<Item = u64>, width: u32) {
    let mut bits = 0;
    let mut count = 0;
    for number in numbers {
        bits |= number << count;
        count += width;
        if count >= u64::BITS {
            out.extend_from_slice(&bits.to_le_bytes());
            count -= u64::BITS;
            bits = number >> (width - count);
        }
    }
    out.extend_from_slice(&bits.to_le_bytes()[..count.div_ceil(8) as usize]);
}
