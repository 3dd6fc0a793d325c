//! What every running source and sink is given.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::base::clock::Clock;
use crate::base::disk::Disk;
use crate::base::ports::Ports;
use crate::telemetry::Stats;

/// A part's main loop. It gets a thread of its own, so it may block. An error ends the agent.
pub type Runner = Box<dyn FnOnce() -> anyhow::Result<()> + Send>;

#[derive(Clone)]
pub struct Context {
    pub disk: Arc<dyn Disk>,
    pub clock: Arc<dyn Clock>,
    pub stats: Arc<Stats>,
    pub runtime: tokio::runtime::Handle,
    pub ports: Ports,
    /// Tells a source to stop taking input, and a sink to deliver the rest and return.
    pub stop: CancellationToken,
    /// A reload: return soon, and leave the rest in the channel for the next run. It also cancels
    /// `stop`. A sink must look at it between attempts, since its destination may be down.
    pub halt: CancellationToken,
    /// `--once`: a source returns when it has read what is there.
    pub once: bool,
}

impl Context {
    /// Blocks until `event`, the end of `longest`, a halt, or a stop that was not yet asked for.
    pub fn wait(&self, longest: Duration, event: impl Future) {
        let was_stopping = self.stop.is_cancelled();
        self.runtime.block_on(async {
            tokio::select! {
                _ = tokio::time::timeout(longest, event) => {}
                () = self.halt.cancelled() => {}
                () = self.stop.cancelled(), if !was_stopping => {}
            }
        });
    }
}
