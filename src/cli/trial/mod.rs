//! `spoolway try`: runs a config on sample lines. It writes nothing and opens no socket.
//!
//! `journey.rs` makes a report on each line, and is the file to read first. `rows.rs` adds the
//! rows, whose columns depend on the whole sample, and `summary.rs` counts the reports.

mod journey;
mod report;
mod rows;
mod summary;

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::common::{AnyConfig, exit_code};
use crate::admin::shown::printable_json;
use crate::base::host;
use crate::config::{Config, Invalid, SourceConfig};
use crate::event::HeaderBuf;
use crate::source::{Compression, decompress};
pub use journey::Trial;
pub use report::{Outcome, Report};
use summary::Summary;

/// The sample is limited, since it is held in memory with all its events.
const SAMPLE_MIB_MAX: u64 = 16;
const SAMPLE_LINES_MAX: usize = 200_000;
/// Rows are made for this many events at a time, since each row has a value for every column.
const ROWS_AT_ONCE: usize = 500;
/// The file name of a sample on standard input.
const UNNAMED_SAMPLE: &str = "sample.log";

#[derive(clap::Args)]
pub struct TryCommand {
    #[command(flatten)]
    config: AnyConfig,
    /// The source that takes the sample [default: the only source]
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// Give every event this header, as a sender might
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = name_and_value)]
    headers: Vec<(String, String)>,
    /// Print the counts by outcome and each table's columns, in place of the events
    #[arg(long)]
    summary: bool,
    /// Print a line of JSON for each event, or for the summary
    #[arg(long)]
    json: bool,
    /// Exit with 1 if any line is rejected
    #[arg(long)]
    fail_on_rejected: bool,
    /// A file of sample lines [default: standard input]
    sample: Option<PathBuf>,
}

impl TryCommand {
    pub fn execute(self) -> Result<ExitCode> {
        host::forbid_lookups();
        let config = self.config.load()?;
        let source = choose_source(&config, self.source.as_deref())?;
        let path = self.sample.as_deref().filter(|path| *path != Path::new("-"));
        let text = read_sample(path).with_context(|| match path {
            Some(path) => format!("cannot read the sample {path:?}"),
            None => "cannot read the sample from standard input".to_owned(),
        })?;
        let path = std::path::absolute(path.unwrap_or(Path::new(UNNAMED_SAMPLE)))?;
        let mut headers = HeaderBuf::default();
        self.headers.iter().for_each(|(name, value)| headers.set(name, value.as_bytes()));

        let trial = Trial::new(&config, source, headers)?;
        let mut reports = Vec::new();
        for (number, line) in source.options.read_sample(&text, &path)? {
            reports.extend(trial.follow(number, line)?);
        }
        let mut tables = trial.tables(&reports)?;
        let mut summary = Summary::default();
        let mut out = BufWriter::new(stdout());
        for some in reports.chunks_mut(ROWS_AT_ONCE) {
            tables.add_rows(some)?;
            for report in some {
                summary.count(report);
                if !self.summary {
                    self.print(report, &mut out)?;
                }
                // The rows have been shown and counted, and would fill the memory.
                report.sinks.clear();
            }
        }
        if self.summary {
            summary.tables = tables.describe();
            self.print(&summary, &mut out)?;
        }
        if !self.json {
            writeln!(out, "{}", summary.totals())?;
        }
        out.flush()?;
        Ok(exit_code(summary.rejected == 0 || !self.fail_on_rejected))
    }

    fn print(&self, shown: &(impl Serialize + Display), out: &mut impl Write) -> Result<()> {
        let text = if self.json { printable_json(shown)? } else { shown.to_string() };
        Ok(writeln!(out, "{text}")?)
    }
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn choose_source<'c>(config: &'c Config, name: Option<&str>) -> Result<&'c SourceConfig, Invalid> {
    let sources = &config.sources;
    let found = match name {
        Some(name) => sources.iter().find(|source| source.id.name == name),
        None if sources.len() == 1 => sources.first(),
        None => None,
    };
    found.ok_or_else(|| {
        let names: Vec<_> = sources.iter().map(|source| source.id.name.as_str()).collect();
        Invalid(if names.is_empty() {
            "error: this config has no source to take the sample".to_owned()
        } else {
            format!("error: choose a source with --source: {}", names.join(", "))
        })
    })
}

fn read_sample(path: Option<&Path>) -> Result<Vec<u8>> {
    let stream = match path {
        Some(path) => decompress(Compression::of(path), File::open(path)?)?,
        None => Box::new(io::stdin()),
    };
    let mut text = Vec::new();
    let bytes_max = SAMPLE_MIB_MAX << 20;
    stream.take(bytes_max + 1).read_to_end(&mut text)?;
    let lines = [b'\n', b'\r'].map(|end| memchr::memchr_iter(end, &text).count());
    ensure!(
        text.len() as u64 <= bytes_max && lines.iter().all(|lines| *lines <= SAMPLE_LINES_MAX),
        "it has over {SAMPLE_MIB_MAX} MiB or {SAMPLE_LINES_MAX} lines; take its start with `head`"
    );
    Ok(text)
}
