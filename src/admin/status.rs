//! What `/status` and `spoolway status --json` give. The field names are a public contract.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::concerns::{self, Concern};
use super::overview::{Overview, RATE_SAMPLES, Reloads, RunningParts, SampledPart};
use super::unreplayed::UnreplayedStatus;
use crate::base::host;
use crate::telemetry::{
    MemberState, MemberStatus, Metric, NewColumn, PluginCounters, PublishedObject, RecentError,
    RecentRejection, RestKey, Role, SenderStatus,
};

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub host: String,
    pub pid: u32,
    pub started_ms: i64,
    pub now_ms: i64,
    pub healthy: bool,
    /// What needs an operator besides the failures, in a few words. It is empty if nothing does.
    #[serde(default)]
    pub attention: String,
    /// The same, part by part.
    #[serde(default)]
    pub concerns: Vec<Concern>,
    pub reloads: Reloads,
    pub sources: Vec<SourceStatus>,
    pub channels: Vec<ChannelStatus>,
    pub sinks: Vec<SinkStatus>,
}

#[derive(Serialize, Deserialize)]
pub struct PartStatus {
    pub name: String,
    /// The cause of each failure that has not ended.
    pub troubles: Vec<String>,
    /// The conditions that are worth showing but are not failures, such as what the part waits for.
    #[serde(default)]
    pub notices: Vec<String>,
    pub recent_errors: Vec<RecentError>,
}

/// What a source's status and a sink's status have in common.
#[derive(Serialize, Deserialize)]
pub struct Flow {
    pub description: String,
    pub events: u64,
    pub events_per_second: f64,
    /// The rate at which the part takes events in, whether or not it has published them yet.
    #[serde(default)]
    pub intake_per_second: f64,
    pub bytes: u64,
    pub errors: u64,
    pub rejected: BTreeMap<String, u64>,
    /// The latest example of each reason, newest first.
    #[serde(default)]
    pub recent_rejections: Vec<RecentRejection>,
    /// The counters that a Java plugin keeps itself.
    #[serde(default)]
    pub plugin_counters: PluginCounters,
}

#[derive(Serialize, Deserialize)]
pub struct SourceStatus {
    #[serde(flatten)]
    pub part: PartStatus,
    #[serde(flatten)]
    pub flow: Flow,
    pub channels: Vec<String>,
    pub files: u64,
    pub files_waiting: u64,
    pub files_set_aside: u64,
    pub failed_files: Vec<String>,
    /// The number of failed files that are still to be dealt with.
    #[serde(default)]
    pub files_unresolved: u64,
    #[serde(default)]
    pub files_failed: u64,
    #[serde(default)]
    pub files_followed: u64,
    #[serde(default)]
    pub unread_bytes: u64,
    #[serde(default)]
    pub lost_bytes: u64,
    #[serde(default)]
    pub filtered: u64,
    /// The offsets that a Kafka source has not yet read.
    #[serde(default)]
    pub lag_events: u64,
    #[serde(default)]
    pub optional_channels: Vec<String>,
    /// The source's channels that are full and not optional.
    #[serde(default)]
    pub waits_for: Vec<String>,
    /// The agents that send to the source, and that markers wait for.
    #[serde(default)]
    pub senders: Vec<SenderStatus>,
}

#[derive(Serialize, Deserialize)]
pub struct ChannelStatus {
    #[serde(flatten)]
    pub part: PartStatus,
    pub bytes: u64,
    pub capacity_bytes: u64,
    pub damage: u64,
    /// Whether the channel has refused events and has had no room since. That happens before
    /// `bytes` reaches the capacity.
    #[serde(default)]
    pub full: bool,
    #[serde(default)]
    pub dropped: u64,
}

#[derive(Serialize, Deserialize)]
pub struct SinkStatus {
    #[serde(flatten)]
    pub part: PartStatus,
    #[serde(flatten)]
    pub flow: Flow,
    pub channel: String,
    pub lag_events: u64,
    pub lag_seconds: u64,
    pub objects: u64,
    pub recent_objects: Vec<PublishedObject>,
    /// The rejected events that have not been replayed, also those of earlier runs.
    #[serde(default)]
    pub unreplayed: UnreplayedStatus,
    #[serde(default)]
    pub late_events: u64,
    #[serde(default)]
    pub in_doubt_events: u64,
    #[serde(default)]
    pub possible_repeats: u64,
    /// The number of values of each JSON key that no column has taken.
    #[serde(default)]
    pub dropped_keys: BTreeMap<String, u64>,
    /// The inferred columns that the table has gained since the sink started.
    #[serde(default)]
    pub new_columns: Vec<NewColumn>,
    /// The keys whose values have gone to `_rest`, the commonest first.
    #[serde(default)]
    pub rest_keys: Vec<RestKey>,
    /// The group whose buffer the sink reads.
    #[serde(default)]
    pub group: Option<String>,
    /// The members, if the sink is a group.
    #[serde(default)]
    pub members: Vec<MemberStatus>,
}

/// One source's or sink's line in the page's plots.
#[derive(Serialize)]
pub struct Series {
    role: &'static str,
    name: String,
    /// Each point has its age in seconds, the events a second, and the lag in events. The newest
    /// comes first.
    points: Vec<(f32, f64, u64)>,
}

impl Overview {
    pub fn status(&self) -> Status {
        let healthy = self.troubles().is_empty();
        let state = self.0.lock();
        let with_role = |role| state.parts.iter().filter(move |part| part.stats.role == role);
        let now_ms = Timestamp::now().as_millisecond();
        let concerns = list_concerns(&state, now_ms);
        Status {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            host: host::name(),
            pid: std::process::id(),
            started_ms: state.started_ms,
            now_ms,
            healthy,
            attention: concerns::summarise(&concerns),
            concerns,
            reloads: state.reloads.clone(),
            sources: with_role(Role::Source)
                .map(|part| source(part, &state.parts, now_ms))
                .collect(),
            channels: with_role(Role::Channel).map(channel).collect(),
            sinks: with_role(Role::Sink).map(|part| sink(part, &state)).collect(),
        }
    }

    pub(super) fn history(&self) -> Vec<Series> {
        let state = self.0.lock();
        let flowing = state.parts.iter().filter(|part| part.stats.role != Role::Channel);
        let series = flowing.map(|SampledPart { stats, samples, .. }| {
            let points = (0..samples.len() - 1).map(|index| {
                let sample = &samples[index];
                let earlier = &samples[(index + RATE_SAMPLES).min(samples.len() - 1)];
                let rate = sample.rate_since(earlier, |sample| sample.intake);
                (sample.at.elapsed().as_secs_f32(), rate, sample.lag_events)
            });
            Series { role: stats.role.word(), name: stats.name.clone(), points: points.collect() }
        });
        series.collect()
    }
}

fn list_concerns(state: &RunningParts, now_ms: i64) -> Vec<Concern> {
    let mut all = Vec::new();
    if let Some(error) = &state.reloads.last_error {
        let text = format!("refused, so the old config is running: {error}");
        let kind = "refused reload".to_owned();
        all.push(Concern { part: "reload".to_owned(), kind, count: 1, text });
    }
    for part in &state.parts {
        let stats = &part.stats;
        all.extend(concerns::of_part(stats, part.losses, now_ms));
        let full = waits_for(part, &state.parts);
        if stats.role == Role::Source && !full.is_empty() {
            let text = format!("waits, as {} can take no more", full.join(" and "));
            let kind = "waiting source".to_owned();
            all.push(Concern { part: stats.to_string(), kind, count: 1, text });
        }
        for MemberStatus { name, error, .. } in members(part, &state.parts) {
            if let Some(error) = error {
                all.push(Concern::new(stats, 1, "failing member", &format!("{name}: {error}")));
            }
        }
    }
    all
}

fn part_status(SampledPart { stats, .. }: &SampledPart) -> PartStatus {
    let recent_errors = stats.recent().errors.into();
    PartStatus {
        name: stats.name.clone(),
        troubles: stats.troubles(),
        notices: stats.notices(),
        recent_errors,
    }
}

fn flow(part: &SampledPart, [events, bytes, errors]: [Metric; 3]) -> Flow {
    Flow {
        description: part.description.clone(),
        events: part.stats.get(events),
        events_per_second: part.rate(|sample| sample.events),
        intake_per_second: part.rate(|sample| sample.intake),
        bytes: part.stats.get(bytes),
        errors: part.stats.get(errors),
        rejected: part.stats.rejected(),
        recent_rejections: part.stats.recent().rejections.into(),
        plugin_counters: part.stats.plugin_counters.lock().clone(),
    }
}

fn find<'a>(parts: &'a [SampledPart], role: Role, name: &str) -> Option<&'a SampledPart> {
    parts.iter().find(|part| part.stats.role == role && part.stats.name == name)
}

/// Returns the source's channels that are full and not optional.
fn waits_for(part: &SampledPart, parts: &[SampledPart]) -> Vec<String> {
    let is_full = |name: &str| {
        find(parts, Role::Channel, name).is_some_and(|channel| channel.stats.is_full())
    };
    let required = part.channels.iter().filter(|name| !part.optional_channels.contains(name));
    required.filter(|name| is_full(name)).cloned().collect()
}

fn source(part: &SampledPart, parts: &[SampledPart], now_ms: i64) -> SourceStatus {
    let mut senders = part.stats.fleet().map(|fleet| fleet.senders()).unwrap_or_default();
    for sender in &mut senders {
        sender.silent = sender.is_silent(now_ms);
    }
    let failed_files = part.stats.recent().failed_files;
    let unresolved = if failed_files.is_some() {
        Metric::SourceFilesSetAside
    } else {
        Metric::SourceFilesFailed
    };
    SourceStatus {
        part: part_status(part),
        flow: flow(part, [Metric::SourceEvents, Metric::SourceBytes, Metric::SourceErrors]),
        channels: part.channels.clone(),
        files: part.stats.get(Metric::SourceFiles),
        files_waiting: part.stats.get(Metric::SourceFilesWaiting),
        files_set_aside: part.stats.get(Metric::SourceFilesSetAside),
        failed_files: failed_files.unwrap_or_default(),
        files_unresolved: part.stats.get(unresolved),
        files_failed: part.stats.get(Metric::SourceFilesFailed),
        files_followed: part.stats.get(Metric::SourceFilesFollowed),
        unread_bytes: part.stats.get(Metric::SourceUnreadBytes),
        lost_bytes: part.stats.get(Metric::SourceLostBytes),
        filtered: part.stats.get(Metric::SourceFiltered),
        lag_events: part.stats.get(Metric::SourceLagEvents),
        optional_channels: part.optional_channels.clone(),
        waits_for: waits_for(part, parts),
        senders,
    }
}

fn channel(part: &SampledPart) -> ChannelStatus {
    ChannelStatus {
        part: part_status(part),
        bytes: part.stats.get(Metric::ChannelBytes),
        capacity_bytes: part.stats.get(Metric::ChannelCapacity),
        damage: part.stats.get(Metric::ChannelDamage),
        full: part.stats.is_full(),
        dropped: part.stats.get(Metric::ChannelDropped),
    }
}

/// Returns a group's members. A member that runs as a sink of its own reports a failure before its
/// group next tries it, so that report is used.
fn members(group: &SampledPart, parts: &[SampledPart]) -> Vec<MemberStatus> {
    let mut members = group.stats.members();
    for member in &mut members {
        let own = find(parts, Role::Sink, &member.name);
        if let Some(trouble) = own.and_then(|own| own.stats.troubles().pop()) {
            (member.state, member.error) = (MemberState::Failing, Some(trouble));
        }
    }
    members
}

fn sink(part: &SampledPart, RunningParts { parts, config_file, .. }: &RunningParts) -> SinkStatus {
    SinkStatus {
        part: part_status(part),
        flow: flow(part, [Metric::SinkEvents, Metric::SinkBytes, Metric::SinkErrors]),
        channel: part.channels.concat(),
        lag_events: part.stats.get(Metric::SinkLagEvents),
        lag_seconds: part.stats.get(Metric::SinkLagSeconds),
        objects: part.stats.get(Metric::SinkObjects),
        recent_objects: part.stats.recent().objects.into(),
        unreplayed: UnreplayedStatus::of(&part.stats, config_file.as_deref()),
        late_events: part.stats.get(Metric::SinkLateEvents),
        in_doubt_events: part.stats.get(Metric::SinkInDoubtEvents),
        possible_repeats: part.stats.get(Metric::SinkPossibleRepeats),
        dropped_keys: part.stats.dropped_keys(),
        new_columns: part.stats.new_columns(),
        rest_keys: part.stats.rest_keys(),
        group: part.group.clone(),
        members: members(part, parts),
    }
}
