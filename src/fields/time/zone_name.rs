//! Finds the offset of a local time, from its zone and from the zone name that a line gives.

use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::tz::AmbiguousOffset::{Fold, Gap, Unambiguous};
use jiff::tz::{Offset, TimeZone};

/// The abbreviations for winter time that are also names of zones, each with a place that uses it.
/// In summer, some writers mean winter time by them and others the place's clock, so they are
/// taken only while the place uses them.
const WINTER_NAMES: [(&str, &str); 5] = [
    ("CET", "Europe/Brussels"),
    ("EET", "Europe/Athens"),
    ("EST", "America/New_York"),
    ("MST", "America/Denver"),
    ("WET", "Europe/Lisbon"),
];

/// Returns the offset of a local time. If a clock change repeats the time, the earlier instant
/// counts. If a change skips the time, the time moves forward.
#[inline]
pub fn offset_in(zone: &TimeZone, wall: DateTime) -> Offset {
    match zone.to_ambiguous_timestamp(wall).offset() {
        Unambiguous { offset } | Gap { before: offset, .. } | Fold { before: offset, .. } => offset,
    }
}

/// Returns the offset that a name stands for. `name` is an abbreviation that `zone` used around
/// that time, or else the name of a zone.
pub fn offset_named(name: &str, zone: &TimeZone, wall: DateTime) -> Option<Offset> {
    abbreviated(name, zone, wall).or_else(|| {
        if let Some((_, place)) =
            WINTER_NAMES.iter().find(|(own, _)| own.eq_ignore_ascii_case(name))
        {
            return abbreviated(name, &TimeZone::get(place).ok()?, wall);
        }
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
