//! Passes the latest frames from a channel's sources to a sink in memory, each with the index of
//! its JSON, so that the sink neither reads nor scans them again.
//!
//! The hand-over is only a cache. Every frame is written to the log as well, and a sink gets none
//! before it is synced. A sink that falls behind, or that is not the first to come to a frame,
//! reads the log.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::frame::Frame;
use crate::fields::document::BatchIndex;

/// Frames are passed on while those of all channels together take less memory than this. It covers
/// what a source at full speed writes during a few syncs.
const HELD_BYTES_MAX: usize = 16 << 20;

static HELD_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The frames that wait for a sink, oldest first.
#[derive(Default)]
pub struct Handover(Mutex<VecDeque<Held>>);

struct Held {
    frame: Frame,
    index: Arc<BatchIndex>,
}

impl Handover {
    pub(super) fn has_room(&self) -> bool {
        HELD_BYTES.load(Relaxed) < HELD_BYTES_MAX
    }

    pub(super) fn push(&self, frame: Frame, index: Arc<BatchIndex>) {
        HELD_BYTES.fetch_add(index.size_bytes(), Relaxed);
        self.0.lock().push_back(Held { frame, index });
    }

    /// Returns the frame at `offset` with its index, if it is here, and drops all earlier frames.
    /// The caller must know that the log is synced past `offset`.
    pub fn take(&self, offset: u64) -> Option<(Frame, Arc<BatchIndex>)> {
        let mut frames = self.0.lock();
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
        HELD_BYTES.fetch_sub(self.index.size_bytes(), Relaxed);
    }
}
