//! Compares an entry of `keys` with the ways in which programs spell a name.
//!
//! An entry is kept in lower case, with a space between its words. A name may have a space, `_`,
//! `-` or nothing there, so `api_key` matches `API-Key` and `apiKey`.

use super::escapes::ends_with_octal_escape;

pub const WORD_SEPARATORS: &[u8] = b" _-";
/// What nginx's variables, CGI's and the parsers' fields put before the name of a header, a
/// parameter, a cookie or a key of the MDC.
const PREFIXES: [&str; 6] = ["http_", "http_x_", "arg_", "cookie_", "trailer_", "mdc_"];
/// The length of the longest list of codes that is recognised in a colour's escape sequence.
pub const COLOR_CODE_BYTES_MAX: usize = 40;

/// Returns an entry with one space between each two words.
pub fn with_spaced_words(entry: &str) -> String {
    let letters: Vec<char> = entry.chars().collect();
    let mut spaced = String::new();
    for (index, &letter) in letters.iter().enumerate() {
        let previous = letters[..index].last().copied().unwrap_or('.');
        let next = letters.get(index + 1).copied().unwrap_or('.');
        if matches!(letter, '_' | '-') && previous.is_alphanumeric() && next.is_alphanumeric() {
            spaced.push(' ');
            continue;
        }
        if letter.is_uppercase() && previous.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(letter);
    }
    spaced
}

/// Returns the text before `entry`, if a `name` in lower case ends with a spelling of that entry.
#[inline]
pub fn strip_entry<'a>(mut name: &'a [u8], entry: &[u8]) -> Option<&'a [u8]> {
    for wanted in entry.iter().rev() {
        let (last, rest) = name.split_last()?;
        if last == wanted || (*wanted == b' ' && WORD_SEPARATORS.contains(last)) {
            name = rest;
        } else if *wanted != b' ' {
            return None;
        }
    }
    Some(name)
}

/// Returns a name without an ending such as `_1`, which a parser gives to a repeated name.
#[inline]
pub fn without_number(name: &[u8]) -> Option<&[u8]> {
    let digits = name.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    if digits == 0 {
        return None;
    }
    name[..name.len() - digits].strip_suffix(b"_")
}

/// Returns whether a name can start after this text. Besides punctuation, a name can follow a
/// prefix, a colour, an escape such as rsyslog's `#012`, and Java's `-D`.
#[inline]
pub fn can_precede_name(before: &[u8]) -> bool {
    match before {
        [.., b'_'] => PREFIXES.iter().any(|prefix| {
            let (lead, end) = before.split_at(before.len().saturating_sub(prefix.len()));
            end.eq_ignore_ascii_case(prefix.as_bytes())
                && !lead.last().is_some_and(u8::is_ascii_alphanumeric)
        }),
        [codes @ .., b'm'] => without_color_codes(codes).ends_with(b"["),
        [b'-', b'D'] | [.., b' ' | b'"' | b'\'' | b'=' | b'[', b'-', b'D'] => true,
        // A terminal shows a control character as a caret and a letter.
        [.., b'^', b'I' | b'J' | b'M'] => true,
        [.., b'0'..=b'9'] => ends_with_octal_escape(before),
        _ => !before.last().is_some_and(u8::is_ascii_alphabetic),
    }
}

/// Returns a text without the numbers and semicolons at its end, such as the `1;31` of a colour.
pub fn without_color_codes(text: &[u8]) -> &[u8] {
    let last_bytes = text.iter().rev().take(COLOR_CODE_BYTES_MAX);
    let count = last_bytes.take_while(|byte| is_color_code(**byte)).count();
    &text[..text.len() - count]
}

pub fn is_color_code(byte: u8) -> bool {
    byte.is_ascii_digit() || byte == b';'
}
