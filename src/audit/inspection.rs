//! Compares the recorded batches with what their store or table holds. Each kind of sink has a
//! [`Contents`], which looks for the batches. It reports to an [`Inspection`], which decides by the
//! same rules for every kind whether something is a problem.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::buckets::bucket_rows;
use super::journal::Journal;
use super::record::{Book, StoredBatch};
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
    /// The batches that differ from what was written, by their name and number.
    pub changed: BTreeSet<(String, u64)>,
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

impl Recorded<'_> {
    /// Returns the time at which the batch was sealed. Its number may be ahead of the clock.
    fn sealed_ms(self) -> i64 {
        i64::try_from(self.batch.number).unwrap_or(i64::MAX).min(self.written_ms)
    }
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
    /// The names of the batches that are gone because they are old.
    expired: BTreeSet<&'a str>,
    /// How many events replays have taken from each batch of rejected events.
    replayed: BTreeMap<&'a str, u64>,
    /// The time at which the oldest batch that is still there was sealed.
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
            expired: BTreeSet::new(),
            replayed: journal.replayed(),
            oldest_found_ms: i64::MAX,
            marked_folders: None,
        }
    }

    /// Reports each batch that has the same bytes as one which an earlier data folder of the same
    /// sink has published. The sources have then read their files again.
    fn report_published_again(&mut self) {
        let mut firsts = BTreeMap::new();
        let audited: BTreeSet<_> = self.batches.iter().map(|it| &it.batch.name).collect();
        for (record, batch) in self.journal.batches().filter(|(_, it)| it.rejected.is_none()) {
            if self.findings.missing.contains(&(batch.name.clone(), batch.number)) {
                continue;
            }
            let Book { writer, host, folder_digest, .. } = &record.book;
            let origins: BTreeSet<_> = batch.shares.iter().map(|share| &share.origin.id).collect();
            let content = (host, folder_digest, batch.size, batch.crc32c);
            let (first_writer, first, first_origins) =
                firsts.entry(content).or_insert_with(|| (writer, batch, origins.clone()));
            // The balance finds the events that one origin has sent twice.
            if *first_writer != writer
                && first_origins.is_disjoint(&origins)
                && audited.contains(&batch.name)
            {
                self.report.problems.push(format!(
                    "there twice: {} has the same {} as {}, from before the data folder was replaced",
                    batch.name,
                    events_text(batch.events),
                    first.name
                ));
            }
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

    /// Returns whether the audit is of all time and all hosts, and so must account for every row.
    pub fn is_of_everything(&self) -> bool {
        self.is_of_all_time() && self.request.host.is_none()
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
            self.note_present_since(recorded.sealed_ms());
        }
    }

    /// Notes that the lake still has a batch that was sealed at this time.
    pub fn note_present_since(&mut self, sealed_ms: i64) {
        self.oldest_found_ms = self.oldest_found_ms.min(sealed_ms);
    }

    pub fn note_changed(&mut self, batch: &StoredBatch, problem: String) {
        self.findings.changed.insert((batch.name.clone(), batch.number));
        self.add_problem(problem);
    }

    /// Notes that a batch is not there. Whether it has expired or is missing is decided at the end.
    pub fn note_absent(&mut self, recorded: Recorded<'a>, url: String) {
        self.absent.push((recorded, url));
    }

    /// Notes that a batch is not there, although it must be.
    pub fn note_missing(&mut self, Recorded { batch, written_ms }: Recorded<'a>, url: String) {
        self.findings.missing.insert((batch.name.clone(), batch.number));
        let events = events_text(batch.events);
        let time = time_text(written_ms);
        self.add_problem(format!("missing: {url}, with {events}, recorded at {time}"));
    }

    /// Notes that a batch has been removed because it is old.
    pub fn note_expired(&mut self, recorded: Recorded<'a>) {
        self.report.objects.expired += 1;
        self.expired.insert(&recorded.batch.name);
    }

    /// Returns whether the batch is old enough for lifecycle rules to remove it.
    pub fn may_have_expired(&self, recorded: Recorded<'_>) -> bool {
        self.journal.lake.may_have_expired(recorded.sealed_ms(), self.request.now_ms)
    }

    /// Returns whether some absent batch counts as expired, unless an older batch is found.
    pub fn expects_expiry(&self) -> bool {
        self.absent.iter().any(|(it, _)| it.batch.rejected.is_none() && self.has_expired(*it))
    }

    /// Returns whether expiry explains why a batch is absent. If an older batch is still there, it
    /// does so only while a lifecycle rule may be about to remove that one too.
    fn has_expired(&self, recorded: Recorded<'_>) -> bool {
        let is_oldest = recorded.sealed_ms() <= self.oldest_found_ms.saturating_add(HOUR_MS);
        let due_ms = self.request.now_ms - EXPIRY_SPREAD_MS;
        let is_removal_overdue = self.journal.lake.may_have_expired(self.oldest_found_ms, due_ms);
        self.may_have_expired(recorded) && (is_oldest || !is_removal_overdue)
    }

    /// Reports the events of an absent batch of rejected events that no replay has taken.
    fn judge_rejected(&mut self, batch: &StoredBatch, url: &str) {
        let replayed = self.replayed.get(&*batch.name).copied().unwrap_or(0);
        if let left @ 1.. = batch.events.saturating_sub(replayed) {
            self.findings.missing.insert((batch.name.clone(), batch.number));
            let events = events_text(left);
            self.add_problem(format!("lost: {url} was removed with {events} not yet replayed"));
        }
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
        let mut elsewhere = BTreeMap::<&str, u64>::new();
        for (recorded, url) in std::mem::take(&mut self.absent) {
            if let Some(earlier_url) = &recorded.batch.elsewhere {
                *elsewhere.entry(earlier_url).or_default() += 1;
            } else if recorded.batch.rejected.is_some() {
                self.judge_rejected(recorded.batch, &url);
            } else if self.has_expired(recorded) {
                self.note_expired(recorded);
            } else {
                self.note_missing(recorded, url);
            }
        }
        if let objects @ 1.. = self.expired.len() {
            self.add_note(format!(
                "objects that are gone and older than `audit_retention` count as published: {objects}"
            ));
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
        self.batches.retain(|recorded| !self.expired.contains(&*recorded.batch.name));
        self.report_published_again();
        let marked = self.marked_folders.as_ref();
        let rows =
            bucket_rows(self.journal, &self.batches, marked, self.findings, self.request.now_ms);
        self.report.buckets.extend(rows);
    }
}
