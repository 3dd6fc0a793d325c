//! `spoolway init`: prints a commented config that ships some log files to Parquet.
//!
//! All recognising of formats happens here, once, where the user can read the result. The agent
//! itself guesses nothing. These rules hold:
//!
//! - A format is recognised by running the agent's own source and parsers on the sample, and the
//!   finished config is run on the sample before it is printed.
//! - Where a wrong choice would give a wrong value, as for `03/04/2027` or `1,234`, none is made.
//!   The value stays text or its line is rejected, and a warning names the key to set.
//! - Nothing is written but the config, to standard output.
//!
//! Read `formats.rs` first, which finds the [`recipe::Recipe`] for one kind of log, with the help
//! of `text.rs` and `delimited.rs`. `tables.rs` sorts files by their recipes, and `render.rs` writes
//! the config.

mod block;
mod columns;
mod delimited;
mod fields;
mod files;
mod formats;
mod private;
mod probe;
mod recipe;
mod render;
mod sample;
mod spelling;
mod tables;
#[cfg(test)]
mod tests;
mod text;
mod time;

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow};

use super::trial::{Outcome, Report, Trial};
use crate::admin::shown::printable;
use crate::base::host;
use crate::config::{Config, Invalid};
use crate::event::HeaderBuf;
use crate::telemetry::logs::report;
use probe::{drop_cut_event, lines_of, spread};
use render::Destination;
use tables::Table;

#[derive(clap::Args)]
pub struct InitCommand {
    /// The log files to ship, or a folder of them
    #[arg(required = true, value_name = "SAMPLE")]
    samples: Vec<PathBuf>,
    /// Where the Parquet files go: a folder, or a URL such as s3://bucket/prefix
    #[arg(long, default_value = "lake")]
    url: String,
    /// The folder in which the agent remembers how far it has read
    #[arg(long, value_name = "DIR", default_value = "spoolway-data")]
    data_dir: PathBuf,
    /// The encoding of files that are not UTF-8 and have no BOM, such as windows-1252 or gbk
    #[arg(long, value_name = "NAME", value_parser = encoding_named)]
    encoding: Option<&'static encoding_rs::Encoding>,
}

/// A config, with what the user should know about it.
struct Draft {
    text: String,
    config: Config,
    tables: Vec<Table>,
    /// The warnings that concern no single table.
    warnings: Vec<String>,
}

impl InitCommand {
    pub fn execute(self) -> Result<ExitCode> {
        host::forbid_lookups();
        let draft = self.draft()?;
        let mut messages = Vec::new();
        for table in &draft.tables {
            messages.extend(findings(table, &draft.prove(table)?));
        }
        messages.extend(draft.warnings.iter().map(|warning| format!("warning: {warning}")));
        stdout().write_all(draft.text.as_bytes())?;
        messages.iter().for_each(|message| report(&printable(message)));
        Ok(ExitCode::SUCCESS)
    }

    fn draft(&self) -> Result<Draft> {
        // A config's relative paths start at its own folder, which is not known here.
        let is_url = self.url.contains("://");
        let url = if is_url { self.url.clone() } else { absolute_text(Path::new(&self.url))? };
        let destination = Destination { url, data_dir: absolute_text(&self.data_dir)? };
        let mut warnings = Vec::new();
        let files = files::list(&self.samples, &destination.folders()).map_err(mistake)?;
        let tables = tables::sort(&files, self.encoding, &mut warnings).map_err(mistake)?;
        let inputs: Vec<_> =
            self.samples.iter().map(|path| files::absolute(path)).collect::<Result<_>>()?;
        let text = render::config(&tables, &destination, &inputs);
        let config = Config::parse(&text, &std::path::absolute("agent.toml")?)?;
        Ok(Draft { text, config, tables, warnings })
    }
}

impl Draft {
    /// Runs the config on events from all parts of the table's samples, as `spoolway try` does.
    /// Each report comes with its file.
    fn prove<'t>(&self, table: &'t Table) -> Result<Vec<(&'t Path, Report)>> {
        let source = self.config.sources.iter().find(|source| source.id.name == table.name);
        let source = source.expect("each table has a source");
        let trial = Trial::new(&self.config, source, HeaderBuf::default())?;
        let mut reports = Vec::new();
        let mut paths = Vec::new();
        for sample in &table.samples {
            let mut lines = lines_of(source, &sample.bytes, sample)?;
            if sample.is_cut {
                drop_cut_event(&mut lines);
            }
            for (number, line) in spread(lines, table.samples.len()) {
                reports.extend(trial.follow(number, line)?);
            }
            paths.resize(reports.len(), sample.path.as_path());
        }
        trial.tables(&reports)?.add_rows(&mut reports)?;
        Ok(paths.into_iter().zip(reports).collect())
    }
}

/// Returns the lines that tell the user what a table's files hold, and what the proof has shown.
fn findings(table: &Table, reports: &[(&Path, Report)]) -> Vec<String> {
    let Table { name, recipe, .. } = table;
    let time =
        recipe.time_location.as_ref().map(|location| format!(", with the time in {location}"));
    let rejected: Vec<_> =
        reports.iter().filter(|(_, report)| report.outcome == Outcome::Rejected).collect();
    let mut lines = vec![
        format!("{name}: found {}{}", recipe.format, time.unwrap_or_default()),
        format!("{name}: {} of {} sample events would be rejected", rejected.len(), reports.len()),
    ];
    if let Some((path, report)) = rejected.first()
        && let Some(why) = &report.rejected
    {
        lines.push(format!("{name}: the first is line {} of {path:?}, as {why}", report.line));
    }
    lines.extend(recipe.warnings.iter().map(|warning| format!("warning: {name}: {warning}")));
    lines
}

fn encoding_named(label: &str) -> Result<&'static encoding_rs::Encoding, &'static str> {
    encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("use a label such as windows-1252, gbk or shift_jis")
}

fn absolute_text(path: &Path) -> Result<String> {
    let text = files::absolute(path).map_err(mistake)?.into_os_string().into_string();
    text.map_err(|path| mistake(anyhow!("{path:?} is not UTF-8, so a config cannot name it")))
}

/// Marks an error as one that the user mends by naming other files.
fn mistake(error: anyhow::Error) -> anyhow::Error {
    Invalid(format!("error: {error:#}")).into()
}
