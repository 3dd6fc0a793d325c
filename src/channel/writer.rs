//! Everything that changes the log: recovery, appending, starting segments and freeing them.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

use super::segment::Name;
use super::{
    Channel, Cursors, DamageLog, Draft, Mark, Position, Progress, Retention, Segment, Setup,
    Survey, Update,
};
use crate::base::disk::{Access, absent_is_none, had_room};
use crate::event::Batch;
use crate::telemetry::Metric;

/// The next segment, with its space set aside, so that a full disk can still drain.
const SPARE: &str = "spare";
const APPENDING: &str = "appending";
const WRITEBACK_BYTES: u64 = 4 << 20;

pub(super) struct Writer {
    pub segment: Segment,
    pub end: Position,
    pub cursors: Cursors,
    pub is_closed: bool,
    snapshot_bytes: u64,
}

impl Channel {
    /// Opens the channel, making or repairing it as needed. See [`Survey::take`] for `seen`.
    pub fn open(setup: Setup, seen: Position) -> io::Result<Arc<Self>> {
        let (disk, folder) = (&*setup.disk, &setup.folder);
        disk.create_durable_folders(folder)?;
        let mut survey = Survey::take(disk, folder, seen)?;
        let damage = DamageLog::new(setup.disk.clone(), folder, setup.stats.clone());
        let segment = match survey.segments.last() {
            Some(&name) => Segment::open(disk, folder, name, Access::Write)?,
            None => {
                let (segment, end) =
                    write_spare(&setup, fastrand::u64(..), survey.end, &survey.cursors)?;
                name_spare(&setup, &segment)?;
                (survey.segments, survey.end) = (vec![segment.name], end);
                segment
            }
        };
        for range in survey.damage {
            damage.report_range(Some(&segment), range);
        }
        // Frames after a torn one would make their cursors skip its lines. And what is left of
        // the torn one could be made whole by a second torn write of the same lines.
        if segment.file_end()? > survey.end.offset {
            segment.file.set_size(survey.end.offset - segment.name.base)?;
        }
        // After a failed sync, pages can look clean and yet not be on disk. Dirty them again.
        let unproven = (survey.end.offset - survey.proven_offset) as usize;
        let tail = segment.read(survey.proven_offset, unproven, &mut Default::default())?;
        had_room(segment.write(survey.proven_offset, &tail))?;
        segment.file.sync()?;
        let id = segment.name.channel_id;
        let mark = Mark::open(disk, folder, id)?;
        disk.sync_folder(folder)?;

        had_room(mark.write(survey.end))?;
        setup.stats.set(Metric::ChannelCapacity, setup.capacity);
        let bases: VecDeque<_> = survey.segments.iter().map(|name| name.base).collect();
        let channel = Self {
            setup,
            id,
            writer: Mutex::new(Writer {
                segment,
                end: survey.end,
                cursors: survey.cursors,
                is_closed: false,
                snapshot_bytes: 0,
            }),
            mark: Mutex::new(Some(mark)),
            retention: Mutex::new(Retention { bases, needed: BTreeMap::new() }),
            written: Condvar::new(),
            progress: watch::Sender::new(Progress { synced: survey.end, ..Progress::default() }),
            damage,
        };
        had_room(channel.writer.lock().segment.file.reserve(channel.segment_bytes()))?;
        channel.reserve_spare();
        Ok(Arc::new(channel))
    }

    /// Writes a frame and gives the offset that must be synced before it counts, or `None` if
    /// there is no room yet.
    pub fn append(&self, draft: &Draft) -> io::Result<Option<u64>> {
        let _busy = self.stats().busy();
        let mut writer = self.writer.lock();
        let has_room = self.is_within_capacity(&writer, draft);
        let is_written = has_room && self.write_or_roll(&mut writer, draft)?;
        if has_room && !is_written {
            let folder = &self.setup.folder;
            self.stats()
                .fail(APPENDING, format!("the disk under {folder:?} is full; sources wait"));
        }
        if !is_written || !draft.data.is_empty() {
            self.progress.send_if_modified(|progress| {
                std::mem::replace(&mut progress.is_full, !is_written) == is_written
            });
        }
        if !is_written {
            return Ok(None);
        }
        self.stats().recover(APPENDING);
        draft.update.clone().apply(&mut writer.cursors);
        self.written.notify_one();
        Ok(Some(writer.end.offset))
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
        while let Some(name) = self.take_passed_segment() {
            // With no spare, the space is kept: on a full disk another program would take it.
            let writer = self.writer.lock();
            let is_spare = disk.rename(&name.path(folder), &folder.join(SPARE)).is_ok();
            drop(writer);
            if !is_spare {
                absent_is_none(disk.remove(&name.path(folder)))?;
            }
            self.progress.send_modify(|_| {});
        }
        Ok(())
    }

    fn take_passed_segment(&self) -> Option<Name> {
        let mut retention = self.retention.lock();
        if retention.bases.get(1)? > retention.needed.values().min()? {
            return None;
        }
        Some(Name { base: retention.bases.pop_front()?, channel_id: self.id })
    }

    /// Cursor changes always fit, and so does anything while there is no segment to free.
    fn is_within_capacity(&self, writer: &Writer, draft: &Draft) -> bool {
        let oldest = self.oldest_offset();
        // The spare and the unused part of the last segment count too.
        let on_disk = writer.end.offset - oldest + draft.bytes() + 2 * self.segment_bytes();
        on_disk <= self.setup.capacity
            || oldest == writer.segment.name.base
            || draft.data.is_empty()
    }

    fn write_or_roll(&self, writer: &mut Writer, draft: &Draft) -> io::Result<bool> {
        let used = writer.end.offset - writer.segment.name.base;
        let has_frames = used > writer.snapshot_bytes;
        // Very many cursors make segments larger, so that snapshots stay a small share.
        let limit = self.segment_bytes().max(4 * writer.snapshot_bytes);
        if (!has_frames || used + draft.bytes() <= limit) && had_room(self.write(writer, draft))? {
            return Ok(true);
        }
        Ok(has_frames && self.roll(writer)? && had_room(self.write(writer, draft))?)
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
        Ok(())
    }

    /// Starts the next segment, unless the disk is full.
    fn roll(&self, writer: &mut Writer) -> io::Result<bool> {
        // Only the last segment may have a torn tail.
        self.sync_to(&writer.segment, writer.end)?;
        let mut guard = self.mark.lock();
        let (segment, end) = match write_spare(&self.setup, self.id, writer.end, &writer.cursors) {
            Err(error) if crate::base::disk::is_full(&error) => return Ok(false),
            outcome => outcome?,
        };
        // Past this point a failure leaves the last segment in doubt, so nothing more is synced.
        let mark = guard.take();
        name_spare(&self.setup, &segment)?;
        self.retention.lock().bases.push_back(segment.name.base);
        writer.snapshot_bytes = end.offset - segment.name.base;
        (writer.segment, writer.end) = (segment, end);
        self.announce_synced(end);
        *guard = mark;
        // A spare made while the disk was full may be short of its space.
        had_room(writer.segment.file.reserve(self.segment_bytes()))?;
        self.reserve_spare();
        Ok(true)
    }

    /// If this fails, the next freed segment becomes the spare.
    fn reserve_spare(&self) {
        let path = self.setup.folder.join(SPARE);
        let spare = self.setup.disk.open(&path, Access::Write);
        if spare.and_then(|file| file.reserve(self.segment_bytes())).is_err() {
            let _ = self.setup.disk.remove(&path);
        }
    }
}

/// Begins the spare with a snapshot. Gives it as a segment, and the snapshot's end.
fn write_spare(
    setup: &Setup,
    channel_id: u64,
    start: Position,
    cursors: &Cursors,
) -> io::Result<(Segment, Position)> {
    let path = setup.folder.join(SPARE);
    let file = setup.disk.open(&path, Access::Write)?;
    let segment = Segment { name: Name { base: start.offset, channel_id }, file };
    let snapshot = Draft::new(&Batch::default(), Update::Snapshot(cursors.clone()))?;
    let (header, bytes) = snapshot.place(channel_id, start, start.offset, setup.clock.wall_ms());
    if let Err(error) = segment.write(start.offset, &bytes) {
        let _ = setup.disk.remove(&path);
        return Err(error);
    }
    Ok((segment, header.end()))
}

fn name_spare(setup: &Setup, segment: &Segment) -> io::Result<()> {
    segment.file.sync()?;
    setup.disk.rename(&setup.folder.join(SPARE), &segment.name.path(&setup.folder))?;
    setup.disk.sync_folder(&setup.folder)
}
