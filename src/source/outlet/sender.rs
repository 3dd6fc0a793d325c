//! An [`Outlet`] for async sources: it waits for room and for the sync without blocking a thread.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use anyhow::Context as _;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Outlet, PendingWrite};
use crate::channel::Change;
use crate::event::Batch;
use crate::part::{Context, Runner};

/// A full disk gives no signal when it has room again.
const RETRY_FULL_EVERY: Duration = Duration::from_millis(250);

/// Cheap to clone, one for each connection.
#[derive(Clone)]
pub struct Sender {
    pub outlet: Arc<Outlet>,
    stop: CancellationToken,
    failed: CancellationToken,
    failure: Arc<Mutex<Option<io::Error>>>,
}

/// Why a batch must not be acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unsent {
    Full,
    Stopping,
}

/// A batch that is written, and perhaps not yet synced.
pub struct Receipt(PendingWrite);

impl Sender {
    pub fn new(outlet: Outlet, context: &Context) -> Self {
        Self {
            outlet: Arc::new(outlet),
            stop: context.stop.clone(),
            failed: CancellationToken::new(),
            failure: Arc::default(),
        }
    }

    /// Runs a source's main future to its end, or until a channel cannot be written.
    pub fn runner(
        &self,
        context: &Context,
        main: impl Future<Output = anyhow::Result<()>> + Send + 'static,
    ) -> Runner {
        let (sender, runtime) = (self.clone(), context.runtime.clone());
        Box::new(move || {
            let outcome = runtime.block_on(sender.failed.run_until_cancelled(main));
            sender
                .failure
                .lock()
                .take()
                .map_or(Ok(()), Err)
                .context("cannot write to its channel")?;
            outcome.unwrap_or(Ok(()))
        })
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.is_cancelled()
    }

    /// Like `send_within`, but a full channel refuses at once.
    pub async fn try_send(&self, batch: Batch) -> Result<(), Unsent> {
        self.send_within(Duration::ZERO, batch).await
    }

    /// Waits so long for room, then for the sync. After `Ok` the batch may be acknowledged.
    pub async fn send_within(&self, patience: Duration, batch: Batch) -> Result<(), Unsent> {
        self.write_within(patience, batch, Vec::new()).await?.synced().await;
        Ok(())
    }

    /// Like `write`, for input that cannot be read again: what a stop leaves out is reported.
    pub async fn write_unrepeatable(&self, batch: Batch) -> Option<Receipt> {
        let (stats, events) = (&self.outlet.stats, batch.events);
        if events == 0 {
            return None;
        }
        let receipt = self.write(batch, Vec::new()).await.ok();
        if receipt.is_none() {
            stats.reject("no_room_at_stop", events.into());
            tracing::warn!("{stats}: stopping with {events} events that the channel cannot take");
        }
        receipt
    }

    /// Waits for room only, so that the caller can read on while the sync runs. During a stop it
    /// still writes what fits.
    pub async fn write(&self, batch: Batch, changes: Vec<Change>) -> Result<Receipt, Unsent> {
        self.write_within(Duration::MAX, batch, changes).await
    }

    async fn write_within(
        &self,
        patience: Duration,
        batch: Batch,
        changes: Vec<Change>,
    ) -> Result<Receipt, Unsent> {
        let mut progress: Vec<_> =
            self.outlet.channels.iter().map(|channel| channel.watch()).collect();
        let (outlet, began) = (self.outlet.clone(), Instant::now());
        let mut pending = self.write_off_thread(move || outlet.prepare(batch, changes)).await?;
        while !pending.is_written() {
            if began.elapsed() >= patience {
                return Err(Unsent::Full);
            }
            let changes = progress.iter_mut().map(|watch| Box::pin(watch.changed()));
            let room = tokio::time::timeout(RETRY_FULL_EVERY, futures::future::select_all(changes));
            let _ = self.stop.run_until_cancelled(room).await.ok_or(Unsent::Stopping)?;
            pending = self.write_off_thread(move || Ok(pending)).await?;
        }
        Ok(Receipt(pending))
    }

    async fn write_off_thread(
        &self,
        pending: impl FnOnce() -> io::Result<PendingWrite> + Send + 'static,
    ) -> Result<PendingWrite, Unsent> {
        let task = tokio::task::spawn_blocking(move || {
            let mut pending = pending()?;
            pending.try_write().map(|_| pending)
        });
        task.await.map_err(io::Error::other).flatten().map_err(|error| {
            self.failure.lock().get_or_insert(error);
            self.failed.cancel();
            Unsent::Stopping
        })
    }
}

impl Receipt {
    /// A failed sync ends the process, so this has no error to give.
    pub async fn synced(self) {
        for (channel, end) in self.0.into_written() {
            let _ = channel.watch().wait_for(|progress| progress.synced.offset >= end).await;
        }
    }
}

impl fmt::Display for Unsent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full => "the channel is full",
            Self::Stopping => "the agent is stopping",
        })
    }
}
