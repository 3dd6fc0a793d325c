//! Makes a batch event by event.

use std::ops::Range;

use super::batch::{Batch, Event, Events, Layout};
use super::facts::Fact;
use super::headers::{HeaderBuf, Headers};
use crate::base::varint;

/// A batch under construction. It keeps the `Lines` layout, which sinks can copy whole, until an
/// event has headers or a newline, or is rejected.
#[derive(Default)]
pub struct BatchBuilder {
    layout: Layout,
    data: Vec<u8>,
    events: u32,
    has_rejected: bool,
}

impl BatchBuilder {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { data: Vec::with_capacity(bytes), ..Self::default() }
    }

    /// Adds an event with its own headers. The common headers are given to `finish`.
    #[inline(always)]
    pub fn push(&mut self, event: Event<'_>) {
        self.events += 1;
        if self.layout == Layout::Lines {
            let is_plain = event.own.encoded().is_empty() && event.rejected.is_none();
            if is_plain && memchr::memchr(b'\n', event.body).is_none() {
                self.data.extend_from_slice(event.body);
                self.data.push(b'\n');
                return;
            }
            self.switch_to_records();
        }
        self.has_rejected |= event.rejected.is_some();
        put_record(&mut self.data, event);
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    pub fn has_rejected(&self) -> bool {
        self.has_rejected
    }

    /// Returns where the last event's body, which has this length, is in the data. It stays there
    /// unless the layout changes.
    #[inline]
    pub fn last_body(&self, len: usize) -> Range<usize> {
        let end = self.data.len() - usize::from(self.layout == Layout::Lines);
        end - len..end
    }

    /// Adds an event that its source rejects. `detail` says why in words, and may be empty.
    #[cold]
    pub fn push_rejected(&mut self, event: Event<'_>, reason: &str, detail: &str) {
        self.push_with_facts(Event { rejected: Some(reason), ..event }, &[(Fact::Detail, detail)]);
    }

    /// Adds a rejected event, with `facts` added to its notes.
    #[cold]
    pub fn push_with_facts(&mut self, event: Event<'_>, facts: &[(Fact, &str)]) {
        debug_assert!(event.rejected.is_some(), "only a rejected event has notes");
        let mut notes = HeaderBuf::from(event.notes);
        facts.iter().for_each(|(fact, value)| notes.set(fact.name(), value.as_bytes()));
        self.push(Event { notes: notes.view(), ..event });
    }

    pub fn finish(self, common: HeaderBuf) -> Batch {
        Batch { layout: self.layout, data: self.data.into(), events: self.events, common }
    }

    #[cold]
    fn switch_to_records(&mut self) {
        self.layout = Layout::Records;
        let lines = self.data.clone();
        self.data.clear();
        for event in (Events { layout: Layout::Lines, rest: &lines, common: Headers::default() }) {
            put_record(&mut self.data, event);
        }
    }
}

#[inline(always)]
fn put_record(out: &mut Vec<u8>, event: Event<'_>) {
    match event.rejected {
        None => out.push(0),
        Some(reason) => {
            varint::put_bytes(out, &[reason.as_bytes(), &[0], event.notes.encoded()].concat());
        }
    }
    varint::put_bytes(out, event.own.encoded());
    varint::put_bytes(out, event.body);
}
