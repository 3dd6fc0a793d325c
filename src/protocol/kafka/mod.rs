//! What the Kafka source and sink share.

#[cfg(feature = "kafka")]
mod client;
#[cfg(feature = "kafka")]
mod describe;
mod options;

#[cfg(feature = "kafka")]
pub use client::{REPLY_WITHIN, Reporter, without_value};
#[cfg(feature = "kafka")]
pub use describe::{TopicId, least_size_limit, topic_ids};
pub use options::*;
