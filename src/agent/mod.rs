//! Builds the parts from a config, supervises them and stops them in order.

mod data_dir;
mod reconcile;

use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context as _, Result};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::base::disk::absent_is_none;
use crate::channel::Channel;
use crate::config::{Config, SourceConfig};
use crate::part::{Context, Runner};
use crate::sink::Inlet;
use crate::source::Outlet;
use crate::telemetry::{Role, Stats};
pub use data_dir::{DataDir, Inventory};
pub use reconcile::{Opened, open};

/// How long a halt lets the sources hand over what they hold before the sinks stop making room.
const SOURCES_GRACE: Duration = Duration::from_secs(5);
/// Where a config is tried out, in the data folder.
const REHEARSAL: &str = ".rehearsal";

pub struct Agent {
    /// Sources, then channels, then sinks.
    pub stats: Vec<Arc<Stats>>,
    channels: Vec<Arc<Channel>>,
    stop_sources: CancellationToken,
    stop_sinks: CancellationToken,
    halt: CancellationToken,
    running: Vec<Role>,
    exits: mpsc::UnboundedReceiver<(Role, Result<()>)>,
}

/// Every part, open and not yet running.
struct Assembly {
    parts: Vec<(Arc<Stats>, Runner)>,
    channels: Vec<Arc<Channel>>,
    stop_sources: CancellationToken,
    stop_sinks: CancellationToken,
    halt: CancellationToken,
}

pub fn outlet(data: &DataDir, source: &SourceConfig, opened: &Opened) -> Result<Arc<Outlet>> {
    Ok(Arc::new(Outlet {
        stats: Stats::new(Role::Source, &source.id.name),
        clock: data.clock.clone(),
        interceptors: crate::interceptor::Chain::new(source.interceptors.clone())?,
        channels: source.channels.iter().map(|name| opened.channels[name].clone()).collect(),
        routing: source.routing.clone(),
    }))
}

impl Assembly {
    fn open(
        data: &DataDir,
        config: &Config,
        runtime: &tokio::runtime::Handle,
        once: bool,
    ) -> Result<Self> {
        let mut opened = open(data, config)?;
        let halt = CancellationToken::new();
        let (stop_sources, stop_sinks) = (halt.child_token(), halt.child_token());
        let context = |stats: &Arc<Stats>, stop: &CancellationToken| Context {
            disk: data.disk.clone(),
            clock: data.clock.clone(),
            stats: stats.clone(),
            runtime: runtime.clone(),
            stop: stop.clone(),
            halt: halt.clone(),
            once,
        };
        let mut parts: Vec<(Arc<Stats>, Runner)> = Vec::new();
        for source in &config.sources {
            let open = || {
                let outlet = outlet(data, source, &opened)?;
                let stats = outlet.stats.clone();
                anyhow::Ok((
                    stats.clone(),
                    source.options.open(context(&stats, &stop_sources), outlet)?,
                ))
            };
            parts.push(open().with_context(|| format!("source {}", source.id.name))?);
        }
        for channel in opened.channels.values() {
            let (channel, stats) = (channel.clone(), channel.stats().clone());
            parts.push((
                stats,
                Box::new(move || channel.sync_until_closed().context("cannot sync")),
            ));
        }
        for sink in &config.sinks {
            let stats = Stats::new(Role::Sink, &sink.id.name);
            let inlet = Inlet {
                channel: opened.channels[&sink.channel].clone(),
                ledger: opened.ledgers.remove(&sink.id.name).context("a sink has no ledger")?,
                scratch_folder: data.root.clone(),
            };
            let runner = sink.options.open(context(&stats, &stop_sinks), inlet);
            parts.push((stats.clone(), runner.with_context(|| stats.to_string())?));
        }
        let channels = opened.channels.into_values().collect();
        Ok(Self { parts, channels, stop_sources, stop_sinks, halt })
    }
}

impl Agent {
    /// Nothing runs unless every part opens. The caller holds the data folder's lock.
    pub fn start(
        data: &DataDir,
        config: &Config,
        runtime: &tokio::runtime::Handle,
        once: bool,
    ) -> Result<Self> {
        let Assembly { parts, channels, stop_sources, stop_sinks, halt } =
            Assembly::open(data, config, runtime, once)?;
        let stats: Vec<_> = parts.iter().map(|(stats, _)| stats.clone()).collect();
        let (exited, exits) = mpsc::unbounded_channel();
        for (stats, runner) in parts {
            let exited = exited.clone();
            std::thread::Builder::new().name(stats.to_string()).spawn(move || {
                let _ = exited.send((stats.role, runner().with_context(|| stats.to_string())));
            })?;
        }
        let running = stats.iter().map(|stats| stats.role).collect();
        Ok(Self { stats, channels, stop_sources, stop_sinks, halt, running, exits })
    }

    /// Opens every part on empty channels and closes it again. Opening adds, renames and removes
    /// state, so a config that failed halfway would leave the one before it unable to start.
    pub fn rehearse(
        data: &DataDir,
        config: &Config,
        runtime: &tokio::runtime::Handle,
    ) -> Result<()> {
        let stage = DataDir { root: data.root.join(REHEARSAL), ..data.clone() };
        let clear = || {
            absent_is_none(data.disk.remove_tree(&stage.root))
                .with_context(|| format!("cannot remove {:?}", stage.root))
        };
        clear()?;
        let silence = tracing::subscriber::NoSubscriber::default();
        let outcome = tracing::subscriber::with_default(silence, || {
            Assembly::open(&stage, config, runtime, false).map(|assembly| assembly.halt.cancel())
        });
        clear().and(outcome)
    }

    /// Waits until every part in this role has returned, or any part has failed. Safe to cancel.
    pub async fn finished(&mut self, role: Role) -> Result<()> {
        while self.running.contains(&role) {
            self.next_exit().await?;
        }
        Ok(())
    }

    /// Waits for a part to fail. Safe to cancel.
    pub async fn failure(&mut self) -> anyhow::Error {
        loop {
            if let Err(error) = self.next_exit().await {
                return error;
            }
        }
    }

    /// Stops the sources, then lets the sinks deliver everything. Safe to cancel and call again.
    pub async fn drain(&mut self) -> Result<()> {
        if !self.stop_sources.is_cancelled() && !self.running.contains(&Role::Source) {
            self.channels.iter().for_each(|channel| channel.declare_complete());
        }
        self.stop_sources.cancel();
        self.finished(Role::Source).await?;
        for channel in &self.channels {
            channel.close().with_context(|| format!("{}: cannot sync", channel.stats()))?;
        }
        self.stop_sinks.cancel();
        self.finished(Role::Sink).await?;
        self.finished(Role::Channel).await
    }

    /// Ends every part without draining. When it returns, nothing can touch their state.
    pub async fn halt(&mut self) -> Result<()> {
        self.stop_sources.cancel();
        tokio::time::timeout(SOURCES_GRACE, self.finished(Role::Source)).await.unwrap_or(Ok(()))?;
        self.halt.cancel();
        self.drain().await?;
        // A worker or a task may outlive its part. Each that can write holds its channel.
        let channels: Vec<Weak<_>> =
            self.channels.drain(..).map(|it| Arc::downgrade(&it)).collect();
        while channels.iter().any(|channel| channel.strong_count() > 0) {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        Ok(())
    }

    async fn next_exit(&mut self) -> Result<()> {
        let (role, outcome) = self.exits.recv().await.context("every part has stopped")?;
        if let Some(index) = self.running.iter().position(|running| *running == role) {
            self.running.remove(index);
        }
        outcome
    }
}
