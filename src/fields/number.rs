//! Reads decimal numbers without rounding them.

use super::scan::leading_digits;

/// Returns the number times ten to the `scale`, cut to an integer, and whether the cut was exact.
#[inline(always)]
pub fn scaled(text: &[u8], scale: u32) -> Option<(i128, bool)> {
    // Most numbers are a few digits and nothing else, and those cannot overflow.
    match digits(text) {
        Some(value) if scale <= 18 => {
            Some((i128::from(value) * i128::from(10u64.pow(scale)), true))
        }
        _ => scaled_in_general(text, scale),
    }
}

/// Does what `scaled` does, also for a number with an exponent, such as `1.7e18`.
#[inline]
pub fn scaled_with_exponent(text: &[u8], scale: u32) -> Option<(i128, bool)> {
    scaled(text, scale).or_else(|| {
        let at = memchr::memchr2(b'e', b'E', text)?;
        let scale = integer(&text[at + 1..])?.checked_add(scale.into())?;
        scaled(&text[..at], scale.try_into().ok()?)
    })
}

/// Reads an integer exactly as `str::parse` does, but more quickly.
#[inline]
pub fn integer(text: &[u8]) -> Option<i64> {
    match digits(text) {
        Some(value) => value.try_into().ok(),
        None => str::from_utf8(text).ok()?.parse().ok(),
    }
}

/// Reads a text of 1 to 19 digits, and returns `None` for any other text.
#[inline(always)]
pub fn digits(text: &[u8]) -> Option<u64> {
    let (first, rest) = match text.split_first_chunk() {
        _ if !(1..=19).contains(&text.len()) => return None,
        Some((eight, rest)) => (eight_digits(eight)?, rest),
        None => (0, text),
    };
    rest.iter().try_fold(first, |value, byte| {
        let digit = byte.wrapping_sub(b'0');
        (digit <= 9).then(|| value * 10 + u64::from(digit))
    })
}

/// Reads eight digits in one register, by joining neighbours into pairs, then fours, then all
/// eight.
#[inline(always)]
fn eight_digits(text: &[u8; 8]) -> Option<u64> {
    let ones = u64::from_le_bytes(*text) & 0x0f0f_0f0f_0f0f_0f0f;
    let pairs = (ones * 10 + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    (leading_digits(text) == 8).then_some((fours & 0xffff) * 10_000 + (fours >> 32))
}

/// Reads a short number such as `12.5`. Its digits and their power of ten are both exact as
/// doubles, so one division rounds the number correctly.
#[inline(always)]
pub fn short_double(text: &[u8]) -> Option<f64> {
    const POWERS: [f64; 15] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];
    let is_negative = *text.first()? == b'-';
    let text = &text[usize::from(is_negative)..];
    if text.len() > POWERS.len() || !text.first()?.is_ascii_digit() {
        return None;
    }
    let mut value = 0;
    let mut places = None;
    for (at, byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' => value = value * 10 + i64::from(byte - b'0'),
            b'.' if places.is_none() => places = Some(text.len() - 1 - at),
            _ => return None,
        }
    }
    let size = value as f64 / POWERS[places.unwrap_or(0)];
    Some(if is_negative { -size } else { size })
}

fn scaled_in_general(text: &[u8], scale: u32) -> Option<(i128, bool)> {
    let (sign, digits) = match text {
        [b'-', digits @ ..] => (-1, digits),
        [b'+', digits @ ..] | digits => (1, digits),
    };
    let mut value = 0u128;
    let mut places = None;
    let mut has_digit = false;
    let mut is_exact = true;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_ways_read_what_the_library_reads() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut doubles = 0;
        for _ in 0..50_000 {
            let mut text: Vec<_> = (0..rng.usize(1..22)).map(|_| rng.u8(b'0'..=b'9')).collect();
            for _ in 0..rng.u8(..3) {
                let at = rng.usize(..text.len());
                text[at] = rng.choice(*b"...-+/: e").unwrap();
            }
            let written = str::from_utf8(&text).unwrap();
            assert_eq!(integer(&text), written.parse().ok(), "{written}");
            if let Some(double) = short_double(&text) {
                assert_eq!(Ok(double), written.parse(), "{written}");
                doubles += 1;
            }
        }
        assert!(doubles > 10_000);
    }
}
