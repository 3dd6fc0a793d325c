//! The driver of every sink that sends events on as they come, and of every group.
//!
//! Such a sink implements `StreamOptions` and its transport. Order, retries, lag, rejected events
//! and the stop are handled here. Read `driver.rs` first. `backlog` holds what is left to deliver,
//! `hop` sends it over links, and `plain.rs` sends it through transports.
//!
//! - A transport is at-least-once: the position is saved after the peer has acknowledged.
//! - A link is exactly-once: the ledger records which member gets events before they are sent, and
//!   the peer keeps a cursor. What a member has not acknowledged waits for that member.
//! - What a member has acknowledged is kept until it is published, as far as the channel has room.

mod backlog;
mod balancer;
mod doubt_review;
mod driver;
mod hop;
mod options;
mod plain;
mod rejected;

use std::io;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};

use super::interface::{Inlet, SinkOptions};
use super::ledger::SinkKind;
use super::rejected::RejectedStore;
use super::route::Routed;
use crate::part::{Context, Runner};
use crate::store;
pub use backlog::grants::{Grants, Range, STREAMING};
pub use backlog::unpublished::Unpublished;
pub use driver::Driver;
pub use options::Streaming;
use rejected::store::DiskRejectedStore;
pub use rejected::{folder_of as rejected_folder, make_private};

const READING: &str = "reading its channel";
const KEEPING: &str = "keeping rejected events";

/// A failure that a streaming sink has on its own machine.
pub enum Fault {
    /// The named task has failed, and will be tried again.
    Transient(&'static str, anyhow::Error),
    /// Writing the ledger failed, which ends the sink.
    Fatal(io::Error),
}

impl Fault {
    fn reading(error: io::Error) -> Self {
        Self::Transient(READING, anyhow::Error::new(error).context("cannot read its channel"))
    }

    fn keeping(error: anyhow::Error) -> Self {
        Self::Transient(KEEPING, error)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Fatal(error)
    }
}

impl<T: Routed> SinkOptions for T {
    fn describe(&self) -> String {
        Routed::describe(self)
    }

    fn rejected_store(
        &self,
        name: &str,
        data_dir: &Path,
        setup: &store::Setup,
    ) -> Result<Box<dyn RejectedStore>> {
        Ok(Box::new(DiskRejectedStore::new(setup.disk.clone(), data_dir, name)))
    }

    fn connect(&self, context: &Context) -> Result<()> {
        let mut causes = Vec::new();
        for route in self.routes(context)?.members {
            match route.transport.map_or(Ok(()), |mut transport| transport.probe()) {
                Ok(()) => {}
                Err(error) if route.name.is_empty() => return Err(error),
                Err(error) => causes.push(format!("{}: {error:#}", route.name)),
            }
        }
        ensure!(causes.is_empty(), causes.join("; "));
        Ok(())
    }

    fn open(&self, context: Context, inlet: Inlet) -> Result<Runner> {
        let driver = Driver::new(self.routes(&context)?, self.rejected_format(), context, inlet);
        Ok(Box::new(move || driver.run().context("cannot save its state")))
    }

    fn kind(&self) -> SinkKind {
        STREAMING
    }

    fn as_stream(&self) -> Option<&dyn Routed> {
        Some(self)
    }
}
