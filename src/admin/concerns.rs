//! Decides what needs an operator although no part is failing. The top lines of `spoolway status`
//! and of the page both show the result.
//!
//! A state, such as a silent sender, is a concern while it lasts. A loss cannot end, so it is a
//! concern for an hour after it last happened, as it is in the alerts.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::shown::count;
use crate::telemetry::{Metric, Stats};

const LOSS_MATTERS_FOR: Duration = Duration::from_secs(3600);
/// A marker is a little overdue whenever its last objects are being published.
const MARKER_OVERDUE_SECONDS_MAX: u64 = 60;

/// Each counter of loss or repeats, with the noun for what it counts and what that means.
const LOSSES: [(Metric, &str, &str); 11] = [
    (Metric::SourceDestroyed, "refused event", "not kept"),
    (Metric::SourceFilesFailed, "failed file", "not delivered in full"),
    (Metric::SourceLostBytes, "lost byte", "deleted or truncated before being read"),
    (Metric::SourcePossibleRepeats, "possible repeat", "read on weak evidence of being new"),
    (Metric::ChannelDropped, "dropped event", "left out while this optional channel was full"),
    (Metric::ChannelDamage, "damaged range", "found on its disk"),
    (Metric::SinkAbandonedRows, "abandoned row", "written, but in no table"),
    (Metric::SinkLostEvents, "lost event", "acknowledged by a collector and never published"),
    (Metric::SinkPossibleRepeats, "possible repeat", "sent a second time"),
    (Metric::SinkLateEvents, "late event", "put in a bucket that had its marker"),
    (Metric::SinkAnnouncementsDropped, "dropped announcement", "never made"),
];

/// One thing that needs an operator. This is part of the status, so its field names are a public
/// contract.
#[derive(Serialize, Deserialize)]
pub struct Concern {
    /// The part's role and name.
    pub part: String,
    /// What is counted, as a noun in the singular.
    pub kind: String,
    pub count: u64,
    pub text: String,
}

/// For each of `LOSSES`, a part's count at the last sample, and when that count last rose.
#[derive(Clone, Copy, Default)]
pub(super) struct LossTimes([(u64, Option<Instant>); LOSSES.len()]);

impl LossTimes {
    pub fn sample(&mut self, stats: &Stats) {
        for ((metric, ..), sampled) in LOSSES.iter().zip(&mut self.0) {
            if stats.get(*metric) > sampled.0 {
                *sampled = (stats.get(*metric), Some(Instant::now()));
            }
        }
    }
}

impl Concern {
    /// Makes a concern whose text is the count, followed by `rest`.
    pub(super) fn new(stats: &Stats, number: u64, kind: &str, rest: &str) -> Self {
        let text = format!("{}, {rest}", count(number, kind));
        Self { part: stats.to_string(), kind: kind.to_owned(), count: number, text }
    }
}

/// Lists one part's concerns, apart from its waits for a channel and its failing members.
pub(super) fn of_part(stats: &Stats, mut losses: LossTimes, now_ms: i64) -> Vec<Concern> {
    let mut concerns = Vec::new();
    let mut add = |number: u64, kind: &str, rest: &str| {
        if number > 0 {
            concerns.push(Concern::new(stats, number, kind, rest));
        }
    };
    add(stats.get(Metric::SinkUnreplayedEvents), "rejected event", "not yet replayed");
    add(stats.get(Metric::SourceFilesSetAside), "failed file", "in the spool folder");

    let senders = stats.fleet().map(|fleet| fleet.senders()).unwrap_or_default();
    let silent = senders.iter().filter(|sender| sender.is_silent(now_ms)).count();
    add(silent as u64, "silent sender", "for which markers wait");
    let overdue_seconds = stats.get(Metric::SinkMarkerOverdueSeconds);
    if overdue_seconds > MARKER_OVERDUE_SECONDS_MAX {
        add(1, "overdue marker", &format!("for {} min so far", overdue_seconds / 60));
    }

    losses.sample(stats);
    for ((metric, kind, meaning), (number, rose_at)) in LOSSES.into_iter().zip(losses.0) {
        // Such a source still has what it refused, in a failed file that the operator resolves.
        let is_in_failed_file = stats.lists_failed_files()
            && matches!(metric, Metric::SourceDestroyed | Metric::SourceFilesFailed);
        if !is_in_failed_file && rose_at.is_some_and(|at| at.elapsed() < LOSS_MATTERS_FOR) {
            add(number, kind, meaning);
        }
    }
    concerns
}

/// Returns the total of each kind, as in "5 rejected events, 1 silent sender".
pub(super) fn summarise(concerns: &[Concern]) -> String {
    let mut totals: Vec<(&str, u64)> = Vec::new();
    for concern in concerns {
        match totals.iter_mut().find(|(kind, _)| *kind == concern.kind) {
            Some((_, total)) => *total += concern.count,
            None => totals.push((&concern.kind, concern.count)),
        }
    }
    let phrases: Vec<_> = totals.into_iter().map(|(kind, total)| count(total, kind)).collect();
    phrases.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::telemetry::Role;

    fn summary(stats: &Stats, losses: LossTimes) -> String {
        summarise(&of_part(stats, losses, 0))
    }

    #[test]
    fn a_loss_is_a_concern_until_it_is_old_and_again_when_it_recurs() {
        let stats = Stats::new(Role::Source, "udp");
        stats.reject("too_long", 2);
        assert_eq!(summary(&stats, LossTimes::default()), "2 refused events");
        let mut losses = LossTimes::default();
        losses.0[0] = (2, Instant::now().checked_sub(LOSS_MATTERS_FOR));
        assert_eq!(summary(&stats, losses), "");
        stats.reject("too_long", 1);
        assert_eq!(summary(&stats, losses), "3 refused events");
    }

    #[test]
    fn a_marker_is_a_concern_once_it_is_over_a_minute_late() {
        let stats = Stats::new(Role::Sink, "lake");
        stats.set(Metric::SinkMarkerOverdueSeconds, 5);
        assert_eq!(summary(&stats, LossTimes::default()), "");
        stats.set(Metric::SinkMarkerOverdueSeconds, 61);
        assert_eq!(summary(&stats, LossTimes::default()), "1 overdue marker");
    }
}
