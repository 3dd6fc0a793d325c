//! Builds the parts from a config.
//!
//! A part's error has its `Stats` as context, which names it in the message and in the log's fields.

use std::sync::{Arc, Weak};

use anyhow::{Context as _, Result, ensure};
use tokio_util::sync::CancellationToken;

use super::data_dir::DataDir;
use super::outlet::outlet;
use super::plan::Names;
use super::reconcile::{Opened, open};
use crate::base::disk::absent_is_none;
use crate::base::ports::Ports;
use crate::channel::Channel;
use crate::config::{Config, SinkConfig, SourceConfig};
use crate::part::{Context, Runner};
use crate::sink::Inlet;
use crate::source::Outlet;
use crate::telemetry::{Role, Stats};

/// Where a config is tried out, in the data folder.
const REHEARSAL: &str = ".rehearsal";

/// What all the parts of an agent are built on.
#[derive(Clone)]
pub struct Assembly {
    pub data: DataDir,
    pub ports: Ports,
    pub runtime: tokio::runtime::Handle,
    pub once: bool,
}

/// The agent's hold on one part.
pub struct Part {
    pub stats: Arc<Stats>,
    pub handle: Handle,
    pub stop: CancellationToken,
    pub halt: CancellationToken,
    pub has_returned: bool,
}

pub enum Handle {
    Source(Arc<Outlet>),
    Channel(Arc<Channel>),
    /// Alive for as long as the sink's ledger is open.
    Sink(Weak<()>),
}

impl Assembly {
    /// Opens each part that is not `running`, and runs none.
    pub fn open_parts(
        &self,
        config: &Config,
        mut opened: Opened,
        running: &Names,
    ) -> Result<Vec<(Part, Runner)>> {
        let mut parts = Vec::new();
        for source in config.sources.iter().filter(|it| !running.sources.contains(&it.id.name)) {
            parts.push(self.open_source(source, &opened)?);
        }
        for (_, channel) in opened.channels.iter().filter(|it| !running.channels.contains(it.0)) {
            let part = Part::new(channel.stats().clone(), Handle::Channel(channel.clone()));
            let channel = channel.clone();
            parts
                .push((part, Box::new(move || channel.sync_until_closed().context("cannot sync"))));
        }
        for sink in config.sinks.iter().filter(|it| !running.sinks.contains(&it.id.name)) {
            parts.push(self.open_sink(sink, &mut opened)?);
        }
        Ok(parts)
    }

    /// Opens each part that is not `kept` on empty channels, and closes it again. This shows that
    /// it can start, and touches no state. Gives the ports that those parts need, still open.
    pub fn rehearse(&self, config: &Config, kept: &Names) -> Result<Ports> {
        let ports = self.ports.for_rehearsal(|source| kept.sources.contains(source));
        let starts_nothing = (kept.sources.len() == config.sources.len())
            && (kept.sinks.len() == config.sinks.len());
        if starts_nothing {
            return Ok(ports);
        }
        let data = DataDir { root: self.data.root.join(REHEARSAL), ..self.data.clone() };
        let stage = Self { data, ports: ports.clone(), ..self.clone() };
        let clear = || {
            absent_is_none(stage.data.disk.remove_tree(&stage.data.root))
                .with_context(|| format!("cannot remove {:?}", stage.data.root))
        };
        clear()?;
        let silence = tracing::subscriber::NoSubscriber::default();
        let outcome = tracing::subscriber::with_default(silence, || {
            let parts = stage.open_parts(config, open(&stage.data, config)?, kept)?;
            parts.iter().for_each(|(part, _)| part.halt.cancel());
            Ok(ports)
        });
        clear().and(outcome)
    }

    fn open_source(&self, source: &SourceConfig, opened: &Opened) -> Result<(Part, Runner)> {
        let outlet = outlet(&self.data, source, opened)
            .with_context(|| Stats::new(Role::Source, &source.id.name))?;
        let stats = outlet.stats.clone();
        let part = Part::new(stats.clone(), Handle::Source(outlet.clone()));
        let runner = stats.span().in_scope(|| source.options.open(self.context(&part), outlet));
        Ok((part, runner.context(stats)?))
    }

    fn open_sink(&self, sink: &SinkConfig, opened: &mut Opened) -> Result<(Part, Runner)> {
        let mut inlet = Inlet {
            channel: opened.channels[&sink.channel].clone(),
            ledger: opened.ledgers.remove(&sink.id.name).context("a sink has no ledger")?,
            scratch_folder: self.data.root.clone(),
        };
        let stats = Stats::new(Role::Sink, &sink.id.name);
        ensure!(
            sink.options.as_stream().is_some() || inlet.ledger.take_back_grants()?,
            "{stats} has events in doubt from its time as a group; run it as that until they are \
             delivered"
        );
        let part = Part::new(stats.clone(), Handle::Sink(inlet.ledger.while_open()));
        let runner = stats.span().in_scope(|| sink.options.open(self.context(&part), inlet));
        Ok((part, runner.context(stats)?))
    }

    fn context(&self, part: &Part) -> Context {
        Context {
            disk: self.data.disk.clone(),
            clock: self.data.clock.clone(),
            stats: part.stats.clone(),
            runtime: self.runtime.clone(),
            ports: self.ports.clone(),
            stop: part.stop.clone(),
            halt: part.halt.clone(),
            once: self.once,
        }
    }
}

impl Part {
    fn new(stats: Arc<Stats>, handle: Handle) -> Self {
        let halt = CancellationToken::new();
        Self { stats, handle, stop: halt.child_token(), halt, has_returned: false }
    }

    pub fn is_among(&self, names: &Names) -> bool {
        names.has(self.stats.role, &self.stats.name)
    }
}
