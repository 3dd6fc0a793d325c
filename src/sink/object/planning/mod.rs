//! Turns the events of a channel into sealed batches, whatever target they are bound for.
//!
//! The placer chooses each event's bucket. The roller keeps one open object for each bucket, and
//! seals it by the `roll` rules. The planner drives both, and records each sealed object in the
//! ledger as an intent. Read `planner.rs` first. If columns are inferred, `growth.rs` holds sealed
//! objects back until their schema is agreed.
//!
//! The ledger's position never passes the first event of an open or held object. So a restart
//! places those events again, and skips the events that intents already hold.

mod ahead;
mod blank_lines;
mod growth;
mod placer;
mod planner;
mod roller;

pub use growth::Growth;
pub use placer::Placer;
pub use planner::Planner;
