//! What finished uploads have shown about a link: how much to send at once, and how long to wait.

use std::time::Duration;

use super::upload::REPLY_WITHIN;

/// The window is what the link carries in this time. That keeps it busy, and is well below
/// `REPLY_WITHIN` even if all of it waits in buffers, where its progress cannot be seen.
pub const WINDOW_TIME: Duration = Duration::from_secs(8);
const FIRST_WINDOW_BYTES: u64 = 512 << 10;
const LEAST_WINDOW_BYTES: u64 = 128 << 10;
/// An upload widens the window by at most this many times its size, so a burst is no proof of speed.
const WIDENING: u64 = 3;
/// A socket takes more once a third of its buffer is free. So after the last byte, the buffers may
/// need several times the longest pause to run dry.
const PAUSES_TO_RUN_DRY: u32 = 5;
/// The most that sockets and the client hold of one upload, and the slowest link that we wait for.
const BUFFERED_BYTES_MAX: u64 = 16 << 20;
const SLOWEST_BYTES_PER_SECOND: u64 = 8 << 10;

pub struct Pace {
    window_bytes: u64,
    patience: Duration,
    /// The size of the upload that needed `patience`. Far smaller ones prove nothing against it.
    patience_bytes: u64,
}

/// An upload that has landed.
pub struct Sample {
    pub bytes: u64,
    pub took: Duration,
    pub longest_pause: Duration,
    /// Of all uploads that landed meanwhile, this one included.
    pub carried_bytes: u64,
}

impl Default for Pace {
    fn default() -> Self {
        Self { window_bytes: FIRST_WINDOW_BYTES, patience: REPLY_WITHIN, patience_bytes: 0 }
    }
}

impl Pace {
    /// How many bytes may be under way. One upload always may, whatever its size.
    pub fn window_bytes(&self) -> u64 {
        self.window_bytes
    }

    /// How long an upload may show no progress.
    pub fn patience(&self, bytes: u64, longest_pause: Duration) -> Duration {
        let to_run_dry = bytes.min(BUFFERED_BYTES_MAX) / SLOWEST_BYTES_PER_SECOND;
        let wanted = self.patience.max(longest_pause * PAUSES_TO_RUN_DRY);
        wanted.min(REPLY_WITHIN + Duration::from_secs(to_run_dry))
    }

    pub fn note_landed(&mut self, sample: Sample) {
        let Sample { bytes, took, longest_pause, carried_bytes } = sample;
        let fitting = (carried_bytes as f64 * WINDOW_TIME.div_duration_f64(took)) as u64;
        // A quick upload may have had the link to spare, so it never narrows the window.
        let least = if took < WINDOW_TIME { self.window_bytes } else { LEAST_WINDOW_BYTES };
        self.window_bytes = fitting.clamp(least, self.window_bytes + WIDENING * bytes);

        let needed = REPLY_WITHIN.max(2 * longest_pause);
        if needed > self.patience || 2 * bytes >= self.patience_bytes {
            (self.patience, self.patience_bytes) = (needed, bytes);
        }
    }

    /// The store may have hung, or the link be slower than we thought. Both get a next try.
    pub fn note_stalled(&mut self, bytes: u64, waited: Duration) {
        self.window_bytes = LEAST_WINDOW_BYTES;
        if 2 * waited > self.patience {
            (self.patience, self.patience_bytes) = (2 * waited, bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    /// Sends rounds of objects that share a link evenly. Gives the last round's count and time.
    fn drain(pace: &mut Pace, bytes: u64, bytes_per_second: u64) -> (u64, Duration) {
        let mut last = Default::default();
        for _ in 0..6 {
            let count = (pace.window_bytes() / bytes).clamp(1, 128);
            let took = Duration::from_secs_f64((count * bytes) as f64 / bytes_per_second as f64);
            for carried_bytes in (1..=count).map(|landed| landed * bytes) {
                pace.note_landed(Sample { bytes, took, longest_pause: took, carried_bytes });
            }
            last = (count, took);
        }
        last
    }

    #[test]
    fn the_number_of_uploads_follows_the_link() {
        let mut pace = Pace::default();
        for (bytes_per_second, expected) in [(125_000, 9), (100 * MIB, 128), (32_000, 2)] {
            let (count, took) = drain(&mut pace, 100 << 10, bytes_per_second);
            assert_eq!(count, expected);
            assert!(took <= WINDOW_TIME);
        }
    }

    #[test]
    fn a_large_upload_gets_ever_more_time_although_small_ones_land_quickly() {
        let mut pace = Pace::default();
        for expected in [30, 60, 120, 240] {
            let patience = pace.patience(4 * MIB, Duration::ZERO);
            assert_eq!(patience.as_secs(), expected);
            pace.note_stalled(4 * MIB, patience);
            drain(&mut pace, 1000, MIB);
            assert_eq!(pace.patience(1000, Duration::ZERO), REPLY_WITHIN);
        }
        drain(&mut pace, 4 * MIB, 100 * MIB);
        assert_eq!(pace.patience(2048 * MIB, Duration::ZERO), REPLY_WITHIN);
    }
}
