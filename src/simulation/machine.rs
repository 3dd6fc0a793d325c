//! What the simulated disk and store share: the dice, the clock and the fuse that ends a process.

use std::collections::BTreeSet;
use std::io;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::base::clock::Clock;

/// A place in the source that syncs.
pub type SyncSite = (&'static str, u32);

#[derive(Default)]
pub struct Machine(pub Mutex<Conditions>, pub Mutex<Option<BetweenCalls>>);

/// What other programs do before each call, given the time.
pub type BetweenCalls = Box<dyn FnMut(i64) + Send>;

#[derive(Default)]
pub struct Conditions {
    pub wall_ms: i64,
    pub elapsed: Duration,
    /// The process dies after this many more calls.
    pub fuse: Option<u32>,
    /// The chance that a sync fails, and that a request to the store goes wrong.
    pub sync_failures: f32,
    pub store_faults: f32,
    /// This sync always fails.
    pub failing: Option<SyncSite>,
    /// This sync does nothing.
    pub omitted: Option<SyncSite>,
    pub sync_sites: BTreeSet<SyncSite>,
}

/// Every choice, the product's too, comes from the thread's seeded generator.
pub fn chance(probability: f32) -> bool {
    fastrand::f32() < probability
}

pub fn pick<T: Clone>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())].clone()
}

#[track_caller]
fn caller() -> SyncSite {
    (Location::caller().file(), Location::caller().line())
}

impl Machine {
    pub fn new(omitted: Option<SyncSite>) -> Arc<Self> {
        let conditions =
            Conditions { wall_ms: 1_700_000_000_000, omitted, ..Conditions::default() };
        Arc::new(Self(Mutex::new(conditions), Mutex::default()))
    }

    /// Starts each call. A dead process's calls fail and do nothing.
    pub fn call(&self) -> io::Result<()> {
        if let Some(between_calls) = &mut *self.1.lock() {
            between_calls(self.wall_ms());
        }
        match &mut self.0.lock().fuse {
            Some(0) => return Err(io::Error::from_raw_os_error(libc::EIO)),
            Some(left) => *left -= 1,
            None => {}
        }
        Ok(())
    }

    pub fn is_dead(&self) -> bool {
        self.0.lock().fuse == Some(0)
    }

    /// Whether the caller's sync is to take place.
    #[track_caller]
    pub fn allows_sync(&self) -> bool {
        let site = caller();
        let mut conditions = self.0.lock();
        conditions.sync_sites.insert(site);
        conditions.omitted != Some(site)
    }

    #[track_caller]
    pub fn fails_sync(&self) -> bool {
        let conditions = self.0.lock();
        conditions.failing == Some(caller()) || chance(conditions.sync_failures)
    }

    pub fn pass(&self, time: Duration) {
        let mut conditions = self.0.lock();
        conditions.elapsed += time;
        conditions.wall_ms += time.as_millis() as i64;
    }
}

impl Clock for Machine {
    fn wall_ms(&self) -> i64 {
        self.0.lock().wall_ms
    }

    fn elapsed(&self) -> Duration {
        self.0.lock().elapsed
    }
}
