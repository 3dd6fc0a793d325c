//! Carries a source's batches through its interceptors, its selector and each channel's own
//! interceptors, into its channels.
//!
//! A source that can read its input again offers a step to the [`Driver`]. A source that must
//! answer a client uses a [`Sender`]. Both write through the source's [`Outlet`], which keeps these
//! invariants:
//! - A batch and the cursor after it are in one frame, so they commit together.
//! - A batch with events raises its input's cursor.
//! - Each channel gets exactly the events that it lacks, even if a crash has left the channels at
//!   different positions.
//! - An edit of the channels or the selector sends no event again, and skips none.
//! - A channel's running totals commit with the events that they count.
//! - Nothing is written until every channel that is not optional has room.
//!
//! Read `channels.rs` first, and then `driver.rs` or `sender.rs`.

mod arrivals;
mod branches;
mod channels;
mod counter;
mod driver;
mod lapse;
mod pending;
mod queue;
mod routing;
mod selector;
mod sender;
#[cfg(test)]
pub mod tests;
mod watermark;
mod wiring;

pub use channels::{ChannelWatch, Outlet, PendingWrite, Resume, Rules};
pub use driver::{Driver, Rereadable, Step};
pub use pending::PendingSync;
pub use queue::{WriteId, WriteQueue};
pub use routing::{Routing, RoutingOptions};
pub use sender::{Sender, Unsent};
pub use watermark::{FOR_EVER_MS, SourceWatermark};
pub use wiring::{StoredCursors, count_inputs, have_gap};
