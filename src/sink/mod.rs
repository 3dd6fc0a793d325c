//! Sinks deliver a channel's events. Each has its own [`Ledger`], and so sees every event.

mod avro;
pub mod follow;
pub mod group;
mod http;
#[cfg(feature = "iceberg")]
pub mod iceberg;
mod interface;
mod java;
mod kafka;
pub mod ledger;
mod logger;
mod null;
pub mod object;
pub mod rejected;
pub mod route;
pub mod stream;
pub mod transport;

use crate::options::{Kind, kind};
pub use interface::{Inlet, Preview, SinkOptions};
pub use ledger::Ledger;
use stream::Streaming;

pub const KINDS: &[Kind<dyn SinkOptions>] = &[
    kind!("object_store", object::ObjectSinkOptions),
    #[cfg(feature = "iceberg")]
    kind!("iceberg", iceberg::IcebergOptions),
    kind!("kafka", Streaming<kafka::KafkaSink>),
    kind!("avro", Streaming<avro::AvroSink>),
    kind!("http", Streaming<http::HttpSink>),
    kind!("logger", Streaming<logger::LoggerSink>),
    kind!("null", Streaming<null::NullSink>),
    kind!("java", Streaming<java::JavaSinkOptions>),
];
