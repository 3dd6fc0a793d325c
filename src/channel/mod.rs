//! The channel: a segmented, append-only log that makes events durable.
//!
//! - A frame holds a batch and the change to its source's cursor, so the two commit together.
//! - Only synced frames are acknowledged or shown to readers. One sync serves every writer.
//! - A failed sync is final: a second one could succeed although the pages are gone.
//! - An offset that a sink has recorded is never used again.

mod cursor;
mod damage;
mod frame;
mod mark;
mod reader;
mod segment;
mod survey;
#[cfg(test)]
mod tests;
mod writer;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::base::clock::Clock;
use crate::base::disk::{Disk, had_room};
use crate::telemetry::{Metric, Stats};
pub use cursor::{Change, Cursor, CursorState, Cursors, Key, Update};
pub use damage::{DamageLog, FOLDER as DAMAGE_FOLDER};
pub use frame::{Draft, Frame, Header};
use mark::Mark;
pub use reader::{Extent, Reader};
pub use segment::{Piece, Segment};
pub use survey::Survey;
use writer::Writer;

const LARGEST_SEGMENT_BYTES: u64 = 32 << 20;
/// Stays in a core's cache from the read to the write. Half and twice this are both slower.
const LARGEST_BATCH_BYTES: u64 = 512 << 10;

/// A place between two frames: so many bytes and so many events since the channel was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub offset: u64,
    pub event: u64,
}

/// What sources and sinks wait on. It is also announced again whenever space is freed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub synced: Position,
    /// A source is waiting for room, so sinks should seal what they have open.
    pub is_full: bool,
    /// Every source has read all its input, as under `--once`.
    pub is_complete: bool,
}

pub struct Setup {
    pub disk: Arc<dyn Disk>,
    pub clock: Arc<dyn Clock>,
    pub folder: PathBuf,
    pub capacity: u64,
    pub stats: Arc<Stats>,
}

/// Locks are taken in the order of the fields.
pub struct Channel {
    setup: Setup,
    id: u64,
    writer: Mutex<Writer>,
    /// Held through a sync. `None` once one has failed.
    mark: Mutex<Option<Mark>>,
    retention: Mutex<Retention>,
    written: Condvar,
    progress: watch::Sender<Progress>,
    pub damage: DamageLog,
}

struct Retention {
    /// The first offset of each segment.
    bases: VecDeque<u64>,
    /// The oldest offset that each sink needs.
    needed: BTreeMap<String, u64>,
}

impl Channel {
    pub fn stats(&self) -> &Arc<Stats> {
        &self.setup.stats
    }

    pub fn progress(&self) -> Progress {
        *self.progress.borrow()
    }

    pub fn watch(&self) -> watch::Receiver<Progress> {
        self.progress.subscribe()
    }

    /// Segments are small beside the capacity, so that draining soon frees one.
    fn segment_bytes(&self) -> u64 {
        (self.setup.capacity / 8).min(LARGEST_SEGMENT_BYTES)
    }

    /// The size that sources should aim for.
    pub fn batch_bytes(&self) -> usize {
        (self.segment_bytes() / 4).min(LARGEST_BATCH_BYTES) as usize
    }

    /// The first offset still on disk.
    pub fn oldest_offset(&self) -> u64 {
        self.retention.lock().bases.front().copied().unwrap_or_default()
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

    pub fn declare_complete(&self) {
        self.progress.send_modify(|progress| progress.is_complete = true);
    }

    /// Call once the sources have stopped.
    pub fn close(&self) -> io::Result<()> {
        self.writer.lock().is_closed = true;
        self.written.notify_all();
        self.sync()?;
        let Some(mark) = &*self.mark.lock() else { return Ok(()) };
        had_room(mark.write(self.progress().synced))?;
        mark.sync()
    }

    #[track_caller]
    fn sync_to(&self, segment: &Segment, end: Position) -> io::Result<()> {
        let _busy = self.stats().busy();
        let mut guard = self.mark.lock();
        let mark = guard.take().ok_or_else(|| io::Error::other("an earlier sync failed"))?;
        if end > self.progress().synced {
            segment.file.sync()?;
            self.announce_synced(end);
            // The mark is only evidence, and may lag.
            let _ = mark.write(end);
        }
        *guard = Some(mark);
        Ok(())
    }

    fn announce_synced(&self, end: Position) {
        self.progress.send_modify(|progress| progress.synced = end);
        self.stats().add(Metric::ChannelSyncs, 1);
        self.measure();
    }

    fn measure(&self) {
        let end = self.progress().synced.offset;
        let needed = self.retention.lock().needed.values().min().copied().unwrap_or(end);
        self.stats().set(Metric::ChannelBytes, end.saturating_sub(needed));
    }
}
