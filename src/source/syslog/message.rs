//! The head of a syslog message: RFC 5424, RFC 3164 and what lies between.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const HIGHEST_PRIORITY: u8 = 191;
/// A date without a year is the latest one that is at most this far ahead.
const AHEAD_AT_MOST: SignedDuration = SignedDuration::from_hours(31 * 24);

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Message<'a> {
    pub priority: u8,
    pub version: Option<&'a [u8]>,
    /// As written.
    pub time: Option<&'a [u8]>,
    pub time_ms: Option<i64>,
    pub host: Option<&'a [u8]>,
    /// The tag or structured data, and the text.
    pub rest: &'a [u8],
}

impl<'a> Message<'a> {
    /// `None` without a priority. `zone` is for times that have no offset.
    pub fn parse(raw: &'a [u8], zone: &TimeZone, now: Timestamp) -> Option<Self> {
        let raw = raw.strip_prefix(b"<")?;
        let close = raw.iter().take(4).position(|&byte| byte == b'>')?;
        let priority = number(&raw[..close]).filter(|&priority| priority <= HIGHEST_PRIORITY)?;
        let rest = &raw[close + 1..];
        let bare = Self { priority, rest, ..Self::default() };
        let (version, dated) = match word(rest) {
            (version @ [b'1'..=b'9'], dated) => (Some(version), dated),
            _ => (None, rest.trim_ascii_start()),
        };
        let (time_ms, after) = match word(dated) {
            (b"-", after) if version.is_some() => (None, after),
            (time, after) => {
                let iso = iso_time(time, zone).map(|time| (time, after));
                let Some((time, after)) = iso.or_else(|| bsd_time(dated, zone, now)) else {
                    return Some(bare);
                };
                (Some(time.as_millisecond()), after)
            }
        };
        let time = Some(dated[..dated.len() - after.len()].trim_ascii_end());
        let (host, rest) = match word(after) {
            // A local sender goes straight on to its tag.
            ([] | [.., b':'], _) if version.is_none() => (None, after),
            (host, rest) => (Some(host), rest),
        };
        Some(Self { priority, version, time, time_ms, host, rest })
    }
}

/// What comes before the first space, and after it.
fn word(text: &[u8]) -> (&[u8], &[u8]) {
    memchr::memchr(b' ', text).map_or((text, &[]), |at| (&text[..at], &text[at + 1..]))
}

fn number(digits: &[u8]) -> Option<u8> {
    digits.first().filter(|first| first.is_ascii_digit())?;
    str::from_utf8(digits).ok()?.parse().ok()
}

fn iso_time(text: &[u8], zone: &TimeZone) -> Option<Timestamp> {
    text.get(10).filter(|&&byte| byte == b'T')?;
    let text = str::from_utf8(text).ok()?;
    text.parse().ok().or_else(|| zone.to_timestamp(text.parse().ok()?).ok())
}

/// `Oct  1 22:14:15`. Also gives what follows it.
fn bsd_time<'a>(text: &'a [u8], zone: &TimeZone, now: Timestamp) -> Option<(Timestamp, &'a [u8])> {
    let (month, rest) = word(text);
    let month = MONTHS.iter().position(|name| month.eq_ignore_ascii_case(name.as_bytes()))?;
    let (day, rest) = word(rest.trim_ascii_start());
    let (clock, rest) = word(rest);
    let day = i8::try_from(number(day)?).ok()?;
    let clock: jiff::civil::Time =
        str::from_utf8(clock).ok().filter(|c| c.contains(':'))?.parse().ok()?;
    let latest = zone.to_datetime(now.checked_add(AHEAD_AT_MOST).ok()?);
    let dated =
        |year| Some(jiff::civil::Date::new(year, month as i8 + 1, day).ok()?.to_datetime(clock));
    let mut times = [latest.year(), latest.year() - 1].into_iter().filter_map(dated);
    let time: DateTime = times.find(|time| *time <= latest)?;
    Some((zone.to_timestamp(time).ok()?, rest))
}
