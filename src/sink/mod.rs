//! Sinks deliver a channel's events. Each has its own [`Ledger`], and so sees every event.

mod avro;
mod clickhouse;
mod elasticsearch;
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
mod migration;
mod null;
pub mod object;
pub mod rejected;
pub mod route;
pub mod stream;
#[cfg(test)]
mod tests;
pub mod transport;

use crate::options::{Kind, kind};
pub use interface::{Inlet, Preview, SinkOptions};
pub use ledger::Ledger;
use ledger::{Decoders, StateType};
use stream::Streaming;

/// Lists each type of state that a sink keeps in its ledger, and the readers of earlier formats.
pub const LEDGER_DECODERS: Decoders = Decoders {
    state_types: &[
        StateType::of::<object::state::ObjectState>(),
        StateType::of::<stream::Grants>(),
        StateType::of::<stream::Unpublished>(),
    ],
    from_format_1: migration::format1::restore,
    from_format_2: migration::format2::restore,
};

pub const KINDS: &[Kind<dyn SinkOptions>] = &[
    kind!("object_store", object::ObjectSinkOptions),
    #[cfg(feature = "iceberg")]
    kind!("iceberg", iceberg::IcebergOptions),
    #[cfg(not(feature = "iceberg"))]
    Kind {
        name: "iceberg",
        parse: |section| {
            let message = "this build of spoolway has no `iceberg` sink; install one that has, with \
                           `cargo install --locked --features iceberg --path .` in the source folder";
            Err(section.problem("type", message))
        },
        own_keys: |_| true.into(),
        further_keys: &[],
    },
    kind!("clickhouse", clickhouse::ClickHouseOptions),
    kind!("kafka", Streaming<kafka::KafkaSink>),
    kind!("avro", Streaming<avro::AvroSink>),
    kind!("http", Streaming<http::HttpSink>),
    kind!("elasticsearch", Streaming<elasticsearch::ElasticsearchOptions>),
    kind!("logger", Streaming<logger::LoggerSink>),
    kind!("null", Streaming<null::NullSink>),
    kind!("java", Streaming<java::JavaSinkOptions>),
];
