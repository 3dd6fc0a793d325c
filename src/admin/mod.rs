//! What a running agent tells its operators.

pub mod control;
mod http;
mod overview;
mod page;
mod port;
mod prometheus;
pub mod shown;
pub mod status;
pub mod tap;

pub use http::{json, serve};
pub use overview::Overview;
pub use port::Port;
