//! Takes one batch from one journal file.

use std::io;
use std::time::Duration;

use super::copies::Originals;
use super::entry::Entry;
use super::file::{DAMAGED, Id, JournalFile, is_damage};
use super::progress::{Moment, Progress};
use crate::event::{Batch, BatchBuilder, HeaderBuf};
use crate::source::outlet::Outlet;

/// How long an entry that the header of an active file counts may be absent. After that, its writer
/// is taken to have died in the middle of the entry.
const GAP_FILLED_WITHIN: Duration = Duration::from_secs(2);

pub struct Reader<'a> {
    pub file: &'a mut JournalFile,
    pub progress: &'a mut Progress,
    pub originals: &'a Originals,
    pub outlet: &'a Outlet,
    pub max_line: usize,
    /// Whether the file's first entry may be taken for the copy of another file's.
    pub may_start_with_copy: bool,
}

/// The reason why a batch has ended.
pub enum Reached {
    /// More can be read at once.
    BatchLimit,
    End,
    /// The next entry is counted in the header, and may yet be written.
    Gap,
    /// The next entry is a copy of the first entry of this file.
    CopyOf(Id),
}

impl Reader<'_> {
    /// Reads on, and moves the progress. The batch has either an event for each entry that was
    /// passed or no event at all, so that the outlet can cut it by position. After an error, the
    /// progress has not moved.
    pub fn take(mut self) -> io::Result<(Batch, Reached)> {
        let end = self.file.header.entries.min(self.progress.record.seen);
        let first = self.progress.next;
        let mut next = first;
        let mut last_read = self.progress.record.last_read;
        let mut out = BatchBuilder::default();
        let mut entry = Entry::default();
        let mut bytes = 0;
        let mut is_run_of_copies = None;
        let batch_bytes = self.outlet.batch_bytes();
        self.file.forget_fields();
        let reached = loop {
            if next >= end {
                break Reached::End;
            } else if bytes >= batch_bytes {
                break Reached::BatchLimit;
            }
            let offset = match self.file.locate(next) {
                Ok(offset @ 1..) => offset,
                Err(error) if !is_damage(&error) => return Err(error),
                _ if next > first => break Reached::BatchLimit,
                _ => return Ok((Batch::default(), self.pass_over_damage(end)?)),
            };
            let fingerprint = self.file.read(offset, self.max_line, &mut entry)?;
            if let Some(original) =
                fingerprint.and_then(|entry| self.originals.starting_with(&entry))
                && (next > 0 || self.may_start_with_copy)
            {
                break Reached::CopyOf(original);
            }
            let moment = fingerprint.map(|entry| Moment::of(&entry, last_read));
            let is_copy = moment.is_some_and(|moment| self.originals.have_given(moment));
            if *is_run_of_copies.get_or_insert(is_copy) != is_copy {
                break Reached::BatchLimit;
            }
            bytes += if is_copy { entry.bytes_held() + 1 } else { entry.push_to(&mut out) };
            last_read = moment.or(last_read);
            next += 1;
        };
        self.progress.next = next;
        self.progress.record.last_read = last_read;
        self.progress.gap_since = None;
        Ok((out.finish(HeaderBuf::default()), reached))
    }

    /// Counts the entries from the cursor on that cannot be found, and moves past them.
    fn pass_over_damage(&mut self, end: u64) -> io::Result<Reached> {
        let first = self.progress.next;
        let mut next = first;
        let mut cause = "its list of entries has a gap".to_owned();
        while next < end {
            match self.file.locate(next) {
                Ok(0) => next += 1,
                Ok(_) => break,
                Err(error) if is_damage(&error) => {
                    cause = error.to_string();
                    next = end;
                }
                Err(error) => return Err(error),
            }
        }
        let now = self.outlet.clock.elapsed();
        let gap_since = *self.progress.gap_since.get_or_insert(now);
        if next == first || (!self.file.header.is_archived && now < gap_since + GAP_FILLED_WITHIN) {
            return Ok(Reached::Gap);
        }
        let lost = next - first;
        let path = &self.progress.record.path;
        let stats = &self.outlet.stats;
        stats.reject(DAMAGED, lost);
        stats.note_error(format!("{lost} entries of {path:?} cannot be found: {cause}"));
        self.progress.next = next;
        self.progress.gap_since = None;
        Ok(Reached::BatchLimit)
    }
}
