//! Tells a hung part from one that is waiting.
//!
//! A stint is a step of work that needs only this machine, and so must end soon. Waiting for
//! input, for room in a channel or for a store is never one.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// When each stint under way began.
#[derive(Default)]
pub(super) struct Stints(Mutex<Vec<Instant>>);

/// Ends when it is dropped.
#[must_use]
pub struct Stint<'a> {
    all: &'a Stints,
    began: Instant,
}

impl Stints {
    pub fn begin(&self) -> Stint<'_> {
        let began = Instant::now();
        self.0.lock().push(began);
        Stint { all: self, began }
    }

    pub fn longest(&self) -> Duration {
        self.0.lock().iter().min().map_or(Duration::ZERO, Instant::elapsed)
    }
}

impl Drop for Stint<'_> {
    fn drop(&mut self) {
        let mut all = self.all.0.lock();
        if let Some(index) = all.iter().position(|began| *began == self.began) {
            all.swap_remove(index);
        }
    }
}
