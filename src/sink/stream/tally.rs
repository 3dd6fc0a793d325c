//! Counts the events of inputs that get a receipt, as a streaming sink passes them.

use std::collections::BTreeMap;
use std::io;

use crate::event::{Batch, InputId};
use crate::sink::ledger::{Entry, Ledger};

/// Follows one delivery. Events are known by their index among all that were read for it.
pub struct Tally {
    /// The input of each batch that has one, with the batch's first index and its end.
    marked: Vec<(InputId, usize, usize)>,
    /// Those that are rejected and not yet passed.
    rejected: Vec<usize>,
    passed: usize,
}

impl Tally {
    pub fn new<'b>(batches: impl Iterator<Item = &'b Batch>) -> Self {
        let (mut marked, mut start) = (Vec::new(), 0);
        for batch in batches {
            let end = start + batch.events as usize;
            marked.extend(batch.common.view().input().map(|input| (input, start, end)));
            start = end;
        }
        Self { marked, rejected: Vec::new(), passed: 0 }
    }

    pub fn reject(&mut self, index: usize) {
        if !self.marked.is_empty() {
            self.rejected.push(index);
        }
    }

    /// Call when the position moves up to `index`, so that one commit holds both.
    pub fn pass(&mut self, index: usize, ledger: &mut Ledger) -> io::Result<()> {
        let from = std::mem::replace(&mut self.passed, index);
        let mut rejected: Vec<_> = self.rejected.extract_if(.., |at| *at < index).collect();
        rejected.sort_unstable();
        let rejected_before = |end: usize| rejected.partition_point(|at| *at < end);
        let mut counts = BTreeMap::<_, u64>::new();
        for &(input, start, end) in &self.marked {
            let (start, end) = (start.clamp(from, index), end.clamp(from, index));
            let bad = rejected_before(end) - rejected_before(start);
            *counts.entry((input, true)).or_default() += bad as u64;
            *counts.entry((input, false)).or_default() += (end - start - bad) as u64;
        }
        counts.retain(|_, events| *events > 0);
        counts.into_iter().try_for_each(|((input, is_rejected), events)| {
            ledger.record(Entry::Tally { input, events, is_rejected })
        })
    }
}
