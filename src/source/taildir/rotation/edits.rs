//! Judges a file that has taken a log's name and may be that log after an edit, as by `sed -i`, by
//! trimming, or by punching a hole in its head.
//!
//! If the file has the last 16 KiB that were read, reading goes on after them. On weaker evidence
//! the file is read whole, and the lines that it may share with the log count as possible repeats.

use std::io;

use crate::source::taildir::content::last_lines::Overlap;
use crate::source::taildir::content::{Content, ZERO_RUN};
use crate::source::taildir::files::listing::FileId;
use crate::source::taildir::files::names::is_backup_name;
use crate::source::taildir::tail::{Tail, TailState};

/// An edit is expected to add no more than this to what has been read.
const ADDED_BYTES_MAX: u64 = 1 << 20;

pub enum Edit {
    /// The file is read whole, and this many of its first lines may have been sent already.
    ReadWhole { possible_repeats: u64 },
    /// The file is the edited log, and what comes before this offset has been sent.
    GoOnAt(u64),
    /// The file is the edited log, but the log's cursor may still move.
    TooEarly,
}

/// Compares the file with `earlier`, which is the latest tail that had the file's name.
pub fn judge_edit(id: FileId, content: &Content, earlier: &Tail) -> io::Result<Edit> {
    let record = &earlier.record;
    let Some(last_lines) = &record.last_lines else {
        return Ok(Edit::ReadWhole { possible_repeats: 0 });
    };
    let mut reader = content.reader();
    let has_punched_head = id == record.file
        && reader.bytes(0, ZERO_RUN.len() as u64)? == ZERO_RUN
        && record.before_cursor.len > 0
        && record.before_cursor.is_in(&mut reader)?;
    let overlap = if has_punched_head {
        Overlap { lines: record.lines, cursor: Some(earlier.position) }
    } else {
        last_lines.find_in(content, earlier.position + ADDED_BYTES_MAX)?
    };
    let is_rotated = earlier.state == TailState::Listed && !is_backup_name(&record.path);
    let Some(offset) = overlap.cursor else {
        // Generations of a log share lines such as "Done", so a few lines mean nothing there.
        let possible_repeats = if is_rotated { 0 } else { overlap.lines };
        return Ok(Edit::ReadWhole { possible_repeats });
    };
    // A job that runs again may print much the same, so a file that was rewritten in place counts
    // as edited only if it has been trimmed.
    let may_be_rerun = is_rotated
        || (id == record.file && offset >= earlier.position && !has_punched_head)
        || record.seen.is_start_of(&mut content.reader())?;
    Ok(if may_be_rerun || earlier.is_rereading() {
        Edit::ReadWhole { possible_repeats: overlap.lines }
    } else if earlier.state == TailState::Missed
        || earlier.is_due()
        || earlier.synced_position < earlier.position
    {
        Edit::TooEarly
    } else {
        Edit::GoOnAt(offset)
    })
}
