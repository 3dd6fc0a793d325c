//! Passes the latest frames from a channel's sources to a sink in memory, each with the index of
//! its JSON, so that the sink neither reads nor scans them again.
//!
//! The hand-over is only a cache. Every frame is written to the log as well, and a sink gets none
//! before it is synced. A sink that falls behind, or that is not the first to come to a frame,
//! reads the log.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::frame::Frame;
use crate::fields::document::BatchIndex;

/// Frames are passed on while those of all channels together take less memory than this. It covers
/// what a source at full speed writes during a few syncs.
const HELD_BYTES_MAX: usize = 16 << 20;
/// A sink that is further behind than this gets nothing, so that its frames do not take the memory
/// from the sinks of other channels.
const LAG_BYTES_MAX: u64 = 64 << 20;
/// About what a frame takes besides its data and its index.
const FRAME_BYTES: usize = 1 << 10;

static HELD_BYTES: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
pub struct Handover {
    /// The frames that wait for a sink, oldest first.
    frames: Mutex<VecDeque<Held>>,
    /// The furthest offset that a sink has asked for.
    asked_offset: AtomicU64,
}

struct Held {
    frame: Frame,
    index: Arc<BatchIndex>,
}

impl Handover {
    /// Returns whether a frame at about this offset should be passed on. If the sinks are far behind
    /// it, the frames that wait for them are dropped.
    pub(super) fn wants(&self, offset: u64) -> bool {
        if offset.saturating_sub(self.asked_offset.load(Relaxed)) > LAG_BYTES_MAX {
            self.frames.lock().clear();
            return false;
        }
        HELD_BYTES.load(Relaxed) < HELD_BYTES_MAX
    }

    pub(super) fn push(&self, frame: Frame, index: Arc<BatchIndex>) {
        HELD_BYTES.fetch_add(FRAME_BYTES + index.size_bytes(), Relaxed);
        self.frames.lock().push_back(Held { frame, index });
    }

    /// Returns the frame at `offset` with its index, if it is here, and drops all earlier frames.
    /// The caller must know that the log is synced past `offset`.
    pub fn take(&self, offset: u64) -> Option<(Frame, Arc<BatchIndex>)> {
        self.asked_offset.fetch_max(offset, Relaxed);
        let mut frames = self.frames.lock();
        while frames.front()?.frame.header.start.offset <= offset {
            let held = frames.pop_front()?;
            if held.frame.header.start.offset == offset {
                return Some((held.frame.clone(), held.index.clone()));
            }
        }
        None
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        HELD_BYTES.fetch_sub(FRAME_BYTES + self.index.size_bytes(), Relaxed);
    }
}
