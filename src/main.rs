//! Spoolway ships log lines through a write-ahead log into rolled objects, exactly once.
//!
//! `docs/architecture.md` has the map of these modules. Imports run down it only.

// The formats and the ledger keep their part of Iceberg, so that every build reads every state.
#![cfg_attr(not(feature = "iceberg"), allow(dead_code, unused_imports))]

mod admin;
mod agent;
mod base;
mod channel;
mod cli;
mod config;
mod event;
mod fields;
mod flume;
mod format;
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

fn main() -> std::process::ExitCode {
    cli::main()
}
