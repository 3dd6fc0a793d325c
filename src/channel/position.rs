//! Places in the log.

use serde::{Deserialize, Serialize};

/// A place between two frames: so many bytes and so many events since the channel was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub offset: u64,
    pub event: u64,
}
