//! What a channel is opened with, and the sizes that follow from its capacity.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::base::clock::Clock;
use crate::base::disk::Disk;
use crate::telemetry::Stats;

const LARGEST_SEGMENT_BYTES: u64 = 32 << 20;
/// The largest batch that sources aim for. A batch of this size stays in a core's cache from the
/// read to the write, and both half and twice this size are slower.
const LARGEST_BATCH_BYTES: u64 = 512 << 10;

pub struct Setup {
    pub disk: Arc<dyn Disk>,
    pub clock: Arc<dyn Clock>,
    pub folder: PathBuf,
    pub capacity: AtomicU64,
    pub stats: Arc<Stats>,
}

impl Setup {
    pub(super) fn capacity(&self) -> u64 {
        self.capacity.load(Relaxed)
    }

    pub(super) fn set_capacity(&self, capacity: u64) {
        self.capacity.store(capacity, Relaxed);
    }

    /// Returns the size at which a segment ends. Segments are small compared with the capacity, so
    /// that a draining sink soon frees one.
    pub(super) fn segment_bytes(&self) -> u64 {
        (self.capacity() / 8).min(LARGEST_SEGMENT_BYTES)
    }

    /// Returns the space that a new log reserves for its segment, and again for its spare, until its
    /// first event. If the disk is full by then, batches of the usual size can still pass through.
    pub(super) fn first_reserve_bytes(&self) -> u64 {
        4 * self.batch_bytes() as u64
    }

    pub(super) fn batch_bytes(&self) -> usize {
        (self.segment_bytes() / 4).min(LARGEST_BATCH_BYTES) as usize
    }
}
