//! Which intents to try next.
//!
//! New intents go at once, so one failing bucket holds up no other. Failed ones are tried a group
//! at a time, with backoff, until a whole group goes through.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::publisher::{Outcome, Publisher};
use crate::base::backoff::Backoff;
use crate::store::GroupLimit;

const PUBLISHING: &str = "publishing";

pub struct Schedule {
    publisher: Arc<Publisher>,
    pub ready: VecDeque<u64>,
    resting: VecDeque<u64>,
    /// Intents whose last try failed, wherever they are now.
    failing: BTreeSet<u64>,
    backoff: Backoff,
    retry_at: Duration,
}

impl Schedule {
    pub fn new(publisher: Arc<Publisher>) -> Self {
        let ready = publisher.ledger.lock().state().intents.keys().copied().collect();
        let (resting, failing) = Default::default();
        Self {
            publisher,
            ready,
            resting,
            failing,
            backoff: Backoff::default(),
            retry_at: Duration::ZERO,
        }
    }

    pub fn next_group(&mut self, now: Duration) -> Option<Vec<u64>> {
        let mut queue = &mut self.ready;
        if !self.resting.is_empty() && now >= self.retry_at {
            self.retry_at = now + self.backoff.next_delay();
            queue = &mut self.resting;
        }
        let mut group = vec![queue.pop_front()?];
        let ledger = self.publisher.ledger.lock();
        let state = ledger.state();
        let first = state.intents.get(&group[0])?;
        let connection = self.publisher.connection(&state.targets[first.target].destination);
        let limit =
            connection.map_or(GroupLimit { objects: 1, bytes: 0 }, |open| open.store.group_limit());
        let mut bytes = first.body_bytes;
        while group.len() < limit.objects
            && let Some(next) = queue.front().and_then(|number| state.intents.get(number))
            && next.target == first.target
            && bytes + next.body_bytes <= limit.bytes
        {
            bytes += next.body_bytes;
            group.extend(queue.pop_front());
        }
        Some(group)
    }

    pub fn settle(&mut self, outcomes: Vec<(u64, Outcome)>, now: Duration) {
        let (mut failure, mut has_recovered) = (None, false);
        if self.failing.is_empty() {
            self.backoff = Backoff::default();
            self.retry_at = now + self.backoff.next_delay();
        }
        for (number, outcome) in outcomes {
            if let Outcome::Failed(cause) = outcome {
                self.failing.insert(number);
                self.resting.push_back(number);
                failure = Some(cause);
                continue;
            }
            has_recovered |= self.failing.remove(&number);
            if let Outcome::Redirected(number) = outcome {
                self.ready.push_back(number);
            }
        }
        if has_recovered {
            self.backoff = Backoff::default();
            self.retry_at = now;
        }
        match failure {
            Some(cause) => self.publisher.stats.fail(PUBLISHING, cause),
            None if self.failing.is_empty() => self.publisher.stats.recover(PUBLISHING),
            None if has_recovered => {
                self.resting.append(&mut self.ready);
                std::mem::swap(&mut self.resting, &mut self.ready);
            }
            None => {}
        }
    }
}
