//! Builds the parts from a config.
//!
//! Each error of a part carries the part's `Stats` as context, so that the message and the log's
//! fields name the part.

use std::sync::{Arc, Weak};

use anyhow::{Context as _, Result};
use tokio_util::sync::CancellationToken;

use super::data::{DataDir, InUse, Opened, open_beside};
use super::reload::Names;
use super::supervisor::Launch;
use crate::base::disk::absent_is_none;
use crate::base::ports::Ports;
use crate::channel::Channel;
use crate::config::{Config, SinkConfig, SourceConfig};
use crate::interceptor::Chain;
use crate::part::{Context, Runner};
use crate::sink::Inlet;
use crate::source::Outlet;
use crate::source::outlet::Rules;
use crate::telemetry::{Role, Stats};

/// The subfolder of the data folder in which a new config is tried out.
const REHEARSAL: &str = ".rehearsal";

/// Everything that an agent's parts are built on. The daemon fills it with the real disk, the real
/// clock and threads, and a simulation with its own.
#[derive(Clone)]
pub struct Assembly {
    pub data: DataDir,
    pub ports: Ports,
    pub runtime: tokio::runtime::Handle,
    /// Starts each part's main loop.
    pub launch: Launch,
    pub until: Until,
    /// Whether each sink saves its count of unreplayed events, which it does on the real disk only.
    pub saves_unreplayed: bool,
}

/// How long the sources run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Until {
    /// The sources wait for more input until the agent stops them.
    Stopped,
    /// The sources end when they have read what is there, as under `--once`.
    InputEnds,
}

/// The agent's handle on one part, by which it stops the part and learns that the part has
/// returned.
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
    /// A token that stays alive for as long as the sink's ledger is open.
    Sink(Weak<()>),
}

impl Assembly {
    /// Opens each part that is not `running`, and returns it with its main loop, which has not been
    /// started.
    pub fn open_parts(
        &self,
        config: &Config,
        mut opened: Opened,
        running: &Names,
    ) -> Result<Vec<(Part, Runner)>> {
        crate::base::descriptors::divide_among(config.sources.len() + config.sinks.len());
        let mut parts = Vec::new();
        for source in &config.sources {
            if !running.sources.contains(&source.id.name) {
                parts.push(self.open_source(source, &opened)?);
            }
        }
        for (name, channel) in &opened.channels {
            if !running.channels.contains(name) {
                parts.push(channel_part(channel.clone()));
            }
        }
        for sink in &config.sinks {
            if !running.sinks.contains(&sink.id.name) {
                parts.push(self.open_sink(sink, &mut opened)?);
            }
        }
        Ok(parts)
    }

    /// Opens each part that is not `kept` on empty channels, and closes it again. This shows that
    /// the part can start, and touches no real state. Returns the ports that the parts need, still
    /// open.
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
            let opened = open_beside(&stage.data, config, &InUse::default())?;
            let parts = stage.open_parts(config, opened, kept)?;
            parts.iter().for_each(|(part, _)| part.halt.cancel());
            Ok(ports)
        });
        clear().and(outcome)
    }

    /// Asks a sink that a reload would start whether its destination fits its config.
    pub fn check_for_reload(&self, sink: &SinkConfig) -> Result<()> {
        let stats = Stats::new(Role::Sink, &sink.id.name);
        let context = self.context(&Part::new(stats.clone(), Handle::Sink(Weak::new())));
        // A sink blocks on the runtime, which the caller's own thread is driving.
        let outcome = std::thread::scope(|scope| {
            let check = || sink.options.check_for_reload(&context);
            let thread = std::thread::Builder::new().spawn_scoped(scope, check)?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        outcome.context(stats)
    }

    fn open_source(&self, source: &SourceConfig, opened: &Opened) -> Result<(Part, Runner)> {
        let stats = Stats::new(Role::Source, &source.id.name);
        let outlet = Arc::new(Outlet {
            stats: stats.clone(),
            clock: self.data.clock.clone(),
            rules: rules(source)?.into(),
            channels: source.channels.iter().map(|name| opened.channels[name].clone()).collect(),
            counter: Default::default(),
        });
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
        inlet.ledger.claim(sink.options.kind()).with_context(|| stats.clone())?;
        if self.saves_unreplayed {
            stats.keep_unreplayed_in(&inlet.ledger.folder());
        }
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
            once: self.until == Until::InputEnds,
        }
    }
}

/// Builds a source's interceptors and routing, which a reload can replace while the source runs.
pub fn rules(source: &SourceConfig) -> Result<Rules> {
    let stats = Stats::new(Role::Source, &source.id.name);
    let build = || {
        let keys = &source.rejected_keys;
        let interceptors = Chain::new(source.interceptors.clone())?.with_keys(keys.clone());
        let mut rules = Rules::new(interceptors, source.routing.clone());
        for channel in &source.channels {
            let mut chain = None;
            if let Some(branch) = source.branches.get(channel) {
                let own = chain.insert(branch.chain()?.with_keys(keys.clone()));
                // One signal interrupts whichever of the source's chains is running.
                own.interrupt = rules.interceptors.interrupt.clone();
            }
            rules.channel_chains.0.push(chain);
        }
        anyhow::Ok(rules)
    };
    stats.span().in_scope(build).context(stats)
}

fn channel_part(channel: Arc<Channel>) -> (Part, Runner) {
    let part = Part::new(channel.stats().clone(), Handle::Channel(channel.clone()));
    (part, Box::new(move || channel.sync_until_closed().context("cannot sync")))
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
