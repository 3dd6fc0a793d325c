//! `spoolway channel`.

mod choice;
mod inspect;
mod repair;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};

use super::ConfigFile;
use crate::agent::real_data_dir;
use choice::chosen;

#[derive(Args)]
pub struct ChannelCommand {
    #[command(flatten)]
    file: ConfigFile,
    /// The data folder, instead of the config's
    #[arg(long, global = true, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Show each channel's size, and where its sources and sinks stand
    List { channel: Option<String> },
    /// Print the events that some sink still needs
    Dump(inspect::Dump),
    /// Check every frame that is still needed; exit 1 if any is damaged
    Verify { channel: Option<String> },
    /// Drop a channel, or one source's or sink's state in it. The agent must be stopped
    Discard(repair::Discard),
    /// Decide about objects or events that may have reached a destination which is gone
    Settle(repair::Settle),
}

impl ChannelCommand {
    pub fn execute(self) -> Result<ExitCode> {
        let data = real_data_dir(match self.data_dir {
            Some(root) => std::path::absolute(root)?,
            None => self.file.load()?.data_dir,
        });
        match self.action {
            Action::List { channel } => inspect::list(&data, &chosen(&data, channel.as_deref())?),
            Action::Verify { channel } => {
                inspect::verify(&data, &chosen(&data, channel.as_deref())?)
            }
            Action::Dump(dump) => dump.execute(&data),
            Action::Discard(discard) => discard.execute(&data),
            Action::Settle(settle) => settle.execute(&data),
        }
    }
}
