//! Which segments are on disk, and which of them some sink still needs or keeps.

use std::collections::{BTreeMap, VecDeque};

use super::segment::Name;

#[derive(Default)]
pub struct Retention {
    /// The segments on disk, oldest first.
    pub segments: VecDeque<Name>,
    /// The oldest offset that each sink needs, by the sink's name.
    pub needed: BTreeMap<String, u64>,
    /// The oldest offset that each sink wants to keep while there is room.
    pub kept: BTreeMap<String, u64>,
    /// The offset before which each sink's events are published for good.
    pub published: BTreeMap<String, u64>,
    /// The offset before which `take_newly_kept` has returned every segment.
    uncached_before: u64,
}

/// Which segments may be freed, among those that no sink needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freeing {
    Unused,
    EvenIfKept,
}

impl Retention {
    pub fn new(segments: Vec<Name>) -> Self {
        Self { segments: segments.into(), ..Self::default() }
    }

    pub fn oldest_offset(&self) -> u64 {
        self.segments.front().map_or(0, |name| name.base)
    }

    pub fn forget_sinks_but(&mut self, sinks: &[&str]) {
        for offsets in [&mut self.needed, &mut self.kept, &mut self.published] {
            offsets.retain(|sink, _| sinks.contains(&sink.as_str()));
        }
    }

    /// Returns the oldest offset that any sink needs, or `None` if there is no sink.
    pub fn least_needed(&self) -> Option<u64> {
        self.needed.values().min().copied()
    }

    /// Returns the segment that holds `offset`, if there is one, and the offset at which the next
    /// segment starts.
    pub fn locate(&self, offset: u64) -> (Option<Name>, u64) {
        let next = self.segments.partition_point(|name| name.base <= offset);
        let next_base = self.segments.get(next).map_or(u64::MAX, |name| name.base);
        (next.checked_sub(1).map(|index| self.segments[index]), next_base)
    }

    /// Returns the segments that have stayed on disk although no sink needs them, each one once.
    pub fn take_newly_kept(&mut self) -> Vec<Name> {
        let needed = self.least_needed().unwrap_or(0);
        let first = self.segments.partition_point(|name| name.base < self.uncached_before);
        let first_needed = self.segments.partition_point(|name| name.base <= needed).max(1) - 1;
        if first >= first_needed {
            return Vec::new();
        }
        self.uncached_before = self.segments[first_needed].base;
        self.segments.range(first..first_needed).copied().collect()
    }

    /// Removes and returns the oldest segment, if it may be freed.
    pub fn take_oldest(&mut self, freeing: Freeing) -> Option<Name> {
        let end = self.segments.get(1)?.base;
        let is_kept = freeing == Freeing::Unused && self.kept.values().any(|kept| *kept < end);
        if end > self.least_needed()? || is_kept {
            return None;
        }
        self.segments.pop_front()
    }
}
