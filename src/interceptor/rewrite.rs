//! The one loop by which interceptors change events, allocating nothing for each.

use crate::event::{Batch, BatchBuilder, Event, HeaderBuf, Headers, Layout};
use crate::fields::Rejection;

/// What is to change in one event.
#[derive(Default)]
pub struct Edit {
    headers: HeaderBuf,
    body: Vec<u8>,
    has_body: bool,
    is_discarded: bool,
}

impl Edit {
    /// Replaces the event's header of that name. If called twice for a name, the first counts.
    #[inline]
    pub fn set(&mut self, name: &str, value: &[u8]) {
        self.headers.set_if_absent(name, value);
    }

    /// Sets a header to a time in epoch milliseconds.
    #[inline]
    pub fn set_time(&mut self, name: &str, micros: i64) {
        self.set(name, itoa::Buffer::new().format(micros.div_euclid(1000)).as_bytes());
    }

    /// The body that replaces the event's. It starts empty.
    pub fn body(&mut self) -> &mut Vec<u8> {
        self.has_body = true;
        &mut self.body
    }

    pub fn discard(&mut self) {
        self.is_discarded = true;
    }
}

/// Edits each event that is not yet rejected. An error rejects it, as it came.
#[inline]
pub fn rewrite<'a>(
    batch: &'a Batch,
    mut change: impl FnMut(&Event<'a>, &mut Edit) -> Result<(), Rejection>,
) -> Batch {
    let room = batch.data.len() + batch.events as usize * 32;
    let (mut out, mut edit) = (BatchBuilder::with_capacity(room), Edit::default());
    for event in batch.iter() {
        if event.rejected.is_some() {
            out.push(event);
            continue;
        }
        edit.headers.clear();
        edit.body.clear();
        (edit.has_body, edit.is_discarded) = (false, false);
        match change(&event, &mut edit) {
            Err(Rejection { reason, detail }) => out.push_rejected(event, reason, &detail),
            Ok(()) if edit.is_discarded => {}
            Ok(()) => {
                event.own.iter().for_each(|(name, value)| edit.set(name, value));
                let body = if edit.has_body { &edit.body } else { event.body };
                out.push(Event { body, own: edit.headers.view(), ..event });
            }
        }
    }
    out.finish(batch.common.clone())
}

/// Takes headers away, from rejected events too.
pub fn remove_headers(batch: Batch, is_unwanted: impl Fn(&str) -> bool) -> Batch {
    let keep = |headers: Headers<'_>, kept: &mut HeaderBuf| {
        kept.clear();
        let wanted = headers.iter().filter(|(name, _)| !is_unwanted(name));
        wanted.for_each(|(name, value)| kept.push_new(name, value));
    };
    let mut kept = HeaderBuf::default();
    keep(batch.common.view(), &mut kept);
    let common = kept.clone();
    let has_unwanted = |event: Event<'_>| event.own.iter().any(|(name, _)| is_unwanted(name));
    if batch.layout == Layout::Lines || !batch.iter().any(has_unwanted) {
        return Batch { common, ..batch };
    }
    let mut out = BatchBuilder::with_capacity(batch.data.len());
    for event in batch.iter() {
        keep(event.own, &mut kept);
        out.push(Event { own: kept.view(), ..event });
    }
    out.finish(common)
}
