//! `spoolway audit`.

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::common::{ConfigFile, exit_code};
use super::summary::count;
use crate::agent::real_data_dir;
use crate::audit::{self, BucketRow, Lake, Report, Request, SourceRow};
use crate::config::{Config, Invalid, SinkConfig};
use crate::part::Context;
use crate::telemetry::{Role, Stats, one_line};

/// With more buckets than this, a run of complete buckets is shown as one row.
const BUCKETS_SHOWN_APART_MAX: usize = 48;

/// A column of the table of sources.
struct Column {
    title: &'static str,
    /// Whether the column is left out while it has only zeros.
    is_optional: bool,
    value: fn(&SourceRow) -> u64,
}

const COLUMNS: &[Column] = &[
    Column { title: "read", is_optional: false, value: |row| row.read },
    Column { title: "added", is_optional: true, value: |row| row.added },
    Column { title: "repeated", is_optional: true, value: |row| row.repeated },
    Column { title: "filtered", is_optional: false, value: |row| row.filtered },
    Column { title: "published", is_optional: false, value: |row| row.published },
    Column { title: "rejected", is_optional: false, value: |row| row.rejected },
    Column { title: "lost", is_optional: false, value: |row| row.lost },
    Column { title: "on their way", is_optional: false, value: |row| row.on_their_way },
    Column { title: "before the books", is_optional: true, value: |row| row.before_the_books },
    Column { title: "(replayed)", is_optional: true, value: |row| row.replayed },
];

#[derive(clap::Args)]
pub struct AuditCommand {
    #[command(flatten)]
    file: ConfigFile,
    /// The sink or group whose books to balance. Repeat it for sinks that share the events
    #[arg(long, value_name = "NAME", required = true)]
    sink: Vec<String>,
    /// Only what was read from this time on, such as 2018-04-27 or 2018-04-27T09:00+02:00; UTC
    /// unless it has an offset
    #[arg(long, value_name = "TIME", value_parser = parse_start)]
    from: Option<Timestamp>,
    /// Only what was read before this time, or up to the end of this day
    #[arg(long, value_name = "TIME", value_parser = parse_end)]
    to: Option<Timestamp>,
    /// Only the events of this host
    #[arg(long)]
    host: Option<String>,
    /// Read every object, and check its checksum and its rows
    #[arg(long)]
    deep: bool,
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
}

fn parse_start(text: &str) -> Result<Timestamp, String> {
    let text = text.trim();
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>()?);
    let time = text.parse::<Timestamp>().or_else(|_| in_utc());
    time.map_err(|_| "expected a time such as 2018-04-27 or 2018-04-27T09:00+02:00".to_owned())
}

fn parse_end(text: &str) -> Result<Timestamp, String> {
    let start = parse_start(text)?;
    let is_day = text.trim().parse::<Date>().is_ok() && !text.trim().contains(['T', 't', ' ']);
    if is_day {
        start.checked_add(24.hours()).map_err(|error| error.to_string())
    } else {
        Ok(start)
    }
}

impl AuditCommand {
    pub fn execute(self) -> Result<ExitCode> {
        let config = self.file.load()?;
        let all = Request::ALL_TIME;
        let start = self.from.map_or(all.start, |time| time.as_millisecond().max(0));
        let span = start..self.to.map_or(all.end, Timestamp::as_millisecond);
        if span.is_empty() {
            return Err(Invalid("error: `--from` must be before `--to`".to_owned()).into());
        }
        let runtime = tokio::runtime::Runtime::new()?;
        let data = real_data_dir(config.data_dir.clone());
        let mut lakes: Vec<Lake> = Vec::new();
        for sink in self.sinks(&config)? {
            let name = &sink.id.name;
            let context = Context {
                disk: data.disk.clone(),
                clock: data.clock.clone(),
                stats: Stats::new(Role::Sink, name),
                runtime: runtime.handle().clone(),
                ports: Default::default(),
                stop: Default::default(),
                halt: Default::default(),
                once: true,
            };
            let Some(lake) = sink.options.lake(&context) else { continue };
            let lake = lake.with_context(|| format!("cannot audit sink {name}"))?;
            let is_same = |other: &Lake| {
                other.layout_digest == lake.layout_digest
                    && other.records.location() == lake.records.location()
            };
            if !lakes.iter().any(is_same) {
                lakes.push(lake);
            }
        }
        if lakes.is_empty() {
            return Err(Invalid(format!(
                "error: sink {} keeps no books; set `audit = true` on an `object_store`, \
                 `iceberg` or `clickhouse` sink",
                self.sink.join(", ")
            ))
            .into());
        }
        let now_ms = data.clock.wall_ms();
        let request = Request { span, host: self.host.clone(), is_deep: self.deep, now_ms };
        let report = audit::run(&lakes, &request)?;
        let text = if self.json {
            serde_json::to_string_pretty(&report)? + "\n"
        } else {
            self.describe(&lakes, &report, now_ms)
        };
        // A failure to print is ignored, so that the exit status still tells how the audit went.
        let _ = stdout().write_all(text.as_bytes());
        Ok(exit_code(report.problems.is_empty()))
    }

    /// Returns the named sinks. A group's members share its events, so they are audited together.
    fn sinks<'c>(&self, config: &'c Config) -> Result<Vec<&'c SinkConfig>, Invalid> {
        let mut chosen = Vec::new();
        for name in &self.sink {
            let Some(sink) = config.sinks.iter().find(|sink| sink.id.name == *name) else {
                let names: Vec<_> = config.sinks.iter().map(|sink| &*sink.id.name).collect();
                let names = names.join(", ");
                return Err(Invalid(format!("error: no sink `{name}`; choose from: {names}")));
            };
            let group = sink.group.as_ref().unwrap_or(name);
            chosen.push(sink);
            chosen.extend(config.sinks.iter().filter(|other| other.group.as_ref() == Some(group)));
        }
        Ok(chosen)
    }

    fn describe(&self, lakes: &[Lake], report: &Report, now_ms: i64) -> String {
        let mut text = String::new();
        for lake in lakes {
            text += &format!(
                "Audit of sink {}, by the books in {}\n",
                lake.sink,
                lake.records.location()
            );
        }
        let time = |time: Timestamp| time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string();
        let now = time(Timestamp::from_millisecond(now_ms).unwrap_or_default());
        let from = self.from.map_or("the first record".to_owned(), time);
        let to = self.to.map_or("the last record".to_owned(), time);
        text += &format!("From {from} to {to}; made at {now}\n\n{}", source_table(&report.sources));
        if !report.buckets.is_empty() {
            text += &format!("\n{}", bucket_table(&report.buckets));
        }
        text += &format!("\n{}\n", object_line(report));
        for note in &report.notes {
            text += &format!("Note: {}\n", one_line(note));
        }
        text += "\n";
        for problem in &report.problems {
            text += &format!("{}\n", one_line(problem));
        }
        let on_their_way =
            report.sources.iter().map(|row| row.on_their_way).fold(0, u64::saturating_add);
        text + &match (report.problems.len(), on_their_way) {
            (0, _) if report.sources.is_empty() => "NOTHING TO AUDIT.\n".to_owned(),
            (0, 0) => "PASSED: the books balance.\n".to_owned(),
            (0, events) => {
                format!("PASSED: the books balance, with {events} events on their way.\n")
            }
            (problems, _) => format!("FAILED: {}.\n", count(problems as u64, "problem")),
        }
    }
}

fn source_table(sources: &[SourceRow]) -> String {
    let is_shown =
        |column: &&Column| !column.is_optional || sources.iter().any(|row| (column.value)(row) > 0);
    let columns: Vec<_> = COLUMNS.iter().filter(is_shown).collect();
    let row = |host: &str, source: &str, cell: &dyn Fn(&Column) -> String| -> Vec<String> {
        [host, source].map(one_line).into_iter().chain(columns.iter().map(|it| cell(it))).collect()
    };
    let mut rows = vec![row("host", "source", &|column| column.title.to_owned())];
    for source in sources {
        rows.push(row(&source.host, &source.source, &|column| grouped((column.value)(source))));
    }
    if sources.len() != 1 {
        let total = |column: &Column| sources.iter().map(column.value).fold(0, u64::saturating_add);
        rows.push(row("total", "", &|column| grouped(total(column))));
    }
    aligned(&rows, 2..2 + columns.len())
}

fn bucket_table(buckets: &[BucketRow]) -> String {
    let mut rows =
        vec![["bucket", "objects", "events", "rejected", "state"].map(String::from).to_vec()];
    let is_plain = |bucket: &BucketRow| bucket.complete && bucket.rejected == 0;
    let joins = buckets.len() > BUCKETS_SHOWN_APART_MAX;
    for run in buckets.chunk_by(|one, next| joins && is_plain(one) && is_plain(next)) {
        let first = &run[0];
        let name = match run {
            [_, .., last] => format!("{} to {}", first.bucket, last.bucket),
            _ => first.bucket.clone(),
        };
        let state = match &first.waits_for {
            _ if first.lost > 0 => format!("lacks {}", count(first.lost, "event")),
            _ if first.changed > 0 => format!("has {}", count(first.changed, "changed object")),
            Some(awaited) => format!("waits for {awaited}"),
            None if run.len() > 1 => format!("{} buckets, complete", run.len()),
            None => "complete".to_owned(),
        };
        let sum = |value: fn(&BucketRow) -> u64| {
            grouped(run.iter().map(value).fold(0, u64::saturating_add))
        };
        let objects = sum(|bucket| bucket.objects);
        let events = sum(|bucket| bucket.events);
        rows.push(vec![
            one_line(&name),
            objects,
            events,
            grouped(first.rejected),
            one_line(&state),
        ]);
    }
    aligned(&rows, 1..4)
}

fn object_line(Report { objects, .. }: &Report) -> String {
    let size = bytesize::ByteSize(objects.bytes);
    let mut line = format!(
        "Objects: {} recorded ({size}), {} found",
        grouped(objects.recorded),
        grouped(objects.found)
    );
    for (number, what) in [
        (objects.verified, "read and verified"),
        (objects.compacted, "compacted"),
        (objects.expired, "expired"),
        (objects.being_recorded, "being recorded"),
        (objects.before_the_books, "from before the books"),
        (objects.foreign, "of other programs"),
    ] {
        if number > 0 {
            line += &format!(", {} {what}", grouped(number));
        }
    }
    line
}

/// Lays out rows as a table, with the columns in `numbers` aligned on the right.
fn aligned(rows: &[Vec<String>], numbers: std::ops::Range<usize>) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..rows[0].len()).filter_map(width).collect();
    let mut text = String::new();
    for row in rows {
        let mut line = String::new();
        for (column, (cell, width)) in row.iter().zip(&widths).enumerate() {
            line += &if numbers.contains(&column) {
                format!("{cell:>width$}  ")
            } else {
                format!("{cell:<width$}  ")
            };
        }
        text += &format!("{}\n", line.trim_end());
    }
    text
}

fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}
