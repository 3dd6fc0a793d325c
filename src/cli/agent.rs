//! `spoolway agent`: the command line of `flume-ng agent`.

use std::net::IpAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::import::FlumeArgs;
use super::run::Mode;
use crate::agent::{FlumeAgent, Origin};

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct AgentCommand {
    /// Flume's properties file. Later files override earlier ones
    #[arg(short = 'f', long, required = true, value_name = "FILE")]
    conf_file: Vec<PathBuf>,
    #[command(flatten)]
    agent: FlumeArgs,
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
}

impl AgentCommand {
    pub fn execute(self) -> Result<ExitCode> {
        let polls = !self.no_reload_conf && self.poll_interval > 0;
        let poll_every = polls.then(|| Duration::from_secs(self.poll_interval));
        let launch = self.agent.launch(self.conf_file);
        let agent = FlumeAgent::new(launch, self.monitoring_host, poll_every)?;
        self.mode.run(&Origin::Flume(Box::new(agent)))
    }
}
