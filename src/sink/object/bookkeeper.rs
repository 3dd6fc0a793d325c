//! Writes a sink's records for the audit. It decides what is recorded and when, and leaves it to a
//! [`RecordStore`] where the records lie. `state/books.rs` has its part of the ledger.
//!
//! A writer publishes only while its latest record is not marked as its last. So an audit can tell
//! an object whose record is on its way from an object that nobody will record.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::state::{BookEntry, DATA_FILES, Entry};
use crate::audit::{Book, Record, RecordStore, VERSION};
use crate::base::clock::Clock;
use crate::base::{checksum, host, tagged};
use crate::channel::totals::{Account, Origin, PERIOD_MS, Sampler, Stamp};
use crate::channel::{Channel, Header, Watermark, WatermarkReader};
use crate::event::{Batch, Fact};
use crate::sink::follow::{Follower, LedgerLoan, NextStep, RECORDING};
use crate::sink::ledger::Ledger;
use crate::sink::rejected::replayed_lines;

/// The least time between two records.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Over a long time, a writer makes at most one record in this time.
const RECORD_EVERY: Duration = Duration::from_secs(30);
/// After a quiet spell, this many records may follow one another sooner.
const BURST_RECORDS: u32 = 6;
/// Totals get a record of their own at most this often while their events wait in open objects.
const TOTALS_EVERY: Duration = Duration::from_secs(120);
/// A batch's number is the time of its sealing, unless the clock steps back by more than this.
const CLOCK_STEP_MS: i64 = 60_000;
/// A writer without news records this often, to show how far it is complete.
const IDLE_EVERY_MS: i64 = 3_600_000;

pub struct Bookkeeper {
    store: Box<dyn RecordStore>,
    book: Book,
    channel: Arc<Channel>,
    clock: Arc<dyn Clock>,
    /// This lock is held through calls to the store, and is taken before the ledger's.
    observer: Mutex<Observer>,
}

/// What the bookkeeper follows in its channel, and how much of that this run has recorded.
struct Observer {
    sampler: Sampler,
    watermarks: WatermarkReader,
    recorded_accounts: BTreeMap<String, Account>,
    recorded_replays: BTreeMap<String, u64>,
    recorded_wait: Option<String>,
    /// The time by which the records so far would have been made, at one in `RECORD_EVERY`.
    paced_until: Duration,
    may_record_at: Duration,
    /// The time from which the totals of unpublished events may get a record of their own.
    may_record_totals_at: Duration,
}

/// Why the bookkeeper looks for something to record.
#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    Routine,
    /// The sink is about to publish.
    Opening,
    /// The sink is about to end.
    Closing,
}

/// How far the sink has come at one moment.
struct Observation {
    /// The batches that are published and are not yet in their table.
    withheld: BTreeSet<u64>,
    /// Every event before this offset is in a batch that can be recorded.
    published_offset: u64,
    watermark: Watermark,
    replays: BTreeMap<String, u64>,
    now_ms: i64,
}

impl Bookkeeper {
    /// Goes on with the ledger's book, or begins one if the records have a new location.
    pub fn new(
        store: Box<dyn RecordStore>,
        sink: &str,
        layout_digest: u32,
        ledger: &mut Ledger,
        channel: Arc<Channel>,
        clock: Arc<dyn Clock>,
    ) -> io::Result<Arc<Self>> {
        let location = store.location();
        let state = ledger.objects();
        if state.books.location != location {
            // A book of which nothing is stored has had nothing published under it, so it only moves.
            let has_moved = !state.books.is_off() && state.books.has_stored_nothing();
            let follows_gap = if has_moved {
                state.books.follows_gap
            } else {
                state.books.is_off() && state.last_number > 0
            };
            let earlier = state.current.first().map(|output| &state.outputs[*output]);
            let earlier_url = earlier.map(|output| output.destination.url.clone());
            let is_new_sink = ledger.state().seen.event == 0;
            let since_ms = match channel.totals_since_ms() {
                _ if has_moved => state.books.since_ms,
                Some(counted_since_ms) if is_new_sink => counted_since_ms,
                _ => clock.wall_ms(),
            };
            let begin = BookEntry::Begin { location, since_ms, follows_gap, earlier_url };
            ledger.record(Entry::Books(begin))?;
        }
        let writer_id = ledger.state().writer_id;
        let books = &ledger.objects().books;
        let book = Book {
            writer: format!("{writer_id:016x}"),
            since_ms: books.since_ms,
            follows_gap: books.follows_gap,
            host: host::name(),
            sink: sink.to_owned(),
            layout_digest,
            folder_digest: checksum::of(ledger.folder().as_os_str().as_encoded_bytes()),
        };
        let observer = Mutex::new(Observer {
            sampler: Sampler::new(channel.clone(), writer_id),
            watermarks: channel.watermarks(),
            recorded_accounts: BTreeMap::new(),
            recorded_replays: BTreeMap::new(),
            recorded_wait: None,
            paced_until: Duration::ZERO,
            may_record_at: Duration::ZERO,
            may_record_totals_at: Duration::ZERO,
        });
        Ok(Arc::new(Self { store, book, channel, clock, observer }))
    }

    /// Returns the stamp of a frame's events. Those that no source has counted get one without an
    /// account.
    pub fn stamp_of(&self, batch: &Batch, frame: &Header) -> Stamp {
        let common = batch.common.view();
        let stamp = Stamp::of(common);
        if let Some(stamp) = stamp.as_ref().filter(|stamp| !stamp.origin.id.is_empty()) {
            return stamp.clone();
        }
        let unstamped = || Origin {
            host: common.fact(Fact::Host).unwrap_or(&self.book.host).to_owned(),
            source: common.fact(Fact::Source).unwrap_or_default().to_owned(),
            ..Origin::default()
        };
        let origin = stamp.map_or_else(unstamped, |stamp| stamp.origin);
        Stamp { origin, period_ms: frame.arrival_ms / PERIOD_MS * PERIOD_MS, ..Stamp::default() }
    }

    /// Makes sure that the store has a record which allows for further batches.
    pub fn open(&self, ledger: &LedgerLoan) -> Result<()> {
        if ledger.with(|ledger| Ok(ledger.objects().books.is_open))? {
            return Ok(());
        }
        self.record(Occasion::Opening, ledger)
    }

    /// Records all that is left, once the sink has nothing more to publish.
    pub fn close(&self, ledger: &LedgerLoan) -> Result<()> {
        self.record(Occasion::Closing, ledger)
    }

    fn record(&self, occasion: Occasion, ledger: &LedgerLoan) -> Result<()> {
        let mut observer = self.observer.lock();
        self.store_cut_record(ledger)?;
        ledger.with(|ledger| {
            let observation = self.observe(&mut observer, ledger)?;
            if self.is_due(occasion, &mut observer, &observation, ledger)? {
                self.cut(occasion, &mut observer, observation, ledger)?;
            }
            Ok(())
        })?;
        self.store_cut_record(ledger)
    }

    fn store_cut_record(&self, ledger: &LedgerLoan) -> Result<()> {
        let record = ledger.with(|ledger| {
            let record = ledger.objects().books.unstored.clone();
            // A record must have the same content at every try, also after a crash.
            if record.is_some() {
                ledger.commit_or_fail()?;
            }
            Ok(record)
        })?;
        let Some(record) = record else { return Ok(()) };
        let failed = || format!("cannot write a record to {}", self.store.location());
        self.store.put(&record).with_context(failed)?;
        ledger.with(|ledger| {
            // The bookkeeper of an earlier schema may have stored the same record meanwhile.
            if ledger.objects().books.unstored.as_ref() == Some(&record) {
                ledger.record(Entry::Books(BookEntry::Stored))?;
            }
            Ok(())
        })
    }

    fn observe(&self, observer: &mut Observer, ledger: &Ledger) -> io::Result<Observation> {
        let state = ledger.state();
        let uncommitted = state.outbox.messages(DATA_FILES)?;
        let withheld: BTreeSet<_> = uncommitted.iter().map(|(_, file)| file.number).collect();
        let published_offset = state.objects().books.least_offset_of(&withheld);
        let published_offset = published_offset.min(state.needed_offset());
        Ok(Observation {
            withheld,
            published_offset,
            watermark: observer.watermarks.at(published_offset),
            replays: self.channel.with_cursors(|cursors| replayed_lines(cursors, state.writer_id)),
            now_ms: self.clock.wall_ms(),
        })
    }

    fn is_due(
        &self,
        occasion: Occasion,
        observer: &mut Observer,
        observation: &Observation,
        ledger: &Ledger,
    ) -> io::Result<bool> {
        let Observation { withheld, published_offset, watermark, replays, now_ms } = observation;
        let books = &ledger.objects().books;
        if books.unstored.is_some() {
            return Ok(false);
        }
        match occasion {
            Occasion::Opening => return Ok(!books.is_open),
            Occasion::Routine if self.clock.elapsed() < observer.may_record_at => return Ok(false),
            Occasion::Routine => observer.sampler.refresh(*published_offset),
            Occasion::Closing => observer.sampler.refresh_and_sync(*published_offset)?,
        }
        let Some(previous_ms) = books.previous_ms else { return Ok(true) };
        let quiet_ms = now_ms.saturating_sub(previous_ms).abs();
        let has_batches = books.unrecorded.iter().any(|it| !withheld.contains(&it.batch.number));
        let has_totals = digest(&observer.sampler, replays)? != books.digest;
        let is_caught_up = *published_offset >= self.channel.progress().synced.offset;
        let now = self.clock.elapsed();
        let are_totals_due = has_totals && !is_caught_up && now >= observer.may_record_totals_at;
        if are_totals_due {
            observer.may_record_totals_at = now + TOTALS_EVERY;
        }
        let first_end_ms = books.bucket_ends.first().copied().unwrap_or(i64::MAX);
        let has_completed = watermark.at_ms.is_some_and(|at_ms| at_ms.min(*now_ms) >= first_end_ms);
        let has_new_wait = first_end_ms < *now_ms && watermark.held_by != observer.recorded_wait;
        Ok(has_batches
            || has_completed
            || has_new_wait
            || (has_totals && is_caught_up)
            || are_totals_due
            || quiet_ms >= IDLE_EVERY_MS
            || (occasion == Occasion::Closing && (books.is_open || has_totals)))
    }

    /// Fixes the content of the next record. The totals are sampled under the ledger's lock, so
    /// that they count every event of the record's batches.
    fn cut(
        &self,
        occasion: Occasion,
        observer: &mut Observer,
        observation: Observation,
        ledger: &mut Ledger,
    ) -> io::Result<()> {
        let Observation { withheld, published_offset, watermark, replays, now_ms } = observation;
        observer.sampler.refresh_and_sync(published_offset)?;
        let accounts = observer.sampler.accounts();
        let digest = digest(&observer.sampler, &replays)?;
        let is_changed = |it: &&Account| observer.recorded_accounts.get(&it.id) != Some(*it);
        let mut replayed = replays.clone();
        replayed.retain(|name, lines| observer.recorded_replays.get(name) != Some(&*lines));
        let state = ledger.objects();
        let unfinished = state.intents.keys().chain(&withheld).min().copied();
        let unsealed = (state.last_number + 1).max((now_ms - CLOCK_STEP_MS).max(0) as u64);
        let record = Box::new(Record {
            version: VERSION,
            book: self.book.clone(),
            sequence: state.books.next_sequence,
            written_ms: now_ms,
            previous_ms: state.books.previous_ms,
            is_last: occasion == Occasion::Closing && unfinished.is_none(),
            next_number: unfinished.unwrap_or(unsealed),
            complete_until_ms: watermark.at_ms.map(|at_ms| at_ms.min(now_ms)),
            waits_for: watermark.held_by.clone(),
            accounts: accounts.iter().filter(is_changed).cloned().collect(),
            replayed,
            ..Record::default()
        });
        observer.recorded_accounts =
            accounts.iter().map(|it| (it.id.clone(), it.clone())).collect();
        observer.recorded_replays = replays;
        observer.recorded_wait = watermark.held_by;
        let now = self.clock.elapsed();
        observer.paced_until = observer.paced_until.max(now) + RECORD_EVERY;
        let paced_at = observer.paced_until.saturating_sub(RECORD_EVERY * BURST_RECORDS);
        observer.may_record_at = paced_at.max(now + LOOK_EVERY);
        ledger.record(Entry::Books(BookEntry::Cut { record, withheld, digest }))
    }
}

impl Follower for Arc<Bookkeeper> {
    fn task(&self) -> &'static str {
        RECORDING
    }

    fn step(&mut self, ledger: &LedgerLoan) -> Result<NextStep> {
        self.record(Occasion::Routine, ledger)?;
        Ok(NextStep::After(LOOK_EVERY))
    }
}

fn digest(sampler: &Sampler, replays: &BTreeMap<String, u64>) -> io::Result<u32> {
    Ok(checksum::of(&tagged::encode(&(sampler.accounts(), replays))?))
}
