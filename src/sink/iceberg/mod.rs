//! `iceberg`: appends rows to a table in a REST catalog, exactly once.
//!
//! An object sink, made to fit the table, publishes the data files and posts each to the outbox. A
//! follower then commits them. A row is in the table once, because a file is published once and a
//! batch of files is committed once.
//!
//! Before it seals files, the sink looks whether the table has changed (`watch.rs`). If so, it
//! records a new schema and places the events of its open files again. Sealed files keep the schema
//! that they were sealed with, and the commit writes them again if they do not fit.
//!
//! Read `IcebergSink::run` first, and then `commit/mod.rs`. `rest` talks to the catalog,
//! `storage.rs` reaches the store, and `schema` fits the files' columns and partitions to the table.
//! `growth.rs` adds inferred columns to it.

mod audited;
mod catalog;
mod commit;
mod growth;
mod metadata;
mod options;
mod rejected_store;
mod rest;
mod schema;
mod storage;
mod table;
mod watch;

use std::future::pending;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use parking_lot::Mutex;
use serde_json::Value as Json;

use super::interface::{Inlet, Preview, SinkOptions};
use super::ledger::{Ledger, SinkKind};
use super::object::state::ICEBERG;
use super::object::{Backend, Driver, Ending, ObjectSink, store_setup};
use super::rejected::RejectedStore;
use crate::audit::Lake;
use crate::base::backoff::Backoff;
use crate::event::Event;
use crate::format::Format;
use crate::interceptor::RejectedKeys;
use crate::options::Interval;
use crate::part::{Context, Runner};
use crate::store;
use crate::telemetry::Metric;
use commit::{Committer, Expiry, Files, TableFollower};
use growth::TableSchema;
use metadata::Metadata;
pub use options::{IcebergOptions, IcebergSink};
use rest::{CatalogOptions, RestCatalog};
use storage::Storage;
use watch::TableWatch;

const LOADING: &str = "loading its table";
/// How long a reload waits for each answer of the catalog.
const RELOAD_TIMEOUT: Interval = Interval::seconds(3);

impl SinkOptions for IcebergSink {
    fn set_rejected_keys(&mut self, keys: Arc<RejectedKeys>) {
        self.rejected_keys = Some(keys);
    }

    fn describe(&self) -> String {
        format!("the Iceberg table {} at {}", self.table, self.catalog.url)
    }

    /// The preview follows `columns` and `infer`, since only the catalog knows the table.
    fn preview(&self, event: &Event<'_>, now_ms: i64) -> Result<Preview> {
        if event.rejected.is_some() || !(self.rows.has_columns() || self.rows.infers(false)) {
            return Ok(Preview::Sent);
        }
        let Some(format) = Format::of_rows(&self.rows) else { return Ok(Preview::Sent) };
        let url = self.table.clone();
        Ok(match format.screen(event) {
            Ok(()) => {
                let limits = format.inference_limits(std::iter::empty());
                let written = format.extended_for([*event], &limits)?.preview(event, now_ms)?;
                Preview::Object { url, written }
            }
            Err(why) => {
                let url = match &self.rejected_destination {
                    Some(destination) => destination.to_string(),
                    None => url + "/_rejected",
                };
                Preview::Rejected { url, reason: why.reason.into(), detail: why.detail }
            }
        })
    }

    fn rejected_store(
        &self,
        name: &str,
        _: &Path,
        setup: &store::Setup,
    ) -> Result<Box<dyn RejectedStore>> {
        Ok(Box::new(rejected_store::TableRejectedStore::new(self, name, setup)))
    }

    fn lake(&self, context: &Context) -> Option<Result<Lake>> {
        self.audit.as_ref().map(|_| self.open_lake(context))
    }

    fn kind(&self) -> SinkKind {
        ICEBERG
    }

    /// Checks the table if it exists, and does not create it.
    fn connect(&self, context: &Context) -> Result<()> {
        let check = || {
            let (mut catalog, storage) = self.clients(context)?;
            let Some(table) = self.load_as_prepared(&mut catalog)? else {
                return self.creation.as_ref().map(drop).context(table::NO_TABLE);
            };
            schema::compare_types(&self.rows, &table)?;
            let open_store = storage.opener(store_setup(context, 0, std::env::temp_dir()));
            Files::new(storage.clone(), open_store).check_mounted(&table)?;
            self.object_sink(&table, &storage, 0)?.connect(context)
        };
        check().with_context(|| format!("cannot use the table {}", self.table))
    }

    /// A catalog that is down or has no such table proves nothing, so the sink will wait for it.
    fn check_for_reload(&self, context: &Context) -> Result<()> {
        let options = CatalogOptions { timeout: Some(RELOAD_TIMEOUT), ..self.catalog.clone() };
        let mut catalog = RestCatalog::new(&options, &self.store, context)?;
        let Ok(Some(table)) = self.load_as_prepared(&mut catalog) else { return Ok(()) };
        let format = schema::format_for(&self.rows, &self.table, &table);
        format.map(drop).with_context(|| format!("cannot use the table {}", self.table))
    }

    fn open(&self, context: Context, inlet: Inlet) -> Result<Runner> {
        let sink = self.clone();
        let (catalog, storage) = self.clients(&context)?;
        inlet.ledger.declare_buffers(&[]);
        if self.audit.is_some() {
            inlet.channel.keep_totals();
        }
        Ok(Box::new(move || sink.run(catalog, &storage, &context, inlet)))
    }
}

impl IcebergSink {
    fn run(
        &self,
        catalog: RestCatalog,
        storage: &Storage,
        context: &Context,
        inlet: Inlet,
    ) -> Result<()> {
        let Inlet { channel, ledger, scratch_folder } = inlet;
        let writer_id = ledger.state().writer_id;
        let ledger = Arc::new(Mutex::new(ledger));
        let open_store = || storage.opener(store_setup(context, writer_id, scratch_folder.clone()));
        let watch = Arc::new(Mutex::new(TableWatch {
            table: self.table.clone(),
            catalog: catalog.clone(),
            storage: storage.clone(),
            files: Files::new(storage.clone(), open_store()),
            channel: channel.clone(),
            clock: context.clock.clone(),
            written_for: Arc::default(),
            checked_offset: 0,
            outdated_offset: 0,
            ask_again_at: Duration::ZERO,
        }));
        let load = |creation| self.wait_for_table(&mut watch.lock(), creation, context, &ledger);
        let Some((mut table, mut sink)) = load(self.creation.as_ref()) else { return Ok(()) };

        let follower = TableFollower {
            committer: Committer {
                table: self.table.clone(),
                rows: self.rows.clone(),
                catalog: Box::new(catalog.clone()),
                files: Files::new(storage.clone(), open_store()),
                clock: context.clock.clone(),
                stats: context.stats.clone(),
                rejected: self.rejected_destination.clone(),
                last_vetting: None,
                watermarks: Some(channel.watermarks()),
                expiry: Expiry::new(self.expire_snapshots),
            },
            interval: self.commit_interval,
            context: context.clone(),
        };
        let mut driver =
            Driver::start(vec![Box::new(follower)], &ledger, channel.clone(), context.clone())?;
        loop {
            // Somebody who drops a table of their own is to make it anew, and not the sink.
            let may_create = self.rows.has_columns() || schema::infers(&self.rows, &table);
            let schema_store = TableSchema {
                name: self.table.clone(),
                rows: self.rows.clone(),
                catalog: Box::new(catalog.clone()),
                table,
                written_for: watch.lock().written_for.clone(),
            };
            let mut parts = sink.assemble_with(
                Backend { schema_store: Some(Box::new(schema_store)), ..Backend::default() },
                ledger.clone(),
                channel.clone(),
                context.clock.clone(),
                context.stats.clone(),
                open_store(),
            )?;
            if context.once {
                parts.planner.expect_end();
            }
            // Some of the events that are placed again were due, and must not wait a second time.
            parts.planner.flush_offset = watch.lock().outdated_offset;
            let shared = watch.clone();
            parts.planner.may_seal = Box::new(move |offset| shared.lock().may_seal(offset));
            let ending = driver.run(parts, || watch.lock().has_changed());
            if ending.context("cannot save its state")? == Ending::Stopped {
                return Ok(());
            }
            let name = &self.table;
            tracing::info!("{}: {name} has changed, and further files follow it", context.stats);
            let creation = if may_create { self.creation.as_ref() } else { None };
            let Some(changed) = load(creation) else { return Ok(()) };
            (table, sink) = changed;
        }
    }

    /// Tries until the table can be written, and returns it with the sink that writes its files.
    /// Returns `None` if the sink is to end first.
    fn wait_for_table(
        &self,
        watch: &mut TableWatch,
        creation: Option<&Json>,
        context: &Context,
        ledger: &Mutex<Ledger>,
    ) -> Option<(Metadata, ObjectSink)> {
        let writer_id = ledger.lock().state().writer_id;
        let stats = &context.stats;
        let mut backoff = Backoff::default();
        while !context.halt.is_cancelled() {
            let is_stopping = context.stop.is_cancelled();
            let end = watch.channel.progress().synced;
            let left = ledger.lock().state().undelivered(end);
            let uncommitted = ledger.lock().state().outbox.events();
            stats.set(Metric::SinkLagEvents, left.saturating_sub(uncommitted));
            stats.set(Metric::SinkUncommittedRows, uncommitted);
            let loaded = watch.follow(|catalog| self.prepare_table(catalog, creation));
            let found = loaded.and_then(|table| {
                let sink = self.object_sink(&table, &watch.storage, writer_id)?;
                Ok((table, sink))
            });
            match found {
                Ok(found) => {
                    stats.recover(LOADING);
                    return Some(found);
                }
                Err(error) => {
                    let table = &self.table;
                    stats.fail(
                        LOADING,
                        format!("cannot use the table {table}: {error:#}; trying again"),
                    );
                }
            }
            if is_stopping && left == 0 {
                break;
            }
            context.wait(backoff.next_delay(), pending::<()>());
        }
        None
    }
}

/// The commit step, its files and the growth of a schema, for the simulation.
#[cfg(test)]
pub mod parts {
    pub use super::catalog::{Catalog, Outcome, Snapshots};
    pub use super::commit::avro::read;
    pub use super::commit::layout::{entry, file, listed};
    pub use super::commit::snapshot::manifests_of;
    pub use super::commit::{Attempt, Committer, Expiry, Files};
    pub use super::growth::TableSchema;
    pub use super::metadata::Metadata;
    pub use super::storage::Storage;
}
