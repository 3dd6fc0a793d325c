//! Sends bundles of sealed batches to the sink's target, and records the results in the ledger.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::stash::Stash;
use super::target::{Bundle, Delivery, SealedBatch, Stored, Target};
use crate::audit::{Partition, Share, StoredBatch};
use crate::base::host;
use crate::channel::Reader;
use crate::channel::totals::Origin;
use crate::format::Format;
use crate::sink::follow::{LedgerLoan, RECORDING};
use crate::sink::ledger::Ledger;
use crate::sink::object::announce::Rules;
use crate::sink::object::bookkeeper::Bookkeeper;
use crate::sink::object::options::ObjectSink;
use crate::sink::object::state::{
    BookEntry, DATA_FILES, DataFile, Entry, Intent, Output, Unrecorded,
};
use crate::sink::rejected::RejectedFormat;
use crate::store::{Destination, Fingerprint};
use crate::telemetry::{Metric, RejectedObject, RejectedTally, Stats, Timing};

/// What the schedule must do next about an intent that has been tried.
pub enum Outcome {
    /// The intent is finished.
    Published,
    /// The intent is to be tried again at once, under this number.
    Redirected(u64),
    /// The intent is to be tried again after a pause. The text is for the sink's status.
    Failed(String),
}

/// The part of a sink that its planner and its workers share.
pub struct Publisher {
    pub ledger: Arc<Mutex<Ledger>>,
    pub stats: Arc<Stats>,
    pub writer_id: u64,
    pub stash: Stash,
    pub announcing: Rules,
    pub bookkeeper: Option<Arc<Bookkeeper>>,
    pub(super) target: Box<dyn Target>,
    /// The ledger's index of the running config's output for accepted events.
    pub accepted: usize,
    /// The ledger's index of the running config's output for rejected events.
    rejected: usize,
}

impl Publisher {
    pub fn new(
        options: &ObjectSink,
        shared_ledger: Arc<Mutex<Ledger>>,
        stash: Stash,
        stats: Arc<Stats>,
        target: Box<dyn Target>,
    ) -> io::Result<Self> {
        let mut ledger = shared_ledger.lock();
        let mut output = |destination: &Destination, format: &Format| {
            let schema = ledger.schema_version(serde_json::to_string(format)?)?;
            ledger.output_index(Output { destination: destination.clone(), schema })
        };
        let accepted = output(&options.destination, &options.format)?;
        let rejected = output(&options.rejected_destination, &Format::default())?;
        ledger.record(Entry::Current { outputs: vec![accepted, rejected] })?;
        ledger.forget_unused_schemas()?;
        let writer_id = ledger.state().writer_id;
        let marker_name = options.success.as_ref().map(|success| &*success.name);
        let announcing = Rules::new(options.hive.as_ref(), options.webhook.is_some(), marker_name);
        announcing.start(&mut ledger, &stats)?;
        start_unreplayed(options, &ledger, &stats);
        drop(ledger);
        Ok(Self {
            ledger: shared_ledger,
            stats,
            writer_id,
            stash,
            announcing,
            bookkeeper: None,
            target,
            accepted,
            rejected,
        })
    }

    /// Returns the index of the output that the running config has for the intent's events.
    pub fn output_for(&self, intent: &Intent) -> usize {
        if intent.bucket.rejected.is_some() { self.rejected } else { self.accepted }
    }

    /// Tries each of the intents once. They must share an output. An error means that writing the
    /// ledger failed, and is final.
    pub fn publish(&self, numbers: &[u64], reader: &mut Reader) -> io::Result<Vec<(u64, Outcome)>> {
        let began = Instant::now();
        let bundle = self.load(numbers);
        let mut deliveries = match self.open_books() {
            Ok(()) => self.target.send(&bundle, reader)?,
            Err(error) => {
                let failed = |number: &u64| (*number, Delivery::Failed(format!("{error:#}")));
                numbers.iter().map(failed).collect()
            }
        };
        // Rows serve only one try, so that a target that is down costs no more than the log.
        for number in numbers {
            self.stash.take(*number);
        }

        let mut ledger = self.ledger.lock();
        let mut outcomes = Vec::new();
        for batch in &bundle.batches {
            let delivery = deliveries.remove(&batch.number).expect("each batch has a delivery");
            let outcome = match delivery {
                Delivery::Stored(stored) => {
                    self.finish(&bundle, batch, Some(stored), &mut ledger)?
                }
                Delivery::Empty => self.finish(&bundle, batch, None, &mut ledger)?,
                Delivery::NumberTaken => {
                    // A random step keeps two writers from choosing the same number again.
                    let new_number = ledger.objects().last_number + fastrand::u64(1..1000);
                    self.redirect(&bundle, batch, new_number, &mut ledger)?
                }
                Delivery::Withdrawn => {
                    assert!(
                        bundle.moved_to.is_some(),
                        "a batch is withdrawn only from an old destination"
                    );
                    self.redirect(&bundle, batch, batch.number, &mut ledger)?
                }
                Delivery::MovedAlong(fingerprint) => {
                    self.follow_move(&bundle, batch, fingerprint, &mut ledger)?
                }
                Delivery::Failed(cause) => Outcome::Failed(describe_failure(&bundle, &cause)),
            };
            outcomes.push((batch.number, outcome));
        }
        self.stats.with_unreplayed(|unreplayed| {
            unreplayed.building.retain(|number, _| !numbers.contains(number));
        });
        self.stats.save_unreplayed();
        ledger.commit()?;
        if outcomes.iter().all(|(_, outcome)| matches!(outcome, Outcome::Published)) {
            self.stats.observe(Timing::Publish, began.elapsed());
        }
        Ok(outcomes)
    }

    fn open_books(&self) -> anyhow::Result<()> {
        self.bookkeeper.iter().try_for_each(|books| books.open(&LedgerLoan::new(&self.ledger)))
    }

    /// Writes the sink's last record, if it keeps books. Call this once its followers have ended.
    pub fn close_books(&self) {
        let Some(bookkeeper) = &self.bookkeeper else { return };
        match bookkeeper.close(&LedgerLoan::new(&self.ledger)) {
            Ok(()) => self.stats.recover(RECORDING),
            Err(error) => {
                self.stats.fail(RECORDING, format!("{error:#}; the next run tries again"))
            }
        }
    }

    /// Copies the intents out of the ledger, so that the target works without holding its lock.
    fn load(&self, numbers: &[u64]) -> Bundle<'_> {
        let ledger = self.ledger.lock();
        let state = ledger.objects();
        let mut batches = Vec::new();
        for &number in numbers {
            let intent = state.intents.get(&number).expect("a scheduled intent is unfinished");
            batches.push(SealedBatch { number, intent: intent.clone() });
        }
        let first = &batches.first().expect("a bundle has a batch").intent;
        let is_alike = |batch: &SealedBatch| batch.intent.output == first.output;
        assert!(batches.iter().all(is_alike), "a bundle has one output");
        let output = &state.outputs[first.output];
        let configured = &state.outputs[self.output_for(first)].destination;
        Bundle {
            destination: output.destination.clone(),
            schema: state.schema(output.schema).clone(),
            moved_to: (output.destination != *configured).then(|| configured.clone()),
            batches,
            stash: &self.stash,
            ledger: &self.ledger,
        }
    }

    /// Ends an intent. The steps that follow publishing are posted in the same commit.
    fn finish(
        &self,
        bundle: &Bundle<'_>,
        batch: &SealedBatch,
        stored: Option<Stored>,
        ledger: &mut Ledger,
    ) -> io::Result<Outcome> {
        let SealedBatch { number, intent } = batch;
        self.announcing.note_published(&intent.bucket, &bundle.destination, ledger, &self.stats)?;
        let mut partition = None;
        if let Some(stored) = &stored
            && let Some(file) = ledger.objects().data_file(*number, stored.fingerprint).cloned()
        {
            ledger.post(DATA_FILES, &file, file.summary.rows)?;
            partition =
                Some(Partition { spec_id: file.summary.spec_id, values: file.summary.partition });
            self.stats.set(Metric::SinkUncommittedRows, ledger.state().outbox.events());
        }
        if let Some(object) = rejected_object(*number, intent) {
            let events = stored.as_ref().map_or(0, |stored| stored.events);
            let location = &bundle.destination.url;
            self.stats.with_unreplayed(|all| all.store_object(object, events, location));
        }
        ledger.record(Entry::Done { number: *number })?;
        if let Some(stored) = stored {
            if self.bookkeeper.is_some() {
                let mut unrecorded = Box::new(unrecorded(bundle, batch, &stored));
                unrecorded.batch.partition = partition;
                ledger.record(Entry::Books(BookEntry::Published(unrecorded)))?;
            }
            self.count(intent, stored);
        }
        Ok(Outcome::Published)
    }

    /// Starts an intent over at the running config's destination. The intent keeps its schema.
    fn redirect(
        &self,
        bundle: &Bundle<'_>,
        batch: &SealedBatch,
        new_number: u64,
        ledger: &mut Ledger,
    ) -> io::Result<Outcome> {
        let destination =
            ledger.objects().outputs[self.output_for(&batch.intent)].destination.clone();
        let output = ledger.output_index(Output { destination, schema: bundle.schema.version })?;
        ledger.record(Entry::Redirect { number: batch.number, new_number, output })?;
        Ok(Outcome::Redirected(new_number))
    }

    /// Moves an intent and one attempt to the running config's destination, where the next try
    /// finds that attempt's object.
    fn follow_move(
        &self,
        bundle: &Bundle<'_>,
        batch: &SealedBatch,
        fingerprint: Fingerprint,
        ledger: &mut Ledger,
    ) -> io::Result<Outcome> {
        let number = batch.number;
        let file = ledger.objects().data_file(number, fingerprint).cloned();
        let outcome = self.redirect(bundle, batch, number, ledger)?;
        if let (Some(file), Some(destination)) = (file, bundle.moved_to.clone()) {
            ledger.record(Entry::Describe(DataFile { destination, ..file }.into()))?;
        }
        ledger.record(Entry::Attempt { number, fingerprint })?;
        Ok(outcome)
    }

    fn count(&self, intent: &Intent, Stored { events, fingerprint, url }: Stored) {
        let stats = &self.stats;
        stats.add(Metric::SinkEvents, events);
        stats.add(Metric::SinkObjects, 1);
        stats.add(Metric::SinkBytes, fingerprint.len);
        if let Some(reason) = &intent.bucket.rejected {
            stats.reject(reason, events);
            tracing::warn!(
                events,
                url,
                reason,
                "{stats}: {events} rejected events ({reason}) are in {url:?}"
            );
        } else {
            tracing::debug!(events, url, "{stats}: published {events} events as {url:?}");
            stats.note_object(url, events, fingerprint.len);
        }
    }
}

/// Describes a published batch for the audit.
fn unrecorded(bundle: &Bundle<'_>, sealed: &SealedBatch, stored: &Stored) -> Unrecorded {
    let SealedBatch { number, intent } = sealed;
    let mut shares = intent.shares.clone().into_list();
    if shares.is_empty() {
        // The batch was sealed before the sink kept books.
        let origin = Origin { host: host::name(), ..Origin::default() };
        let period_ms = intent.first_arrival_ms;
        shares.push(Share { origin, period_ms, events: intent.events, ..Share::default() });
    }
    // Damage to the channel may have destroyed events since the batch was sealed. Their origin is
    // unknown, so they are subtracted from the first shares.
    let mut destroyed = intent.events - stored.events;
    for share in &mut shares {
        let taken = destroyed.min(share.events);
        share.events -= taken;
        destroyed -= taken;
    }
    let batch = StoredBatch {
        name: intent.bucket.name(*number),
        number: *number,
        size: stored.fingerprint.len,
        crc32c: stored.fingerprint.crc,
        events: stored.events,
        shares,
        rejected: intent.bucket.rejected.clone(),
        bucket_ends_ms: intent.bucket_ends_ms,
        rejected_by_bucket: intent.rejected_by_bucket.clone(),
        elsewhere: bundle.moved_to.as_ref().map(|_| bundle.destination.url.clone()),
        ..StoredBatch::default()
    };
    Unrecorded { batch, offset: intent.extents.iter().next().map_or(0, |extent| extent.frame) }
}

fn rejected_object(number: u64, intent: &Intent) -> Option<RejectedObject<'_>> {
    let reason = intent.bucket.rejected.as_deref()?;
    Some(RejectedObject { number, reason, events: intent.events })
}

/// Starts the count of unstored rejected events with those that are sealed. The planner adds the
/// others as it places them again.
fn start_unreplayed(options: &ObjectSink, ledger: &Ledger, stats: &Stats) {
    stats.with_unreplayed(|unreplayed| {
        unreplayed.location.clone_from(&options.rejected_destination.url);
        unreplayed.is_text = options.rejected_format == RejectedFormat::Text;
        unreplayed.unstored = RejectedTally::default();
        for (number, intent) in &ledger.objects().intents {
            if let Some(object) = rejected_object(*number, intent) {
                unreplayed.add_sealed(object);
            }
        }
    });
}

fn describe_failure(Bundle { destination, moved_to, .. }: &Bundle<'_>, cause: &str) -> String {
    if moved_to.is_some() {
        format!(
            "an object may have reached the earlier destination {destination}, which now fails: \
             {cause}; restore it, or stop the agent and run `spoolway channel settle`"
        )
    } else {
        format!("cannot publish to {destination}: {cause}; trying again")
    }
}
