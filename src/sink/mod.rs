//! Sinks deliver a channel's events. Each has its own [`Ledger`], and so sees every event.

mod avro;
pub mod group;
mod http;
mod interface;
mod kafka;
pub mod ledger;
mod logger;
mod null;
pub mod object;
mod stream;
mod transport;

use crate::options::{Kind, kind};
pub use interface::{Inlet, Preview, SinkOptions};
pub use ledger::Ledger;

pub const KINDS: &[Kind<dyn SinkOptions>] = &[
    kind!("object_store", object::ObjectSinkOptions),
    kind!("kafka", kafka::KafkaSink),
    kind!("avro", avro::AvroSink),
    kind!("http", http::HttpSink),
    kind!("logger", logger::LoggerSink),
    kind!("null", null::NullSink),
];
