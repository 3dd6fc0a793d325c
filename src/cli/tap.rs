//! `spoolway tap`.

use std::io::{BufRead, BufReader, Write, stdout};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

use super::status::WhichAgent;
use crate::admin::control;
use crate::admin::shown::{printable, printable_json};
use crate::admin::tap::{Greeting, RATE_MAX, TapRequest, TappedEvent};
use crate::config::Invalid;

#[derive(clap::Args)]
pub struct TapCommand {
    #[command(flatten)]
    agent: WhichAgent,
    /// Show this source's events, after its interceptors [default: the only source]
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// Show the events on their way into this channel
    #[arg(long, value_name = "NAME", conflicts_with = "source")]
    channel: Option<String>,
    /// Show at most this many events in a second
    #[arg(long, value_name = "N", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(RATE_MAX)))]
    rate: u32,
    /// Exit after this many events
    #[arg(long, value_name = "N")]
    count: Option<usize>,
    /// Print a line of JSON for each event
    #[arg(long)]
    json: bool,
}

impl TapCommand {
    pub fn execute(self) -> Result<ExitCode> {
        let is_channel = self.channel.is_some();
        let request =
            TapRequest { is_channel, name: self.channel.or(self.source), rate: self.rate };
        let stream = control::open_tap(&self.agent.data_dir()?, &request)?;
        let mut lines = BufReader::new(stream).lines();
        let greeting = lines.next().context("the agent has no tap; it is ending, or is older")?;
        let part = serde_json::from_str::<Greeting>(&greeting?)?
            .map_err(|refusal| Invalid(format!("error: {refusal}")))?;
        tracing::info!("tapping {part}");
        for _ in 0..self.count.unwrap_or(usize::MAX) {
            let Some(line) = lines.next() else {
                bail!("the tap has ended: the agent has stopped, or no longer has {part}");
            };
            let tapped: TappedEvent = serde_json::from_str(&line?)?;
            let text = if self.json { printable_json(&tapped)? } else { render(&tapped) };
            writeln!(stdout(), "{text}")?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn render(tapped: &TappedEvent) -> String {
    let mut line = String::new();
    if let Some(rejection) = &tapped.rejected {
        line += &format!("[rejected as {rejection}] ");
    }
    if !tapped.event.headers.is_empty() {
        line += &format!("{{{}}} ", tapped.event.header_list());
    }
    line += &tapped.event.body;
    if tapped.is_cut {
        line += &format!("… ({} bytes in all)", tapped.body_bytes);
    }
    printable(&line)
}
