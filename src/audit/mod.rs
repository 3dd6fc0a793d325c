//! The audit: balances the books of a whole fleet, from the store alone.
//!
//! Sources keep running totals (`channel/totals`), and each writer puts them into *records* together
//! with the batches that it has published. `record.rs` says what a record holds, and is the file to
//! read first. A [`Lake`] says where records and batches lie. `journal` reads the records, `trails`
//! sorts them by origin, `balance` compares totals with batches, `inspection` and `objects` compare
//! batches with the store, and `buckets` tells which times are complete.
//!
//! - Totals are *settled* once the sinks have passed every event that they count. An event that is
//!   in no record counts as lost only then, and until then as on its way.
//! - An audit only reads.

mod balance;
mod buckets;
mod inspection;
mod journal;
mod objects;
mod record;
mod record_store;
mod report;
#[cfg(test)]
mod tests;
mod trail;
mod trails;

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;

pub use inspection::{Contents, Inspection, Recorded};
use journal::Journal;
pub use objects::ObjectFolders;
pub use record::{Book, Partition, Record, Share, Shares, StoredBatch, VERSION};
pub use record_store::{OpenStore, RecordFolder, RecordStore};
pub use report::{BucketRow, Report, SourceRow};

const HOUR_MS: i64 = 3_600_000;
const DAY_MS: i64 = 24 * HOUR_MS;
/// Lifecycle rules remove objects up to this long after they are due, and in any order.
const EXPIRY_SPREAD_MS: i64 = 3 * DAY_MS;
/// The number of requests to a store that an audit has under way at once.
const THREADS: usize = 8;

/// One sink's records and what they describe, with the writers of all hosts.
pub struct Lake {
    pub sink: String,
    /// See [`Book::layout_digest`].
    pub layout_digest: u32,
    /// The age from which lifecycle rules may remove objects and records. Zero means never.
    pub retention: Duration,
    pub records: Box<dyn RecordStore>,
    pub contents: Box<dyn Contents>,
}

/// What to audit.
#[derive(Clone)]
pub struct Request {
    /// The epoch milliseconds in which the events were read and the objects were published.
    pub span: Range<i64>,
    pub host: Option<String>,
    /// Whether to read every object.
    pub is_deep: bool,
    pub now_ms: i64,
}

impl Request {
    pub const ALL_TIME: Range<i64> = 0..i64::MAX;

    fn is_for_host(&self, host: &str) -> bool {
        self.host.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(host))
    }
}

impl Lake {
    /// Returns whether lifecycle rules may have removed what was made at this time.
    fn may_have_expired(&self, made_ms: i64, now_ms: i64) -> bool {
        let age = Duration::from_millis(now_ms.saturating_sub(made_ms).max(0) as u64);
        !self.retention.is_zero() && age >= self.retention
    }
}

/// Audits lakes that together should hold each event once. An error means that a store could not
/// be read, and says nothing about the books.
pub fn run(lakes: &[Lake], request: &Request) -> Result<Report> {
    let journals = read_journals(lakes, request)?;
    let mut report = Report::default();
    let mut findings = inspection::Findings::default();
    for journal in &journals {
        journal.check_records(request, &mut report);
        let mut inspection = Inspection::new(journal, request, &mut findings, &mut report);
        journal.lake.contents.inspect(&mut inspection)?;
        inspection.finish();
    }
    balance::balance(&journals, request, &findings, &mut report);
    if journals.iter().all(|journal| journal.records.is_empty()) {
        report.problems.extend(explain_no_records(lakes, request)?);
    } else if let Some(host) = &request.host
        && report.sources.is_empty()
    {
        report.problems.push(format!("no books: no record names the host {host:?}"));
    }
    if report.sources.is_empty() && report.problems.is_empty() {
        report.notes.push(
            "the books show nothing read in this time; `--from` and `--to` go by when events were \
             read, not by their own times"
                .to_owned(),
        );
    }
    Ok(report)
}

/// Returns the problem with lakes that have no record from the start of the span on. There is none
/// if a writer has recorded earlier, and has then stopped or is not yet due to record again.
fn explain_no_records(lakes: &[Lake], request: &Request) -> Result<Option<String>> {
    let places: Vec<_> = lakes.iter().map(|lake| lake.records.location()).collect();
    let places = places.join(" or ");
    let mut journals: Vec<_> = lakes.iter().map(Journal::new).collect();
    let from_ms = request.span.start.min(request.now_ms.saturating_add(DAY_MS));
    let mut end = from_ms;
    for start in [DAY_MS, 30 * DAY_MS, i64::MAX].map(|earlier| (from_ms - earlier).max(0)) {
        if start < end {
            journals.iter_mut().try_for_each(|journal| journal.read(start..end))?;
        }
        end = start;
        let writers = journals.iter().flat_map(|journal| &journal.writers);
        if let Some(last) = writers.max_by_key(|writer| writer.written_ms) {
            let since = time_text(last.written_ms);
            return Ok(last.is_silent(request.now_ms).then(|| {
                format!("no books: {places} has no record since {since}; is the agent running?")
            }));
        }
    }
    Ok(Some(format!("no books: {places} has no record of this sink")))
}

/// Reads the records of the span, and then later records for as long as those may settle something
/// that the span has left open.
fn read_journals<'a>(lakes: &'a [Lake], request: &Request) -> Result<Vec<Journal<'a>>> {
    let mut journals: Vec<_> = lakes.iter().map(Journal::new).collect();
    let Range { mut start, end } = request.span;
    for until in [0, HOUR_MS, DAY_MS, i64::MAX].map(|later| end.saturating_add(later)) {
        // A writer's clock may be ahead of this machine's.
        let last_ms = request.now_ms.saturating_add(DAY_MS);
        let span = start..if start == 0 { until } else { until.min(last_ms) };
        if !span.is_empty() {
            journals.iter_mut().try_for_each(|journal| journal.read(span.clone()))?;
        }
        start = until;
        if until >= last_ms || is_closed(&journals, request) {
            break;
        }
    }
    Ok(journals)
}

/// Returns whether later records can change nothing about the span.
fn is_closed(journals: &[Journal<'_>], request: &Request) -> bool {
    let mut draft = Report::default();
    balance::balance(journals, request, &inspection::Findings::default(), &mut draft);
    let mut writers = journals.iter().flat_map(|journal| &journal.writers).peekable();
    writers.peek().is_some()
        && writers.all(|writer| !writer.may_publish_before(request.span.end))
        && draft.sources.iter().all(|row| row.on_their_way + row.rejected == 0)
}

/// Does `work` for each item on several threads, and returns the results in the items' order.
fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let work = &work;
    std::thread::scope(|scope| {
        let chunks = items.chunks(items.len().div_ceil(THREADS).max(1));
        let threads: Vec<_> = chunks
            .map(|chunk| scope.spawn(move || chunk.iter().map(work).collect::<Result<Vec<_>>>()))
            .collect();
        let mut results = Vec::with_capacity(items.len());
        for thread in threads {
            results.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(results)
    })
}

fn time_text(ms: i64) -> String {
    let time = jiff::Timestamp::from_millisecond(ms).unwrap_or_default();
    time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

fn events_text(events: u64) -> String {
    format!("{events} event{}", if events == 1 { "" } else { "s" })
}
