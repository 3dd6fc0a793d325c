//! An [`Outlet`] for async sources, which waits for room and for the sync without blocking a
//! thread.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use anyhow::Context as _;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::arrivals::Arrivals;
use super::channels::{ChannelWatch, Outlet, PendingWrite};
use super::pending::PendingSync;
use super::watermark::{FOR_EVER_MS, SourceWatermark};
use crate::event::Batch;
use crate::part::{Context, Runner};
use crate::telemetry::in_current_span;

const WATERMARK_EVERY: Duration = Duration::from_millis(500);

/// A handle that is cheap to clone, so that each connection can have its own.
#[derive(Clone)]
pub struct Sender {
    pub outlet: Arc<Outlet>,
    arrivals: Arc<Arrivals>,
    stop: CancellationToken,
    failed: CancellationToken,
    failure: Arc<Mutex<Option<io::Error>>>,
}

/// The reason why a batch was not written, and so must not be acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unsent {
    Full,
    Stopping,
}

impl Sender {
    pub fn new(outlet: Arc<Outlet>, context: &Context) -> Self {
        Self {
            outlet,
            arrivals: Arc::default(),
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
        let sender = self.clone();
        let runtime = context.runtime.clone();
        let mut watermark = SourceWatermark::join(self.outlet.clone());
        let once = context.once;
        Box::new(move || {
            let work = async {
                tokio::select! {
                    outcome = main => outcome,
                    // Under `--once` a source is behind until it ends.
                    never = sender.keep_advancing(&mut watermark), if !once => match never {},
                }
            };
            let outcome = runtime.block_on(sender.failed.run_until_cancelled(work));
            if matches!(outcome, Some(Ok(()))) && !sender.is_stopping() {
                let is_final = true;
                watermark.advance(FOR_EVER_MS, is_final);
            }
            let failure = sender.failure.lock().take();
            let flushed = failure.map_or_else(|| sender.outlet.flush_last_totals(), Err);
            flushed.context("cannot write to its channel")?;
            outcome.unwrap_or(Ok(()))
        })
    }

    async fn keep_advancing(&self, watermark: &mut SourceWatermark) -> Infallible {
        let clock = &self.outlet.clock;
        loop {
            tokio::time::sleep(WATERMARK_EVERY).await;
            if self.outlet.keeps_totals() {
                let outlet = self.outlet.clone();
                // A failure ends the source, by way of `failed`.
                let _ = self.off_thread(move || outlet.flush_totals()).await;
            }
            // A client that was refused may stay away for as long as the channel is full.
            if self.is_stopping() || self.outlet.is_blocked() {
                self.note_held_up();
            }
            if let Some(at_ms) = self.arrivals.caught_up_at_ms(clock.elapsed(), clock.wall_ms()) {
                let is_final = false;
                watermark.advance(at_ms, is_final);
            }
        }
    }

    /// Notes that a client has to wait or to try again, so that markers wait for its events.
    pub fn note_held_up(&self) {
        self.arrivals.note_held_up(self.outlet.clock.elapsed());
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.is_cancelled()
    }

    pub async fn stopped(&self) {
        self.stop.cancelled().await;
    }

    /// Writes a batch that nobody would send again. This waits only for room, so that the caller
    /// can read on while the sync runs. During a stop it still writes what fits, and reports what
    /// does not.
    pub async fn write_unrepeatable(&self, batch: Batch) -> Option<PendingSync> {
        let stats = &self.outlet.stats;
        let events = batch.events;
        if events == 0 {
            return None;
        }
        let sync = self.write_within(Duration::MAX, batch).await.ok();
        if sync.is_none() {
            stats.reject("no_room_at_stop", events.into());
            tracing::warn!("{stats}: stopping with {events} events that the channel cannot take");
        }
        sync
    }

    /// Writes a batch, and waits up to `timeout` for room. The batch may be acknowledged once it is
    /// synced.
    pub async fn write_within(
        &self,
        timeout: Duration,
        batch: Batch,
    ) -> Result<PendingSync, Unsent> {
        let mut channels = ChannelWatch::new(&self.outlet);
        let began = Instant::now();
        let _arrival = self.arrivals.begin(self.outlet.clock.wall_ms());
        let mut write = PendingWrite::Taken(batch, Vec::new());
        loop {
            let outlet = self.outlet.clone();
            let sync;
            let attempt = move || outlet.try_write(&mut write).map(|sync| (write, sync));
            (write, sync) = self.off_thread(attempt).await?;
            if let Some(sync) = sync {
                return Ok(sync);
            }
            self.note_held_up();
            if began.elapsed() >= timeout && !write.has_begun() {
                return Err(Unsent::Full);
            }
            self.stop.run_until_cancelled(channels.changed()).await.ok_or(Unsent::Stopping)?;
        }
    }

    /// Does work on the channels on a thread that may block. An error from the work ends the
    /// source.
    pub async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Result<T, Unsent> {
        let task = tokio::task::spawn_blocking(in_current_span(work));
        task.await.map_err(io::Error::other).flatten().map_err(|error| {
            self.failure.lock().get_or_insert(error);
            self.failed.cancel();
            Unsent::Stopping
        })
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
