//! Warns if a sink uses a header in its paths or names, but no source or interceptor sets that
//! header.
//!
//! The check goes only by what the config says, and gives no warning when it cannot be sure.

use super::parts::{SinkConfig, SourceConfig};
use crate::interceptor::{Branch, kind_of};
use crate::options::Section;

type Tables<'a> = [(String, Section<'a>)];

/// Warns of each header that a sink uses and nothing sets. Call this before groups are formed,
/// while the sinks are still in the order of their tables.
pub fn warn_of_unset(
    sources: &[SourceConfig],
    source_tables: &Tables<'_>,
    sinks: &[SinkConfig],
    sink_tables: &Tables<'_>,
) {
    for (sink, (_, sink_table)) in sinks.iter().zip(sink_tables) {
        let feeding: Vec<_> = (sources.iter().zip(source_tables))
            .filter(|(source, _)| source.channels.contains(&sink.channel))
            .collect();
        for (key, header) in sink.options.headers_in_names() {
            let is_set = feeding
                .iter()
                .any(|(source, (_, table))| may_set(source, table, &sink.channel, &header));
            if !is_set && !feeding.is_empty() {
                let message = format!(
                    "no source or interceptor sets the header `{header}`, so every event will \
                     lack it; set it with an interceptor, or correct the name"
                );
                sink_table.warn(key, message);
            }
        }
    }
}

fn may_set(source: &SourceConfig, table: &Section<'_>, channel: &str, header: &str) -> bool {
    let source_type = table.text("type").unwrap_or_default().trim().to_lowercase();
    let own_steps = source.branches.get(channel).into_iter().flat_map(Branch::own_steps);
    let interceptor_types =
        source.interceptors.iter().chain(own_steps).map(|step| kind_of(step.id()));
    let mut types = interceptor_types.chain([source_type.as_str()]);
    let sets_implicitly = types.any(|kind| {
        // An interceptor may put a prefix before the header's name.
        implicit_headers(kind).is_none_or(|names| names.iter().any(|name| header.ends_with(name)))
    });
    sets_implicitly
        || table.has("container_logs")
        || table.mentions(header, &["type", "channels", "dir", "paths", "selector"])
}

/// Returns the headers that a type of part sets without the config naming them, or `None` if it may
/// set any header.
fn implicit_headers(kind: &str) -> Option<&'static [&'static str]> {
    Some(match kind {
        "spooldir" | "taildir" | "exec" | "netcat" | "seq" => &[],
        "static" | "remove_header" | "regex_filter" | "search_replace" => &[],
        "regex_extractor" | "columns" | "json" => &[],
        "set" | "rename" | "remove_field" | "drop" | "redact" => &[],
        "timestamp" | "event_time" | "otlp" => &["timestamp"],
        "host" => &["host"],
        "journald" => &["timestamp", "host", "unit", "priority"],
        "uuid" => &["id"],
        "geoip" => &["country", "province", "city"],
        _ => return None,
    })
}
