//! Avro's binary encoding, as far as Flume's event needs it: a map of headers, then a body.

pub mod datum;
mod event;

pub use event::{RawEvent, put_event};
