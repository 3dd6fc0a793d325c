//! Finds the *stops* of a text: its quotes, backslashes and control characters.
//!
//! Most of a log line is within strings, and a string without escapes ends at its first stop. One
//! look at 64 bytes finds the stops of several strings.

const BLOCK_BYTES: usize = 64;

/// The stops of the block that was looked at last.
#[derive(Default)]
pub struct Stops {
    /// The offset just after the block.
    end: usize,
    bits: u64,
    /// Whether any block has had a byte that is not ASCII.
    pub has_non_ascii: bool,
}

/// What one look at a block finds.
#[derive(Debug, PartialEq)]
struct Block {
    /// One bit for each byte, the first byte's lowest.
    stops: u64,
    has_non_ascii: bool,
}

impl Stops {
    /// Returns the offset of the first stop from `at` on, or else the length of the text. Each call
    /// must pass the same text, and an offset that is after the last result and within the text.
    #[inline(always)]
    pub fn next(&mut self, text: &[u8], mut at: usize) -> usize {
        if at < self.end {
            // The shift takes this negative distance modulo 64, which is the offset in the block.
            let later = self.bits.wrapping_shr(at.wrapping_sub(self.end) as u32);
            if later != 0 {
                return at + later.trailing_zeros() as usize;
            }
            at = self.end;
        }
        loop {
            let (block, skipped) = match text[at..].first_chunk() {
                Some(bytes) => (look_at(bytes), 0),
                None => look_at_end(text, at),
            };
            self.has_non_ascii |= block.has_non_ascii;
            self.bits = block.stops;
            self.end = at + BLOCK_BYTES - skipped;
            let later = block.stops >> skipped;
            if later != 0 {
                return at + later.trailing_zeros() as usize;
            }
            at = self.end;
        }
    }
}

/// Looks at the block whose last byte is the one after the text, which counts as a stop. Also
/// returns how many of the block's bytes come before `at`.
#[inline(always)]
fn look_at_end(text: &[u8], at: usize) -> (Block, usize) {
    // The block reaches back, so that only a short text needs to be copied.
    let block = text.last_chunk().map_or_else(|| look_at_short(text), look_at);
    (Block { stops: block.stops >> 1 | 1 << 63, ..block }, BLOCK_BYTES - 1 - (text.len() - at))
}

#[inline(never)]
fn look_at_short(text: &[u8]) -> Block {
    let mut bytes = [b' '; BLOCK_BYTES];
    bytes[BLOCK_BYTES - text.len()..].copy_from_slice(text);
    look_at(&bytes)
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn look_at(block: &[u8; BLOCK_BYTES]) -> Block {
    use std::arch::x86_64::{
        _mm_cmpeq_epi8, _mm_loadu_si128, _mm_min_epu8, _mm_movemask_epi8, _mm_or_si128,
        _mm_set1_epi8, _mm_setzero_si128, _mm_xor_si128,
    };
    // SAFETY: every x86-64 has SSE2, and each load reads one quarter of the block.
    unsafe {
        let mut stops = 0;
        let mut all = _mm_setzero_si128();
        for (index, quarter) in block.as_chunks::<16>().0.iter().enumerate() {
            let bytes = _mm_loadu_si128(quarter.as_ptr().cast());
            // XOR with 2 turns the quote, 0x22, into 0x20 and keeps control characters below that.
            // So one comparison finds both.
            let flipped = _mm_xor_si128(bytes, _mm_set1_epi8(2));
            let low = _mm_cmpeq_epi8(_mm_min_epu8(flipped, _mm_set1_epi8(0x20)), flipped);
            let found = _mm_or_si128(low, _mm_cmpeq_epi8(bytes, _mm_set1_epi8(b'\\' as i8)));
            stops |= u64::from(_mm_movemask_epi8(found) as u16) << (16 * index);
            all = _mm_or_si128(all, bytes);
        }
        Block { stops, has_non_ascii: _mm_movemask_epi8(all) != 0 }
    }
}

#[cfg(not(target_arch = "x86_64"))]
use look_by_words as look_at;

/// Tests eight bytes at a time in a register, which any processor can do.
#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn look_by_words(block: &[u8; BLOCK_BYTES]) -> Block {
    const ONES: u64 = u64::MAX / 255;
    const TOPS: u64 = ONES << 7;
    let below = |word: u64, limit: u64| !(((word & !TOPS) + ONES * (0x80 - limit)) | word) & TOPS;
    let mut stops = 0;
    let mut all = 0;
    for (index, word) in block.as_chunks().0.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let found = below(word ^ (ONES * 2), 0x21) | below(word ^ (ONES * u64::from(b'\\')), 1);
        // The multiplication gathers the top bits of the bytes in the highest byte.
        stops |= (found >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56 << (8 * index);
        all |= word;
    }
    Block { stops, has_non_ascii: all & TOPS != 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_processor_finds_the_stops_that_a_loop_finds() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let bytes = rng.choice([0..=0x22, 0..=0x7f, 0..=0xff, 0x5c..=0xff]).unwrap();
            let text = Vec::from_iter((0..rng.usize(..300)).map(|_| rng.u8(bytes.clone())));
            if let Some(block) = text.first_chunk() {
                assert_eq!(look_at(block), look_by_words(block));
            }
            let mut stops = Stops::default();
            let mut at = 0;
            while at <= text.len() {
                let plain = text[at..].iter().take_while(|it| !matches!(it, b'"' | b'\\' | ..0x20));
                let stop = stops.next(&text, at);
                assert_eq!(stop, at + plain.count());
                assert!(stops.has_non_ascii || text[at..stop].is_ascii());
                at = stop + rng.choice([1, 1, 2, 70]).unwrap();
            }
        }
    }
}
