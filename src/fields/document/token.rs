//! Steps over the tokens of JSON. Each function gives where its token ends, or `None` for a fault.

use crate::fields::scan::{below, equal, leading_digits, len_before};

/// For any value but an object or an array. Also tells whether it is a string with an escape.
#[inline(always)]
pub fn skip_scalar(text: &[u8], at: usize) -> Option<(usize, bool)> {
    let end = match *text.get(at)? {
        b'"' => return skip_string(text, at),
        b't' => skip_word(text, at, b"true"),
        b'f' => skip_word(text, at, b"false"),
        b'n' => skip_word(text, at, b"null"),
        _ => skip_number(text, at),
    };
    Some((end?, false))
}

#[inline(always)]
pub fn skip_spaces(text: &[u8], mut at: usize) -> usize {
    while matches!(text.get(at), Some(b' ' | b'\t' | b'\n' | b'\r')) {
        at += 1;
    }
    at
}

#[inline(always)]
pub fn skip_word(text: &[u8], at: usize, word: &[u8]) -> Option<usize> {
    text[at..].starts_with(word).then_some(at + word.len())
}

/// Also tells whether the string has an escape.
#[inline(always)]
pub fn skip_string(text: &[u8], at: usize) -> Option<(usize, bool)> {
    let (mut at, mut is_escaped) = (skip_word(text, at, b"\"")?, false);
    loop {
        at += plain_len(&text[at..]);
        at += match text[at..] {
            [b'"', ..] => return Some((at + 1, is_escaped)),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => 6,
            _ => return None,
        };
        is_escaped = true;
    }
}

/// How many bytes come before the first quote, backslash or control character.
#[inline(always)]
pub fn plain_len(text: &[u8]) -> usize {
    let (blocks, rest) = text.as_chunks::<16>();
    for (index, block) in blocks.iter().enumerate() {
        let len = plain_len_of_block(block);
        if len < 16 {
            return 16 * index + len;
        }
    }
    16 * blocks.len() + plain_len_by_words(rest)
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn plain_len_of_block(block: &[u8; 16]) -> usize {
    use std::arch::x86_64::*;
    // SAFETY: every x86-64 has SSE2, and the load reads the block's 16 bytes.
    let found = unsafe {
        let bytes = _mm_loadu_si128(block.as_ptr().cast());
        let equal = |byte: u8| _mm_cmpeq_epi8(bytes, _mm_set1_epi8(byte as i8));
        let control = _mm_cmpeq_epi8(_mm_min_epu8(bytes, _mm_set1_epi8(0x1f)), bytes);
        _mm_movemask_epi8(_mm_or_si128(control, _mm_or_si128(equal(b'"'), equal(b'\\'))))
    };
    (found | 1 << 16).trailing_zeros() as usize
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn plain_len_of_block(block: &[u8; 16]) -> usize {
    plain_len_by_words(block)
}

#[inline]
fn plain_len_by_words(text: &[u8]) -> usize {
    let in_word = |word| below(word, 0x20) | equal(word, b'"') | equal(word, b'\\');
    len_before(text, in_word, |byte| matches!(byte, b'"' | b'\\' | ..0x20))
}

#[inline(always)]
fn skip_number(text: &[u8], mut at: usize) -> Option<usize> {
    let skip_digits = |at: usize| {
        let digits = leading_digits(&text[at..]);
        (digits > 0).then_some(at + digits)
    };
    at += usize::from(text[at] == b'-');
    at = if *text.get(at)? == b'0' { at + 1 } else { skip_digits(at)? };
    if text.get(at) == Some(&b'.') {
        at = skip_digits(at + 1)?;
    }
    if matches!(text.get(at), Some(b'e' | b'E')) {
        at = skip_digits(at + 1 + usize::from(matches!(text.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Some(at)
}
