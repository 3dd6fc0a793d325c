//! Notes which file and lines a batch was read from, for the record of a rejected event.

use std::ops::RangeInclusive;
use std::path::Path;

use crate::event::{Batch, Fact};

/// Call once the batch has its common headers.
pub fn note_origin(batch: &mut Batch, file: &Path, lines: Option<RangeInclusive<u64>>) {
    if batch.events == 0 {
        return;
    }
    batch.common.set_fact(Fact::File, &file.to_string_lossy());
    if let Some(lines) = lines {
        batch.common.set_fact(Fact::Lines, &format!("{} {}", lines.start(), lines.end()));
    }
}
