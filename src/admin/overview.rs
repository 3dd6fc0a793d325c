//! The parts that are running now, with samples of their last few minutes. The overview outlasts a
//! reload.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::concerns::LossTimes;
use crate::config::Config;
use crate::telemetry::{Metric, Role, Stats};

const SAMPLE_EVERY: Duration = Duration::from_secs(2);
/// The most samples that are kept for a part, which cover five minutes.
const SAMPLES_MAX: usize = 151;
/// The number of sampling intervals over which a rate is averaged.
pub(super) const RATE_SAMPLES: usize = 5;

#[derive(Clone)]
pub struct Overview(pub(super) Arc<Mutex<RunningParts>>);

pub(super) struct RunningParts {
    pub started_ms: i64,
    pub parts: Vec<SampledPart>,
    pub reloads: Reloads,
    /// The absolute path of the config, unless the agent runs from Flume's properties.
    pub config_file: Option<PathBuf>,
}

/// How reloads have gone. This is part of the status, so its field names are a public contract.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Reloads {
    pub succeeded: u64,
    pub last_at_ms: Option<i64>,
    pub last_error: Option<String>,
}

pub(super) struct SampledPart {
    pub stats: Arc<Stats>,
    pub description: String,
    /// The channels that a source writes, or the one channel that a sink reads.
    pub channels: Vec<String>,
    /// The channels of a source that it does not wait for when they are full.
    pub optional_channels: Vec<String>,
    /// For a sink that reads a buffer, the group that writes the buffer.
    pub group: Option<String>,
    /// The samples, newest first. There is always at least one.
    pub samples: VecDeque<Sample>,
    pub losses: LossTimes,
}

#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub at: Instant,
    pub events: u64,
    /// The events that the part has taken in. An object sink publishes them only at its next roll.
    pub intake: u64,
    pub lag_events: u64,
}

impl Overview {
    pub fn new() -> Self {
        let started_ms = Timestamp::now().as_millisecond();
        let reloads = Reloads::default();
        let state = RunningParts { started_ms, parts: Vec::new(), reloads, config_file: None };
        Self(Arc::new(Mutex::new(state)))
    }

    /// Names the config, for the commands that the status suggests.
    pub fn set_config_file(&self, path: PathBuf) {
        self.0.lock().config_file = Some(path);
    }

    /// Returns the sources, then the channels, then the sinks. A reload replaces them, so callers
    /// must not keep the list.
    pub fn parts(&self) -> Vec<Arc<Stats>> {
        self.0.lock().parts.iter().map(|part| part.stats.clone()).collect()
    }

    /// Returns what is failing now, as one line for each cause.
    pub fn troubles(&self) -> Vec<String> {
        let parts = self.parts();
        let causes = parts.iter().flat_map(|part| {
            part.troubles().into_iter().map(move |cause| format!("{part}: {cause}"))
        });
        causes.collect()
    }

    /// Replaces the parts after a reload. A new part inherits the counts of the old part of the
    /// same name, which must have ended.
    pub fn replace_parts(&self, config: &Config, parts: &[Arc<Stats>]) {
        let mut state = self.0.lock();
        let mut old_parts = std::mem::take(&mut state.parts);
        for stats in parts {
            let mut part = SampledPart::new(config, stats);
            let mut same_name = old_parts.iter_mut().filter(|old| old.stats.name == stats.name);
            if let Some(old) = same_name.find(|old| old.stats.role == stats.role) {
                if !Arc::ptr_eq(stats, &old.stats) {
                    stats.inherit(&old.stats);
                }
                part.samples = std::mem::take(&mut old.samples);
                part.losses = old.losses;
            }
            state.parts.push(part);
        }
    }

    pub fn reloads(&self) -> Reloads {
        self.0.lock().reloads.clone()
    }

    pub fn record_reload(&self, error: Option<String>) {
        let reloads = &mut self.0.lock().reloads;
        reloads.succeeded += u64::from(error.is_none());
        reloads.last_at_ms = Some(Timestamp::now().as_millisecond());
        reloads.last_error = error;
    }

    pub async fn keep_sampling(self) {
        loop {
            tokio::time::sleep(SAMPLE_EVERY).await;
            for part in &mut self.0.lock().parts {
                part.samples.truncate(SAMPLES_MAX - 1);
                part.samples.push_front(Sample::take(&part.stats));
                part.losses.sample(&part.stats);
            }
        }
    }
}

impl SampledPart {
    fn new(config: &Config, stats: &Arc<Stats>) -> Self {
        let samples = [Sample { at: Instant::now(), events: 0, intake: 0, lag_events: 0 }].into();
        let mut part = Self {
            stats: stats.clone(),
            description: String::new(),
            channels: Vec::new(),
            optional_channels: Vec::new(),
            group: None,
            samples,
            losses: LossTimes::default(),
        };
        let source = config.sources.iter().find(|source| source.id.name == stats.name);
        let sink = config.sinks.iter().find(|sink| sink.id.name == stats.name);
        match (stats.role, source, sink) {
            (Role::Source, Some(source), _) => {
                (part.description, part.channels) =
                    (source.options.describe(), source.channels.clone());
                let channels = source.channels.iter().enumerate();
                let optional = channels.filter(|(index, _)| source.routing.is_optional(*index));
                part.optional_channels = optional.map(|(_, name)| name.clone()).collect();
            }
            (Role::Sink, _, Some(sink)) => {
                (part.description, part.channels) =
                    (sink.options.describe(), vec![sink.channel.clone()]);
                part.group.clone_from(&sink.group);
            }
            _ => {}
        }
        part
    }

    /// Returns by how much a second the figure that `counted` picks has lately risen.
    pub fn rate(&self, counted: fn(&Sample) -> u64) -> f64 {
        let earlier = self.samples.iter().take(RATE_SAMPLES + 1).next_back();
        earlier.map_or(0.0, |earlier| Sample::take(&self.stats).rate_since(earlier, counted))
    }
}

impl Sample {
    fn take(stats: &Stats) -> Self {
        let events = stats.events();
        let placed = stats.get(Metric::SinkEventsPlaced);
        let intake = if placed > 0 { placed } else { events };
        Self { at: Instant::now(), events, intake, lag_events: stats.get(Metric::SinkLagEvents) }
    }

    /// Returns the events a second since `earlier`, to one decimal place.
    pub fn rate_since(&self, earlier: &Self, counted: fn(&Self) -> u64) -> f64 {
        let seconds = (self.at - earlier.at).max(SAMPLE_EVERY).as_secs_f64();
        (counted(self).saturating_sub(counted(earlier)) as f64 / seconds * 10.0).round() / 10.0
    }
}
