//! The one loop by which interceptors change events, allocating nothing for each.

use crate::event::{
    Batch, BatchBuilder, Event, Fact, HeaderBuf, LINE_RUNS_MAX, Layout, LineNumbers,
};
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
    change: impl FnMut(&Event<'a>, &mut Edit) -> Result<(), Rejection>,
) -> Batch {
    rewrite_all(batch, |event, out| out.push(event), change)
}

/// As `rewrite`, with `pass_rejected` for each event that an earlier step has rejected.
#[inline]
pub fn rewrite_all<'a>(
    batch: &'a Batch,
    pass_rejected: impl Fn(Event<'a>, &mut BatchBuilder),
    mut change: impl FnMut(&Event<'a>, &mut Edit) -> Result<(), Rejection>,
) -> Batch {
    let room = batch.data.len() + batch.events as usize * 48;
    let (mut out, mut edit) = (BatchBuilder::with_capacity(room), Edit::default());
    let mut dropped = Vec::new();
    for (index, event) in batch.iter().enumerate() {
        if event.rejected.is_some() {
            pass_rejected(event, &mut out);
            continue;
        }
        edit.headers.clear();
        edit.body.clear();
        (edit.has_body, edit.is_discarded) = (false, false);
        match change(&event, &mut edit) {
            Err(why) => reject(event, &why, index, batch.events, &mut out),
            Ok(()) if edit.is_discarded => {
                if dropped.len() < LINE_RUNS_MAX {
                    dropped.push(index);
                }
            }
            Ok(()) => {
                event.own.iter().for_each(|(name, value)| edit.set(name, value));
                let body = if edit.has_body { &edit.body } else { event.body };
                out.push(Event { body, own: edit.headers.view(), ..event });
            }
        }
    }
    let mut common = batch.common.clone();
    // If more were dropped than are listed, only the range of their lines stays known.
    if (1..LINE_RUNS_MAX).contains(&dropped.len())
        && let Some(lines) = batch.common.view().fact(Fact::Lines)
    {
        common.set_fact(
            Fact::Lines,
            &LineNumbers::parse(lines).without(&dropped, batch.events).text(),
        );
    }
    out.finish(common)
}

/// Notes how far the event has got, and its line, which a later filter would hide.
#[cold]
pub fn reject(
    event: Event<'_>,
    why: &Rejection,
    index: usize,
    events: u32,
    out: &mut BatchBuilder,
) {
    let steps = event.fact(Fact::Steps).unwrap_or_default();
    let mut facts =
        vec![(Fact::Detail, &*why.detail), (Fact::Stage, "interceptor"), (Fact::Steps, steps)];
    let line = event.lines().line_at(index, events);
    let lines = line.map(|line| format!("{line} {line}"));
    facts.extend(lines.as_deref().map(|lines| (Fact::Lines, lines)));
    out.push_with_facts(Event { rejected: Some(why.reason), ..event }, &facts);
}

/// Takes headers away, from rejected events too.
pub fn remove_headers(batch: Batch, is_unwanted: impl Fn(&str) -> bool) -> Batch {
    let mut common = batch.common.clone();
    let unwanted = batch.common.view().iter().filter(|(name, _)| is_unwanted(name));
    unwanted.for_each(|(name, _)| common.remove(name));
    let has_unwanted = |event: Event<'_>| event.own.iter().any(|(name, _)| is_unwanted(name));
    if batch.layout == Layout::Lines || !batch.iter().any(has_unwanted) {
        return Batch { common, ..batch };
    }
    let mut out = BatchBuilder::with_capacity(batch.data.len());
    let mut kept = HeaderBuf::default();
    for event in batch.iter() {
        kept.clear();
        let wanted = event.own.iter().filter(|(name, _)| !is_unwanted(name));
        wanted.for_each(|(name, value)| kept.push_new(name, value));
        out.push(Event { own: kept.view(), ..event });
    }
    out.finish(common)
}
