//! The command line, with one file or folder for each command. Start at `Command`, which lists
//! them.
//!
//! The exit status is 0 on success, 1 if a command fails or leaves events undelivered, and 2 for a
//! mistake in the command line or the config. Doc comments on arguments are the `--help` text.

mod agent;
mod audit;
mod channel;
mod check;
mod common;
mod ddl;
mod forget;
mod import;
mod init;
mod java_args;
mod log_format;
mod manual;
mod replay;
mod run;
mod status;
mod summary;
mod tap;
mod trial;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::agent::set_up_process;
use crate::config::{Invalid, describe_error, is_mistake};
use crate::telemetry::logs::{self, LogFormat};
use common::{ConfigFile, exit_code};

/// Ships log lines into rolled files in time buckets, exactly once.
#[derive(Parser)]
#[command(name = "spoolway", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How messages are written to standard error [default: $SPOOLWAY_LOG_FORMAT, or text]
    #[arg(long, global = true, value_name = "FORMAT", ignore_case = true)]
    log_format: Option<LogFormat>,
}

#[derive(Subcommand)]
enum Command {
    /// Print a config that ships these log files to Parquet, by each event's own time
    Init(init::InitCommand),
    /// Run the agent until SIGTERM or SIGINT. SIGHUP reloads the config
    Run(run::RunCommand),
    /// Validate the config and show where events would go
    Check(check::Check),
    /// Show what the config would do with sample lines, writing nothing
    Try(trial::TryCommand),
    /// Print the SQL that makes a sink's Parquet objects a table
    Ddl(ddl::DdlCommand),
    /// Run an agent of a Flume properties file, with flume-ng's options
    Agent(agent::AgentCommand),
    /// Print an agent of a Flume properties file as TOML
    Import(import::Import),
    /// Show a running agent's rates, lag and errors; exit 1 if a part is failing
    Status(status::StatusCommand),
    /// Show a sample of the events that pass a running agent's source or channel
    Tap(tap::TapCommand),
    /// Have a running agent take up its changed config, and wait for the outcome
    Reload(status::WhichAgent),
    /// Send a sink's rejected events in again, once, after the config is mended
    Replay(replay::ReplayCommand),
    /// Balance a sink's books from its store; exit 1 if anything is lost, changed or rejected
    Audit(audit::AuditCommand),
    /// Have a running collector's markers stop waiting for a sender that is gone
    Forget(forget::ForgetCommand),
    /// Inspect or repair a channel on disk
    Channel(channel::ChannelCommand),
    /// Print the config's JSON Schema, for editors
    Schema,
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    Man { folder: PathBuf },
}

pub fn main() -> ExitCode {
    set_up_process();
    parse().and_then(execute).unwrap_or_else(|error| {
        let io_error = error.downcast_ref::<io::Error>();
        if io_error.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        logs::report_for(&error, &describe_error(&error));
        ExitCode::from(if is_mistake(&error) { 2 } else { 1 })
    })
}

/// Reads the command line, and sets up the log that it asks for.
fn parse() -> Result<Command> {
    let arguments: Vec<_> = std::env::args_os().collect();
    let parsed = Cli::try_parse_from(&arguments);
    let flag = match &parsed {
        Ok(cli) => cli.log_format,
        Err(help) if !help.use_stderr() => help.exit(),
        Err(_) => log_format::find_flag(&arguments),
    };
    let format = log_format::choose(flag)?;
    logs::set_up(format);
    match parsed {
        Ok(cli) => Ok(cli.command),
        Err(mistake) if format == LogFormat::Text => mistake.exit(),
        Err(mistake) => Err(Invalid(mistake.to_string().trim_end().to_owned()).into()),
    }
}

fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Init(command) => command.execute(),
        Command::Run(command) => command.execute(),
        Command::Check(command) => command.execute(),
        Command::Try(command) => command.execute(),
        Command::Ddl(command) => command.execute(),
        Command::Agent(command) => command.execute(),
        Command::Import(command) => command.execute(),
        Command::Status(command) => command.execute(),
        Command::Tap(command) => command.execute(),
        Command::Reload(agent) => agent.reload(),
        Command::Replay(command) => command.execute(),
        Command::Audit(command) => command.execute(),
        Command::Forget(command) => command.execute(),
        Command::Channel(command) => command.execute(),
        Command::Schema => manual::schema(),
        Command::Completions { shell } => manual::completions(Cli::command(), shell),
        Command::Man { folder } => manual::write_pages(Cli::command(), &folder),
    }
}
