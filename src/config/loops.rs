//! Refuses a config in which events would go round for ever, because a source reads what a sink
//! has made of that source's own events.

use super::parts::{SinkConfig, SourceConfig};
use crate::base::clock::{Clock, SystemClock};
use crate::options::{Problem, Section};
use crate::store::Destination;

/// A way from a sink back into the agent.
struct Link<'c> {
    /// The index of the sink.
    sink: usize,
    reader: &'c SourceConfig,
    example: Destination,
}

/// Looks for loops through any number of sources. Call this before groups are formed, while the
/// sinks are still in the order of their tables.
pub fn refuse(
    sources: &[SourceConfig],
    sinks: &[SinkConfig],
    sink_tables: &[(String, Section<'_>)],
) -> Result<(), Problem> {
    let now_ms = SystemClock.wall_ms();
    let mut links = Vec::new();
    for (index, sink) in sinks.iter().enumerate() {
        for reader in sources {
            let example = reader.options.would_read(now_ms, &|at| sink.options.example_object(at));
            links.extend(example.map(|example| Link { sink: index, reader, example }));
        }
    }
    let feeds =
        |from: &Link<'_>, to: &Link<'_>| from.reader.channels.contains(&sinks[to.sink].channel);
    for (start, link) in links.iter().enumerate() {
        let mut reached = Vec::new();
        let mut unvisited = vec![start];
        while let Some(from) = unvisited.pop() {
            for to in 0..links.len() {
                if feeds(&links[from], &links[to]) && !reached.contains(&to) {
                    reached.push(to);
                    unvisited.push(to);
                }
            }
        }
        if reached.contains(&start) {
            let message = format!(
                "source `{}` would read this sink's files, such as {:?}, again and again; \
                 write to another folder, or narrow the source's `paths` or `include`",
                link.reader.id.name, link.example.url
            );
            return Err(sink_tables[link.sink].1.problem("url", message));
        }
    }
    Ok(())
}
