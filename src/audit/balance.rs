//! Balances each origin's totals against the recorded batches, and sums them by host and source.

use std::collections::BTreeMap;

use super::inspection::Findings;
use super::journal::Journal;
use super::report::{Report, SourceRow};
use super::trail::{Difference, Outcome, Trail, routed_between};
use super::trails::Trails;
use super::{DAY_MS, Request, events_text, time_text};
use crate::channel::totals::{Counts, Origin};

/// Events that have been on their way for this long fail the audit.
const OVERDUE_AFTER_MS: i64 = DAY_MS;

/// One row, with what is needed to finish it and to word its problems.
#[derive(Default)]
struct Sum {
    row: SourceRow,
    destroyed: u64,
    /// The events that ought to have reached a writer, and have not.
    missed: u64,
    /// The events that replays have put into a channel.
    replay_passed: u64,
    /// The rejected events that were replayed twice.
    replayed_again: u64,
    mended_files: u64,
    overdue: u64,
    overdue_since_ms: Option<i64>,
    forks: BTreeMap<u32, Vec<Counts>>,
}

pub fn balance(
    journals: &[Journal<'_>],
    request: &Request,
    findings: &Findings,
    report: &mut Report,
) {
    let trails = Trails::of(journals, request.now_ms, findings);
    let writers = journals.iter().flat_map(|journal| &journal.writers);
    let whole_from_ms = journals.iter().map(|it| it.whole_from_ms(request)).max().unwrap_or(0);
    let first_book_ms = writers.map(|writer| writer.book.since_ms).min().unwrap_or(0);
    let mut sums = BTreeMap::<(&str, &str), Sum>::new();
    for (id, trail) in &trails.by_origin {
        let Origin { host, source, .. } = &trail.origin;
        if request.is_for_host(host) {
            let gap_until_ms = trails.gap_until_ms.get(id).copied().unwrap_or(i64::MIN);
            let first_ms = if trail.has_first_batch { i64::MIN } else { first_book_ms };
            report_lost_state(trail, request, report);
            let sum = sums.entry((host, source)).or_default();
            sum.add(trail, whole_from_ms, gap_until_ms.max(first_ms), request);
        }
    }
    for ((host, source), mut sum) in sums {
        sum.finish(request);
        if sum.row != SourceRow::default() {
            sum.report(host, source, findings, report);
        }
    }
}

/// Reports that an origin's data folder was wiped or restored within the span. The books then
/// cannot count what the old folder held, or tell which files the source has read again.
fn report_lost_state(trail: &Trail, request: &Request, report: &mut Report) {
    let who = format!("source {} on {}", trail.origin.source, trail.origin.host);
    for (at_ms, events) in trail.rollbacks.range(request.span.clone()) {
        report.problems.push(format!(
            "state lost: {who} went on from an older copy of its data folder at {}; if their files \
             were still there, up to {} are there twice",
            time_text(*at_ms),
            events_text(*events)
        ));
    }
    let Some(replacement) = trail.replacement.filter(|it| request.span.contains(&it.at_ms)) else {
        return;
    };
    let started =
        format!("{who} started with a new data folder at {}", time_text(replacement.at_ms));
    if replacement.has_final_totals {
        report.notes.push(format!("{started}, and has read again any file that was still there"));
    } else {
        report.problems.push(format!(
            "state lost: {started}; the old folder may have held events that no record counts"
        ));
    }
}

fn add_to(sum: &mut u64, events: u64) {
    *sum = sum.saturating_add(events);
}

impl Sum {
    /// Adds one origin. The records before `whole_from_ms` are not at hand, and before
    /// `kept_from_ms` the origin's events may have been published without books.
    fn add(&mut self, trail: &Trail, whole_from_ms: i64, kept_from_ms: i64, request: &Request) {
        let span_start = if request.span.start == 0 { i64::MIN } else { request.span.start };
        let Some(start) = trail.first_cut(whole_from_ms) else {
            return self.add_unchecked(trail, trail.outcome_of(span_start..request.span.end));
        };
        let unchecked = trail.outcome_of(span_start..start.period_ms.min(request.span.end));
        self.add_unchecked(trail, unchecked);
        let end = trail.cut_from(request.span.end.max(start.period_ms));
        let began_ms = trail.account.as_ref().map_or(i64::MIN, |account| account.began_ms);
        let is_all_kept = kept_from_ms <= began_ms.max(start.period_ms);
        let kept =
            if is_all_kept { start } else { trail.cut_from(kept_from_ms.min(end.period_ms)) };
        if !is_all_kept {
            let early = trail.difference(&start, &kept);
            add_to(&mut self.row.before_the_books, early.missed);
            self.add_difference(Difference { missed: 0, ..early });
        }
        let difference = trail.difference(&kept, &end);
        self.add_difference(difference);
        self.note_overdue(trail, difference.on_their_way, request.now_ms);
        self.add_outcome(trail.outcome_of(start.period_ms..end.period_ms));
        let own = end.source.minus(start.source);
        let all = own.plus(end.stages.minus(start.stages));
        let read =
            if trail.origin.is_replay { &mut self.replay_passed } else { &mut self.row.read };
        add_to(read, all.read);
        add_to(&mut self.row.added, all.added);
        add_to(&mut self.row.filtered, all.filtered);
        add_to(&mut self.row.bytes_lost, all.bytes_lost);
        add_to(&mut self.row.possible_repeats, all.possible_repeats);
        add_to(&mut self.row.broken_files, all.broken_files);
        add_to(&mut self.mended_files, all.mended_files);
        add_to(&mut self.destroyed, all.destroyed);
        if let Some(fork) = trail.account.as_ref().and_then(|account| account.fork) {
            self.forks.entry(fork).or_default().push(own);
        }
    }

    fn add_unchecked(&mut self, trail: &Trail, outcome: Outcome) {
        self.add_outcome(outcome);
        if trail.origin.is_replay {
            add_to(&mut self.replay_passed, outcome.events());
        } else {
            add_to(&mut self.row.read, outcome.events());
            add_to(&mut self.row.unchecked, outcome.events());
        }
    }

    fn add_outcome(&mut self, outcome: Outcome) {
        add_to(&mut self.row.published, outcome.published);
        add_to(&mut self.row.rejected, outcome.rejected);
        add_to(&mut self.row.replayed, outcome.replayed);
        add_to(&mut self.replayed_again, outcome.replayed_again);
        add_to(&mut self.row.filtered, outcome.skipped);
        add_to(&mut self.row.lost, outcome.missing);
    }

    fn add_difference(&mut self, difference: Difference) {
        add_to(&mut self.missed, difference.missed);
        add_to(&mut self.row.on_their_way, difference.on_their_way);
        add_to(&mut self.row.repeated, difference.surplus);
    }

    fn note_overdue(&mut self, trail: &Trail, on_their_way: u64, now_ms: i64) {
        let settled = trail.settled.map(|totals| totals.order());
        let mut unsettled = trail.history.iter().filter(|(order, _)| Some(**order) > settled);
        if let Some((_, (_, since_ms))) = unsettled.next()
            && on_their_way > 0
            && *since_ms < now_ms - OVERDUE_AFTER_MS
        {
            add_to(&mut self.overdue, on_their_way);
            self.overdue_since_ms.get_or_insert(*since_ms);
        }
    }

    /// Takes out what has been counted twice: by several channels of one source, or by a replay.
    fn finish(&mut self, request: &Request) {
        let row = &mut self.row;
        for branches in self.forks.values() {
            let routed = routed_between(branches);
            row.read = row.read.saturating_sub(routed);
            row.filtered = row.filtered.saturating_sub(routed);
        }
        row.broken_files = row.broken_files.saturating_sub(self.mended_files);
        add_to(&mut row.repeated, self.replayed_again);
        let taken = row.replayed.saturating_add(self.replayed_again);
        // An edge may keep events aside and replay them itself. They were missed at first, and then
        // arrive as a replay's events although no replay has taken them from this lake.
        let made = self.replay_passed.saturating_sub(taken);
        let made_up = made.min(self.missed);
        self.missed -= made_up;
        add_to(&mut row.added, made - made_up);
        // A replay has taken these events and passed none on within the span. Either it has filtered
        // them, or it ran after the span's end.
        let unmatched = taken.saturating_sub(self.replay_passed);
        let is_open_ended = request.span.end > request.now_ms;
        add_to(if is_open_ended { &mut row.filtered } else { &mut row.published }, unmatched);
        add_to(&mut row.lost, self.missed.saturating_add(self.destroyed));
    }

    fn report(self, host: &str, source: &str, findings: &Findings, report: &mut Report) {
        let Self { row, destroyed, missed, overdue, .. } = self;
        let who = format!("source {source} on {host}");
        let hint =
            if findings.has_unrecorded { "; the unrecorded objects may hold them" } else { "" };
        let since = time_text(self.overdue_since_ms.unwrap_or(0));
        let of_source = |amount| format!("{} of {who}", events_text(amount));
        let SourceRow { bytes_lost, broken_files, repeated, rejected, .. } = row;
        let dropped = of_source(destroyed);
        for (amount, problem) in [
            (missed, format!("lost: {} did not arrive{hint}", of_source(missed))),
            (destroyed, format!("lost: {dropped}, refused or dropped by a full optional channel")),
            (bytes_lost, format!("lost: {bytes_lost} bytes of the files of {who} vanished unread")),
            (broken_files, format!("lost: {who} could not read {broken_files} of its files whole")),
            (repeated, format!("there twice: {}, beyond those read", of_source(repeated))),
            (rejected, format!("rejected: {}; see `spoolway replay`", of_source(rejected))),
            (overdue, format!("overdue: {}, on the way since {since}", of_source(overdue))),
        ] {
            if amount > 0 {
                report.problems.push(problem);
            }
        }
        for (amount, note) in [
            (row.possible_repeats, "may have been read twice"),
            (row.unchecked, "came without totals, so only the objects are checked"),
        ] {
            if amount > 0 {
                report.notes.push(format!("{} {note}", of_source(amount)));
            }
        }
        report.sources.push(SourceRow { host: host.to_owned(), source: source.to_owned(), ..row });
    }
}
