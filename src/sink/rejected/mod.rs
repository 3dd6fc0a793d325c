//! What all sinks share in keeping the events that they reject.
//!
//! A rejected event is never dropped. It is kept as text or as a JSON record, in a folder for the
//! day of its arrival, and a replay can send a JSON record again. Read `record.rs` first.

mod masked;
mod options;
mod record;
mod replayed;
mod store;
mod text_or_bytes;

pub use masked::Masked;
pub use options::{RejectedFormat, RejectedOptions};
pub use record::{Record, RecordWriter, Refused, Stage};
pub use replayed::{CURSOR_OWNER as REPLAY_CURSOR_OWNER, replayed_lines};
pub use store::{RejectedStore, list_by_day};
