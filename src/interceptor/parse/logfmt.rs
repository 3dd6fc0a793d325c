//! `logfmt`: parses pairs of `key=value` that are separated by spaces.

use schemars::JsonSchema;
use serde::Deserialize;

use super::escapes::unescaped;
use super::found::Found;
use super::parser::{Format, NO_MATCH, PARSER_KEYS, Parser, Read, UNMATCHED};
use crate::fields::Rejection;
use crate::interceptor::chain::links::LaterMasks;
use crate::options::{KeySet, Options, Problem, Section};

const PAIRS_MAX: usize = 1000;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Logfmt {
    #[serde(skip)]
    masks: LaterMasks,
}

impl Options for Logfmt {
    type Resolved = Parser<Self>;

    const ALSO: &'static [KeySet] = PARSER_KEYS;

    fn resolve(self, section: &Section<'_>) -> Result<Parser<Self>, Problem> {
        Parser::new(self, section)
    }
}

impl Format for Logfmt {
    fn reader(&self) -> Read<'_> {
        let mut key_buffer = Vec::new();
        let mut value_buffer = Vec::new();
        Box::new(move |line, found| {
            read(line, found, None, &mut key_buffer, &mut value_buffer)?;
            if self.masks.is_empty() || found.iter().all(|(_, _, is_text)| is_text) {
                return Ok(());
            }
            found.clear();
            read(line, found, Some(&self.masks), &mut key_buffer, &mut value_buffer)
        })
    }

    fn set_later_masks(&mut self, masks: LaterMasks) {
        self.masks = masks;
    }

    fn may_repeat_names(&self) -> bool {
        false
    }
}

/// Reads a line's pairs and flags. Words that the `masks` would hide do not become flags, because a
/// mask would not know them as names.
fn read(
    line: &[u8],
    found: &mut Found,
    masks: Option<&LaterMasks>,
    key_buffer: &mut Vec<u8>,
    value_buffer: &mut Vec<u8>,
) -> Result<(), Rejection> {
    let mut rest = line.trim_ascii_start();
    let mut has_pair = false;
    // The number of bytes at the line's end that the masks have not searched.
    let mut unsearched = line.len();
    while !rest.is_empty() {
        if found.count() == PAIRS_MAX {
            return Err(Rejection::new("too_long", format!("the line has over {PAIRS_MAX} keys")));
        }
        if let Some(masks) = masks
            && rest.len() <= unsearched
        {
            let run = Run::at_start_of(rest);
            unsearched = rest.len() - run.text.len();
            if run.add_if_private(masks, found) {
                has_pair = true;
                rest = rest[run.text.len()..].trim_ascii_start();
                continue;
            }
        }
        let pair = rest;
        let misfit = |complaint| Rejection::of_value(NO_MATCH, pair, complaint);
        let ends_key = |byte: u8| byte.is_ascii_whitespace() || b"=\"".contains(&byte);
        let key = take(&mut rest, ends_key, key_buffer).unwrap_or_default();
        match rest {
            _ if key.is_empty() => return Err(misfit("does not start with a key")),
            [b'=', after @ ..] => {
                rest = after;
                let value = take(&mut rest, |byte| byte.is_ascii_whitespace(), value_buffer);
                found.text(key, value.ok_or_else(|| misfit("has no closing quote"))?);
                has_pair = true;
            }
            _ if pair.starts_with(b"\"") => return Err(misfit("does not start with a key")),
            _ => found.json(key, "true"),
        }
        if rest.first().is_some_and(|next| !next.is_ascii_whitespace()) {
            return Err(misfit("has a stray quote"));
        }
        rest = rest.trim_ascii_start();
    }
    if found.repeats_a_name() {
        found.merge_repeated_names();
    }
    if has_pair { Ok(()) } else { Err(Rejection::of_value(NO_MATCH, line, "has no `key=value`")) }
}

/// A pair without quotes, if there is one, and the words without `=` that follow it.
struct Run<'a> {
    text: &'a [u8],
    /// The length of the pair, which is zero if the text starts with a word.
    pair_len: usize,
}

impl<'a> Run<'a> {
    fn at_start_of(rest: &'a [u8]) -> Self {
        let mut pair_len = 0;
        let mut len = 0;
        let mut at = 0;
        for word in rest.split(u8::is_ascii_whitespace) {
            let is_pair = word.contains(&b'=');
            if word.contains(&b'"') || (is_pair && at > 0) {
                break;
            }
            if is_pair {
                pair_len = word.len();
            }
            if !word.is_empty() {
                len = at + word.len();
            }
            at += word.len() + 1;
        }
        Self { text: &rest[..len], pair_len }
    }

    /// If the masks would hide any of the words, adds the run with its words as text and returns
    /// true. They join the pair's value if what is hidden starts there.
    fn add_if_private(&self, masks: &LaterMasks, found: &mut Found) -> bool {
        let (pair, words) = self.text.split_at(self.pair_len);
        if words.is_empty() {
            return false;
        }
        let spans = masks.find(self.text).into_iter().filter(|span| span.end > pair.len());
        let Some(start) = spans.map(|span| span.start).min() else { return false };
        if let Some(equals) = memchr::memchr(b'=', pair) {
            let (key, value) = self.text.split_at(equals);
            // In `password= x`, the value starts after a space.
            if start < pair.len() || equals + 1 == pair.len() {
                found.text(key, &value[1..]);
                return true;
            }
            found.text(key, &pair[equals + 1..]);
        }
        found.text(UNMATCHED.as_bytes(), words.trim_ascii_start());
        true
    }
}

/// Takes a key or a value from the start of `rest`. Returns `None` if its closing quote is missing.
#[inline]
fn take<'line: 'text, 'text>(
    rest: &mut &'line [u8],
    ends_bare_text: impl Fn(u8) -> bool,
    buffer: &'text mut Vec<u8>,
) -> Option<&'text [u8]> {
    if !rest.starts_with(b"\"") {
        let len = rest.iter().take_while(|byte| !ends_bare_text(**byte)).count();
        return rest.split_off(..len);
    }
    let mut at = 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', rest.get(at..)?)?;
        if rest[at] == b'"' {
            return Some(unescaped(&rest.split_off(..=at)?[1..at], buffer));
        }
        at += 2;
    }
}
