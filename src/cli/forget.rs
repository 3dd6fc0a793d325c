//! `spoolway forget`.

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::status::WhichAgent;
use super::summary::count;
use crate::admin::control;

#[derive(clap::Args)]
pub struct ForgetCommand {
    #[command(flatten)]
    agent: WhichAgent,
    /// A sender's name as `spoolway status` shows it, or its host
    sender: String,
}

impl ForgetCommand {
    pub fn execute(self) -> Result<ExitCode> {
        let forgotten = control::ask_forget(&self.agent.data_dir()?, &self.sender)?;
        ensure!(
            forgotten > 0,
            "no sender {:?} is awaited and disconnected; `spoolway status --json` lists them all",
            self.sender
        );
        writeln!(stdout(), "markers no longer wait for {}", count(forgotten, "sender"))?;
        Ok(ExitCode::SUCCESS)
    }
}
