//! The target that makes one object of each batch, in a store that never overwrites.
//!
//! The object's name contains the batch's number, so the store refuses a second copy. The bytes are
//! built, their fingerprint is committed to the ledger as an *attempt*, and only then are they
//! offered to the store. So a later look can tell whether the object under that name is ours.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::build::{Built, ObjectBuilder};
use super::gather::Gatherer;
use super::stores::{Connection, Stores};
use super::target::{Bundle, Deliveries, Delivery, SealedBatch, Stored, Target};
use crate::channel::Reader;
use crate::format::Format;
use crate::interceptor::RejectedKeys;
use crate::sink::object::state::{DataFile, Entry};
use crate::store::{BundleLimit, Created, Destination, Fingerprint, Found, Store};
use crate::telemetry::Stats;

pub struct CreateOnlyObjects {
    stores: Arc<Stores>,
    builder: ObjectBuilder,
    /// The running config's format.
    format: Format,
}

/// An object that is about to be offered to the store.
struct Offer<'a> {
    batch: &'a SealedBatch,
    events: u64,
    fingerprint: Fingerprint,
}

impl Target for CreateOnlyObjects {
    fn bundle_limit(&self, destination: &Destination) -> BundleLimit {
        match self.stores.connection(destination) {
            Ok(connection) => connection.store.bundle_limit(),
            // `send` will meet the same error, and report it.
            Err(_) => BundleLimit { objects: 1, bytes: 0 },
        }
    }

    fn send(&self, bundle: &Bundle<'_>, reader: &mut Reader) -> io::Result<Deliveries> {
        let mut deliveries = Deliveries::new();
        let looked = self.settle_earlier_attempts(bundle, &mut deliveries);
        let batches = bundle.batches.iter();
        let pending: Vec<_> =
            batches.filter(|batch| !deliveries.contains_key(&batch.number)).collect();
        if pending.is_empty() {
            return Ok(deliveries);
        }
        match looked.and_then(|()| self.prepare(bundle)) {
            Ok((connection, format)) => {
                deliveries.extend(self.create(
                    bundle,
                    &pending,
                    &*connection.store,
                    &format,
                    reader,
                )?);
                if deliveries.values().any(|delivery| matches!(delivery, Delivery::Failed(_))) {
                    connection.note_failure();
                }
            }
            Err(error) => {
                deliveries.extend(pending.iter().map(|batch| (batch.number, failed(&error))))
            }
        }
        Ok(deliveries)
    }

    fn hung_destination(&self, limit: Duration) -> Option<Destination> {
        self.stores.hung_destination(limit)
    }
}

impl CreateOnlyObjects {
    pub fn with_rejected_keys(mut self, keys: Option<Arc<RejectedKeys>>) -> Self {
        self.builder.rejected.keys = keys;
        self
    }

    pub fn new(stores: Arc<Stores>, format: &Format, stats: Arc<Stats>, writer_id: u64) -> Self {
        Self {
            stores,
            builder: ObjectBuilder::new(format, stats, writer_id),
            format: format.clone(),
        }
    }

    pub fn gatherer<'a>(&'a self, reader: &'a mut Reader) -> Gatherer<'a> {
        self.builder.gatherer(reader)
    }

    /// Gives a delivery to each batch that need not be created here. Stops at the first error, since
    /// each further look might take as long to fail.
    fn settle_earlier_attempts(
        &self,
        bundle: &Bundle<'_>,
        deliveries: &mut Deliveries,
    ) -> Result<()> {
        let batches = bundle.batches.iter();
        let (fresh, attempted): (Vec<_>, Vec<_>) =
            batches.partition(|batch| batch.intent.attempts.is_empty());
        // A batch that was never offered can move, even if its old destination is out of reach.
        if bundle.moved_to.is_some() {
            deliveries.extend(fresh.iter().map(|batch| (batch.number, Delivery::Withdrawn)));
        }
        for batch in attempted {
            let store = &self.stores.connection(&bundle.destination)?.store;
            let moved_to = if store.may_land_late() { None } else { bundle.moved_to.as_ref() };
            let delivery = match store.look(&name_of(batch))? {
                // An earlier attempt has landed.
                Found::Object(found) if batch.intent.attempts.contains(&found) => {
                    stored(bundle, batch, batch.intent.events, found)
                }
                // Something else has the name, so no attempt can land.
                Found::Object(_) | Found::Foreign => Delivery::NumberTaken,
                Found::Absent | Found::Unknown => match moved_to {
                    // No attempt is there, and none is still on its way. `Unknown` here means that
                    // a local store's whole folder is missing, so it was moved or deleted.
                    Some(destination) => self.look_after_move(batch, destination)?,
                    // Creating the object is safe, because the store accepts only one attempt.
                    None => continue,
                },
            };
            deliveries.insert(batch.number, delivery);
        }
        Ok(())
    }

    /// Looks whether an attempt that is not at its own destination was moved to the config's.
    fn look_after_move(&self, batch: &SealedBatch, destination: &Destination) -> Result<Delivery> {
        let look = || self.stores.connection(destination)?.store.look(&name_of(batch));
        Ok(match look().with_context(|| format!("cannot look for it in {destination}"))? {
            Found::Object(found) if batch.intent.attempts.contains(&found) => {
                Delivery::MovedAlong(found)
            }
            _ => Delivery::Withdrawn,
        })
    }

    /// Returns the bundle's store, ready for writing, and the format that it was sealed with.
    fn prepare(&self, bundle: &Bundle<'_>) -> Result<(Arc<Connection>, Format)> {
        let connection = self.stores.connection(&bundle.destination)?;
        connection.prepare()?;
        Ok((connection, self.format.revive(&bundle.schema.format)?))
    }

    /// Builds the objects, commits their attempts, and offers them to the store, in that order.
    fn create(
        &self,
        bundle: &Bundle<'_>,
        batches: &[&SealedBatch],
        store: &dyn Store,
        format: &Format,
        reader: &mut Reader,
    ) -> io::Result<Deliveries> {
        let mut deliveries = Deliveries::new();
        let mut objects = Vec::new();
        let mut gatherer = self.builder.gatherer(reader);
        for &batch in batches {
            let rows = bundle.stash.take(batch.number);
            match self.builder.build(batch, rows, store, format, &mut gatherer) {
                Ok(built) if built.events > 0 => objects.push((batch, built)),
                Ok(_) => _ = deliveries.insert(batch.number, Delivery::Empty),
                Err(error) => _ = deliveries.insert(batch.number, failed(&error)),
            }
        }

        if !commit_attempts(bundle, &mut objects)? {
            let no_room = || Delivery::Failed("no room on disk to record the attempt".to_owned());
            deliveries.extend(objects.iter().map(|(batch, _)| (batch.number, no_room())));
            return Ok(deliveries);
        }

        let mut offers = Vec::new();
        let mut named = Vec::new();
        for (batch, Built { staged, events, .. }) in objects {
            offers.push(Offer { batch, events, fingerprint: staged.fingerprint() });
            named.push((name_of(batch), staged));
        }
        let replies = store.create(named);
        assert_eq!(replies.len(), offers.len(), "a store gives one result for each object");
        for (offer, reply) in offers.iter().zip(replies) {
            let delivery = reply.and_then(|created| offer.settle(created, bundle, store));
            deliveries.insert(offer.batch.number, delivery.unwrap_or_else(|error| failed(&error)));
        }
        Ok(deliveries)
    }
}

impl Offer<'_> {
    /// Works out what the store's reply to this offer means for the batch.
    fn settle(&self, reply: Created, bundle: &Bundle<'_>, store: &dyn Store) -> Result<Delivery> {
        let Self { batch, events, fingerprint } = *self;
        let earlier_attempts = &batch.intent.attempts;
        let found = match reply {
            // This attempt has landed.
            Created::Yes => return Ok(stored(bundle, batch, events, fingerprint)),
            // No attempt of ours can be there. The object is foreign even if it has the same bytes.
            Created::Conflict if earlier_attempts.is_empty() && !store.may_land_late() => {
                return Ok(Delivery::NumberTaken);
            }
            // The name may have been taken by an attempt of ours, or by another writer.
            Created::Conflict => store.look(&name_of(batch))?,
        };
        match found {
            Found::Object(found) if found == fingerprint || earlier_attempts.contains(&found) => {
                Ok(stored(bundle, batch, events, found))
            }
            Found::Object(_) | Found::Foreign => Ok(Delivery::NumberTaken),
            Found::Absent | Found::Unknown => {
                bail!("{:?} was refused as taken, yet is not there", name_of(batch))
            }
        }
    }
}

/// Records each object's fingerprint, and its description if it is bound for a table. Returns false
/// if the disk is full, in which case no object may be offered.
fn commit_attempts(bundle: &Bundle<'_>, objects: &mut [(&SealedBatch, Built)]) -> io::Result<bool> {
    let mut ledger = bundle.ledger.lock();
    for (batch, built) in objects {
        let number = batch.number;
        let fingerprint = built.staged.fingerprint();
        let recorded = &ledger.objects().intents[&number];
        debug_assert_eq!(*recorded, batch.intent, "an intent does not change while it is tried");
        if recorded.attempts.contains(&fingerprint) {
            continue;
        }
        if let Some(summary) = built.summary.take() {
            let destination = bundle.destination.clone();
            let file = DataFile { destination, name: name_of(batch), number, fingerprint, summary };
            ledger.record(Entry::Describe(file.into()))?;
        }
        ledger.record(Entry::Attempt { number, fingerprint })?;
    }
    ledger.commit()
}

fn name_of(batch: &SealedBatch) -> String {
    batch.intent.bucket.name(batch.number)
}

fn stored(
    bundle: &Bundle<'_>,
    batch: &SealedBatch,
    events: u64,
    fingerprint: Fingerprint,
) -> Delivery {
    Delivery::Stored(Stored {
        events,
        fingerprint,
        url: bundle.destination.join(&name_of(batch)).url,
    })
}

fn failed(error: &anyhow::Error) -> Delivery {
    Delivery::Failed(format!("{error:#}"))
}
