//! `java`: one of Flume's sinks, in a JVM. An event is delivered when the sink commits its take.

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;

use super::transport::{LogEntries, Settled, StreamOptions, Transport};
use crate::event::Event;
use crate::jvm::{Contract, Jvm, Owner, Plugin, PluginOptions, RestartingJvm, wire};
use crate::options::{Options, Problem, Section};
use crate::part::Context;

#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct JavaSinkOptions(PluginOptions);

pub struct JavaSink {
    plugin: Plugin,
    /// The sink's own name, even if it is a member of a group.
    name: String,
}

struct Running {
    jvm: RestartingJvm,
    /// Whether the Java sink has been started. That happens only when it is needed, since starting
    /// may open its port.
    is_started: bool,
}

impl Options for JavaSinkOptions {
    type Resolved = JavaSink;

    fn resolve(self, section: &Section<'_>) -> Result<JavaSink, Problem> {
        Ok(JavaSink { plugin: self.0.find(Contract::Sink, section)?, name: section.name.clone() })
    }
}

impl StreamOptions for JavaSink {
    fn describe(&self) -> String {
        format!("the Java class {}", self.plugin.class)
    }

    fn transport(&self, Context { stats, .. }: &Context) -> Result<Box<dyn Transport>> {
        let jvm = RestartingJvm::open(&self.plugin, &self.name, Owner::part(stats))?;
        Ok(Box::new(Running { jvm, is_started: false }))
    }
}

impl Running {
    fn with_started<T>(&mut self, work: impl FnOnce(&mut Jvm) -> Result<T>) -> Result<T> {
        let outcome = self.jvm.with(|jvm| {
            if !self.is_started {
                jvm.ask(wire::START, &[])?;
            }
            work(jvm)
        });
        self.is_started = outcome.is_ok();
        outcome
    }
}

impl Transport for Running {
    fn probe(&mut self) -> Result<()> {
        self.with_started(|_| Ok(()))
    }

    fn deliver(&mut self, events: &[Event<'_>], _: LogEntries<'_>) -> Result<Settled> {
        let mut offer = Vec::new();
        let offered = wire::put_slice(&mut offer, events.iter().copied());
        let answer = self.with_started(|jvm| jvm.ask(wire::EVENTS, &offer))?;
        let fields = &mut &answer[..];
        let committed = wire::take_number(fields)?.min(offered);
        if committed == 0 {
            bail!("{}", wire::take_text(fields)?);
        }
        let bytes = events[..committed].iter().map(|event| event.body.len()).sum();
        Ok(Settled::acknowledged(committed, bytes))
    }
}
