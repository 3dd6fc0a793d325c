//! Finds where each value of a line ends.
//!
//! A client's text may contain the very text that follows it in the format. So every possible end
//! is tried, and a line is accepted only if exactly one split fits the whole format. In the usual
//! formats nearly every value has one possible end, and the search is a single pass.

use super::layout::{Layout, Value};
use super::template::Escapes;
use crate::fields::{find_near, starts_with};

/// The search of a line may scan this many bytes, plus `WORK_PER_BYTE` for each of the line's.
const WORK_PER_LINE: usize = 1 << 20;
const WORK_PER_BYTE: usize = 64;

pub enum Failure {
    /// No split fits. The search got as far as this value, which starts at this offset.
    Misfit { value: usize, offset: usize },
    /// Several splits fit, or there are too many to try.
    Ambiguous,
}

struct Search<'a> {
    layout: &'a Layout,
    line: &'a [u8],
    has_escapes: bool,
    /// Whether each value must have the form that it has in a well-formed request.
    requires_forms: bool,
    has_used_form: bool,
    /// The end of each value in the first split that fits.
    ends: &'a mut [usize],
    splits: usize,
    work_left: usize,
    furthest_value: usize,
    furthest_offset: usize,
}

/// Puts the offset at which each value ends into `ends`. The line must have the layout's start.
#[inline]
pub fn split(
    layout: &Layout,
    line: &[u8],
    has_escapes: bool,
    ends: &mut [usize],
) -> Result<(), Failure> {
    let mut search = Search {
        layout,
        line,
        has_escapes,
        requires_forms: true,
        has_used_form: false,
        ends,
        splits: 0,
        work_left: WORK_PER_LINE + WORK_PER_BYTE * line.len(),
        furthest_value: 0,
        furthest_offset: layout.start.len(),
    };
    search.go_on(0, layout.start.len());
    if search.splits == 0 && search.has_used_form {
        search.requires_forms = false;
        search.go_on(0, layout.start.len());
    }
    match search.splits {
        _ if search.work_left == 0 => Err(Failure::Ambiguous),
        0 => Err(Failure::Misfit { value: search.furthest_value, offset: search.furthest_offset }),
        1 => Ok(()),
        _ => Err(Failure::Ambiguous),
    }
}

impl Search<'_> {
    /// Counts the splits in which the value at `index` starts at the offset `start`.
    fn go_on(&mut self, mut index: usize, mut start: usize) {
        while let Some(value) = self.layout.values.get(index) {
            let text = &self.line[start..];
            let longest = self.longest(value, text);
            self.work_left = self.work_left.saturating_sub(longest + 1);
            let len = match value.stop_offset {
                _ if self.is_empty_user(value, text) => Some(2),
                Some(offset) => longest.checked_sub(offset),
                None if value.until.is_empty() && index + 1 == self.ends.len() => Some(longest),
                None => {
                    self.try_each_end(index, start, longest);
                    None
                }
            };
            let Some(len) = len.filter(|len| self.can_end(value, text, *len)) else { break };
            self.set_end(index, start + len);
            index += 1;
            start += len + value.until.len();
        }
        if index == self.ends.len() && start == self.line.len() {
            self.splits += 1;
        } else if index > self.furthest_value {
            self.furthest_value = index;
            self.furthest_offset = start;
        }
    }

    fn try_each_end(&mut self, index: usize, start: usize, longest: usize) {
        let value = &self.layout.values[index];
        let text = &self.line[start..];
        let searched = &text[..text.len().min(longest + 1)];
        let mut from = 0;
        while from <= longest && self.splits < 2 && self.work_left > 0 {
            let skipped = match value.until.first() {
                Some(first) => find_near(*first, &searched[from..]),
                None => Some(0),
            };
            let Some(skipped) = skipped else { return };
            let len = from + skipped;
            self.work_left = self.work_left.saturating_sub(len + 1);
            if self.can_end(value, text, len) && !self.is_escaped(text, len) {
                self.set_end(index, start + len);
                self.go_on(index + 1, start + len + value.until.len());
            }
            from = len + 1;
        }
    }

    /// Records an end, unless that would overwrite a split that fits.
    #[inline]
    fn set_end(&mut self, index: usize, end: usize) {
        if self.splits == 0 {
            self.ends[index] = end;
        }
    }

    /// Returns the number of bytes at the start of `text` that the value may contain.
    #[inline]
    fn longest(&self, value: &Value, text: &[u8]) -> usize {
        let mut len = 0;
        loop {
            let rest = &text[len..];
            let stop = match value.only_stop {
                Some(stop) => find_near(stop, rest),
                None => rest.iter().position(|byte| !value.may_contain[usize::from(*byte)]),
            };
            let Some(stop) = stop else { return text.len() };
            len += stop;
            if text[len] != b'"' || !self.is_escaped(text, len) {
                return len;
            }
            len += 1;
        }
    }

    #[inline]
    fn is_escaped(&self, text: &[u8], at: usize) -> bool {
        let backslashes = text[..at].iter().rev().take_while(|byte| **byte == b'\\');
        self.has_escapes && backslashes.count() % 2 == 1
    }

    /// Apache writes an empty user name as two quotes, which it does not escape.
    #[inline]
    fn is_empty_user(&self, value: &Value, text: &[u8]) -> bool {
        text.starts_with(b"\"\"")
            && self.layout.escapes == Escapes::Apache
            && value.name == "remote_user"
    }

    #[inline]
    fn can_end(&mut self, value: &Value, text: &[u8], len: usize) -> bool {
        let (written, after) = text.split_at(len);
        if !starts_with(after, &value.until) || !value.shape.fits(written, after) {
            return false;
        }
        if written.is_empty() && !value.shape.may_be_empty(self.layout.escapes) {
            return false;
        }
        match value.form {
            Some(form) if self.requires_forms => {
                self.has_used_form = true;
                form.fits(written)
            }
            _ => true,
        }
    }
}
