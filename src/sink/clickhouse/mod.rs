//! `clickhouse`: inserts rows into a ClickHouse table, exactly once.
//!
//! The planner of `object` seals batches, and the target in `target.rs` inserts them. Two things
//! keep a row from arriving twice:
//!
//! - Each row carries its batch's id and its own number, in two hidden columns. Before a batch is
//!   sent again, the table is asked which rows it has. That works after any length of time.
//! - Each insert has a deduplication token. That covers an earlier try which reaches the table only
//!   after the question.
//!
//! Read `target.rs` first. `table.rs` reads a table's description, `types.rs` says which values its
//! columns hold, and `schema.rs` creates the table and adds columns. `server.rs` speaks HTTP.

mod audited;
mod options;
mod rejected_store;
mod schema;
mod server;
mod table;
mod target;
mod types;
mod watch;

use std::future::pending;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use parking_lot::Mutex;

use super::interface::{Inlet, Preview, SinkOptions};
use super::ledger::{Ledger, SinkKind};
use super::object::state::CLICKHOUSE;
use super::object::{Backend, Driver, Ending};
use super::rejected::RejectedStore;
use super::stream::make_private;
use crate::audit::{Lake, RecordStore};
use crate::base::backoff::Backoff;
use crate::channel::Channel;
use crate::event::Event;
use crate::format::Format;
use crate::interceptor::RejectedKeys;
use crate::options::Interval;
use crate::part::{Context, Runner};
use crate::store::{self, Destination};
use crate::telemetry::Metric;
use audited::RecordTable;
pub use options::{ClickHouseOptions, ClickHouseSink};
use schema::TableSchema;
use server::Server;
use table::{CannotDeduplicate, Table};
use target::TableTarget;
use watch::TableWatch;

const LOADING: &str = "loading its table";
/// How long a reload waits for the server's answer.
const RELOAD_TIMEOUT: Interval = Interval::seconds(3);

impl SinkOptions for ClickHouseSink {
    fn set_rejected_keys(&mut self, keys: Arc<RejectedKeys>) {
        self.rejected_keys = Some(keys);
    }

    fn set_rejected_folder(&mut self, folder: &Path) {
        if self.rejected_destination.url.is_empty() {
            let url = folder.to_string_lossy().into_owned();
            self.rejected_destination = Destination { url, endpoint: None };
            self.rejected_folder = Some(folder.to_owned());
        }
    }

    fn describe(&self) -> String {
        format!("the ClickHouse table {}", self.destination())
    }

    /// The preview follows the config alone, since only the server knows the table.
    fn preview(&self, event: &Event<'_>, now_ms: i64) -> Result<Preview> {
        let Some(format) = Format::of_rows(&self.rows) else { return Ok(Preview::Sent) };
        Ok(match self.object_sink(format, 0).preview(event, now_ms)? {
            Preview::Object { url, written } if url.starts_with(&self.table.to_string()) => {
                Preview::Object { url: self.table.to_string(), written }
            }
            other => other,
        })
    }

    fn rejected_store(
        &self,
        name: &str,
        _: &Path,
        setup: &store::Setup,
    ) -> Result<Box<dyn RejectedStore>> {
        Ok(Box::new(rejected_store::TableRejectedStore::new(self, name, setup)?))
    }

    fn lake(&self, context: &Context) -> Option<Result<Lake>> {
        self.audit.as_ref().map(|_| self.open_lake(context))
    }

    fn kind(&self) -> SinkKind {
        CLICKHOUSE
    }

    /// Checks the table if it exists, and neither creates nor alters it.
    fn connect(&self, context: &Context) -> Result<()> {
        let check = || match Table::load(&Server::new(self, context)?, &self.table)? {
            Some(table) => self.format_for(&table).map(|_| self.warn_of_views(&table, context)),
            None => self.create_statement().map(drop),
        };
        check().with_context(|| format!("cannot use the table {}", self.destination()))?;
        if self.rejected_folder.is_some() {
            return Ok(());
        }
        let open_store =
            self.object_sink(Format::default(), 0).store_opener(context, 0, &std::env::temp_dir());
        let prepared = open_store(&self.rejected_destination).and_then(|store| store.prepare());
        prepared.with_context(|| format!("cannot use {}", self.rejected_destination))
    }

    /// A server that is down or has no such table proves nothing, so the sink will wait for it.
    fn check_for_reload(&self, context: &Context) -> Result<()> {
        let server = Server::new(&Self { timeout: RELOAD_TIMEOUT, ..self.clone() }, context)?;
        let Ok(Some(table)) = Table::load(&server, &self.table) else { return Ok(()) };
        let format = self.format_for(&table);
        format.map(drop).with_context(|| format!("cannot use the table {}", self.destination()))
    }

    fn open(&self, context: Context, inlet: Inlet) -> Result<Runner> {
        let sink = self.clone();
        let server = Server::new(self, &context)?;
        if let Some(folder) = &self.rejected_folder {
            let created = context.disk.create_durable_folders(folder);
            created.with_context(|| format!("cannot create {folder:?}"))?;
            make_private(folder);
        }
        inlet.ledger.declare_buffers(&[]);
        if self.audit.is_some() {
            inlet.channel.keep_totals();
        }
        Ok(Box::new(move || sink.run(&server, &context, inlet)))
    }
}

impl ClickHouseSink {
    fn run(&self, server: &Server, context: &Context, inlet: Inlet) -> Result<()> {
        let Inlet { channel, ledger, scratch_folder } = inlet;
        let writer_id = ledger.state().writer_id;
        let ledger = Arc::new(Mutex::new(ledger));
        let mut driver = Driver::start(Vec::new(), &ledger, channel.clone(), context.clone())?;
        // Only a table that is unfit at the start ends the agent. Later, events wait for the remedy.
        let mut prepared = match self.prepare_table(server) {
            Err(error) if error.is::<CannotDeduplicate>() => {
                return Err(error.context(format!("cannot use the table {}", self.destination())));
            }
            prepared => prepared,
        };
        while let Some((table, format)) =
            self.wait_for_table(prepared, server, context, &channel, &ledger)
        {
            self.warn_of_views(&table, context);
            let watch = Arc::new(TableWatch::new(server.clone(), self.table.clone(), table));
            let backend = self.backend(&watch, &format, context, writer_id);
            let sink = self.object_sink(format, writer_id);
            let mut parts = sink.assemble_with(
                backend,
                ledger.clone(),
                channel.clone(),
                context.clock.clone(),
                context.stats.clone(),
                sink.store_opener(context, writer_id, &scratch_folder),
            )?;
            if context.once {
                parts.planner.expect_end();
            }
            let ending = driver.run(parts, || watch.has_changed());
            if ending.context("cannot save its state")? == Ending::Stopped {
                break;
            }
            tracing::info!(
                "{}: {} has changed, and further rows follow it",
                context.stats,
                self.table
            );
            prepared = self.prepare_table(server);
        }
        Ok(())
    }

    fn backend(
        &self,
        watch: &Arc<TableWatch>,
        format: &Format,
        context: &Context,
        writer_id: u64,
    ) -> Backend {
        let schema =
            TableSchema { watch: watch.clone(), sink: self.clone(), format: format.clone() };
        let records = RecordTable::new(watch.server.clone(), self);
        let watch = watch.clone();
        let sink = self.clone();
        let format = format.clone();
        let stats = context.stats.clone();
        Backend {
            target: Some(Box::new(move |objects| {
                Box::new(TableTarget { sink, format, watch, objects, stats, writer_id })
            })),
            schema_store: Some(Box::new(schema)),
            records: self.audit.as_ref().map(|_| Box::new(records) as Box<dyn RecordStore>),
        }
    }

    /// Tries until the table can be written. Returns `None` if the sink is to end first.
    fn wait_for_table(
        &self,
        mut prepared: Result<(Table, Format)>,
        server: &Server,
        context: &Context,
        channel: &Channel,
        ledger: &Mutex<Ledger>,
    ) -> Option<(Table, Format)> {
        let stats = &context.stats;
        let mut backoff = Backoff::default();
        while let Err(error) = prepared {
            let is_stopping = context.stop.is_cancelled();
            let left = ledger.lock().state().undelivered(channel.progress().synced);
            stats.set(Metric::SinkLagEvents, left);
            let table = self.destination();
            stats.fail(LOADING, format!("cannot use the table {table}: {error:#}; trying again"));
            if is_stopping && left == 0 {
                return None;
            }
            context.wait(backoff.next_delay(), pending::<()>());
            if context.halt.is_cancelled() {
                return None;
            }
            prepared = self.prepare_table(server);
        }
        stats.recover(LOADING);
        prepared.ok()
    }

    fn warn_of_views(&self, table: &Table, context: &Context) {
        if table.has_views {
            tracing::warn!(
                "{}: {} feeds materialized views, whose own tables can miss or repeat the rows of \
                 an insert that fails",
                context.stats,
                self.table
            );
        }
    }
}
