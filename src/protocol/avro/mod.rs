//! Avro, as far as Flume's event and its RPC need it.

pub mod datum;
mod event;
pub mod rpc;
#[cfg(test)]
mod tests;
mod wire;

pub use event::{HEADERS_MAX, RawEvent, put_event};
pub use wire::{Compression, Packet, Wire};
