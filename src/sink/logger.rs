//! `logger`: shows each event in the agent's own log.

use std::fmt::Write;
use std::sync::Arc;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::transport::{LogEntries, Settled, StreamOptions, Transport};
use crate::event::Event;
use crate::options::{Size, options_as_written};
use crate::part::Context;
use crate::telemetry::Stats;

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LoggerSink {
    /// How much of each body is shown.
    max_body: Size,
}

struct Logger {
    stats: Arc<Stats>,
    body_bytes_max: usize,
}

impl Default for LoggerSink {
    fn default() -> Self {
        Self { max_body: Size(1 << 10) }
    }
}

options_as_written!(LoggerSink);

impl StreamOptions for LoggerSink {
    fn describe(&self) -> String {
        "the agent's log".to_owned()
    }

    fn transport(&self, context: &Context) -> Result<Box<dyn Transport>> {
        let body_bytes_max = self.max_body.0 as usize;
        Ok(Box::new(Logger { stats: context.stats.clone(), body_bytes_max }))
    }
}

impl Transport for Logger {
    fn probe(&mut self) -> Result<()> {
        Ok(())
    }

    fn deliver(&mut self, events: &[Event<'_>], _: LogEntries<'_>) -> Result<Settled> {
        let mut bytes = 0;
        for event in events {
            let mut line = String::new();
            for (name, value) in event.headers() {
                write!(line, "{}={:?} ", name.escape_debug(), String::from_utf8_lossy(value))?;
            }
            let (shown, hidden) = event.body.split_at(event.body.len().min(self.body_bytes_max));
            write!(line, "{:?}", String::from_utf8_lossy(shown))?;
            if !hidden.is_empty() {
                write!(line, " and {} more bytes", hidden.len())?;
            }
            tracing::info!("{}: {line}", self.stats);
            bytes += line.len();
        }
        Ok(Settled::acknowledged(events.len(), bytes))
    }
}
