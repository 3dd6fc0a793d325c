//! Lets a replay read the sink's rejected events. Only the table tells whether an event would be
//! rejected again, so the server is asked when the events are listed.

use std::cell::OnceCell;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result};

use super::options::ClickHouseSink;
use super::server::Server;
use super::table::Table;
use crate::base::clock::SystemClock;
use crate::event::Batch;
use crate::format::Format;
use crate::part::Context;
use crate::sink::interface::SinkOptions;
use crate::sink::rejected::RejectedStore;
use crate::store::Setup;
use crate::telemetry::{Role, Stats};

pub struct TableRejectedStore {
    sink: ClickHouseSink,
    server: Server,
    setup: Setup,
    objects: OnceCell<Box<dyn RejectedStore>>,
}

impl TableRejectedStore {
    pub fn new(sink: &ClickHouseSink, name: &str, setup: &Setup) -> Result<Self> {
        let context = Context {
            disk: setup.disk.clone(),
            clock: Arc::new(SystemClock),
            stats: Stats::new(Role::Sink, name),
            runtime: setup.runtime.clone(),
            ports: Default::default(),
            stop: Default::default(),
            halt: setup.halt.clone(),
            once: true,
        };
        let server = Server::new(sink, &context)?;
        Ok(Self { sink: sink.clone(), server, setup: setup.clone(), objects: OnceCell::new() })
    }

    fn objects(&self) -> Result<&dyn RejectedStore> {
        if let Some(objects) = self.objects.get() {
            return Ok(&**objects);
        }
        let Self { sink, server, setup, .. } = self;
        let format = Table::load(server, &sink.table).and_then(|table| match table {
            Some(table) => table.format_for(&sink.rows),
            None => Ok(Format::of_rows(&sink.rows).unwrap_or_default()),
        });
        let format = format.with_context(|| format!("cannot use {}", sink.destination()))?;
        let objects = sink.object_sink(format, 0).rejected_store("", Path::new(""), setup)?;
        Ok(&**self.objects.get_or_init(|| objects))
    }
}

impl RejectedStore for TableRejectedStore {
    fn location(&self) -> String {
        self.sink.rejected_destination.url.clone()
    }

    fn list(&self) -> Result<Vec<String>> {
        self.objects()?.list()
    }

    fn read(&self, name: &str, out: &mut dyn Write) -> Result<()> {
        self.objects()?.read(name, out)
    }

    fn refusal(&mut self, batch: &Batch) -> Option<(String, String)> {
        self.objects.get_mut()?.refusal(batch)
    }
}
