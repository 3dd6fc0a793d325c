//! Spoolway ships log lines through a write-ahead log into rolled objects, exactly once.
//!
//! `docs/architecture.md` has the map of these modules. Imports run down it only.

mod admin;
mod agent;
mod avro;
mod backoff;
mod channel;
mod checksum;
mod cli;
mod clock;
mod config;
mod disk;
mod event;
mod flume;
mod format;
mod host;
mod interceptor;
mod kafka;
mod net;
mod options;
mod part;
mod pattern;
mod record;
#[cfg(test)]
mod simulation;
mod sink;
mod source;
mod store;
mod telemetry;
#[cfg(test)]
mod testing;
mod varint;

fn main() -> std::process::ExitCode {
    cli::main()
}
