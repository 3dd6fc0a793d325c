//! Applies a `search_replace` to an event that is already rejected, so that what it hides does not
//! show among the rejected events.

use memchr::memmem;

use crate::event::{BatchBuilder, Event, Fact, HeaderBuf};

/// A shorter word of a detail tells nothing, and may be the number of a column.
const HIDDEN_WORD_BYTES_MIN: usize = 3;

pub struct Mask<F> {
    /// Gives the text with every match replaced, or `None` if the search failed.
    pub replace: F,
    /// Whether it matches only at the start or the end of a body.
    pub is_anchored: bool,
}

impl<F: Fn(&[u8]) -> Option<Vec<u8>>> Mask<F> {
    pub fn push_masked(&self, event: Event<'_>, out: &mut BatchBuilder) {
        let mut notes = HeaderBuf::from(event.notes);
        let mut body = self.apply(event.body);
        if let Some(text) = self.masked_once_decoded(&event, &body) {
            body = text;
            notes.remove(Fact::Encoding.name());
            notes.set(Fact::Lossy.name(), b"");
        }
        if body != event.body {
            // The last step that the batch has entered is this one.
            let steps = event.common.fact(Fact::Steps).unwrap_or_default();
            let id = steps.rsplit(' ').next().unwrap_or_default();
            let masks = format!("{} {id}", event.fact(Fact::Masks).unwrap_or_default());
            notes.set(Fact::Masks.name(), masks.trim_start().as_bytes());
            if self.is_anchored {
                notes.set(Fact::Anchored.name(), b"");
            }
        }
        let detail = without_hidden_words(event.detail(), event.body, &body);
        let detail = if self.is_anchored { detail.into() } else { self.apply(detail.as_bytes()) };
        notes.set(Fact::Detail.name(), String::from_utf8_lossy(&detail).as_bytes());
        out.push(Event { body: &body, notes: notes.view(), ..event });
    }

    fn apply(&self, text: &[u8]) -> Vec<u8> {
        (self.replace)(text).unwrap_or_else(|| text.to_vec())
    }

    /// In bytes that are not decoded, such as UTF-16, a pattern misses what a reader can make out.
    /// If that is so for `masked_bytes`, gives what can be decoded of the body, masked.
    fn masked_once_decoded(&self, event: &Event<'_>, masked_bytes: &[u8]) -> Option<Vec<u8>> {
        let encoding = encoding_rs::Encoding::for_label(event.fact(Fact::Encoding)?.as_bytes())?;
        let decode =
            |bytes: &[u8]| encoding.decode_without_bom_handling(bytes).0.as_bytes().to_vec();
        let text = decode(event.body);
        let masked_text = self.apply(&text);
        let is_missed = (masked_text != text) && (masked_text != decode(masked_bytes));
        is_missed.then_some(masked_text)
    }
}

/// A detail quotes a value without its surroundings, and perhaps cut short, so the pattern may not
/// find it there. This stars out each word that the mask has taken out of the body.
fn without_hidden_words(detail: &str, body: &[u8], masked_body: &[u8]) -> String {
    let is_in = |text: &[u8], word: &str| memmem::find(text, word.as_bytes()).is_some();
    let is_separator = |c: char| !c.is_alphanumeric();
    let mut kept = String::new();
    for piece in detail.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        let is_hidden =
            (word.len() >= HIDDEN_WORD_BYTES_MIN) && is_in(body, word) && !is_in(masked_body, word);
        kept += if is_hidden { "***" } else { word };
        kept += &piece[word.len()..];
    }
    kept
}

/// Whether a pattern has `^`, `$`, `\A` or `\z`.
pub fn is_anchored(pattern: &str) -> bool {
    let bare = [r"\\", r"\^", r"\$", "[^"]
        .iter()
        .fold(pattern.to_owned(), |rest, literal| rest.replace(literal, ""));
    ["^", "$", r"\A", r"\z"].iter().any(|anchor| bare.contains(anchor))
}
