//! Reads the channel and turns its events into intents. The planner never waits, so the simulation
//! can drive it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::blank_lines::{BlankLines, BlankRun};
use super::growth::{Growth, Held};
use super::placer::{Placed, Placer};
use super::roller::{Crowding, Roller, RunInFrame, SealedObject};
use crate::base::clock::Clock;
use crate::channel::{Channel, FrameOrGap, Handover, Header, Position, Reader, WatermarkReader};
use crate::event::Batch;
use crate::sink::ledger::{EventPosition, Ledger};
use crate::sink::object::markers::Markers;
use crate::sink::object::options::ObjectSink;
use crate::sink::object::publishing::{Publisher, RejectedBuilder};
use crate::sink::object::state::{DataFile, Entry, Intent, MARKERS, Merged};
use crate::sink::object::writers::Writers;
use crate::sink::rejected::RecordWriter;
use crate::telemetry::Metric;

/// Reading pauses while this many intents and markers are unfinished.
const UNFINISHED_MAX: usize = 4096;
/// One step stops placing events once it has sealed this many objects.
const SEALED_AT_ONCE: usize = 512;
/// Once intents and open objects take this much memory, the oldest open objects are sealed early.
const STATE_BYTES_MAX: usize = 16 << 20;
/// With this much of the log unread, other cores help with screening. A sink that keeps up would only
/// take them from its sources.
const BACKLOG_BYTES_FOR_HELP: u64 = 4 << 20;
const UPKEEP_EVERY: Duration = Duration::from_millis(250);
const SCREENING: &str = "its serializer";
const READING: &str = "reading its channel";
const CROWDED: &str = "too many buckets";
/// How long the status keeps saying that objects are sealed for want of room.
const CROWDED_NOTICE_FOR: Duration = Duration::from_secs(600);

pub struct Planner {
    channel: Arc<Channel>,
    clock: Arc<dyn Clock>,
    publisher: Arc<Publisher>,
    placer: Placer,
    roller: Roller,
    /// The state of the schema, if the sink infers columns.
    growth: Option<Growth>,
    blank_lines: BlankLines,
    rejected: RejectedBuilder,
    markers: Option<Markers>,
    reader: Reader,
    /// The frames that sources pass on in memory, if the format has a use for their indexes.
    handover: Option<Arc<Handover>>,
    watermarks: WatermarkReader,
    /// The position of the next event to place.
    next: EventPosition,
    /// An offset in the next segment that the planner may drop from the page cache once it has left it.
    cached_offset: u64,
    /// The frame that `next` lies in, with the frame's events from `next` on.
    frame: Option<(Header, Batch)>,
    /// The extents that an earlier run has sealed, and that this run must skip.
    skipped: Merged,
    /// The room that is reserved in the ledger for what one step can add.
    step_bytes: usize,
    /// The size of the rows that were added since the stash last spilled.
    unspilled_bytes: usize,
    upkeep_at: Duration,
    crowded_at: Duration,
    /// Is asked before objects are recorded as sealed, with the offset up to which the log has been
    /// read. Once it has said no, it must keep saying no, and the planner must be replaced.
    pub may_seal: Box<dyn FnMut(u64) -> bool + Send>,
    /// Objects that were begun before this offset are sealed as soon as the planner has caught up.
    pub flush_offset: u64,
}

/// Whether more events can come to fill the open objects.
#[derive(Clone, Copy, PartialEq)]
enum Input {
    /// The log holds events that have not been placed.
    Unread,
    /// Every event has been placed, and more may come at any time.
    CaughtUp,
    /// Every event has been placed, and the sources wait for the room that publishing frees.
    Blocked,
    /// Every event has been placed, and the sources have stopped.
    Ended,
}

/// How full the ledger is at the start of a step.
struct LedgerLoad {
    /// Whether the disk has room to record the open objects and one more step.
    has_room: bool,
    intents: usize,
    intent_bytes: usize,
    /// The number of markers that are due and not yet written.
    markers: usize,
    /// Whether so many published files wait for their table or their record that no more may be made.
    is_table_behind: bool,
}

impl Planner {
    pub fn new(
        channel: Arc<Channel>,
        clock: Arc<dyn Clock>,
        publisher: Arc<Publisher>,
        placer: Placer,
        options: &ObjectSink,
        writers: Option<Arc<Writers>>,
    ) -> Self {
        let ledger = publisher.ledger.lock();
        let next = ledger.state().resume;
        let state = ledger.objects();
        let sealed = state.intents.values().map(|intent| &intent.extents);
        let skipped = Merged::new(sealed.chain(&state.done).cloned().collect());
        let markers = options.success.as_ref().map(|success| {
            Markers::new(success, writers, state, publisher.stats.clone(), clock.wall_ms())
        });
        let step_bytes = 2 * ledger.size_step() as usize;
        drop(ledger);
        let reader = Reader::new(channel.clone());
        let mut watermarks = channel.watermarks();
        if let Some(success) = &options.success {
            watermarks.set_forget_sender_after(success.forget_sender_after.0);
        }
        let records = RecordWriter::new(publisher.stats.clone(), publisher.writer_id);
        let mut rejected = RejectedBuilder::new(&options.format, records);
        rejected.keys.clone_from(&options.rejected_keys);
        Self {
            rejected,
            watermarks,
            handover: options.format.reads_json().then(|| channel.open_handover()),
            channel,
            clock,
            publisher,
            placer,
            roller: Roller::new(options.roll),
            growth: None,
            blank_lines: BlankLines::default(),
            markers,
            reader,
            next,
            cached_offset: next.frame.offset,
            frame: None,
            skipped,
            step_bytes,
            unspilled_bytes: 0,
            upkeep_at: Duration::ZERO,
            crowded_at: Duration::ZERO,
            may_seal: Box::new(|_| true),
            flush_offset: 0,
        }
    }

    /// Makes the planner infer columns. It must be called before the first step.
    pub fn infer_columns(&mut self, growth: Growth) {
        *self.placer.observations() = Some(Default::default());
        self.growth = Some(growth);
    }

    /// Says that the input will end, as with `--once`, so that new columns can wait for its end.
    pub fn expect_end(&mut self) {
        self.growth.iter_mut().for_each(Growth::expect_end);
    }

    /// Places up to one frame, seals what is due, and adds the numbers of the new intents to
    /// `sealed`. Returns false if there was nothing to read, or no room to read it. `is_draining`
    /// says that the sources have stopped.
    pub fn step(&mut self, is_draining: bool, sealed: &mut impl Extend<u64>) -> io::Result<bool> {
        let progress = self.channel.progress();
        if let Some(growth) = &mut self.growth {
            growth.take_agreement(&mut self.placer, &mut self.roller, &self.publisher.stats);
        }
        let load = self.reserve_in_ledger()?;
        let may_read = self.may_read(&load);
        self.placer.wants_help =
            progress.synced.offset >= self.next.frame.offset + BACKLOG_BYTES_FOR_HELP;
        let has_read = if may_read { self.read() } else { false };
        let input = if self.next.frame.offset < progress.synced.offset {
            Input::Unread
        } else if is_draining {
            Input::Ended
        } else if progress.is_full {
            Input::Blocked
        } else {
            Input::CaughtUp
        };

        // An unread event may belong to a bucket that has ended by the clock.
        if input != Input::Unread {
            self.roller.seal_ended(self.clock.wall_ms());
        }
        self.roller.seal_due(self.clock.elapsed());
        self.seal_early(input, &load);
        if input != Input::Unread {
            self.roller.seal_begun_before(progress.flush_offset.max(self.flush_offset));
        }
        self.record(sealed)?;
        if let Some(growth) = &mut self.growth
            && let Some(first) = growth.held().start
        {
            let is_holding_up = !may_read
                || matches!(input, Input::Blocked | Input::Ended)
                || first.frame.offset < progress.flush_offset;
            if is_holding_up || growth.has_held_long_enough(input == Input::Unread) {
                growth.ask_for_agreement(&mut self.placer, &mut self.roller);
            }
        }

        let is_upkeep_due = self.clock.elapsed() >= self.upkeep_at;
        if is_upkeep_due || self.unspilled_bytes >= self.publisher.stash.slice_bytes() {
            let held = self.growth.iter_mut().flat_map(Growth::rows);
            self.publisher.stash.spill(self.roller.rows().chain(held));
            self.unspilled_bytes = 0;
        }
        if is_upkeep_due || matches!(input, Input::Blocked | Input::Ended) {
            self.mark_complete_buckets(sealed)?;
            self.report_crowding();
            self.upkeep()?;
        }
        Ok(has_read)
    }

    fn reserve_in_ledger(&self) -> io::Result<LedgerLoad> {
        let mut ledger = self.publisher.ledger.lock();
        let held = self.held();
        let schema_bytes = self.growth.as_ref().map_or(0, Growth::unrecorded_bytes);
        let unrecorded = self.roller.size_bytes + held.size_bytes + schema_bytes;
        Ok(LedgerLoad {
            has_room: ledger.reserve(unrecorded + self.step_bytes)?,
            intents: ledger.objects().intents.len() + held.objects,
            intent_bytes: ledger.objects().sizes.intents + held.size_bytes,
            markers: ledger.state().outbox.count(MARKERS),
            is_table_behind: DataFile::is_backlog_full(&ledger.state().outbox)
                || ledger.objects().books.is_backlog_full(),
        })
    }

    fn held(&self) -> Held {
        self.growth.as_ref().map(Growth::held).unwrap_or_default()
    }

    fn may_read(&self, load: &LedgerLoad) -> bool {
        if self.growth.as_ref().is_some_and(Growth::is_agreeing) {
            return false;
        }
        let unfinished = load.intents + load.markers;
        // A sink that holds nothing reads even on a full disk, which could otherwise never drain.
        // The room that the ledger reserved earlier is enough for one step.
        let holds_nothing = unfinished == 0 && self.roller.events == 0;
        let is_within_limits = load.has_room
            && unfinished < UNFINISHED_MAX
            && !self.uses_too_much_memory(load)
            && !self.publisher.stash.is_crowded();
        (holds_nothing || is_within_limits) && !load.is_table_behind
    }

    fn uses_too_much_memory(&self, load: &LedgerLoad) -> bool {
        load.intent_bytes + self.roller.size_bytes > STATE_BYTES_MAX
    }

    /// Seals objects that no `roll` rule has sealed, where leaving them open would hold things up.
    fn seal_early(&mut self, input: Input, load: &LedgerLoad) {
        match input {
            // No event will come to fill the open objects.
            Input::Ended => self.roller.seal_all(),
            // The disk is full, and only publishing frees room on it.
            _ if !load.has_room => self.roller.seal_all(),
            // Only the oldest segment is in the sources' way. If another sink holds that segment,
            // sealing more would make small objects and free nothing.
            Input::Blocked => self.roller.seal_begun_before(self.channel.oldest_segment_end()),
            // No intent is on its way out, so memory is freed only by sealing. The oldest objects
            // go first, since the ledger keeps the extents of every object that was published after
            // the oldest open object began.
            _ if load.intents == 0 && self.uses_too_much_memory(load) => {
                self.roller.shrink_to(self.roller.size_bytes * 3 / 4);
            }
            Input::Unread | Input::CaughtUp => {}
        }
    }

    /// Returns whether everything in the channel is published, and every due marker is written.
    pub fn is_drained(&self) -> bool {
        let is_at_end = self.next.frame.offset >= self.channel.progress().synced.offset;
        let ledger = self.publisher.ledger.lock();
        is_at_end
            && self.roller.events + self.held().events == 0
            && self.roller.sealed.is_empty()
            && ledger.objects().intents.is_empty()
            && ledger.state().outbox.count(MARKERS) == 0
    }

    /// Returns how long the planner may be left alone if no event arrives.
    pub fn next_due(&self) -> Duration {
        self.roller.next_due(self.clock.elapsed(), self.clock.wall_ms()).min(UPKEEP_EVERY)
    }

    /// Commits the position, which lets the channel free segments, and updates the lag metrics.
    pub fn upkeep(&mut self) -> io::Result<()> {
        self.upkeep_at = self.clock.elapsed() + UPKEEP_EVERY;
        let mut ledger = self.publisher.ledger.lock();
        ledger.commit()?;
        let intents = ledger.objects().intents.values();
        let placed = match &self.frame {
            Some((header, unplaced)) => header.end().event - u64::from(unplaced.events),
            None => self.next.frame.event,
        };
        let unread = self.channel.progress().synced.event.saturating_sub(placed);
        let sealed: u64 = intents.clone().map(|intent| intent.events).sum();
        let open = self.roller.oldest().map(|(_, arrival_ms)| arrival_ms);
        let held = self.held();
        let arrivals = intents.map(|intent| intent.first_arrival_ms);
        let oldest_ms = arrivals.chain(open).chain(held.first_arrival_ms).min();
        let waited_ms = oldest_ms.map_or(0, |oldest| (self.clock.wall_ms() - oldest).max(0));
        let stats = &self.publisher.stats;
        stats.set(Metric::SinkLagEvents, unread + self.roller.events + held.events + sealed);
        stats.set(Metric::SinkLagSeconds, waited_ms as u64 / 1000);
        Ok(())
    }

    /// Places events from the current frame, or else from the next frame. Returns false if the
    /// planner could not move on.
    fn read(&mut self) -> bool {
        let Some((header, mut unplaced)) = self.frame.take() else { return self.fetch() };
        let now = self.clock.elapsed();
        let input = unplaced.common.view().input();
        let stamp =
            self.publisher.bookkeeper.as_ref().map(|books| books.stamp_of(&unplaced, &header));
        let stamp = stamp.as_ref();
        let size_limit = self.roller.size_bytes + self.step_bytes / 2;
        while !unplaced.data.is_empty()
            && self.roller.sealed.len() < SEALED_AT_ONCE
            && self.roller.size_bytes < size_limit
            && self.unspilled_bytes <= 4 * self.publisher.stash.slice_bytes()
        {
            let frame = header.start.offset;
            let at = self.next.at;
            let skip = self.skipped.first_after(frame, at).filter(|skip| skip.frame == frame);
            if let Some(skip) = skip.filter(|skip| skip.start <= at) {
                self.pass(&mut unplaced, skip.end);
                continue;
            }
            let mut batch = unplaced
                .slice(0..skip.map_or(unplaced.data.len(), |skip| (skip.start - at) as usize));
            batch = batch.slice(0..self.roller.enough_for(SEALED_AT_ONCE as u64, &batch));
            let runs = match self.split(&batch, header.arrival_ms) {
                Ok(runs) => runs,
                Err(error) => {
                    self.publisher.stats.fail(SCREENING, format!("{error:#}; trying again"));
                    self.frame = Some((header, unplaced));
                    return false;
                }
            };
            self.publisher.stats.recover(SCREENING);
            self.placer.report_dropped_keys(&self.publisher.stats);
            let events_before = unplaced.events;
            for placed in runs {
                let (placement, rows) = self.placer.outcome(&placed);
                let at = self.next.at;
                let run = placed.run;
                self.unspilled_bytes += rows.len();
                let events =
                    RunInFrame { frame: &header, input, stamp, at, unplaced: &unplaced, run, rows };
                if !placement.is_blank {
                    self.roller.add(placement, events, now);
                } else if input.is_some() || stamp.is_some() {
                    let objects_before = self.roller.opened();
                    let events = run.events.into();
                    self.blank_lines.add(BlankRun {
                        start: self.next,
                        input,
                        stamp: stamp.cloned(),
                        events,
                        objects_before,
                    });
                }
                if let (Some(markers), Some(folder)) = (&mut self.markers, &placement.folder) {
                    markers.note_events(folder, run.events, header.arrival_ms);
                }
                if let Some(reason) = &placement.bucket.rejected {
                    self.rejected.note_placed(reason, &header, &unplaced, run);
                }
                if placement.has_null_partition {
                    self.publisher.stats.add(Metric::SinkNullPartitionEvents, run.events.into());
                }
                unplaced.drop_front(run);
                self.next.at += run.len as u32;
            }
            let placed = events_before - unplaced.events;
            self.publisher.stats.add(Metric::SinkEventsPlaced, placed.into());
        }
        if unplaced.data.is_empty() {
            self.next = header.end().into();
        } else {
            self.frame = Some((header, unplaced));
        }
        true
    }

    /// Does what the placer's `split` does. If the batch calls for new columns, its rows have them.
    fn split(&mut self, batch: &Batch, arrival_ms: i64) -> anyhow::Result<Vec<Placed>> {
        let runs = self.placer.split(batch, arrival_ms)?;
        let Some(growth) = &mut self.growth else { return Ok(runs) };
        if !growth.redraft_if_due(&mut self.placer, &mut self.roller) {
            return Ok(runs);
        }
        // The lines have been tallied, and must not count twice.
        let observations = self.placer.observations().take();
        self.placer.wants_help = false;
        let tallied = runs.iter().map(|placed| placed.run.len).sum();
        let runs = self.placer.split(&batch.slice(0..tallied), arrival_ms);
        *self.placer.observations() = observations;
        runs
    }

    /// Moves on to the next frame, or past a damaged part of the log, and places the frame's first
    /// events. Returns false if there is no next frame or it cannot be read.
    fn fetch(&mut self) -> bool {
        self.uncache_passed_segment();
        let found = self.next_frame();
        let stats = &self.publisher.stats;
        match found {
            Err(error) => {
                stats.fail(READING, format!("cannot read {}: {error}", self.channel.stats()));
                return false;
            }
            Ok(None) => return false,
            Ok(Some(FrameOrGap::Gap(gap))) => {
                let synced = self.channel.progress().synced;
                // The number of events in a gap is known only if the gap reaches the end of the
                // log.
                let after = Position { offset: gap.end, ..self.next.frame };
                self.next = if gap.end == synced.offset { synced } else { after }.into();
            }
            Ok(Some(FrameOrGap::Frame(mut frame))) => {
                stats.recover(READING);
                if !frame.batch.common.view().is_for(self.publisher.writer_id) {
                    frame.batch = Batch::default();
                }
                let resume_at = std::mem::take(&mut self.next.at);
                self.pass(&mut frame.batch, resume_at);
                self.roller.seal_ended(frame.header.arrival_ms);
                self.frame = Some((frame.header, frame.batch));
                self.read();
            }
        }
        true
    }

    /// Takes the next frame from the hand-over if it is there, and otherwise reads it.
    fn next_frame(&mut self) -> io::Result<Option<FrameOrGap>> {
        let offset = self.next.frame.offset;
        self.placer.index = None;
        if offset < self.channel.progress().synced.offset
            && let Some((frame, index)) = self.handover.as_ref().and_then(|it| it.take(offset))
        {
            self.placer.index = Some(index);
            return Ok(Some(FrameOrGap::Frame(frame)));
        }
        self.reader.frame_or_gap_at(offset)
    }

    /// Frees the cached pages of a segment that the planner has left, if the objects will be built
    /// from their rows. New segments are written faster into pages that were just in use.
    fn uncache_passed_segment(&mut self) {
        let end = self.channel.segment_end(self.cached_offset);
        if end > self.next.frame.offset {
            return;
        }
        if self.placer.makes_rows() && self.roller.rows().all(|rows| rows.is_some()) {
            self.channel.uncache_segment(self.cached_offset);
        }
        self.cached_offset = end;
    }

    /// Moves on to the offset `at` in the frame's data, without placing the events before it.
    fn pass(&mut self, unplaced: &mut Batch, at: u32) {
        let len = (at - self.next.at) as usize;
        assert!(len <= unplaced.data.len(), "the ledger points past the end of a frame");
        unplaced.drop_front(unplaced.slice(0..len).run_until(u64::MAX, u64::MAX));
        self.next.at = at;
    }

    /// Seals the open objects of each bucket whose time is up, and posts the marker of each such
    /// bucket whose objects are all published.
    fn mark_complete_buckets(&mut self, sealed: &mut impl Extend<u64>) -> io::Result<()> {
        let Some(markers) = &self.markers else { return Ok(()) };
        let watermark = self.watermarks.at(self.next.frame.offset);
        let now_ms = self.clock.wall_ms();
        let mut due = markers.due(&watermark, now_ms);
        if !due.is_empty() {
            // Rejected events count for their bucket once they are sealed.
            let due_ends = markers.ends_of(&due);
            self.roller.seal_where(|intent| {
                intent.bucket.folders().any(|folder| due.contains(folder))
                    || intent.rejected_by_bucket.keys().any(|ends_ms| due_ends.contains(ends_ms))
            });
            self.record(sealed)?;
        }
        // A held object is in no intent, so nothing would keep its folder from being marked.
        if let Some(growth) = &mut self.growth
            && growth.held().objects > 0
        {
            if !due.is_empty() {
                growth.ask_for_agreement(&mut self.placer, &mut self.roller);
            }
            return Ok(());
        }
        let markers = self.markers.as_mut().expect("the sink writes markers");
        let mut ledger = self.publisher.ledger.lock();
        if !due.is_empty() {
            let unpublished =
                ledger.objects().intents.values().flat_map(|intent| intent.bucket.folders());
            for folder in unpublished {
                due.remove(folder);
            }
        }
        markers.await_writers(&mut due, &watermark, now_ms);
        for folder in due {
            markers.mark(folder, self.publisher.accepted, &mut ledger)?;
        }
        markers.report(&watermark, now_ms);
        Ok(())
    }

    /// Warns when objects are sealed early only because too many objects are open.
    fn report_crowding(&mut self) {
        let stats = &self.publisher.stats;
        let now = self.clock.elapsed();
        if let Some(Crowding { open, events, stem }) = self.roller.crowding.take() {
            let text = format!(
                "objects are sealed early, such as {stem:?} with {events} events, because events \
                 go to {open} or more buckets in turn; give `path` and `file_prefix` a coarser \
                 time, or headers with fewer values"
            );
            stats.warn_with_notice(CROWDED, Some(text));
            self.crowded_at = now;
        } else if now >= self.crowded_at + CROWDED_NOTICE_FOR {
            stats.set_notice(CROWDED, None);
        }
    }

    /// Records the objects that the roller has sealed, and the position before which no object is
    /// open or held.
    fn record(&mut self, sealed: &mut impl Extend<u64>) -> io::Result<()> {
        let seen = self.frame.as_ref().map_or(self.next.frame, |(header, _)| header.end());
        if !self.roller.sealed.is_empty() && !(self.may_seal)(seen.offset) {
            return Ok(());
        }
        let mut ledger = self.publisher.ledger.lock();
        if let Some(markers) = &mut self.markers {
            markers.record(&mut ledger)?;
        }
        let ready = if let Some(growth) = &mut self.growth {
            growth.release(&mut self.placer, &mut self.roller, &self.publisher, &mut ledger)?
        } else {
            let mut ready = std::mem::take(&mut self.roller.sealed);
            for SealedObject { intent, .. } in &mut ready {
                intent.output = self.publisher.output_for(intent);
            }
            ready
        };
        for SealedObject { intent, rows, .. } in ready {
            let number = seal(intent, self.clock.wall_ms(), &mut ledger)?;
            if let Some(rows) = rows {
                self.publisher.stash.put(number, rows);
            }
            sealed.extend([number]);
        }
        let resume = self.roller.oldest().map_or(self.next, |(start, _)| start);
        let resume = self.held().start.map_or(resume, |start| start.min(resume));
        self.blank_lines.tally_before(resume, &mut ledger)?;
        ledger.advance(resume, seen)
    }
}

/// Records an intent, and returns its number. Numbers rise in the order of sealing, which keeps the
/// names in a bucket in order.
fn seal(intent: Intent, now_ms: i64, ledger: &mut Ledger) -> io::Result<u64> {
    let number = (ledger.objects().last_number + 1).max(now_ms.max(0) as u64);
    assert!(intent.events > 0 && intent.attempts.is_empty(), "a new intent has untried events");
    ledger.record(Entry::Seal { number, intent })?;
    Ok(number)
}
