//! Counts the ways in which a text can be split into a layout's pieces.

use std::ops::Range;

use super::field::{Field, Levels, Shape, bytes_of_chars};
use super::layout::Piece;
use crate::fields::starts_with;

/// The offset of a piece that the text leaves out.
const LEFT_OUT: usize = usize::MAX;
/// A search may examine this many bytes, and `WORK_PER_BYTE` more for each byte of the event.
const WORK_FOR_ANY: usize = 1 << 18;
const WORK_PER_BYTE: usize = 64;
const COLOR_START: &[u8] = b"\x1b[";

/// The state of the search in one event. Its buffers are reused for the next event.
pub struct Search {
    pub levels: Levels,
    /// The search ends when it has found this many splits.
    wanted: usize,
    pub splits: usize,
    /// The number of bytes examined so far, and the limit on it.
    work: usize,
    work_max: usize,
    /// The offset of each piece in the split that is being tried, and then the text's length.
    offsets: Vec<usize>,
    /// The offsets of the first split that was found.
    first: Vec<usize>,
}

/// Returns the length of the escape sequence for a colour at the start of `text`.
pub fn color_len(text: &[u8]) -> Option<usize> {
    let codes = text.strip_prefix(COLOR_START)?;
    let len = codes.iter().take_while(|byte| byte.is_ascii_digit() || **byte == b';').count();
    (codes.get(len) == Some(&b'm')).then_some(COLOR_START.len() + len + 1)
}

pub fn without_leading_colors(mut text: &[u8]) -> &[u8] {
    while let Some(len) = color_len(text) {
        text = &text[len..];
    }
    text
}

impl Search {
    pub fn new(wanted: usize) -> Self {
        Self {
            levels: Levels::Standard,
            wanted,
            splits: 0,
            work: 0,
            work_max: 0,
            offsets: Vec::new(),
            first: Vec::new(),
        }
    }

    pub fn begin_event(&mut self, len: usize) {
        self.splits = 0;
        self.work = 0;
        self.work_max = WORK_FOR_ANY + WORK_PER_BYTE * len;
    }

    pub fn has_given_up(&self) -> bool {
        self.work > self.work_max
    }

    pub fn is_over(&self) -> bool {
        self.splits >= self.wanted || self.has_given_up()
    }

    /// Adds the splits of `text` to the count. Shorter values for earlier fields come first.
    pub fn run(&mut self, pieces: &[Piece], text: &[u8]) {
        self.offsets.resize(pieces.len() + 1, 0);
        self.walk(pieces, text, 0, 0);
    }

    /// Returns where the first split has the piece with this index, unless it leaves the piece out.
    pub fn span(&self, index: usize) -> Option<Range<usize>> {
        (self.first[index] != LEFT_OUT).then(|| self.first[index]..self.first[index + 1])
    }

    /// Tries each way for the pieces from `index` on to make up the text from `offset` on.
    fn walk(&mut self, pieces: &[Piece], text: &[u8], index: usize, offset: usize) {
        if self.is_over() {
            return;
        }
        self.work += 1;
        self.offsets[index] = offset;
        let rest = &text[offset..];
        let len = match pieces.get(index) {
            None => {
                if rest.is_empty() {
                    self.splits += 1;
                    if self.splits == 1 {
                        self.first.clone_from(&self.offsets);
                    }
                }
                return;
            }
            Some(Piece::Text(own)) => starts_with(rest, own.as_bytes()).then_some(own.len()),
            Some(Piece::Newline) => rest.starts_with(b"\n").then_some(1),
            Some(Piece::Color) => color_len(rest),
            Some(Piece::Padding { len, width }) => {
                let start = self.offsets[index - len];
                let padded_len = bytes_of_chars(&text[start..], *width);
                let spaces = padded_len.map(|padded| (start + padded).saturating_sub(offset));
                spaces.filter(|spaces| rest[..*spaces].iter().all(|byte| *byte == b' '))
            }
            Some(Piece::Optional { len }) => {
                self.walk(pieces, text, index + 1, offset);
                self.offsets[index + 1..=index + len].fill(LEFT_OUT);
                return self.walk(pieces, text, index + len + 1, offset);
            }
            Some(Piece::Field(Field { shape: Shape::Time(time), .. })) => time.len_at_start(rest),
            Some(Piece::Field(field)) => return self.walk_field(field, pieces, text, index),
        };
        if let Some(len) = len {
            self.walk(pieces, text, index + 1, offset + len);
        }
    }

    /// Tries each length for the field at `index`, and goes on after it.
    fn walk_field(&mut self, field: &Field, pieces: &[Piece], text: &[u8], index: usize) {
        let offset = self.offsets[index];
        let rest = &text[offset..];
        let Some(shortest) = bytes_of_chars(rest, field.width.min) else { return };
        let next = pieces.get(index + 1);
        let follower: &[u8] = match next {
            Some(Piece::Text(text)) => text.as_bytes(),
            Some(Piece::Newline) => b"\n",
            Some(Piece::Color) => COLOR_START,
            _ => b"",
        };
        let mut longest = field.reach(rest, &mut self.work).max(shortest);
        // In `%X{order} - %m`, an order that starts with " - " is taken for an empty one.
        let is_separator = || follower.starts_with(b" ") && !follower.trim_ascii().is_empty();
        if matches!(field.shape, Shape::Text) && is_separator() && starts_with(rest, follower) {
            longest = shortest;
        }
        let mut len = if next.is_none() { rest.len() } else { shortest };
        while len <= longest && !self.is_over() {
            if let Some(first) = follower.first() {
                let window = &rest[len..rest.len().min(longest + 1)];
                let found = memchr::memchr(*first, window);
                self.work += found.unwrap_or(window.len());
                let Some(skipped) = found else { return };
                len += skipped;
            }
            self.work += 1;
            let is_between_chars = rest.get(len).is_none_or(|byte| byte & 0xC0 != 0x80);
            if is_between_chars
                && starts_with(&rest[len..], follower)
                && field.fits(&rest[..len], self.levels, &mut self.work)
            {
                self.walk(pieces, text, index + 1, offset + len);
            }
            len += 1;
        }
    }
}
