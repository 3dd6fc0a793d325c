//! The driver of every sink that sends events on as they come. It is at-least-once: the position
//! is saved after the peer has acknowledged.
//!
//! Such a sink implements [`StreamOptions`] and its transport. Order, retries, lag, rejected events
//! and the stop are handled here.

mod driver;
mod options;
mod read_ahead;
mod rejects;
mod shelf;
mod tally;

use std::path::Path;

use anyhow::{Context as _, Result, ensure};

use super::interface::{Inlet, SinkOptions};
use super::rejected::Shelf;
use super::transport::StreamOptions;
use crate::part::{Context, Runner};
use crate::store;
use driver::Driver;
pub use options::Streaming;
use shelf::DiskShelf;

impl<T: StreamOptions> SinkOptions for T {
    fn describe(&self) -> String {
        StreamOptions::describe(self)
    }

    fn shelf(&self, name: &str, data_dir: &Path, setup: &store::Setup) -> Result<Box<dyn Shelf>> {
        Ok(Box::new(DiskShelf::new(setup.disk.clone(), data_dir, name)))
    }

    fn connect(&self, context: &Context) -> Result<()> {
        self.transport(context)?.probe()
    }

    fn open(&self, context: Context, inlet: Inlet) -> Result<Runner> {
        ensure!(
            inlet.ledger.state().intents.is_empty(),
            "it has unpublished objects from its time as an object_store sink; \
             run it as that until they are published"
        );
        let driver = Driver::new(self.transport(&context)?, self.rejected_format(), context, inlet);
        Ok(Box::new(move || driver.run().context("cannot save its state")))
    }

    fn as_stream(&self) -> Option<&dyn StreamOptions> {
        Some(self)
    }
}
