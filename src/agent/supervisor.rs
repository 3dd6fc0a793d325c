//! Runs each part on a thread of its own, and stops the parts in order.

use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context as _, Result};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::assembly::Assembly;
use super::data_dir::DataDir;
use crate::channel::Channel;
use crate::config::Config;
use crate::telemetry::{Role, Stats};

/// How long a halt lets the sources hand over what they hold before the sinks stop making room.
const SOURCES_GRACE: Duration = Duration::from_secs(5);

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
                let outcome = stats.span().in_scope(runner).context(stats.clone());
                let _ = exited.send((stats.role, outcome));
            })?;
        }
        let running = stats.iter().map(|stats| stats.role).collect();
        Ok(Self { stats, channels, stop_sources, stop_sinks, halt, running, exits })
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
            channel.close().context("cannot sync").context(channel.stats().clone())?;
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
