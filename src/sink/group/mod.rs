//! A sink group: one position in a channel, and each event goes to one of several sinks.
//!
//! The group is itself a streaming sink, whose transport picks a member for each batch. A member
//! that must read a channel of its own, as `object_store` does, is given a [`buffer`].

mod buffer;
mod dispatcher;

use anyhow::{Context as _, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::interface::SinkOptions;
use super::rejected::RejectedFormat;
use super::transport::{StreamOptions, Transport};
use crate::options::{Interval, Size, options_as_written};
use crate::part::Context;
pub use buffer::buffered;
use dispatcher::{Dispatcher, Policy};

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GroupOptions {
    /// Which member gets the next batch.
    policy: Policy,
    /// The longest that a failing member is left alone. Zero tries it for every batch.
    max_backoff: Interval,
    /// The capacity of the channel in front of each `object_store` member.
    pub buffer: Size,
    /// How the group keeps rejected events. It is "json" too if a streaming member says so.
    rejected_format: RejectedFormat,
}

pub struct SinkGroup {
    pub options: GroupOptions,
    /// By name, in the order of the config. Each is a streaming sink.
    pub members: Vec<(String, Box<dyn SinkOptions>)>,
}

impl Default for GroupOptions {
    fn default() -> Self {
        Self {
            policy: Policy::Failover,
            max_backoff: Interval::seconds(30),
            buffer: Size(512 << 20),
            rejected_format: RejectedFormat::default(),
        }
    }
}

options_as_written!(GroupOptions);

impl StreamOptions for SinkGroup {
    fn describe(&self) -> String {
        let how = match self.options.policy {
            Policy::Failover => "the first that works",
            Policy::RoundRobin => "each in turn",
            Policy::Random => "any",
        };
        let members = self.members.iter();
        let members: Vec<_> =
            members.map(|(name, member)| format!("{name} ({})", member.describe())).collect();
        format!("{how} of {}", members.join(", "))
    }

    fn rejected_format(&self) -> RejectedFormat {
        let members = self.members.iter().filter_map(|(_, member)| member.as_stream());
        members.map(StreamOptions::rejected_format).fold(self.options.rejected_format, Ord::max)
    }

    fn transport(&self, context: &Context) -> Result<Box<dyn Transport>> {
        let mut dispatcher =
            Dispatcher::new(self.options.policy, self.options.max_backoff.0, context.clone());
        for (name, member) in &self.members {
            let transport =
                member.as_stream().context("it cannot be in a group")?.transport(context);
            dispatcher.add(name, transport.with_context(|| format!("member {name}"))?);
        }
        Ok(Box::new(dispatcher))
    }
}
