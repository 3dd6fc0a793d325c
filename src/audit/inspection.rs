//! Compares the recorded batches with what their target holds. A [`Contents`] looks, and the
//! [`Inspection`] judges what it has seen, by the same rules for every target.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::buckets::bucket_rows;
use super::journal::Journal;
use super::record::StoredBatch;
use super::report::{ObjectCounts, Report};
use super::{EXPIRY_SPREAD_MS, HOUR_MS, Request, events_text, time_text};

/// A batch's record is taken to be on its way for this long.
const RECORDED_WITHIN_MS: i64 = 15 * 60_000;
/// A batch's number may be this far ahead of the clock.
const NUMBER_LEAD_MS: i64 = 60_000;

/// The place that holds a lake's batches. Every call may block.
pub trait Contents {
    /// Looks for each of the inspection's batches, and for batches that no record names.
    fn inspect(&self, inspection: &mut Inspection<'_>) -> Result<()>;
}

/// What the inspections of all lakes tell the balance.
#[derive(Default)]
pub struct Findings {
    /// The batches whose events are gone, by their name and number.
    pub missing: BTreeSet<(String, u64)>,
    /// The number of the oldest batch whose record is on its way.
    pub oldest_being_recorded: Option<u64>,
    pub has_unrecorded: bool,
}

/// A batch of the audited span.
#[derive(Clone, Copy)]
pub struct Recorded<'a> {
    pub batch: &'a StoredBatch,
    pub written_ms: i64,
}

/// Why no record names a batch that a writer of the lake may have made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unrecorded {
    /// The batch belongs to another time than the audit's.
    OutsideSpan,
    BeforeTheBooks,
    BeingRecorded,
    /// The batch ought to have a record.
    Unexplained,
}

pub struct Inspection<'a> {
    journal: &'a Journal<'a>,
    request: &'a Request,
    findings: &'a mut Findings,
    report: &'a mut Report,
    batches: Vec<Recorded<'a>>,
    whole_from_ms: i64,
    kept_from_ms: i64,
    /// The batches that are not there, each with its URL.
    absent: Vec<(Recorded<'a>, String)>,
    oldest_found_ms: i64,
    /// The folders that have a marker, or `None` if the sink writes no markers.
    pub marked_folders: Option<BTreeSet<String>>,
}

impl<'a> Inspection<'a> {
    pub(super) fn new(
        journal: &'a Journal<'a>,
        request: &'a Request,
        findings: &'a mut Findings,
        report: &'a mut Report,
    ) -> Self {
        let mut batches = Vec::new();
        for (record, batch) in journal.batches() {
            // A batch also belongs to the span in which its events were read.
            let mut times = batch.shares.iter().map(|share| share.period_ms);
            let is_in_span = request.span.contains(&record.written_ms)
                || times.any(|ms| request.span.contains(&ms));
            let mut hosts = batch.shares.iter().map(|share| &share.origin.host);
            if is_in_span && hosts.any(|host| request.is_for_host(host)) {
                report.objects.recorded += 1;
                report.objects.bytes = report.objects.bytes.saturating_add(batch.size);
                batches.push(Recorded { batch, written_ms: record.written_ms });
            }
        }
        Self {
            journal,
            request,
            findings,
            report,
            batches,
            whole_from_ms: journal.whole_from_ms(request),
            kept_from_ms: journal.kept_from_ms(),
            absent: Vec::new(),
            oldest_found_ms: i64::MAX,
            marked_folders: None,
        }
    }

    /// Returns the batches that must be there.
    pub fn batches(&self) -> Vec<Recorded<'a>> {
        self.batches.iter().filter(|recorded| !recorded.batch.is_abandoned).copied().collect()
    }

    /// Returns every batch that a record names, also for other times, hosts and sinks.
    pub fn known_batches(&self) -> impl Iterator<Item = &'a StoredBatch> + use<'a> {
        let Journal { records, other_records, .. } = self.journal;
        records.iter().chain(other_records).flat_map(|record| &record.batches)
    }

    /// Returns whether the audit is of all time, and so must look everywhere.
    pub fn is_of_all_time(&self) -> bool {
        self.request.span == Request::ALL_TIME
    }

    pub fn is_deep(&self) -> bool {
        self.request.is_deep
    }

    /// Returns whether a writer is known to have published before it kept books.
    pub fn follows_gap(&self) -> bool {
        self.journal.writers.iter().any(|writer| writer.book.follows_gap)
    }

    pub fn counts(&mut self) -> &mut ObjectCounts {
        &mut self.report.objects
    }

    pub fn add_problem(&mut self, problem: String) {
        self.report.problems.push(problem);
    }

    pub fn add_note(&mut self, note: String) {
        self.report.notes.push(note);
    }

    pub fn note_found(&mut self, recorded: Recorded<'a>) {
        self.report.objects.found += 1;
        if recorded.batch.rejected.is_none() {
            self.oldest_found_ms = self.oldest_found_ms.min(recorded.written_ms);
        }
    }

    /// Notes that a batch is not there. Whether that is a loss is decided at the end.
    pub fn note_absent(&mut self, recorded: Recorded<'a>, url: String) {
        self.absent.push((recorded, url));
    }

    /// Returns whether lifecycle rules may have removed the batch.
    pub fn may_have_expired(&self, recorded: Recorded<'_>) -> bool {
        let number = i64::try_from(recorded.batch.number).unwrap_or(i64::MAX);
        self.journal.lake.may_have_expired(number.min(recorded.written_ms), self.request.now_ms)
    }

    /// Explains a batch with this number that no record names.
    pub fn explain(&self, number: u64) -> Unrecorded {
        let sealed_ms = i64::try_from(number).unwrap_or(i64::MAX - 1);
        let now_ms = self.request.now_ms;
        let is_after_start =
            self.whole_from_ms == 0 || sealed_ms - NUMBER_LEAD_MS >= self.whole_from_ms;
        if !is_after_start || sealed_ms >= self.request.span.end {
            return Unrecorded::OutsideSpan;
        }
        if sealed_ms < self.kept_from_ms {
            return Unrecorded::BeforeTheBooks;
        }
        let mut open = self.journal.writers.iter().filter(|writer| writer.is_open());
        let is_expected = open.any(|writer| {
            writer.next_number <= number
                && sealed_ms <= now_ms + HOUR_MS
                && sealed_ms.max(writer.written_ms) > now_ms - RECORDED_WITHIN_MS
        });
        if is_expected { Unrecorded::BeingRecorded } else { Unrecorded::Unexplained }
    }

    /// Counts or reports a batch of ours that no record names.
    pub fn note_unrecorded(&mut self, number: u64, url: &str) {
        match self.explain(number) {
            Unrecorded::OutsideSpan => {}
            Unrecorded::BeforeTheBooks => self.report.objects.before_the_books += 1,
            Unrecorded::BeingRecorded => {
                self.report.objects.being_recorded += 1;
                let oldest = self.findings.oldest_being_recorded.get_or_insert(number);
                *oldest = number.min(*oldest);
            }
            Unrecorded::Unexplained => {
                self.findings.has_unrecorded = true;
                self.add_problem(format!(
                    "unrecorded: {url} is in no record; if its writer was killed, run it again"
                ));
            }
        }
    }

    /// Judges the absent batches, and adds the lake's buckets to the report.
    pub(super) fn finish(mut self) {
        let replayed = self.journal.replayed();
        let mut elsewhere = BTreeMap::<&str, u64>::new();
        let mut expired = BTreeSet::new();
        for (recorded, url) in std::mem::take(&mut self.absent) {
            let Recorded { batch, written_ms } = recorded;
            let is_among_oldest =
                written_ms <= self.oldest_found_ms.saturating_add(EXPIRY_SPREAD_MS);
            let events_left = match batch.rejected {
                Some(_) => batch.events.saturating_sub(*replayed.get(&*batch.name).unwrap_or(&0)),
                None => batch.events,
            };
            if let Some(earlier_url) = &batch.elsewhere {
                *elsewhere.entry(earlier_url).or_default() += 1;
            } else if self.may_have_expired(recorded) && is_among_oldest {
                self.report.objects.expired += 1;
                expired.insert(&batch.name);
            } else if events_left > 0 {
                self.findings.missing.insert((batch.name.clone(), batch.number));
                let time = time_text(written_ms);
                let events = events_text(events_left);
                self.add_problem(format!("missing: {url}, with {events}, recorded at {time}"));
            }
        }
        for (url, objects) in elsewhere {
            self.report.notes.push(format!("{objects} objects went to {url}, and are not checked"));
        }
        for Recorded { batch, .. } in self.batches.iter().filter(|it| it.batch.is_abandoned) {
            self.findings.missing.insert((batch.name.clone(), batch.number));
            let StoredBatch { name, events, .. } = batch;
            self.report
                .problems
                .push(format!("abandoned: {name}, with {events} events, never got into its table"));
        }
        self.batches.retain(|recorded| !expired.contains(&recorded.batch.name));
        let marked = self.marked_folders.as_ref();
        let rows =
            bucket_rows(self.journal, &self.batches, marked, self.findings, self.request.now_ms);
        self.report.buckets.extend(rows);
    }
}
