//! The main loop that all sources share which can read their input again.
//!
//! The source only offers a step. The driver writes what the source hands over, and does all the
//! waiting: for room, for the sync, for input and for the stop. [`Driver::step`] never waits, so
//! the simulation drives the same code.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use tokio::sync::Notify;

use super::channels::{ChannelWatch, Outlet};
use super::queue::WriteQueue;
use super::watermark::SourceWatermark;
use crate::part::{Context, Runner};

/// A source that resumes from its cursors, so that a batch which is not yet written can be given
/// up.
pub trait Rereadable: Send + 'static {
    /// Does a little work, and never waits for a channel. This is also called while the queue has
    /// unwritten batches, and must then read no more. An error ends the source, so trouble with the
    /// input should be reported and tried again instead.
    fn step(&mut self, queue: &mut WriteQueue) -> io::Result<Step>;

    /// Runs once at the end, when every batch in the queue is either synced or given up.
    fn finish(&mut self, _queue: &mut WriteQueue) -> io::Result<()> {
        Ok(())
    }

    /// Returns the last wall time at which everything that the input then held had been pushed to
    /// the queue, or `None` if that has never been so. Markers wait for this time. It must stand
    /// still while any input is unread or unreadable, and move on while the source is idle.
    ///
    /// Take the time before looking at the input, and return it once all that was found is pushed.
    fn caught_up_at_ms(&self) -> Option<i64> {
        None
    }

    /// Returns a signal that input may have come, which ends an idle wait.
    fn wake_up(&self) -> Option<Arc<Notify>> {
        None
    }
}

/// The result of a step, which says when the next one is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The next step is due at once.
    Worked,
    /// The next step is due when a channel has room, or has synced.
    Blocked,
    /// The next step is due after this long, or when input comes.
    Idle(Duration),
    /// The input has ended, so there is no next step.
    Finished,
}

pub struct Driver<S> {
    source: S,
    outlet: Arc<Outlet>,
    queue: WriteQueue,
    watermark: SourceWatermark,
    has_input_ended: bool,
}

impl<S: Rereadable> Driver<S> {
    pub fn new(source: S, outlet: Arc<Outlet>) -> Self {
        let queue = WriteQueue::new(outlet.clone());
        let watermark = SourceWatermark::join(outlet.clone());
        Self { source, outlet, queue, watermark, has_input_ended: false }
    }

    /// Takes one step. Call this until it returns `Finished`. An error comes from a channel, and is
    /// final.
    pub fn step(&mut self, is_stopping: bool) -> io::Result<Step> {
        self.queue.flush()?;
        if is_stopping {
            // What a full channel refuses is read again at the next start.
            self.queue.discard_unwritten();
        } else if !self.has_input_ended {
            // The watermark moves only while the queue is written. For a busy source that is before
            // its step, and for an idle one after it.
            self.advance_watermark();
            let step = self.source.step(&mut self.queue)?;
            self.advance_watermark();
            match step {
                Step::Finished => self.has_input_ended = true,
                step => return self.before_waiting(step),
            }
        }
        if !self.queue.is_synced() {
            return self.before_waiting(Step::Blocked);
        }
        // `finish` may push cursors that a full channel refuses. They hold no events, so they must
        // not keep the last watermark back.
        let written_up_to_ms = self.written_up_to_ms();
        self.source.finish(&mut self.queue)?;
        self.queue.flush()?;
        if self.queue.has_counted_only_written() {
            self.outlet.flush_last_totals()?;
        }
        if let Some(at_ms) = written_up_to_ms {
            self.watermark.advance(at_ms, self.has_input_ended);
        }
        Ok(Step::Finished)
    }

    /// Returns the time up to which the channels have all that the input held.
    fn written_up_to_ms(&self) -> Option<i64> {
        self.source.caught_up_at_ms().filter(|at_ms| self.queue.has_written_all_of(*at_ms))
    }

    fn advance_watermark(&mut self) {
        if let Some(at_ms) = self.written_up_to_ms() {
            let is_final = false;
            self.watermark.advance(at_ms, is_final);
        }
    }

    /// Writes what the source has just pushed, so that it does not sit in the queue during a wait.
    fn before_waiting(&mut self, step: Step) -> io::Result<Step> {
        if step == Step::Worked || self.queue.is_written() {
            return Ok(step);
        }
        self.queue.flush()?;
        Ok(if self.queue.is_written() { Step::Worked } else { Step::Blocked })
    }

    pub fn into_runner(self, context: Context) -> Runner {
        Box::new(move || self.run(&context).context("cannot write to its channel"))
    }

    fn run(mut self, context: &Context) -> io::Result<()> {
        let mut channels = ChannelWatch::new(&self.outlet);
        let wake_up = self.source.wake_up().unwrap_or_default();
        loop {
            let is_stopping = context.stop.is_cancelled();
            let step = self.step(is_stopping)?;
            let due = async {
                match step {
                    Step::Idle(wait) => drop(tokio::time::timeout(wait, wake_up.notified()).await),
                    _ => channels.changed().await,
                }
            };
            match step {
                Step::Worked => {}
                Step::Finished => return Ok(()),
                _ if is_stopping => context.runtime.block_on(due),
                _ => drop(context.runtime.block_on(context.stop.run_until_cancelled(due))),
            }
        }
    }
}
