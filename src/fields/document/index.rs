//! Checks a line of JSON, and notes where its values are.

use crate::fields::detail::utf8;
use crate::fields::json::JsonFields;
use crate::fields::reason::Rejection;

/// A value's place in the index. The whole line is 0, and each value comes before those within it.
pub type NodeId = usize;

/// Keeps its memory from one line to the next.
#[derive(Default)]
pub struct Index {
    pub(super) nodes: Vec<Node>,
    /// The objects and arrays that the scan is in.
    open: Vec<NodeId>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Node {
    /// Of its key, or of the value if it has none.
    pub start: u32,
    /// With the quotes. Zero if it has no key.
    pub key_len: u32,
    pub value_start: u32,
    pub end: u32,
    pub depth: u32,
    pub is_key_escaped: bool,
}

impl Index {
    /// Call when the line has changed.
    #[inline]
    pub fn forget(&mut self) {
        self.nodes.clear();
    }

    /// Does nothing if it already has the line.
    #[inline]
    pub fn read(&mut self, line: &[u8]) -> Result<(), Rejection> {
        if !self.nodes.is_empty() {
            return Ok(());
        }
        utf8(line)?;
        let end = self.scan(line, 0, 0, false).map(|end| skip_spaces(line, end));
        if end != Some(line.len()) {
            self.forget();
            return Err(explain(line));
        }
        Ok(())
    }

    /// Adds the nodes of the one value or member at `at`, and gives its end.
    pub(super) fn scan(
        &mut self,
        text: &[u8],
        mut at: usize,
        depth: u32,
        mut has_key: bool,
    ) -> Option<usize> {
        u32::try_from(text.len()).ok()?;
        self.open.clear();
        loop {
            at = skip_spaces(text, at);
            let (start, mut key_len, mut is_key_escaped) = (at as u32, 0, false);
            if has_key {
                (at, is_key_escaped) = skip_string(text, at)?;
                key_len = at as u32 - start;
                at = skip_spaces(text, skip_word(text, skip_spaces(text, at), b":")?);
            }
            let (value_start, first) = (at as u32, *text.get(at)?);
            at = match first {
                b'{' | b'[' => skip_spaces(text, at + 1),
                b'"' => skip_string(text, at)?.0,
                b't' => skip_word(text, at, b"true")?,
                b'f' => skip_word(text, at, b"false")?,
                b'n' => skip_word(text, at, b"null")?,
                _ => skip_number(text, at)?,
            };
            let (end, depth) = (at as u32, depth + self.open.len() as u32);
            self.nodes.push(Node { start, key_len, value_start, end, depth, is_key_escaped });
            if matches!(first, b'{' | b'[') {
                self.open.push(self.nodes.len() - 1);
                if !matches!(text.get(at), Some(b'}' | b']')) {
                    has_key = first == b'{';
                    continue;
                }
            }
            loop {
                let Some(&parent) = self.open.last() else { return Some(at) };
                let opening = text[self.nodes[parent].value_start as usize];
                at = skip_spaces(text, at) + 1;
                match (opening, *text.get(at - 1)?) {
                    (b'{', b'}') | (b'[', b']') => self.nodes[parent].end = at as u32,
                    (_, b',') => {
                        has_key = opening == b'{';
                        break;
                    }
                    _ => return None,
                }
                self.open.pop();
            }
        }
    }
}

/// The slower parser has the words for what is wrong.
#[cold]
fn explain(line: &[u8]) -> Rejection {
    let fault = JsonFields::default().pick(line, &mut []).err();
    fault.unwrap_or_else(|| Rejection::new("too_long", "the line has more than 4 GiB"))
}

#[inline]
fn skip_spaces(text: &[u8], mut at: usize) -> usize {
    while matches!(text.get(at), Some(b' ' | b'\t' | b'\n' | b'\r')) {
        at += 1;
    }
    at
}

#[inline]
fn skip_word(text: &[u8], at: usize, word: &[u8]) -> Option<usize> {
    text[at..].starts_with(word).then_some(at + word.len())
}

/// Also tells whether the string has an escape.
#[inline]
fn skip_string(text: &[u8], at: usize) -> Option<(usize, bool)> {
    let (mut at, mut is_escaped) = (skip_word(text, at, b"\"")?, false);
    loop {
        at += plain_len(&text[at..]);
        at += match text[at..] {
            [b'"', ..] => return Some((at + 1, is_escaped)),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => 6,
            _ => return None,
        };
        is_escaped = true;
    }
}

/// How many bytes come before the first quote, backslash or control character.
#[inline]
pub(super) fn plain_len(text: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // The top bit is set in the first byte that is below `limit`, and in none before it.
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
    let (words, rest) = text.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let found = below(word, 0x20) | equal(b'"') | equal(b'\\');
        if found != 0 {
            return 8 * index + found.trailing_zeros() as usize / 8;
        }
    }
    let plain = rest.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..0x20));
    8 * words.len() + plain.count()
}

#[inline]
fn skip_number(text: &[u8], mut at: usize) -> Option<usize> {
    let skip_digits = |at: usize| {
        let digits = text[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        (digits > 0).then_some(at + digits)
    };
    at += usize::from(text[at] == b'-');
    at = if *text.get(at)? == b'0' { at + 1 } else { skip_digits(at)? };
    if text.get(at) == Some(&b'.') {
        at = skip_digits(at + 1)?;
    }
    if matches!(text.get(at), Some(b'e' | b'E')) {
        at = skip_digits(at + 1 + usize::from(matches!(text.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Some(at)
}
