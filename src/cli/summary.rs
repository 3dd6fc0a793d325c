//! The progress bar and the final summary of a run with `--once`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub use crate::admin::shown::count;
use crate::agent::undelivered;
use crate::telemetry::{Metric, NewColumn, RestKey, Role, Stats, one_line};

const DROPPED_KEYS_SHOWN: usize = 20;
const NEW_COLUMNS_SHOWN: usize = 40;
const REST_KEYS_SHOWN: usize = 10;

/// Shows a progress bar until the future is dropped. It draws only on a terminal.
pub async fn show_progress(parts: &[Arc<Stats>]) -> Infallible {
    let bar = ProgressBar::new(0).with_finish(ProgressFinish::AndClear);
    if let Ok(style) = ProgressStyle::with_template("{wide_bar} {pos}/{len} files, {msg}") {
        bar.set_style(style);
    }
    let total = |metric| parts.iter().map(|part| part.get(metric)).sum::<u64>();
    loop {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let done = total(Metric::SourceFiles);
        bar.set_length(done + total(Metric::SourceFilesWaiting));
        bar.set_position(done);
        bar.set_message(format!(
            "{} events read, {} published",
            total(Metric::SourceEvents),
            total(Metric::SinkEvents)
        ));
    }
}

/// Returns the summary, and whether everything was delivered.
pub fn describe(parts: &[Arc<Stats>], took: Duration) -> (String, bool) {
    let mut lines = Vec::new();
    let mut faults: Vec<_> = parts.iter().filter_map(|part| undelivered(part)).collect();
    for part in parts {
        let get = |metric| part.get(metric);
        match part.role {
            Role::Source => {
                let events = count(get(Metric::SourceEvents), "event");
                let files = get(Metric::SourceFiles);
                let from = if files > 0 {
                    format!(" from {}", count(files, "file"))
                } else {
                    String::new()
                };
                lines.push(format!("{part}: read {events}{from}"));
            }
            Role::Sink => {
                let kept = get(Metric::SinkKeptAside);
                let objects = get(Metric::SinkObjects);
                let mut events = count(get(Metric::SinkEvents).saturating_sub(kept), "event");
                if kept > 0 {
                    events += &format!(" and kept {kept} aside");
                }
                let size = ByteSize(get(Metric::SinkBytes));
                let held = if objects > 0 {
                    format!(" in {} ({size})", count(objects, "object"))
                } else {
                    String::new()
                };
                lines.push(format!("{part}: published {events}{held}"));
                lines.extend(
                    part.last_object().map(|url| format!("{part}: the last is {}", one_line(&url))),
                );
                let dropped = describe_dropped_keys(&part.dropped_keys());
                lines.extend(dropped.map(|text| format!("{part}: {text}")));
                let columns = describe_new_columns(&part.new_columns());
                lines.extend(columns.map(|text| format!("{part}: new columns: {text}")));
                let rest = describe_rest_keys(&part.rest_keys());
                lines.extend(rest.iter().map(|text| format!("{part}: in _rest: {text}")));
            }
            Role::Channel => {}
        }
        let examples = part.recent().rejections;
        for (reason, events) in part.rejected() {
            let example = examples.iter().find(|example| example.reason == reason);
            let more = match (part.role, example) {
                (Role::Source, _) => ", left out".to_owned(),
                (_, Some(example)) => format!(", such as {}", example.describe()),
                (_, None) => String::new(),
            };
            lines.push(format!("{part}: rejected {} as {reason}{more}", count(events, "event")));
        }
        if let failed @ 1.. = get(Metric::SourceFilesFailed) {
            faults.push(format!(
                "{part}: {} FAILED in part; the log above says where",
                count(failed, "file")
            ));
        }
        if let abandoned @ 1.. = get(Metric::SinkAbandonedRows) {
            faults.push(format!("{part}: {} reached no table", count(abandoned, "row")));
        }
        if let lost @ 1.. = get(Metric::SinkLostEvents) {
            faults.push(format!("{part}: a collector lost up to {}", count(lost, "event")));
        }
        if let damaged @ 1.. = get(Metric::ChannelDamage) {
            faults.push(format!("{part}: found damage in {}", count(damaged, "place")));
        }
        faults.extend(part.troubles().iter().map(|cause| format!("{part}: {cause}")));
    }
    let is_clean = faults.is_empty();
    lines.extend(faults);
    (format!("{}\ntook {:.2} s\n", lines.join("\n"), took.as_secs_f64()), is_clean)
}

/// Names the keys that no column takes, the commonest first. Returns `None` if there are none.
pub fn describe_dropped_keys(keys: &BTreeMap<String, u64>) -> Option<String> {
    if keys.is_empty() {
        return None;
    }
    let mut keys = Vec::from_iter(keys);
    keys.sort_by_key(|(_, values)| Reverse(**values));
    let shown = keys.iter().take(DROPPED_KEYS_SHOWN);
    let mut names: Vec<_> =
        shown.map(|(key, values)| format!("{key:?} ({})", count(**values, "value"))).collect();
    if keys.len() > names.len() {
        names.push(format!("{} more", keys.len() - names.len()));
    }
    Some(format!("no column takes {}; to keep a key, add a column for it", names.join(", ")))
}

/// Names the latest inferred columns with their types. Returns `None` if there are none.
pub fn describe_new_columns(columns: &[NewColumn]) -> Option<String> {
    let (earlier, shown) = columns.split_at(columns.len().saturating_sub(NEW_COLUMNS_SHOWN));
    let mut names: Vec<_> = shown.iter().map(NewColumn::to_string).collect();
    if !earlier.is_empty() {
        names.push(format!("and {} before these", earlier.len()));
    }
    if names.is_empty() { None } else { Some(names.join(", ")) }
}

/// Returns a line for each of the first keys in `_rest`, with the reason why the key is there.
pub fn describe_rest_keys(keys: &[RestKey]) -> Vec<String> {
    let describe = |RestKey { key, reason, values }: &RestKey| {
        format!("{key:?} ({}), since {reason}", count(*values, "value"))
    };
    let mut lines: Vec<_> = keys.iter().take(REST_KEYS_SHOWN).map(describe).collect();
    if keys.len() > lines.len() {
        lines.push(format!("{} more", keys.len() - lines.len()));
    }
    lines
}
