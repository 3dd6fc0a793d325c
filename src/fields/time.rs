//! Times as they are written in lines.

use std::io::Write;
use std::ops::RangeInclusive;

use jiff::civil::{Date, DateTime};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::number::scaled;
use super::reason::Reason;

const BAD_TIME: Reason = "bad_time";
const IMPLAUSIBLE_YEAR: Reason = "implausible_year";
const EPOCH: DateTime = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0);
/// The units from the smallest up. Each is a thousand times the one before.
const EPOCH_UNITS: [&str; 4] = ["epoch_ns", "epoch_us", "epoch_ms", "epoch_s"];

/// `epoch_s`, `epoch_ms`, `epoch_us`, `epoch_ns`, `rfc3339`, or a strptime pattern.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub enum TimeFormat {
    /// Holds the unit's index in `EPOCH_UNITS`.
    Epoch(u32),
    #[default]
    Rfc3339,
    Pattern(String),
}

/// The first and the last year that a time may be in.
#[derive(Clone, Copy)]
pub struct Years(pub i16, pub i16);

#[derive(Clone, Debug)]
pub struct TimeReader {
    format: TimeFormat,
    /// The pattern again, for each other way to write an offset, and whether that way means UTC.
    spellings: Vec<(String, bool)>,
    zone: TimeZone,
    micros: RangeInclusive<i64>,
}

impl Years {
    /// Excludes the years that come from a zero, a count in the wrong unit, or a two-digit year.
    pub const PLAUSIBLE: Self = Self(1980, 2099);

    /// For a time that is data, such as a birthday. Only a count can be in the wrong unit.
    pub fn for_data(format: &TimeFormat) -> Self {
        if matches!(format, TimeFormat::Epoch(..)) { Self::PLAUSIBLE } else { Self(1000, 9999) }
    }

    pub fn overridden(self, first: Option<i16>, last: Option<i16>) -> Self {
        Self(first.unwrap_or(self.0), last.unwrap_or(self.1))
    }
}

impl TryFrom<String> for TimeFormat {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let word = text.trim().to_lowercase();
        match EPOCH_UNITS.iter().position(|name| *name == word) {
            Some(unit) => Ok(Self::Epoch(unit as u32)),
            None if word == "rfc3339" => Ok(Self::Rfc3339),
            None if text.contains('%') => {
                let format = Self::Pattern(text);
                format.sample().map(|_| format)
            }
            None => Err(format!(
                "{text:?} is not a time format; use \"epoch_s\", \"epoch_ms\", \"epoch_us\", \
                 \"epoch_ns\", \"rfc3339\" or a pattern such as \"%Y-%m-%d %H:%M:%S\""
            )),
        }
    }
}

impl From<TimeFormat> for String {
    fn from(format: TimeFormat) -> Self {
        match format {
            TimeFormat::Epoch(unit) => EPOCH_UNITS[unit as usize].into(),
            TimeFormat::Rfc3339 => "rfc3339".into(),
            TimeFormat::Pattern(pattern) => pattern,
        }
    }
}

impl TimeFormat {
    pub fn write(&self, out: &mut Vec<u8>, micros: i64, zone: &TimeZone) -> Result<(), Reason> {
        let time = Timestamp::from_microsecond(micros).map_err(|_| IMPLAUSIBLE_YEAR)?;
        let is_written = match self {
            Self::Epoch(unit) => {
                write!(out, "{}", time.as_nanosecond().div_euclid(1000i128.pow(*unit))).is_ok()
            }
            Self::Rfc3339 => match zone.to_offset(time) {
                Offset::UTC => write!(out, "{time}").is_ok(),
                offset => write!(out, "{}", time.display_with_offset(offset)).is_ok(),
            },
            Self::Pattern(pattern) => BrokenDownTime::from(&time.to_zoned_datetime(zone.clone()))
                .format(pattern, out)
                .is_ok(),
        };
        if is_written { Ok(()) } else { Err(BAD_TIME) }
    }

    /// A sample time in this format, to test the format with.
    fn sample(&self) -> Result<Vec<u8>, String> {
        let mut text = Vec::new();
        self.write(&mut text, 1_524_792_841_496_000, &TimeZone::UTC).map_err(|_| {
            format!("{:?} has a `%` that starts no strptime field", String::from(self.clone()))
        })?;
        Ok(text)
    }
}

impl TimeReader {
    /// `zone` is for times that show none. Only with `has_clock` may a pattern lack the year.
    pub fn new(
        format: &TimeFormat,
        zone: &TimeZone,
        Years(first, last): Years,
        has_clock: bool,
    ) -> Result<Self, String> {
        let days = Date::new(first, 1, 1).and_then(|first| Ok((first, Date::new(last, 12, 31)?)));
        let (first, last) = (days.ok().filter(|(first, last)| first < last))
            .ok_or("`min_year` must not be after `max_year`, nor either past 9999")?;
        let micros = wall_micros(first.into())..=wall_micros(last.at(23, 59, 59, 999_999_999));
        let mut spellings = Vec::new();
        if let TimeFormat::Pattern(pattern) = format {
            let plain = pattern.replace("%:z", "%z");
            spellings.push((pattern.clone(), false));
            for offset in ["%z", "%:z", "Z"].into_iter().filter(|_| plain.contains("%z")) {
                spellings.push((plain.replace("%z", offset), offset == "Z"));
            }
        }
        let reader = Self { format: format.clone(), spellings, zone: zone.clone(), micros };
        match reader.read(&format.sample()?, has_clock.then_some(0)) {
            Err(BAD_TIME) => Err(format!(
                "{:?} cannot be read as a time; it needs a whole date, and `%z` or `%Q` for a zone",
                String::from(format.clone())
            )),
            _ => Ok(reader),
        }
    }

    /// Epoch microseconds. A time without a year is put in the one that leads up to `now_ms`.
    #[inline]
    pub fn read(&self, text: &[u8], now_ms: Option<i64>) -> Result<i64, Reason> {
        let text = text.trim_ascii();
        let micros = match &self.format {
            TimeFormat::Epoch(unit) => {
                let (count, _) = scaled(text, 3 * unit.saturating_sub(1)).ok_or(BAD_TIME)?;
                let count = i64::try_from(count).map_err(|_| IMPLAUSIBLE_YEAR)?;
                if *unit == 0 { count / 1000 } else { count }
            }
            _ => {
                let (wall, offset) = self.read_wall(text, now_ms).ok_or(BAD_TIME)?;
                wall_micros(wall) - i64::from(offset.seconds()) * 1_000_000
            }
        };
        if self.micros.contains(&micros) { Ok(micros) } else { Err(IMPLAUSIBLE_YEAR) }
    }

    /// Days since 1970: of the date as it is written, or for a count, of its date in the zone.
    pub fn read_days(&self, text: &[u8]) -> Result<i32, Reason> {
        let micros = self.read(text, None)?;
        let wall = match self.read_wall(text.trim_ascii(), None) {
            Some((wall, _)) => wall,
            None => self.zone.to_datetime(Timestamp::from_microsecond(micros).or(Err(BAD_TIME))?),
        };
        Ok(wall_micros(wall).div_euclid(86_400_000_000) as i32)
    }

    fn read_wall(&self, text: &[u8], now_ms: Option<i64>) -> Option<(DateTime, Offset)> {
        let (wall, offset) = if self.format == TimeFormat::Rfc3339 {
            let pieces = Pieces::parse(text).ok()?;
            let wall = pieces.date().to_datetime(pieces.time().unwrap_or_default());
            (wall, pieces.to_numeric_offset())
        } else {
            let (mut parts, is_utc) = self.spellings.iter().find_map(|(pattern, is_utc)| {
                Some((BrokenDownTime::parse(pattern, text).ok()?, *is_utc))
            })?;
            if let Some(time) = parts.timestamp() {
                let offset = self.zone.to_offset(time);
                return Some((offset.to_datetime(time), offset));
            }
            if parts.year().is_none() && parts.iso_week_year().is_none() {
                // A month's grace, for a sender whose clock or zone is ahead at New Year.
                let soon = Timestamp::from_millisecond(now_ms? + 31 * 86_400_000).ok()?;
                let soon = self.zone.to_datetime(soon);
                let is_past = (parts.month()?, parts.day()?) > (soon.month(), soon.day());
                parts.set_year(Some(soon.year() - i16::from(is_past))).ok()?;
            }
            let offset = match parts.iana_time_zone() {
                Some(_) => Some(parts.to_zoned_datetime().ok()?.offset()),
                None => parts.offset().or(is_utc.then_some(Offset::UTC)),
            };
            (parts.to_datetime().ok()?, offset)
        };
        let offset = offset.unwrap_or_else(|| {
            use jiff::tz::AmbiguousOffset::{Fold, Gap, Unambiguous};
            match self.zone.to_ambiguous_timestamp(wall).offset() {
                Unambiguous { offset }
                | Gap { before: offset, .. }
                | Fold { before: offset, .. } => offset,
            }
        });
        Some((wall, offset))
    }
}

fn wall_micros(wall: DateTime) -> i64 {
    SignedDuration::as_micros(&wall.duration_since(EPOCH)) as i64
}
