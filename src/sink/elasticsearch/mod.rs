//! `elasticsearch`: stores each event as a document in Elasticsearch or OpenSearch, by the bulk API.
//!
//! The driver of streaming sinks may offer an event again, after a crash or a lost reply. But an
//! event has the same id and the same index at every try, and is sent as a `create`, which the server
//! refuses for an id that it has. So each event is stored once, as long as the name of its index
//! leads to the same index. A data stream or an alias that rolls over between two tries does not.
//!
//! Read `client.rs` first. `documents.rs` writes the request, and `outcome.rs` reads each item of
//! the reply.

mod client;
mod documents;
mod index_name;
mod options;
mod outcome;

pub use options::ElasticsearchOptions;
