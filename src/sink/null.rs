//! The `null` sink counts events and discards them.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::transport::{LogEntries, Settled, StreamOptions, Transport};
use crate::event::Event;
use crate::options::options_as_written;
use crate::part::Context;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NullSink {}

options_as_written!(NullSink);

impl StreamOptions for NullSink {
    fn describe(&self) -> String {
        "nowhere".to_owned()
    }

    fn transport(&self, _: &Context) -> Result<Box<dyn Transport>> {
        Ok(Box::new(Self {}))
    }
}

impl Transport for NullSink {
    fn probe(&mut self) -> Result<()> {
        Ok(())
    }

    fn deliver(&mut self, events: &[Event<'_>], _: LogEntries<'_>) -> Result<Settled> {
        Ok(Settled::acknowledged(events.len(), 0))
    }
}
