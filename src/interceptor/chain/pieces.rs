//! Cuts a batch into pieces that are worked on apart, and joins the outcomes in their order.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Pass, TryAgain};
use crate::base::cores::{self, Permit, Task};
use crate::event::{Batch, BatchBuilder, Event, Fact, HeaderBuf, LineNumbers};
use crate::fields::document::BatchIndex;

/// The smallest piece that is worth handing to another thread.
const PIECE_BYTES_MIN: usize = 32 << 10;
/// The number of pieces for each core. With several, a thread that starts late delays the others
/// less.
const PIECES_PER_CORE: usize = 3;

pub trait Work: Fn(Batch, &mut Pass) -> Result<Batch, TryAgain> + Send + Sync + 'static {}
impl<F: Fn(Batch, &mut Pass) -> Result<Batch, TryAgain> + Send + Sync + 'static> Work for F {}

/// Shares a batch with the cores that are free. The outcome is as if `work` had taken it whole.
pub fn on_free_cores(batch: Batch, pass: &mut Pass, work: impl Work) -> Result<Batch, TryAgain> {
    let pieces_max = (batch.data.len() / PIECE_BYTES_MIN).min(batch.events as usize);
    let permits: Vec<_> = (1..pieces_max).map_while(|_| cores::take_free()).collect();
    if permits.is_empty() {
        return work(batch, pass);
    }
    let pieces = pieces_max.min((permits.len() + 1) * PIECES_PER_CORE);
    in_pieces(&batch, pieces as u32, permits, pass, work)
}

/// Cuts a batch into `count` pieces, which the caller and one task for each permit take in turn.
pub fn in_pieces(
    batch: &Batch,
    count: u32,
    permits: Vec<Permit>,
    pass: &mut Pass,
    work: impl Work,
) -> Result<Batch, TryAgain> {
    let pieces = cut(batch, (0..count).map(|_| batch.events.div_ceil(count)));
    let untaken = Mutex::new(pieces.into_iter().enumerate());
    let now_ms = pass.now_ms;
    let wants_index = pass.wants_index;
    let limits = pass.limits.clone();
    let take_pieces = Arc::new(move || {
        let mut outcomes = Vec::new();
        for (index, piece) in std::iter::from_fn(|| untaken.lock().next()) {
            let mut counts =
                Pass { now_ms, limits: limits.clone(), wants_index, ..Pass::default() };
            outcomes.push((index, work(piece, &mut counts), counts));
        }
        outcomes
    });
    let mut helpers = Vec::with_capacity(permits.len());
    for permit in permits {
        let take_pieces = take_pieces.clone();
        helpers.push(Task::spawn(Some(permit), move || take_pieces()));
    }
    let mut outcomes = take_pieces();
    outcomes.extend(helpers.into_iter().flat_map(Task::join));
    outcomes.sort_by_key(|(index, ..)| *index);
    let mut done = Vec::with_capacity(outcomes.len());
    let mut indexes = Vec::with_capacity(outcomes.len());
    for (_, outcome, counts) in outcomes {
        done.push(outcome?);
        pass.filtered += counts.filtered;
        pass.unmatched += counts.unmatched;
        indexes.push(counts.index);
    }
    let joined = join(batch, done);
    pass.index = BatchIndex::join(&joined.data, indexes);
    Ok(joined)
}

/// Cuts off a piece for each of `counts`, until the batch runs out. No event is copied.
pub fn cut(batch: &Batch, counts: impl IntoIterator<Item = u32>) -> Vec<Batch> {
    let all_lines = lines_of(batch);
    let mut rest = batch.clone();
    let mut lines = all_lines.each(batch.events);
    let next = |count: u32| {
        if rest.events == 0 {
            return None;
        }
        let run = rest.run_until(count.into(), u64::MAX);
        let mut piece = rest.clone();
        piece.data.truncate(run.len);
        piece.events = run.events;
        rest.drop_front(run);
        if let Some(lines) = &mut lines {
            let mut own = LineNumbers::default();
            lines.take(run.events as usize).for_each(|line| own.push(line));
            piece.common.set_fact(Fact::Lines, &own.text());
        }
        Some(piece)
    };
    counts.into_iter().map_while(next).collect()
}

/// Joins the processed pieces of `whole` into one batch. A common header that differs between the
/// pieces becomes each event's own.
pub fn join(whole: &Batch, mut pieces: Vec<Batch>) -> Batch {
    pieces.retain(|piece| piece.events > 0);
    let Some(first) = pieces.first() else {
        return BatchBuilder::default().finish(whole.common.clone());
    };
    let mut common = first.common.clone();
    for (name, value) in first.common.view().iter() {
        if pieces.iter().any(|piece| piece.common.view().get(name) != Some(value)) {
            common.remove(name);
        }
    }
    if let Some(range) = whole.common.view().fact(Fact::Lines) {
        let exact = lines_of(whole).each(whole.events).and_then(|_| joined_lines(&pieces));
        common.set_fact(Fact::Lines, exact.as_deref().unwrap_or(range));
    }
    let is_shared = |name: &str| common.view().get(name).is_some();
    let fits = |piece: &Batch| {
        piece.layout == first.layout && piece.common.view().iter().all(|(name, _)| is_shared(name))
    };
    if pieces.iter().all(fits) {
        let data: Vec<_> = pieces.iter().map(|piece| &piece.data[..]).collect();
        let events = pieces.iter().map(|piece| piece.events).sum();
        return Batch { layout: first.layout, data: data.concat().into(), events, common };
    }
    let mut out = BatchBuilder::with_capacity(whole.data.len());
    let mut own = HeaderBuf::default();
    for event in pieces.iter().flat_map(Batch::iter) {
        own.clear();
        let unshared = event.common.iter().filter(|(name, _)| !is_shared(name));
        event.own.iter().for_each(|(name, value)| own.push_new(name, value));
        unshared.for_each(|(name, value)| own.set_if_absent(name, value));
        out.push(Event { own: own.view(), ..event });
    }
    out.finish(common)
}

fn joined_lines(pieces: &[Batch]) -> Option<String> {
    let mut all = LineNumbers::default();
    for piece in pieces {
        lines_of(piece).each(piece.events)?.for_each(|line| all.push(line));
    }
    Some(all.text())
}

pub fn lines_of(batch: &Batch) -> LineNumbers {
    LineNumbers::parse(batch.common.view().fact(Fact::Lines).unwrap_or_default())
}
