//! `spoolway import`.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::common::parse_defines;
use super::java_args::JavaArgs;
use crate::flume::{self, Launch};
use crate::telemetry::logs::report;

#[derive(clap::Args)]
pub struct Import {
    /// Flume's properties file. Later files override earlier ones
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    agent: FlumeArgs,
}

/// What `import` and `agent` both take.
#[derive(clap::Args)]
pub struct FlumeArgs {
    /// The agent's name, if the file has several
    #[arg(short, long)]
    name: Option<String>,
    /// Flume's conf folder. It gives core-site.xml, and flume-env.sh for Java plugins
    #[arg(short, long, value_name = "DIR")]
    conf: Option<PathBuf>,
    /// Where to keep channels and state [default: a folder in ~/.local/state/spoolway]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// A Java system property, such as -Dflume.monitoring.type=http
    #[arg(short = 'D', value_name = "NAME=VALUE")]
    defines: Vec<String>,
    #[command(flatten)]
    java: JavaArgs,
}

impl FlumeArgs {
    pub fn launch(self, files: Vec<PathBuf>) -> Launch {
        let defines = parse_defines(&self.defines);
        let Self { name, conf: conf_dir, data_dir, java, .. } = self;
        Launch { files, name, conf_dir, defines, data_dir, java: java.launch() }
    }
}

impl Import {
    pub fn execute(self) -> Result<ExitCode> {
        let translation = flume::translate(&self.agent.launch(self.files))?;
        translation.config.warnings.iter().for_each(|warning| report(warning));
        stdout().write_all(translation.toml.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}
