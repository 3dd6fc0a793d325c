//! `object_store`: rolls events into objects in time buckets, exactly once.
//!
//! `planning` places each event in a bucket, and seals batches of events as *intents* in the ledger,
//! whose part for this sink is in `state`. `publishing` takes each batch to the sink's target, and
//! ends the intent only when the target holds the batch. Markers and announcements follow from the
//! ledger's outbox, and `inference` agrees inferred columns with other writers. `driver.rs`
//! gives all this its threads, and is the file to read first.

mod announce;
mod audited;
mod bookkeeper;
mod clock_skew;
mod ddl;
mod driver;
mod inference;
mod marker_options;
mod marker_writer;
mod markers;
mod naming;
mod options;
mod planning;
mod preview;
mod publishing;
mod rejected_store;
pub mod state;
#[cfg(test)]
mod tests;
mod writers;

use std::path::Path;
use std::sync::Arc;

use anyhow::Context as _;
use parking_lot::Mutex;

use super::follow::Follower;
use super::interface::{Inlet, Preview, SinkOptions};
use super::ledger::{Ledger, SinkKind};
use super::rejected::RejectedStore;
use crate::audit::{Lake, RecordStore};
use crate::base::clock::{Clock, SystemClock};
use crate::channel::Channel;
use crate::event::Event;
use crate::format::{Engine, Format, InferredSchema, Limits};
use crate::interceptor::RejectedKeys;
use crate::part::{Context, Runner};
use crate::store;
use crate::telemetry::Stats;

use announce::ReadFormat;
pub use audited::{Audit, AuditOptions};
pub use driver::{Driver, Ending};
use inference::SchemaFiles;
pub use inference::SchemaStore;
use marker_writer::MarkerWriter;
#[cfg(all(test, feature = "iceberg"))]
pub use naming::hadoop_url;
pub use naming::{Calendar, HostWord, Template};
pub use options::{ObjectSink, ObjectSinkOptions, Roll};
use planning::{Growth, Placer, Planner};
pub use publishing::{
    Bundle, CreateOnlyObjects, Deliveries, Delivery, OpenStore, SealedBatch, Stored, Stores, Target,
};
use publishing::{Publisher, Schedule, Stash};
use rejected_store::ObjectRejectedStore;
use writers::Writers;

/// The parts that hold the sink's logic. They have no threads, so the simulation can drive them.
pub struct Parts {
    pub planner: Planner,
    pub schedule: Schedule,
    pub publisher: Arc<Publisher>,
    pub writers: Option<Arc<Writers>>,
    /// The followers that write markers, progress files, schemas and records, if the sink has any.
    pub followers: Vec<Box<dyn Follower>>,
}

/// What a sink that writes a table keeps elsewhere than in objects.
#[derive(Default)]
pub struct Backend {
    pub target: Option<MakeTarget>,
    /// Where writers agree on inferred columns, in place of `_schema/`.
    pub schema_store: Option<Box<dyn SchemaStore>>,
    /// Where the audit's records lie, in place of `_audit/`.
    pub records: Option<Box<dyn RecordStore>>,
}

/// Makes a sink's target. It is given the target that makes objects, for the rejected events.
pub type MakeTarget = Box<dyn FnOnce(CreateOnlyObjects) -> Box<dyn Target>>;

impl ObjectSink {
    pub fn store_opener(
        &self,
        context: &Context,
        writer_id: u64,
        scratch_folder: &Path,
    ) -> OpenStore {
        let setup = store_setup(context, writer_id, scratch_folder.to_owned());
        let options = self.store.clone();
        Box::new(move |destination| destination.open(&options, &setup))
    }

    /// Returns a reader of the columns that the table's writers have agreed on, if the sink infers
    /// any.
    fn stored_format_reader(&self, open_store: OpenStore) -> Option<ReadFormat> {
        self.format.inferred()?;
        let mut files = SchemaFiles::new(self, Arc::new(Stores::new(open_store)));
        Some(Box::new(move || files.agree(&InferredSchema::default())))
    }

    pub fn assemble(
        &self,
        inlet: Inlet,
        clock: Arc<dyn Clock>,
        stats: Arc<Stats>,
        open_store: OpenStore,
    ) -> anyhow::Result<Parts> {
        let ledger = Arc::new(Mutex::new(inlet.ledger));
        self.assemble_with(Backend::default(), ledger, inlet.channel, clock, stats, open_store)
    }

    /// Makes the parts for a ledger that followers or earlier parts may already use, with the ones
    /// that `backend` replaces.
    pub fn assemble_with(
        &self,
        backend: Backend,
        ledger: Arc<Mutex<Ledger>>,
        channel: Arc<Channel>,
        clock: Arc<dyn Clock>,
        stats: Arc<Stats>,
        open_store: OpenStore,
    ) -> anyhow::Result<Parts> {
        let placer = Placer::new(self, &HostWord::look_up)?;
        ledger.lock().declare_buffers(&[]);
        let has_due_markers = ledger.lock().state().outbox.count(state::MARKERS) > 0;
        let stash = Stash::new(channel.clone());
        let stores = Arc::new(Stores::new(open_store));
        let writer_id = ledger.lock().state().writer_id;
        let target = CreateOnlyObjects::new(stores.clone(), &self.format, stats.clone(), writer_id)
            .with_rejected_keys(self.rejected_keys.clone());
        let target = match backend.target {
            Some(make_target) => make_target(target),
            None => Box::new(target),
        };
        let records = backend.records.or_else(|| self.records_in(&stores));
        let bookkeeper =
            self.bookkeeper(&stats.name, records, &mut ledger.lock(), &channel, &clock)?;
        let mut publisher = Publisher::new(self, ledger, stash, stats, target)?;
        publisher.bookkeeper = bookkeeper.clone();
        let publisher = Arc::new(publisher);
        let writers = Writers::new(self, stores.clone());
        let mut planner =
            Planner::new(channel, clock.clone(), publisher.clone(), placer, self, writers.clone());
        let mut followers: Vec<Box<dyn Follower>> = Vec::new();
        if self.format.inferred().is_some() {
            let store = backend
                .schema_store
                .unwrap_or_else(|| Box::new(SchemaFiles::new(self, stores.clone())));
            let (agreements, follower) = inference::agree_through(store, &publisher.ledger.lock());
            planner.infer_columns(Growth::new(self, agreements, clock));
            followers.push(follower);
        }
        if self.success.is_some() || has_due_markers {
            followers.push(Box::new(MarkerWriter::new(&publisher, stores)));
        }
        if let Some(writers) = &writers {
            followers.push(Box::new(writers.clone()));
        }
        if let Some(bookkeeper) = bookkeeper {
            followers.push(Box::new(bookkeeper));
        }
        Ok(Parts {
            planner,
            schedule: Schedule::new(publisher.clone()),
            publisher,
            writers,
            followers,
        })
    }
}

impl SinkOptions for ObjectSink {
    fn set_rejected_keys(&mut self, keys: Arc<RejectedKeys>) {
        self.rejected_keys = Some(keys);
    }

    fn describe(&self) -> String {
        let name = self.example_name(SystemClock.wall_ms()).unwrap_or_default();
        let table = self.hive.as_ref().map(|hive| format!(", in the Hive table {}", hive.table));
        format!("objects such as {}{}", self.destination.join(&name), table.unwrap_or_default())
    }

    fn example_object(&self, at_ms: i64) -> Option<store::Destination> {
        Some(self.destination.join(&self.example_name(at_ms).ok()?))
    }

    fn ddl(&self, engine: Engine, table: Option<&str>, name: &str) -> anyhow::Result<String> {
        // DuckDB's view takes its columns from the files.
        if engine == Engine::Duckdb {
            return self.create_table(engine, table, name);
        }
        Self { format: self.stored_format()?, ..self.clone() }.create_table(engine, table, name)
    }

    fn preview(&self, event: &Event<'_>, now_ms: i64) -> anyhow::Result<Preview> {
        self.preview_event(event, now_ms)
    }

    fn row_format(&self) -> Option<(Format, Limits)> {
        self.format.has_rows().then(|| (self.format.clone(), self.inference_limits()))
    }

    fn headers_in_names(&self) -> Vec<(&'static str, String)> {
        self.template_headers()
    }

    fn rejected_store(
        &self,
        _: &str,
        _: &Path,
        setup: &store::Setup,
    ) -> anyhow::Result<Box<dyn RejectedStore>> {
        Ok(Box::new(ObjectRejectedStore::new(self, self.placer_without_lookups()?, setup)?))
    }

    fn lake(&self, context: &Context) -> Option<anyhow::Result<Lake>> {
        self.lake_in(&context.stats.name, self.reading_opener(context)).map(Ok)
    }

    fn marker_destination(&self) -> Option<&store::Destination> {
        Some(&self.destination)
    }

    fn kind(&self) -> SinkKind {
        state::OBJECT_STORE
    }

    fn connect(&self, context: &Context) -> anyhow::Result<()> {
        let setup = store_setup(context, fastrand::u64(..), std::env::temp_dir());
        let store = self.destination.open(&self.store, &setup)?;
        store.prepare()?;
        store.stage("probe", 0)?;
        let format = self.format_in_store(setup)?;
        self.hive.iter().try_for_each(|hive| hive.probe(&format))?;
        self.webhook.iter().try_for_each(|webhook| webhook.probe(context))
    }

    fn open(&self, context: Context, inlet: Inlet) -> anyhow::Result<Runner> {
        // A serializer that refuses its properties must keep the sink from starting.
        if let Some(serializer) = self.format.serializer() {
            serializer.screen([])?;
        }

        let writer_id = inlet.ledger.state().writer_id;
        let opener = || self.store_opener(&context, writer_id, &inlet.scratch_folder);
        let open_store = opener();
        let registrar = self
            .hive
            .as_ref()
            .map(|hive| hive.follower(context.stats.clone(), self.stored_format_reader(opener())));
        let channel = inlet.channel.clone();
        let mut parts =
            self.assemble(inlet, context.clock.clone(), context.stats.clone(), open_store)?;
        if context.once {
            parts.planner.expect_end();
        }
        let mut followers = std::mem::take(&mut parts.followers);
        followers.extend(registrar);
        if let Some(webhook) = &self.webhook {
            followers.push(webhook.follower(&context)?);
        }
        Ok(Box::new(move || {
            let mut driver = Driver::start(followers, &parts.publisher.ledger, channel, context)?;
            driver.run(parts, || false).map(drop).context("cannot save its state")
        }))
    }
}

pub fn store_setup(
    context: &Context,
    writer_id: u64,
    scratch_folder: std::path::PathBuf,
) -> store::Setup {
    store::Setup {
        disk: context.disk.clone(),
        runtime: context.runtime.clone(),
        halt: context.halt.clone(),
        writer_id,
        scratch_folder,
    }
}
