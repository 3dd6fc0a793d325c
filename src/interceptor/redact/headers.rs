//! Hides private data in an event's headers, from where it would reach object names and logs.
//!
//! A header that was copied from the line is one of the event's own. The headers that a whole batch
//! shares describe its input, and are searched only if `headers` names them.

use std::ops::Range;

use memchr::memmem;

use super::hider::Hider;
use super::search::FoundBy;
use crate::event::{Event, TIMESTAMP};
use crate::fields::document::Index;
use crate::fields::{CSV_COLUMNS, CSV_DELIMITER};

/// The length of the shortest text that counts as a copy when it is only a part of another.
const PART_BYTES_MIN: usize = 3;
/// The bytes that may be compared for one event: so many for each of its bytes, and a minimum. Past
/// that limit, a header is hidden without being compared.
const COMPARED_BYTES_PER_BYTE: usize = 256;
const COMPARED_BYTES_MIN: usize = 1 << 20;

/// The values that were hidden in an event's body, and buffers for its headers.
#[derive(Default)]
pub struct HeaderHider {
    /// The decoded values, each followed by a newline.
    text: Vec<u8>,
    values: Vec<(Range<usize>, FoundBy)>,
    comparable_bytes: usize,
    index: Index,
    path: Vec<u8>,
    new_value: Vec<u8>,
}

impl HeaderHider {
    /// Calls `set` for each header that has something to hide. `hider` must have just searched the
    /// event's body, and `new_body` is what it has made of it.
    #[inline]
    pub fn hide(
        &mut self,
        hider: &mut Hider<'_>,
        event: &Event<'_>,
        new_body: &[u8],
        mut set: impl FnMut(&str, &[u8]),
    ) {
        let rules = hider.rules;
        let mut is_prepared = false;
        let shared = rules.headers.iter().filter(|name| event.own.get(name).is_none());
        let shared = shared.filter_map(|name| Some((name.as_str(), event.common.get(name)?)));
        for (name, value) in event.own.iter().chain(shared) {
            let is_listed = rules.headers.iter().any(|listed| listed == name);
            if value.is_empty()
                || (!is_listed && [TIMESTAMP, CSV_COLUMNS, CSV_DELIMITER].contains(&name))
            {
                continue;
            }
            if !is_prepared {
                self.note_hidden_values(hider, event);
                is_prepared = true;
            }
            self.new_value.clear();
            self.path.clear();
            let keys = rules.keys.as_ref();
            if let Some(found_by) = self.equal_value(value) {
                rules.stand_in.write(value, found_by, &mut self.new_value);
            } else if rules.copied_headers.iter().any(|copied| copied == name)
                || keys.is_some_and(|keys| keys.extend_path(&mut self.path, name.as_bytes()))
            {
                rules.stand_in.write(value, FoundBy::Search, &mut self.new_value);
            } else {
                let is_searched = is_listed || !describes_the_event(name, value);
                if !self.hide_parts(hider, value, is_searched) {
                    continue;
                }
                // What the body still shows, as it does an excepted field, is not private.
                if !is_listed && self.spend(new_body.len()) && contains(new_body, value) {
                    continue;
                }
            }
            set(name, &self.new_value);
        }
    }

    fn note_hidden_values(&mut self, hider: &mut Hider<'_>, event: &Event<'_>) {
        self.text.clear();
        self.values.clear();
        let event_bytes = event.body.len() + event.own.encoded().len();
        self.comparable_bytes = COMPARED_BYTES_MIN + event_bytes * COMPARED_BYTES_PER_BYTE;
        while let Some(found) = hider.search.matches.pop() {
            let start = self.text.len();
            self.text.extend(hider.search.decoded(&event.body[found.span], found.found_by));
            self.values.push((start..self.text.len(), found.found_by));
            self.text.push(b'\n');
        }
    }

    /// Returns what has found the body's value that equals this one, if there is such a value.
    fn equal_value(&mut self, value: &[u8]) -> Option<FoundBy> {
        if !self.spend(self.text.len()) {
            return Some(FoundBy::Search);
        }
        let equal = self.values.iter().find(|(span, _)| self.text[span.clone()] == *value);
        equal.map(|(_, found_by)| *found_by)
    }

    /// Fills `new_value` and returns true if a header's value has a match of its own, or shares a
    /// part with a value that was hidden in the body.
    fn hide_parts(&mut self, hider: &mut Hider<'_>, value: &[u8], is_searched: bool) -> bool {
        let mut has_found = false;
        if is_searched {
            self.index.forget();
            hider.search_text(value, &mut self.index);
            has_found = hider.has_found();
        }
        if has_found {
            hider.write(value, &mut self.new_value);
        }
        if self.values.is_empty() {
            return has_found;
        }
        let is_affordable = self.spend(self.values.len() * value.len());
        let rest = if has_found { &self.new_value } else { value };
        let decoded = hider.search.decoded(rest, FoundBy::Search);
        let is_part =
            |whole: &[u8], part: &[u8]| part.len() >= PART_BYTES_MIN && contains(whole, part);
        let is_copy = !is_affordable
            || is_part(&self.text, rest)
            || is_part(&self.text, decoded)
            || self.values.iter().any(|(span, _)| is_part(decoded, &self.text[span.clone()]));
        if is_copy {
            self.new_value.clear();
            let decoded = hider.search.decoded(value, FoundBy::Search);
            hider.rules.stand_in.write(decoded, FoundBy::Search, &mut self.new_value);
        }
        has_found || is_copy
    }

    /// Returns whether so many more bytes may be compared.
    fn spend(&mut self, bytes: usize) -> bool {
        self.comparable_bytes = self.comparable_bytes.saturating_sub(bytes);
        self.comparable_bytes > 0
    }
}

/// Returns whether a header says where an event is from, or is the id that `uuid` has given it.
/// Such a header is hidden only if it is a copy of something that was hidden in the body.
fn describes_the_event(name: &str, value: &[u8]) -> bool {
    matches!(name, "host" | "file") || (name == "id" && uuid::Uuid::try_parse_ascii(value).is_ok())
}

fn contains(whole: &[u8], part: &[u8]) -> bool {
    part.len() <= whole.len() && memmem::find(whole, part).is_some()
}
