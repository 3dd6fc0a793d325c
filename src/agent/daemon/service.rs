//! A running agent with its admin port, and the change from one config to the next.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::runtime::Handle;

use super::origin::Origin;
use super::process::real_data_dir;
use crate::admin::control::Refusal;
use crate::admin::{Overview, Port};
use crate::agent::assembly::{Assembly, Until};
use crate::agent::reload::Reload;
use crate::agent::reload::stale::{self, HostFiles};
use crate::agent::replay;
use crate::agent::supervisor::{Agent, launch_on_thread};
use crate::base::ports::Ports;
use crate::config::{Config, Invalid, describe_error, is_mistake};
use crate::replay::{Report, Request};
use crate::telemetry::{logs, one_line};

pub struct Service {
    pub agent: Agent,
    pub config: Config,
    host_files: HostFiles,
    port: Port,
    overview: Overview,
}

impl Service {
    pub async fn start(config: Config, overview: Overview, until: Until) -> Result<Self> {
        let data = real_data_dir(config.data_dir.clone());
        // The lock is held until the process ends, since parts may outlive the service.
        std::mem::forget(data.lock()?);
        let mut port = Port::default();
        port.move_to(admin_address(&config), &overview).await?;
        let host_files = HostFiles::read();
        let assembly = Assembly {
            data,
            ports: Ports::default(),
            runtime: Handle::current(),
            launch: Arc::new(launch_on_thread),
            until,
            saves_unreplayed: true,
        };
        let agent = Agent::start(assembly, &config)?;
        overview.replace_parts(&config, &agent.stats());
        Ok(Self { agent, config, host_files, port, overview })
    }

    /// Loads the config again and switches to it. After a refusal the old config is running. After
    /// an error no config is, and the agent must end.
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
        Ok(Some(Refusal { message, is_config_mistake: is_mistake(&error) }))
    }

    /// Replays a sink's rejected events. Dropping the future stops the replay.
    pub async fn replay(&self, request: Request) -> Result<Report> {
        ensure!(
            request.config_checksum == self.config.checksum,
            "the agent runs another config than this file; run `spoolway reload` first"
        );
        let unstored = self.agent.store_rejected(&self.config, &request.sink).await?;
        let report = replay::run(|halt| self.agent.replay_job(&self.config, request, halt)).await?;
        Ok(Report { unstored, ..report })
    }

    fn check_data_dir(&self, config: Config) -> Result<Config> {
        if config.data_dir != self.config.data_dir {
            return Err(Invalid("error: a new `data_dir` takes a restart".to_owned()).into());
        }
        Ok(config)
    }

    /// Switches to `config`. An inner error says why it was refused, and an outer error ends the
    /// agent.
    async fn switch_to(&mut self, config: Config) -> Result<Result<()>> {
        let host_files = HostFiles::read();
        let stale = stale::find(&self.config, &self.agent.stats(), host_files != self.host_files);
        let old_address = admin_address(&self.config);
        let address = admin_address(&config);
        let checked = Reload::check(&self.agent, &self.config, &config, &stale)
            .and_then(|reload| check_admin_port(old_address, address).map(|()| reload));
        let reload = match checked {
            Ok(reload) => reload,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let outcome = match self.port.move_to(address, &self.overview).await {
            Ok(()) => reload.apply(&mut self.agent).await?,
            Err(refusal) => Err(refusal),
        };
        match outcome {
            Ok(()) => {
                self.config = config;
                self.host_files = host_files;
            }
            Err(_) => self.port.move_to(old_address, &self.overview).await?,
        }
        self.overview.replace_parts(&self.config, &self.agent.stats());
        Ok(outcome)
    }
}

fn admin_address(config: &Config) -> Option<SocketAddr> {
    config.admin.as_ref().map(|admin| admin.listen)
}

/// Checks that the new admin address can be bound. If the port number is the same, the old listener
/// may be in the way, so only the move itself can tell.
fn check_admin_port(old: Option<SocketAddr>, new: Option<SocketAddr>) -> Result<()> {
    let Some(address) = new.filter(|new| old.is_none_or(|old| old.port() != new.port())) else {
        return Ok(());
    };
    (TcpListener::bind(address).map(drop))
        .with_context(|| format!("cannot listen on {address}; change `admin.listen`"))
}

/// Returns the message without the lines that it quotes from the config, which may hold secrets
/// that the admin port must not show.
fn without_quotes(message: &str) -> String {
    let is_quote = |line: &str| {
        line.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ' || c == '.')
            .starts_with('|')
    };
    let lines: Vec<_> = message.lines().filter(|line| !is_quote(line)).map(str::trim).collect();
    one_line(lines.join(" ").trim_start_matches("error: "))
}
