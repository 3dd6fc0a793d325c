//! The offset that a clock on the wall had, by its zone and the name that a line gives it.

use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::tz::AmbiguousOffset::{Fold, Gap, Unambiguous};
use jiff::tz::{Offset, TimeZone};

/// A time that a clock change repeats is the earlier one, and one that it skips moves forward.
#[inline]
pub fn offset_in(zone: &TimeZone, wall: DateTime) -> Offset {
    match zone.to_ambiguous_timestamp(wall).offset() {
        Unambiguous { offset } | Gap { before: offset, .. } | Fold { before: offset, .. } => offset,
    }
}

/// `name` is an abbreviation that `zone` used around then, or else the name of a zone.
pub fn offset_named(name: &str, zone: &TimeZone, wall: DateTime) -> Option<Offset> {
    abbreviated(name, zone, wall).or_else(|| {
        // "CET" is both, and as an abbreviation it tells the two passes of a repeated hour apart.
        let named = TimeZone::get(name).ok()?;
        Some(abbreviated(name, &named, wall).unwrap_or_else(|| offset_in(&named, wall)))
    })
}

fn abbreviated(name: &str, zone: &TimeZone, wall: DateTime) -> Option<Offset> {
    let likely = offset_in(zone, wall).to_timestamp(wall).ok()?;
    [0, 2, -2].into_iter().find_map(|hours| {
        let info = zone.to_offset_info(likely.checked_add(SignedDuration::from_hours(hours)).ok()?);
        info.abbreviation().eq_ignore_ascii_case(name).then(|| info.offset())
    })
}
