//! `spoolway agent`: the command line of `flume-ng agent`.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustix::process::{Signal, getpid, kill_process};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::complain;
use super::import::FlumeAgent;
use super::run::Mode;
use crate::admin::{self, Board};
use crate::base::clock::{Clock, SystemClock};
use crate::config::Invalid;
use crate::flume::{self, Launch, counters};

const MONITORING_PORT: u16 = 41414;

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct AgentCommand {
    /// Flume's properties file. Later files override earlier ones
    #[arg(short = 'f', long, required = true, value_name = "FILE")]
    conf_file: Vec<PathBuf>,
    #[command(flatten)]
    agent: FlumeAgent,
    /// Do not reload when the file changes
    #[arg(long)]
    no_reload_conf: bool,
    /// How often to look for a change
    #[arg(short = 'i', long, value_name = "SECONDS", default_value_t = 30)]
    poll_interval: u64,
    /// Where -Dflume.monitoring.type=http listens
    #[arg(long, value_name = "IP", default_value = "0.0.0.0")]
    monitoring_host: IpAddr,
    #[command(flatten)]
    mode: Mode,
    /// -X…, -agentlib…, -agentpath…, -javaagent… and class paths, which mean nothing without a JVM
    #[arg(short = 'X', short_aliases = ['a', 'j', 'C'], long = "classpath", alias = "plugins-path")]
    #[arg(hide = true)]
    jvm_options: Vec<String>,
}

/// Each sink's channel, as of the last load.
type Readers = Arc<Mutex<BTreeMap<String, String>>>;

impl AgentCommand {
    pub fn execute(self) -> Result<ExitCode> {
        let launch = self.agent.launch(self.conf_file);
        let (port, readers) = (monitoring_port(&launch)?, Readers::default());
        let loaded = modified(&launch.files);
        let load = || {
            let config = flume::translate(&launch)?.config;
            config.warnings.iter().for_each(|warning| complain(warning));
            announce(&config.data_dir);
            let sinks =
                config.sinks.iter().map(|sink| (sink.id.name.clone(), sink.channel.clone()));
            *readers.lock() = sinks.collect();
            Ok(config)
        };
        self.mode.supervise(&load, async |board| {
            if let Some(port) = port {
                let listener = (TcpListener::bind((self.monitoring_host, port)).await)
                    .with_context(|| format!("cannot listen on flume.monitoring.port {port}"))?;
                tracing::info!(
                    "serving Flume's counters on http://{}/metrics",
                    listener.local_addr()?
                );
                tokio::spawn(admin::serve(listener, routes(board, readers.clone())));
            }
            if !self.no_reload_conf && !self.mode.once && self.poll_interval > 0 {
                // From here on, SIGHUP no longer ends the process.
                drop(signal(SignalKind::hangup())?);
                let every = Duration::from_secs(self.poll_interval);
                tokio::spawn(reload_on_change(launch.files.clone(), loaded, every));
            }
            Ok(())
        })
    }
}

/// A new folder most often means a new agent, but may mean that its file has moved.
fn announce(data_dir: &Path) {
    match data_dir.exists() {
        true => tracing::info!("channels and state are in {data_dir:?}"),
        false => tracing::info!(
            "starting afresh in {data_dir:?}; if this agent has run from another file, \
             name its earlier folder with --data-dir"
        ),
    }
}

fn monitoring_port(launch: &Launch) -> Result<Option<u16>, Invalid> {
    let Some(kind) = launch.defines.get("flume.monitoring.type") else { return Ok(None) };
    if !kind.eq_ignore_ascii_case("http") && !kind.ends_with(".HTTPMetricsServer") {
        complain(&format!(
            "warning: flume.monitoring.type {kind:?} is not supported; only http is"
        ));
        return Ok(None);
    }
    let port = launch.defines.get("flume.monitoring.port");
    (port.map_or(Ok(MONITORING_PORT), |port| port.parse()).map(Some)).map_err(|_| {
        Invalid("error: flume.monitoring.port must be a number up to 65535".to_owned())
    })
}

fn routes(board: Board, readers: Readers) -> axum::Router {
    let start_ms = SystemClock.wall_ms();
    let metrics =
        async move || admin::json(&counters::read(&board.parts(), &readers.lock(), start_ms));
    axum::Router::new().route("/metrics", axum::routing::get(metrics))
}

fn modified(files: &[PathBuf]) -> Vec<Option<SystemTime>> {
    files.iter().map(|file| file.metadata().and_then(|found| found.modified()).ok()).collect()
}

async fn reload_on_change(
    files: Vec<PathBuf>,
    mut loaded: Vec<Option<SystemTime>>,
    every: Duration,
) {
    loop {
        tokio::time::sleep(every).await;
        let now = modified(&files);
        if std::mem::replace(&mut loaded, now) != loaded
            && let Err(error) = kill_process(getpid(), Signal::HUP)
        {
            tracing::warn!("cannot reload: {error}");
        }
    }
}
