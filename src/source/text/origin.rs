//! Notes which file and lines a batch was read from, for the record of a rejected event.

use std::ops::RangeInclusive;
use std::path::Path;

use crate::event::{Batch, Fact};

/// Call once the batch has its common headers. `lines` were read for it, if they are counted from
/// the file's start.
pub fn note_origin(batch: &mut Batch, file: &Path, lines: Option<RangeInclusive<u64>>) {
    if batch.events == 0 {
        return;
    }
    batch.common.set_fact(Fact::File, &file.to_string_lossy());
    match lines {
        None => batch.common.set_fact(Fact::Lines, ""),
        // The splitter has looked at each line, and knows which of them start an event.
        Some(_) if batch.common.view().fact(Fact::Lines).is_some() => {}
        Some(lines) => {
            batch.common.set_fact(Fact::Lines, &format!("{} {}", lines.start(), lines.end()));
        }
    }
}
