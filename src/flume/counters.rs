//! Flume's JSON counters, for the dashboards and checks that already read them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::channel::NOMINAL_EVENT_BYTES;
use crate::telemetry::{Metric, Role, Stats};

/// Keys that Flume has and we have no figure for. Readers expect them to be there.
const SOURCE_ZEROS: &str = "AppendReceivedCount AppendAcceptedCount AppendBatchReceivedCount \
    AppendBatchAcceptedCount OpenConnectionCount ChannelWriteFail GenericProcessingFail";
const SINK_ZEROS: &str = "BatchCompleteCount BatchUnderflowCount BatchEmptyCount ChannelReadFail";

/// By component, then by counter. As in Flume, every value is a string.
pub type Counters = BTreeMap<String, BTreeMap<String, String>>;

/// `channel_of` has each sink's channel.
pub fn read(
    parts: &[Arc<Stats>],
    channel_of: &BTreeMap<String, String>,
    start_ms: i64,
) -> Counters {
    let component = |part: &Arc<Stats>| {
        let (figures, zeros) = match part.role {
            Role::Source => (source(part), SOURCE_ZEROS),
            Role::Sink => (sink(part), SINK_ZEROS),
            Role::Channel => {
                let is_reader = |sink: &&Arc<Stats>| {
                    sink.role == Role::Sink && channel_of.get(&sink.name) == Some(&part.name)
                };
                (channel(part, parts.iter().find(is_reader)), "")
            }
        };
        let zeros = zeros.split_whitespace().map(|key| (key, 0));
        let all = figures.into_iter().chain(zeros).chain([("StopTime", 0)]);
        let mut values: BTreeMap<_, _> =
            all.map(|(key, value)| (key.to_owned(), value.to_string())).collect();
        let kind = part.role.word().to_uppercase();
        values.extend([("Type".into(), kind.clone()), ("StartTime".into(), start_ms.to_string())]);
        if part.role == Role::Channel {
            let [used, room] = [Metric::ChannelBytes, Metric::ChannelCapacity].map(|m| part.get(m));
            let percent = 100.0 * used as f64 / room.max(1) as f64;
            values.insert("ChannelFillPercentage".into(), format!("{percent:.4}"));
        }
        (format!("{kind}.{}", part.name), values)
    };
    // A plugin's own counters take the place of ours, as they are what Flume would show.
    let own = parts.iter().flat_map(|part| part.plugin_counters.lock().0.clone());
    parts.iter().map(component).chain(own).collect()
}

fn source(part: &Stats) -> Vec<(&'static str, u64)> {
    let events = part.get(Metric::SourceEvents);
    vec![
        ("EventReceivedCount", events),
        ("EventAcceptedCount", events),
        ("EventReadFail", part.get(Metric::SourceErrors)),
    ]
}

fn sink(part: &Stats) -> Vec<(&'static str, u64)> {
    let [events, objects, errors] = [Metric::SinkEvents, Metric::SinkObjects, Metric::SinkErrors]
        .map(|metric| part.get(metric));
    vec![
        ("EventDrainAttemptCount", events),
        ("EventDrainSuccessCount", events),
        ("ConnectionCreatedCount", objects),
        ("ConnectionClosedCount", objects),
        ("ConnectionFailedCount", errors),
        ("EventWriteFail", errors),
    ]
}

/// A translated channel has one reader, since sinks that share one become a group.
fn channel(part: &Stats, reader: Option<&Arc<Stats>>) -> Vec<(&'static str, u64)> {
    let [taken, waiting] = [Metric::SinkEvents, Metric::SinkLagEvents]
        .map(|metric| reader.map_or(0, |sink| sink.get(metric)));
    vec![
        ("ChannelSize", waiting),
        ("ChannelCapacity", part.get(Metric::ChannelCapacity) / NOMINAL_EVENT_BYTES as u64),
        ("EventPutAttemptCount", taken + waiting),
        ("EventPutSuccessCount", taken + waiting),
        ("EventTakeAttemptCount", taken),
        ("EventTakeSuccessCount", taken),
    ]
}
