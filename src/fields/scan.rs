//! Searches short texts, for which a call to `memchr` costs more than it saves. The functions test
//! eight bytes at a time in a register.

const ONES: u64 = u64::MAX / 255;
const TOPS: u64 = ONES << 7;

/// Sets the top bit of the first byte that is below `limit`, and of no earlier byte.
#[inline(always)]
pub fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word & TOPS
}

/// Sets the top bit of the first byte that equals `byte`, and of no earlier byte.
#[inline(always)]
pub fn equal(word: u64, byte: u8) -> u64 {
    below(word ^ (ONES * u64::from(byte)), 1)
}

/// Counts the bytes before the first wanted byte. `in_word` tests eight bytes as `below` does, and
/// `is_wanted` tests one byte. The two tests must agree.
#[inline(always)]
pub fn len_before(
    text: &[u8],
    in_word: impl Fn(u64) -> u64,
    is_wanted: impl Fn(u8) -> bool,
) -> usize {
    let (words, rest) = text.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let found = in_word(u64::from_le_bytes(*word));
        if found != 0 {
            return 8 * index + found.trailing_zeros() as usize / 8;
        }
    }
    8 * words.len() + rest.iter().take_while(|byte| !is_wanted(**byte)).count()
}

#[inline(always)]
pub fn find_near(byte: u8, text: &[u8]) -> Option<usize> {
    let at = len_before(text, |word| equal(word, byte), |found| found == byte);
    (at < text.len()).then_some(at)
}

/// Does what `<[u8]>::starts_with` does, for a `prefix` of a few bytes, without a call to `memcmp`.
#[inline(always)]
pub fn starts_with(text: &[u8], prefix: &[u8]) -> bool {
    text.len() >= prefix.len() && prefix.iter().zip(text).all(|(wanted, byte)| wanted == byte)
}

#[inline(always)]
pub fn leading_digits(text: &[u8]) -> usize {
    let in_word = |word: u64| {
        let values = word ^ (ONES * u64::from(b'0'));
        (values.wrapping_add(ONES * (0x80 - 10)) | values) & TOPS
    };
    len_before(text, in_word, |byte| !byte.is_ascii_digit())
}

/// Returns whether the text is ASCII. The standard library tests the last bytes one by one, which
/// takes half of its time on a typical line.
#[inline(always)]
pub fn is_ascii(text: &[u8]) -> bool {
    let Some(last) = text.last_chunk() else { return text.is_ascii() };
    let blocks = text.as_chunks().0.iter().map(|block| u128::from_ne_bytes(*block));
    let all = blocks.fold(u128::from_ne_bytes(*last), |all, block| all | block);
    (all as u64 | (all >> 64) as u64) & TOPS == 0
}

/// Returns a line without the UTF-8 BOMs at its start, which are left where files were joined.
#[inline]
pub fn without_bom(mut line: &[u8]) -> &[u8] {
    while let Some(rest) = line.strip_prefix("\u{FEFF}".as_bytes()) {
        line = rest;
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_byte_is_told_apart_at_any_place() {
        for (byte, at) in (0..=255).flat_map(|byte| (0..19).map(move |at| (byte, at))) {
            let mut text = *b"0123456789012345678";
            text[at] = byte;
            assert_eq!(find_near(byte, &text), text.iter().position(|it| *it == byte));
            assert_eq!(is_ascii(&text), byte.is_ascii());
            let digits = text.iter().take_while(|it| it.is_ascii_digit()).count();
            assert_eq!(leading_digits(&text), digits);
        }
    }
}
