//! What the Kafka source and sink share.

#[cfg(feature = "kafka")]
mod client;
mod options;

#[cfg(feature = "kafka")]
pub use client::{REPLY_WITHIN, Reporter, without_value};
pub use options::*;
