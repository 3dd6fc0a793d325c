//! Reads a config from a file or from text.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::parts::{ChannelConfig, SinkConfig, SourceConfig};
use super::report::{self, Invalid};
use super::top::{Admin, Top};
use super::{environment, typing, wiring};
use crate::base::checksum;
use crate::interceptor::RejectedKeys;
use crate::jvm::JavaOptions;
use crate::options::{Problem, Section};

pub struct Config {
    pub data_dir: PathBuf,
    pub shutdown_timeout: Duration,
    pub admin: Option<Admin>,
    pub rejected_keys: Arc<RejectedKeys>,
    pub sources: Vec<SourceConfig>,
    pub channels: Vec<ChannelConfig>,
    pub sinks: Vec<SinkConfig>,
    /// The checksum of the config's text, which tells whether a running agent has this very config.
    pub checksum: u32,
    /// The warnings about the config, ready to print.
    pub warnings: Vec<String>,
}

/// Returns the file's text, its absolute path, and whether some of the text was not UTF-8.
fn read_file(path: &Path) -> Result<(String, PathBuf, bool), Invalid> {
    let unreadable = |error| {
        Invalid(format!("error: cannot read the config {path:?}: {error}; name one with --config"))
    };
    let bytes = std::fs::read(path).map_err(unreadable)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    Ok((text.into_owned(), std::path::absolute(path).map_err(unreadable)?, is_malformed))
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, Invalid> {
        let (text, absolute, is_malformed) = read_file(path)?;
        let mut config = Self::parse(&text, &absolute)?;
        if is_malformed {
            config.warnings.push(format!("warning: {path:?} is not UTF-8; save it as that"));
        }
        Ok(config)
    }

    /// Returns whether the file holds Flume's properties instead of TOML.
    pub fn is_flume_file(path: &Path) -> bool {
        // A pipe can be read only once, so it is not looked into and counts as TOML.
        path.is_file() && read_file(path).is_ok_and(|(text, ..)| typing::is_flume_text(&text))
    }

    /// Reads only `data_dir`, so that a command can find a running agent without the environment
    /// variables that hold the agent's secrets.
    pub fn data_dir_in(path: &Path) -> Result<PathBuf, Invalid> {
        let (text, path, _) = read_file(path)?;
        let folder = path.parent().unwrap_or(&path);
        let warnings = RefCell::default();
        let read = || {
            let text = typing::with_plain_spaces(&text);
            let mut whole = typing::parse(&text)?;
            let mut table = whole.remove_entry("data_dir").into_iter().collect();
            environment::substitute(&mut table)?;
            let root = Section::root(table, folder, &warnings);
            Ok(root.absolute_path(&root.parse::<Top>()?.data_dir))
        };
        read().map_err(|problem| Invalid(report::error(&problem, &text, &path)))
    }

    /// Parses a config. `path` must be absolute. Messages name it, and relative paths in the config
    /// start in its folder.
    pub fn parse(text: &str, path: &Path) -> Result<Self, Invalid> {
        let warnings = RefCell::default();
        let folder = path.parent().unwrap_or(path);
        let mut config = Self::read(text, folder, &warnings)
            .map_err(|problem| Invalid(report::error(&problem, text, path)))?;
        let warnings = warnings.into_inner();
        config.warnings =
            warnings.iter().map(|problem| report::warning(problem, text, path)).collect();
        Ok(config)
    }

    /// Does what `parse` does, for a caller that shows problems in its own way.
    pub fn read(
        text: &str,
        folder: &Path,
        warnings: &RefCell<Vec<Problem>>,
    ) -> Result<Self, Problem> {
        let text = typing::with_plain_spaces(text);
        let mut table = typing::parse(&text)?;
        environment::substitute(&mut table)?;
        let mut root = Section::root(table, folder, warnings);
        root.share("java");
        root.shared::<JavaOptions>()?;
        let tables = wiring::PartTables {
            sources: root.named("sources")?,
            channels: root.named("channels")?,
            sinks: root.named("sinks")?,
            sink_groups: root.named("sink_groups")?,
        };
        let top = root.parse::<Top>()?;
        let secrets = top.rejected_key.0;
        if secrets.iter().any(|key| key.expose().trim().len() < RejectedKeys::SECRET_BYTES_MIN) {
            let message = "`rejected_key` needs 16 bytes or more; `openssl rand -hex 32` makes one";
            return Err(root.problem("rejected_key", message));
        }
        let data_dir = root.absolute_path(&top.data_dir);
        root.refuse_urls_as_paths()?;
        let rejected_keys = Arc::new(RejectedKeys::new(&secrets, &data_dir));
        let wiring::Parts { sources, channels, sinks } =
            wiring::read(&root, tables, &rejected_keys)?;
        Ok(Self {
            rejected_keys,
            data_dir,
            shutdown_timeout: top.shutdown_timeout.0,
            admin: top.admin,
            sources,
            channels,
            sinks,
            checksum: checksum::of(text.as_bytes()),
            warnings: Vec::new(),
        })
    }
}
