//! `spoolway status` and `spoolway reload`, which talk to a running agent.

use std::io::{IsTerminal, Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;

use super::common::{ConfigFile, exit_code};
use super::summary::{count, describe_dropped_keys, describe_new_columns, describe_rest_keys};
use crate::admin::control;
use crate::admin::shown::printable;
use crate::admin::status::{ChannelStatus, Flow, PartStatus, SinkStatus, SourceStatus, Status};
use crate::admin::unreplayed::UnreplayedStatus;
use crate::config::{Config, describe_error};
use crate::telemetry::{MemberState, RejectedOrigin, SenderStatus, logs, one_line};

const WATCH_EVERY: Duration = Duration::from_secs(1);
const SENDERS_SHOWN: usize = 20;
const ORIGINS_SHOWN: usize = 8;
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct WhichAgent {
    #[command(flatten)]
    file: ConfigFile,
    /// The agent's data folder, instead of the config's
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct StatusCommand {
    #[command(flatten)]
    agent: WhichAgent,
    /// Print the JSON that /status gives
    #[arg(long)]
    json: bool,
    /// Print it again each second; with --json, one line each time
    #[arg(long)]
    watch: bool,
}

impl WhichAgent {
    pub fn data_dir(self) -> Result<PathBuf> {
        Ok(self.data_dir.map_or_else(|| Config::data_dir_in(&self.file.config), Ok)?)
    }

    pub fn reload(self) -> Result<ExitCode> {
        let Some(refusal) = control::ask_reload(&self.data_dir()?)? else {
            return Ok(ExitCode::SUCCESS);
        };
        logs::report(&format!("{}\nThe old config keeps running.", refusal.message));
        Ok(ExitCode::from(if refusal.is_config_mistake { 2 } else { 1 }))
    }
}

impl StatusCommand {
    pub fn execute(self) -> Result<ExitCode> {
        let data_dir = self.agent.data_dir()?;
        let mut status = control::ask_status(&data_dir);
        let clear = if self.watch && stdout().is_terminal() { CLEAR_SCREEN } else { "" };
        loop {
            match (&status, self.json, self.watch) {
                (Ok(status), true, true) => {
                    writeln!(stdout(), "{}", serde_json::to_string(status)?)?
                }
                (Ok(status), true, _) => {
                    writeln!(stdout(), "{}", serde_json::to_string_pretty(status)?)?
                }
                (Ok(status), false, _) => writeln!(stdout(), "{clear}{}", render(status))?,
                // `--watch` goes on while the agent restarts.
                (Err(error), _, true) => {
                    write!(stdout(), "{clear}")?;
                    stdout().flush()?;
                    logs::report(&describe_error(error));
                }
                (Err(_), _, false) => {}
            }
            if !self.watch {
                return Ok(exit_code(status?.healthy));
            }
            std::thread::sleep(WATCH_EVERY);
            status = control::ask_status(&data_dir);
        }
    }
}

/// A table with a row for each part, then the details that do not fit in one.
struct StatusTable {
    now_ms: i64,
    rows: Vec<[String; 5]>,
    notes: Vec<String>,
}

fn render(status: &Status) -> String {
    let titles = ["PART", "STATE", "EVENTS/S", "EVENTS", "WAITING"].map(str::to_owned);
    let mut report = StatusTable { now_ms: status.now_ms, rows: vec![titles], notes: Vec::new() };
    if let Some(error) = &status.reloads.last_error {
        report.note("reload", "refused", error);
    }
    status.sources.iter().for_each(|source| report.source(source));
    status.channels.iter().for_each(|channel| report.channel(channel));
    status.sinks.iter().for_each(|sink| report.sink(sink));
    let Status { version, host, pid, .. } = status;
    let up = duration((status.now_ms - status.started_ms) / 1000);
    let health = match (status.healthy, status.attention.as_str()) {
        (true, "") => "healthy".to_owned(),
        (true, attention) => format!("NEEDS ATTENTION: {attention}"),
        (false, "") => "FAILING".to_owned(),
        (false, attention) => format!("FAILING, with {attention}"),
    };
    let heading = format!("spoolway {version} on {host}, pid {pid}, up {up}: {health}");
    [heading, report.table(), report.notes.join("\n")].join("\n\n").trim_end().to_owned()
}

impl StatusTable {
    fn source(&mut self, source: &SourceStatus) {
        let mut waiting = Vec::new();
        if source.files + source.files_waiting > 0 {
            waiting.push(count(source.files_waiting, "file"));
        }
        if source.files_followed + source.unread_bytes > 0 {
            let followed = count(source.files_followed, "followed file");
            waiting.push(format!("{} unread in {followed}", ByteSize(source.unread_bytes)));
        }
        if source.lag_events > 0 {
            waiting.push(count(source.lag_events, "event"));
        }
        let state = if source.waits_for.is_empty() { "ok" } else { "waits" };
        let label =
            self.part("source", &source.part, Some(&source.flow), state, waiting.join(", "));
        self.senders(&label, &source.senders);
        for channel in &source.waits_for {
            self.note(&label, "waits", &format!("channel {channel} is full"));
        }
        if source.lost_bytes > 0 {
            let lost = ByteSize(source.lost_bytes);
            self.note(&label, "lost", &format!("{lost} of its files went before they were read"));
        }
        for file in &source.failed_files {
            self.note(&label, "failed file", &printable(file));
        }
        let listed = source.failed_files.len() as u64;
        if let unlisted @ 1.. = source.files_unresolved.saturating_sub(listed) {
            self.note(&label, "failed files", &format!("{unlisted} more"));
        }
    }

    /// Lists a source's senders. The silent ones come first, and then those that lag most.
    fn senders(&mut self, label: &str, senders: &[SenderStatus]) {
        let mut senders = Vec::from_iter(senders);
        senders.sort_by_key(|sender| (!sender.silent, std::cmp::Reverse(sender.lag_events)));
        for sender in senders.iter().take(SENDERS_SHOWN) {
            let state = if !sender.connected {
                "NOT CONNECTED, lag unknown".to_owned()
            } else if sender.silent {
                "SILENT, lag unknown".to_owned()
            } else {
                let lag = count(sender.lag_events, "event");
                format!("{:.1} events/s, {lag} waiting", sender.events_per_second)
            };
            let contact = self.ago(sender.last_contact_ms);
            let what = format!("sender {} at {}", one_line(&sender.name), sender.address);
            self.note(label, &what, &format!("{state}, heard {contact}"));
        }
        if let unlisted @ 1.. = senders.len().saturating_sub(SENDERS_SHOWN) {
            self.note(label, "senders", &format!("{unlisted} more; --json lists them all"));
        }
    }

    fn channel(&mut self, channel: &ChannelStatus) {
        let used = ByteSize(channel.bytes);
        let capacity = ByteSize(channel.capacity_bytes);
        let percent = 100.0 * channel.bytes as f64 / channel.capacity_bytes as f64;
        let waiting = format!("{used} of {capacity} ({percent:.0}%)");
        let state = if channel.full { "full" } else { "ok" };
        let label = self.part("channel", &channel.part, None, state, waiting);
        if channel.dropped > 0 {
            let dropped = count(channel.dropped, "event");
            self.note(
                &label,
                "dropped",
                &format!("{dropped} while it was full, as it is optional"),
            );
        }
        if channel.damage > 0 {
            self.note(&label, "damage", &format!("in {}", count(channel.damage, "place")));
        }
    }

    fn sink(&mut self, sink: &SinkStatus) {
        let mut waiting = count(sink.lag_events, "event");
        if sink.lag_events > 0 {
            waiting += &format!(", the oldest for {}", duration(sink.lag_seconds as i64));
        }
        let label = self.part("sink", &sink.part, Some(&sink.flow), "ok", waiting);
        self.unreplayed(&label, &sink.unreplayed);
        if sink.late_events > 0 {
            let late = count(sink.late_events, "event");
            self.note(&label, "late", &format!("{late} for a bucket that had its marker"));
        }
        if sink.possible_repeats > 0 {
            let events = count(sink.possible_repeats, "event");
            self.note(&label, "possible repeats", &format!("{events} sent a second time"));
        }
        if let Some(text) = describe_dropped_keys(&sink.dropped_keys) {
            self.note(&label, "left out", &text);
        }
        if let Some(text) = describe_new_columns(&sink.new_columns) {
            self.note(&label, "new columns", &text);
        }
        for text in describe_rest_keys(&sink.rest_keys) {
            self.note(&label, "in _rest", &text);
        }
        for member in &sink.members {
            let state = match member.state {
                MemberState::InUse => "in use".to_owned(),
                MemberState::Standby => "standing by".to_owned(),
                MemberState::Failing => {
                    format!("FAILING: {}", member.error.as_deref().unwrap_or(""))
                }
            };
            self.note(&label, &format!("member {}", member.name), &state);
        }
        if let Some(object) = sink.recent_objects.first() {
            self.note(&label, &format!("last object, {}", self.ago(object.at_ms)), &object.url);
        }
    }

    fn unreplayed(&mut self, label: &str, unreplayed: &UnreplayedStatus) {
        let UnreplayedStatus { events, unstored_events, origins, advice, command, .. } = unreplayed;
        if *events == 0 {
            return;
        }
        let locations = unreplayed.locations.join(" and ");
        let mut text = format!("{}, kept in {locations}", count(*events, "rejected event"));
        if *unstored_events > 0 {
            text += &format!(" ({unstored_events} will be stored at the next roll or replay)");
        }
        self.note(label, "not replayed", &text);
        if origins.len() > 1 {
            let reasons = unreplayed.reasons.iter().map(|(reason, sum)| format!("{sum} {reason}"));
            let reasons = Vec::from_iter(reasons).join(", ");
            self.notes.push(format!("  in all: {}", printable(&reasons)));
        }
        for origin in origins.iter().take(ORIGINS_SHOWN) {
            self.notes.push(format!("  {}", printable(&describe_origin(origin))));
        }
        let unlisted = origins.iter().skip(ORIGINS_SHOWN).map(|origin| origin.events).sum::<u64>();
        if unlisted > 0 {
            self.notes.push(format!("  {unlisted} more; --json lists them"));
        }
        self.notes.push(format!("  {advice}: {}", printable(command)));
    }

    /// Adds a part's row and notes, and returns the label that its notes start with. `state` is
    /// shown unless the part is failing.
    fn part(
        &mut self,
        role: &str,
        part: &PartStatus,
        flow: Option<&Flow>,
        state: &str,
        waiting: String,
    ) -> String {
        let label = format!("{role} {}", part.name);
        let state = if part.troubles.is_empty() { state } else { "FAILING" }.to_owned();
        // A failing sink may still take events in, but that would read as if it delivered them.
        let rate = |flow: &Flow| {
            if part.troubles.is_empty() { flow.intake_per_second } else { flow.events_per_second }
        };
        let figures = flow.map(|flow| (format!("{:.1}", rate(flow)), flow.events.to_string()));
        let (rate, events) = figures.unwrap_or_default();
        self.rows.push([label.clone(), state, rate, events, waiting]);
        part.troubles.iter().for_each(|cause| self.note(&label, "failing", cause));
        part.notices.iter().for_each(|notice| self.note(&label, "note", notice));
        let last_error = part.recent_errors.first();
        if let Some(error) = last_error.filter(|error| !part.troubles.contains(&error.message)) {
            self.note(&label, &format!("last error, {}", self.ago(error.at_ms)), &error.message);
        }
        for (reason, events) in flow.iter().flat_map(|flow| &flow.rejected) {
            let fate = if role == "sink" { "kept aside" } else { "left out" };
            self.note(
                &label,
                "rejected",
                &format!("{} as {reason}, {fate}", count(*events, "event")),
            );
        }
        for example in flow.iter().flat_map(|flow| &flow.recent_rejections) {
            let what = format!("last {}, {}", example.reason, self.ago(example.at_ms));
            self.note(&label, &what, &example.describe());
        }
        let figures = flow.iter().flat_map(|flow| flow.plugin_counters.figures());
        let figures = Vec::from_iter(figures.filter(|(.., value)| *value != 0.0));
        for own in figures.chunk_by(|a, b| a.0 == b.0) {
            let pairs =
                Vec::from_iter(own.iter().map(|(_, name, value)| format!("{name} {value}")));
            self.note(&label, &format!("counters of {}", own[0].0), &pairs.join(", "));
        }
        label
    }

    /// Adds a line below the table. Control characters are removed, since a file's name may hold
    /// terminal escapes.
    fn note(&mut self, label: &str, what: &str, text: &str) {
        self.notes.push(format!("{label}: {what}: {}", one_line(text)));
    }

    fn ago(&self, at_ms: i64) -> String {
        format!("{} ago", duration((self.now_ms - at_ms) / 1000))
    }

    fn table(&self) -> String {
        let widest = |column: usize| self.rows.iter().map(|row| row[column].chars().count()).max();
        let [a, b, c, d] = [0, 1, 2, 3].map(|column| widest(column).unwrap_or_default());
        let lines = self.rows.iter().map(|[part, state, rate, events, waiting]| {
            format!("{part:a$}  {state:b$}  {rate:>c$}  {events:>d$}  {waiting}")
                .trim_end()
                .to_owned()
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}

/// Returns a line such as "3 as bad_time from web-1:/logs/a.log, such as line 7: DETAIL".
fn describe_origin(origin: &RejectedOrigin) -> String {
    let RejectedOrigin { reason, host, source, file, events, example } = origin;
    let from = match [host, source, file].map(String::as_str) {
        ["", ..] => "files that are not listed".to_owned(),
        [_, "", ""] => format!("other files of {host}"),
        [_, _, ""] => format!("source {source} of {host}"),
        _ => format!("{host}:{file}"),
    };
    let reason = if reason.is_empty() { "other reasons" } else { reason };
    let mut text = format!("{events} as {reason} from {from}");
    if let Some(line) = example.line {
        text += &format!(", such as line {line}");
    }
    if !example.detail.is_empty() {
        text += &format!(": {}", example.detail);
    }
    text
}

fn duration(seconds: i64) -> String {
    format!("{:#}", jiff::SignedDuration::from_secs(seconds.max(0)))
}
