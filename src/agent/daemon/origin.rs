//! Where an agent's config comes from, at the start and at each reload.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::flume_agent::FlumeAgent;
use super::watch::Watched;
use crate::admin::Overview;
use crate::config::{Config, Invalid};
use crate::telemetry::logs::report;

pub enum Origin {
    Toml { path: PathBuf, watched: Watched },
    Flume(Box<FlumeAgent>),
}

impl Origin {
    pub(super) fn load(&self) -> Result<Config> {
        Ok(match self {
            Self::Toml { path, .. } => load_toml(path)?,
            Self::Flume(agent) => agent.load()?,
        })
    }

    /// Opens Flume's monitoring port, if the command line asked for it.
    pub(super) async fn serve_counters(&self, overview: &Overview) -> Result<()> {
        match self {
            Self::Toml { .. } => Ok(()),
            Self::Flume(agent) => agent.serve_counters(overview).await,
        }
    }

    /// Polls the files of `--watch`, or Flume's properties files as Flume does. A change sends
    /// SIGHUP, so the caller must already listen for that signal.
    pub(super) fn watch_for_changes(&self) {
        match self {
            Self::Toml { watched, .. } => watched.start(),
            Self::Flume(agent) => agent.watch_for_changes(),
        }
    }
}

/// Loads a config file and reports its warnings.
pub fn load_toml(path: &Path) -> Result<Config, Invalid> {
    let config = Config::load(path)?;
    config.warnings.iter().for_each(|warning| report(warning));
    Ok(config)
}
