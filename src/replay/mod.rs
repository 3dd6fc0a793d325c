//! Sends a sink's rejected events through the agent again, exactly once.
//!
//! Each record is taken through the rest of the current config. A record that would be rejected
//! again stays where it is. The others go into the channel, in frames that the channel's other
//! sinks skip. Each frame's cursor says which records are *spent*, that is, sent or dropped for
//! good. So a kill neither repeats nor loses any.
//!
//! Read `job` first. `route` decides what becomes of a record: it recovers the `original` event, and
//! has its `source` resume at the step that `entry` finds. `masked` judges the records of release
//! 8b62334. `frames` and `spent` commit the result, and `recount` tells the status.

mod entry;
mod frames;
mod job;
mod masked;
mod original;
mod recount;
mod report;
mod request;
mod route;
mod source;
mod spent;

pub use job::{Job, JobContext};
pub use report::Report;
pub use request::Request;
pub use route::Route;
#[cfg(test)]
pub use spent::CURSOR_OWNER;
