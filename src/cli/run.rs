//! `spoolway run`, and the options that `spoolway agent` shares with it.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::common::{ConfigFile, exit_code};
use super::summary;
use crate::agent::{self, Origin, Watched};
use crate::options::Interval;

#[derive(clap::Args)]
pub struct RunCommand {
    #[command(flatten)]
    file: ConfigFile,
    /// Reload when this file changes, or a file in this folder. Can be repeated
    #[arg(long, conflicts_with = "once", value_name = "PATH")]
    watch: Vec<PathBuf>,
    #[command(flatten)]
    mode: Mode,
}

#[derive(clap::Args)]
pub struct Mode {
    /// Ship what is there, publish every open object, print a summary and exit
    #[arg(long)]
    once: bool,
    /// With --once, give up after this long, such as 10m
    #[arg(long, requires = "once", value_name = "TIME")]
    timeout: Option<Interval>,
    /// With --once, exit with 1 if any event was rejected
    #[arg(long, requires = "once")]
    fail_on_rejected: bool,
}

impl RunCommand {
    pub fn execute(self) -> Result<ExitCode> {
        for path in &self.watch {
            path.metadata()
                .with_context(|| format!("cannot read {path:?}, which --watch names"))?;
        }
        self.mode.run(&Origin::Toml { path: self.file.config, watched: Watched::new(self.watch) })
    }
}

impl Mode {
    pub fn run(&self, origin: &Origin) -> Result<ExitCode> {
        if !self.once {
            return agent::serve(origin).map(|()| ExitCode::SUCCESS);
        }
        let limit = self.timeout.map(|timeout| timeout.0).filter(|limit| !limit.is_zero());
        let shipped = agent::ship_once(origin, limit, summary::show_progress)?;
        let (text, is_clean) = summary::describe(&shipped.parts, shipped.took);
        // A failure to print the summary is ignored, so that the exit status still tells how the
        // run went.
        let _ = stdout().write_all(text.as_bytes());
        let has_rejected = shipped.parts.iter().any(|part| !part.rejected().is_empty());
        let fails_on_rejected = self.fail_on_rejected && has_rejected;
        Ok(exit_code(shipped.is_complete && is_clean && !fails_on_rejected))
    }
}
