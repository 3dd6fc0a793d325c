//! Decides when a segment leaves the disk.
//!
//! A segment stays for as long as a sink *needs* it. After that a sink may still *keep* it, because
//! a collector has its events and has not published them. A kept segment is given up as soon as a
//! source wants its room, so nothing ever waits for it.

use std::io;

use super::{Channel, Writer};
use crate::base::disk::{Access, absent_is_none};
use crate::channel::retention::Freeing;
use crate::channel::segment::Name;
use crate::channel::spare;

impl Channel {
    /// Records that `sink` has durably passed everything before `offset`, and frees the segments
    /// that no sink needs or keeps.
    pub fn release(&self, sink: &str, offset: u64) -> io::Result<()> {
        self.register(sink, offset);
        while self.free_segment(Freeing::Unused)? {}
        if self.progress().is_full {
            self.free_kept_segment()?;
        }
        self.uncache_kept_segments();
        Ok(())
    }

    /// Drops kept segments from the page cache. They are seldom read again, and new segments are
    /// written faster into pages that were just in use.
    fn uncache_kept_segments(&self) {
        let kept = self.retention.lock().take_newly_kept();
        kept.into_iter().for_each(|name| self.uncache(name));
    }

    /// Returns where the segment that holds `offset` ends, or `u64::MAX` if it is the last.
    pub fn segment_end(&self, offset: u64) -> u64 {
        self.locate(offset).1
    }

    /// Drops the segment that holds `offset` from the page cache, for a sink that will hardly read it
    /// again. If the channel has other sinks, the segment stays cached for them.
    pub fn uncache_segment(&self, offset: u64) {
        if self.retention.lock().needed.len() == 1
            && let (Some(name), _) = self.locate(offset)
        {
            self.uncache(name);
        }
    }

    fn uncache(&self, name: Name) {
        if let Ok(file) = self.setup.disk.open(&name.path(self.folder()), Access::Read) {
            file.shed_cache();
        }
    }

    /// Keeps the log from `offset` on for `sink`, for as long as there is room.
    pub fn keep(&self, sink: &str, offset: u64) {
        self.retention.lock().kept.insert(sink.to_owned(), offset);
    }

    /// Makes `sink` need the log from `offset` on again, until its next `release`. Returns the first
    /// offset that is still on disk.
    pub fn need_again(&self, sink: &str, offset: u64) -> u64 {
        let mut retention = self.retention.lock();
        let needed = retention.needed.entry(sink.to_owned()).or_insert(offset);
        *needed = offset.min(*needed);
        retention.oldest_offset()
    }

    /// Frees the oldest segment unless a sink needs it. Returns whether it was freed.
    pub fn free_kept_segment(&self) -> io::Result<bool> {
        self.free_segment(Freeing::EvenIfKept)
    }

    /// Does what `free_kept_segment` does, for a caller that holds the writer's lock.
    pub(super) fn make_room(&self, writer: &Writer) -> io::Result<bool> {
        let Some(name) = self.retention.lock().take_oldest(Freeing::EvenIfKept) else {
            return Ok(false);
        };
        if !self.turn_into_spare(name, writer) {
            self.delete(name)?;
        }
        Ok(true)
    }

    fn free_segment(&self, freeing: Freeing) -> io::Result<bool> {
        let Some(name) = self.retention.lock().take_oldest(freeing) else { return Ok(false) };
        let is_spare = self.turn_into_spare(name, &self.writer.lock());
        if !is_spare {
            self.delete(name)?;
        }
        self.progress.send_modify(|progress| progress.is_full = false);
        Ok(true)
    }

    /// Makes the segment the spare, if there is none. Deleting the segment on a full disk would let
    /// another program take its space. The writer's lock keeps a new segment from starting meanwhile.
    fn turn_into_spare(&self, name: Name, _locked: &Writer) -> bool {
        self.setup.disk.rename(&name.path(self.folder()), &spare::path(&self.setup)).is_ok()
    }

    fn delete(&self, name: Name) -> io::Result<()> {
        absent_is_none(self.setup.disk.remove_large(&name.path(self.folder()))).map(drop)
    }
}
