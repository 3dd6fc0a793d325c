//! The sources, channels and sinks of a config that has been read, and the limits on their names
//! and capacities.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::interceptor::{Branch, InterceptorOptions, RejectedKeys};
use crate::options::{Definition, Problem, Section, Size};
use crate::sink::SinkOptions;
use crate::source::{Routing, SourceOptions};

/// A part's name, under which its state is stored, and the earlier name whose state it takes over.
#[derive(Clone)]
pub struct Identity {
    pub name: String,
    pub renamed_from: Option<String>,
}

pub struct SourceConfig {
    pub id: Identity,
    pub channels: Vec<String>,
    pub routing: Routing,
    pub interceptors: Vec<Arc<dyn InterceptorOptions>>,
    /// The steps on the way into each channel that has interceptors of its own, by its name.
    pub branches: BTreeMap<String, Branch>,
    /// The keys with which the interceptors encrypt what a rejected event may not show.
    pub rejected_keys: Arc<RejectedKeys>,
    pub options: Box<dyn SourceOptions>,
    /// What `options` was made from. It leaves out the channels, the selector and the interceptors,
    /// which a reload can change without restarting the source.
    pub definition: Definition,
}

pub struct ChannelConfig {
    pub id: Identity,
    pub capacity: u64,
}

pub struct SinkConfig {
    pub id: Identity,
    pub channel: String,
    /// For a group's member that reads a buffer, the name of the group that writes the buffer.
    pub group: Option<String>,
    pub options: Box<dyn SinkOptions>,
    /// What the sink was made from. A group's definition includes those of its members.
    pub definition: Definition,
}

const SMALLEST_CAPACITY: u64 = 64 << 10;
const NAME_BYTES_MAX: usize = 100;

pub fn check_capacity(section: &Section<'_>, key: &str, capacity: Size) -> Result<(), Problem> {
    if capacity.0 >= SMALLEST_CAPACITY {
        return Ok(());
    }
    let message = format!("`{key}` counts bytes, not events, and must be at least \"64KiB\"");
    Err(section.problem(key, message))
}

/// Checks that a part's name is safe as the name of a folder, which it becomes.
pub fn check_name(section: &Section<'_>, key: &str, name: &str) -> Result<(), Problem> {
    if (1..=NAME_BYTES_MAX).contains(&name.len())
        && !name.starts_with('.')
        && !name.contains(|c: char| c == '/' || c.is_control())
    {
        return Ok(());
    }
    Err(section.problem(key, "a name has 1 to 100 bytes, no `/` and no leading `.`"))
}
