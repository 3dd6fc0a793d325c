//! Stands for all the objects that are too old to have cursors of their own, in a bounded space.
//!
//! The objects behind the horizon are divided by rank into a few spans, each with a tally of its
//! objects. Each sweep tallies the spans again. A span that has grown has had an arrival, and a span
//! that has shrunk has had deletions, as a lifecycle rule makes them.

use std::io;

use serde::{Deserialize, Serialize};

use super::record::Rank;
use crate::channel::{Change, Cursor, CursorState};
use crate::source::outlet::Outlet;

const KEY: &[u8] = b"horizon";
const SPANS_MAX: usize = 256;
/// The number of spans into which one move of the horizon divides the objects that it passes.
const SPANS_FOR_A_MOVE: usize = 64;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Horizon {
    /// The checksum of the URL and the globs by which the tallies were taken.
    selection: u32,
    /// The spans, oldest first.
    spans: Vec<Span>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Span {
    /// The last rank in the span, which begins after the span before it.
    end: Rank,
    tally: Tally,
}

/// A summary of a set of objects that does not depend on their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    objects: u64,
    bytes: u64,
    /// The wrapping sum of a hash of each object's rank.
    digest: u64,
}

/// Objects that have turned up in one span behind the horizon.
#[derive(Debug, PartialEq)]
pub struct Arrivals {
    pub objects: u64,
    pub bytes: u64,
    /// The time that none of the objects is newer than.
    pub until_ms: i64,
}

impl CursorState for Horizon {
    const KIND: &'static str = "horizon";

    fn from_format_1(_: &[u8]) -> Option<Self> {
        None
    }
}

impl Tally {
    pub fn count(&mut self, rank: Rank, bytes: u64) {
        let digest = rank.url_hash ^ rank.modified_ms.cast_unsigned();
        self.add(Self { objects: 1, bytes, digest });
    }

    fn add(&mut self, other: Self) {
        self.objects += other.objects;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.digest = self.digest.wrapping_add(other.digest);
    }
}

impl Horizon {
    /// Returns the latest horizon that any channel has. It holds for every channel, since it was
    /// written only once all of them had synced the objects behind it.
    pub fn load(outlet: &Outlet) -> Self {
        outlet.resume(KEY).and_then(|resume| resume.furthest.state()).unwrap_or_default()
    }

    /// Returns the change that stores the horizon, or `None` if every channel has it.
    pub fn change(&self, outlet: &Outlet) -> io::Result<Option<Change>> {
        let resume = outlet.resume(KEY);
        let is_agreed = resume.as_ref().is_none_or(|resume| resume.is_agreed);
        if is_agreed && Self::load(outlet) == *self {
            return Ok(None);
        }
        let position = resume.map_or(0, |resume| resume.furthest.position) + 1;
        Ok(Some((KEY.to_vec(), Some(Cursor::new(position, self)?))))
    }

    /// Returns the last rank behind the horizon, or `None` if every object is remembered.
    pub fn end(&self) -> Option<Rank> {
        self.spans.last().map(|span| span.end)
    }

    pub fn span_count(&self) -> usize {
        self.spans.len()
    }

    /// Returns the index of the span that has this rank, or `None` for a rank after the horizon.
    pub fn span_of(&self, rank: Rank) -> Option<usize> {
        let index = self.spans.partition_point(|span| span.end < rank);
        (index < self.spans.len()).then_some(index)
    }

    /// Takes over what a whole sweep has `found` in each span, and returns what has arrived since
    /// the sweep before.
    pub fn compare(&mut self, found: &[Tally], selection: u32) -> Vec<Arrivals> {
        let mut all = Vec::new();
        for (span, found) in self.spans.iter_mut().zip(found) {
            let known = std::mem::replace(&mut span.tally, *found);
            let (objects, bytes) = if *found == known {
                continue;
            } else if selection != self.selection {
                // Nothing tells which of these objects the earlier URL and globs have selected.
                (found.objects, found.bytes)
            } else if found.objects >= known.objects {
                // If the number is the same, an arrival has made up for a deletion.
                let objects = (found.objects - known.objects).max(1);
                (objects, found.bytes.saturating_sub(known.bytes))
            } else {
                continue;
            };
            if objects > 0 {
                all.push(Arrivals { objects, bytes, until_ms: span.end.modified_ms });
            }
        }
        if !self.spans.is_empty() {
            self.selection = selection;
        }
        all
    }

    /// Moves the horizon past these ranks, which must be in order and after it. Each comes with its
    /// object's size, or with `None` if the object is gone.
    pub fn pass(&mut self, passed: &[(Rank, Option<u64>)], selection: u32) {
        for chunk in passed.chunks(passed.len().div_ceil(SPANS_FOR_A_MOVE).max(1)) {
            let mut span = Span { end: chunk[0].0, tally: Tally::default() };
            assert!(Some(span.end) > self.end(), "the horizon only moves on");
            for &(rank, size) in chunk {
                span.end = rank;
                if let Some(size) = size {
                    span.tally.count(rank, size);
                }
            }
            self.spans.push(span);
            self.selection = selection;
        }
        while self.spans.len() > SPANS_MAX {
            let objects_in = |index: usize| self.spans[index].tally.objects;
            let smallest = (1..self.spans.len())
                .min_by_key(|&second| objects_in(second - 1) + objects_in(second))
                .expect("there are several spans");
            let first = self.spans.remove(smallest - 1);
            self.spans[smallest - 1].tally.add(first.tally);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank(number: i64) -> Rank {
        let url_hash = fastrand::Rng::with_seed(number.cast_unsigned()).u64(..);
        Rank { modified_ms: number, url_hash }
    }

    fn sweep(horizon: &mut Horizon, numbers: impl Iterator<Item = i64>, selection: u32) -> u64 {
        let mut found = vec![Tally::default(); horizon.span_count()];
        for rank in numbers.map(rank) {
            found[horizon.span_of(rank).unwrap()].count(rank, 10);
        }
        horizon.compare(&found, selection).iter().map(|arrivals| arrivals.objects).sum()
    }

    #[test]
    fn a_horizon_stays_small_and_tells_arrivals_from_expiry() {
        let even = |from: i64| (from..40_000).step_by(2);
        let mut horizon = Horizon::default();
        let passed: Vec<_> = even(0).map(|number| (rank(number), Some(10))).collect();
        passed.chunks(1000).for_each(|chunk| horizon.pass(chunk, 7));
        assert_eq!(horizon.span_count(), SPANS_MAX);
        assert_eq!(sweep(&mut horizon, even(0), 7), 0);

        let late = || [20_001, 20_003, 39_001].into_iter();
        assert_eq!(sweep(&mut horizon, even(5000).chain(late()), 7), 3, "beside an expiry");
        assert_eq!(sweep(&mut horizon, even(5000).chain(late()), 7), 0, "each counts once");
        assert_eq!(sweep(&mut horizon, even(5000).chain([20_001, 20_003, 39_003]), 7), 1);
        assert_eq!(sweep(&mut horizon, [20_005].into_iter(), 8), 1, "other globs select it");
    }
}
