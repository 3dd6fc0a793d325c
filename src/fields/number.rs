//! Decimal numbers, read without rounding.

/// The number times ten to the `scale`, cut to an integer, and whether only zeros were cut.
#[inline(always)]
pub fn scaled(text: &[u8], scale: u32) -> Option<(i128, bool)> {
    // Most are a few digits and nothing else, where nothing can overflow.
    match digits(text) {
        Some(value) if scale <= 18 => {
            Some((i128::from(value) * i128::from(10u64.pow(scale)), true))
        }
        _ => scaled_in_general(text, scale),
    }
}

/// As `str::parse` reads it.
#[inline]
pub fn integer(text: &[u8]) -> Option<i64> {
    match digits(text) {
        Some(value) => value.try_into().ok(),
        None => str::from_utf8(text).ok()?.parse().ok(),
    }
}

/// `None` unless the text is 1 to 19 digits.
#[inline(always)]
pub fn digits(text: &[u8]) -> Option<u64> {
    let first = (1..=19).contains(&text.len()).then_some(0)?;
    text.iter().try_fold(first, |value, byte| {
        let digit = byte.wrapping_sub(b'0');
        (digit <= 9).then(|| value * 10 + u64::from(digit))
    })
}

fn scaled_in_general(text: &[u8], scale: u32) -> Option<(i128, bool)> {
    let (sign, digits) = match text {
        [b'-', digits @ ..] => (-1, digits),
        [b'+', digits @ ..] | digits => (1, digits),
    };
    let (mut value, mut places, mut has_digit, mut is_exact) = (0u128, None, false, true);
    for &byte in digits {
        match (byte, places) {
            (b'.', None) => places = Some(0),
            (b'0'..=b'9', Some(kept)) if kept == scale => is_exact &= byte == b'0',
            (b'0'..=b'9', _) => {
                value = value.checked_mul(10)?.checked_add((byte - b'0').into())?;
                places = places.map(|kept| kept + 1);
            }
            _ => return None,
        }
        has_digit |= byte != b'.';
    }
    let value = value.checked_mul(10u128.checked_pow(scale - places.unwrap_or(0))?)?;
    has_digit.then_some((sign * i128::try_from(value).ok()?, is_exact))
}
