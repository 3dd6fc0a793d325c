//! Takes each sealed batch to its target, exactly once.
//!
//! - A batch stays in the ledger, as an intent, until the target is known to hold it.
//! - A batch has the same number and the same events at each try. It gets another number or another
//!   destination only once the target has shown that no earlier try has taken effect, or ever can.
//!
//! Read `target.rs` first. `publisher.rs` and `schedule.rs` are the same for every target.
//! `create_only.rs` is the target that makes objects, with the help of `build.rs` and `stores.rs`.

mod build;
mod create_only;
mod gather;
mod publisher;
mod rejected;
mod schedule;
mod stash;
mod stores;
mod target;

pub use create_only::CreateOnlyObjects;
pub use publisher::{Outcome, Publisher};
pub use rejected::{RejectedBuilder, explain};
pub use schedule::Schedule;
pub use stash::{Rows, Stash};
pub use stores::{OpenStore, Stores};
pub use target::{Bundle, Deliveries, Delivery, SealedBatch, Stored, Target};
