//! `spoolway check`.

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;

use super::common::{AnyConfig, exit_code};
use crate::agent::real_data_dir;
use crate::config::Config;
use crate::part::Context;
use crate::telemetry::{Role, Stats, logs, one_line};

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    config: AnyConfig,
    /// Also try a write to each sink's destination, and a read from each source's store
    #[arg(long)]
    connect: bool,
}

impl Check {
    pub fn execute(self) -> Result<ExitCode> {
        let config = self.config.load()?;
        let mut out = stdout();
        for source in &config.sources {
            let name = &source.id.name;
            let channels = source.channels.join(", ");
            writeln!(out, "source {name}: {} -> channel {channels}", source.options.describe())?;
        }
        for channel in &config.channels {
            let capacity = bytesize::ByteSize(channel.capacity);
            writeln!(
                out,
                "channel {}: up to {capacity} in {}",
                channel.id.name,
                config.data_dir.display()
            )?;
        }
        for sink in &config.sinks {
            writeln!(
                out,
                "sink {}: channel {} -> {}",
                sink.id.name,
                sink.channel,
                sink.options.describe()
            )?;
        }
        writeln!(out, "{} is valid", self.config.file.config.display())?;
        Ok(exit_code(!self.connect || connect(&config)?))
    }
}

fn connect(config: &Config) -> Result<bool> {
    let runtime = tokio::runtime::Runtime::new()?;
    let data = real_data_dir(config.data_dir.clone());
    let mut all_work = true;
    let mut try_part = |role, name: &str, connect: &dyn Fn(&Context) -> Option<Result<()>>| {
        let context = Context {
            disk: data.disk.clone(),
            clock: data.clock.clone(),
            stats: Stats::new(role, name),
            runtime: runtime.handle().clone(),
            ports: Default::default(),
            stop: Default::default(),
            halt: Default::default(),
            once: true,
        };
        let _entered = context.stats.span().enter();
        match connect(&context) {
            None => {}
            Some(Ok(())) => writeln!(stdout(), "{}: connected", context.stats)?,
            Some(Err(error)) => {
                logs::report(&format!(
                    "error: {}: {}",
                    context.stats,
                    one_line(&format!("{error:#}"))
                ));
                all_work = false;
            }
        }
        anyhow::Ok(())
    };
    for source in &config.sources {
        try_part(Role::Source, &source.id.name, &|context| source.options.connect(context))?;
    }
    for sink in &config.sinks {
        try_part(Role::Sink, &sink.id.name, &|context| Some(sink.options.connect(context)))?;
    }
    Ok(all_work)
}
