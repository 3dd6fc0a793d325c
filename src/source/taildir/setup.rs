//! What every part of the source works with.

use std::cell::Cell;
use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::options::Taildir;
use crate::base::disk::{Disk, File};
use crate::source::Outlet;

pub const READING: &str = "reading";

pub struct Setup {
    pub options: Taildir,
    pub disk: Arc<dyn Disk>,
    pub outlet: Arc<Outlet>,
    /// The number of the last scan, from 1.
    pub scan: Cell<u64>,
    /// Since the last scan began.
    pub has_failed: Cell<bool>,
    /// Since the last scan began, something has been put off that a little time will decide.
    pub is_settling: Cell<bool>,
}

impl Setup {
    pub fn now(&self) -> Duration {
        self.outlet.clock.elapsed()
    }

    pub fn wall_ms(&self) -> i64 {
        self.outlet.clock.wall_ms()
    }

    /// How long a file has been unchanged. Its own time may be in the future.
    pub fn quiet_for(&self, changed_ns: i64, seen_since: Duration) -> Duration {
        let age_ms = (self.wall_ms() - changed_ns / 1_000_000).max(0);
        Duration::from_millis(age_ms as u64).max(self.now().saturating_sub(seen_since))
    }

    /// One file at a time, since a sync of many would be one of the application's whole disk.
    #[track_caller]
    pub fn sync(&self, file: &Arc<dyn File>) -> io::Result<()> {
        self.disk.sync_together(std::slice::from_ref(file))
    }

    pub fn fail_on(&self, path: &Path, error: &io::Error) {
        self.fail(format!("cannot read {path:?}: {error}"));
    }

    pub fn fail(&self, cause: impl Display) {
        self.has_failed.set(true);
        self.outlet.stats.fail(READING, format!("{cause}; trying again"));
    }
}
