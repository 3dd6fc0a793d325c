//! The formats of times, as a config names them.

use std::io::Write;

use jiff::civil::{Date, DateTime};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::DateTimePrinter;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::fields::reason::Reason;
use crate::options::OneOrMany;

pub const EPOCH: DateTime = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0);
pub const BAD_TIME: Reason = "bad_time";
pub const IMPLAUSIBLE_YEAR: Reason = "implausible_year";
/// The units of a count, from the smallest up. Each is a thousand times the one before.
const EPOCH_UNITS: [&str; 4] = ["epoch_ns", "epoch_us", "epoch_ms", "epoch_s"];

/// `epoch_s`, `epoch_ms`, `epoch_us`, `epoch_ns`, `rfc3339`, or a strptime pattern.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub enum TimeFormat {
    /// A count since 1970. The number is the unit's index in `EPOCH_UNITS`.
    Epoch(u32),
    #[default]
    Rfc3339,
    Pattern(String),
}

/// A format, or a list of them of which the first that fits counts.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "OneOrMany<TimeFormat>")]
pub struct TimeFormats(Vec<TimeFormat>);

impl TimeFormats {
    pub fn iter(&self) -> impl Iterator<Item = &TimeFormat> {
        self.0.iter()
    }
}

impl Default for TimeFormats {
    fn default() -> Self {
        Self(vec![TimeFormat::default()])
    }
}

impl TryFrom<OneOrMany<TimeFormat>> for TimeFormats {
    type Error = &'static str;

    fn try_from(OneOrMany(formats): OneOrMany<TimeFormat>) -> Result<Self, Self::Error> {
        if formats.is_empty() { Err("list at least one time format") } else { Ok(Self(formats)) }
    }
}

/// A single format is stored as a string rather than as a list, because that is its form in
/// ledgers.
impl Serialize for TimeFormats {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match &self.0[..] {
            [only] => only.serialize(out),
            several => several.serialize(out),
        }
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
                format.sample(Date::constant(2018, 4, 27)).map(|_| format)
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
        let Ok(time) = Timestamp::from_microsecond(micros) else {
            return self.write_in_utc(out, micros);
        };
        let is_written = match self {
            Self::Epoch(unit) => {
                write!(out, "{}", time.as_nanosecond().div_euclid(1000i128.pow(*unit))).is_ok()
            }
            Self::Rfc3339 => match zone.to_offset(time) {
                Offset::UTC => DateTimePrinter::new().print_timestamp(&time, out).is_ok(),
                offset => write!(out, "{}", time.display_with_offset(offset)).is_ok(),
            },
            Self::Pattern(pattern) => BrokenDownTime::from(&time.to_zoned_datetime(zone.clone()))
                .format(pattern, out)
                .is_ok(),
        };
        if is_written { Ok(()) } else { Err(BAD_TIME) }
    }

    /// Writes a time on the last days of 9999, which jiff's `Timestamp` cannot hold. Databases use
    /// those for "never", and a zone's offset could push them into the year 10000.
    #[cold]
    fn write_in_utc(&self, out: &mut Vec<u8>, micros: i64) -> Result<(), Reason> {
        let since_epoch = SignedDuration::from_micros(micros);
        let wall = EPOCH.checked_add(since_epoch).map_err(|_| IMPLAUSIBLE_YEAR)?;
        let is_written = match self {
            Self::Epoch(unit) => {
                write!(out, "{}", since_epoch.as_nanos().div_euclid(1000i128.pow(*unit))).is_ok()
            }
            Self::Rfc3339 => write!(out, "{wall}Z").is_ok(),
            Self::Pattern(pattern) => {
                let mut parts = BrokenDownTime::from(wall);
                parts.set_offset(Some(Offset::UTC));
                parts.format(pattern, out).is_ok()
            }
        };
        if is_written { Ok(()) } else { Err(BAD_TIME) }
    }

    /// Writes a time on the given day in this format, so that the format can be tested.
    pub(super) fn sample(&self, day: Date) -> Result<Vec<u8>, String> {
        let time = Offset::UTC.to_timestamp(day.at(1, 34, 1, 496_000_000)).unwrap_or_default();
        let mut text = Vec::new();
        self.write(&mut text, time.as_microsecond(), &TimeZone::UTC).map_err(|_| {
            format!("{:?} has a `%` that starts no strptime field", String::from(self.clone()))
        })?;
        Ok(text)
    }
}
