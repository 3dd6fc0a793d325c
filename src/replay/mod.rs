//! Sends a sink's rejected events in again, once.
//!
//! Each record is taken through the rest of the config as it is now. What would be refused again
//! stays where it is. The others go into the channel, in frames that its other sinks pass over, and
//! each frame's cursor says which records are now spent. So a kill repeats and loses nothing.

mod entry;
mod frames;
mod job;
mod report;
mod request;
mod route;
mod spent;

pub use job::{Job, Surroundings};
pub use report::Report;
pub use request::Request;
pub use route::Route;
pub use spent::CURSOR_OWNER;
