//! `spoolway run`, and the part of it that `spoolway agent` shares.

use std::io::{Write, stdout};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;

use super::service::{Load, Service};
use super::{ConfigFile, exit_code, memory, summary, systemd};
use crate::admin::Board;
use crate::admin::control::{self, ReloadRequest};
use crate::agent::Agent;
use crate::config::Config;
use crate::options::Interval;
use crate::telemetry::Role;

/// How long `--timeout` leaves for publishing what is open.
const AFTER_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    mode: Mode,
}

#[derive(clap::Args)]
pub struct Mode {
    /// Ship what is there, publish every open object, print a summary and exit
    #[arg(long)]
    pub once: bool,
    /// With --once, give up after this long, such as 10m
    #[arg(long, requires = "once", value_name = "TIME")]
    timeout: Option<Interval>,
}

impl Run {
    pub fn execute(self) -> Result<ExitCode> {
        self.mode.supervise(&|| Ok(self.file.load()?), async |_| Ok(()))
    }
}

impl Mode {
    /// Runs an agent to its end. `load` gives the config, at the start and at each reload.
    /// `prepare` runs once before the parts start, and may spawn tasks that read the board.
    pub fn supervise(
        &self,
        load: Load<'_>,
        prepare: impl AsyncFnOnce(Board) -> Result<()>,
    ) -> Result<ExitCode> {
        let runtime = tokio::runtime::Runtime::new()?;
        let outcome = runtime.block_on(async {
            let board = Board::new();
            let work = async {
                let mut signals = Signals::listen()?;
                let config = load()?;
                prepare(board.clone()).await?;
                tokio::spawn(board.clone().keep_sampling());
                tokio::spawn(memory::release_when_quiet(board.clone()));
                match self.once {
                    true => self.ship(config, &board, &mut signals).await,
                    false => serve(config, load, &board, &mut signals).await,
                }
            };
            // On one thread with the work, so that the watchdog also notices if that hangs.
            tokio::select! {
                outcome = work => outcome,
                never = systemd::keep_informed(&board) => match never {},
            }
        });
        // A part may still be waiting on a store. Whatever it was doing survives a crash.
        std::mem::forget(runtime);
        outcome
    }

    async fn ship(&self, config: Config, board: &Board, signals: &mut Signals) -> Result<ExitCode> {
        let (began, shutdown_timeout) = (Instant::now(), config.shutdown_timeout);
        let (Service { mut agent, .. }, _) = start(config, board, true).await?;
        let parts = board.parts();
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
                    stop(&mut agent, signals, shutdown_timeout.min(AFTER_TIMEOUT)).await?;
                    false
                }
            },
            () = signals.stop() => {
                stop(&mut agent, signals, shutdown_timeout).await?;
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

async fn start(
    config: Config,
    board: &Board,
    once: bool,
) -> Result<(Service, mpsc::Receiver<ReloadRequest>)> {
    let (asker, requests) = mpsc::channel(1);
    let service = Service::start(config, board.clone(), once).await?;
    if let Err(error) = control::listen(&service.config.data_dir, board.clone(), asker) {
        tracing::warn!("{error:#}; `spoolway status` and `spoolway reload` will not work");
    }
    systemd::ready(board);
    Ok((service, requests))
}

async fn serve(
    config: Config,
    load: Load<'_>,
    board: &Board,
    signals: &mut Signals,
) -> Result<ExitCode> {
    let mut hangup = signal(SignalKind::hangup())?;
    let (mut service, mut requests) = start(config, board, false).await?;
    tracing::info!("spoolway {} is running", env!("CARGO_PKG_VERSION"));
    loop {
        let request = tokio::select! {
            error = service.agent.failure() => return Err(error),
            () = signals.stop() => break,
            _ = hangup.recv() => None,
            Some(request) = requests.recv() => Some(request),
        };
        systemd::reloading();
        let refusal = tokio::select! {
            outcome = service.reload(load) => outcome?,
            () = signals.stop() => break,
        };
        systemd::ready(board);
        if let Some(request) = request {
            let _ = request.send(refusal);
        }
    }
    drop(requests);
    stop(&mut service.agent, signals, service.config.shutdown_timeout).await?;
    Ok(ExitCode::SUCCESS)
}

/// Publishes what it can until `limit` or a second signal, and says what is left.
async fn stop(agent: &mut Agent, signals: &mut Signals, limit: Duration) -> Result<()> {
    systemd::stopping(limit);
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
