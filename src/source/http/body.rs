//! The events in a request's body.

use super::charset::to_utf8;
use super::json;
use super::options::Format;
use super::refused::{Refused, too_many_events};
use crate::event::Batch;
use crate::source::text::{Encoding, LineRules, LineSplitter};

/// Quick, and never too low.
pub fn events_at_most(raw: &[u8], format: Format) -> usize {
    let marks = match format {
        Format::Lines => memchr::memchr_iter(b'\n', raw).count(),
        Format::Json | Format::JsonRecords => memchr::memchr2_iter(b'{', b'[', raw).count(),
    };
    marks + 1
}

pub fn events(
    raw: Vec<u8>,
    content_type: &str,
    format: Format,
    events_max: usize,
) -> Result<Batch, Refused> {
    let text = to_utf8(raw, content_type)?;
    let batch = match format {
        Format::Json => json::flume_events(&text)?,
        Format::JsonRecords => json::records(&text)?,
        Format::Lines => {
            let (max_line, encoding) = (usize::MAX, Encoding::Binary);
            let rules = LineRules { max_line, encoding, ..LineRules::default() };
            LineSplitter::split_whole(rules, &text).batch
        }
    };
    if batch.events as usize > events_max { Err(too_many_events(events_max)) } else { Ok(batch) }
}
