//! Wire formats and sockets that sources and sinks share. Nothing here writes to a channel.
//!
//! `net` has listeners, TLS and the limits on clients, and the other folders build on it. `avro` is
//! Flume's RPC, and `hop` is the exactly-once protocol between two agents.

pub mod avro;
pub mod hive;
pub mod hop;
pub mod http;
pub mod kafka;
pub mod kubernetes;
pub mod net;
