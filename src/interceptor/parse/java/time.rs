//! Converts the options of a `%d` into what finds its text, and into formats for a time reader.

use regex::bytes::Regex;

use super::layout::Library;
use crate::options::Zone;

/// The name of a format that stands for the defaults of Spring Boot 2 and 3.
pub const SPRING_BOOT: &str = "SPRING_BOOT";

#[derive(Clone)]
pub struct TimeLayout {
    /// Java's patterns, any of which may have written the time.
    pub patterns: Vec<String>,
    /// The regular expression for the time's text, without an anchor.
    pub regex: String,
    at_start: Regex,
    pub formats: Vec<String>,
    pub zone: Option<String>,
}

impl TimeLayout {
    pub fn from_options(options: &[String], library: Library) -> Result<Self, String> {
        let written = options.first().map_or("", |option| option.trim());
        // Logback puts the zone and the locale after commas, which a pattern may also hold.
        let zone_after_comma = written.match_indices(',').find_map(|(at, _)| {
            let zone = written[at + 1..].split(',').next()?.trim().trim_matches('"');
            zone.parse::<Zone>().is_ok().then_some((at, zone))
        });
        let (written, zone) = match zone_after_comma {
            Some((at, zone)) => (&written[..at], Some(zone)),
            None => (written, options.get(1).map(|zone| zone.trim())),
        };
        let patterns = patterns_named(written.trim().trim_matches('"'));
        Self::new(patterns, zone.map(str::to_owned), library)
    }

    pub fn new(
        patterns: Vec<String>,
        zone: Option<String>,
        library: Library,
    ) -> Result<Self, String> {
        let mut regexes = Vec::new();
        let mut formats = Vec::new();
        for pattern in &patterns {
            let (regex, format) = convert(pattern, library)?;
            regexes.push(regex);
            // Java's `X` leaves out the minutes of an offset.
            let with_short_offset = format.replace("%z", "%:::z");
            formats.extend([format, with_short_offset]);
        }
        formats.dedup();
        let regex = format!("(?:{})", regexes.join("|"));
        let at_start = Regex::new(&format!(r"\A{regex}")).map_err(|error| error.to_string())?;
        Ok(Self { patterns, regex, at_start, formats, zone })
    }

    /// Returns the length of the time at the start of `text`.
    pub fn len_at_start(&self, text: &[u8]) -> Option<usize> {
        self.at_start.find(text).map(|found| found.end())
    }

    /// Returns true if the text alone tells an instant. A 12-hour clock without AM or PM does not.
    pub fn has_date(&self) -> bool {
        let format = &self.formats[0];
        let has_day = format.to_lowercase().contains("%y") && format.contains("%d");
        format.starts_with("epoch") || (has_day && format.contains("%I") == format.contains("%p"))
    }

    pub fn has_hour(&self) -> bool {
        ["epoch", "%H", "%I"].iter().any(|part| self.formats[0].contains(part))
    }

    /// Returns the time with three digits for its milliseconds. Log4j writes `S` as a count of
    /// milliseconds, so that `.5` and `.05` both mean five of them.
    pub fn with_fraction<'a>(&self, time: &'a [u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
        if self.at_start.captures_len() == 1 {
            return time;
        }
        let Some(millis) = self.at_start.captures(time).and_then(|groups| groups.get(1)) else {
            return time;
        };
        let digits = millis.as_bytes();
        buffer.clear();
        for part in
            [&time[..millis.start()], &b"000"[digits.len()..], digits, &time[millis.end()..]]
        {
            buffer.extend_from_slice(part);
        }
        buffer
    }
}

/// Returns the patterns that the name of a format stands for, or else the text itself.
fn patterns_named(name: &str) -> Vec<String> {
    const DEFAULT: &str = "yyyy-MM-dd HH:mm:ss,SSS";
    let patterns: &[&str] = match name {
        // Only Log4j 2 puts a `T` in ISO8601.
        "" | "DEFAULT" | "ISO8601" => &[DEFAULT, "yyyy-MM-dd'T'HH:mm:ss,SSS"],
        SPRING_BOOT => &["yyyy-MM-dd HH:mm:ss.SSS", "yyyy-MM-dd'T'HH:mm:ss.SSSXXX"],
        "STRICT" => &["yyyy-MM-dd'T'HH:mm:ss,SSS"],
        "DEFAULT_MICROS" => &["yyyy-MM-dd HH:mm:ss,nnnnnn"],
        "DEFAULT_NANOS" => &["yyyy-MM-dd HH:mm:ss,nnnnnnnnn"],
        "DEFAULT_PERIOD" => &["yyyy-MM-dd HH:mm:ss.SSS"],
        "ABSOLUTE" => &["HH:mm:ss,SSS"],
        "ABSOLUTE_MICROS" => &["HH:mm:ss,nnnnnn"],
        "ABSOLUTE_NANOS" => &["HH:mm:ss,nnnnnnnnn"],
        "ABSOLUTE_PERIOD" => &["HH:mm:ss.SSS"],
        "COMPACT" => &["yyyyMMddHHmmssSSS"],
        "DATE" => &["dd MMM yyyy HH:mm:ss,SSS"],
        "DATE_PERIOD" => &["dd MMM yyyy HH:mm:ss.SSS"],
        "ISO8601_BASIC" => &["yyyyMMdd'T'HHmmss,SSS"],
        "ISO8601_BASIC_PERIOD" => &["yyyyMMdd'T'HHmmss.SSS"],
        "ISO8601_PERIOD" => &["yyyy-MM-dd'T'HH:mm:ss.SSS"],
        "ISO8601_PERIOD_MICROS" => &["yyyy-MM-dd'T'HH:mm:ss.nnnnnn"],
        "ISO8601_OFFSET_DATE_TIME_HH"
        | "ISO8601_OFFSET_DATE_TIME_HHMM"
        | "ISO8601_OFFSET_DATE_TIME_HHCMM" => &["yyyy-MM-dd'T'HH:mm:ss,SSSX"],
        own => &[own],
    };
    patterns.iter().map(|pattern| (*pattern).to_owned()).collect()
}

/// Converts one of Java's time patterns to a regular expression and a time format.
fn convert(pattern: &str, library: Library) -> Result<(String, String), String> {
    const NAME: &str = r"\pL+\.?";
    match pattern {
        "UNIX" => return Ok(("[0-9]{9,10}".into(), "epoch_s".into())),
        "UNIX_MILLIS" => return Ok(("[0-9]{12,13}".into(), "epoch_ms".into())),
        _ => {}
    }
    let mut regex = String::new();
    let mut format = String::new();
    let mut is_quoted = false;
    let mut letters = pattern.chars().peekable();
    while let Some(letter) = letters.next() {
        // Two quotes in a row stand for one.
        if letter == '\'' && letters.next_if_eq(&'\'').is_none() {
            is_quoted = !is_quoted;
            continue;
        }
        if is_quoted || !letter.is_ascii_alphabetic() {
            regex += &regex::escape(&letter.to_string());
            format += &letter.to_string().replace('%', "%%");
            continue;
        }
        let count = 1 + std::iter::from_fn(|| letters.next_if_eq(&letter)).count();
        let digits = |most: usize| format!("[0-9]{{{count},{}}}", count.max(most));
        let (matcher, directive) = match (letter, count) {
            // The weeks depend on the JVM's locale, and even within one locale two dates a year
            // apart can have the same text.
            ('Y', _) => {
                return Err(format!(
                    "`Y` in the time {pattern:?} is the year of the week, which is a year off on \
                     some days around New Year; use `y`, both in the service's layout and here"
                ));
            }
            ('y' | 'u', 2) => (digits(2), "%y"),
            ('y' | 'u', _) => (digits(4), "%Y"),
            ('M' | 'L', 1 | 2) => (digits(2), "%m"),
            ('M' | 'L', 3) => (NAME.into(), "%b"),
            ('M' | 'L', _) => (NAME.into(), "%B"),
            ('d', _) => (digits(2), "%d"),
            ('E', 1..=3) => (NAME.into(), "%a"),
            ('E', _) => (NAME.into(), "%A"),
            ('H', _) => (digits(2), "%H"),
            ('h', _) => (digits(2), "%I"),
            ('a', _) => (r"\pL+".into(), "%p"),
            ('m', _) => (digits(2), "%M"),
            ('s', _) => (digits(2), "%S"),
            ('S', 4..) => return Err(explain_long_fraction(pattern, count)),
            ('S', 1 | 2) if library == Library::Log4j => (format!("({})", digits(3)), "%f"),
            ('S', 1 | 2) => return Err(explain_short_fraction(pattern, count)),
            ('l', 1..=3) => (format!("({})", digits(3)), "%f"),
            ('S' | 'n', _) => (digits(3), "%f"),
            ('X' | 'x' | 'Z', _) => ("(?:Z|[-+][0-9]{2}(?::?[0-9]{2})?)".into(), "%z"),
            ('z', _) => ("[A-Z]+(?:[-+][0-9]{2}:[0-9]{2})?".into(), "%Z"),
            _ => return Err(format!("`{letter}` in the time {pattern:?} is not known here")),
        };
        regex += &matcher;
        format += directive;
    }
    Ok((regex, format))
}

/// Says how to respell a run of more than three `S`, whose meaning depends on the library's version.
fn explain_long_fraction(pattern: &str, count: usize) -> String {
    format!(
        "`{}` in the time {pattern:?} has two meanings; write `{}SSS` here if the log has \
         milliseconds padded with zeros, as from Log4j 1 and Logback 1.2, or `{}` if it has a \
         fraction of a second, as from Logback 1.3 and later",
        "S".repeat(count),
        "0".repeat(count - 3),
        "n".repeat(count),
    )
}

/// Says how to respell Logback's `S` or `SS`, whose meaning depends on the library's version.
fn explain_short_fraction(pattern: &str, count: usize) -> String {
    format!(
        "`{}` in the time {pattern:?} has two meanings; write `{}` here if the log has a count of \
         milliseconds, as from Logback 1.2, or `{}` if it has a fraction of a second, as from \
         Logback 1.3 and later",
        "S".repeat(count),
        "l".repeat(count),
        "n".repeat(count),
    )
}
