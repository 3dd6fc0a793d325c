//! Counts the events that a collector may publish twice because its data folder was restored.
//!
//! The collector cannot tell a restored folder from its own. It learns of the restore from the
//! first sender to which it has acknowledged more than it has, and by then its sinks may have
//! published the folder's events. So those events are counted at every start.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::channel::{Channel, FrameOrGap, Reader};
use crate::telemetry::{Metric, Stats};

/// The number of events that waited in the channels when the source started, until it is reported.
pub struct Inherited(AtomicU64);

impl Inherited {
    pub fn count(channels: &[Arc<Channel>]) -> Self {
        Self(channels.iter().map(waiting_events).sum::<u64>().into())
    }

    pub fn report_restore(&self, stats: &Stats) {
        if let events @ 1.. = self.0.swap(0, Relaxed) {
            stats.add(Metric::SourcePossibleRepeats, events);
            tracing::warn!(
                events,
                "{stats}: this data folder was restored from a copy; up to {events} events that \
                 waited in it may be published twice"
            );
        }
    }
}

/// Returns the number of events that the channel's slowest sink still needs.
fn waiting_events(channel: &Arc<Channel>) -> u64 {
    let mut reader = Reader::new(channel.clone());
    let mut offset = channel.needed_offsets().into_values().min().unwrap_or(u64::MAX);
    // An error is left to the sinks, which read the same frames.
    while let Ok(Some(found)) = reader.peek(offset) {
        match found {
            FrameOrGap::Frame(frame) => {
                return channel.progress().synced.event.saturating_sub(frame.header.start.event);
            }
            FrameOrGap::Gap(gap) => offset = gap.end,
        }
    }
    0
}
