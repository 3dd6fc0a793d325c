//! The source's main loop. It lists the files, reads what is new in each, oldest file first, and
//! lists them again.

use std::collections::{BTreeSet, VecDeque};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::copies::Originals;
use super::file::{Header, Id, JournalFile};
use super::listing::Listing;
use super::options::{Journald, Start};
use super::progress::{Files, KEY, Moment, Progress, Record};
use super::reader::{Reached, Reader};
use super::removal::{note_vanished, report_gaps, report_loss};
use crate::channel::Cursor;
use crate::event::Batch;
use crate::source::outlet::{Outlet, Rereadable, Step, WriteQueue};
use crate::source::text::note_origin;

const READING: &str = "reading the journal";
/// How long a file must be missing to count as lost. A file that is being renamed can be missing
/// from one listing.
const LOST_AFTER: Duration = Duration::from_secs(2);
/// How long the cursor of a missing file is kept, in case its disk comes back.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(86_400);

pub struct Follower {
    options: Journald,
    outlet: Arc<Outlet>,
    is_once: bool,
    /// The position of the cursor under the bare `KEY`, which the very first start writes. If that
    /// start could not skip every file, the position is its time in microseconds, and else zero.
    first_start: Option<u64>,
    files: Files,
    listing: Listing,
    /// The files that had unread entries when they were listed. Only the first is open.
    unread: VecDeque<(Id, PathBuf)>,
    open: Option<JournalFile>,
    round: Option<Round>,
    has_listed: bool,
    /// Whether this round has come to an entry that may yet be written.
    is_waiting_at_gap: bool,
    caught_up_at_ms: Option<i64>,
}

/// The start of the listing whose files are being read.
#[derive(Clone, Copy)]
struct Round {
    wall_ms: i64,
    elapsed: Duration,
}

impl Follower {
    pub fn new(options: Journald, outlet: Arc<Outlet>, is_once: bool) -> Self {
        let resume = |key: Vec<u8>| {
            Some((key[KEY.len()..].try_into().ok()?, Progress::resume(outlet.resume(&key)?)))
        };
        let files = outlet.keys(KEY).into_iter().filter_map(resume).collect();
        let first_start = outlet.resume(KEY).map(|stored| stored.furthest.position);
        Self {
            options,
            outlet,
            is_once,
            first_start,
            files,
            listing: Listing::default(),
            unread: VecDeque::new(),
            open: None,
            round: None,
            has_listed: false,
            is_waiting_at_gap: false,
            caught_up_at_ms: None,
        }
    }

    fn list(&mut self, queue: &mut WriteQueue) -> io::Result<()> {
        let clock = &self.outlet.clock;
        let round = Round { wall_ms: clock.wall_ms(), elapsed: clock.elapsed() };
        self.round = Some(round);
        self.listing.renew(&self.options.dirs.0);
        let mut changed = BTreeSet::new();
        if self.listing.is_whole() && !self.has_listed {
            report_gaps(&self.files, &self.listing, &self.outlet.stats);
        }
        self.has_listed = true;
        if self.listing.trouble.is_none() {
            changed.extend(note_vanished(&mut self.files, &self.listing));
        }
        for progress in self.files.values_mut() {
            progress.missing_since.get_or_insert(round.elapsed);
        }
        for (path, header) in self.files_in_order() {
            if let Err(error) = self.prepare(&path, &header, &mut changed) {
                self.note_failure(&path, &error);
                continue;
            }
            let progress = self.files.get_mut(&header.id).expect("the file has been prepared");
            let is_unread = progress.next < header.entries;
            // The first file's record is saved with its batch.
            if progress.note_listed(&path, &header) && !(is_unread && self.unread.is_empty()) {
                changed.insert(header.id);
            }
            if is_unread {
                self.unread.push_back((header.id, path));
            }
        }
        let mut changes: Vec<_> =
            changed.iter().map(|id| self.files[id].change(id)).collect::<io::Result<_>>()?;
        if self.first_start.is_none() {
            let has_more_to_skip = self.options.start == Start::End && !self.listing.is_whole();
            let position = if has_more_to_skip { round.wall_ms as u64 * 1000 } else { 0 };
            self.first_start = Some(position);
            changes.push((KEY.to_vec(), Some(Cursor::at(position))));
        }
        if !changes.is_empty() {
            queue.push(Batch::default(), changes);
        }
        Ok(())
    }

    /// Returns the listed files, oldest first, except that an original goes before its copy.
    fn files_in_order(&self) -> Vec<(PathBuf, Header)> {
        let listed = self.listing.files.iter().map(|(path, (_, header))| (path.clone(), *header));
        let mut listed: Vec<_> = listed.collect();
        listed.sort_by_cached_key(|(path, header)| {
            let known = self.files.get(&header.id);
            let is_original = known.is_some_and(|progress| progress.record.copied_to.is_some());
            let is_in_run = path.iter().any(|part| part == "run");
            (!is_original, header.first_micros, !is_in_run, path.clone())
        });
        listed
    }

    /// Gives a listed file its progress if it has none, past what `start = "end"` skips.
    fn prepare(
        &mut self,
        path: &Path,
        header: &Header,
        changed: &mut BTreeSet<Id>,
    ) -> io::Result<()> {
        let open = || JournalFile::open_with_id(path, header.id);
        if !self.files.contains_key(&header.id) {
            let skipped = match self.first_start {
                None if self.options.start == Start::End => header.entries,
                None | Some(0) => 0,
                Some(micros) => open()?.entries_held_at(micros)?,
            };
            let record = Record { skipped, ..Record::default() };
            self.files.insert(header.id, Progress { next: skipped, record, ..Progress::default() });
            changed.insert(header.id);
        }
        let progress = self.files.get_mut(&header.id).expect("the file is known");
        // The copies of skipped entries are skipped too, so the last of those entries is noted.
        if progress.record.last_read.is_none()
            && progress.next > 0
            && let Ok(last) = open().and_then(|mut file| file.fingerprint(progress.next - 1))
        {
            progress.record.last_read = Some(Moment { ties: u64::MAX, ..Moment::of(&last, None) });
            changed.insert(header.id);
        }
        Ok(())
    }

    fn note_failure(&mut self, path: &Path, error: &io::Error) {
        if error.kind() == ErrorKind::NotFound {
            self.listing.has_raced = true;
        } else {
            self.listing.trouble.get_or_insert(format!("cannot read {path:?}: {error}"));
        }
    }

    /// Reports the unread entries of files that are gone, and in the end forgets those files. This
    /// follows the reading, which shows whether journald has only moved the entries.
    fn settle_missing(&mut self, round: Round, queue: &mut WriteQueue) -> io::Result<()> {
        let is_missing_for = |progress: &Progress, long| {
            progress.missing_since.is_some_and(|since| round.elapsed - since >= long)
        };
        let lost_after = if self.is_once { Duration::ZERO } else { LOST_AFTER };
        let mut changes = Vec::new();
        for (id, progress) in &mut self.files {
            if !is_missing_for(progress, lost_after) {
                continue;
            }
            if report_loss(progress, &self.outlet.stats) {
                changes.push(progress.change(id)?);
            }
        }
        let forgotten =
            self.files.extract_if(.., |_, progress| is_missing_for(progress, FORGOTTEN_AFTER));
        changes.extend(forgotten.map(|(id, _)| ([KEY, &id].concat(), None)));
        if !changes.is_empty() {
            queue.push(Batch::default(), changes);
        }
        Ok(())
    }

    /// Takes a batch from the file, and puts the file back into `unread` if it has more.
    fn read(&mut self, id: Id, path: &Path, queue: &mut WriteQueue) -> io::Result<()> {
        let mut file = match self.open.take() {
            Some(file) => file,
            None => JournalFile::open_with_id(path, id)?,
        };
        let folder = self.files[&id].record.folder().to_owned();
        let originals = Originals::for_folder(&folder, &self.files);
        // Of two files with the same first entry, the first to be read is the original.
        let twin = file.header.first.and_then(|first| originals.starting_with(&first));
        let is_twin_waiting = twin.is_some_and(|twin| {
            self.files[&twin].next == 0 && self.unread.iter().any(|(unread, _)| *unread == twin)
        });
        let progress = self.files.get_mut(&id).expect("an unread file is known");
        let first = progress.next;
        let reader = Reader {
            file: &mut file,
            progress,
            originals: &originals,
            outlet: &self.outlet,
            max_line: self.options.max_line.0 as usize,
            may_start_with_copy: !is_twin_waiting,
        };
        let (mut batch, reached) = reader.take()?;
        if progress.next > first {
            let changes = vec![progress.change(&id)?];
            if batch.events == 0 {
                queue.push(batch, changes);
            } else {
                note_origin(&mut batch, path, None);
                queue.push_cuttable(batch, changes, move |entry| entry.saturating_sub(first));
            }
        }
        match reached {
            Reached::End => {}
            Reached::Gap => self.is_waiting_at_gap = true,
            Reached::BatchLimit => {
                self.open = Some(file);
                self.unread.push_front((id, path.to_owned()));
            }
            Reached::CopyOf(original_id) => {
                let original = self.files.get_mut(&original_id).expect("an original is known");
                original.record.copied_to = Some(folder);
                queue.push(Batch::default(), vec![original.change(&original_id)?]);
                // What the original still has is read there first, and then passed over here.
                self.unread.push_front((id, path.to_owned()));
                if let Some(index) = self.unread.iter().position(|(id, _)| *id == original_id) {
                    self.unread.make_contiguous()[..=index].rotate_right(1);
                }
            }
        }
        Ok(())
    }

    fn end_round(&mut self, round: Round, queue: &mut WriteQueue) -> io::Result<Step> {
        if self.listing.is_whole() {
            self.settle_missing(round, queue)?;
        }
        if self.listing.files.is_empty() {
            let folder_names = self.options.folder_names();
            self.listing
                .trouble
                .get_or_insert(format!("no journal file is in {folder_names}; set `dirs`"));
        }
        match &self.listing.trouble {
            Some(trouble) => self.outlet.stats.fail(READING, trouble),
            None => self.outlet.stats.recover(READING),
        }
        let is_pending = std::mem::take(&mut self.is_waiting_at_gap) || self.listing.has_raced;
        if self.listing.trouble.is_none() && !is_pending {
            self.caught_up_at_ms = Some(round.wall_ms);
        }
        if self.is_once && !is_pending {
            Ok(Step::Finished)
        } else {
            Ok(Step::Idle(self.options.poll_interval.0))
        }
    }
}

impl Rereadable for Follower {
    fn step(&mut self, queue: &mut WriteQueue) -> io::Result<Step> {
        if !queue.is_written() {
            return Ok(Step::Blocked);
        }
        let Some((id, path)) = self.unread.pop_front() else {
            return match self.round.take() {
                Some(round) => self.end_round(round, queue),
                None => self.list(queue).map(|()| Step::Worked),
            };
        };
        match self.read(id, &path, queue) {
            Ok(()) => {}
            // The file has been rotated or removed since it was listed.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.unread.clear();
                self.listing.files.clear();
                self.round = None;
            }
            Err(error) => self.note_failure(&path, &error),
        }
        Ok(Step::Worked)
    }

    fn caught_up_at_ms(&self) -> Option<i64> {
        self.caught_up_at_ms
    }
}
