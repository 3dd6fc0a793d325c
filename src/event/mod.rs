//! Events, which always travel in batches. Read `batch` first.
//!
//! A batch has the same bytes in memory and in the channel, so a plain spool file is never taken
//! apart: its chunks are batches as they are. Each event is self-contained, so any run of whole
//! events is again a batch.

mod batch;
mod builder;
mod facts;
mod headers;
mod lines;

pub use batch::{Batch, Event, Events, Layout, Run, TIMESTAMP};
pub use builder::BatchBuilder;
pub use facts::{Fact, Hidden, InputId};
pub use headers::{HeaderBuf, Headers};
pub use lines::{LINE_RUNS_MAX, LineNumbers};
