//! The spelling of RFC 3339 that nearly every log uses, read in a fraction of the general time.

use jiff::civil::Date;
use jiff::tz::Offset;

use crate::fields::number::digits;

/// Epoch microseconds and the offset of `2026-04-27T10:00:00.123Z` or `…+02:00`. `None` for any
/// other text, which may yet be a time.
#[inline(always)]
pub fn read_rfc3339(text: &[u8]) -> Option<(i64, Offset)> {
    let (head, rest) = text.split_first_chunk::<19>()?;
    let [_, _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', _, _, b':', _, _] = head else {
        return None;
    };
    let (fraction, offset) = match rest {
        [fraction @ .., b'Z'] => (fraction, Offset::UTC),
        [fraction @ .., sign @ (b'+' | b'-'), h0, h1, b':', m0, m1] => {
            let minutes = below(24, &[*h0, *h1])? * 60 + below(60, &[*m0, *m1])?;
            let seconds = minutes as i32 * if *sign == b'+' { 60 } else { -60 };
            (fraction, Offset::from_seconds(seconds).ok()?)
        }
        _ => return None,
    };
    let micros = match fraction {
        [] => 0,
        [b'.', places @ ..] if places.len() <= 6 => {
            digits(places)? * 10u64.pow(6 - places.len() as u32)
        }
        _ => return None,
    };
    let [year, month, day] = [digits(&head[..4])?, digits(&head[5..7])?, digits(&head[8..10])?];
    let midnight = epoch_day(Date::new(year as i16, month as i8, day as i8).ok()?) * 86_400;
    let second =
        below(24, &head[11..13])? * 3600 + below(60, &head[14..16])? * 60 + below(60, &head[17..])?;
    let seconds = midnight + second as i64 - i64::from(offset.seconds());
    Some((seconds * 1_000_000 + micros as i64, offset))
}

/// Counts years from March, so that a leap day comes last, and from 400 years before the year 0.
#[inline(always)]
fn epoch_day(date: Date) -> i64 {
    const DAYS_TO_1970: i64 = 865_566;
    let (month, day) = (date.month() as u32, date.day() as u32);
    let (year, month) = ((date.year() + 400) as u32 - u32::from(month < 3), (month + 9) % 12);
    let leap_days = year / 4 - year / 100 + year / 400;
    i64::from(year * 365 + leap_days + (153 * month + 2) / 5 + day) - DAYS_TO_1970
}

#[inline(always)]
fn below(limit: u64, text: &[u8]) -> Option<u64> {
    digits(text).filter(|number| *number < limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_it_reads_is_what_the_library_reads() {
        let (mut rng, mut read) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let usual = [
                "2024-02-29T23:59:59Z",
                "1969-12-30T00:10:00.5-09:30",
                "2026-04-27T10:00:00.123456+02:00",
            ];
            let mut text = rng.choice(usual).unwrap().as_bytes().to_vec();
            for _ in 0..rng.u8(..3) {
                let at = rng.usize(..text.len());
                text[at] = rng.choice(*b"0123456789.:-+Z ").unwrap();
            }
            let Some((micros, _)) = read_rfc3339(&text) else { continue };
            let text = String::from_utf8(text).unwrap();
            assert_eq!(text.parse::<jiff::Timestamp>().unwrap().as_microsecond(), micros, "{text}");
            read += 1;
        }
        assert!(read > 5000);
    }
}
