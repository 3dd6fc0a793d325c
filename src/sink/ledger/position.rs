//! Places between two events.

use serde::{Deserialize, Serialize};

use crate::channel::Position;

/// The start of a frame, and how far into its data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EventPosition {
    pub frame: Position,
    pub at: u32,
}

impl From<Position> for EventPosition {
    fn from(frame: Position) -> Self {
        Self { frame, at: 0 }
    }
}

impl EventPosition {
    /// As one number, in the same order. A frame is longer than its data, so no two share one.
    pub fn place(self) -> u64 {
        self.frame.offset + u64::from(self.at)
    }
}
