//! Parses and renders names with Flume's escapes, as in `%Y-%m-%d/%{host}`. The escapes differ from
//! strftime's.

use std::fmt::Write;
use std::str::FromStr;

use jiff::ZonedDateTime;

use super::calendar::Unit;
use super::layout::NULL_PARTITION;
use crate::base::host;
use crate::options::from_string;

/// The name that a segment gets if it comes out empty.
const EMPTY_SEGMENT: &str = "none";

/// Flume's time escapes. Each entry has the letter, its strftime form and the finest field that it
/// shows.
const TIME_ESCAPES: &[(char, &str, Unit)] = &[
    ('Y', "%Y", Unit::Year),
    ('y', "%y", Unit::Year),
    ('m', "%m", Unit::Month),
    ('n', "%-m", Unit::Month),
    ('b', "%b", Unit::Month),
    ('B', "%B", Unit::Month),
    ('d', "%d", Unit::Day),
    ('e', "%-d", Unit::Day),
    ('a', "%a", Unit::Day),
    ('A', "%A", Unit::Day),
    ('j', "%j", Unit::Day),
    ('D', "%m/%d/%y", Unit::Day),
    ('H', "%H", Unit::Hour),
    ('k', "%-H", Unit::Hour),
    ('I', "%I", Unit::Hour),
    ('l', "%-I", Unit::Hour),
    ('p', "%p", Unit::Hour),
    ('z', "%z", Unit::Hour),
    ('M', "%M", Unit::Minute),
    ('S', "%S", Unit::Second),
    ('s', "%s", Unit::Second),
    ('c', "%a %b %-d %H:%M:%S %Y", Unit::Second),
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Template {
    pub(super) parts: Vec<Part>,
    /// The letters of escapes that Flume does not know. As in Flume, they render as nothing.
    pub dropped: Vec<char>,
    /// Whether names are for a Hive table, and so are passed through [`escape_for_hadoop`].
    pub is_for_hive: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Text(String),
    Slash,
    Time(&'static str, Unit),
    /// The escape `%t`, which is never rounded.
    Milliseconds,
    Header(String),
    /// A header in the value of a `key=value` folder.
    PartitionHeader(String),
    /// The end of the value of a `key=value` folder. An empty value becomes Hive's name for null.
    PartitionEnd,
    Host(HostWord),
}

/// The word in `%[localhost]`, `%[ip]` or `%[fqdn]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostWord {
    Name,
    Address,
    FullName,
}

impl HostWord {
    /// Returns this host's value. It may ask a name server.
    pub fn look_up(self) -> anyhow::Result<String> {
        match self {
            Self::Name => Ok(host::name()),
            Self::Address => Ok(host::address()?.to_string()),
            Self::FullName => host::full_name(),
        }
    }
}

impl FromStr for Template {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains(char::is_control) {
            return Err("a name cannot hold control characters".to_owned());
        }
        if text.split('/').any(|segment| matches!(segment, "." | "..")) {
            return Err("`.` and `..` are not allowed here; put the folder in `url`".to_owned());
        }
        let mut template = Self::default();
        let mut rest = text;
        while let Some(first) = rest.chars().next() {
            rest = &rest[first.len_utf8()..];
            match first {
                '%' => rest = template.push_escape(rest)?,
                _ => template.push_char(first),
            }
        }
        Ok(template)
    }
}
from_string!(Template);

impl Template {
    /// Joins `path` and `name` with a `/`, and drops leading and repeated slashes.
    pub fn join(path: &Self, name: &Self) -> Self {
        let mut parts = [&path.parts[..], &[Part::Slash], &name.parts].concat();
        parts.dedup_by(|a, b| *a == Part::Slash && *b == Part::Slash);
        let skipped = usize::from(parts.first() == Some(&Part::Slash));
        let is_for_hive = path.is_for_hive;
        Self { parts: parts.split_off(skipped), dropped: Vec::new(), is_for_hive }
    }

    pub fn literal(text: &str) -> Self {
        let mut template = Self::default();
        text.chars().for_each(|c| template.push_char(c));
        template
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub fn has_slash(&self) -> bool {
        self.parts.iter().any(|part| match part {
            Part::Time(pattern, _) => pattern.contains('/'),
            other => *other == Part::Slash,
        })
    }

    /// Returns the template without leading, trailing or repeated slashes.
    pub fn as_folders(&self) -> Self {
        let mut folders = Self::join(self, &Self::default());
        folders.parts.pop();
        folders
    }

    /// Returns the finest field of the time that the template shows, or `None` if it shows no time.
    pub fn unit(&self) -> Option<Unit> {
        let units = self.parts.iter().filter_map(|part| match part {
            Part::Time(_, unit) => Some(*unit),
            Part::Milliseconds => Some(Unit::Millisecond),
            _ => None,
        });
        units.min()
    }

    pub fn headers(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Header(name) | Part::PartitionHeader(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// Fills in `%[localhost]` and the other host escapes, which stay the same for a whole run.
    pub fn bind_host(
        &mut self,
        host: &dyn Fn(HostWord) -> anyhow::Result<String>,
    ) -> anyhow::Result<()> {
        for part in &mut self.parts {
            if let Part::Host(word) = part {
                let mut text = String::new();
                push_escaped(&mut text, host(*word)?.as_bytes());
                *part = Part::Text(text);
            }
        }
        Ok(())
    }

    /// Appends the name to `out`. `time` holds the rounded time and the exact time in epoch
    /// milliseconds. It may be `None` if the template shows no time.
    pub fn render<'a>(
        &self,
        out: &mut String,
        time: Option<(&ZonedDateTime, i64)>,
        header: impl Fn(&str) -> Option<&'a [u8]>,
    ) {
        let start = out.len();
        let mut follows_header = false;
        for part in &self.parts {
            match (part, time) {
                // A missing header must not let `%{host}_log` become a name that readers skip.
                (Part::Text(text), _)
                    if follows_header && is_at_start(out) && text.starts_with(['.', '_']) =>
                {
                    push_escaped(out, &text.as_bytes()[..1]);
                    out.push_str(&text[1..]);
                }
                (Part::Text(text), _) => out.push_str(text),
                (Part::Slash, _) => {
                    end_segment(out);
                    out.push('/');
                }
                (Part::Header(name), _) => {
                    push_escaped(out, header(name).unwrap_or_default());
                }
                (Part::PartitionHeader(name), _) => {
                    push_escaping(out, header(name).unwrap_or_default(), |c, _| {
                        "\"#%'*/:=?\\{[]^".contains(c)
                    });
                }
                (Part::PartitionEnd, _) if out.ends_with('=') => out.push_str(NULL_PARTITION),
                (Part::PartitionEnd, _) => {}
                (Part::Time(pattern, _), Some((rounded, _))) => {
                    let _ = write!(out, "{}", rounded.strftime(pattern));
                }
                (Part::Milliseconds, Some((_, ms))) => out.push_str(&ms.to_string()),
                (Part::Time(..) | Part::Milliseconds | Part::Host(_), _) => {}
            }
            follows_header = matches!(part, Part::Header(_));
        }
        if self.is_for_hive {
            let name = out.split_off(start);
            out.push_str(&escape_for_hadoop(&name));
        }
        end_segment(out);
    }

    fn push_char(&mut self, c: char) {
        match self.parts.last_mut() {
            _ if c == '/' => self.parts.push(Part::Slash),
            Some(Part::Text(text)) => text.push(c),
            _ => self.parts.push(Part::Text(c.into())),
        }
    }

    /// Parses the escape at the start of `text`, which follows a `%`, and returns the rest of
    /// `text`.
    fn push_escape<'t>(&mut self, text: &'t str) -> Result<&'t str, String> {
        let enclosed = |open: char, close: char, also: &str| {
            let (word, rest) = text.strip_prefix(open)?.split_once(close)?;
            let is_word = word.chars().all(|c| c.is_ascii_alphanumeric() || also.contains(c));
            (is_word && !word.is_empty()).then_some((word, rest))
        };
        if let Some((name, rest)) = enclosed('{', '}', "_.-/") {
            self.parts.push(Part::Header(name.to_owned()));
            return Ok(rest);
        }
        if let Some((word, rest)) = enclosed('[', ']', "_") {
            self.parts.push(Part::Host(match word.to_lowercase().as_str() {
                "localhost" => HostWord::Name,
                "ip" => HostWord::Address,
                "fqdn" => HostWord::FullName,
                _ => {
                    return Err(format!(
                        "unknown escape %[{word}]; use %[localhost], %[ip] or %[fqdn]"
                    ));
                }
            }));
            return Ok(rest);
        }
        match text.chars().next() {
            Some('%') => self.push_char('%'),
            Some('t') => self.parts.push(Part::Milliseconds),
            Some(letter) if letter.is_ascii_alphanumeric() || letter == '_' => {
                match TIME_ESCAPES.iter().find(|escape| escape.0 == letter) {
                    Some(&(_, pattern, unit)) => self.parts.push(Part::Time(pattern, unit)),
                    None => self.dropped.push(letter),
                }
            }
            _ => {
                self.push_char('%');
                return Ok(text);
            }
        }
        Ok(&text[1..])
    }
}

/// Percent-encodes the characters that make Hive's queries fail or read other folders. Hadoop takes
/// a colon for the end of a URL's scheme, and the others for a glob.
pub fn escape_for_hadoop(name: &str) -> String {
    let mut escaped = String::new();
    push_escaping(&mut escaped, name.as_bytes(), |c, _| ":*?[]{".contains(c));
    escaped
}

/// Returns whether the next character of `out` begins a segment.
fn is_at_start(out: &str) -> bool {
    out.is_empty() || out.ends_with('/')
}

/// Replaces the last segment of `out` if it is empty, `.` or `..`.
fn end_segment(out: &mut String) {
    let start = out.rfind('/').map_or(0, |slash| slash + 1);
    if matches!(&out[start..], "" | "." | "..") {
        out.replace_range(start.., EMPTY_SEGMENT);
    }
}

/// Appends `value`, escaped so that it stays within one segment and does not make readers skip that
/// segment.
fn push_escaped(out: &mut String, value: &[u8]) {
    let begins_segment = is_at_start(out);
    push_escaping(out, value, |c, is_first| {
        matches!(c, '/' | '\\' | '%') || begins_segment && is_first && matches!(c, '.' | '_')
    });
}

/// Appends `value`, and percent-encodes control characters, invalid UTF-8 and whatever `is_special`
/// selects. The second argument of `is_special` says whether the character is the value's first.
fn push_escaping(out: &mut String, value: &[u8], is_special: impl Fn(char, bool) -> bool) {
    let mut is_first = true;
    let escape = |out: &mut String, bytes: &[u8]| {
        out.extend(bytes.iter().map(|&byte| percent_encoding::percent_encode_byte(byte)));
    };
    for chunk in value.utf8_chunks() {
        for c in chunk.valid().chars() {
            if c.is_control() || is_special(c, is_first) {
                escape(out, c.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                out.push(c);
            }
            is_first = false;
        }
        escape(out, chunk.invalid());
        is_first = false;
    }
}
