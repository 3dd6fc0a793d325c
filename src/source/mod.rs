//! Sources take events in and hand them to their channels through an [`Outlet`].
//!
//! Each type of source is one module and one line in [`KINDS`]. A source acknowledges or retires
//! its input only after the channels have synced it. A source that can read its input again commits
//! a cursor with each batch, and so delivers each event exactly once.
//!
//! Read `options.rs` first, which has the trait that every source implements, and then `seq.rs`,
//! the smallest source. `outlet` is the way into the channels, and `text` turns bytes into lines.

pub mod avro;
mod exec;
mod finished;
mod http;
mod java;
mod journald;
mod kafka;
mod netcat;
pub mod object;
mod options;
mod otlp;
pub mod outlet;
pub mod sample;
mod seq;
mod socket;
pub mod spooldir;
mod syslog;
pub mod taildir;
mod text;
mod watcher;

use crate::options::{Kind, kind};
pub use options::SourceOptions;
pub use outlet::{Outlet, Routing, RoutingOptions};
use outlet::{PendingSync, Sender};
pub use taildir::UNKNOWN_POD;
pub use text::{Compression, Decoding, Glob, UNDECODABLE, decompress};

pub const KINDS: &[Kind<dyn SourceOptions>] = &[
    kind!("spooldir", spooldir::SpooldirOptions),
    kind!("avro", avro::AvroSource),
    kind!("kafka", kafka::KafkaSource),
    kind!("taildir", taildir::TaildirOptions),
    kind!("object_store", object::ObjectSourceOptions),
    kind!("journald", journald::Journald),
    kind!("exec", exec::Exec),
    kind!("netcat", netcat::Netcat),
    kind!("syslog", syslog::Syslog),
    kind!("http", http::Http),
    kind!("otlp", otlp::Otlp),
    kind!("seq", seq::Seq),
    kind!("java", java::JavaSourceOptions),
];
