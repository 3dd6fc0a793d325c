//! The records of one lake, and where each of its writers stands.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;

use super::record::{Book, Record, StoredBatch};
use super::report::Report;
use super::{EXPIRY_SPREAD_MS, HOUR_MS, Lake, Request, time_text};

/// A writer records at least once an hour while it runs.
const SILENT_AFTER_MS: i64 = 2 * HOUR_MS;

pub struct Journal<'a> {
    pub lake: &'a Lake,
    /// The records of the lake's writers, oldest first.
    pub records: Vec<Record>,
    /// The records of other sinks that share the place.
    pub other_records: Vec<Record>,
    pub writers: Vec<Writer>,
    invalid: Vec<String>,
}

/// One book's writer, as its latest record shows it.
pub struct Writer {
    pub book: Book,
    pub written_ms: i64,
    pub next_number: u64,
    pub complete_until_ms: Option<i64>,
    pub waits_for: Option<String>,
    pub has_stopped: bool,
    /// Whether another writer has taken its place, after its state was lost.
    pub is_replaced: bool,
    /// Whether it has begun a later book.
    pub is_continued: bool,
}

impl Writer {
    /// Returns whether the writer has ended without a last record, as a killed agent does.
    pub fn is_silent(&self, now_ms: i64) -> bool {
        self.is_open() && self.written_ms < now_ms - SILENT_AFTER_MS
    }

    /// Returns whether the writer may have published batches that it has not recorded yet.
    pub fn is_open(&self) -> bool {
        !self.has_stopped && !self.is_replaced && !self.is_continued
    }

    /// Returns whether a batch that was sealed before this time may still await its record.
    pub fn may_publish_before(&self, ms: i64) -> bool {
        self.is_open() && i128::from(self.next_number) < i128::from(ms)
    }
}

/// Returns what identifies a book.
pub fn key_of(book: &Book) -> (&str, i64) {
    (&book.writer, book.since_ms)
}

impl<'a> Journal<'a> {
    pub fn new(lake: &'a Lake) -> Self {
        Self {
            lake,
            records: Vec::new(),
            other_records: Vec::new(),
            writers: Vec::new(),
            invalid: Vec::new(),
        }
    }

    /// Adds the records that were written in this span.
    pub fn read(&mut self, span: Range<i64>) -> Result<()> {
        let mut all = std::mem::take(&mut self.records);
        all.append(&mut self.other_records);
        for record in self.lake.records.read(span)? {
            match record {
                Ok(record) => all.push(record),
                Err(error) => self.invalid.push(format!("invalid record: {error:#}")),
            }
        }
        all.sort_by(|a, b| {
            let order = |record: &Record| (record.written_ms, record.sequence);
            order(a).cmp(&order(b)).then_with(|| key_of(&a.book).cmp(&key_of(&b.book)))
        });
        all.dedup();
        // A writer stays in the lake when its sink is renamed or names its objects differently.
        let Lake { sink, layout_digest, .. } = self.lake;
        let books = all.iter().map(|record| &record.book);
        let own = books.filter(|book| book.sink == *sink || book.layout_digest == *layout_digest);
        let own: BTreeSet<_> = own.map(|book| book.writer.clone()).collect();
        (self.records, self.other_records) =
            all.into_iter().partition(|record| own.contains(&record.book.writer));
        self.writers = self.books().values().map(|records| Self::writer_of(records)).collect();
        self.find_successors();
        Ok(())
    }

    /// Returns each batch once, with its record. A restored writer may record a batch again.
    pub fn batches(&self) -> impl Iterator<Item = (&Record, &StoredBatch)> {
        let mut seen = BTreeSet::new();
        let all = self
            .records
            .iter()
            .flat_map(|record| record.batches.iter().map(move |batch| (record, batch)));
        all.filter(move |(_, batch)| seen.insert((batch.rejected.is_some(), &batch.name)))
    }

    /// Returns how many events replays have taken from each batch of rejected events.
    pub fn replayed(&self) -> BTreeMap<&str, u64> {
        let mut replayed = BTreeMap::<&str, u64>::new();
        for (name, events) in self.records.iter().flat_map(|record| &record.replayed) {
            let most = replayed.entry(name).or_default();
            *most = (*most).max(*events);
        }
        replayed
    }

    /// Returns how many events of each batch of rejected events have been replayed a second time.
    /// That happens if a writer adopts the rejected events of another, which has replayed some.
    pub fn replayed_again(&self) -> BTreeMap<&str, u64> {
        let mut by_writer = BTreeMap::<(&str, &str), u64>::new();
        for record in &self.records {
            for (name, events) in &record.replayed {
                let most = by_writer.entry((name, &record.book.writer)).or_default();
                *most = (*most).max(*events);
            }
        }
        let mut again = BTreeMap::<&str, u64>::new();
        for ((name, _), events) in by_writer {
            let sum = again.entry(name).or_default();
            *sum = sum.saturating_add(events);
        }
        for (name, once) in self.replayed() {
            again.entry(name).and_modify(|sum| *sum -= once);
        }
        again
    }

    /// Returns the time from which the journal has every record. Earlier records are outside the
    /// span, or have expired.
    pub fn whole_from_ms(&self, request: &Request) -> i64 {
        let books = self.books();
        let expired = books.values().filter_map(|records| self.last_expired_ms(records, request));
        expired.map(|ms| ms.saturating_add(1)).fold(request.span.start, i64::max)
    }

    /// Returns the time of the last record that lifecycle rules have removed from a book. They work
    /// in any order, so some of the records before that one may still be there.
    fn last_expired_ms(&self, records: &[&Record], request: &Request) -> Option<i64> {
        let gaps = records.windows(2).filter(|pair| pair[1].sequence - pair[0].sequence > 1);
        let absent = gaps.map(|pair| pair[1]).chain([records[0]]).filter_map(|it| it.previous_ms);
        let latest_ms = records[0].written_ms.saturating_add(EXPIRY_SPREAD_MS);
        absent
            .filter(|ms| *ms <= latest_ms && self.lake.may_have_expired(*ms, request.now_ms))
            .max()
    }

    /// Returns the time before which the lake may have objects that no book was kept for.
    pub fn kept_from_ms(&self) -> i64 {
        let books = self.writers.iter().map(|writer| &writer.book);
        let first_ms = books.clone().map(|book| book.since_ms).min().unwrap_or(i64::MAX);
        books.filter(|book| book.follows_gap).map(|book| book.since_ms).fold(first_ms, i64::max)
    }

    /// Reports the records that are invalid, and those that are missing from a book.
    pub fn check_records(&self, request: &Request, report: &mut Report) {
        report.problems.extend(self.invalid.iter().cloned());
        for writer in self.writers.iter().filter(|it| it.is_replaced && !it.has_stopped) {
            let Book { sink, host, .. } = &writer.book;
            report.notes.push(format!(
                "sink {sink} on {host} lost its state while it ran, so the books cannot know what \
                 its sources read after {}",
                time_text(writer.written_ms)
            ));
        }
        // An audit of an earlier time has not read a writer's latest record.
        let is_up_to_now = request.span.end > request.now_ms;
        for writer in self.writers.iter().filter(|it| is_up_to_now && it.is_silent(request.now_ms))
        {
            let Book { sink, host, .. } = &writer.book;
            report.notes.push(format!(
                "sink {sink} on {host} has not stopped cleanly, and has recorded nothing since {}",
                time_text(writer.written_ms)
            ));
        }
        for records in self.books().values() {
            let mut expected = 0;
            let last_expired_ms = self.last_expired_ms(records, request);
            let is_excused = |ms: i64| ms < request.span.start || Some(ms) <= last_expired_ms;
            for record in records {
                if record.sequence > expected && !record.previous_ms.is_some_and(is_excused) {
                    let Book { writer, host, .. } = &record.book;
                    report.problems.push(format!(
                        "missing records: {} lacks the records {expected} to {} of writer {writer} \
                         on {host}, from before {}",
                        self.lake.records.location(),
                        record.sequence - 1,
                        time_text(record.written_ms)
                    ));
                }
                expected = record.sequence.saturating_add(1);
            }
        }
    }

    /// Returns the records of each book, in their order.
    fn books(&self) -> BTreeMap<(&str, i64), Vec<&Record>> {
        let mut books = BTreeMap::<_, Vec<_>>::new();
        for record in &self.records {
            books.entry(key_of(&record.book)).or_default().push(record);
        }
        books.values_mut().for_each(|records| records.sort_by_key(|record| record.sequence));
        books
    }

    fn writer_of(records: &[&Record]) -> Writer {
        let last = records.last().expect("a book has a record");
        Writer {
            book: last.book.clone(),
            written_ms: last.written_ms,
            next_number: last.next_number,
            complete_until_ms: records.iter().filter_map(|record| record.complete_until_ms).max(),
            waits_for: last.waits_for.clone(),
            has_stopped: last.is_last,
            is_replaced: false,
            is_continued: false,
        }
    }

    fn find_successors(&mut self) {
        let books: Vec<_> = self.writers.iter().map(|writer| writer.book.clone()).collect();
        for writer in &mut self.writers {
            let own = &writer.book;
            for other in books.iter().filter(|other| other.since_ms > own.since_ms) {
                writer.is_continued |= other.writer == own.writer;
                writer.is_replaced |= other.writer != own.writer
                    && other.since_ms >= writer.written_ms
                    && other.host == own.host
                    && other.folder_digest == own.folder_digest
                    && other.layout_digest == own.layout_digest;
            }
        }
    }
}
