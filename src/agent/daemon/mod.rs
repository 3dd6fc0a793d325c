//! An agent as a process, from its start to its exit: as a daemon, for `--once`, or for one replay.
//!
//! This folder holds all that the simulations leave out: signals, systemd, the admin port, the
//! control socket and the loading of files. Read this file first, and then `service`.

mod flume_agent;
mod origin;
mod process;
mod service;
mod systemd;
mod watch;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;

use super::assembly::Until;
use super::replay;
use super::supervisor::Agent;
use crate::admin::Overview;
use crate::admin::control::{self, ReloadRequest, ReplayRequest};
use crate::config::Config;
use crate::replay::{Report, Request};
use crate::telemetry::{Metric, Stats};
pub use flume_agent::FlumeAgent;
pub use origin::{Origin, load_toml};
pub use process::{real_data_dir, set_up_process};
use service::Service;
pub use watch::Watched;

/// The time that is left for publishing open objects once `--timeout` has passed.
const AFTER_TIMEOUT: Duration = Duration::from_secs(1);

/// The outcome of a `--once` run.
pub struct Shipped {
    pub parts: Vec<Arc<Stats>>,
    pub took: Duration,
    /// This is false if the time limit or a signal cut the run short.
    pub is_complete: bool,
}

/// A started agent, with the requests that arrive on its control socket.
struct Started {
    service: Service,
    reloads: mpsc::Receiver<ReloadRequest>,
    replays: mpsc::Receiver<ReplayRequest>,
}

/// The signals that stop the agent.
struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    fn listen() -> Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    /// Waits for the next SIGTERM or SIGINT.
    async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

/// Runs until a signal stops the agent or a part fails, and reloads when asked to.
pub fn serve(origin: &Origin) -> Result<()> {
    run(origin, async |config, overview, signals| {
        let mut hangup = signal(SignalKind::hangup())?;
        origin.watch_for_changes();
        let Started { mut service, mut reloads, mut replays } =
            start(config, overview, Until::Stopped).await?;
        tracing::info!("spoolway {} is running", env!("CARGO_PKG_VERSION"));
        loop {
            let request = tokio::select! {
                error = service.agent.failure() => return Err(error),
                () = signals.next() => break,
                _ = hangup.recv() => None,
                Some(request) = reloads.recv() => Some(request),
                Some((request, reply)) = replays.recv() => tokio::select! {
                    outcome = service.replay(request) => {
                        let _ = reply.send(outcome.map_err(|error| format!("{error:#}")));
                        continue;
                    }
                    () = signals.next() => break,
                },
            };
            systemd::reloading();
            let refusal = tokio::select! {
                outcome = service.reload(origin) => outcome?,
                () = signals.next() => break,
            };
            systemd::ready(overview);
            if let Some(request) = request {
                let _ = request.send(refusal);
            }
        }
        drop((reloads, replays));
        stop(&mut service.agent, signals, service.config.shutdown_timeout).await
    })
}

/// Ships what the sources have now, within `limit`. `show_progress` runs until the work ends.
pub fn ship_once(
    origin: &Origin,
    limit: Option<Duration>,
    show_progress: impl AsyncFnOnce(&[Arc<Stats>]) -> Infallible,
) -> Result<Shipped> {
    run(origin, async |config, overview, signals| {
        let began = Instant::now();
        let shutdown_timeout = config.shutdown_timeout;
        let Service { mut agent, config, .. } =
            start(config, overview, Until::InputEnds).await?.service;
        let parts = overview.parts();
        let ship = agent.ship_all(&config);
        let is_complete = tokio::select! {
            shipped = tokio::time::timeout(limit.unwrap_or(Duration::MAX), ship) => match shipped {
                Ok(outcome) => outcome.map(|()| true)?,
                Err(_) => {
                    tracing::error!("not finished within --timeout");
                    stop(&mut agent, signals, shutdown_timeout.min(AFTER_TIMEOUT)).await?;
                    false
                }
            },
            () = signals.next() => {
                stop(&mut agent, signals, shutdown_timeout).await?;
                false
            }
            never = show_progress(&parts) => match never {},
        };
        Ok(Shipped { parts, took: began.elapsed(), is_complete })
    })
}

/// Runs the channels and sinks for one replay, when no agent is running. Returns the replay's
/// report, and whether the sinks have delivered everything.
pub fn replay_once(config: Config, request: Request) -> Result<(Report, bool)> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        let overview = Overview::new();
let mut signals = StopSignals::listen()?;
        let config = replay::without_input(config);
        let mut service = Service::start(config, overview.clone(), Until::Stopped).await?;
        let report = tokio::select! {
            outcome = service.replay(request) => outcome,
            () = signals.next() => Err(anyhow::anyhow!("stopped; run the replay again for the rest")),
        };
        stop(&mut service.agent, &mut signals, service.config.shutdown_timeout).await?;
        Ok((report?, overview.parts().iter().all(|part| undelivered(part).is_none())))
    });
    // Dropping the runtime would wait for a part that may be hung on a store. The part's work
    // survives an abrupt exit, as it does a crash.
    std::mem::forget(runtime);
    outcome
}

/// Sets up what the daemon and `--once` both need, loads the config, and does `work`.
fn run<T>(
    origin: &Origin,
    work: impl AsyncFnOnce(Config, &Overview, &mut StopSignals) -> Result<T>,
) -> Result<T> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        let overview = Overview::new();
        let work = async {
            let mut signals = StopSignals::listen()?;
            let config = origin.load()?;
            if let Origin::Toml { path, .. } = origin {
                overview.set_config_file(std::path::absolute(path)?);
            }
            origin.serve_counters(&overview).await?;
            tokio::spawn(overview.clone().keep_sampling());
            tokio::spawn(process::release_memory_when_quiet(overview.clone()));
            work(config, &overview, &mut signals).await
        };
        // The watchdog is fed on the same thread as the work, so that systemd also notices if the
        // work hangs.
        tokio::select! {
            outcome = work => outcome,
            never = systemd::keep_notifying(&overview) => match never {},
        }
    });
    // Dropping the runtime would wait for a part that may be hung on a store. The part's work
    // survives an abrupt exit, as it does a crash.
    std::mem::forget(runtime);
    outcome
}

async fn start(config: Config, overview: &Overview, until: Until) -> Result<Started> {
    let (reload_sender, reloads) = mpsc::channel(1);
    let (replay_sender, replays) = mpsc::channel(1);
    let service = Service::start(config, overview.clone(), until).await?;
    if let Err(error) =
        control::listen(&service.config.data_dir, overview.clone(), reload_sender, replay_sender)
    {
        tracing::warn!("{error:#}; `spoolway status` and `spoolway reload` will not work");
    }
    systemd::ready(overview);
    service.config.rejected_keys.prepare();
    Ok(Started { service, reloads, replays })
}

/// Publishes open objects until `limit` has passed or a second signal comes, and logs what is left.
async fn stop(agent: &mut Agent, signals: &mut StopSignals, limit: Duration) -> Result<()> {
    systemd::stopping(limit);
    tracing::info!("stopping: publishing what is open");
    tokio::select! {
        outcome = agent.drain() => return outcome.inspect(|()| tracing::info!("stopped")),
        () = tokio::time::sleep(limit) => {}
        () = signals.next() => {}
    }
    for part in &agent.stats() {
        if let Some(message) = undelivered(part) {
            let events = part.get(Metric::SinkLagEvents);
            part.span().in_scope(|| tracing::warn!(events, "{message}"));
        }
    }
    Ok(())
}

/// Returns a message that says how many events a sink has not published, if there are any.
pub fn undelivered(part: &Stats) -> Option<String> {
    let lag = part.get(Metric::SinkLagEvents);
    if lag == 0 {
        return None;
    }
    Some(format!("{part}: {lag} events are left in the channel, and go at the next start"))
}
