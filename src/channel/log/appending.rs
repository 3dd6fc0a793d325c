//! Appends frames within the channel's capacity, and starts a new segment when one is full.

use std::io;

use parking_lot::MutexGuard;

use super::{Channel, Writer};
use crate::base::disk::{had_room, is_full};
use crate::channel::cursor::{Cursors, Update};
use crate::channel::frame::Draft;
use crate::channel::segment::Segment;
use crate::channel::spare;
use crate::channel::version::Version;
use crate::event::Batch;

/// The name of the task that the status shows as failing while the disk is full.
const APPENDING: &str = "appending";
/// The number of appended bytes after which the kernel is asked to start writing them to disk.
const WRITEBACK_BYTES: u64 = 4 << 20;
static ZEROS: [u8; 256 << 10] = [0; 256 << 10];

/// Room for one frame. Nobody else can write to the channel while the claim is held.
pub struct Claim<'a> {
    channel: &'a Channel,
    writer: MutexGuard<'a, Writer>,
    draft: &'a Draft,
}

impl Channel {
    /// Writes a frame, and returns the offset that must be synced before the frame may be
    /// acknowledged. Returns `None` if there is no room yet.
    pub fn append(&self, draft: &Draft) -> io::Result<Option<u64>> {
        self.claim(draft)?.map_or(Ok(None), Claim::write)
    }

    /// Does what `append` does, but goes beyond the capacity if need be. The caller must limit how
    /// many such frames it writes.
    pub fn append_even_if_full(&self, draft: &Draft) -> io::Result<Option<u64>> {
        Claim { channel: self, writer: self.writer.lock(), draft }.write()
    }

    /// Makes room for a frame, or returns `None` if there is none. A caller that claims several
    /// channels must do so in the order of their names, to avoid deadlock.
    pub fn claim<'a>(&'a self, draft: &'a Draft) -> io::Result<Option<Claim<'a>>> {
        let _busy = self.stats().busy();
        let mut writer = self.writer.lock();
        while !self.is_within_capacity(&writer, draft) {
            if !self.make_room(&writer)? {
                self.set_full(true);
                return Ok(None);
            }
        }
        let has_room = self.put_at_end(&mut writer, draft, Self::reserve)?;
        Ok(has_room.then_some(Claim { channel: self, writer, draft }))
    }

    fn set_full(&self, is_full: bool) {
        self.progress.send_if_modified(|progress| {
            std::mem::replace(&mut progress.is_full, is_full) != is_full
        });
    }

    /// Edits the cursors durably. Use this only while no source runs.
    pub fn edit_cursors(&self, edit: impl FnOnce(&mut Cursors)) -> io::Result<()> {
        let mut cursors = self.with_cursors(Cursors::clone);
        edit(&mut cursors);
        let draft = Draft::new(&Batch::default(), Update::Snapshot(cursors))?;
        self.append(&draft)?.ok_or(io::ErrorKind::StorageFull)?;
        self.sync()
    }

    /// Returns whether the capacity allows this frame.
    /// - A frame that only forgets cursors always fits.
    /// - Any frame fits while the log has one segment, since waiting could free nothing.
    fn is_within_capacity(&self, writer: &Writer, draft: &Draft) -> bool {
        let oldest = self.oldest_offset();
        // The spare and the unused part of the last segment take disk space too.
        let on_disk = writer.end.offset - oldest + draft.bytes() + 2 * self.setup.segment_bytes();
        // Since that unused part is already counted, frames without events may fill it. That lets a
        // source record what it has yet to read while the channel is full.
        let fits_last_segment = writer.end.offset - writer.segment.name.base + draft.bytes()
            <= self.setup.segment_bytes();
        on_disk <= self.setup.capacity()
            || oldest == writer.segment.name.base
            || (draft.data.is_empty() && (fits_last_segment || draft.update.is_housekeeping()))
    }

    /// Calls `put` where the frame goes, and gives up kept segments while the disk is full. Returns
    /// false if it stays full.
    fn put_at_end(
        &self,
        writer: &mut Writer,
        draft: &Draft,
        put: fn(&Self, &mut Writer, &Draft) -> io::Result<()>,
    ) -> io::Result<bool> {
        while !self.put_in_last_or_new_segment(writer, draft, put)? {
            if !self.make_room(writer)? {
                let folder = &self.setup.folder;
                let cause = format!("the disk under {folder:?} is full; sources wait");
                self.stats().fail(APPENDING, cause);
                self.set_full(true);
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Calls `put` for the last segment. If the frame does not fit there, starts a new segment and
    /// calls `put` for that. Returns false if the disk is full.
    fn put_in_last_or_new_segment(
        &self,
        writer: &mut Writer,
        draft: &Draft,
        put: fn(&Self, &mut Writer, &Draft) -> io::Result<()>,
    ) -> io::Result<bool> {
        let used = writer.end.offset - writer.segment.name.base;
        let has_frames = used > writer.snapshot_bytes;
        // With very many cursors the snapshot is large, so segments grow to keep it a small share.
        let limit = self.setup.segment_bytes().max(4 * writer.snapshot_bytes);
        let fits = !has_frames || (used + draft.bytes() <= limit);
        // A segment of an earlier format is never appended to.
        let is_current = writer.segment.name.version == Version::CURRENT;
        if is_current && fits && had_room(put(self, writer, draft))? {
            return Ok(true);
        }
        // The spare's space is reserved, so a new segment can take the frame even on a full disk.
        let has_new_segment = has_frames && self.roll(writer)?;
        if has_new_segment { had_room(put(self, writer, draft)) } else { Ok(false) }
    }

    /// Reserves the disk space that the frame needs in the last segment.
    fn reserve(&self, writer: &mut Writer, draft: &Draft) -> io::Result<()> {
        let needed = writer.end.offset - writer.segment.name.base + draft.bytes();
        let is_in_use = !draft.data.is_empty() || needed > writer.reserved_bytes;
        if is_in_use && std::mem::take(&mut writer.may_enlarge_reserve) {
            let whole = try_to_reserve(&writer.segment, self.setup.segment_bytes())?;
            writer.reserved_bytes = writer.reserved_bytes.max(whole);
            spare::reserve(&self.setup, self.setup.segment_bytes());
        }
        if needed > writer.reserved_bytes {
            writer.segment.file.reserve(needed)?;
            writer.reserved_bytes = needed;
        }
        Ok(())
    }

    fn write(&self, writer: &mut Writer, draft: &Draft) -> io::Result<()> {
        let synced = self.progress().synced.offset;
        let (header, head) =
            draft.encode_at(self.id, writer.end, synced, self.setup.clock.wall_ms());
        debug_assert_eq!(writer.segment.name.version, Version::CURRENT);
        debug_assert!(synced <= header.start.offset, "only written frames are synced");
        writer.segment.write(header.start.offset, &head)?;
        writer.segment.write(header.data_offset(), &draft.data)?;
        writer.end = header.end();
        if let Some(index) = &draft.index
            && let Some(handover) = self.handover.lock().upgrade()
            && let Some(frame) = draft.to_frame(header)
        {
            handover.push(frame, index.clone());
        }
        if header.start.offset / WRITEBACK_BYTES != writer.end.offset / WRITEBACK_BYTES {
            writer.segment.file.start_writeback();
        }
        let step = (self.setup.segment_bytes() / 8).min(ZEROS.len() as u64);
        if writer.end.offset >= writer.filled_offset && draft.bytes() < step / 16 {
            writer.fill_ahead(step)?;
        }
        Ok(())
    }

    /// Starts the next segment. Returns false if the disk is full.
    fn roll(&self, writer: &mut Writer) -> io::Result<bool> {
        // Recovery looks for a torn tail only in the last segment, so the old segment is synced
        // first.
        self.sync_to(&writer.segment, writer.end)?;
        let mut guard = self.synced_file.lock();
        let (segment, end) = match spare::begin(&self.setup, self.id, writer.end, &writer.cursors) {
            Err(error) if is_full(&error) => return Ok(false),
            outcome => outcome?,
        };
        // A failure from here on leaves it unknown which segment is the last. Taking the `synced`
        // file out makes every later sync fail in that case.
        let synced_file = guard.take();
        spare::make_last_segment(&self.setup, &segment)?;
        assert_eq!(segment.name.base, writer.end.offset, "offsets run on between segments");
        self.retention.lock().segments.push_back(segment.name);
        writer.snapshot_bytes = end.offset - segment.name.base;
        (writer.segment, writer.end, writer.reserved_bytes) = (segment, end, 0);
        writer.filled_offset = 0;
        self.announce_synced(end);
        *guard = synced_file;
        // A spare made while the disk was full may be short of its space.
        writer.reserved_bytes = try_to_reserve(&writer.segment, self.setup.segment_bytes())?;
        spare::reserve(&self.setup, self.setup.segment_bytes());
        Ok(true)
    }
}

impl Writer {
    /// Writes zeros after the end of the log. A sync is quicker if the file has not grown, so small
    /// frames then overwrite these zeros.
    fn fill_ahead(&mut self, bytes: u64) -> io::Result<()> {
        let room = (self.segment.name.base + self.reserved_bytes).saturating_sub(self.end.offset);
        let zeros = &ZEROS[..bytes.min(room) as usize];
        self.filled_offset = self.end.offset + zeros.len() as u64;
        had_room(self.segment.write(self.end.offset, zeros)).map(drop)
    }
}

impl Claim<'_> {
    /// Writes the frame, and returns what `append` does. The result is `None` only on a file system
    /// that cannot reserve space.
    pub fn write(self) -> io::Result<Option<u64>> {
        let Self { channel, mut writer, draft } = self;
        let _busy = channel.stats().busy();
        if !channel.put_at_end(&mut writer, draft, Channel::write)? {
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

/// Reserves space for a segment. Returns the number of bytes reserved, which is zero on a full disk.
pub(super) fn try_to_reserve(segment: &Segment, bytes: u64) -> io::Result<u64> {
    Ok(if had_room(segment.file.reserve(bytes))? { bytes } else { 0 })
}
