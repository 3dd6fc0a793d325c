//! Rounds time down as Flume does, and knows how long a name stays the same.
//!
//! Rounding works on wall time and starts afresh each minute, hour or day, so it is not epoch
//! arithmetic.

use std::str::FromStr;

use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, ToSpan, ZonedDateTime};

use crate::options::{Interval, from_string};

const MINUTE: i64 = 60;
const HOUR: i64 = 3600;
const DAY: i64 = 86_400;

/// The finest field of the time that a name shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Month,
    Year,
}

/// Steps of so many seconds, which start afresh each period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rounding {
    step: i64,
    period: i64,
}

#[derive(Clone)]
pub struct Calendar {
    zone: TimeZone,
    rounding: Option<Rounding>,
    unit: Unit,
    /// No name changes within one of these steps.
    cells: Rounding,
}

impl FromStr for Rounding {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let length = text.parse::<Interval>()?.0;
        let step = length.as_secs() as i64;
        [(1, MINUTE), (MINUTE, HOUR), (HOUR, DAY)]
            .into_iter()
            .find(|&(unit, period)| step % unit == 0 && (1..=period).contains(&step))
            .filter(|_| length.subsec_nanos() == 0)
            .map(|(_, period)| Self { step, period })
            .ok_or_else(|| {
                format!("cannot round to {text:?}; use 1 to 60 seconds, 1 to 60 minutes or 1 to 24 hours")
            })
    }
}
from_string!(Rounding);

impl Rounding {
    fn floor(self, wall: i64) -> i64 {
        wall - wall.rem_euclid(self.period) % self.step
    }

    fn next(self, wall: i64) -> i64 {
        (self.floor(wall) + self.step).min(wall - wall.rem_euclid(self.period) + self.period)
    }
}

impl Calendar {
    pub fn new(zone: TimeZone, rounding: Option<Rounding>, unit: Unit) -> Self {
        let step = match unit {
            Unit::Millisecond | Unit::Second => 1,
            Unit::Minute => MINUTE,
            Unit::Hour => HOUR,
            Unit::Day | Unit::Month | Unit::Year => DAY,
        };
        let coarser = rounding.filter(|rounding| rounding.period > step);
        Self { zone, rounding, unit, cells: coarser.unwrap_or(Rounding { step, period: DAY }) }
    }

    /// The time that names show, or `None` if it is out of range.
    pub fn rounded(&self, ms: i64) -> Option<ZonedDateTime> {
        let (wall, _) = self.wall(ms)?;
        match self.rounding {
            None => {
                Some(Timestamp::from_millisecond(ms).ok()?.to_zoned_datetime(self.zone.clone()))
            }
            // Flume takes the later of two readings, and moves forward out of a gap.
            Some(rounding) => {
                self.zone.to_ambiguous_zoned_datetime(civil(rounding.floor(wall))?).later().ok()
            }
        }
    }

    /// Times with the same cell give the same name. Cheap enough for each event.
    #[inline]
    pub fn cell(&self, ms: i64) -> Option<(i64, i32)> {
        let (wall, offset) = self.wall(ms)?;
        Some((if self.unit == Unit::Millisecond { ms } else { self.cells.floor(wall) }, offset))
    }

    /// When the name that `ms` gives next changes.
    pub fn end(&self, ms: i64) -> Option<i64> {
        let (wall, offset) = self.wall(ms)?;
        let date = civil(wall)?.date();
        let next_date = match self.unit {
            Unit::Millisecond => return Some(ms + 1),
            Unit::Second | Unit::Minute | Unit::Hour => {
                return Some((self.cells.next(wall) - i64::from(offset)) * 1000);
            }
            Unit::Day => date.tomorrow(),
            Unit::Month => date.first_of_month().checked_add(1.month()),
            Unit::Year => date.first_of_year().checked_add(1.year()),
        };
        Some(
            next_date.ok()?.to_zoned_datetime(self.zone.clone()).ok()?.timestamp().as_millisecond(),
        )
    }

    /// Seconds since 1970 on the zone's clocks, and the zone's offset.
    #[inline]
    fn wall(&self, ms: i64) -> Option<(i64, i32)> {
        // As in Flume, zero cannot be rounded.
        if ms < i64::from(self.rounding.is_some()) {
            return None;
        }
        let offset = self.zone.to_offset(Timestamp::from_millisecond(ms).ok()?).seconds();
        Some((ms / 1000 + i64::from(offset), offset))
    }
}

fn civil(wall: i64) -> Option<DateTime> {
    Some(Offset::UTC.to_datetime(Timestamp::from_second(wall).ok()?))
}
