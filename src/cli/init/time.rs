//! Chooses the keys that read a sample's times, by trying the agent's time reader on them.
//!
//! The order of day and month is never guessed. If the sample does not show it, the config offers
//! each order as a comment, and rejects such times until the user has chosen.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::block::{Block, one_or_list, quoted};
use super::probe::is_share;
use super::sample::Sample;
use super::spelling::{ISO_DATE, Spelling, find_date, find_time};
use crate::fields::{Context, TimeFormat, TimeFormats, TimeReader, TimeRules};
use crate::options::OneOrMany;

const RFC_3339: &str = "rfc3339";
const EPOCH_FORMATS: [&str; 4] = ["epoch_s", "epoch_ms", "epoch_us", "epoch_ns"];
const HOUR_MICROS: i64 = 3_600_000_000;
const DAY_MICROS: i64 = 24 * HOUR_MICROS;
/// A smaller count is more likely an id or a duration than a time. This one is in the year 2000.
const EPOCH_MICROS_MIN: i64 = 946_684_800_000_000;
/// The zones that abbreviations with only one common meaning, such as `CEST` and `PDT`, belong to.
const ZONES_BY_ABBREVIATION: [&str; 11] = [
    "Europe/Berlin",
    "Europe/Helsinki",
    "Europe/Lisbon",
    "Europe/London",
    "Europe/Moscow",
    "America/New_York",
    "America/Denver",
    "America/Los_Angeles",
    "Asia/Tokyo",
    "Asia/Seoul",
    "Australia/Sydney",
];
/// The header by which `default_date` finds the date in a file's name.
pub const FILE_HEADER: &str = "file";

/// The time of each value in microseconds since 1970, or `None` where a reading fails.
type Times = Vec<Option<i64>>;

/// How to read the times of a sample.
#[derive(Default)]
pub struct TimeKeys {
    formats: Vec<String>,
    /// The formats for each way to read a date whose order the sample does not show.
    rival_formats: Vec<Vec<String>>,
    /// A value that the rival formats read differently.
    ambiguous_value: String,
    /// The zone that is assumed for times that show none.
    pub assumed_zone: Option<String>,
    /// The zone that gives the times' abbreviations their meaning.
    abbreviated_zone: Option<String>,
    lacks_year: bool,
    pub default_date: Option<String>,
    pub has_clock: bool,
    /// Whether a time is finer than the milliseconds of the `timestamp` header.
    pub has_micros: bool,
    /// Whether every time is in strict RFC 3339, from which a sink infers a timestamp by itself.
    pub is_standard: bool,
    /// The number of values that are times.
    pub read_count: usize,
}

impl TimeKeys {
    /// Returns the keys that read `values` as dates or times, unless none of them is one.
    pub fn for_dates(values: &[&str], samples: &[&Sample]) -> Option<Self> {
        let spelled: Vec<_> =
            values.iter().filter_map(|value| Some((value.trim(), spell(value.trim())?))).collect();
        let mut keys = Self {
            has_clock: spelled.iter().any(|(_, spelling)| spelling.has_clock),
            lacks_year: spelled.iter().any(|(_, spelling)| !spelling.has_year()),
            is_standard: spelled.iter().all(|(value, _)| is_standard(value)),
            ..Self::default()
        };
        if spelled.iter().any(|(_, spelling)| spelling.has_clock && !spelling.has_zone()) {
            keys.assumed_zone = Some(local_zone());
        }
        for date in distinct(spelled.iter().map(|(_, spelling)| spelling.date)) {
            let alike: Vec<_> = spelled.iter().filter(|(_, other)| other.date == date).collect();
            keys.add_date(&alike);
        }
        if keys.lacks_year {
            keys.default_date = keys.year_from_files(values, samples);
        }
        (keys.read_count > 0).then_some(keys)
    }

    /// Returns the keys that read `values` as counts since 1970, if nearly all of them are recent.
    pub fn for_counts(values: &[&str]) -> Option<Self> {
        let recent = EPOCH_MICROS_MIN..Timestamp::now().as_microsecond() + 366 * DAY_MICROS;
        let mut keys = Self { has_clock: true, ..Self::default() };
        for format in EPOCH_FORMATS {
            let mut times = read_all(&[format.to_owned()], "UTC", values, Timestamp::now());
            times.retain(|time| time.is_some_and(|time| recent.contains(&time)));
            if !times.is_empty() {
                keys.formats.push(format.to_owned());
                keys.count(&times);
            }
        }
        is_share(keys.read_count, values.len(), 90).then_some(keys)
    }

    fn count(&mut self, times: &Times) {
        self.read_count += times.iter().flatten().count();
        self.has_micros |= times.iter().flatten().any(|time| time % 1000 != 0);
    }

    /// Adds the formats for values that all write their date in one way.
    fn add_date(&mut self, spelled: &[&(&str, Spelling)]) {
        let values: Vec<_> = spelled.iter().map(|(value, _)| *value).collect();
        let rivals: Vec<Vec<String>> = (0..spelled[0].1.formats.len())
            .map(|order| {
                let formats = spelled.iter().map(|(value, spelling)| {
                    if spelling.date == ISO_DATE && is_rfc_3339(value) {
                        RFC_3339.to_owned()
                    } else {
                        spelling.formats[order].clone()
                    }
                });
                distinct(formats)
            })
            .collect();
        let mut zone = local_zone();
        if rivals[0].iter().any(|format| format.contains("%Z")) && self.assumed_zone.is_none() {
            zone = zone_that_reads_most(&rivals.concat(), &values);
            self.abbreviated_zone = Some(zone.clone());
        }
        let readings: Vec<Times> = rivals
            .iter()
            .map(|formats| read_all(formats, &zone, &values, Timestamp::now()))
            .collect();
        let is_beaten = |reading: &Times| readings.iter().any(|other| beats(other, reading));
        let mut left: Vec<_> = rivals.into_iter().zip(&readings).collect();
        left.retain(|(_, reading)| reading.iter().any(Option::is_some) && !is_beaten(reading));
        match &left[..] {
            // The times are found, but the user must name the zone that their abbreviation is of.
            [] if self.abbreviated_zone.is_some() && readings.len() == 1 => {
                self.formats
                    .extend(distinct(spelled.iter().map(|(_, how)| how.formats[0].clone())));
                self.read_count += values.len();
            }
            [] => {}
            [(formats, reading)] => {
                self.formats.extend_from_slice(formats);
                self.count(reading);
            }
            [(_, first), (_, second), ..] => {
                let differing = (0..values.len()).find(|at| first[*at] != second[*at]);
                values[differing.unwrap_or(0)].clone_into(&mut self.ambiguous_value);
                let is_read = |at: &usize| left.iter().any(|(_, reading)| reading[*at].is_some());
                self.read_count += (0..values.len()).filter(is_read).count();
                self.rival_formats = left.iter().map(|(formats, _)| formats.clone()).collect();
            }
        }
    }

    /// Returns a `default_date` for times without a year: the date in each file's name, or else a
    /// date from the files' age, if the agent's clock would give the times another year.
    fn year_from_files(&self, values: &[&str], samples: &[&Sample]) -> Option<String> {
        if has_dated_names(samples) {
            return Some(format!("%{{{FILE_HEADER}}}"));
        }
        let formats = [&self.formats[..], self.rival_formats.first().map_or(&[], Vec::as_slice)];
        let read_at = |now| read_all(&formats.concat(), "UTC", values, now);
        // The reader accepts times up to a month after its clock. No line is newer than its file,
        // so the clock is set to a month before the file's last change.
        let modified = samples.iter().map(|sample| sample.modified).max()?.as_microsecond();
        let by_file = read_at(Timestamp::from_microsecond(modified - 30 * DAY_MICROS).ok()?);
        if by_file == read_at(Timestamp::now()) {
            return None;
        }
        let middle = by_file.iter().flatten().min()?.midpoint(*by_file.iter().flatten().max()?);
        Some(Timestamp::from_microsecond(middle).ok()?.strftime(ISO_DATE).to_string())
    }

    /// Returns the keys for an `event_time` interceptor, with comments on what is assumed.
    pub fn block(&self) -> Block {
        let mut block = Block::default();
        if !self.rival_formats.is_empty() {
            block = block.comment(&format!(
                "CHOOSE: {:?} is ambiguous. Turn on the right `format`: %d is the day, %m the \
                 month and %y the year. Until then such lines are rejected.",
                self.ambiguous_value
            ));
        }
        for rival in &self.rival_formats {
            block = block.suggest("format", one_or_list(&[&self.formats[..], rival].concat()));
        }
        if !self.formats.is_empty() {
            block = block.key("format", one_or_list(&self.formats));
        }
        if let Some(zone) = &self.assumed_zone {
            block = block.then(&zone_key(zone));
        } else if let Some(zone) = &self.abbreviated_zone {
            block = block.comment("A zone's abbreviation must be one that this zone uses.");
            block = block.text("time_zone", zone);
        }
        match &self.default_date {
            Some(date) => block
                .comment("The times show no year, and get the one that is nearest to this date.")
                .comment("Remove the key for a log that goes on, to go by the clock instead.")
                .text("default_date", date),
            None if self.lacks_year => block
                .comment("The times show no year, and are taken to be from the last twelve months.")
                .comment("For an older log, give its year:")
                .suggest("default_date", 2020),
            None => block,
        }
    }

    /// Returns the keys with which a Parquet column reads the times by itself, if it can.
    pub fn column_keys(&self) -> Option<String> {
        if self.lacks_year || !self.rival_formats.is_empty() {
            return None;
        }
        let zone = self.assumed_zone.as_ref().or(self.abbreviated_zone.as_ref());
        let zone = zone.map(|zone| format!(", time_zone = {}", quoted(zone))).unwrap_or_default();
        Some(format!("format = {}{zone}", one_or_list(&self.formats)))
    }

    /// Says what the sample leaves open, and which key settles it.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if !self.rival_formats.is_empty() {
            let rivals: Vec<_> =
                self.rival_formats.iter().map(|rival| one_or_list(rival)).collect();
            warnings.push(format!(
                "the time {:?} is ambiguous, since the order of its date's parts does not show. \
                 Set `format` to {}; until then such lines are rejected",
                self.ambiguous_value,
                rivals.join(" or ")
            ));
        }
        warnings.extend(self.assumed_zone.as_deref().map(zone_warning));
        if self.lacks_year {
            let assumed = match self.default_date.as_deref() {
                None => "from the last twelve months".to_owned(),
                Some(date) if date.starts_with('%') => {
                    "near the date in the file's name".to_owned()
                }
                Some(date) => format!("near {date}, by the age of the file"),
            };
            warnings.push(format!(
                "the times show no year, and are taken to be {assumed}. If they are not, set \
                 `default_date`"
            ));
        }
        warnings
    }
}

/// Returns the name of this machine's zone, in which its programs most likely write their times.
pub fn local_zone() -> String {
    match TimeZone::system().iana_name() {
        Some("Etc/UTC") => "UTC".to_owned(),
        Some(name) if TimeZone::get(name).is_ok() => name.to_owned(),
        _ => "local".to_owned(),
    }
}

/// Returns the `time_zone` key for times that show no zone.
pub fn zone_key(zone: &str) -> Block {
    let comment = "The times show no zone. This is the zone of the machine that ran `init`.";
    Block::default().comment(comment).text("time_zone", zone)
}

pub fn zone_warning(zone: &str) -> String {
    format!(
        "the times show no zone, and are read in this machine's, {zone}. If they were written in \
         another, change each `time_zone`"
    )
}

/// Returns whether the name of each sample holds a whole date, as `app-2024-03-05.log` does.
pub fn has_dated_names(samples: &[&Sample]) -> bool {
    samples.iter().all(|sample| {
        let name = sample.path.file_name().unwrap_or_default().to_string_lossy();
        find_date(&name).is_some_and(|(span, spelling)| {
            let is_date = read_all(&spelling.formats, "UTC", &[&name[span]], sample.modified);
            matches!(spelling.date, ISO_DATE | "%Y%m%d" | "%Y.%m.%d") && is_date[0].is_some()
        })
    })
}

pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
}

/// Returns how a value is written, if all of it is a date or a time.
pub fn spell(value: &str) -> Option<Spelling> {
    if value.len() > 80 {
        return None;
    }
    let (span, spelling) = find_time(value).or_else(|| find_date(value))?;
    let is_whole = span.len() == value.len() || (spelling.date == ISO_DATE && is_rfc_3339(value));
    is_whole.then_some(spelling)
}

fn is_rfc_3339(value: &str) -> bool {
    read_all(&[RFC_3339.to_owned()], "UTC", &[value], Timestamp::UNIX_EPOCH)[0].is_some()
}

fn is_standard(value: &str) -> bool {
    let bytes = value.as_bytes();
    let has_offset = matches!(bytes, [.., b'Z'] | [.., b'+' | b'-', _, _, b':', _, _]);
    has_offset
        && bytes.get(10) == Some(&b'T')
        && bytes.get(16) == Some(&b':')
        && !value.contains([',', ' '])
}

/// Reads each value as `event_time` would at the time `now`.
fn read_all(formats: &[String], zone: &str, values: &[&str], now: Timestamp) -> Times {
    let reader = reader_for(formats, zone);
    let context = Context { now_ms: Some(now.as_millisecond()), date_text: None };
    values.iter().map(|value| reader.as_ref()?.read(value.as_bytes(), context).ok()).collect()
}

fn reader_for(formats: &[String], zone: &str) -> Option<TimeReader> {
    let formats = formats.iter().map(|format| TimeFormat::try_from(format.clone()));
    let rules = TimeRules {
        formats: TimeFormats::try_from(OneOrMany(formats.collect::<Result<_, _>>().ok()?)).ok()?,
        zone: TimeZone::get(zone).unwrap_or_else(|_| TimeZone::system()),
        locale: None,
        default_date: None,
        min_year: None,
        max_year: None,
        is_data: false,
        has_clock: true,
    };
    TimeReader::new(rules).ok()
}

/// Returns the zone that knows most of the values' abbreviations. The machine's own wins a tie.
fn zone_that_reads_most(formats: &[String], values: &[&str]) -> String {
    let zones = ZONES_BY_ABBREVIATION.map(str::to_owned).into_iter().chain([local_zone()]);
    let read_in = |zone: &String| {
        read_all(formats, zone, values, Timestamp::now()).into_iter().flatten().count()
    };
    zones.max_by_key(read_in).unwrap_or_default()
}

/// Returns whether the sample rules out the `loser`. It does if the `winner` reads all the same
/// values and more, or if only for the `winner` the log runs on through a midnight.
fn beats(winner: &Times, loser: &Times) -> bool {
    let reads_more = |one: &Times, other: &Times| {
        one.iter().zip(other).any(|(one, other)| one.is_some() && other.is_none())
    };
    let runs_on = |one: &Times, other: &Times| {
        let gap = |pair: &[Option<i64>]| Some((pair[1]? - pair[0]?).abs());
        one.windows(2).zip(other.windows(2)).any(|(one, other)| {
            gap(one).is_some_and(|gap| gap < 3 * HOUR_MICROS) && gap(other) > Some(DAY_MICROS)
        })
    };
    !reads_more(loser, winner)
        && (reads_more(winner, loser) || (runs_on(winner, loser) && !runs_on(loser, winner)))
}
