//! Sources take events in and hand them to their channels through an [`Outlet`].

mod avro;
mod exec;
mod http;
mod kafka;
mod netcat;
mod outlet;
mod seq;
mod socket;
pub mod spooldir;
mod syslog;
mod taildir;
mod text;

use crate::options::{Kind, kind};
use crate::part::{Context, Runner};
pub use outlet::{Outlet, Receipt, Routing, SelectorOptions, Sender};

pub const KINDS: &[Kind<dyn SourceOptions>] = &[
    kind!("spooldir", spooldir::Spooldir),
    kind!("avro", avro::AvroSource),
    kind!("kafka", kafka::KafkaSource),
    kind!("taildir", taildir::Taildir),
    kind!("exec", exec::Exec),
    kind!("netcat", netcat::Netcat),
    kind!("syslog", syslog::Syslog),
    kind!("http", http::Http),
    kind!("seq", seq::Seq),
];

pub trait SourceOptions: Send + Sync {
    /// Where the events come from, in a few words.
    fn describe(&self) -> String;

    /// Takes what the source cannot run without, such as a port. An error stops the start.
    fn open(&self, context: Context, outlet: Outlet) -> anyhow::Result<Runner>;

    /// An input that two sources must not share, or each would take part of it.
    fn exclusive_input(&self) -> Option<String> {
        None
    }
}
