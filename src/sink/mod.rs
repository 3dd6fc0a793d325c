//! Sinks deliver a channel's events. Each has its own [`Ledger`], and so sees every event.

mod avro;
pub mod group;
mod http;
mod kafka;
pub mod ledger;
mod logger;
mod null;
pub mod object;
pub mod stream;

use std::path::PathBuf;
use std::sync::Arc;

use crate::channel::Channel;
use crate::options::{Kind, kind};
use crate::part::{Context, Runner};
pub use ledger::Ledger;

pub const KINDS: &[Kind<dyn SinkOptions>] = &[
    kind!("object_store", object::ObjectSinkOptions),
    kind!("kafka", kafka::KafkaSink),
    kind!("avro", avro::AvroSink),
    kind!("http", http::HttpSink),
    kind!("logger", logger::LoggerSink),
    kind!("null", null::NullSink),
];

/// A sink's end of its channel.
pub struct Inlet {
    pub channel: Arc<Channel>,
    pub ledger: Ledger,
    /// For unnamed temporary files.
    pub scratch_folder: PathBuf,
}

pub trait SinkOptions: Send + Sync {
    /// Where the events go, in a few words. Opens no socket.
    fn describe(&self) -> String;

    /// Tries the destination, for `check --connect`.
    fn connect(&self, context: &Context) -> anyhow::Result<()>;

    /// The runner returns once it has been told to stop and has delivered the whole channel,
    /// or has been told to halt.
    fn open(&self, context: Context, inlet: Inlet) -> anyhow::Result<Runner>;

    /// For a group, which can hand batches straight to a streaming sink.
    fn as_stream(&self) -> Option<&dyn stream::StreamOptions> {
        None
    }
}
