//! The channel: a segmented, append-only log that makes events durable.
//!
//! - A frame holds a batch and the change to its source's cursor, so the two commit together.
//! - Only synced frames are acknowledged or shown to readers. One sync serves every writer.
//! - A failed sync is final: a second one could succeed although the pages are gone.
//! - An offset that a sink has recorded is never used again.
//!
//! The layers are `frame`, `segment` and `log`; start at `log`. `survey` works out what a crash has
//! left, and `recovery` repairs it. `totals` has the counts that an audit goes by, and `handover`
//! spares a sink the reading of the latest frames.

mod checkpoints;
mod cursor;
mod damage;
mod format1;
mod frame;
mod handover;
mod log;
mod reader;
mod recovery;
mod retention;
mod segment;
mod setup;
mod spare;
mod survey;
mod synced_file;
mod tallies;
#[cfg(test)]
mod tests;
pub mod totals;
mod version;
mod watermark;

pub use checkpoints::Checkpoints;
pub use cursor::{Change, Cursor, CursorState, Cursors, Key, Update};
pub use damage::FOLDER as DAMAGE_FOLDER;
pub use frame::{Draft, Frame, Header, Position};
pub use handover::Handover;
pub use log::{Account, Channel, Progress};

pub use reader::{Extent, Reader};
pub use segment::{FrameOrGap, Segment};
pub use setup::Setup;
pub use survey::Survey;
pub use tallies::{Tallies, Tally};
pub use version::Version;
pub use watermark::{DEFAULT_FORGET_SENDER_AFTER, Input, Watermark, WatermarkReader};
