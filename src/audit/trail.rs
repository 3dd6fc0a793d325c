//! Everything that the records say about one origin, and the arithmetic that balances it.
//!
//! All counts are cut between two periods. A [`Cut`] exists wherever the records show the opening
//! totals of a period, for the origin and for each later agent that has dropped or added events.

use std::collections::BTreeMap;
use std::ops::Range;

use super::record::Share;
use crate::channel::totals::{Account, Counts, Origin, PERIOD_MS, Totals};

/// The bound of a cut that has every period before it.
const OPEN_END: i64 = i64::MAX;

#[derive(Default)]
pub struct Trail {
    pub origin: Origin,
    /// The origin's own account, or `None` if no record has it.
    pub account: Option<Account>,
    /// The origin's totals in their order, each with the time of its first record.
    pub history: BTreeMap<(i64, u128), (Totals, i64)>,
    /// The latest totals whose events must all be in the records.
    pub settled: Option<Totals>,
    stages: BTreeMap<String, Stage>,
    /// What the writers have recorded, by period.
    pub outcomes: BTreeMap<i64, Outcome>,
    /// Whether the records have events of the origin's very first batch.
    pub has_first_batch: bool,
    /// How many events the origin had passed on by each period's end, as its events' stamps show.
    passed_by_stamps: BTreeMap<i64, u64>,
    /// The times at which the origin went on from an older copy of its data folder, each with the
    /// number of events that it had read and that the copy did not know of.
    pub rollbacks: BTreeMap<i64, u64>,
    pub replacement: Option<Replacement>,
    /// How far the origin's clock is known to be ahead of a writer's.
    clock_lead_ms: i64,
}

/// The start of a source with a new data folder, in the place of an origin's.
#[derive(Clone, Copy)]
pub struct Replacement {
    pub at_ms: i64,
    /// Whether the records are known to have the last totals of the old folder.
    pub has_final_totals: bool,
}

/// The account of a later agent, such as a collector, that has dropped or added events of the origin.
#[derive(Default)]
struct Stage {
    fork: Option<u32>,
    /// The latest totals of each period.
    totals: BTreeMap<i64, Totals>,
}

/// What has become of the events that have reached a writer.
#[derive(Clone, Copy, Default)]
pub struct Outcome {
    pub published: u64,
    pub rejected: u64,
    pub replayed: u64,
    /// The events among `replayed` that a second replay has sent too.
    pub replayed_again: u64,
    /// The blank lines.
    pub skipped: u64,
    /// The events of batches that are missing.
    pub missing: u64,
}

/// The counts of all periods before `period_ms`.
#[derive(Clone, Copy, Default)]
pub struct Cut {
    pub period_ms: i64,
    pub source: Counts,
    /// The sum of the later agents' counts, without their `read`.
    pub stages: Counts,
}

/// How the recorded events differ from the totals.
#[derive(Clone, Copy, Default)]
pub struct Difference {
    /// The events that settled totals count, and that no record has.
    pub missed: u64,
    /// The events that unsettled totals count, and that no record has yet.
    pub on_their_way: u64,
    /// The recorded events beyond those that the totals count.
    pub surplus: u64,
}

impl Outcome {
    pub fn events(self) -> u64 {
        let all = [self.published, self.rejected, self.replayed, self.skipped, self.missing];
        all.into_iter().fold(0, u64::saturating_add)
    }

    fn plus(self, other: &Self) -> Self {
        Self {
            published: self.published.saturating_add(other.published),
            rejected: self.rejected.saturating_add(other.rejected),
            replayed: self.replayed.saturating_add(other.replayed),
            replayed_again: self.replayed_again.saturating_add(other.replayed_again),
            skipped: self.skipped.saturating_add(other.skipped),
            missing: self.missing.saturating_add(other.missing),
        }
    }
}

impl Cut {
    /// Returns the number of events that ought to have reached a writer.
    fn expected(&self) -> i128 {
        i128::from(self.source.passed()) + i128::from(self.stages.added) - self.removed_later()
    }

    fn removed_later(&self) -> i128 {
        i128::from(self.stages.filtered) + i128::from(self.stages.destroyed)
    }
}

impl Stage {
    /// Returns the counts of the periods before `period_ms`, if the records show them.
    fn before(&self, period_ms: i64) -> Option<Counts> {
        match self.totals.range(period_ms..).next() {
            Some((_, next)) => (next.previous_period_ms < period_ms).then_some(next.opening),
            None => self.totals.values().next_back().map(|last| last.closing),
        }
    }
}

impl Trail {
    pub fn of(origin: Origin) -> Self {
        Self { origin, ..Self::default() }
    }

    pub fn add_account(&mut self, account: &Account, written_ms: i64) {
        let all = [account.settled, Some(account.totals)].into_iter().flatten();
        if account.is_origin() {
            self.origin = account.origin.clone();
            self.account = Some(account.clone());
            self.note_period(account.totals.period_ms, written_ms);
            for totals in all {
                self.history.entry(totals.order()).or_insert((totals, written_ms));
            }
            return;
        }
        let stage = self.stages.entry(account.id.clone()).or_default();
        stage.fork = account.fork;
        let latest = stage.totals.entry(account.totals.period_ms).or_insert(account.totals);
        if latest.order() < account.totals.order() {
            *latest = account.totals;
        }
    }

    pub fn add_share(&mut self, share: &Share, outcome: Outcome, written_ms: i64) {
        let sum = self.outcomes.entry(share.period_ms).or_default();
        *sum = sum.plus(&outcome);
        self.has_first_batch |= share.start == 0;
        let passed = self.passed_by_stamps.entry(share.period_ms).or_default();
        *passed = share.end.max(*passed);
        self.note_period(share.period_ms, written_ms);
    }

    /// Makes the totals only rise. A data folder that is restored from a backup counts on from the
    /// backup's totals, so what it has forgotten is added to all its later totals.
    pub fn undo_rollbacks(&mut self) {
        // For each period that follows a restore, this has all that was forgotten until then.
        let mut forgotten = BTreeMap::<i64, Counts>::new();
        let mut all_forgotten = Counts::default();
        let history = self.history.values().map(|(totals, _)| totals);
        for (before, after) in history.clone().zip(history.skip(1)) {
            let recorded = self.passed_by_stamps.get(&before.period_ms).copied().unwrap_or(0);
            if after.period_ms > before.period_ms && recorded > after.opening.passed() {
                let counts = before.closing.minus(after.opening);
                all_forgotten = all_forgotten.plus(counts);
                forgotten.insert(after.period_ms, all_forgotten);
                self.rollbacks.insert(after.period_ms, counts.read);
            }
        }
        if forgotten.is_empty() {
            return;
        }
        let before = |period_ms: i64| {
            forgotten.range(..=period_ms).next_back().map(|(_, it)| *it).unwrap_or_default()
        };
        let raised = |totals: Totals| Totals {
            opening: totals.opening.plus(before(totals.period_ms)),
            closing: totals.closing.plus(before(totals.period_ms)),
            ..totals
        };
        for (totals, written_ms) in std::mem::take(&mut self.history).into_values() {
            self.history.insert(raised(totals).order(), (raised(totals), written_ms));
        }
        self.settled = self.settled.map(raised);
        for (period_ms, passed) in &mut self.passed_by_stamps {
            *passed = passed.saturating_add(before(*period_ms).passed());
        }
    }

    pub fn settle(&mut self, totals: Totals) {
        if self.settled.is_none_or(|settled| settled.order() < totals.order()) {
            self.settled = Some(totals);
        }
    }

    pub fn latest(&self) -> Option<Totals> {
        self.history.values().next_back().map(|(totals, _)| *totals)
    }

    /// Returns the number of events that have arrived ahead of the origin's totals.
    pub fn unreported(&self) -> u64 {
        let passed = self.passed_by_stamps.values().copied().max().unwrap_or(0);
        passed.saturating_sub(self.latest().unwrap_or_default().closing.passed())
    }

    /// Returns the cut from which the origin can be balanced, if the records from before
    /// `whole_from_ms` are not at hand. An origin whose clock is ahead needs a later cut.
    pub fn first_cut(&self, whole_from_ms: i64) -> Option<Cut> {
        let from_ms = match self.clock_lead_ms {
            _ if whole_from_ms == 0 => i64::MIN,
            0 => whole_from_ms,
            lead_ms => whole_from_ms.saturating_add(lead_ms).saturating_add(PERIOD_MS),
        };
        if self.account.as_ref()?.began_ms >= from_ms {
            return Some(Cut { period_ms: i64::MIN, ..Cut::default() });
        }
        self.cuts().find(|cut| cut.period_ms >= from_ms)
    }

    /// Returns the first cut at `ms` or later. That is the end of the totals if there is no other.
    pub fn cut_from(&self, ms: i64) -> Cut {
        self.cuts().find(|cut| cut.period_ms >= ms).unwrap_or_else(|| {
            let mut source = self.latest().unwrap_or_default().closing;
            source.read = source.read.saturating_add(self.unreported());
            let stages = self.stages_before(OPEN_END).unwrap_or_default();
            Cut { period_ms: OPEN_END, source, stages }
        })
    }

    pub fn outcome_of(&self, periods: Range<i64>) -> Outcome {
        if periods.is_empty() {
            return Outcome::default();
        }
        self.outcomes
            .range(periods)
            .map(|(_, outcome)| outcome)
            .fold(Outcome::default(), Outcome::plus)
    }

    /// Compares the totals between two cuts with what the writers have recorded.
    pub fn difference(&self, start: &Cut, end: &Cut) -> Difference {
        let total = self.shortfall(start, end);
        let settled = self.settled.unwrap_or(Totals { period_ms: i64::MIN, ..Totals::default() });
        let is_all_settled = settled.period_ms >= end.period_ms
            || (self.settled.is_some() && self.settled == self.latest() && self.unreported() == 0);
        let known = if is_all_settled {
            total
        } else {
            let mut closed = self.cuts().filter(|cut| {
                start.period_ms < cut.period_ms && cut.period_ms <= settled.period_ms
            });
            let exact = closed.next_back().map_or(0, |cut| self.shortfall(start, &cut));
            let least = self.least_shortfall(start, end, &settled);
            if least > 0 { exact.max(least) } else { exact }
        };
        let missed = known.max(0);
        let surplus = (-known).max(missed - total).max(0);
        let amount = |events: i128| u64::try_from(events).unwrap_or(u64::MAX);
        Difference {
            missed: amount(missed),
            on_their_way: amount(total - missed + surplus),
            surplus: amount(surplus),
        }
    }

    fn shortfall(&self, start: &Cut, end: &Cut) -> i128 {
        let recorded = self.outcome_of(start.period_ms..end.period_ms).events();
        end.expected() - start.expected() - i128::from(recorded)
    }

    /// Returns a lower bound on the shortfall, for totals that are settled in the middle of a period.
    /// Later events of that period can only hide a shortfall.
    fn least_shortfall(&self, start: &Cut, end: &Cut, settled: &Totals) -> i128 {
        let passed = i128::from(settled.closing.passed()) - i128::from(start.source.passed());
        let recorded = self.outcome_of(start.period_ms..settled.period_ms.saturating_add(1));
        passed - (end.removed_later() - start.removed_later()) - i128::from(recorded.events())
    }

    fn cuts(&self) -> impl DoubleEndedIterator<Item = Cut> {
        self.history.values().filter_map(|(totals, _)| {
            let stages = self.stages_before(totals.period_ms)?;
            Some(Cut { period_ms: totals.period_ms, source: totals.opening, stages })
        })
    }

    fn stages_before(&self, period_ms: i64) -> Option<Counts> {
        let mut sum = Counts::default();
        let mut forks = BTreeMap::<u32, Vec<Counts>>::new();
        for stage in self.stages.values() {
            let counts = stage.before(period_ms)?;
            sum = sum.plus(counts);
            if let Some(fork) = stage.fork {
                forks.entry(fork).or_default().push(counts);
            }
        }
        for branches in forks.values() {
            sum.filtered = sum.filtered.saturating_sub(routed_between(branches));
        }
        Some(Counts { read: 0, ..sum })
    }

    fn note_period(&mut self, period_ms: i64, written_ms: i64) {
        self.clock_lead_ms = self.clock_lead_ms.max(period_ms.saturating_sub(written_ms));
    }
}

/// Returns how much to take off `read` and `filtered` when the channels of one source are summed.
/// Each channel counts every event as read, and as filtered if a selector sent it to another.
pub fn routed_between(branches: &[Counts]) -> u64 {
    let sum = branches.iter().copied().fold(Counts::default(), Counts::plus);
    let read_once = branches.iter().map(|counts| counts.read).max().unwrap_or(0);
    (sum.read - read_once).min(sum.filtered)
}
