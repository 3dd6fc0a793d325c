//! Converts between JSON's strings and plain text.

use std::borrow::Cow;

use super::stops::Stops;
use crate::fields::scan::{below, equal, len_before};

/// Decodes the text between the quotes of a string that an index has accepted. Half of a surrogate
/// pair, which JavaScript writes when it has cut a string inside a character, becomes U+FFFD.
pub fn unescaped(escaped: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(escaped.len());
    push_unescaped(&mut text, escaped);
    text
}

/// Appends what `unescaped` returns.
#[inline]
pub fn push_unescaped(text: &mut Vec<u8>, escaped: &[u8]) {
    let mut stops = Stops::default();
    let mut at = 0;
    loop {
        let backslash = stops.next(escaped, at);
        text.extend_from_slice(&escaped[at..backslash]);
        let Some(&letter) = escaped.get(backslash + 1) else { return };
        at = backslash + 2;
        match letter {
            b'b' => text.push(0x08),
            b'f' => text.push(0x0c),
            b'n' => text.push(b'\n'),
            b'r' => text.push(b'\r'),
            b't' => text.push(b'\t'),
            b'u' => {
                let (character, len) = unicode_escape(&escaped[backslash..]);
                text.extend(character.encode_utf8(&mut [0; 4]).bytes());
                at = backslash + len;
            }
            _ => text.push(letter),
        }
    }
}

/// Reads the escape such as `\u00e9`, or the pair of them, at the start of a text. Also returns its
/// length.
fn unicode_escape(text: &[u8]) -> (char, usize) {
    const ESCAPE_LEN: usize = r"\u0000".len();
    let units = text.as_chunks::<ESCAPE_LEN>().0.iter().map_while(|escape| {
        let add_digit =
            |unit, digit: &u8| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16);
        escape.strip_prefix(br"\u")?.iter().try_fold(0, add_digit)
    });
    let decoded = char::decode_utf16(units).next().and_then(Result::ok);
    let character = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
    (character, character.len_utf16() * ESCAPE_LEN)
}

/// Writes `\ufffd` over each escape in a valid JSON text that is only half of a surrogate pair.
pub fn replace_lone_surrogates(json: &mut [u8]) {
    const REPLACEMENT: &[u8] = br"\ufffd";
    let mut at = 0;
    while let Some(offset) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += offset;
        if !matches!(json[at..], [_, b'u', b'd' | b'D', ..]) {
            at += 2;
            continue;
        }
        let (character, len) = unicode_escape(&json[at..]);
        if character == char::REPLACEMENT_CHARACTER {
            json[at..at + len].copy_from_slice(REPLACEMENT);
        }
        at += len;
    }
}

/// Returns a key in lower case.
pub fn lowercase(key: &[u8]) -> Cow<'_, [u8]> {
    if key.iter().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
        key.into()
    } else {
        String::from_utf8_lossy(key).to_lowercase().into_bytes().into()
    }
}

/// Writes text, which must be UTF-8, as a JSON string.
#[inline]
pub fn push_quoted(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'"');
    let mut stops = Stops::default();
    let mut at = 0;
    loop {
        let stop = if text.len() < 64 { skip_plain(text, at) } else { stops.next(text, at) };
        out.extend_from_slice(&text[at..stop]);
        let Some(&special) = text.get(stop) else { break };
        match special {
            b'"' | b'\\' => out.extend([b'\\', special]),
            b'\n' => out.extend(br"\n"),
            b'\r' => out.extend(br"\r"),
            b'\t' => out.extend(br"\t"),
            _ => out.extend(format!(r"\u{special:04x}").bytes()),
        }
        at = stop + 1;
    }
    out.push(b'"');
}

/// Finds the next stop in a text that is too short for `Stops` to be quicker.
#[inline(always)]
fn skip_plain(text: &[u8], at: usize) -> usize {
    let in_word = |word| below(word, 0x20) | equal(word, b'"') | equal(word, b'\\');
    at + len_before(&text[at..], in_word, |byte| matches!(byte, b'"' | b'\\' | ..0x20))
}
