//! Stands in for `flume-ng agent`: reads properties files, polls them for changes and serves
//! Flume's counters.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::net::TcpListener;

use super::watch::reload_on_change;
use crate::admin::{self, Overview};
use crate::base::clock::{Clock, SystemClock};
use crate::config::{Config, Invalid};
use crate::flume::{self, Launch, counters};
use crate::telemetry::logs::report;

const MONITORING_PORT: u16 = 41414;

/// The name of each sink's channel, by the sink's name, as of the last load.
type SinkChannels = Arc<Mutex<BTreeMap<String, String>>>;

pub struct FlumeAgent {
    launch: Launch,
    monitoring: Option<SocketAddr>,
    poll_every: Option<Duration>,
    /// The files' modification times before the first load, so that a change during the start is
    /// not missed.
    modified_at_start: Vec<Option<SystemTime>>,
    sink_channels: SinkChannels,
}

impl FlumeAgent {
    pub fn new(
        launch: Launch,
        monitoring_host: IpAddr,
        poll_every: Option<Duration>,
    ) -> Result<Self, Invalid> {
        Ok(Self {
            monitoring: monitoring_port(&launch)?.map(|port| (monitoring_host, port).into()),
            poll_every,
            modified_at_start: modified(&launch.files),
            sink_channels: SinkChannels::default(),
            launch,
        })
    }

    pub(super) fn load(&self) -> Result<Config, Invalid> {
        let config = flume::translate(&self.launch)?.config;
        config.warnings.iter().for_each(|warning| report(warning));
        announce(&config.data_dir);
        let sinks = config.sinks.iter().map(|sink| (sink.id.name.clone(), sink.channel.clone()));
        *self.sink_channels.lock() = sinks.collect();
        Ok(config)
    }

    pub(super) async fn serve_counters(&self, overview: &Overview) -> Result<()> {
        let Some(address) = self.monitoring else { return Ok(()) };
        let listener = (TcpListener::bind(address).await).with_context(|| {
            format!("cannot listen on flume.monitoring.port {}", address.port())
        })?;
        tracing::info!("serving Flume's counters on http://{}/metrics", listener.local_addr()?);
        tokio::spawn(admin::serve(listener, routes(overview.clone(), self.sink_channels.clone())));
        Ok(())
    }

    pub(super) fn watch_for_changes(&self) {
        if let Some(every) = self.poll_every {
            let files = self.launch.files.clone();
            let loaded = self.modified_at_start.clone();
            tokio::spawn(reload_on_change(move || modified(&files), loaded, every));
        }
    }
}

/// Logs where the state is kept. A new folder most often means a new agent, but may mean that the
/// agent's properties file has moved.
fn announce(data_dir: &Path) {
    if data_dir.exists() {
        tracing::info!("channels and state are in {data_dir:?}")
    } else {
        tracing::info!(
            "starting afresh in {data_dir:?}; if this agent has run from another file, \
             name its earlier folder with --data-dir"
        )
    }
}

fn monitoring_port(launch: &Launch) -> Result<Option<u16>, Invalid> {
    let Some(kind) = launch.defines.get("flume.monitoring.type") else { return Ok(None) };
    if !kind.eq_ignore_ascii_case("http") && !kind.ends_with(".HTTPMetricsServer") {
        report(&format!("warning: flume.monitoring.type {kind:?} is not supported; only http is"));
        return Ok(None);
    }
    let Some(port) = launch.defines.get("flume.monitoring.port") else {
        return Ok(Some(MONITORING_PORT));
    };
    port.parse().map(Some).map_err(|_| {
        Invalid("error: flume.monitoring.port must be a number up to 65535".to_owned())
    })
}

fn routes(overview: Overview, sink_channels: SinkChannels) -> axum::Router {
    let start_ms = SystemClock.wall_ms();
    let metrics = async move || {
        admin::json(&counters::read(&overview.parts(), &sink_channels.lock(), start_ms))
    };
    axum::Router::new().route("/metrics", axum::routing::get(metrics))
}

fn modified(files: &[PathBuf]) -> Vec<Option<SystemTime>> {
    files.iter().map(|file| file.metadata().and_then(|found| found.modified()).ok()).collect()
}
