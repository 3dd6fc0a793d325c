//! Cuts a batch into pieces that are worked on apart, and joins the outcomes in their order.

use std::sync::LazyLock;
use std::{panic, thread};

use tokio::sync::Semaphore;

use super::pass::{Pass, TryAgain};
use crate::event::{Batch, BatchBuilder, Event, Fact, HeaderBuf, LineNumbers};
use crate::telemetry::in_current_span;

/// A smaller piece is not worth a thread.
const PIECE_BYTES_MIN: usize = 32 << 10;

/// All sources together start no more threads than this allows.
static OTHER_CORES: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(thread::available_parallelism().map_or(0, |n| n.get() - 1)));

/// Gives a piece to each core that is free. The outcome is as if `work` had taken the whole.
pub fn on_every_core(
    batch: Batch,
    pass: &mut Pass,
    work: impl Fn(Batch, &mut Pass) -> Result<Batch, TryAgain> + Sync,
) -> Result<Batch, TryAgain> {
    let wanted = (batch.data.len() / PIECE_BYTES_MIN).min(batch.events as usize);
    let cores: Vec<_> = (1..wanted).map_while(|_| OTHER_CORES.try_acquire().ok()).collect();
    match cores.len() {
        0 => work(batch, pass),
        others => in_threads(&batch, others as u32 + 1, pass, work),
    }
}

pub fn in_threads(
    batch: &Batch,
    threads: u32,
    pass: &mut Pass,
    work: impl Fn(Batch, &mut Pass) -> Result<Batch, TryAgain> + Sync,
) -> Result<Batch, TryAgain> {
    let pieces = cut(batch, (0..threads).map(|_| batch.events.div_ceil(threads)));
    let now_ms = pass.now_ms;
    let run = &|piece: &Batch| {
        let mut pass = Pass { now_ms, ..Pass::default() };
        work(piece.clone(), &mut pass).map(|done| (done, pass))
    };
    let outcomes: Vec<_> = thread::scope(|scope| {
        let start = |(index, piece)| {
            let thread = (index > 0).then(|| thread::Builder::new().name("intercept".into()))?;
            thread.spawn_scoped(scope, in_current_span(move || run(piece))).ok()
        };
        let started: Vec<_> = pieces.iter().enumerate().map(start).collect();
        let finish = |(piece, thread): (_, Option<thread::ScopedJoinHandle<'_, _>>)| match thread {
            Some(thread) => thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)),
            None => run(piece),
        };
        pieces.iter().zip(started).map(finish).collect()
    });
    let mut done = Vec::with_capacity(outcomes.len());
    for outcome in outcomes {
        let (piece, counts) = outcome?;
        pass.filtered += counts.filtered;
        pass.unmatched += counts.unmatched;
        done.push(piece);
    }
    Ok(join(batch, done))
}

/// A piece for each count of events, as far as there are any. No event is copied.
pub fn cut(batch: &Batch, counts: impl IntoIterator<Item = u32>) -> Vec<Batch> {
    let all_lines = lines_of(batch);
    let (mut rest, mut lines) = (batch.clone(), all_lines.each(batch.events));
    let next = |count: u32| {
        let run = (rest.events > 0).then(|| rest.run_until(count.into(), u64::MAX))?;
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

/// What has become of the pieces of `whole`, as one batch.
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
    let (mut out, mut own) = (BatchBuilder::with_capacity(whole.data.len()), HeaderBuf::default());
    for event in pieces.iter().flat_map(Batch::iter) {
        own.clear();
        let unshared = event.common.iter().filter(|(name, _)| !is_shared(name));
        event.own.iter().chain(unshared).for_each(|(name, value)| own.set_if_absent(name, value));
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
