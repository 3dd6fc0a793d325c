//! Decimal numbers, read without rounding.

/// The number times ten to the `scale`, cut to an integer, and whether only zeros were cut.
#[inline]
pub fn scaled(text: &[u8], scale: u32) -> Option<(i128, bool)> {
    let (sign, digits) = match text {
        [b'-', digits @ ..] => (-1, digits),
        [b'+', digits @ ..] | digits => (1, digits),
    };
    // Most numbers end within this loop, where nothing can overflow.
    let (mut head, mut read) = (0u64, 0);
    for byte in digits.iter().take(19).take_while(|byte| byte.is_ascii_digit()) {
        (head, read) = (head * 10 + u64::from(byte - b'0'), read + 1);
    }
    let (mut value, mut has_digit, mut is_exact) = (u128::from(head), read > 0, true);
    let mut places = None;
    for &byte in &digits[read..] {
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
