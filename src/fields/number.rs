//! Decimal numbers, read without rounding.

/// The number times ten to the `scale`, cut to an integer, and whether only zeros were cut.
#[inline(always)]
pub fn scaled(text: &[u8], scale: u32) -> Option<(i128, bool)> {
    // Most are a few digits and nothing else, where nothing can overflow.
    if text.is_empty() || text.len() > 19 || scale > 18 {
        return scaled_in_general(text, scale);
    }
    let mut value = 0;
    for digit in text.iter().map(|byte| byte.wrapping_sub(b'0')) {
        if digit > 9 {
            return scaled_in_general(text, scale);
        }
        value = value * 10 + u64::from(digit);
    }
    Some((i128::from(value) * i128::from(10u64.pow(scale)), true))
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
