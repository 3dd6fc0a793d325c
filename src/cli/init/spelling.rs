//! Finds what looks like a time in a text, and proposes the formats that may read it.
//!
//! A time is put together from a date, a time of day and a zone. Nothing here reads a time: the
//! agent's own reader decides later whether a proposed format is right.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// A part of a time: the pattern that finds it, and the formats that it may be in.
type Part = (&'static str, &'static [&'static str]);

/// In the patterns below, `NAME` stands for the name of a month or a day.
const NAME: &str = "[A-Za-z]{3,9}";
const MONTH: &str = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}";
const WEEKDAY: &str = "(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6}";

pub const ISO_DATE: &str = "%Y-%m-%d";
pub const GO_DATE: &str = "%Y/%m/%d";
pub const SYSLOG_DATE: &str = "%b %e";
const GLOG_DATE: &str = "%m%d";

/// The dates, with those that say more first. A date with several formats is ambiguous.
const DATES: &[Part] = &[
    (r"\d{4}-\d\d?-\d\d?", &[ISO_DATE]),
    (r"\d{4}/\d\d?/\d\d?", &[GO_DATE]),
    (r"\d{4}\.\d\d?\.\d\d?", &["%Y.%m.%d"]),
    (r"\d{4}年\d\d?月\d\d?日", &["%Y年%m月%d日"]),
    (r"\d{4}-NAME-\d\d?", &["%Y-%b-%d"]),
    (r"\d{4} NAME +\d\d?", &["%Y %b %d"]),
    (r"\d\d?/\d\d?/\d{4}", &["%d/%m/%Y", "%m/%d/%Y"]),
    (r"\d\d?-\d\d?-\d{4}", &["%d-%m-%Y", "%m-%d-%Y"]),
    (r"\d\d?\.\d\d?\.\d{4}", &["%d.%m.%Y"]),
    (r"\d\d?/NAME/\d{4}", &["%d/%b/%Y"]),
    (r"\d\d?-NAME-\d{4}", &["%d-%b-%Y"]),
    (r"\d\d? NAME \d{4}", &["%d %b %Y"]),
    (r"NAME +\d\d?, \d{4}", &["%b %d, %Y"]),
    (r"NAME +\d\d? \d{4}", &["%b %d %Y"]),
    (r"\d\d?/\d\d?/\d\d", &["%d/%m/%y", "%m/%d/%y", "%y/%m/%d"]),
    (r"\d\d-\d\d-\d\d", &["%d-%m-%y", "%m-%d-%y", "%y-%m-%d"]),
    (r"\d\d\.\d\d\.\d\d", &["%d.%m.%y"]),
    (r"\d\d?-NAME-\d\d", &["%d-%b-%y"]),
    (r"(?:19|20)\d{6}", &["%Y%m%d"]),
    (r"\d{6}", &["%y%m%d", "%d%m%y", "%m%d%y"]),
    (r"NAME +\d\d?", &[SYSLOG_DATE]),
    (r"\d\d? NAME", &["%d %b"]),
    (r"\d\d-\d\d", &["%m-%d", "%d-%m"]),
    (r"\d\d/\d\d", &["%m/%d", "%d/%m"]),
    (r"\d\d\.\d\d", &["%m.%d", "%d.%m"]),
    (r"[01]\d{3}", &[GLOG_DATE]),
];

const COMPACT_CLOCK: &str = "%H%M%S%.f";
const CLOCKS: &[Part] = &[
    (r"\d\d?:\d\d:\d\d(?:[.,]\d+)?\s?[AaPp](?:[Mm]\b|\.\s?[Mm]\.)", &["%I:%M:%S%.f %p"]),
    (r"\d\d?:\d\d\s?[AaPp](?:[Mm]\b|\.\s?[Mm]\.)", &["%I:%M %p"]),
    (r"\d\d?\.\d\d\.\d\d(?:[.,]\d+)?\s?[AaPp](?:[Mm]\b|\.\s?[Mm]\.)", &["%I.%M.%S%.f %p"]),
    (r"\d\d?:\d\d:\d\d:\d{3}\b", &["%H:%M:%S:%3f"]),
    (r"\d\d?:\d\d?:\d\d?(?:[.,]\d+)?", &["%H:%M:%S%.f"]),
    (r"\d\d?:\d\d", &["%H:%M"]),
    (r"\d\d\.\d\d\.\d\d(?:[.,]\d+)?", &["%H.%M.%S%.f"]),
    (r"\d\d-\d\d-\d\d(?:[.,]\d+)?", &["%H-%M-%S%.f"]),
    (r"\d{6}(?:\.\d+)?", &[COMPACT_CLOCK]),
];

/// What may follow a time of day. Only a date without a year may have the year there.
const ENDINGS: &[Part] = &[
    (r" [+-]\d{4} (?:19|20)\d\d\b", &[" %z %Y"]),
    (r" [A-Z]{2,5} (?:19|20)\d\d\b", &[" %Z %Y"]),
    (r" (?:19|20)\d\d\b", &[" %Y"]),
    (r"(?:Z|[+-]\d\d:?\d\d)\b", &["%z"]),
    (r" (?:Z|[+-][01]\d:?(?:00|30|45))\b", &[" %z"]),
    (r"[+-][01]\d\b", &["%:::z"]),
    (r" [+-][01]\d\b", &[" %:::z"]),
    (r" GMT[+-]\d[\d:]*", &[" GMT%z"]),
    (r" UTC[+-]\d[\d:]*", &[" UTC%z"]),
    (r" (?:UTC|GMT)\b", &[" %Z"]),
    (r" (?:[CEW]ES?T|[ECMP][SD]T|[BIJK]ST|A[CEW][SD]T|NZ[SD]T|SAST|MSK|HKT|SGT|BRT)\b", &[" %Z"]),
];

static WITH_CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    finder(&format!("(?<gap>T| +|, | - | at |[-_:]|)(?:{})", any_of("clock", CLOCKS)))
});
static DATE_ALONE: LazyLock<Regex> = LazyLock::new(|| finder(""));
static CLOCK_ALONE: LazyLock<Regex> = LazyLock::new(|| {
    let with_colons = CLOCKS.iter().filter(|(pattern, _)| pattern.contains(r"?:\d"));
    let patterns: Vec<_> = with_colons.map(|(pattern, _)| *pattern).collect();
    compile(&format!("^(?:{})", patterns.join("|")))
});
static ENDING: LazyLock<Regex> =
    LazyLock::new(|| compile(&format!("^(?:{})", any_of("ending", ENDINGS))));

/// One way to write a time.
#[derive(Clone, Debug, PartialEq)]
pub struct Spelling {
    /// A pattern that finds such a time in a line.
    pub regex: String,
    /// The first format of the date, by which spellings of the same date are grouped.
    pub date: &'static str,
    /// The whole format for each way to read the date.
    pub formats: Vec<String>,
    pub has_clock: bool,
}

impl Spelling {
    pub fn has_year(&self) -> bool {
        self.formats[0].contains(['Y', 'y'])
    }

    pub fn has_zone(&self) -> bool {
        self.formats[0].contains(['z', 'Z'])
    }

    fn append(&mut self, pattern: &str, format: &str) {
        self.regex += pattern;
        self.formats.iter_mut().for_each(|start| *start += format);
    }
}

/// Returns where the first date with a time of day is in `text`, and how it is written.
pub fn find_time(text: &str) -> Option<(Range<usize>, Spelling)> {
    WITH_CLOCK.captures_iter(text).find_map(|found| {
        let mut span = found.name("time")?.range();
        let mut spelling = date_of(&found)?;
        let (clock, clock_formats) = matched("clock", CLOCKS, &found)?;
        let gap = &found["gap"];
        // Bare numbers are a time only in the few ways in which programs write one.
        let is_compact = spelling.date.ends_with(GLOG_DATE);
        let is_plausible = match spelling.date {
            GLOG_DATE if gap != " " => false,
            GLOG_DATE => {
                span.len() == text.len() || matches!(&text[..span.start], "I" | "W" | "E" | "F")
            }
            _ if clock_formats[0] == COMPACT_CLOCK => {
                is_compact && (gap, spelling.date) != ("", "%y%m%d")
            }
            date => !gap.is_empty() || date.ends_with('日'),
        };
        if !is_plausible {
            return None;
        }
        if gap.starts_with(' ') && gap.trim().is_empty() {
            spelling.append(" +", " ");
        } else {
            spelling.append(gap, gap);
        }
        spelling.append(clock, clock_formats[0]);
        spelling.has_clock = true;
        if let Some(ending) = ENDING.captures(&text[span.end..]) {
            let (pattern, formats) = matched("ending", ENDINGS, &ending)?;
            if !formats[0].contains("%Y") || !spelling.has_year() {
                spelling.append(pattern, formats[0]);
                span.end += ending[0].len();
            } else if let Some(zone) = formats[0].strip_suffix(" %Y").filter(|zone| *zone == " %z")
            {
                spelling.append(r" [+-]\d{4}", zone);
                span.end += " +0000".len();
            }
        }
        Some((span, spelling))
    })
}

/// Returns where the first date with a year is in `text`, and how it is written.
pub fn find_date(text: &str) -> Option<(Range<usize>, Spelling)> {
    DATE_ALONE.captures_iter(text).find_map(|found| {
        let spelling = date_of(&found)?;
        if !spelling.has_year() || spelling.date == "%y%m%d" {
            return None;
        }
        Some((found.name("time")?.range(), spelling))
    })
}

/// Returns the time of day with which `text` starts.
pub fn clock_at_start(text: &str) -> Option<&str> {
    Some(CLOCK_ALONE.find(text)?.as_str())
}

fn date_of(found: &Captures<'_>) -> Option<Spelling> {
    let (pattern, formats) = matched("date", DATES, found)?;
    let (weekday_pattern, weekday) = match found.name("weekday") {
        Some(weekday) if weekday.as_str().contains(',') => ("NAME, +", "%a, "),
        Some(_) => ("NAME +", "%a "),
        None => ("", ""),
    };
    Some(Spelling {
        regex: format!("{weekday_pattern}{pattern}").replace("NAME", NAME),
        date: formats[0],
        formats: formats.iter().map(|format| format!("{weekday}{format}")).collect(),
        has_clock: false,
    })
}

/// Compiles the search for any date that is followed by `rest`, with no digit on either side.
fn finder(rest: &str) -> Regex {
    let dates = any_of("date", DATES).replace("NAME", MONTH);
    compile(&format!(r"(?:^|\D)(?<time>(?<weekday>{WEEKDAY},? +)?(?:{dates}){rest})(?:\D|$)"))
}

fn any_of(prefix: &str, parts: &[Part]) -> String {
    let groups = parts.iter().enumerate();
    let groups = groups.map(|(index, (pattern, _))| format!("(?<{prefix}{index}>{pattern})"));
    groups.collect::<Vec<_>>().join("|")
}

/// Returns the part whose group from `any_of` took part in the match.
fn matched(prefix: &str, parts: &[Part], found: &Captures<'_>) -> Option<Part> {
    let index = (0..parts.len()).find(|index| found.name(&format!("{prefix}{index}")).is_some())?;
    Some(parts[index])
}

/// Compiles a pattern with ASCII's digits and word boundaries, which are much quicker to search for.
fn compile(pattern: &str) -> Regex {
    let pattern = pattern.replace(r"\d", "[0-9]").replace(r"\D", "[^0-9]");
    Regex::new(&pattern.replace(r"\b", r"(?-u:\b)")).expect("the pattern is fixed")
}
