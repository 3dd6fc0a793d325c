//! What several commands share.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::agent;
use crate::config::{Config, Invalid};

#[derive(clap::Args)]
pub struct ConfigFile {
    /// The config file
    #[arg(
        short,
        long,
        global = true,
        value_name = "FILE",
        default_value = "/etc/spoolway/agent.toml"
    )]
    pub config: PathBuf,
}

impl ConfigFile {
    pub fn load(&self) -> Result<Config, Invalid> {
        agent::load_toml(&self.config)
    }
}

pub fn exit_code(is_good: bool) -> ExitCode {
    if is_good { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
