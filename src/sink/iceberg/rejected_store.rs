//! Lets a replay read the sink's rejected events. Their folder depends on the table, so the catalog
//! is asked when they are first wanted.

use std::cell::OnceCell;
use std::io::Write;
use std::path::Path;

use anyhow::{Context as _, Result};

use super::options::IcebergSink;
use super::table::NO_TABLE;
use crate::event::Batch;
use crate::part::Context;
use crate::sink::interface::SinkOptions;
use crate::sink::rejected::RejectedStore;
use crate::store::Setup;
use crate::telemetry::{Role, Stats};

pub struct TableRejectedStore {
    sink: IcebergSink,
    name: String,
    setup: Setup,
    found: OnceCell<Box<dyn RejectedStore>>,
}

impl TableRejectedStore {
    pub fn new(sink: &IcebergSink, name: &str, setup: &Setup) -> Self {
        let sink = sink.clone();
        let name = name.to_owned();
        let setup = setup.clone();
        Self { sink, name, setup, found: OnceCell::new() }
    }

    fn found(&self) -> Result<&dyn RejectedStore> {
        if let Some(found) = self.found.get() {
            return Ok(&**found);
        }
        let Self { sink, name, setup, .. } = self;
        let context = Context {
            disk: setup.disk.clone(),
            clock: std::sync::Arc::new(crate::base::clock::SystemClock),
            stats: Stats::new(Role::Sink, name),
            runtime: setup.runtime.clone(),
            ports: Default::default(),
            stop: Default::default(),
            halt: setup.halt.clone(),
            once: true,
        };
        let (mut catalog, storage) = sink.clients(&context)?;
        let table = sink.load_as_prepared(&mut catalog)?.context(NO_TABLE)?;
        let mut objects = sink.object_sink(&table, &storage, 0)?;
        objects.store = storage.options_for(&objects.rejected_destination.url);
        let rejected_store = objects.rejected_store(name, Path::new(""), setup)?;
        Ok(&**self.found.get_or_init(|| rejected_store))
    }
}

impl RejectedStore for TableRejectedStore {
    fn location(&self) -> String {
        let unknown = || format!("the folder of {}", self.sink.table);
        self.found.get().map_or_else(unknown, |found| found.location())
    }

    fn list(&self) -> Result<Vec<String>> {
        self.found()?.list()
    }

    fn read(&self, name: &str, out: &mut dyn Write) -> Result<()> {
        self.found()?.read(name, out)
    }

    fn refusal(&mut self, batch: &Batch) -> Option<(String, String)> {
        self.found.get_mut()?.refusal(batch)
    }
}
