//! The less usual ways in which programs write a count since 1970, or an RFC 3339 time.

use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};

use super::zone_name::offset_in;
use crate::fields::number::scaled_with_exponent;

/// Reads a count such as `1722557265.5` or `1.7225572655E9`, times ten to the `scale`.
#[inline]
pub fn read_count(text: &[u8], scale: u32) -> Option<i128> {
    Some(scaled_with_exponent(text, scale)?.0)
}

/// Reads an ISO 8601 time, which is in `zone` unless it shows another. The zone may follow a space,
/// as Ruby and Git write it, or as Go does: `2024-03-05 10:00:00 +0100 CET m=+0.01`. An
/// abbreviation without an offset is refused, because `EST` means several zones.
pub fn read_iso8601(text: &[u8], zone: &TimeZone) -> Option<(DateTime, Offset)> {
    if let Ok(pieces) = Pieces::parse(text) {
        let wall = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        let offset = match (pieces.to_numeric_offset(), pieces.to_time_zone().ok()) {
            (Some(offset), _) => offset,
            (None, named) => offset_in(named?.as_ref().unwrap_or(zone), wall),
        };
        return Some((wall, offset));
    }
    let text = str::from_utf8(text).ok()?;
    let text = text.split_once(" m=").map_or(text, |(time, _monotonic)| time);
    let space = text.find(':').and_then(|colon| Some(colon + text[colon..].find(' ')?))?;
    let time = &text[..space];
    let shown = &text[space + 1..];
    if Pieces::parse(time).ok()?.offset().is_some() {
        return None;
    }
    let wall: DateTime = time.parse().ok()?;
    if !shown.starts_with(['+', '-']) {
        return matches!(shown, "Z" | "UTC" | "GMT").then_some((wall, Offset::UTC));
    }
    let (offset, abbreviation) = shown.split_once(' ').unwrap_or((shown, ""));
    if abbreviation.contains(' ') {
        return None;
    }
    Some((wall, Pieces::parse(&format!("{time}{offset}")).ok()?.to_numeric_offset()?))
}
