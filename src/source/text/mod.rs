//! The one path from bytes to events: decompress, cut into lines, decode each line, and join some.
//!
//! Lines are cut before they are decoded, so a cursor counts the input's own bytes, and a line that
//! cannot be decoded spoils no other.
//!
//! Read `lines.rs` first. Its splitter passes a chunk through as it is when it can, and otherwise
//! hands the chunk to `line_by_line.rs`, to `container` for a container runtime's log, or to
//! `json` for a text that is cut into JSON's elements instead of lines.

mod compression;
mod container;
mod csv;
mod encoding;
mod glob;
mod json;
mod line_by_line;
mod line_ends;
mod lines;
mod long_line;
mod multiline;
mod output;
mod receive;
mod rules;
mod state;
mod w3c;

use std::ops::RangeInclusive;
use std::path::Path;

use crate::base::file_name;
use crate::event::{Batch, BatchBuilder, Event, Fact, HeaderBuf, Layout};
pub use compression::{ByteStream, Compression, decompress, is_bad_content};
pub use container::add_container_headers;
pub use encoding::{BOM_BYTES_MAX, Decoding, Encoding, OnUndecodable, UNDECODABLE};
pub use glob::Glob;
pub use line_ends::Cut;
pub use lines::{Junction, LinePosition, LineSplitter, Lines};
pub use long_line::SkippedLine;
pub use receive::{compact, receive};
pub use rules::{LineRules, MAX_LINE, Refusal, TextOptions, check_max_line};
pub use state::TextState;

/// Notes which file and lines a batch was read from, for the record of a rejected event. Call this
/// once the batch has its common headers. `lines` is `None` unless the file's lines are counted
/// from its start.
pub fn note_origin(batch: &mut Batch, file: &Path, lines: Option<RangeInclusive<u64>>) {
    if batch.events == 0 {
        return;
    }
    batch.common.set_fact(Fact::File, &file_name::exact(file));
    match lines {
        None => forget_lines(batch),
        // The splitter has looked at each line, and knows which of them start an event.
        Some(_) if batch.common.view().fact(Fact::Lines).is_some() => {}
        Some(lines) => {
            batch.common.set_fact(Fact::Lines, &format!("{} {}", lines.start(), lines.end()));
        }
    }
}

/// Removes the line numbers of a batch and of its rejected events.
fn forget_lines(batch: &mut Batch) {
    batch.common.set_fact(Fact::Lines, "");
    if batch.layout == Layout::Lines || batch.iter().all(|event| event.rejected.is_none()) {
        return;
    }
    let mut events = BatchBuilder::with_capacity(batch.data.len());
    for event in batch.iter() {
        let mut notes = HeaderBuf::from(event.notes);
        notes.remove(Fact::Lines.name());
        events.push(Event { notes: notes.view(), ..event });
    }
    *batch = events.finish(batch.common.clone());
}
