//! When a source whose input is out of sight, in its clients' hands, counts as caught up.
//!
//! It does whenever no batch is on its way in. After it has held clients up, they need time to
//! send what they have gathered, and those that back off stay away about as long as they were
//! refused. So it then counts as behind for that long again.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;

const SHORTEST_CATCH_UP: Duration = Duration::from_secs(2);
const LONGEST_CATCH_UP: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Arrivals(Mutex<State>);

#[derive(Default)]
struct State {
    /// The wall time at which each unwritten batch came, by a rising number.
    unwritten: BTreeMap<u64, i64>,
    last_number: u64,
    /// The first and the latest moment of a spell in which clients were held up.
    held_up: Option<(Duration, Duration)>,
}

/// A batch that has come. Drop it when the batch is written or refused.
pub struct Arrival<'a> {
    arrivals: &'a Arrivals,
    number: u64,
}

impl Arrivals {
    pub fn begin(&self, now_ms: i64) -> Arrival<'_> {
        let mut state = self.0.lock();
        state.last_number += 1;
        let number = state.last_number;
        state.unwritten.insert(number, now_ms);
        Arrival { arrivals: self, number }
    }

    /// A client has to wait, or to try again.
    pub fn note_held_up(&self, now: Duration) {
        let mut state = self.0.lock();
        state.held_up = Some((state.held_up.map_or(now, |(first, _)| first), now));
    }

    /// `None` while clients are held up or catching up.
    pub fn caught_up_at_ms(&self, now: Duration, now_ms: i64) -> Option<i64> {
        let mut state = self.0.lock();
        state.held_up.take_if(|&mut (first, last)| {
            now >= last + last.saturating_sub(first).clamp(SHORTEST_CATCH_UP, LONGEST_CATCH_UP)
        });
        let oldest_ms = state.unwritten.values().next().copied();
        state.held_up.is_none().then_some(oldest_ms.unwrap_or(now_ms))
    }
}

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        self.arrivals.0.lock().unwritten.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unwritten_batch_and_a_refusal_hold_the_time_back() {
        let arrivals = Arrivals::default();
        let at = |second: u64| {
            arrivals.caught_up_at_ms(Duration::from_secs(second), second as i64 * 1000)
        };
        let batch = arrivals.begin(1000);
        assert_eq!(at(2), Some(1000));
        drop(batch);
        assert_eq!(at(3), Some(3000));
        arrivals.note_held_up(Duration::from_secs(10));
        arrivals.note_held_up(Duration::from_secs(20));
        assert_eq!((at(29), at(30)), (None, Some(30_000)));
    }
}
