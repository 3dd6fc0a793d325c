//! Reads the channel and turns it into intents. It never waits, so the simulation can drive it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::markers::{Markers, folders_of};
use super::options::ObjectSink;
use super::placer::Placer;
use super::publisher::Publisher;
use super::roller::Roller;
use crate::base::clock::Clock;
use crate::channel::{Channel, Header, Piece, Position, Reader};
use crate::event::Batch;
use crate::sink::ledger::{Entry, EventPosition, Intent, Ledger, Merged};
use crate::telemetry::Metric;

/// Reading pauses while this many intents are unfinished.
const INTENTS_MAX: usize = 4096;
const SEALED_AT_ONCE: usize = 512;
/// Past this much memory in ranges of the log, the oldest objects are sealed early.
const WEIGHT_MAX: usize = 16 << 20;
/// Room in the ledger for what one step can add.
const STEP_WEIGHT: usize = if cfg!(test) { 2 << 10 } else { 512 << 10 };
const UPKEEP_EVERY: Duration = Duration::from_millis(250);
const READING: &str = "reading its channel";

pub struct Planner {
    channel: Arc<Channel>,
    clock: Arc<dyn Clock>,
    publisher: Arc<Publisher>,
    placer: Placer,
    roller: Roller,
    markers: Option<Markers>,
    reader: Reader,
    /// The next event to place.
    next: EventPosition,
    /// The frame that `next` is in, with its events from there on.
    frame: Option<(Header, Batch)>,
    last_arrival_ms: i64,
    /// What an earlier run has sealed.
    skipped: Merged,
    upkeep_at: Duration,
}

impl Planner {
    pub fn new(
        channel: Arc<Channel>,
        clock: Arc<dyn Clock>,
        publisher: Arc<Publisher>,
        placer: Placer,
        options: &ObjectSink,
    ) -> Self {
        let (next, skipped, markers) = {
            let ledger = publisher.ledger.lock();
            let state = ledger.state();
            let sealed = state.intents.values().map(|intent| &intent.extents);
            let markers = options
                .success
                .as_ref()
                .map(|success| Markers::new(success, &ledger, clock.wall_ms()));
            (state.resume, Merged::new(sealed.chain(&state.done).cloned().collect()), markers)
        };
        let reader = Reader::new(channel.clone());
        Self {
            channel,
            clock,
            publisher,
            placer,
            roller: Roller::new(options.roll),
            markers,
            last_arrival_ms: 0,
            reader,
            next,
            frame: None,
            skipped,
            upkeep_at: Duration::ZERO,
        }
    }

    /// Places up to one frame, and adds the numbers of new intents to `sealed`. False if there was
    /// nothing to read, or no room to. With `is_draining`, nothing is left open at the log's end.
    pub fn step(&mut self, is_draining: bool, sealed: &mut impl Extend<u64>) -> io::Result<bool> {
        let progress = self.channel.progress();
        let (has_room, intents, recorded_weight) = {
            let mut ledger = self.publisher.ledger.lock();
            let has_room = ledger.reserve(self.roller.weight + STEP_WEIGHT)?;
            (has_room, ledger.state().intents.len(), ledger.state().weight)
        };
        let is_heavy = |roller: &Roller| recorded_weight + roller.weight > WEIGHT_MAX;
        // With nothing in hand, what was reserved at the start is enough for a step.
        let may_read = intents == 0 && self.roller.events == 0
            || has_room && intents < INTENTS_MAX && !is_heavy(&self.roller);
        let has_read = may_read && self.read();

        let is_at_end = self.next.frame.offset >= progress.synced.offset;
        if is_at_end {
            self.roller.seal_ended(self.clock.wall_ms());
        }
        self.roller.seal_due(self.clock.elapsed());
        if !has_room || is_at_end && (is_draining || progress.is_full) {
            while self.roller.seal_oldest() {}
        } else if is_heavy(&self.roller) && intents == 0 {
            // The oldest also holds back the ranges of all that were published after it.
            let goal = self.roller.weight * 3 / 4;
            while self.roller.seal_oldest() && self.roller.weight > goal {}
        }
        self.record(sealed)?;
        if self.clock.elapsed() >= self.upkeep_at || is_at_end && (progress.is_full || is_draining)
        {
            // While catching up, time is the log's.
            let now_ms = if is_at_end { self.clock.wall_ms() } else { self.last_arrival_ms };
            self.mark_complete_buckets(now_ms, is_at_end && progress.is_complete, sealed)?;
            self.upkeep()?;
        }
        Ok(has_read)
    }

    /// Whether everything in the channel is published.
    pub fn is_drained(&self) -> bool {
        self.next.frame.offset >= self.channel.progress().synced.offset
            && self.roller.events == 0
            && self.publisher.ledger.lock().state().intents.is_empty()
    }

    /// How long it may be left alone.
    pub fn next_due(&self) -> Duration {
        self.roller.next_due(self.clock.elapsed(), self.clock.wall_ms()).min(UPKEEP_EVERY)
    }

    /// Saves the position, which frees segments, and measures the lag.
    pub fn upkeep(&mut self) -> io::Result<()> {
        self.upkeep_at = self.clock.elapsed() + UPKEEP_EVERY;
        let mut ledger = self.publisher.ledger.lock();
        ledger.commit()?;
        let intents = ledger.state().intents.values();
        let placed = match &self.frame {
            Some((header, rest)) => header.end().event - u64::from(rest.events),
            None => self.next.frame.event,
        };
        let unread = self.channel.progress().synced.event.saturating_sub(placed);
        let sealed: u64 = intents.clone().map(|intent| intent.events).sum();
        let open = self.roller.oldest().map(|(_, arrival_ms)| arrival_ms);
        let oldest_ms = intents.map(|intent| intent.first_arrival_ms).chain(open).min();
        let waited_ms = oldest_ms.map_or(0, |oldest| (self.clock.wall_ms() - oldest).max(0));
        let stats = &self.publisher.stats;
        stats.set(Metric::SinkLagEvents, unread + self.roller.events + sealed);
        stats.set(Metric::SinkLagSeconds, waited_ms as u64 / 1000);
        Ok(())
    }

    fn read(&mut self) -> bool {
        let Some((header, mut rest)) = self.frame.take() else { return self.fetch() };
        let now = self.clock.elapsed();
        let step_weight = self.roller.weight + STEP_WEIGHT / 2;
        while !rest.data.is_empty()
            && self.roller.sealed.len() < SEALED_AT_ONCE
            && self.roller.weight < step_weight
        {
            let (frame, at) = (header.start.offset, self.next.at);
            let skip = self.skipped.first_after(frame, at).filter(|skip| skip.frame == frame);
            if let Some(skip) = skip.filter(|skip| skip.start <= at) {
                self.pass(&mut rest, skip.end);
                continue;
            }
            let mut batch =
                rest.slice(0..skip.map_or(rest.data.len(), |skip| (skip.start - at) as usize));
            batch = batch.slice(0..self.roller.enough_for(SEALED_AT_ONCE as u64, &batch).len);
            for (placement, run) in self.placer.split(&batch, header.arrival_ms) {
                self.roller.add(&placement, &header, self.next.at, &rest, run, now);
                if let (Some(markers), Some(folder)) = (&mut self.markers, &placement.folder) {
                    markers.note_event(folder, header.arrival_ms);
                }
                rest.drop_front(run);
                self.next.at += run.len as u32;
            }
        }
        match rest.data.is_empty() {
            true => self.next = header.end().into(),
            false => self.frame = Some((header, rest)),
        }
        true
    }

    fn fetch(&mut self) -> bool {
        let stats = &self.publisher.stats;
        match self.reader.piece_at(self.next.frame.offset) {
            Err(error) => {
                stats.fail(READING, format!("cannot read {}: {error}", self.channel.stats()));
                return false;
            }
            Ok(None) => return false,
            Ok(Some(Piece::Gap(gap))) => {
                let synced = self.channel.progress().synced;
                let after = Position { offset: gap.end, ..self.next.frame };
                self.next = if gap.end == synced.offset { synced } else { after }.into();
            }
            Ok(Some(Piece::Frame(mut frame))) => {
                stats.recover(READING);
                let resume_at = std::mem::take(&mut self.next.at);
                self.pass(&mut frame.batch, resume_at);
                self.last_arrival_ms = frame.header.arrival_ms;
                self.roller.seal_ended(frame.header.arrival_ms);
                self.frame = Some((frame.header, frame.batch));
                self.read();
            }
        }
        true
    }

    /// Moves on to `at` in the frame's data without placing anything.
    fn pass(&mut self, rest: &mut Batch, at: u32) {
        let len = ((at - self.next.at) as usize).min(rest.data.len());
        rest.drop_front(rest.slice(0..len).run_until(u64::MAX, u64::MAX));
        self.next.at = at;
    }

    /// Seals what is open in each bucket whose time is up, and marks those that are all published.
    fn mark_complete_buckets(
        &mut self,
        now_ms: i64,
        is_input_complete: bool,
        sealed: &mut impl Extend<u64>,
    ) -> io::Result<()> {
        let mut due = self
            .markers
            .as_ref()
            .map(|markers| markers.due(now_ms, is_input_complete))
            .unwrap_or_default();
        if due.is_empty() {
            return Ok(());
        }
        self.roller.seal_where(|bucket| folders_of(bucket).any(|folder| due.contains(folder)));
        self.record(sealed)?;
        let mut ledger = self.publisher.ledger.lock();
        for folder in ledger.state().intents.values().flat_map(|intent| folders_of(&intent.bucket))
        {
            due.remove(folder);
        }
        for folder in due {
            if let Some(markers) = &mut self.markers {
                let marker = markers.mark(folder, now_ms, &mut ledger)?;
                sealed.extend([self.seal(marker, &mut ledger)?]);
            }
        }
        Ok(())
    }

    fn record(&mut self, sealed: &mut impl Extend<u64>) -> io::Result<()> {
        let mut ledger = self.publisher.ledger.lock();
        self.markers.iter_mut().try_for_each(|markers| markers.record(&mut ledger))?;
        for intent in std::mem::take(&mut self.roller.sealed) {
            sealed.extend([self.seal(intent, &mut ledger)?]);
        }
        let resume = self.roller.oldest().map_or(self.next, |(start, _)| start);
        ledger.advance(
            resume,
            self.frame.as_ref().map_or(self.next.frame, |(header, _)| header.end()),
        )
    }

    /// Numbers are given in the order of sealing, which is what keeps a bucket's names in order.
    fn seal(&self, mut intent: Intent, ledger: &mut Ledger) -> io::Result<u64> {
        let number = (ledger.state().last_number + 1).max(self.clock.wall_ms().max(0) as u64);
        intent.target = self.publisher.target_for(&intent);
        ledger.record(Entry::Seal { number, intent })?;
        Ok(number)
    }
}
