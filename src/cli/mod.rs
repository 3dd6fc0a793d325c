//! The command line. Exit status: 0 done, 1 failed or left undelivered, 2 bad usage or config.

mod channel;
mod check;
mod run;
mod summary;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use crate::agent::DataDir;
use crate::clock::SystemClock;
use crate::config::{Config, Invalid};
use crate::disk::{self, LinuxDisk};

/// Ships log lines into rolled files in time buckets, exactly once.
#[derive(Parser)]
#[command(name = "spoolway", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the agent until SIGTERM or SIGINT
    Run(run::Run),
    /// Validate the config and show where events would go
    Check(check::Check),
    /// Inspect or repair a channel on disk
    Channel(channel::ChannelCommand),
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
        Command::Channel(command) => command.execute(),
    };
    outcome.unwrap_or_else(|error| {
        if let Some(invalid) = error.downcast_ref::<Invalid>() {
            complain(&invalid.0);
            return ExitCode::from(2);
        }
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        complain(&format!("error: {error:#}"));
        ExitCode::FAILURE
    })
}

fn set_up_process() {
    let filter =
        EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn,spoolway=info"));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .log_internal_errors(false);
    logs.with_writer(io::stderr).with_ansi(io::stderr().is_terminal()).init();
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

/// Unlike `eprintln!`, does not panic when nobody is listening.
fn complain(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}

fn data_dir(root: PathBuf) -> DataDir {
    DataDir { disk: Arc::new(LinuxDisk), clock: Arc::new(SystemClock), root }
}

fn exit_code(is_good: bool) -> ExitCode {
    if is_good { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
