//! Spoolway ships log lines through a write-ahead log into rolled objects, exactly once.
//!
//! This library is the body of the `spoolway` program, and not a public API: anything in it may
//! change in any release. `docs/architecture.md` has the map of its modules, and imports run down
//! that map only.

// The formats and the ledger keep their part of Iceberg, so that every build reads every state.
#![cfg_attr(not(feature = "iceberg"), allow(dead_code, unused_imports))]

mod admin;
mod agent;
mod audit;
mod base;
mod channel;
mod cli;
mod config;
mod event;
mod fields;
mod flume;
mod format;
#[doc(hidden)]
pub mod harness;
mod interceptor;
mod jvm;
mod options;
mod part;
mod protocol;
mod replay;
#[cfg(test)]
mod simulation;
mod sink;
mod source;
mod store;
mod telemetry;
#[cfg(test)]
mod testing;

pub use cli::main;
