//! Turns the text of a time into an instant.

use std::ops::RangeInclusive;

use jiff::civil::{Date, DateTime};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::default_date::{DefaultDate, KnownDate};
use super::format::{BAD_TIME, EPOCH, IMPLAUSIBLE_YEAR, TimeFormat, TimeFormats};
use super::locale::Locale;
use super::pattern::TimePattern;
use super::spelling::{read_count, read_iso8601};
use super::suggest::formats_for;
use super::usual::read_rfc3339;
use super::zone_name::{offset_in, offset_named};
use crate::event::Event;
use crate::fields::detail::shown;
use crate::fields::number::digits;
use crate::fields::reason::{Reason, Rejection};

/// This range excludes the years that come from a zero, a count in the wrong unit, or a two-digit
/// year.
const PLAUSIBLE_YEARS: (i16, i16) = (1980, 2099);
const ANY_YEARS: (i16, i16) = (1000, 9999);
/// Go and .NET write this day for a time that was never set.
const ZERO_DAY: Date = Date::constant(1, 1, 1);

/// The keys of a config that say how times are written.
#[derive(Clone)]
pub struct TimeRules {
    pub formats: TimeFormats,
    /// The zone of times that show no zone.
    pub zone: TimeZone,
    pub locale: Option<Locale>,
    pub default_date: Option<DefaultDate>,
    pub min_year: Option<i16>,
    pub max_year: Option<i16>,
    /// Whether the time is data, such as a birthday, and does not place an event. Any year is then
    /// plausible, unless the format is a count since 1970.
    pub is_data: bool,
    /// Whether the reader is told the present time, in which case a pattern may lack the year.
    pub has_clock: bool,
}

#[derive(Clone, Debug)]
pub struct TimeReader {
    choices: Vec<Choice>,
    zone: TimeZone,
    default_date: Option<DefaultDate>,
}

/// What can stand in for the parts that a time lacks.
#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    pub now_ms: Option<i64>,
    /// The value of the header that `date_header` names.
    pub date_text: Option<&'a [u8]>,
}

/// One of a reader's formats, with the range of times that it accepts.
#[derive(Clone, Debug)]
struct Choice {
    format: TimeFormat,
    pattern: Option<TimePattern>,
    years: (i16, i16),
    micros: RangeInclusive<i64>,
    accepts_zero_day: bool,
}

impl Choice {
    fn new(format: &TimeFormat, rules: &TimeRules) -> Result<Self, String> {
        let may_be_any = rules.is_data && !matches!(format, TimeFormat::Epoch(..));
        let usual = if may_be_any { ANY_YEARS } else { PLAUSIBLE_YEARS };
        let years = (rules.min_year.unwrap_or(usual.0), rules.max_year.unwrap_or(usual.1));
        let days = Date::new(years.0, 1, 1).ok().zip(Date::new(years.1, 12, 31).ok());
        let (first, last) = (days.filter(|(first, last)| first < last))
            .ok_or("`min_year` must not be after `max_year`, nor either past 9999")?;
        let micros = wall_micros(first.into())..=wall_micros(last.at(23, 59, 59, 999_999_999));
        let accepts_zero_day = may_be_any && rules.min_year.is_none();
        let pattern = match format {
            TimeFormat::Pattern(pattern) => Some(TimePattern::new(pattern, rules.locale.as_ref())),
            _ => None,
        };
        Ok(Self { format: format.clone(), pattern, years, micros, accepts_zero_day })
    }
}

impl TimeReader {
    pub fn new(rules: TimeRules) -> Result<Self, String> {
        let choices = rules.formats.iter().map(|format| Choice::new(format, &rules));
        let choices = choices.collect::<Result<_, _>>()?;
        let reader = Self { choices, zone: rules.zone, default_date: rules.default_date };
        let context =
            Context { now_ms: rules.has_clock.then_some(0), date_text: Some(b"2018-04-27") };
        // The sample is in the year that the reader would assume, so that its weekday fits.
        let day = reader.known(context).map_or(Date::constant(2018, 4, 27), KnownDate::sample_day);
        for choice in &reader.choices {
            let sample = choice.format.sample(day)?;
            if reader.read_as(choice, &sample, context) == Err(BAD_TIME) {
                return Err(format!(
                    "{:?} cannot be read as a time; it needs a whole date, or `default_date` for \
                     the year or the date that it lacks",
                    String::from(choice.format.clone())
                ));
            }
        }
        Ok(reader)
    }

    /// Returns the name of the header that holds the year or the date for times that lack one.
    pub fn date_header(&self) -> Option<&str> {
        match &self.default_date {
            Some(DefaultDate::Header(name)) => Some(name),
            _ => None,
        }
    }

    /// Reads a time in an event that has just arrived, as microseconds since 1970.
    #[inline]
    pub fn read_in(&self, event: &Event<'_>, text: &[u8], now_ms: i64) -> Result<i64, Rejection> {
        if let Some(micros) = self.read_usual(text) {
            return Ok(micros);
        }
        let date_text = self.date_header().and_then(|name| event.header(name));
        let context = Context { now_ms: Some(now_ms), date_text };
        self.read(text, context).map_err(|reason| self.explain(reason, text, context))
    }

    /// Reads the commonest spellings of the first format quickly. If this returns `None`, `read`
    /// decides.
    #[inline]
    pub fn read_usual(&self, text: &[u8]) -> Option<i64> {
        let choice = self.choices.first()?;
        let micros = match choice.format {
            TimeFormat::Rfc3339 => read_rfc3339(text)?.0,
            TimeFormat::Epoch(unit @ 1..=3) => {
                let factor = [1, 1000, 1_000_000][unit as usize - 1];
                i64::try_from(digits(text)?).ok()?.checked_mul(factor)?
            }
            _ => return None,
        };
        choice.micros.contains(&micros).then_some(micros)
    }

    /// Reads a time as microseconds since 1970.
    #[inline]
    pub fn read(&self, text: &[u8], context: Context<'_>) -> Result<i64, Reason> {
        self.read_by_first_that_fits(text, context).map(|(micros, _)| micros)
    }

    /// Reads a date as days since 1970. The date is taken as it is written, or for a count, in the
    /// reader's zone.
    pub fn read_days(&self, text: &[u8], context: Context<'_>) -> Result<i32, Reason> {
        let (micros, written) = self.read_by_first_that_fits(text, context)?;
        let in_zone = || Some(self.zone.to_offset(Timestamp::from_microsecond(micros).ok()?));
        let offset = written.or_else(in_zone).ok_or(BAD_TIME)?;
        Ok((micros + offset_micros(offset)).div_euclid(86_400_000_000) as i32)
    }

    #[inline]
    fn read_by_first_that_fits(
        &self,
        text: &[u8],
        context: Context<'_>,
    ) -> Result<(i64, Option<Offset>), Reason> {
        let mut reason = BAD_TIME;
        for choice in &self.choices {
            match self.read_as(choice, text.trim_ascii(), context) {
                Err(BAD_TIME) => {}
                Err(other) => reason = other,
                read => return read,
            }
        }
        Err(reason)
    }

    /// Reads a time in one format. Also returns the offset that the time is written in, which a
    /// count does not have.
    #[inline]
    fn read_as(
        &self,
        choice: &Choice,
        text: &[u8],
        context: Context<'_>,
    ) -> Result<(i64, Option<Offset>), Reason> {
        let (micros, offset) = if let TimeFormat::Epoch(unit) = choice.format {
            let count = read_count(text, 3 * unit.saturating_sub(1)).ok_or(BAD_TIME)?;
            let count = i64::try_from(count).map_err(|_| IMPLAUSIBLE_YEAR)?;
            (if unit == 0 { count / 1000 } else { count }, None)
        } else if choice.pattern.is_none()
            && let Some((micros, offset)) = read_rfc3339(text)
        {
            (micros, Some(offset))
        } else {
            let (wall, offset) = self.read_wall(choice, text, context).ok_or(BAD_TIME)?;
            (wall_micros(wall) - offset_micros(offset), Some(offset))
        };
        if choice.micros.contains(&micros) || (choice.accepts_zero_day && is_zero_day(micros, text))
        {
            Ok((micros, offset))
        } else {
            Err(IMPLAUSIBLE_YEAR)
        }
    }

    fn read_wall(
        &self,
        choice: &Choice,
        text: &[u8],
        context: Context<'_>,
    ) -> Option<(DateTime, Offset)> {
        let Some(pattern) = &choice.pattern else { return read_iso8601(text, &self.zone) };
        let mut parts = pattern.parse(text)?;
        if let Some(time) = parts.timestamp() {
            let offset = self.zone.to_offset(time);
            return Some((offset.to_datetime(time), offset));
        }
        if parts.year().is_none() && parts.iso_week_year().is_none() {
            self.known(context)?.complete(&mut parts)?;
        }
        let wall = parts.to_datetime().ok()?;
        let offset = match (parts.offset(), parts.iana_time_zone()) {
            (Some(offset), _) => offset,
            (None, Some(name)) => offset_named(name, &self.zone, wall)?,
            (None, None) => offset_in(&self.zone, wall),
        };
        Some((wall, offset))
    }

    fn known(&self, context: Context<'_>) -> Option<KnownDate> {
        match &self.default_date {
            Some(DefaultDate::Fixed(known)) => Some(*known),
            Some(DefaultDate::Header(_)) => KnownDate::find(context.date_text?),
            None => {
                // A month of grace is allowed, for a sender whose clock or zone is ahead at New
                // Year.
                let soon = Timestamp::from_millisecond(context.now_ms? + 31 * 86_400_000).ok()?;
                Some(KnownDate::NotAfter(self.zone.to_datetime(soon).date()))
            }
        }
    }

    /// Explains why `read` returned this reason.
    #[cold]
    pub fn explain(&self, reason: Reason, text: &[u8], context: Context<'_>) -> Rejection {
        let bare = text.trim_ascii();
        let gives_reason = |choice: &&Choice| self.read_as(choice, bare, context) == Err(reason);
        let mut complaint = match self.choices.iter().find(gives_reason) {
            Some(Choice { years: (first, last), format, .. }) if reason == IMPLAUSIBLE_YEAR => {
                format!(
                    "is not in the years {first} to {last} when read as {:?}; check `format`, \
                 `min_year` and `max_year`",
                    String::from(format.clone())
                )
            }
            _ => self.why_unreadable(bare, context),
        };
        let fitting = formats_for(bare, context.now_ms);
        if !fitting.is_empty() {
            complaint += &format!("; it fits the format {}", fitting.join(" or "));
        }
        Rejection::of_value(reason, text, complaint)
    }

    fn why_unreadable(&self, text: &[u8], context: Context<'_>) -> String {
        let mut patterns = self.choices.iter().filter_map(|choice| choice.pattern.as_ref());
        let Some(parts) = patterns.find_map(|pattern| pattern.parse(text)) else {
            let formats = self.choices.iter().map(|choice| String::from(choice.format.clone()));
            let formats: Vec<_> = formats.map(|format| format!("{format:?}")).collect();
            let formats = formats.join(" or ");
            let has_names =
                ["%b", "%B", "%a", "%A", "%p"].iter().any(|name| formats.contains(name));
            let names = if has_names { ", and `locale` gives the language of names" } else { "" };
            return format!(
                "is not a time in the format {formats}; `format` can list several{names}"
            );
        };
        match (self.date_header(), parts.iana_time_zone()) {
            (Some(name), _) if parts.year().is_none() && !self.completes(&parts, context) => {
                let found = context.date_text.map_or("absent".into(), shown);
                format!("needs a date from the header {name:?}, which is {found}")
            }
            (_, Some(name)) if parts.to_date().is_ok() || TimeZone::get(name).is_err() => {
                format!("has the zone {name:?}; set `time_zone` to a zone that had that name then")
            }
            _ => "names a day that the calendar does not have".into(),
        }
    }

    fn completes(&self, parts: &BrokenDownTime, context: Context<'_>) -> bool {
        match self.known(context) {
            Some(KnownDate::Year(_)) => parts.month().is_some(),
            known => known.is_some(),
        }
    }
}

/// A zone can move the zero time by some hours. The year 1 with fewer digits is rather 2001.
fn is_zero_day(micros: i64, text: &[u8]) -> bool {
    micros.abs_diff(wall_micros(ZERO_DAY.into())) < 86_400_000_000
        && [b"0001", b"0000"].iter().any(|year| memchr::memmem::find(text, *year).is_some())
}

fn wall_micros(wall: DateTime) -> i64 {
    SignedDuration::as_micros(&wall.duration_since(EPOCH)) as i64
}

fn offset_micros(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * 1_000_000
}
