//! Matches the files that are there to the cursors.
//!
//! The order matters. A copy is compared with its original first, and the original is verified
//! after. So whenever a truncation comes, the copy is either held back as a copy or inherited.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::copies::{self, CopyFinder, Successor, family};
use super::listing::{FileId, Listed, Listing, folder_of};
use super::signature::{Content, Fit, Signature};
use super::start::StartPoint;
use super::tail::{Record, Tail, quiet};
use super::tailer::Tailer;
use crate::base::disk::Stat;
use crate::source::text::Compression;

/// A file that is the start of another is taken for a log of its own after this long unchanged.
const COPY_WAITS: Duration = Duration::from_secs(5);
/// logrotate holds the copy open while it syncs it.
const OPEN_COPY_WAITS: Duration = Duration::from_secs(120);
const FORGET_AFTER_SCANS: u32 = 3;
/// A day, at the default `poll_interval`.
const FORGET_IN_DOUBT_AFTER_SCANS: u32 = 4 * 86_400;
const UNREADABLE_ENDINGS: &[&str] = &["xz", "lzma", "lz4", "zip", "Z"];

/// The files without a cursor that are being held back, each since when it has been as it is.
#[derive(Default)]
pub struct Held(HashMap<FileId, (Stat, Duration)>);

impl Tailer {
    pub fn list(&self) -> Listing {
        let known = self.tails.values().map(|tail| folder_of(tail.record.path()).to_owned());
        Listing::take(&*self.disk, &self.options, known.collect())
    }

    pub fn scan(&mut self, listing: &Listing) {
        listing.errors.iter().for_each(|error| self.fail(error));
        let mut untracked = self.locate(listing);
        self.held.0.retain(|id, _| untracked.contains_key(id));
        let mut arrivals = self.arrivals(listing, &untracked);
        let mut undecided = self.verify_originals(&arrivals);
        undecided.extend(self.inherit(&mut untracked));
        arrivals.retain(|(id, listed)| {
            let is_compressed = Compression::of(&listed.path).is_some();
            let is_held = undecided.iter().any(|(original, only_compressed)| {
                (is_compressed || !only_compressed) && copies::may_be_copy(&listed.path, original)
            });
            self.is_settling |= is_held;
            !is_held && untracked.contains_key(id)
        });
        arrivals.sort_by_key(|(_, listed)| (listed.stat.modified_ns, &listed.path));
        for (id, listed) in &arrivals {
            if let Err(error) = self.admit(*id, listed) {
                self.fail_on(&listed.path, &error);
            }
        }
        self.set_must_reach(&arrivals);
        self.forget_lost(listing, &undecided);
        self.hold_and_release();
    }

    /// Finds the file of each cursor. Gives the files that have none.
    fn locate<'l>(&mut self, listing: &'l Listing) -> HashMap<FileId, &'l Listed> {
        let mut untracked: HashMap<_, _> = listing.files.iter().map(|(id, at)| (*id, at)).collect();
        // Of two cursors on one file, the newer is for what it holds now.
        for tail in self.tails.values_mut().rev() {
            let id = tail.record.file;
            tail.is_displaced |= listing.files.contains_key(&id) && !untracked.contains_key(&id);
            let listed = if tail.is_displaced { None } else { untracked.remove(&id) };
            tail.missed = if listed.is_some() { 0 } else { tail.missed.saturating_add(1) };
            if let Some(Listed { path, is_selected, .. }) = listed {
                tail.is_unsaved |= tail.record.path() != path;
                tail.record.path = path.into();
                tail.is_dormant =
                    !is_selected && self.options.group_of(tail.record.origin()).is_none();
            }
            let by_handle = || tail.content.as_ref()?.file.stat().ok();
            if let Some(stat) = listed.map(|listed| listed.stat).or_else(by_handle) {
                tail.observe(stat, &*self.outlet.clock);
            }
            // Half a line that was left for a live file may be the end of a rotated one.
            if tail.is_unsaved || tail.missed == 1 {
                tail.drained = None;
            }
        }
        untracked.retain(|_, listed| listed.stat.size > 0);
        untracked
    }

    /// The untracked to follow, less those that may be copies in the making.
    fn arrivals<'l>(
        &mut self,
        listing: &Listing,
        untracked: &HashMap<FileId, &'l Listed>,
    ) -> Vec<(FileId, &'l Listed)> {
        let (disk, mut copy_finder, mut arrivals) = (self.disk.clone(), None, Vec::new());
        for (&id, &listed) in untracked.iter().filter(|(_, listed)| listed.is_selected) {
            let path = &listed.path;
            if path.extension().is_some_and(|ends| UNREADABLE_ENDINGS.iter().any(|x| ends == *x)) {
                if !self.held.0.contains_key(&id) {
                    let stats = &self.outlet.stats;
                    tracing::warn!("{stats}: passing over {path:?}, which it cannot unpack");
                }
                self.unchanged_for(id, listed);
                continue;
            }
            let mut is_ready = || {
                let Some(file) = id.open(&*disk, path)? else { return Ok(false) };
                let content = Content::new(file, path);
                if content.compression.is_some() && !self.is_complete(id, listed, &content) {
                    return Ok(false);
                }
                let unchanged = self.unchanged_for(id, listed);
                let copy_finder =
                    copy_finder.get_or_insert_with(|| CopyFinder::new(&*disk, listing));
                Ok(matches!(
                    self.start_points.get(&id),
                    Some(StartPoint::End(_) | StartPoint::At(_))
                ) || unchanged >= OPEN_COPY_WAITS
                    || !copy_finder.has_original(listed, &content)?
                    || unchanged >= COPY_WAITS && content.file.has_writer() != Some(true))
            };
            match is_ready() {
                Ok(true) => arrivals.push((id, listed)),
                Ok(false) => self.is_settling = true,
                Err(error) => self.fail_on(path, &error),
            }
        }
        arrivals
    }

    /// Compression keeps the original's time, so the birth counts too.
    fn unchanged_for(&mut self, id: FileId, &Listed { stat, .. }: &Listed) -> Duration {
        let now = self.outlet.clock.elapsed();
        let seen = self.held.0.entry(id).or_insert((stat, now));
        if seen.0 != stat {
            *seen = (stat, now);
        }
        quiet(stat.modified_ns.max(stat.born_ns.unwrap_or(0)), seen.1, &*self.outlet.clock)
    }

    fn is_complete(&mut self, id: FileId, listed: &Listed, compressed: &Content) -> bool {
        let unchanged = self.unchanged_for(id, listed);
        compressed.file.has_writer().map_or(unchanged >= COPY_WAITS, |has_writer| !has_writer)
    }

    /// Looks whether a file that an arrival could be a copy of has been truncated. Gives those
    /// whose copies must wait, each with whether that goes only for compressed ones.
    fn verify_originals(&mut self, arrivals: &[(FileId, &Listed)]) -> Vec<(PathBuf, bool)> {
        let stems: HashSet<_> =
            arrivals.iter().flat_map(|(_, listed)| copies::stems_behind(&listed.path)).collect();
        let mut undecided = Vec::new();
        for tail in self.tails.values_mut().filter(|tail| !tail.is_lost()) {
            if !stems.contains(copies::stem(tail.record.path())) {
                continue;
            }
            let was_open = tail.content.is_some();
            match tail.open(&*self.disk).ok().flatten().map(|content| tail.verify(&content)) {
                // What is left of a deleted file is read from the handle first.
                Some(Ok(true)) if tail.missed > 0 => {
                    undecided.push((tail.record.path().into(), true))
                }
                Some(Ok(_)) => {}
                _ => undecided.push((tail.record.path().into(), false)),
            }
            tail.content.take_if(|_| !was_open);
        }
        undecided
    }

    /// Moves each lost cursor to its copy. Gives those for which it is too early to tell.
    fn inherit(&mut self, untracked: &mut HashMap<FileId, &Listed>) -> Vec<(PathBuf, bool)> {
        let lost = self.tails.iter().filter(|(_, tail)| tail.is_lost()).map(|(key, _)| *key);
        let (disk, mut undecided) = (self.disk.clone(), Vec::new());
        for key in lost.collect::<Vec<_>>() {
            let Some(mut tail) = self.tails.remove(&key) else { continue };
            let candidates = untracked.iter().map(|(id, listed)| (*id, *listed));
            let is_complete = |id, listed: &_, content: &_| self.is_complete(id, listed, content);
            match copies::find_successor(&*disk, &tail, candidates, is_complete) {
                Ok(Successor::Found { id, content, fit }) => {
                    if let Some(Listed { path, stat, .. }) = untracked.remove(&id) {
                        tail.move_to(
                            id,
                            path.clone(),
                            content,
                            (fit == Fit::Short).then_some(stat.size),
                        );
                        tail.observe(*stat, &*self.outlet.clock);
                    }
                }
                Ok(Successor::None) => {}
                outcome => {
                    match outcome {
                        Err(error) => self.fail_on(tail.record.path(), &error),
                        Ok(_) => self.is_settling = true,
                    }
                    undecided.push((tail.record.path().into(), false));
                }
            }
            self.tails.insert(key, tail);
        }
        undecided
    }

    fn admit(&mut self, id: FileId, Listed { path, stat, .. }: &Listed) -> io::Result<()> {
        let Some(file) = id.open(&*self.disk, path)? else { return Ok(()) };
        let content = Content::new(file, path);
        let start_point = self.start_points.get(&id).copied().unwrap_or(StartPoint::Beginning);
        let start = start_point.offset(&content, stat.size)?;
        if start > 0 {
            self.disk.sync_together(std::slice::from_ref(&content.file))?;
        }
        let Some(signature) = Signature::take(&content, start)? else { return Ok(()) };
        // An archive has no place to start in but its beginning.
        let is_skipped =
            content.compression.is_some() && !matches!(start_point, StartPoint::Beginning);
        let record = Record {
            file: id,
            origin: path.into(),
            path: path.into(),
            modified_ns: stat.modified_ns,
            start,
            lines: if start == 0 { 0 } else { self.options.lines.skip_lines },
            signature,
            spent_at: is_skipped.then_some(stat.size),
        };
        let mut tail = Tail::new(record, start);
        tail.observe(*stat, &*self.outlet.clock);
        self.start_points.remove(&id);
        self.tails.insert(self.next_key, tail);
        self.next_key += 1;
        Ok(())
    }

    /// What a file holds when a younger one of its name appears is read first.
    fn set_must_reach(&mut self, arrivals: &[(FileId, &Listed)]) {
        let families: HashSet<_> =
            arrivals.iter().map(|(_, listed)| family(&listed.path)).collect();
        for tail in self.tails.values_mut() {
            if tail.must_reach == 0
                || !self.once && families.contains(&family(tail.record.origin()))
            {
                let size = tail.stat().map_or(0, |stat| stat.size);
                tail.must_reach =
                    if Compression::of(tail.record.path()).is_some() { u64::MAX } else { size };
            }
        }
    }

    fn forget_lost(&mut self, listing: &Listing, undecided: &[(PathBuf, bool)]) {
        let is_gone = |_: &u64, tail: &mut Tail| {
            let path = tail.record.path();
            let is_doubtful = listing.doubtful.contains(folder_of(path));
            let scans = if is_doubtful { FORGET_IN_DOUBT_AFTER_SCANS } else { FORGET_AFTER_SCANS };
            let is_lost = tail.is_lost() && undecided.iter().all(|(other, _)| other != path);
            self.is_settling |= is_lost && !is_doubtful && tail.missed < scans;
            is_lost && tail.missed >= scans
        };
        for (key, tail) in self.tails.extract_if(.., is_gone) {
            let size = tail.stat().filter(|_| !tail.is_displaced && tail.record.spent_at.is_none());
            if let Some(unread @ 1..) = size.map(|stat| stat.size.saturating_sub(tail.position)) {
                let path = tail.record.path();
                self.outlet
                    .stats
                    .note_error(format!("{path:?} is gone with {unread} bytes unread"));
            }
            self.forgotten.push(key);
        }
    }

    /// An open file can still be read after it is deleted, as may happen while a channel is full.
    fn hold_and_release(&mut self) {
        let mut open = 0;
        for tail in self.tails.values_mut() {
            tail.may_stay_open = open < self.handles_max || tail.missed > 0;
            if tail.is_due() {
                // An error shows when its turn comes.
                let _ = tail.may_stay_open.then(|| tail.open(&*self.disk));
            } else if let Some(content) = &tail.content {
                let is_closed = || content.file.has_writer() == Some(false);
                if tail.quiet(&*self.outlet.clock) >= self.options.idle_timeout.0
                    || !tail.may_stay_open
                    || tail.is_rotated() && is_closed()
                {
                    tail.content = None;
                }
            }
            open += usize::from(tail.content.is_some());
        }
    }
}
