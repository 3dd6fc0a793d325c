//! Writes the detail of a rejection. The words are put together only once a line has failed.

use std::fmt::Display;

use super::reason::{NOT_UTF8, Reason, Rejection};
use super::scan::is_ascii;

const SHOWN_CHARS_MAX: usize = 80;

/// Returns a value in quotes and on one line, cut short if it is long.
#[cold]
pub fn shown(value: &[u8]) -> String {
    let text = String::from_utf8_lossy(&value[..value.len().min(4 * SHOWN_CHARS_MAX + 4)]);
    let Some((limit, _)) = text.char_indices().nth(SHOWN_CHARS_MAX) else {
        return format!("{text:?}");
    };
    // The cut falls between words, because a mask would not recognize half of a card number or
    // address.
    let word_start = text[..limit].rfind([' ', '\t', ',', ';', '|', '"']).unwrap_or(0);
    format!("{:?}… ({} bytes)", &text[..word_start], value.len())
}

/// Names the likely cause if the line seems to have been read in the wrong encoding.
#[cold]
pub fn encoding_hint(line: &[u8]) -> Option<&'static str> {
    let zeros = memchr::memchr_iter(0, line).count();
    if zeros > 0 && 4 * zeros >= line.len() {
        Some(
            "it looks like UTF-16 without a BOM: set the source's `encoding` to \"utf-16le\" or \"utf-16be\"",
        )
    } else if str::from_utf8(line).is_err() || line.windows(3).any(|c| c == "\u{FFFD}".as_bytes()) {
        Some("it is not UTF-8: set the source's `encoding`, such as \"windows-1252\" or \"gbk\"")
    } else if line.starts_with("\u{FEFF}".as_bytes()) {
        Some("it starts with a BOM, as where files were joined into one")
    } else {
        None
    }
}

/// Checks bytes as `utf8` does, but more quickly, for callers that do not need the `str`.
#[inline(always)]
pub fn check_utf8(bytes: &[u8]) -> Result<(), Rejection> {
    if is_ascii(bytes) || simdutf8::basic::from_utf8(bytes).is_ok() {
        Ok(())
    } else {
        utf8(bytes).map(drop)
    }
}

#[inline]
pub fn utf8(bytes: &[u8]) -> Result<&str, Rejection> {
    str::from_utf8(bytes).map_err(|error| {
        let at = error.valid_up_to();
        Rejection::new(NOT_UTF8, format!("byte {} is {:#04X}", at + 1, bytes[at]))
            .with_hint(encoding_hint(bytes))
    })
}

impl Rejection {
    /// Makes a rejection whose detail shows a value and then the complaint about that value.
    #[cold]
    pub fn of_value(reason: Reason, value: &[u8], complaint: impl Display) -> Self {
        Self::new(reason, format!("{} {complaint}", shown(value)))
    }

    /// Names the column, field or header that the detail is about.
    #[cold]
    pub fn within(self, subject: impl Display) -> Self {
        Self::new(self.reason, format!("{subject}: {}", self.detail))
    }

    /// Adds a likely cause or a remedy, unless the detail already has it.
    #[cold]
    pub fn with_hint(self, hint: Option<impl Display>) -> Self {
        match hint.map(|hint| hint.to_string()) {
            Some(hint) if !self.detail.contains(&hint) => {
                Self::new(self.reason, format!("{}; {hint}", self.detail))
            }
            _ => self,
        }
    }
}
