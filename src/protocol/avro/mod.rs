//! Avro, as far as Flume's event and its RPC need it.

pub mod datum;
mod event;
pub mod rpc;
#[cfg(test)]
mod tests;
mod wire;

#[cfg(any(test, feature = "kafka"))]
pub use event::RawEvent;
pub use event::{HEADERS_MAX, has_too_many_headers, put_event};
pub use wire::{Compression, FrameHead, Wire};
