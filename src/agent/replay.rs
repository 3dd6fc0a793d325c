//! Starts a replay on the agent's channels, or a dry run on what is on disk.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::daemon::real_data_dir;
use super::data::DataDir;
use super::supervisor::Agent;
use crate::channel::{Channel, Cursors};
use crate::config::Config;
use crate::part::{Context, Runner};
use crate::replay::{Job, JobContext, Report, Request, Route};
use crate::source::{Decoding, Outlet, SourceOptions};
use crate::store::Setup;
use crate::telemetry::{Role, Stats};

/// How long a replay waits for its sink to store the rejected events that are in open objects.
const STORED_WITHIN: Duration = Duration::from_secs(10);
const POLL_EVERY: Duration = Duration::from_millis(20);

/// A stand-in that takes no input, for a source of an agent that runs only for a replay.
struct IdleSource(Box<dyn SourceOptions>);

impl SourceOptions for IdleSource {
    fn describe(&self) -> String {
        self.0.describe()
    }

    fn open(&self, context: Context, _: Arc<Outlet>) -> Result<Runner> {
        // A source that returned by itself would claim to have read all its input.
        Ok(Box::new(move || {
            context.runtime.block_on(context.stop.cancelled());
            Ok(())
        }))
    }

    fn decoding(&self) -> Option<Decoding> {
        self.0.decoding()
    }
}

/// Replaces the config's sources and turns off its admin port, so that only its channels and sinks
/// do any work.
pub fn without_input(mut config: Config) -> Config {
    config.admin = None;
    for mut source in std::mem::take(&mut config.sources) {
        source.options = Box::new(IdleSource(source.options));
        config.sources.push(source);
    }
    config
}

impl Agent {
    /// Prepares a replay into the agent's channels. Cancelling `halt` stops the job.
    pub fn replay_job(
        &self,
        config: &Config,
        request: Request,
        halt: CancellationToken,
    ) -> Result<Job> {
        let stats = self.sink_stats(&request.sink);
        let job = job(&self.assembly.data, config, request, Some(self.channels_by_name()), halt)?;
        Ok(if let Some(stats) = stats { job.recounting(stats) } else { job })
    }

    /// Has the sink store the rejected events that wait for a roll, so that a replay finds all that
    /// the status shows. Returns how many of those events are still not stored.
    pub async fn store_rejected(&self, config: &Config, sink: &str) -> Result<u64> {
        let channel = self.channels_by_name()[&Route::find_sink(config, sink)?.channel].clone();
        let Some(stats) = self.sink_stats(sink) else { return Ok(0) };
        let goal = stats.with_unreplayed(|all| all.settled_events + all.unstored.events());
        let missing = || {
            stats.with_unreplayed(|all| {
                goal.saturating_sub(all.settled_events).min(all.unstored.events())
            })
        };
        if missing() > 0 {
            channel.flush_before(channel.written_offset());
        }
        let began = Instant::now();
        while missing() > 0 && began.elapsed() < STORED_WITHIN {
            tokio::time::sleep(POLL_EVERY).await;
        }
        Ok(missing())
    }

    fn sink_stats(&self, name: &str) -> Option<Arc<Stats>> {
        self.stats().into_iter().find(|part| part.role == Role::Sink && part.name == name)
    }
}

/// Reports what a replay would do. It changes nothing, and needs no running agent.
pub async fn dry_run(config: &Config, request: Request) -> Result<Report> {
    let data = real_data_dir(config.data_dir.clone());
    run(|halt| job(&data, config, request, None, halt)).await
}

/// Runs the job that `prepare` returns on a thread of its own. Dropping the future stops the job.
pub async fn run(prepare: impl FnOnce(CancellationToken) -> Result<Job>) -> Result<Report> {
    let halt = CancellationToken::new();
    let _stop_on_drop = halt.clone().drop_guard();
    let job = prepare(halt)?;
    tokio::task::spawn_blocking(move || job.run()).await?
}

/// Prepares a replay. Without `channels` it is a dry run.
fn job(
    data: &DataDir,
    config: &Config,
    request: Request,
    channels: Option<BTreeMap<String, Arc<Channel>>>,
    halt: CancellationToken,
) -> Result<Job> {
    let sink = Route::find_sink(config, &request.sink)?;
    let cursors = match &channels {
        Some(channels) => channels[&sink.channel].with_cursors(Cursors::clone),
        None => stored_cursors(data, &sink.channel)?,
    };
    let setup = Setup {
        disk: data.disk.clone(),
        runtime: Handle::current(),
        halt,
        // The id must not be the sink's, or the store would sweep away the sink's unfinished files.
        writer_id: fastrand::u64(..),
        scratch_folder: if data.root.exists() { data.root.clone() } else { std::env::temp_dir() },
    };
    let rejected_store = sink.options.rejected_store(&sink.id.name, &data.root, &setup)?;
    let writer_ids = data.writer_ids(&sink.channel)?;
    let found = JobContext { setup, writer_ids, cursors, channels };
    let edge = request.edge_config.as_deref().map(Config::load).transpose()?;
    Ok(Job::new(request, Route::new(config, sink, edge.as_ref()), rejected_store, found))
}

fn stored_cursors(data: &DataDir, channel: &str) -> Result<Cursors> {
    if data.channel_folder(channel).exists() {
        Ok(data.inventory(channel)?.survey.cursors)
    } else {
        Ok(Cursors::new())
    }
}
