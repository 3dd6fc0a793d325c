//! The two ways to reach a running agent: the admin `port`, which anyone may read and which changes
//! nothing, and the `control` socket, on which the agent's own user gives commands.
//!
//! Read `overview` first. It lists the running parts, and `status`, `prometheus` and `tap` all
//! start from it.

mod concerns;
pub mod control;
mod http;
mod overview;
mod page;
mod port;
mod prometheus;
pub mod shown;
pub mod status;
pub mod tap;
pub mod unreplayed;

pub use http::{json, serve};
pub use overview::Overview;
pub use port::Port;
