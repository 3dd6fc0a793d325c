//! `spoolway run`.

use std::io::{Write, stdout};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{ConfigFile, data_dir, exit_code, summary};
use crate::admin;
use crate::agent::Agent;
use crate::config::Config;
use crate::options::Interval;
use crate::telemetry::Role;

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    file: ConfigFile,
    /// Ship what is there, publish every open object, print a summary and exit
    #[arg(long)]
    once: bool,
    /// With --once, give up after this long, such as 10m
    #[arg(long, requires = "once", value_name = "TIME")]
    timeout: Option<Interval>,
}

struct Signals([Signal; 2]);

impl Signals {
    fn listen() -> Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    async fn stop(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

impl Run {
    pub fn execute(self) -> Result<ExitCode> {
        let config = self.file.load()?;
        let runtime = tokio::runtime::Runtime::new()?;
        let outcome = runtime.block_on(self.supervise(&config));
        // A part may still be waiting on a store. Whatever it was doing survives a crash.
        std::mem::forget(runtime);
        outcome
    }

    async fn supervise(&self, config: &Config) -> Result<ExitCode> {
        let began = Instant::now();
        let mut signals = Signals::listen()?;
        let data = data_dir(config.data_dir.clone());
        // Held until the process ends, since parts may outlive this function.
        std::mem::forget(data.lock()?);
        let listener = match &config.admin {
            Some(admin) => Some(admin::bind(admin.listen).await?),
            None => None,
        };
        let mut agent = Agent::start(&data, config, &tokio::runtime::Handle::current(), self.once)?;
        let parts = agent.stats.clone();
        if let Some(listener) = listener {
            tracing::info!("serving /metrics and /healthz on http://{}", listener.local_addr()?);
            tokio::spawn(admin::serve(listener, parts.clone().into()));
        }
        tell_systemd(NotifyState::Ready);

        if !self.once {
            tracing::info!("spoolway {} is running", env!("CARGO_PKG_VERSION"));
            tokio::select! {
                error = agent.failure() => return Err(error),
                () = signals.stop() => {}
            }
            stop(&mut agent, &mut signals, config.shutdown_timeout).await?;
            return Ok(ExitCode::SUCCESS);
        }
        let limit = self.timeout.map(|timeout| timeout.0).filter(|limit| !limit.is_zero());
        let ship = async {
            agent.finished(Role::Source).await?;
            agent.drain().await
        };
        let is_complete = tokio::select! {
            shipped = tokio::time::timeout(limit.unwrap_or(Duration::MAX), ship) => match shipped {
                Ok(outcome) => outcome.map(|()| true)?,
                Err(_) => {
                    tracing::error!("not finished within --timeout");
                    stop(&mut agent, &mut signals, config.shutdown_timeout.min(AFTER_TIMEOUT)).await?;
                    false
                }
            },
            () = signals.stop() => {
                stop(&mut agent, &mut signals, config.shutdown_timeout).await?;
                false
            }
            never = summary::show_progress(&parts) => match never {},
        };
        let (text, is_clean) = summary::describe(&parts, began.elapsed());
        // The exit status matters more than the summary.
        let _ = stdout().write_all(text.as_bytes());
        Ok(exit_code(is_complete && is_clean))
    }
}

/// How long `--timeout` leaves for publishing what is open.
const AFTER_TIMEOUT: Duration = Duration::from_secs(1);

/// Publishes what it can until `limit` or a second signal, and says what is left.
async fn stop(agent: &mut Agent, signals: &mut Signals, limit: Duration) -> Result<()> {
    tell_systemd(NotifyState::Stopping);
    tracing::info!("stopping: publishing what is open");
    tokio::select! {
        outcome = agent.drain() => return outcome.inspect(|()| tracing::info!("stopped")),
        () = tokio::time::sleep(limit) => {}
        () = signals.stop() => {}
    }
    for left in summary::undelivered(&agent.stats) {
        tracing::warn!("{left}");
    }
    Ok(())
}

fn tell_systemd(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}
