//! An event as `try` and `tap` show it. An event's text comes from outside, so it must not be able
//! to control a terminal.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

use crate::event::Event;

/// An event as text, in which bytes that are not UTF-8 become U+FFFD. The field names are a public
/// contract.
#[derive(Serialize, Deserialize)]
pub struct ShownEvent {
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ShownRejection {
    pub reason: String,
    pub detail: String,
}

impl From<&Event<'_>> for ShownEvent {
    fn from(event: &Event<'_>) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let headers = event.headers().map(|(name, value)| (name.to_owned(), text(value)));
        Self { headers: headers.collect(), body: text(event.body) }
    }
}

impl ShownEvent {
    /// Returns the headers in the form `host=web-1, kind=sale`.
    pub fn header_list(&self) -> String {
        let pairs = self.headers.iter().map(|(name, value)| format!("{name}={value}"));
        pairs.collect::<Vec<_>>().join(", ")
    }
}

impl ShownRejection {
    pub fn of(event: &Event<'_>) -> Option<Self> {
        Some(Self { reason: event.rejected?.to_owned(), detail: event.detail().to_owned() })
    }
}

impl fmt::Display for ShownRejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.detail.as_str() {
            "" => f.write_str(&self.reason),
            detail => write!(f, "{}: {detail}", self.reason),
        }
    }
}

/// Returns a number with its noun, such as "1 event" or "2 events".
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Returns the text as one line that is safe for a terminal, with escapes such as `\n` and
/// `\u{1b}`.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe_for_terminal(c) { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line
}

/// Returns one line of JSON that is safe for a terminal. It also escapes the unsafe characters that
/// JSON allows in a string.
pub fn printable_json(value: &impl Serialize) -> serde_json::Result<String> {
    let mut line = String::new();
    for c in serde_json::to_string(value)?.chars() {
        if is_unsafe_for_terminal(c) {
            write!(line, "\\u{:04x}", u32::from(c)).expect("a string takes any text")
        } else {
            line.push(c)
        }
    }
    Ok(line)
}

/// Returns whether `c` is a control character, a line separator, or a character that reorders text.
fn is_unsafe_for_terminal(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
