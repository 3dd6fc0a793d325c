//! Reads text by a strptime pattern, in the spellings that servers use and strptime does not know.

use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;

use super::locale::{Locale, NameKind};

/// Each directive for a zone, with the others that may stand in its place. `Z` means UTC.
const ZONE_SPELLINGS: [(&str, &[&str]); 3] = [
    ("%z", &["%z", "%:z", "Z"]),
    ("%:z", &["%:z", "%z", "Z"]),
    ("%Z", &["Z", "GMT%:z", "%Q", "%:z", "%:::z"]),
];

/// Java, since version 20, and browsers write one of these spaces before `PM`.
const UNBROKEN_SPACES: [char; 2] = ['\u{A0}', '\u{202F}'];

#[derive(Clone, Debug)]
pub struct TimePattern {
    spellings: Vec<Spelling>,
    locale: Locale,
    /// Whether no locale is set. Only then may strptime try the text untranslated, since a foreign
    /// name could be mistaken for an English one.
    is_english: bool,
}

/// The pattern with one way to write the zone.
#[derive(Clone, Debug)]
struct Spelling {
    pattern: String,
    means_utc: bool,
    pieces: Vec<Piece>,
    /// The pattern for the text that `translate` returns.
    translated: String,
}

#[derive(Clone, Debug)]
enum Piece {
    /// A part of the pattern that strptime reads without help.
    Plain(String),
    Name(NameKind),
    /// The directive `%.f`, whose point may be written as a comma.
    Fraction,
}

impl TimePattern {
    pub fn new(pattern: &str, locale: Option<&Locale>) -> Self {
        let zone = ZONE_SPELLINGS.iter().find(|(directive, _)| pattern.contains(directive));
        let spellings = match zone {
            None => vec![Spelling::new(pattern.into(), false)],
            Some((directive, others)) => (others.iter())
                .map(|other| Spelling::new(pattern.replace(directive, other), *other == "Z"))
                .collect(),
        };
        let is_english = locale.is_none();
        Self { spellings, locale: locale.cloned().unwrap_or_else(Locale::english), is_english }
    }

    #[inline]
    pub fn parse(&self, text: &[u8]) -> Option<BrokenDownTime> {
        let as_it_stands = |spelling: &Spelling| spelling.parse(&spelling.pattern, text);
        if self.is_english
            && let Some(parts) = self.spellings.iter().find_map(as_it_stands)
        {
            return Some(parts);
        }
        let text = str::from_utf8(text).ok()?;
        let parse_translated = |text: &str| {
            self.spellings.iter().find_map(|spelling| {
                let english = spelling.translate(text, &self.locale)?;
                spelling.parse(&spelling.translated, english.as_bytes())
            })
        };
        match parse_translated(text) {
            None if text.contains(UNBROKEN_SPACES) => {
                parse_translated(&text.replace(UNBROKEN_SPACES, " "))
            }
            parts => parts,
        }
    }
}

impl Spelling {
    fn new(pattern: String, means_utc: bool) -> Self {
        // Beside an offset, a zone's abbreviation only has to be passed over.
        let pattern = pattern.replace("%Z", "%Q");
        let mut pieces = Vec::new();
        let mut translated = String::new();
        let mut rest = &*pattern;
        while let Some(first) = rest.chars().next() {
            let ends_directive = |c: char| c.is_ascii_alphabetic() || c == '%';
            let len = match first {
                '%' => rest[1..].find(ends_directive).map_or(rest.len(), |at| at + 2),
                _ => first.len_utf8(),
            };
            let token;
            (token, rest) = rest.split_at(len);
            let (piece, in_english) = match token.as_bytes() {
                [b'%', .., b'b' | b'B' | b'h'] => (Piece::Name(NameKind::Month), "%b"),
                [b'%', .., b'a' | b'A'] => (Piece::Name(NameKind::Weekday), "%a"),
                [b'%', .., b'p' | b'P'] => (Piece::Name(NameKind::HalfOfDay), "%p"),
                [b'%', b'.', .., b'f'] => (Piece::Fraction, token),
                _ => (Piece::Plain(token.into()), token),
            };
            translated += in_english;
            match (pieces.last_mut(), piece) {
                (Some(Piece::Plain(before)), Piece::Plain(more)) => *before += &more,
                (_, piece) => pieces.push(piece),
            }
        }
        Self { pattern, means_utc, pieces, translated }
    }

    #[inline]
    fn parse(&self, pattern: &str, text: &[u8]) -> Option<BrokenDownTime> {
        let mut parts = BrokenDownTime::parse(pattern, text).ok()?;
        if self.means_utc {
            parts.set_offset(Some(Offset::UTC));
        }
        Some(parts)
    }

    /// Rewrites the text with English abbreviations for its names, and with a point before its
    /// fraction.
    fn translate(&self, mut rest: &str, locale: &Locale) -> Option<String> {
        let mut english = String::with_capacity(rest.len());
        for (index, piece) in self.pieces.iter().enumerate() {
            let is_next = |character| matches!(self.pieces.get(index + 1), Some(Piece::Plain(next)) if next.starts_with(character));
            match piece {
                Piece::Plain(pattern) => {
                    let (_, len) = BrokenDownTime::parse_prefix(pattern, rest).ok()?;
                    let (same, after) = rest.split_at_checked(len)?;
                    english += same;
                    rest = after;
                }
                Piece::Name(kind) => {
                    let (name, after) = locale.take(*kind, rest)?;
                    english += name;
                    // A point may end an abbreviation, unless it is the one that the pattern wants.
                    let is_wanted = is_next('.') && !after.starts_with("..");
                    rest = if is_wanted { after } else { after.strip_prefix('.').unwrap_or(after) };
                }
                Piece::Fraction => {
                    let is_point =
                        |character| character == '.' || (character == ',' && !is_next(','));
                    if let Some(digits) = rest.strip_prefix(is_point) {
                        rest = digits.trim_start_matches(|c: char| c.is_ascii_digit());
                        english.push('.');
                        english += &digits[..digits.len() - rest.len()];
                    }
                }
            }
        }
        rest.is_empty().then_some(english)
    }
}
