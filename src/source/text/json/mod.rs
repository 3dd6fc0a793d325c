//! Makes an event of each element of a JSON array, or of each object in a run of objects.
//!
//! The text is never held whole, and its line ends do not matter. A cursor stands between two
//! elements, or within one whose start has been rejected, and its `JsonState` is all that is needed
//! to go on. Read this file first. `scan.rs` finds where an element ends, even a broken one.

mod scan;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use encoding_rs::{BIG5, GB18030, GBK, SHIFT_JIS, UTF_16BE, UTF_16LE};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::csv::Chunk;
use super::encoding::Encoding;
use super::line_ends::Cut;
use super::output::{Output, Start};
use crate::event::Batch;
use crate::fields::MISSING_FIELD;
use crate::fields::document::{NOT_JSON, push_quoted};
pub use scan::JsonState;
use scan::{Ending, Role};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table, such as {}")]
pub struct JsonOptions {
    /// The key under which each top-level object has the array, such as "Records".
    array: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Json {
    /// The key of the array, in quotes. The object that has this key is called the envelope.
    array_key: Option<Vec<u8>>,
}

/// An element, or as much of it as the text has.
struct Piece<'a> {
    start: Start,
    raw: &'a [u8],
    role: Role,
    ending: Ending,
    is_in_array: bool,
}

impl From<JsonOptions> for Json {
    fn from(options: JsonOptions) -> Self {
        let array_key = options.array.map(|key| {
            let mut quoted = Vec::new();
            push_quoted(&mut quoted, key.as_bytes());
            quoted
        });
        Self { array_key }
    }
}

impl Json {
    /// Returns the events, and the start of the element that is left because its end has not come.
    pub(super) fn split(
        &self,
        mut output: Output<'_>,
        state: &mut JsonState,
        mut lines_before: u64,
        cut: Cut,
    ) -> (Batch, Start) {
        let chunk = output.chunk;
        let width = chunk.ends.width();
        let max_line = output.rules.max_line;
        let text = &*one_byte_per_unit(chunk);
        let array_key = self.array_key.as_deref();
        let count_lines = |part: &[u8]| memchr::memchr_iter(b'\n', part).count() as u64;
        let mut one_line = Vec::new();
        let mut at = 0;
        loop {
            let start = state.find_element(text, at, array_key);
            lines_before += count_lines(&text[at..start]);
            at = start;
            if at == text.len() {
                break;
            }
            let role = state.role();
            let limit = if role == Role::RestOfLong { text.len() } else { at + max_line + 1 };
            let mut after = *state;
            let (end, ending) = after.scan(&text[..limit.min(text.len())], at, array_key);
            if role != Role::RestOfLong && ending != Ending::EntersArray {
                let is_too_long = end - at > max_line;
                if ending == Ending::Open && !is_too_long && cut != Cut::End {
                    break;
                }
                after.set_role(if is_too_long { Role::RestOfLong } else { Role::RestOfCut });
                let start = Start { offset: at * width, lines_before };
                let raw = &chunk.bytes[at * width..end * width];
                let piece = Piece { start, raw, role, ending, is_in_array: state.is_in_array };
                after.elements += self.take(&piece, &mut one_line, &mut output);
            }
            *state = after;
            lines_before += count_lines(&text[at..end]);
            at = end;
        }
        (output.finish(), Start { offset: at * width, lines_before })
    }

    /// Emits, rejects or refuses a piece. Returns the number of elements that it counts as, which
    /// is zero for the proper end of an envelope.
    fn take<'a>(&self, piece: &Piece<'a>, one_line: &mut Vec<u8>, output: &mut Output<'a>) -> u64 {
        let text = match output.decode(piece.raw) {
            Ok(text) => text,
            Err(why) => {
                output.reject_or_refuse(piece.start, piece.raw, why);
                return 1;
            }
        };
        let text = text.trim_ascii();
        if text.is_empty() {
            return 0;
        }
        if let Some(detail) = fault_of(piece, text) {
            output.reject(piece.start, text, NOT_JSON, &detail);
        } else if piece.role == Role::EnvelopeEnd {
            return 0;
        } else if let Some(key) = &self.array_key
            && !piece.is_in_array
        {
            let key = String::from_utf8_lossy(key);
            let detail = format!("the value has no array under the key {key}; check `json.array`");
            output.reject(piece.start, text, MISSING_FIELD, &detail);
        } else if memchr::memchr2(b'\n', b'\r', text).is_none() {
            output.emit(piece.start, text);
        } else {
            // A JSON string holds no bare line end, so this removes only white space.
            one_line.clear();
            for line in text.split(|byte| matches!(byte, b'\n' | b'\r')) {
                one_line.extend_from_slice(line.trim_ascii());
            }
            output.emit(piece.start, one_line);
        }
        1
    }
}

/// Says why a piece with this `text` is not a whole element, or returns `None` if it is one.
fn fault_of(piece: &Piece<'_>, text: &[u8]) -> Option<Cow<'static, str>> {
    let check = |json: &[u8]| serde_json::from_slice::<IgnoredAny>(json).err();
    if piece.role == Role::RestOfCut {
        return Some("this is the rest of an element at which the file had seemed to end".into());
    }
    if piece.role == Role::Element && !piece.is_in_array && !matches!(text[0], b'{' | b'[') {
        return Some("the text is in no JSON object or array; remove it from the file".into());
    }
    if piece.ending == Ending::Open {
        return Some("the file ends within this element; get a whole copy".into());
    }
    if piece.role == Role::EnvelopeEnd {
        check(&[br#"{"":0"#, text].concat())?;
        return Some("the text after the array does not close its object properly".into());
    }
    Some(format!("the element is not JSON: {} of the element", check(text)?).into())
}

/// Returns the chunk with one byte for each code unit, such that no part of another character looks
/// like JSON's punctuation.
fn one_byte_per_unit(chunk: Chunk<'_>) -> Cow<'_, [u8]> {
    let Encoding::Named(named) = chunk.encoding else { return chunk.bytes.into() };
    if named == UTF_16LE || named == UTF_16BE {
        let unit_of = if named == UTF_16LE { u16::from_le_bytes } else { u16::from_be_bytes };
        let (pairs, _) = chunk.bytes.as_chunks::<2>();
        return pairs.iter().map(|pair| unit_of(*pair).min(0x80) as u8).collect();
    }
    if ![BIG5, GB18030, GBK, SHIFT_JIS].contains(&named) {
        return chunk.bytes.into();
    }
    // In these encodings a character's second byte may be a backslash. A first byte is shown as a
    // backslash, so that the scan passes over the second as it does in an escape.
    let is_first = |byte: u8| byte > 0x80 && !(named == SHIFT_JIS && (0xA1..=0xDF).contains(&byte));
    chunk.bytes.iter().map(|&byte| if is_first(byte) { b'\\' } else { byte }).collect()
}
