//! The sources, channels and sinks of a config that has been read.

use std::sync::Arc;

use crate::interceptor::InterceptorOptions;
use crate::options::Definition;
use crate::sink::SinkOptions;
use crate::source::{Routing, SourceOptions};

/// State belongs to a part's name.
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
    pub options: Box<dyn SourceOptions>,
    /// Of `options` alone.
    pub definition: Definition,
}

pub struct ChannelConfig {
    pub id: Identity,
    pub capacity: u64,
}

pub struct SinkConfig {
    pub id: Identity,
    pub channel: String,
    /// For a member that reads a buffer: the group that writes it.
    pub group: Option<String>,
    pub options: Box<dyn SinkOptions>,
    /// A group's takes in those of its members.
    pub definition: Definition,
}
