//! The loop that runs editors over a batch. It allocates nothing for an event that is accepted.

use super::Pass;
use super::editor::{Draft, Edit, Editor};
use super::original::Original;
use crate::event::{
    Batch, BatchBuilder, Event, Fact, HeaderBuf, LINE_RUNS_MAX, Layout, LineNumbers,
};
use crate::fields::Rejection;
use crate::fields::document::BatchIndexBuilder;

/// An editor at its position in a chain.
pub struct EditorStep {
    pub editor: Box<dyn Editor>,
    /// The ids of the chain's steps up to and including this one, joined with spaces.
    pub steps: String,
}

/// Takes each event through all the editors, and returns the new batch.
pub fn rewrite(batch: &Batch, editors: &[EditorStep], pass: &mut Pass) -> Batch {
    let mut common = batch.common.clone();
    let mut unshared = HeaderBuf::default();
    for (name, value) in batch.common.view().iter() {
        if editors.iter().any(|step| step.editor.takes_header(name)) {
            common.remove(name);
            unshared.push_new(name, value);
        }
    }
    let mut changes: Vec<_> = editors.iter().map(|step| step.editor.begin()).collect();
    let mut out = BatchBuilder::with_capacity(batch.data.len() + batch.events as usize * 48);
    let mut draft = Draft::default();
    let mut edit = Edit::default();
    let mut dropped = Vec::new();
    let mut indexes = BatchIndexBuilder::default();
    let mut indexed_layout = out.layout();
    // With `enumerate`, the compiler would make a call for each event.
    let mut events = batch.iter();
    'events: for index in 0.. {
        let Some(original) = events.next() else { break };
        let original = Event { common: common.view(), ..original };
        draft.begin(&original, &unshared);
        if original.rejected.is_some() {
            out.push(draft.view(original).event);
            continue;
        }
        for (position, change) in changes.iter_mut().enumerate() {
            edit.clear();
            let mut view = draft.view(original);
            let mut outcome = change(&mut view, &mut edit, pass);
            if outcome.as_ref().is_err_and(Rejection::is_blank_json) {
                edit.discard();
                outcome = Ok(());
            }
            match outcome {
                Ok(()) if edit.is_discarded() => {
                    pass.filtered += 1;
                    if dropped.len() < LINE_RUNS_MAX {
                        dropped.push(index);
                    }
                    continue 'events;
                }
                Ok(()) => draft.accept(&original, &mut edit),
                Err(why) => {
                    let line = line_of(batch, index);
                    reject(view.event, &why, &editors[position].steps, line, &mut out);
                    continue 'events;
                }
            }
        }
        let view = draft.view(original);
        debug_assert!(view.index.agrees_with(view.event.body), "every edit keeps the index true");
        out.push(view.event);
        if pass.wants_index {
            // A change of layout has moved the earlier lines, so their recorded spans are dropped.
            if std::mem::replace(&mut indexed_layout, out.layout()) != out.layout() {
                indexes = BatchIndexBuilder::default();
            }
            indexes.push(out.last_body(view.event.body.len()), view.index, batch.data.len());
        }
    }
    // If too many events were dropped to list them, the line numbers stay as they are, and give
    // only a range.
    if (1..LINE_RUNS_MAX).contains(&dropped.len())
        && let Some(lines) = batch.common.view().fact(Fact::Lines)
    {
        common.set_fact(
            Fact::Lines,
            &LineNumbers::parse(lines).without(&dropped, batch.events).text(),
        );
    }
    if let Some(last) = editors.last() {
        common.set_fact(Fact::Steps, &last.steps);
    }
    pass.has_rejected = out.has_rejected();
    let edited = out.finish(common);
    pass.index = if edited.layout == indexed_layout { indexes.finish(&edited.data) } else { None };
    edited
}

/// Returns the line of its file at which the event at `index` starts, if that is known.
#[cold]
pub fn line_of(batch: &Batch, index: usize) -> Option<u64> {
    LineNumbers::parse(batch.common.view().fact(Fact::Lines)?).line_at(index, batch.events)
}

/// Adds an event to `out` as rejected. Its notes get the `steps` that it has entered, and its
/// original. They also get its own line number, because a later filter may make the batch's numbers
/// inexact.
#[cold]
pub fn reject(
    event: Event<'_>,
    why: &Rejection,
    steps: &str,
    line: Option<u64>,
    out: &mut BatchBuilder,
) {
    let mut facts =
        vec![(Fact::Detail, &*why.detail), (Fact::Stage, "interceptor"), (Fact::Steps, steps)];
    let lines = line.map(|line| format!("{line} {line}"));
    facts.extend(lines.as_deref().map(|lines| (Fact::Lines, lines)));
    // The last id in `steps` is that of the rejecting step, so the spaces count its position.
    let notes = Original::note(&event, Some(steps.matches(' ').count()));
    out.push_with_facts(Event { rejected: Some(why.reason), notes: notes.view(), ..event }, &facts);
}

/// Removes headers from all events of a batch, rejected ones included.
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
