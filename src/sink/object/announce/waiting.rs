//! Works through what waits for one listener.

use std::time::Duration;

use anyhow::Result;

use crate::sink::follow::LedgerLoan;
use crate::sink::ledger::{Announcement, Entry, Listener};
use crate::telemetry::{Metric, Stats};

/// Objects that come faster share one call for their folder.
pub const PAUSE: Duration = Duration::from_secs(1);

pub enum Answer {
    Taken,
    /// This one is tried again later, and the others go on.
    Refused(anyhow::Error),
}

/// An error from `tell` ends the round.
pub fn tell_all(
    listener: Listener,
    ledger: &LedgerLoan,
    stats: &Stats,
    mut tell: impl FnMut(&Announcement) -> Result<Answer>,
) -> Result<()> {
    let mut refusal = None;
    for (announcement, number) in ledger.with(|it| Ok(it.state().announcements.to(listener)))? {
        if let Answer::Refused(why) = tell(&announcement)? {
            refusal.get_or_insert(why);
            continue;
        }
        // The sink's next commit saves it. If that never comes, it is only told again.
        ledger.with(|ledger| {
            ledger.record(Entry::Announced { announcement, number })?;
            stats.set(Metric::SinkAnnouncementsWaiting, ledger.state().announcements.len() as u64);
            Ok(())
        })?;
    }
    refusal.map_or(Ok(()), Err)
}
