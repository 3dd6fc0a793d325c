//! The order of reading. Each tail with something new gets one batch a round, so none starves.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use super::names::family;
use super::tail::Tail;

#[derive(Default)]
pub struct Rounds {
    /// By key, and so the oldest first.
    waiting: BTreeSet<u64>,
    next_round: BTreeSet<u64>,
    /// The families in which an older tail has not yet reached what it must.
    behind: HashSet<PathBuf>,
}

impl Rounds {
    /// Gives the tail a turn in the next round.
    pub fn add(&mut self, key: u64) {
        self.next_round.insert(key);
    }

    /// Whose turn it is.
    pub fn pop(&mut self) -> Option<u64> {
        if self.waiting.is_empty() {
            self.waiting = std::mem::take(&mut self.next_round);
            self.behind.clear();
        }
        self.waiting.pop_first()
    }

    /// Whether an older file of the tail's family goes first.
    pub fn must_wait(&self, tail: &Tail) -> bool {
        !self.behind.is_empty() && self.behind.contains(&family(&tail.record.origin))
    }

    /// Call after the turn of a tail that has more.
    pub fn go_on_with(&mut self, key: u64, tail: &Tail) {
        self.add(key);
        if tail.position < tail.must_reach {
            self.behind.insert(family(&tail.record.origin));
        }
    }
}
