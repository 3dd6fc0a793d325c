//! The open log: appending, syncing, starting segments and freeing them.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::watch;

use super::cursor::{Cursors, Update};
use super::damage::DamageLog;
use super::frame::Draft;
use super::position::Position;
use super::recovery::{Recovered, recover};
use super::retention::Retention;
use super::segment::{Name, Segment};
use super::setup::Setup;
use super::spare;
use super::synced_file::SyncedFile;
use super::tallies::Tallies;
use super::version::Version;
use super::watermark::{Input, Inputs, Watermark, WatermarkReader};
use crate::base::disk::{Access, File, absent_is_none, had_room, is_full};
use crate::event::Batch;
use crate::telemetry::{Metric, Stats, Timing};

const APPENDING: &str = "appending";
const WRITEBACK_BYTES: u64 = 4 << 20;
static ZEROS: [u8; 256 << 10] = [0; 256 << 10];

/// What sources and sinks wait on. It is also announced again whenever space is freed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub synced: Position,
    /// A source has found no room since a segment was last freed, so sinks should let the oldest go.
    pub is_full: bool,
}

/// Locks are taken in the order of the fields.
pub struct Channel {
    setup: Setup,
    id: u64,
    writer: Mutex<Writer>,
    /// Held through a sync. `None` once one has failed.
    synced_file: Mutex<Option<SyncedFile>>,
    retention: Mutex<Retention>,
    written: Condvar,
    progress: watch::Sender<Progress>,
    inputs: Arc<Inputs>,
    pub damage: DamageLog,
    /// By sink.
    pub accounts: Mutex<BTreeMap<String, Account>>,
}

/// What a sink shows to a source that waits until its input is published.
pub struct Account {
    pub tallies: Tallies,
    /// Where a group puts events for its members. `None` until the sink has opened.
    pub buffers: Option<Vec<Weak<Channel>>>,
}

/// Room for one frame. Nobody else writes to the channel while it is held.
pub struct Claim<'a> {
    channel: &'a Channel,
    writer: MutexGuard<'a, Writer>,
    draft: &'a Draft,
}

struct Writer {
    segment: Segment,
    end: Position,
    cursors: Cursors,
    is_closed: bool,
    /// The size of the segment's first frame, or zero if an earlier run wrote it.
    snapshot_bytes: u64,
    /// How much of the segment is known to have its space on the disk.
    reserved_bytes: u64,
    /// The offset up to which the segment has been filled with zeros.
    filled_offset: u64,
}

impl Channel {
    /// Opens the channel, making or repairing it as needed. `seen` is the furthest position that
    /// a sink has recorded.
    pub fn open(setup: Setup, seen: Position) -> io::Result<Arc<Self>> {
        let damage = DamageLog::new(setup.disk.clone(), &setup.folder, setup.stats.clone());
        let Recovered { survey, segment, synced_file } = recover(&setup, seen, &damage)?;
        let reserved_bytes = reserve_whole(&segment, &setup)?;
        spare::reserve(&setup);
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
                filled_offset: 0,
            }),
            synced_file: Mutex::new(Some(synced_file)),
            retention: Mutex::new(Retention::new(survey.segments)),
            written: Condvar::new(),
            progress: watch::Sender::new(Progress { synced: survey.end, ..Progress::default() }),
            inputs: Arc::default(),
            damage,
            accounts: Mutex::default(),
        })
        .reporting_fullness())
    }

    fn reporting_fullness(self: Arc<Self>) -> Arc<Self> {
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

    /// The size that sources should aim for.
    pub fn batch_bytes(&self) -> usize {
        self.setup.batch_bytes()
    }

    /// The first offset still on disk.
    pub fn oldest_offset(&self) -> u64 {
        self.retention.lock().segments.front().map_or(0, |name| name.base)
    }

    /// Random, and the same under any name.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The end of the last frame, which may not be synced yet.
    pub fn written_offset(&self) -> u64 {
        self.writer.lock().end.offset
    }

    /// By sink: it has durably published everything before this.
    pub fn needed_offsets(&self) -> BTreeMap<String, u64> {
        self.retention.lock().needed.clone()
    }

    /// Where the oldest segment ends. Nothing is freed until every sink has passed that.
    pub fn oldest_segment_end(&self) -> u64 {
        self.retention.lock().segments.get(1).map_or(u64::MAX, |name| name.base)
    }

    /// Makes the channel's watermark wait for `part`. Call before the channel's sinks run.
    pub fn join(&self, part: &Arc<Stats>) -> Input {
        self.inputs.join(part)
    }

    /// Call once everything that `watermark` speaks of is written.
    pub fn set_watermark(&self, input: &Input, watermark: Watermark) {
        input.set(watermark, self.written_offset());
    }

    pub fn watermarks(&self) -> WatermarkReader {
        WatermarkReader::new(self.inputs.clone())
    }

    /// How long its sinks' markers wait for a silent sender.
    pub fn patience(&self) -> Duration {
        self.inputs.patience()
    }

    pub fn folder(&self) -> &Path {
        &self.setup.folder
    }

    /// Each sink's share of the capacity that the log leaves for now.
    pub fn unused_bytes_per_sink(&self) -> u64 {
        let used = self.progress().synced.offset.saturating_sub(self.oldest_offset());
        let unused = self.setup.capacity().saturating_sub(used + 2 * self.setup.segment_bytes());
        unused / self.retention.lock().needed.len().max(1) as u64
    }

    /// One without a name, on the channel's disk.
    pub fn scratch_file(&self) -> io::Result<Arc<dyn File>> {
        self.setup.disk.open(self.folder(), Access::Unnamed)
    }

    /// Cursors as written, which may be ahead of what is synced.
    pub fn with_cursors<T>(&self, read: impl FnOnce(&Cursors) -> T) -> T {
        read(&self.writer.lock().cursors)
    }

    /// Every sink must be registered before any calls `release`.
    pub fn register(&self, sink: &str, needed_offset: u64) {
        self.retention.lock().needed.insert(sink.to_owned(), needed_offset);
        self.measure();
    }

    /// The other sinks no longer hold any segment back.
    pub fn forget_sinks_but(&self, sinks: &[&str]) {
        self.retention.lock().needed.retain(|sink, _| sinks.contains(&sink.as_str()));
        self.accounts.lock().retain(|sink, _| sinks.contains(&sink.as_str()));
        self.measure();
    }

    /// Holds from the next frame on. What is on disk beyond it stays until the sinks pass it.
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

    /// Call once the sources have stopped.
    pub fn close(&self) -> io::Result<()> {
        self.writer.lock().is_closed = true;
        self.written.notify_all();
        self.sync()?;
        let Some(synced_file) = &*self.synced_file.lock() else { return Ok(()) };
        had_room(synced_file.write(self.progress().synced))?;
        synced_file.sync()
    }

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
        self.measure();
    }

    fn measure(&self) {
        let end = self.progress().synced.offset;
        let needed = self.retention.lock().least_needed().unwrap_or(end);
        self.stats().set(Metric::ChannelBytes, end.saturating_sub(needed));
    }

    pub(super) fn locate(&self, offset: u64) -> (Option<Name>, u64) {
        self.retention.lock().locate(offset)
    }

    /// `None` if its file is gone.
    pub(super) fn open_segment(&self, name: Name) -> io::Result<Option<Segment>> {
        absent_is_none(Segment::open(&*self.setup.disk, &self.setup.folder, name, Access::Read))
    }

    /// Writes a frame and gives the offset that must be synced before it counts, or `None` if
    /// there is no room yet.
    pub fn append(&self, draft: &Draft) -> io::Result<Option<u64>> {
        self.claim(draft)?.map_or(Ok(None), Claim::write)
    }

    /// Like `append`, but beyond the capacity if need be. The caller must bound such frames.
    pub fn append_even_if_full(&self, draft: &Draft) -> io::Result<Option<u64>> {
        Claim { channel: self, writer: self.writer.lock(), draft }.write()
    }

    /// Makes room for a frame, or gives `None`. Claim several channels in the order of their names.
    pub fn claim<'a>(&'a self, draft: &'a Draft) -> io::Result<Option<Claim<'a>>> {
        let _busy = self.stats().busy();
        let mut writer = self.writer.lock();
        if !self.is_within_capacity(&writer, draft) {
            self.set_full(true);
            return Ok(None);
        }
        let has_room = self.here_or_in_next_segment(&mut writer, draft, Self::reserve)?;
        Ok(has_room.then_some(Claim { channel: self, writer, draft }))
    }

    fn set_full(&self, is_full: bool) {
        self.progress.send_if_modified(|progress| {
            std::mem::replace(&mut progress.is_full, is_full) != is_full
        });
    }

    /// Edits the cursors durably. For use while no source runs.
    pub fn edit_cursors(&self, edit: impl FnOnce(&mut Cursors)) -> io::Result<()> {
        let mut cursors = self.with_cursors(Cursors::clone);
        edit(&mut cursors);
        let draft = Draft::new(&Batch::default(), Update::Snapshot(cursors))?;
        self.append(&draft)?.ok_or(io::ErrorKind::StorageFull)?;
        self.sync()
    }

    /// Records that `sink` has durably passed everything before `offset`, and frees the segments
    /// that every sink has passed.
    pub fn release(&self, sink: &str, offset: u64) -> io::Result<()> {
        self.register(sink, offset);
        let Setup { disk, folder, .. } = &self.setup;
        let take_passed = || self.retention.lock().take_passed();
        while let Some(name) = take_passed() {
            // If there is no spare, this segment becomes it. Deleting it on a full disk would let
            // another program take the space.
            let writer = self.writer.lock();
            let is_spare = disk.rename(&name.path(folder), &spare::path(&self.setup)).is_ok();
            drop(writer);
            if !is_spare {
                absent_is_none(disk.remove_large(&name.path(folder)))?;
            }
            self.progress.send_modify(|progress| progress.is_full = false);
        }
        Ok(())
    }

    /// Forgetting cursors always fits. So does any frame while the log has one segment, since
    /// waiting could free nothing.
    fn is_within_capacity(&self, writer: &Writer, draft: &Draft) -> bool {
        let oldest = self.oldest_offset();
        // The spare and the unused part of the last segment count too.
        let on_disk = writer.end.offset - oldest + draft.bytes() + 2 * self.setup.segment_bytes();
        // So cursors may use up that part, which lets a source note what waits for it.
        let fits_last_segment = writer.end.offset - writer.segment.name.base + draft.bytes()
            <= self.setup.segment_bytes();
        on_disk <= self.setup.capacity()
            || oldest == writer.segment.name.base
            || (draft.data.is_empty() && (fits_last_segment || draft.update.only_tidies()))
    }

    /// Does `put` in the last segment, or else in a new one. False if the disk is full.
    fn here_or_in_next_segment(
        &self,
        writer: &mut Writer,
        draft: &Draft,
        put: fn(&Self, &mut Writer, &Draft) -> io::Result<()>,
    ) -> io::Result<bool> {
        let used = writer.end.offset - writer.segment.name.base;
        let has_frames = used > writer.snapshot_bytes;
        // Very many cursors make segments larger, so that snapshots stay a small share.
        let limit = self.setup.segment_bytes().max(4 * writer.snapshot_bytes);
        let fits = !has_frames || (used + draft.bytes() <= limit);
        // A segment that an earlier release began is only read from now on.
        let is_current = writer.segment.name.version == Version::CURRENT;
        let is_done = (is_current && fits && had_room(put(self, writer, draft))?)
            || (has_frames && self.roll(writer)? && had_room(put(self, writer, draft))?);
        if !is_done {
            let folder = &self.setup.folder;
            self.stats()
                .fail(APPENDING, format!("the disk under {folder:?} is full; sources wait"));
            self.set_full(true);
        }
        Ok(is_done)
    }

    fn reserve(&self, writer: &mut Writer, draft: &Draft) -> io::Result<()> {
        let needed = writer.end.offset - writer.segment.name.base + draft.bytes();
        if needed > writer.reserved_bytes {
            writer.segment.file.reserve(needed)?;
            writer.reserved_bytes = needed;
        }
        Ok(())
    }

    fn write(&self, writer: &mut Writer, draft: &Draft) -> io::Result<()> {
        let synced = self.progress().synced.offset;
        let (header, head) = draft.place(self.id, writer.end, synced, self.setup.clock.wall_ms());
        writer.segment.write(header.start.offset, &head)?;
        writer.segment.write(header.data_offset(), &draft.data)?;
        writer.end = header.end();
        if header.start.offset / WRITEBACK_BYTES != writer.end.offset / WRITEBACK_BYTES {
            writer.segment.file.start_writeback();
        }
        let step = (self.setup.segment_bytes() / 8).min(ZEROS.len() as u64);
        if writer.end.offset >= writer.filled_offset && draft.bytes() < step / 16 {
            writer.fill_ahead(step)?;
        }
        Ok(())
    }

    /// Starts the next segment, unless the disk is full.
    fn roll(&self, writer: &mut Writer) -> io::Result<bool> {
        // Recovery looks for a torn tail only in the last segment, so this one is synced first.
        self.sync_to(&writer.segment, writer.end)?;
        let mut guard = self.synced_file.lock();
        let (segment, end) = match spare::begin(&self.setup, self.id, writer.end, &writer.cursors) {
            Err(error) if is_full(&error) => return Ok(false),
            outcome => outcome?,
        };
        // Past this point a failure leaves the last segment in doubt, so nothing more is synced.
        let synced_file = guard.take();
        spare::make_last_segment(&self.setup, &segment)?;
        self.retention.lock().segments.push_back(segment.name);
        writer.snapshot_bytes = end.offset - segment.name.base;
        (writer.segment, writer.end, writer.reserved_bytes) = (segment, end, 0);
        writer.filled_offset = 0;
        self.announce_synced(end);
        *guard = synced_file;
        // A spare made while the disk was full may be short of its space.
        writer.reserved_bytes = reserve_whole(&writer.segment, &self.setup)?;
        spare::reserve(&self.setup);
        Ok(true)
    }
}

impl Writer {
    /// A sync is quicker if the file has not grown, so small frames go where zeros already are.
    fn fill_ahead(&mut self, bytes: u64) -> io::Result<()> {
        let room = (self.segment.name.base + self.reserved_bytes).saturating_sub(self.end.offset);
        let zeros = &ZEROS[..bytes.min(room) as usize];
        self.filled_offset = self.end.offset + zeros.len() as u64;
        had_room(self.segment.write(self.end.offset, zeros)).map(drop)
    }
}

impl Claim<'_> {
    /// Gives what `append` does. `None` only on a file system that cannot set space aside.
    pub fn write(self) -> io::Result<Option<u64>> {
        let Self { channel, mut writer, draft } = self;
        let _busy = channel.stats().busy();
        if !channel.here_or_in_next_segment(&mut writer, draft, Channel::write)? {
            return Ok(None);
        }
        // A frame without events is small, so it does not show that there is room.
        if !draft.data.is_empty() {
            channel.set_full(false);
        }
        channel.stats().recover(APPENDING);
        draft.update.clone().apply(&mut writer.cursors);
        channel.written.notify_one();
        Ok(Some(writer.end.offset))
    }
}

/// Gives the bytes that are sure to have their space, which on a full disk is none.
fn reserve_whole(segment: &Segment, setup: &Setup) -> io::Result<u64> {
    let bytes = setup.segment_bytes();
    Ok(if had_room(segment.file.reserve(bytes))? { bytes } else { 0 })
}
