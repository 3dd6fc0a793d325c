//! Steps over the tokens of JSON. A function that returns `None` has found its token malformed.

use super::stops::Stops;
use crate::fields::scan::leading_digits;

/// A position in a text.
pub struct Tokens<'a> {
    text: &'a [u8],
    at: usize,
    stops: Stops,
}

impl<'a> Tokens<'a> {
    #[inline(always)]
    pub fn new(text: &'a [u8], at: usize) -> Self {
        Self { text, at, stops: Stops::default() }
    }

    /// Returns whether the tokens so far are known to be ASCII.
    #[inline(always)]
    pub fn is_ascii(&self) -> bool {
        !self.stops.has_non_ascii
    }

    #[inline(always)]
    pub fn offset(&self) -> u32 {
        self.at as u32
    }

    /// Returns the next byte, or zero at the end of the text.
    #[inline(always)]
    fn peek(&self) -> u8 {
        self.text.get(self.at).copied().unwrap_or(0)
    }

    /// Skips spaces, and returns the byte after them as `peek` does.
    #[inline(always)]
    pub fn skip_spaces(&mut self) -> u8 {
        let mut byte = self.peek();
        while byte <= b' ' && matches!(byte, b' ' | b'\t' | b'\n' | b'\r') {
            self.at += 1;
            byte = self.peek();
        }
        byte
    }

    /// Skips spaces, and then `mark` if that is next. Returns whether it was.
    #[inline(always)]
    pub fn take(&mut self, mark: u8) -> bool {
        let is_next = self.peek() == mark || self.skip_spaces() == mark;
        if is_next {
            self.at += 1;
        }
        is_next
    }

    #[inline(always)]
    pub fn is_at_end(&mut self) -> bool {
        self.skip_spaces();
        self.at == self.text.len()
    }

    /// Skips the string whose opening quote is next, and returns whether it has an escape.
    #[inline(always)]
    pub fn skip_string(&mut self) -> Option<bool> {
        let mut is_escaped = false;
        self.at += 1;
        loop {
            self.at = self.stops.next(self.text, self.at);
            if self.peek() == b'"' {
                self.at += 1;
                return Some(is_escaped);
            }
            self.at += match self.text[self.at..] {
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => {
                    6
                }
                _ => return None,
            };
            is_escaped = true;
        }
    }

    /// Skips a number, `true`, `false` or `null`.
    #[inline(always)]
    pub fn skip_bare_value(&mut self, first_byte: u8) -> Option<()> {
        match first_byte {
            ..=b'9' => self.skip_number(),
            b't' => self.skip_word(b"true"),
            b'f' => self.skip_word(b"false"),
            _ => self.skip_word(b"null"),
        }
    }

    #[inline(always)]
    fn skip_word(&mut self, word: &[u8]) -> Option<()> {
        self.text[self.at..].starts_with(word).then(|| self.at += word.len())
    }

    #[inline(always)]
    fn skip_number(&mut self) -> Option<()> {
        self.at += usize::from(self.peek() == b'-');
        let starts_with_zero = self.peek() == b'0';
        let digits = self.skip_digits()?;
        if starts_with_zero & (digits > 1) {
            return None;
        }
        if self.peek() == b'.' {
            self.at += 1;
            self.skip_digits()?;
        }
        if matches!(self.peek(), b'e' | b'E') {
            self.at += 1;
            self.at += usize::from(matches!(self.peek(), b'+' | b'-'));
            self.skip_digits()?;
        }
        Some(())
    }

    /// Skips one or more digits, and returns how many.
    #[inline(always)]
    fn skip_digits(&mut self) -> Option<usize> {
        let digits = leading_digits(&self.text[self.at..]);
        self.at += digits;
        (digits > 0).then_some(digits)
    }
}
