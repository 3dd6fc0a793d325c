//! Reads, delivers, and only then moves on.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::read_ahead::{EVENTS_WANTED, ReadAhead};
use super::rejects::Rejects;
use super::tally::Tally;
use crate::base::backoff::Backoff;
use crate::channel::{Channel, Header, WatermarkReader};
use crate::event::{Batch, Event};
use crate::part::Context;
use crate::sink::interface::Inlet;
use crate::sink::ledger::Ledger;
use crate::sink::rejected::{Refused, RejectedFormat};
use crate::sink::transport::Transport;
use crate::telemetry::{Metric, Timing};

/// How often the position is saved, and so about how much a crash repeats.
const UPKEEP_EVERY: Duration = Duration::from_millis(250);

pub struct Driver {
    context: Context,
    channel: Arc<Channel>,
    ledger: Ledger,
    read_ahead: ReadAhead,
    watermarks: WatermarkReader,
    transport: Box<dyn Transport>,
    rejects: Rejects,
    upkeep_at: Duration,
}

/// Why delivery ends early.
enum Exit {
    Halted,
    Failed(io::Error),
}

impl From<io::Error> for Exit {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

/// Frames with their events that are not yet passed.
struct InHand<'a> {
    frames: &'a [(Header, Batch)],
    /// For each frame, how many events are in hand up to its end.
    ends: Vec<usize>,
}

impl<'a> InHand<'a> {
    fn new(frames: &'a [(Header, Batch)]) -> Self {
        let ends = frames.iter().scan(0, |end, (_, batch)| {
            *end += batch.events as usize;
            Some(*end)
        });
        Self { frames, ends: ends.collect() }
    }

    fn events(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// `index` is the event's among all that are in hand.
    fn refused<'e>(
        &self,
        index: usize,
        event: Event<'e>,
        reason: &'e str,
        detail: &'e str,
    ) -> Refused<'e> {
        let frame = self.ends.partition_point(|end| *end <= index);
        let Header { events: frame_events, arrival_ms, .. } = self.frames[frame].0;
        let index = frame_events as usize - (self.ends[frame] - index);
        Refused { event, reason, detail, index, frame_events, arrival_ms }
    }
}

impl Driver {
    pub fn new(
        transport: Box<dyn Transport>,
        rejected_format: RejectedFormat,
        context: Context,
        inlet: Inlet,
    ) -> Self {
        let writer_id = inlet.ledger.state().writer_id;
        inlet.ledger.declare_buffers(&transport.buffers());
        Self {
            read_ahead: ReadAhead::new(
                inlet.channel.clone(),
                inlet.ledger.state().resume,
                writer_id,
            ),
            rejects: Rejects::new(
                context.clone(),
                &inlet.scratch_folder,
                rejected_format,
                writer_id,
            ),
            context,
            watermarks: inlet.channel.watermarks(),
            channel: inlet.channel,
            ledger: inlet.ledger,
            transport,
            upkeep_at: Duration::ZERO,
        }
    }

    /// An error is the ledger's, and final.
    pub fn run(mut self) -> io::Result<()> {
        match self.deliver_all() {
            Ok(()) | Err(Exit::Halted) => self.save(),
            Err(Exit::Failed(error)) => Err(error),
        }
    }

    fn deliver_all(&mut self) -> Result<(), Exit> {
        let mut progress = self.channel.watch();
        loop {
            progress.mark_unchanged();
            let is_draining = self.context.stop.is_cancelled();
            let frames = self.retry("reading its channel", |driver| {
                let channel = driver.channel.stats();
                driver
                    .read_ahead
                    .fill()
                    .map_err(|error| anyhow::anyhow!("cannot read {channel}: {error}"))
            })?;
            self.upkeep()?;
            self.exit_if_halted()?;
            if !frames.is_empty() {
                self.deliver(&frames)?;
            } else if is_draining {
                return Ok(());
            } else if !self.context.stop.is_cancelled() {
                self.context.wait(UPKEEP_EVERY, progress.changed());
            }
        }
    }

    fn deliver(&mut self, frames: &[(Header, Batch)]) -> Result<(), Exit> {
        let takes_rejected = self.transport.takes_rejected();
        let in_hand = InHand::new(frames);
        let total = EVENTS_WANTED.min(in_hand.events());
        // The events for the transport, and the index of each among all that were read.
        let (mut events, mut indexes) = (Vec::with_capacity(total), Vec::with_capacity(total));
        let mut tally = Tally::new(frames.iter().map(|(_, batch)| batch));
        for (index, event) in
            frames.iter().flat_map(|(_, batch)| batch.iter()).take(total).enumerate()
        {
            match event.rejected {
                Some(reason) if !takes_rejected => {
                    tally.reject(index);
                    self.rejects.add(&in_hand.refused(index, event, reason, ""))
                }
                _ => {
                    events.push(event);
                    indexes.push(index);
                }
            }
        }
        let (mut settled_events, mut passed) = (0, 0);
        loop {
            self.retry("keeping rejected events", |driver| driver.rejects.save())?;
            let index = indexes.get(settled_events).copied().unwrap_or(total);
            let newly = (index - std::mem::replace(&mut passed, index)) as u64;
            self.read_ahead.pass(newly);
            tally.pass(index, &mut self.ledger)?;
            self.context.stats.add(Metric::SinkEvents, newly);
            self.upkeep()?;

            let Some(unsettled @ [_, ..]) = events.get(settled_events..) else { return Ok(()) };
            self.exit_if_halted()?;
            let settled = self.retry("delivering", |driver| {
                let began = Instant::now();
                let settled = driver.transport.deliver(unsettled)?;
                driver.context.stats.observe(Timing::Publish, began.elapsed());
                Ok(settled)
            })?;
            assert!(settled.events <= unsettled.len(), "a transport settles only what it is given");
            for &(index, reason) in &settled.refused {
                let (event, index) = (unsettled[index], indexes[settled_events + index]);
                self.rejects.add(&in_hand.refused(index, event, reason, &settled.detail));
                tally.reject(index);
            }
            self.context.stats.add(Metric::SinkBytes, settled.bytes);
            settled_events += settled.events;
        }
    }

    /// Tries until it works. A stop does not end that: `shutdown_timeout` does.
    fn retry<T>(
        &mut self,
        task: &'static str,
        mut attempt: impl FnMut(&mut Self) -> anyhow::Result<T>,
    ) -> Result<T, Exit> {
        let mut backoff = Backoff::default();
        loop {
            match attempt(self) {
                Ok(outcome) => {
                    self.context.stats.recover(task);
                    return Ok(outcome);
                }
                Err(error) => self.context.stats.fail(task, format!("{error:#}; trying again")),
            }
            let due = self.context.clock.elapsed() + backoff.next_delay();
            while let Some(left) = due.checked_sub(self.context.clock.elapsed()) {
                self.upkeep()?;
                self.exit_if_halted()?;
                std::thread::sleep(left.min(UPKEEP_EVERY));
            }
        }
    }

    /// Called only between attempts, so that a reload repeats nothing.
    fn exit_if_halted(&self) -> Result<(), Exit> {
        if self.context.halt.is_cancelled() { Err(Exit::Halted) } else { Ok(()) }
    }

    /// Measures the lag, and saves the position if that is due or would free a waiting source.
    fn upkeep(&mut self) -> io::Result<()> {
        let Context { clock, stats, .. } = &self.context;
        let oldest_ms = self.read_ahead.oldest_arrival_ms();
        let waited_ms = oldest_ms.map_or(0, |oldest| (clock.wall_ms() - oldest).max(0));
        stats.set(Metric::SinkLagEvents, self.read_ahead.lag_events());
        stats.set(Metric::SinkLagSeconds, waited_ms as u64 / 1000);
        self.transport.pass_on(&self.watermarks.at(self.read_ahead.position().frame.offset));
        let frees_room = self.channel.progress().is_full
            && self.read_ahead.position().frame != self.ledger.state().resume.frame;
        if frees_room || clock.elapsed() >= self.upkeep_at {
            self.save()?;
        }
        Ok(())
    }

    fn save(&mut self) -> io::Result<()> {
        self.upkeep_at = self.context.clock.elapsed() + UPKEEP_EVERY;
        let _busy = self.context.stats.busy();
        self.ledger.advance(self.read_ahead.position(), self.read_ahead.seen())?;
        self.ledger.commit().map(drop)
    }
}
