//! The Hive metastore's protocol, as far as partitions need it.

mod client;
mod gssapi;
mod sasl;
mod thrift;

pub use client::{Client, Refusal, Table, TableName};
pub use gssapi::Login;
