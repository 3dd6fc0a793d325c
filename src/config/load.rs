//! Reads a config from a file or from text.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::files::{File, Files};
use super::include::Include;
use super::parts::{ChannelConfig, SinkConfig, SourceConfig};
use super::report::{self, Invalid};
use super::top::{Admin, Top};
use super::{typing, wiring};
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
    /// The checksum of the config's files, which tells whether a running agent has this very config.
    pub checksum: u32,
    /// The warnings about the config, ready to print.
    pub warnings: Vec<String>,
}

fn read_main_file(path: &Path) -> Result<File, Invalid> {
    File::read(path).map_err(|error| {
        Invalid(format!("error: cannot read the config {path:?}: {error}; name one with --config"))
    })
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, Invalid> {
        Self::from_main_file(read_main_file(path)?)
    }

    /// Returns whether the file holds Flume's properties instead of TOML.
    pub fn is_flume_file(path: &Path) -> bool {
        // A pipe can be read only once, so it is not looked into and counts as TOML.
        path.is_file() && File::read(path).is_ok_and(|file| typing::is_flume_text(&file.text))
    }

    /// Reads only `data_dir`, so that a command can find a running agent without the environment
    /// variables and the files that hold the agent's secrets.
    pub fn data_dir_in(path: &Path) -> Result<PathBuf, Invalid> {
        let mut files = Files::new(read_main_file(path)?);
        let mut read = || {
            // The agent must be found even if an included file has been broken since its start.
            if !files.table()?.contains_key("data_dir") {
                files.add_included()?;
            }
            let mut table = files.table()?.remove_entry("data_dir").into_iter().collect();
            files.substitute(&mut table)?;
            let warnings = RefCell::default();
            let root = Section::root(table, &files.folder, &warnings);
            Ok(root.absolute_path(&root.parse::<Top>()?.data_dir))
        };
        read().map_err(|problem| Invalid(report::error(&problem, &files)))
    }

    /// Parses a config. `path` must be absolute. Messages name it, and relative paths in the config
    /// start in its folder.
    pub fn parse(text: &str, path: &Path) -> Result<Self, Invalid> {
        Self::from_main_file(File::new(text, path))
    }

    /// Parses a config of one file, for a caller that shows problems in its own way.
    pub fn read(
        text: &str,
        folder: &Path,
        warnings: &RefCell<Vec<Problem>>,
    ) -> Result<Self, Problem> {
        Self::from_files(&Files::new(File::new(text, &folder.join("agent.toml"))), warnings)
    }

    fn from_main_file(main: File) -> Result<Self, Invalid> {
        let mut files = Files::new(main);
        files.add_included().map_err(|problem| Invalid(report::error(&problem, &files)))?;
        let warnings = RefCell::default();
        let mut config = Self::from_files(&files, &warnings)
            .map_err(|problem| Invalid(report::error(&problem, &files)))?;
        let warnings = warnings.into_inner();
        config.warnings = warnings.iter().map(|problem| report::warning(problem, &files)).collect();
        for File { path, .. } in files.iter().filter(|file| file.is_malformed) {
            config.warnings.push(format!("warning: {path:?} is not UTF-8; save it as that"));
        }
        Ok(config)
    }

    fn from_files(files: &Files, warnings: &RefCell<Vec<Problem>>) -> Result<Self, Problem> {
        let mut table = files.table()?;
        files.substitute(&mut table)?;
        let mut root = Section::root(table, &files.folder, warnings);
        root.take_some::<Include>()?;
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
            wiring::read(&root, tables, &rejected_keys, &data_dir)?;
        Ok(Self {
            rejected_keys,
            data_dir,
            shutdown_timeout: top.shutdown_timeout.0,
            admin: top.admin,
            sources,
            channels,
            sinks,
            checksum: files.checksum(),
            warnings: Vec::new(),
        })
    }
}
