//! `spoolway replay`.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::common::{ConfigFile, exit_code};
use super::summary::count;
use crate::admin::control;
use crate::agent;
use crate::config::Config;
use crate::replay::{Report, Request, Route};
use crate::telemetry::one_line;

#[derive(clap::Args)]
pub struct ReplayCommand {
    #[command(flatten)]
    file: ConfigFile,
    /// The sink or group that kept the events
    #[arg(long, value_name = "NAME")]
    sink: String,
    /// Only those rejected for this reason, such as bad_time
    #[arg(long)]
    reason: Option<String>,
    /// Only those in this day's folder, such as 2018-04-27
    #[arg(long)]
    date: Option<jiff::civil::Date>,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also those that a sink of this name kept on another host, or with a data folder that is lost
    #[arg(long)]
    adopt: bool,
    /// Also those that another agent rejected and sent here, by this mended copy of its config
    #[arg(long, value_name = "FILE")]
    edge_config: Option<PathBuf>,
}

impl ReplayCommand {
    pub fn execute(self) -> Result<ExitCode> {
        let config = self.file.load()?;
        Route::find_sink(&config, &self.sink)?;
        // A mistake in the edge's config shows here, before an agent starts or is asked.
        self.edge_config.as_deref().map(Config::load).transpose()?;
        let request = Request {
            sink: self.sink.clone(),
            reason: self.reason.as_ref().map(|reason| reason.trim().to_lowercase()),
            date: self.date.map(|date| date.to_string()),
            adopt: self.adopt,
            edge_config: self.edge_config.as_ref().map(std::path::absolute).transpose()?,
            config_checksum: config.checksum,
        };
        let (report, is_delivered) = if self.dry_run {
            let runtime = tokio::runtime::Runtime::new()?;
            let mut report = runtime.block_on(agent::dry_run(&config, request))?;
            if let Ok(status) = control::ask_status(&config.data_dir) {
                let sink = status.sinks.iter().find(|sink| sink.part.name == self.sink);
                report.unstored = sink.map_or(0, |sink| sink.unreplayed.unstored_events);
            }
            (report, true)
        } else if control::ask_status(&config.data_dir).is_ok() {
            (control::ask_replay(&config.data_dir, &request)?, true)
        } else {
            agent::replay_once(config, request)?
        };
        let mut text = String::new();
        for line in self.describe(&report) {
            text += &format!("sink {}: {}\n", self.sink, one_line(&line));
        }
        // A failure to print the summary is ignored, so that the exit status still tells how the
        // replay went.
        let _ = stdout().write_all(text.as_bytes());
        Ok(exit_code(is_delivered && report.impossible.0.is_empty()))
    }

    fn describe(&self, report: &Report) -> Vec<String> {
        let events = |number| count(number, "event");
        let did = if self.dry_run { "would replay" } else { "replayed" };
        let objects = count(report.objects, "file");
        let location = &report.location;
        let mut lines = vec![format!("{did} {} from {objects} in {location}", events(report.sent))];
        if let Some((wanted, reasons)) = self.reason.as_ref().zip(report.other_reasons.as_ref()) {
            let reasons: Vec<_> = reasons.iter().map(String::as_str).collect();
            let others = match reasons[..] {
                [] => "nor for any other reason".to_owned(),
                _ => format!("only as {}", reasons.join(", ")),
            };
            let day = self.date.map(|date| format!(" on {date}")).unwrap_or_default();
            lines.push(format!("no event is kept as {wanted:?}{day}, {others}"));
        }
        for (number, what) in [
            (report.earlier, "replayed before"),
            (report.unstored, "not stored yet, and so not read; the next replay stores them first"),
            (report.not_for_sink, "filtered out or routed elsewhere by this config"),
            (report.foreign, "kept by another sink or agent; replay them there, or see --adopt"),
        ] {
            lines.extend((number > 0).then(|| format!("{} {what}", events(number))));
        }
        for (sink, number) in &report.left_to {
            let number = events(*number);
            lines.push(format!("{number} for other channels, which `--sink {sink}` serves"));
        }
        for (reason, tally) in &report.refused_again.0 {
            let number = events(tally.events);
            let example = &tally.example;
            lines.push(format!("{number} still rejected as {reason} and kept, such as {example}"));
        }
        for (why, tally) in &report.impossible.0 {
            let number = events(tally.events);
            let example = &tally.example;
            lines.push(format!("cannot replay {number}, such as in {example}: {why}"));
        }
        lines
    }
}
