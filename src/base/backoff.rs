//! How long to wait before the next try.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(10);

/// Doubles from 0.1 s to 10 s and never gives up. Jitter keeps a fleet out of step.
#[derive(Default)]
pub struct Backoff(Duration);

impl Backoff {
    pub fn next_delay(&mut self) -> Duration {
        self.0 = (self.0 * 2).clamp(FIRST, LONGEST);
        self.0.mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}
