//! A running agent with its admin port, and the change from one config to the next.
//!
//! Every part is exact across an abrupt stop, so a reload halts them all and starts the new ones.
//! The new config touches no state until a rehearsal has shown that it can start.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::runtime::Handle;

use super::assembly::rehearse;
use super::data_dir::DataDir;
use super::origin::Origin;
use super::process::real_data_dir;
use super::supervisor::Agent;
use crate::admin::control::Refusal;
use crate::admin::{Overview, Port};
use crate::config::{Config, Invalid, SinkConfig, describe_error};
use crate::telemetry::{logs, one_line};

/// Past this a part is taken to be hung, and only a new process can be sure that it has ended.
const HALT_WITHIN: Duration = Duration::from_secs(120);

pub struct Service {
    pub agent: Agent,
    pub config: Config,
    data: DataDir,
    port: Port,
    overview: Overview,
}

impl Service {
    pub async fn start(config: Config, overview: Overview, once: bool) -> Result<Self> {
        let data = real_data_dir(config.data_dir.clone());
        // Held until the process ends, since parts may outlive the service.
        std::mem::forget(data.lock()?);
        let mut port = Port::default();
        port.move_to(config.admin.as_ref().map(|admin| admin.listen), &overview).await?;
        let agent = Agent::start(&data, &config, &Handle::current(), once)?;
        overview.replace_parts(&config, &agent.stats);
        Ok(Self { agent, config, data, port, overview })
    }

    /// After a refusal the old config is running. After an error nothing is.
    pub async fn reload(&mut self, origin: &Origin) -> Result<Option<Refusal>> {
        tracing::info!("reloading the config");
        let outcome = match origin.load().and_then(|config| self.check_data_dir(config)) {
            Ok(config) => self.switch_to(config).await?,
            Err(error) => Err(error),
        };
        let Err(error) = outcome else {
            self.overview.record_reload(None);
            tracing::info!("reloaded");
            return Ok(None);
        };
        let message = describe_error(&error);
        self.overview.record_reload(Some(without_quotes(&message)));
        logs::report_for(&error, &message);
        tracing::error!("not reloaded: the old config keeps running");
        Ok(Some(Refusal { message, is_config_mistake: error.is::<Invalid>() }))
    }

    fn check_data_dir(&self, config: Config) -> Result<Config> {
        if config.data_dir != self.data.root {
            return Err(Invalid("error: a new `data_dir` takes a restart".to_owned()).into());
        }
        Ok(config)
    }

    /// An inner error says why the new config was refused, and the old one runs again.
    async fn switch_to(&mut self, config: Config) -> Result<Result<()>> {
        if self.config.sinks.iter().any(|old| !has_successor(old, &config)) {
            // A sink that goes away must first publish its open objects, or no sink ever would.
            let drained = tokio::time::timeout(config.shutdown_timeout, self.agent.drain()).await;
            drained.unwrap_or(Ok(()))?;
        }
        let halted = tokio::time::timeout(HALT_WITHIN, self.agent.halt()).await;
        halted.ok().context("cannot reload: a part does not stop")??;

        let (data, runtime) = (&self.data, Handle::current());
        let moved =
            self.port.move_to(config.admin.as_ref().map(|admin| admin.listen), &self.overview);
        let started = (moved.await)
            .and_then(|()| rehearse(data, &config, &runtime))
            .and_then(|()| Agent::start(data, &config, &runtime, false));
        let outcome = started.map(|agent| (self.agent, self.config) = (agent, config));
        if let Err(error) = &outcome {
            let lost = || format!("cannot go back to the old config after this: {error:#}");
            let address = self.config.admin.as_ref().map(|admin| admin.listen);
            self.port.move_to(address, &self.overview).await.with_context(lost)?;
            self.agent = Agent::start(data, &self.config, &runtime, false).with_context(lost)?;
        }
        self.overview.replace_parts(&self.config, &self.agent.stats);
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
