//! The open log: its state and its syncs. `appending.rs` writes frames and starts segments, and
//! `freeing.rs` frees them.

mod appending;
mod freeing;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

use super::Position;
use super::cursor::Cursors;
use super::damage::DamageLog;
use super::handover::Handover;
use super::recovery::{Recovered, recover};
use super::retention::Retention;
use super::segment::{Name, Segment};
use super::setup::Setup;
use super::spare;
use super::synced_file::SyncedFile;
use super::tallies::Tallies;
use super::watermark::{Input, Inputs, Watermark, WatermarkReader};
use crate::base::disk::{Access, File, absent_is_none, had_room};
use crate::telemetry::{Metric, Stats, Timing};
use appending::try_to_reserve;

/// The channel's progress, which sources and sinks wait on. They are also woken whenever a segment
/// is freed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub synced: Position,
    /// Whether a source has found no room since a segment was last freed. Sinks should then publish
    /// what holds the oldest segment, even if no roll rule has fired.
    pub is_full: bool,
    /// Sinks should publish the events before this offset, even if no roll rule has fired.
    pub flush_offset: u64,
}

/// An open channel, shared by its sources and sinks. To avoid deadlock, its locks are taken in the
/// order of the fields.
pub struct Channel {
    setup: Setup,
    id: u64,
    writer: Mutex<Writer>,
    /// The `synced` file, or `None` once a sync has failed. The lock is held for the length of a
    /// sync.
    synced_file: Mutex<Option<SyncedFile>>,
    retention: Mutex<Retention>,
    /// The hand-over, for as long as some sink holds it.
    handover: Mutex<Weak<Handover>>,
    written: Condvar,
    progress: watch::Sender<Progress>,
    inputs: Arc<Inputs>,
    totals_since_ms: OnceLock<i64>,
    pub damage: DamageLog,
    /// Each sink's account, by the sink's name.
    pub accounts: Mutex<BTreeMap<String, Account>>,
}

/// What a sink tells a source that writes receipts, which must know when its input is published.
pub struct Account {
    pub tallies: Tallies,
    /// The buffer channels through which a sink group passes events to its members. This is `None`
    /// until the sink has opened.
    pub buffers: Option<Vec<Weak<Channel>>>,
}

/// The end of the log, where frames are appended.
struct Writer {
    segment: Segment,
    end: Position,
    cursors: Cursors,
    is_closed: bool,
    /// The size of the segment's first frame, or zero if an earlier run wrote that frame.
    snapshot_bytes: u64,
    /// How many bytes of the segment are known to have their space reserved on the disk.
    reserved_bytes: u64,
    /// Whether the log is new, and has not yet asked for more than its first, small reserve.
    may_enlarge_reserve: bool,
    /// The offset up to which the segment has been filled with zeros.
    filled_offset: u64,
}

impl Channel {
    /// Opens the channel, making or repairing it as needed. `seen` is the furthest position that
    /// any sink's ledger has recorded.
    pub fn open(setup: Setup, seen: Position) -> io::Result<Arc<Self>> {
        let damage = DamageLog::new(setup.disk.clone(), &setup.folder, setup.stats.clone());
        let Recovered { survey, segment, synced_file } = recover(&setup, seen, &damage)?;
        let is_new = survey.end.event == 0 && survey.end.offset < setup.batch_bytes() as u64;
        let wanted_bytes = if is_new { setup.first_reserve_bytes() } else { setup.segment_bytes() };
        let may_enlarge_reserve = wanted_bytes < setup.segment_bytes();
        let reserved_bytes = try_to_reserve(&segment, wanted_bytes)?;
        spare::reserve(&setup, wanted_bytes);
        setup.stats.set(Metric::ChannelCapacity, setup.capacity());
        Ok(Arc::new(Self {
            setup,
            id: segment.name.channel_id,
            writer: Mutex::new(Writer {
                segment,
                end: survey.end,
                cursors: survey.cursors,
                is_closed: false,
                snapshot_bytes: 0,
                reserved_bytes,
                may_enlarge_reserve,
                filled_offset: 0,
            }),
            synced_file: Mutex::new(Some(synced_file)),
            retention: Mutex::new(Retention::new(survey.segments)),
            handover: Mutex::default(),
            written: Condvar::new(),
            progress: watch::Sender::new(Progress { synced: survey.end, ..Progress::default() }),
            inputs: Arc::default(),
            totals_since_ms: OnceLock::new(),
            damage,
            accounts: Mutex::default(),
        })
        .with_fullness_in_stats())
    }

    fn with_fullness_in_stats(self: Arc<Self>) -> Arc<Self> {
        let progress = self.watch();
        self.stats().ask_fullness_of(move || progress.borrow().is_full);
        self
    }

    pub fn stats(&self) -> &Arc<Stats> {
        &self.setup.stats
    }

    pub fn progress(&self) -> Progress {
        *self.progress.borrow()
    }

    pub fn watch(&self) -> watch::Receiver<Progress> {
        self.progress.subscribe()
    }

    /// Returns the size of batch that sources should aim for.
    pub fn batch_bytes(&self) -> usize {
        self.setup.batch_bytes()
    }

    /// Returns the first offset that is still on disk.
    pub fn oldest_offset(&self) -> u64 {
        self.retention.lock().oldest_offset()
    }

    /// Returns the offset before which no event depends on this disk, or on the disk of an agent
    /// that it was sent to.
    pub fn published_offset(&self) -> u64 {
        self.retention.lock().published.values().min().copied().unwrap_or(0)
    }

    /// Records how far `sink` has published. With `None`, its earlier offset stands, or else zero.
    pub fn note_published(&self, sink: &str, offset: Option<u64>) {
        let mut retention = self.retention.lock();
        let published = retention.published.entry(sink.to_owned()).or_default();
        *published = offset.unwrap_or(*published);
    }

    /// Raises [`Progress::flush_offset`] to `offset`.
    pub fn flush_before(&self, offset: u64) {
        self.progress.send_if_modified(|progress| {
            let is_higher = offset > progress.flush_offset;
            progress.flush_offset = progress.flush_offset.max(offset);
            is_higher
        });
    }

    /// Returns the channel's random id, which stays the same when the channel is renamed.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Returns the end of the last frame, which may not be synced yet.
    pub fn written_offset(&self) -> u64 {
        self.writer.lock().end.offset
    }

    /// Returns the oldest offset that each sink still needs, by the sink's name. The sink has
    /// durably published everything before it.
    pub fn needed_offsets(&self) -> BTreeMap<String, u64> {
        self.retention.lock().needed.clone()
    }

    /// Returns where the oldest segment ends. No space is freed until every sink has passed there.
    pub fn oldest_segment_end(&self) -> u64 {
        self.retention.lock().segments.get(1).map_or(u64::MAX, |name| name.base)
    }

    /// Makes the channel's watermark wait for `part`. Call this before the channel's sinks run.
    pub fn join(&self, part: &Arc<Stats>) -> Input {
        self.inputs.join(part)
    }

    /// Sets an input's watermark. Call this only after every event up to the watermark's time is
    /// written.
    pub fn set_watermark(&self, input: &Input, watermark: Watermark) {
        input.set(watermark, self.written_offset());
    }

    pub fn watermarks(&self) -> WatermarkReader {
        WatermarkReader::new(self.inputs.clone())
    }

    /// Returns how long the markers of the channel's sinks wait for a sender that has gone silent.
    pub fn forget_sender_after(&self) -> Duration {
        self.inputs.forget_sender_after()
    }

    pub fn folder(&self) -> &Path {
        &self.setup.folder
    }

    /// Returns each sink's share of the capacity that the log does not use at present.
    pub fn unused_bytes_per_sink(&self) -> u64 {
        let used = self.progress().synced.offset.saturating_sub(self.oldest_offset());
        let unused = self.setup.capacity().saturating_sub(used + 2 * self.setup.segment_bytes());
        unused / self.retention.lock().needed.len().max(1) as u64
    }

    /// Makes the channel hand indexed frames over in memory, for as long as the result is held.
    pub fn open_handover(&self) -> Arc<Handover> {
        let mut shared = self.handover.lock();
        let handover = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&handover);
        handover
    }

    /// Returns whether a sink would take the next frame's index, so that it is worth keeping.
    pub fn wants_index(&self) -> bool {
        let handover = self.handover.lock().upgrade();
        handover.is_some_and(|handover| handover.wants(self.progress().synced.offset))
    }

    /// Opens a temporary file without a name, on the channel's disk.
    pub fn scratch_file(&self) -> io::Result<Arc<dyn File>> {
        self.setup.disk.open(self.folder(), Access::Unnamed)
    }

    /// Calls `read` with the cursors as they are written, which may be ahead of what is synced.
    pub fn with_cursors<T>(&self, read: impl FnOnce(&Cursors) -> T) -> T {
        read(&self.writer.lock().cursors)
    }

    /// Does what `with_cursors` does, and first returns the offset at which the log then ends.
    pub fn with_cursors_at_end<T>(&self, read: impl FnOnce(&Cursors) -> T) -> (u64, T) {
        let writer = self.writer.lock();
        (writer.end.offset, read(&writer.cursors))
    }

    /// Makes the channel's sources keep running totals, for as long as the channel is open. A sink
    /// that needs them must call this when it is opened, before the sources run.
    pub fn keep_totals(&self) {
        self.totals_since_ms.get_or_init(|| self.wall_ms());
    }

    /// Returns when a sink first asked for totals, or `None` if the channel keeps none.
    pub fn totals_since_ms(&self) -> Option<i64> {
        self.totals_since_ms.get().copied()
    }

    pub(super) fn wall_ms(&self) -> i64 {
        self.setup.clock.wall_ms()
    }

    /// Records the oldest offset that `sink` needs. Every sink must be registered before any sink
    /// calls `release`, or segments that it needs could be freed.
    pub fn register(&self, sink: &str, needed_offset: u64) {
        self.retention.lock().needed.insert(sink.to_owned(), needed_offset);
        self.update_backlog_metric();
    }

    /// Forgets every sink that is not in `sinks`, so that it holds no segment back.
    pub fn forget_sinks_but(&self, sinks: &[&str]) {
        self.retention.lock().forget_sinks_but(sinks);
        self.accounts.lock().retain(|sink, _| sinks.contains(&sink.as_str()));
        self.update_backlog_metric();
    }

    /// Sets the capacity for the frames to come. Data that is already on disk beyond the new
    /// capacity stays until the sinks have passed it.
    pub fn set_capacity(&self, capacity: u64) {
        self.setup.set_capacity(capacity);
        self.stats().set(Metric::ChannelCapacity, capacity);
    }

    /// Makes everything written so far durable and visible.
    pub fn sync(&self) -> io::Result<()> {
        let (segment, end) = {
            let writer = self.writer.lock();
            (writer.segment.clone(), writer.end)
        };
        self.sync_to(&segment, end)
    }

    /// Syncs whenever there is something to sync, until `close`.
    pub fn sync_until_closed(&self) -> io::Result<()> {
        loop {
            let mut writer = self.writer.lock();
            while writer.end == self.progress().synced {
                if writer.is_closed {
                    return Ok(());
                }
                self.written.wait(&mut writer);
            }
            drop(writer);
            self.sync()?;
        }
    }

    /// Syncs the log for the last time. Call this once the sources have stopped.
    pub fn close(&self) -> io::Result<()> {
        self.writer.lock().is_closed = true;
        self.written.notify_all();
        self.sync()?;
        let Some(synced_file) = &*self.synced_file.lock() else { return Ok(()) };
        had_room(synced_file.write(self.progress().synced))?;
        synced_file.sync()
    }

    /// Syncs `segment`, and shows readers the frames up to `end`. After a failure every later call
    /// fails too, since the `synced` file is not put back.
    #[track_caller]
    fn sync_to(&self, segment: &Segment, end: Position) -> io::Result<()> {
        let _busy = self.stats().busy();
        let mut guard = self.synced_file.lock();
        let synced_file = guard.take().ok_or_else(|| io::Error::other("an earlier sync failed"))?;
        if end > self.progress().synced {
            let began = Instant::now();
            segment.file.sync()?;
            self.stats().observe(Timing::Sync, began.elapsed());
            self.announce_synced(end);
            // This file is only evidence for recovery and may lag, so a failure does no harm.
            let _ = synced_file.write(end);
        }
        *guard = Some(synced_file);
        Ok(())
    }

    fn announce_synced(&self, end: Position) {
        self.progress.send_modify(|progress| progress.synced = end);
        self.stats().add(Metric::ChannelSyncs, 1);
        self.update_backlog_metric();
    }

    /// Updates the metric of how many bytes some sink still needs.
    fn update_backlog_metric(&self) {
        let end = self.progress().synced.offset;
        let needed = self.retention.lock().least_needed().unwrap_or(end);
        self.stats().set(Metric::ChannelBytes, end.saturating_sub(needed));
    }

    pub(super) fn locate(&self, offset: u64) -> (Option<Name>, u64) {
        self.retention.lock().locate(offset)
    }

    /// Opens a segment for reading. Returns `None` if its file is gone.
    pub(super) fn open_segment(&self, name: Name) -> io::Result<Option<Segment>> {
        absent_is_none(Segment::open(&*self.setup.disk, &self.setup.folder, name, Access::Read))
    }
}
