//! The follower that commits data files at an interval.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};

use super::{Attempt, Committer};
use crate::base::backoff::Backoff;
use crate::part::Context;
use crate::sink::follow::{Follower, LedgerLoan, NextStep};

/// With backoff, this many conflicts take about two minutes.
const CONFLICTS_MAX: u32 = 20;
/// After this many conflicts over a table that has not changed, other writers are not the cause.
const REPEATS_MAX: u32 = 3;

pub struct TableFollower {
    pub committer: Committer,
    pub interval: Duration,
    pub context: Context,
}

impl TableFollower {
    /// Commits every file that waits.
    fn commit_all(&mut self, ledger: &LedgerLoan) -> Result<()> {
        let mut backoff = Backoff::default();
        let mut conflicts = 0;
        let mut repeats = 0;
        let mut last_updated_ms = None;
        loop {
            match self.committer.attempt(ledger)? {
                Attempt::Finished => return Ok(()),
                Attempt::Unfinished => {}
                Attempt::Conflict { reason, table_updated_ms } => {
                    conflicts += 1;
                    let is_unchanged = last_updated_ms == Some(table_updated_ms);
                    repeats = if is_unchanged { repeats + 1 } else { 0 };
                    last_updated_ms = Some(table_updated_ms);
                    ensure!(repeats < REPEATS_MAX, "the catalog refuses the commit: {reason}");
                    ensure!(
                        conflicts < CONFLICTS_MAX,
                        "other writers came first {conflicts} times, and {reason}; lengthen \
                         `commit_interval`"
                    );
                    self.context.wait(backoff.next_delay(), std::future::pending::<()>());
                }
            }
        }
    }
}

impl Follower for TableFollower {
    fn task(&self) -> &'static str {
        "committing to its table"
    }

    fn step(&mut self, ledger: &LedgerLoan) -> Result<NextStep> {
        let name = self.committer.table.clone();
        self.commit_all(ledger).with_context(|| format!("cannot commit to {name}"))?;
        // The jitter keeps writers that started together from committing in step.
        Ok(NextStep::WhenWoken { pause: self.interval.mul_f64(0.8 + 0.2 * fastrand::f64()) })
    }
}
