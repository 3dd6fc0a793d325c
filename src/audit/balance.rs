//! Balances each origin's totals against the recorded batches, and sums them by host and source.

use std::collections::{BTreeMap, BTreeSet};

use super::inspection::Findings;
use super::journal::{Journal, Writer, key_of};
use super::record::{Record, StoredBatch};
use super::report::{Report, SourceRow};
use super::trail::{Difference, Outcome, Trail, routed_between};
use super::{DAY_MS, Request, events_text, time_text};
use crate::channel::totals::{Counts, Origin};

/// A writer records a change within this time, unless it is failing.
const RECORDED_WITHIN_MS: i64 = 150_000;
/// Events that have been on their way for this long fail the audit.
const OVERDUE_AFTER_MS: i64 = DAY_MS;

/// What the records say about all origins.
#[derive(Default)]
struct Trails {
    /// The trails by the origin's id. Events without an origin have one for each host and source.
    by_origin: BTreeMap<String, Trail>,
    /// The origins that some writer has recorded which has not been replaced.
    with_present_writer: BTreeSet<String>,
    /// For each origin, the time before which a writer may have published it without books.
    gap_until_ms: BTreeMap<String, i64>,
}

/// One row, with what is needed to finish it and to word its problems.
#[derive(Default)]
struct Sum {
    row: SourceRow,
    destroyed: u64,
    /// The events that ought to have reached a writer, and have not.
    missed: u64,
    /// The events that replays have put into a channel.
    replay_passed: u64,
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
    let mut trails = Trails::default();
    let writers: Vec<_> = journals.iter().flat_map(|journal| &journal.writers).collect();
    let by_book: BTreeMap<_, _> = writers.iter().map(|it| (key_of(&it.book), *it)).collect();
    let open_writers = by_book.values().filter(|writer| writer.is_open()).count();
    let oldest_unrecorded_ms = findings.oldest_being_recorded.map_or(i64::MAX, |ms| ms as i64);
    let all_recorded_before_ms = oldest_unrecorded_ms.min(request.now_ms - RECORDED_WITHIN_MS);
    for journal in journals {
        for record in &journal.records {
            let writer = by_book[&key_of(&record.book)];
            // Another writer may have published settled events, and have yet to record them.
            let has_company = open_writers > usize::from(writer.is_open());
            let is_early = has_company && record.written_ms >= all_recorded_before_ms;
            trails.add_record(record, writer, is_early);
        }
        let replayed = journal.replayed();
        for (record, batch) in journal.batches() {
            trails.add_batch(record, batch, &replayed, findings);
        }
    }
    trails.settle_abandoned();
    let whole_from_ms = journals.iter().map(|it| it.whole_from_ms(request)).max().unwrap_or(0);
    let first_book_ms = writers.iter().map(|writer| writer.book.since_ms).min().unwrap_or(0);
    let mut sums = BTreeMap::<(&str, &str), Sum>::new();
    for (id, trail) in &trails.by_origin {
        let Origin { host, source, .. } = &trail.origin;
        if request.is_for_host(host) {
            let gap_until_ms = trails.gap_until_ms.get(id).copied().unwrap_or(i64::MIN);
            let first_ms = if trail.has_first_batch { i64::MIN } else { first_book_ms };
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

impl Trails {
    fn trail_of(&mut self, origin: &Origin, record: &Record) -> &mut Trail {
        let Origin { id, host, source, .. } = origin;
        let key = if id.is_empty() { format!("/{source}/{host}") } else { id.clone() };
        if record.book.follows_gap {
            let until_ms = self.gap_until_ms.entry(key.clone()).or_default();
            *until_ms = record.book.since_ms.max(*until_ms);
        }
        self.by_origin.entry(key).or_insert_with(|| Trail::of(origin.clone()))
    }

    /// `is_early` says that what other agents have settled may still be missing from the records.
    fn add_record(&mut self, record: &Record, writer: &Writer, is_early: bool) {
        let written_ms = record.written_ms;
        for account in &record.accounts {
            if !writer.is_replaced {
                self.with_present_writer.insert(account.origin.id.clone());
            }
            let trail = self.trail_of(&account.origin, record);
            trail.add_account(account, written_ms);
            if let Some(settled) = account.settled
                && account.is_origin()
                && !(account.is_relayed && is_early)
            {
                trail.settle(settled);
            }
        }
        for share in &record.skipped {
            let outcome = Outcome { skipped: share.events, ..Outcome::default() };
            self.trail_of(&share.origin, record).add_share(share, outcome, written_ms);
        }
    }

    /// The events of a batch that is replayed in part count against its first shares.
    fn add_batch(
        &mut self,
        record: &Record,
        batch: &StoredBatch,
        replayed: &BTreeMap<&str, u64>,
        findings: &Findings,
    ) {
        let is_rejected = batch.rejected.is_some();
        let is_missing = findings.missing.contains(&(batch.name.clone(), batch.number));
        let mut replayed_left =
            if is_rejected { *replayed.get(&*batch.name).unwrap_or(&0) } else { 0 };
        for share in &batch.shares {
            let replayed = replayed_left.min(share.events);
            replayed_left -= replayed;
            let mut outcome = Outcome { replayed, ..Outcome::default() };
            let fate = if is_missing {
                &mut outcome.missing
            } else if is_rejected {
                &mut outcome.rejected
            } else {
                &mut outcome.published
            };
            *fate = share.events - replayed;
            self.trail_of(&share.origin, record).add_share(share, outcome, record.written_ms);
        }
    }

    /// Settles all totals of each origin whose data folder has been replaced, since nothing more
    /// can come from it.
    fn settle_abandoned(&mut self) {
        // The events of a successor have come the same way, and later.
        let mut successors = BTreeMap::<(Origin, u32), i64>::new();
        let home_of = |trail: &Trail, folder_digest| {
            (Origin { id: String::new(), ..trail.origin.clone() }, folder_digest)
        };
        for trail in self.by_origin.values().filter(|trail| trail.settled.is_some()) {
            let Some(account) = &trail.account else { continue };
            let began_ms = successors.entry(home_of(trail, account.folder_digest)).or_default();
            *began_ms = account.began_ms.max(*began_ms);
        }
        for (id, trail) in &mut self.by_origin {
            let Some(account) = &trail.account else { continue };
            let Some(&(latest, recorded_ms)) = trail.history.values().next_back() else { continue };
            let is_abandoned = if account.is_relayed {
                let successor_ms = successors.get(&home_of(trail, account.folder_digest));
                successor_ms.is_some_and(|ms| *ms > account.began_ms && *ms >= recorded_ms)
            } else {
                !self.with_present_writer.contains(id)
            };
            if is_abandoned {
                trail.settle(latest);
            }
        }
    }
}

fn add_to(sum: &mut u64, events: u64) {
    *sum = sum.saturating_add(events);
}

impl Sum {
    /// Adds one origin. Before `kept_from_ms`, its events may have been published without books.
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
        // A replay on an earlier agent makes up for events that were kept aside there.
        let made = self.replay_passed.saturating_sub(row.replayed);
        let made_up = made.min(self.missed);
        self.missed -= made_up;
        add_to(&mut row.added, made - made_up);
        // What a replay after the span has made of the span's events is not in the span.
        let unmatched = row.replayed.saturating_sub(self.replay_passed);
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
        let SourceRow { bytes_lost, repeated, rejected, .. } = row;
        let dropped = of_source(destroyed);
        for (amount, problem) in [
            (missed, format!("lost: {} did not arrive{hint}", of_source(missed))),
            (destroyed, format!("lost: {dropped}, refused or dropped by a full optional channel")),
            (bytes_lost, format!("lost: {bytes_lost} bytes of the files of {who} vanished unread")),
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
