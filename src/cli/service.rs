//! A running agent with its admin port, and the change from one config to the next.
//!
//! Every part is exact across an abrupt stop, so a reload halts them all and starts the new ones.
//! The new config touches no state until a rehearsal has shown that it can start.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::runtime::Handle;

use super::{data_dir, logs};
use crate::admin::control::Refusal;
use crate::admin::{Board, Port};
use crate::agent::{Agent, DataDir};
use crate::config::{Config, Invalid, SinkConfig};
use crate::telemetry::one_line;

/// Past this a part is taken to be hung, and only a new process can be sure that it has ended.
const HALT_WITHIN: Duration = Duration::from_secs(120);

pub type Load<'a> = &'a dyn Fn() -> Result<Config>;

pub struct Service {
    pub agent: Agent,
    pub config: Config,
    data: DataDir,
    port: Port,
    board: Board,
}

impl Service {
    pub async fn start(config: Config, board: Board, once: bool) -> Result<Self> {
        let data = data_dir(config.data_dir.clone());
        // Held until the process ends, since parts may outlive the service.
        std::mem::forget(data.lock()?);
        let mut port = Port::default();
        port.move_to(config.admin.as_ref().map(|admin| admin.listen), &board).await?;
        let agent = Agent::start(&data, &config, &Handle::current(), once)?;
        board.show(&config, &agent.stats);
        Ok(Self { agent, config, data, port, board })
    }

    /// After a refusal the old config is running. After an error nothing is.
    pub async fn reload(&mut self, load: Load<'_>) -> Result<Option<Refusal>> {
        tracing::info!("reloading the config");
        let outcome = match load().and_then(|config| self.admit(config)) {
            Ok(config) => self.switch_to(config).await?,
            Err(error) => Err(error),
        };
        let refusal = outcome.err().map(|error| Refusal {
            is_config_mistake: error.is::<Invalid>(),
            message: logs::describe(&error),
        });
        self.board.record_reload(refusal.as_ref().map(|refusal| without_quotes(&refusal.message)));
        match &refusal {
            None => tracing::info!("reloaded"),
            Some(refusal) => {
                logs::complain(&refusal.message);
                tracing::error!("not reloaded: the old config keeps running");
            }
        }
        Ok(refusal)
    }

    fn admit(&self, config: Config) -> Result<Config> {
        if config.data_dir != self.data.root {
            return Err(Invalid("error: a new `data_dir` takes a restart".to_owned()).into());
        }
        Ok(config)
    }

    /// The inner error is why the old config runs again.
    async fn switch_to(&mut self, config: Config) -> Result<Result<()>> {
        if self.config.sinks.iter().any(|old| !has_successor(old, &config)) {
            // Or the events in its open objects would be orphaned.
            let drained = tokio::time::timeout(config.shutdown_timeout, self.agent.drain()).await;
            drained.unwrap_or(Ok(()))?;
        }
        let halted = tokio::time::timeout(HALT_WITHIN, self.agent.halt()).await;
        halted.ok().context("cannot reload: a part does not stop")??;

        let (data, runtime) = (&self.data, Handle::current());
        let moved = self.port.move_to(config.admin.as_ref().map(|admin| admin.listen), &self.board);
        let started = (moved.await)
            .and_then(|()| Agent::rehearse(data, &config, &runtime))
            .and_then(|()| Agent::start(data, &config, &runtime, false));
        let outcome = started.map(|agent| (self.agent, self.config) = (agent, config));
        if let Err(error) = &outcome {
            let lost = || format!("cannot go back to the old config after this: {error:#}");
            let address = self.config.admin.as_ref().map(|admin| admin.listen);
            self.port.move_to(address, &self.board).await.with_context(lost)?;
            self.agent = Agent::start(data, &self.config, &runtime, false).with_context(lost)?;
        }
        self.board.show(&self.config, &self.agent.stats);
        Ok(outcome)
    }
}

fn has_successor(old: &SinkConfig, config: &Config) -> bool {
    let mut sinks = config.sinks.iter().filter(|new| new.channel == old.channel).map(|new| &new.id);
    let old = &old.id;
    sinks.any(|new| new.name == old.name || new.renamed_from.as_ref() == Some(&old.name))
}

/// The message without the lines that it quotes from the config, which the admin port must not show.
fn without_quotes(message: &str) -> String {
    let is_quote = |line: &str| {
        line.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ' || c == '.')
            .starts_with('|')
    };
    let lines: Vec<_> = message.lines().filter(|line| !is_quote(line)).map(str::trim).collect();
    one_line(lines.join(" ").trim_start_matches("error: "))
}
