//! What a logging library can have written for one conversion.

use std::borrow::Cow;

use super::syntax::Width;
use super::time::TimeLayout;

pub const STANDARD_LEVELS: [&str; 6] = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"];
/// The most bytes that are searched for the `=` after the first key of a list of pairs.
const KEY_BYTES_MAX: usize = 256;

#[derive(Clone)]
pub struct Field {
    pub name: String,
    pub shape: Shape,
    pub width: Width,
    pub escaping: Escaping,
    /// The innermost brackets that the layout puts around the field.
    pub brackets: Option<Brackets>,
    /// Whether the layout leaves the field out rather than write it empty.
    pub is_never_empty: bool,
}

/// The values that a field can have.
#[derive(Clone)]
pub enum Shape {
    Time(Box<TimeLayout>),
    Level,
    /// A level that the pattern renames or shortens.
    LevelLabel,
    Number,
    /// A logger's name, which has no space.
    Logger,
    /// A class or a file, whose name also has no colon and no brackets.
    Class,
    /// A method, whose name also has no dot.
    Method,
    /// A class, a method, a file and a line, as in `a.B.c(B.java:7)`.
    Location,
    /// The name of a Spring application, which has no square brackets.
    Application,
    /// The trace id and span id that Spring writes, or as many spaces.
    CorrelationId,
    /// Log4j's whole MDC, as in `{a=1, b=2}`.
    Map,
    /// Logback's whole MDC or key-value pairs, as in `a=1, b=2`.
    Pairs,
    Thread,
    Text,
    Message,
    Exception,
}

#[derive(Clone, Copy)]
pub struct Brackets {
    pub open: u8,
    pub close: u8,
}

/// How Log4j's `%enc` has escaped a value.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Escaping {
    #[default]
    None,
    Json,
    Xml,
}

/// The names that count as a level. An application may define levels of its own.
#[derive(Clone, Copy, PartialEq)]
pub enum Levels {
    Standard,
    Any,
}

impl Field {
    /// Returns how many bytes at the start of `text` could be part of a value without padding.
    pub fn reach(&self, text: &[u8], work: &mut usize) -> usize {
        // One of Java's characters takes at most three bytes.
        let text = match (self.escaping, self.width.max) {
            (Escaping::None, Some(max)) => &text[..text.len().min(3 * max)],
            _ => text,
        };
        let len = match self.escaping {
            Escaping::None if self.shape.is_free_text() => return text.len(),
            Escaping::None => self.shape.allowed_len(text),
            Escaping::Json => json_string_len(text),
            Escaping::Xml => text.iter().take_while(|byte| !b"<>\"'".contains(byte)).count(),
        };
        *work += len;
        len
    }

    /// Returns the value without its escapes and padding, or `None` if the library cannot have
    /// written this text for the field.
    #[inline(always)]
    pub fn value<'a>(&self, written: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let is_as_written =
            self.escaping == Escaping::None && self.width.min == 0 && self.width.max.is_none();
        if is_as_written { Some(written.into()) } else { self.decoded_value(written) }
    }

    fn decoded_value<'a>(&self, written: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        match self.escaping.decode(written)? {
            Cow::Borrowed(text) => self.without_padding(text).map(Cow::from),
            Cow::Owned(text) => self.without_padding(&text).map(|value| value.to_vec().into()),
        }
    }

    fn without_padding<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        let Width { min, max, is_left_aligned } = self.width;
        let padded_len = bytes_of_chars(text, min)?;
        if max.and_then(|max| bytes_of_chars(text, max)).is_some_and(|len| len < text.len()) {
            return None;
        }
        if padded_len < text.len() {
            return Some(text);
        }
        let is_space = |byte: &&u8| **byte == b' ';
        Some(if is_left_aligned {
            &text[..text.len() - text.iter().rev().take_while(is_space).count()]
        } else {
            &text[text.iter().take_while(is_space).count()..]
        })
    }

    /// Returns true if the library can have written this text for the field. Adds the number of
    /// bytes that it has examined to `work`.
    pub fn fits(&self, written: &[u8], levels: Levels, work: &mut usize) -> bool {
        if self.escaping != Escaping::None || !self.shape.is_free_text() {
            *work += written.len();
        }
        let Some(value) = self.value(written) else { return false };
        let value = &*value;
        if value.is_empty() && self.is_never_empty {
            return false;
        }
        let has_allowed_bytes = || self.shape.allowed_len(value) == value.len();
        let is_of_shape = match &self.shape {
            Shape::Time(_) | Shape::Message => return true,
            Shape::Level if levels == Levels::Standard => {
                STANDARD_LEVELS.iter().any(|level| level.as_bytes() == value)
            }
            Shape::Level | Shape::LevelLabel => {
                value.first().is_some_and(u8::is_ascii_alphabetic) && has_allowed_bytes()
            }
            Shape::Number => {
                let digits = value.strip_prefix(b"-").unwrap_or(value);
                value.iter().all(|byte| *byte == b'?')
                    || (!digits.is_empty() && digits.iter().all(u8::is_ascii_digit))
            }
            // A column of one width ends where it ends, whatever it holds.
            Shape::Logger if self.width.max == Some(self.width.min) => true,
            Shape::Logger | Shape::Class | Shape::Method => has_allowed_bytes(),
            Shape::Application => !value.is_empty() && has_allowed_bytes(),
            Shape::Location => {
                let class = value.split(|byte| *byte == b'(').next().unwrap_or_default();
                let is_call = value.ends_with(b")")
                    && Shape::Class.allowed_len(class) == class.len()
                    && class.contains(&b'.')
                    && value.iter().filter(|byte| b"()".contains(byte)).count() == 2;
                is_call || value.is_empty() || value == b"?"
            }
            Shape::CorrelationId => is_correlation_id(value),
            Shape::Map => value.starts_with(b"{") && value.ends_with(b"}"),
            Shape::Pairs => {
                let mut key = value.iter().take(KEY_BYTES_MAX).take_while(|byte| **byte != b' ');
                value.is_empty() || key.any(|byte| *byte == b'=')
            }
            Shape::Thread => !is_correlation_id(value),
            Shape::Text | Shape::Exception => true,
        };
        is_of_shape && !self.brackets.is_some_and(|brackets| brackets.are_inside_out(value, work))
    }
}

impl Shape {
    pub fn is_free_text(&self) -> bool {
        matches!(
            self,
            Self::Map | Self::Pairs | Self::Thread | Self::Text | Self::Message | Self::Exception
        )
    }

    /// Counts the bytes at the start of `text` that a value of this shape can have.
    fn allowed_len(&self, text: &[u8]) -> usize {
        fn count(text: &[u8], is_allowed: impl Fn(u8) -> bool) -> usize {
            text.iter().take_while(|byte| is_allowed(**byte)).count()
        }
        let is_in_class = |byte: u8| {
            byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"._$?/-~*<>".contains(&byte)
        };
        match self {
            Self::Level => count(text, |byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_')),
            Self::LevelLabel => count(text, |byte| byte.is_ascii_alphanumeric()),
            Self::Number => count(text, |byte| matches!(byte, b'0'..=b'9' | b'?' | b'-')),
            Self::Logger => memchr::memchr2(b' ', b'\n', text).unwrap_or(text.len()),
            Self::Class => count(text, is_in_class),
            Self::Method => count(text, |byte| byte != b'.' && is_in_class(byte)),
            Self::Application => memchr::memchr3(b'[', b']', b'\n', text).unwrap_or(text.len()),
            Self::CorrelationId => count(text, |it| it.is_ascii_hexdigit() || b"- ".contains(&it)),
            Self::Location => memchr::memchr(b'\n', text).unwrap_or(text.len()),
            _ => text.len(),
        }
    }
}

impl Brackets {
    /// Returns true if the text closes a bracket that it has not opened, and then opens one that it
    /// does not close, as `main] a.B - got [x` does. Such a text is the end of one value and the
    /// start of another.
    fn are_inside_out(self, text: &[u8], work: &mut usize) -> bool {
        has_unpaired(text.iter(), self.open, self.close, work)
            && has_unpaired(text.iter().rev(), self.close, self.open, work)
    }
}

/// Returns true if `bytes` has a `second` that no earlier `first` pairs with.
fn has_unpaired<'a>(
    bytes: impl Iterator<Item = &'a u8>,
    first: u8,
    second: u8,
    work: &mut usize,
) -> bool {
    let mut depth = 0;
    for &byte in bytes {
        *work += 1;
        depth += i32::from(byte == first) - i32::from(byte == second);
        if depth < 0 {
            return true;
        }
    }
    false
}

fn is_correlation_id(text: &[u8]) -> bool {
    let is_hex = |part: &[u8]| part.iter().all(u8::is_ascii_hexdigit);
    if text.len() != 49 {
        return false;
    }
    let trace_id = text[..32].trim_ascii_end();
    let has_ids = is_hex(trace_id) && text[32] == b'-' && is_hex(&text[33..]);
    has_ids || text.trim_ascii().is_empty()
}

/// Returns how many bytes the first `count` of Java's characters take, or `None` if the text is
/// shorter. A character of four bytes is two of Java's.
pub fn bytes_of_chars(text: &[u8], count: usize) -> Option<usize> {
    let mut seen = 0;
    for (at, byte) in text.iter().enumerate() {
        if byte & 0xC0 != 0x80 {
            if seen >= count {
                return Some(at);
            }
            seen += if *byte >= 0xF0 { 2 } else { 1 };
        }
    }
    (seen >= count).then_some(text.len())
}

/// Returns the number of bytes before the first quote that is not escaped.
fn json_string_len(text: &[u8]) -> usize {
    let mut len = 0;
    while let Some(byte) = text.get(len).filter(|byte| **byte != b'"') {
        len += if *byte == b'\\' { 2 } else { 1 };
    }
    len.min(text.len())
}

impl Escaping {
    /// Returns the text without its escapes, or `None` if one of them is broken.
    fn decode(self, text: &[u8]) -> Option<Cow<'_, [u8]>> {
        const ENTITIES: [(&str, u8); 7] = [
            ("&amp;", b'&'),
            ("&lt;", b'<'),
            ("&gt;", b'>'),
            ("&quot;", b'"'),
            ("&apos;", b'\''),
            ("&#x27;", b'\''),
            ("&#x2F;", b'/'),
        ];
        match self {
            Self::Json if text.contains(&b'\\') => {
                let quoted = [b"\"", text, b"\""].concat();
                serde_json::from_slice::<String>(&quoted).ok().map(|text| text.into_bytes().into())
            }
            Self::Xml if text.contains(&b'&') => {
                let mut plain = Vec::with_capacity(text.len());
                let mut rest = text;
                while let Some(at) = memchr::memchr(b'&', rest) {
                    plain.extend_from_slice(&rest[..at]);
                    rest = &rest[at..];
                    let (entity, byte) =
                        ENTITIES.iter().find(|(entity, _)| rest.starts_with(entity.as_bytes()))?;
                    plain.push(*byte);
                    rest = &rest[entity.len()..];
                }
                plain.extend_from_slice(rest);
                Some(plain.into())
            }
            _ => Some(text.into()),
        }
    }
}
