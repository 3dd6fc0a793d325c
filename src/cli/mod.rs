//! The command line. Exit status: 0 done, 1 failed or left undelivered, 2 bad usage or config.

mod agent;
mod channel;
mod check;
mod import;
mod logs;
mod manual;
mod memory;
mod run;
mod service;
mod status;
mod summary;
mod systemd;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, Parser, Subcommand};

use crate::agent::DataDir;
use crate::base::clock::SystemClock;
use crate::base::disk::{self, LinuxDisk};
use crate::config::{Config, Invalid};
use logs::complain;

/// Ships log lines into rolled files in time buckets, exactly once.
#[derive(Parser)]
#[command(name = "spoolway", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the agent until SIGTERM or SIGINT. SIGHUP reloads the config
    Run(run::Run),
    /// Validate the config and show where events would go
    Check(check::Check),
    /// Run an agent of a Flume properties file, with flume-ng's options
    Agent(agent::AgentCommand),
    /// Print an agent of a Flume properties file as TOML
    Import(import::Import),
    /// Show a running agent's rates, lag and errors; exit 1 if a part is failing
    Status(status::StatusCommand),
    /// Have a running agent take up its changed config, and wait for the outcome
    Reload(status::WhichAgent),
    /// Inspect or repair a channel on disk
    Channel(channel::ChannelCommand),
    /// Print the config's JSON Schema, for editors
    Schema,
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    Man { folder: PathBuf },
}

#[derive(Args)]
struct ConfigFile {
    /// The config file
    #[arg(
        short,
        long,
        global = true,
        value_name = "FILE",
        default_value = "/etc/spoolway/agent.toml"
    )]
    config: PathBuf,
}

impl ConfigFile {
    fn load(&self) -> Result<Config, Invalid> {
        let config = Config::load(&self.config)?;
        config.warnings.iter().for_each(|warning| complain(warning));
        Ok(config)
    }
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    set_up_process();
    let outcome = match cli.command {
        Command::Run(command) => command.execute(),
        Command::Check(command) => command.execute(),
        Command::Agent(command) => command.execute(),
        Command::Import(command) => command.execute(),
        Command::Status(command) => command.execute(),
        Command::Reload(agent) => agent.reload(),
        Command::Channel(command) => command.execute(),
        Command::Schema => manual::schema(),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man { folder } => manual::write_pages(&folder),
    };
    outcome.unwrap_or_else(|error| {
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        complain(&logs::describe(&error));
        ExitCode::from(if error.is::<Invalid>() { 2 } else { 1 })
    })
}

fn set_up_process() {
    memory::limit_arenas();
    logs::set_up();
    disk::raise_descriptor_limit();
    // A thread that died would leave the rest looking healthy. A restart recovers exactly.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        if !std::thread::current().name().is_some_and(|name| name.starts_with("tokio")) {
            std::process::exit(1);
        }
    }));
}

fn data_dir(root: PathBuf) -> DataDir {
    DataDir { disk: Arc::new(LinuxDisk), clock: Arc::new(SystemClock), root }
}

fn exit_code(is_good: bool) -> ExitCode {
    if is_good { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
