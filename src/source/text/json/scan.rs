//! Finds where each element starts and ends, by its brackets and strings.
//!
//! Valid JSON is always cut correctly. The rules for broken JSON apply only at a byte that valid
//! JSON cannot have there, and aim to end the broken element before the next good one.

use serde::{Deserialize, Serialize};

const BOM: &[u8] = "\u{FEFF}".as_bytes();
/// The byte before each value of a JSON text sequence, as in RFC 7464.
const RECORD_SEPARATOR: u8 = 0x1E;

/// Where a scan stands in the structure of a text. Cursors store this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct JsonState {
    /// The number of elements so far, good or bad.
    pub elements: u64,
    /// Whether the array whose elements become events is open.
    pub(super) is_in_array: bool,
    /// The number of spaces and tabs at the start of the present line.
    indent: u32,
    is_past_indent: bool,
    element: Option<Element>,
}

/// What the bytes of an open element are to become.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    #[default]
    Element,
    /// The members of the envelope after its array, and its closing brace.
    EnvelopeEnd,
    /// The rest of an element whose start was rejected because the text ended there.
    RestOfCut,
    /// The rest of an element that is over `max_line`, which is passed over.
    RestOfLong,
}

/// The reason why a scan has stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Closed,
    /// The text ends within the element.
    Open,
    /// The element has turned out to be an envelope, whose array has just been opened.
    EntersArray,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Element {
    role: Role,
    /// The indent of the line on which the element starts.
    indent: u32,
    /// The number of open brackets.
    depth: u32,
    /// One bit for each of the outermost 64 open brackets, which is set for an array.
    arrays: u64,
    /// The last byte that is neither white space nor within a string, or zero at the start.
    last: u8,
    is_in_string: bool,
    is_escaped: bool,
    /// Whether the element starts without a bracket, as a number or a line of plain text does.
    is_bare: bool,
    /// Whether a string has been found to have a line break, or a quote too many or too few.
    is_broken: bool,
}

impl JsonState {
    /// Returns true if a text that ends here is cut short.
    pub fn is_open(&self) -> bool {
        self.is_in_array || self.element.is_some_and(|element| !element.is_bare)
    }

    /// Returns the role of the open element, or else of the next one.
    pub(super) fn role(&self) -> Role {
        self.element.unwrap_or_default().role
    }

    /// Changes the role of the open element, if there is one.
    pub(super) fn set_role(&mut self, role: Role) {
        if let Some(element) = &mut self.element {
            element.role = role;
        }
    }

    /// Passes over what lies between elements. Returns the offset at which an element starts or goes
    /// on, or else the text's length.
    pub(super) fn find_element(
        &mut self,
        text: &[u8],
        mut at: usize,
        array_key: Option<&[u8]>,
    ) -> usize {
        while self.element.is_none()
            && let Some(&byte) = text.get(at)
        {
            match byte {
                b' ' | b'\t' | b'\r' | b'\n' | b',' | RECORD_SEPARATOR => {}
                b'[' if !self.is_in_array && array_key.is_none() => self.is_in_array = true,
                b']' if self.is_in_array => {
                    self.is_in_array = false;
                    if array_key.is_some() {
                        self.element = Some(Element {
                            role: Role::EnvelopeEnd,
                            depth: 1,
                            last: byte,
                            indent: self.indent,
                            ..Element::default()
                        });
                    }
                }
                _ if text[at..].starts_with(BOM) => at += BOM.len() - 1,
                _ => break,
            }
            self.track_indent(byte);
            at += 1;
        }
        at
    }

    /// Scans an element from `start`, and returns the offset at which the scan has stopped.
    pub(super) fn scan(
        &mut self,
        text: &[u8],
        start: usize,
        array_key: Option<&[u8]>,
    ) -> (usize, Ending) {
        let mut element = self.element.take().unwrap_or(Element {
            indent: self.indent,
            is_bare: !matches!(text[start], b'{' | b'['),
            ..Element::default()
        });
        let mut at = start;
        loop {
            if element.is_in_string && !element.is_escaped && self.is_past_indent {
                at += memchr::memchr3(b'"', b'\\', b'\n', &text[at..]).unwrap_or(text.len() - at);
            }
            let Some(&byte) = text.get(at) else {
                self.element = Some(element);
                return (at, Ending::Open);
            };
            if self.ends_before(&element, byte) {
                return (at, Ending::Closed);
            }
            self.track_indent(byte);
            element.take(byte);
            at += 1;
            if element.is_in_string || element.is_bare {
                continue;
            }
            if element.depth == 0 {
                return (at, Ending::Closed);
            }
            // An element over `max_line` is never taken for an envelope, since its earlier bytes,
            // which may hold the key, are gone.
            if byte == b'['
                && element.depth == 2
                && !self.is_in_array
                && element.role != Role::RestOfLong
                && array_key.is_some_and(|key| ends_with_key(&text[start..at - 1], key))
            {
                self.is_in_array = true;
                return (at, Ending::EntersArray);
            }
        }
    }

    /// Returns true if `byte` is the first after an element that has no closing bracket.
    #[inline]
    fn ends_before(&self, element: &Element, byte: u8) -> bool {
        match byte {
            b'\n' => element.depth == 0,
            b',' | b']' => element.depth == 0 && self.is_in_array && !element.is_in_string,
            b'{' if element.last != 0 => {
                let is_misplaced = !element.expects_value();
                let starts_line = !self.is_past_indent && self.indent <= element.indent;
                let follows_sibling =
                    self.is_in_array && element.depth == 1 && element.last == b',';
                (starts_line && (is_misplaced || element.is_broken || element.is_bare))
                    || (follows_sibling && is_misplaced)
            }
            _ => false,
        }
    }

    #[inline]
    fn track_indent(&mut self, byte: u8) {
        match byte {
            b'\n' => {
                self.indent = 0;
                self.is_past_indent = false;
            }
            b' ' | b'\t' if !self.is_past_indent => self.indent = self.indent.saturating_add(1),
            _ => self.is_past_indent = true,
        }
    }
}

impl Element {
    #[inline]
    fn take(&mut self, byte: u8) {
        let is_escaped = std::mem::take(&mut self.is_escaped);
        if matches!(byte, b' ' | b'\t' | b'\r' | b'\n') {
            self.is_broken |= byte == b'\n' && self.is_in_string;
            return;
        }
        // A quote that text follows has not ended its string. Staying in the string keeps one
        // missing or unescaped quote from turning all later strings inside out.
        if self.last == b'"' && !self.is_in_string && !matches!(byte, b':' | b',' | b'}' | b']') {
            self.is_in_string = true;
            self.is_broken = true;
        }
        if self.is_in_string {
            self.is_escaped = byte == b'\\' && !is_escaped;
            self.is_in_string = byte != b'"' || is_escaped;
            return;
        }
        self.last = byte;
        match byte {
            b'"' => self.is_in_string = true,
            b'{' | b'[' => {
                let bit = 1u64.checked_shl(self.depth).unwrap_or(0);
                self.arrays = if byte == b'[' { self.arrays | bit } else { self.arrays & !bit };
                self.depth = self.depth.saturating_add(1);
            }
            b'}' | b']' => {
                // A bracket closes the innermost one of its kind, and so any that were left open.
                let is_other = |level: u32| self.is_array_at(level) == Some(byte == b'}');
                let level = (0..self.depth).rev().find(|level| !is_other(*level));
                self.depth = level.unwrap_or(self.depth);
            }
            _ => {}
        }
    }

    /// Returns whether the open bracket at this level is an array's, or `None` if it is too deep
    /// to be known.
    fn is_array_at(&self, level: u32) -> Option<bool> {
        self.arrays.checked_shr(level).map(|bits| bits & 1 == 1)
    }

    fn expects_value(&self) -> bool {
        match self.last {
            b':' | b'[' => true,
            b',' => self.is_array_at(self.depth.saturating_sub(1)) != Some(false),
            _ => false,
        }
    }
}

/// Returns true if the text ends with the quoted `key` of a member, and its colon.
fn ends_with_key(text: &[u8], key: &[u8]) -> bool {
    let Some(text) = text.trim_ascii_end().strip_suffix(b":") else { return false };
    let before = text.trim_ascii_end().strip_suffix(key);
    before.is_some_and(|before| matches!(before.trim_ascii_end(), [.., b'{' | b',']))
}
