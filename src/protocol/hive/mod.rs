//! The Hive metastore's protocol, as far as partitions need it. Read `client.rs` first. It sends
//! Thrift, either plain or wrapped in SASL with Kerberos. Every call blocks.

mod client;
mod gssapi;
mod sasl;
mod thrift;

pub use client::{Client, Column, Refusal, Table, TableName};
pub use gssapi::Login;
