//! Matches the files that are on disk to the tails, and so follows each log through rotation.
//!
//! [`FollowedFiles::scan`] has the steps in order. It finds each tail's own file, signs the other
//! files (`untracked.rs`), notes which of those only repeat a tail (`repeats.rs`), moves lost tails
//! to their successors (`succession.rs`), and gives new tails to the files that are left
//! (`admission.rs`, `edits.rs`). Then it puts away the tails that are gone (`gone.rs`), and opens
//! and closes files (`handles.rs`).
//!
//! A file becomes a new log, and a loss is reported, only after a scan that could examine every
//! file. Whatever is in doubt waits for the next scan.

mod admission;
mod downtime;
mod edits;
mod gone;
mod handles;
mod repeats;
mod search;
pub mod start;
mod succession;
mod untracked;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::content::index::SignatureFilter;

use super::files::listing::{FileId, Listed, Listing};
use super::files::names::{folder_of, shorter_names};
use super::setup::Setup;
use super::tail::{LossCause, Tail, TailState, Tails};
use super::watermark::ScanTime;
use crate::base::descriptors::FollowerShare;
use crate::telemetry::Metric;
use admission::Admission;
use downtime::Downtime;
use gone::GoneLogs;
use handles::hold_and_release;
use repeats::{Comparison, UnsureTails};
use search::seeks_successor;
use start::Skip;
use succession::find_successors;
use untracked::{Finding, Untracked, UntrackedFiles};

/// How long a successor may take to turn up before a loss is reported.
const SUCCESSOR_WITHIN: Duration = Duration::from_secs(1);
/// The same limit while some file or folder cannot be read, since it may be or hold the successor.
const SUCCESSOR_AMID_ERRORS_WITHIN: Duration = Duration::from_secs(10);

/// Everything that the source knows about the files in its folders.
pub struct FollowedFiles {
    pub tails: Tails,
    gone: GoneLogs,
    untracked: UntrackedFiles,
    /// The part of each file that the very first start skips, until the file has its tail.
    pub skips: HashMap<FileId, Skip>,
    /// The keys whose cursors the channels must drop.
    pub forgotten: Vec<u64>,
    /// The total size of the selected files that wait for a decision.
    pub held_bytes: u64,
    /// The last scan that could examine every file. A file that turns up later is newer than it.
    last_complete_scan: ScanTime,
    downtime: Downtime,
    descriptors: FollowerShare,
    next_key: u64,
}

impl FollowedFiles {
    pub fn new(setup: &Setup) -> Self {
        Self {
            tails: Tails::new(),
            gone: GoneLogs::default(),
            untracked: UntrackedFiles::new(),
            skips: HashMap::new(),
            forgotten: Vec::new(),
            held_bytes: 0,
            last_complete_scan: ScanTime::default(),
            downtime: Downtime::default(),
            descriptors: FollowerShare::claim(),
            // Keys follow the clock, so that a key which one channel has forgotten is not used
            // again while another channel still has it.
            next_key: (setup.wall_ms() as u64) << 16,
        }
    }

    /// Adds a tail that an earlier run has left.
    pub fn resume(&mut self, key: u64, tail: Tail, setup: &Setup) {
        self.next_key = self.next_key.max(key + 1);
        if !self.gone.adopt(key, &tail, setup) {
            self.downtime.note_resumed(&tail.record);
            self.tails.insert(key, tail);
        }
    }

    /// Adds a tail of another source. Sources may use the same keys, so it may get a new one.
    /// If this source has the same tail from an earlier time, the one that is further counts.
    pub fn take_over(&mut self, mut key: u64, tail: Tail, setup: &Setup) {
        let known = self.tails.get(&key);
        if let Some(known) = known.filter(|known| known.record.file == tail.record.file) {
            if known.position >= tail.position {
                return;
            }
        } else if known.is_some() || setup.outlet.resume(&key.to_be_bytes()).is_some() {
            key = self.next_key;
        }
        self.next_key = self.next_key.max(key + 1);
        self.tails.insert(key, tail);
    }

    /// Advances the watermark of each tail, and returns the least watermark of any file.
    pub fn watermark(&mut self) -> ScanTime {
        let mut least = self.last_complete_scan;
        for tail in self.tails.values_mut().filter(|tail| tail.holds_watermark()) {
            // A tail that has moved to a short copy can never reach the length that its watermark
            // waits for, so a tail with nothing unread counts as having reached it.
            if tail.unread_bytes() == 0 && !tail.is_rereading() {
                tail.watermark.pass_over_rest();
            }
            tail.watermark.advance(tail.position);
            least = least.min(tail.watermark.reached);
        }
        let waiting = self.untracked.values().filter(|file| file.may_hold_lines());
        waiting.map(|file| file.watermark).fold(least, ScanTime::min)
    }

    pub fn list(&self, setup: &Setup) -> Listing {
        let present =
            self.tails.values().filter(|tail| !tail.is_lost() || tail.is_loss_unreported());
        let known: BTreeSet<_> = present.map(|tail| folder_of(&tail.record.path)).collect();
        Listing::take(&*setup.disk, &setup.options, known.into_iter().map(Path::to_owned).collect())
    }

    /// Brings the tails up to date with a listing that began at `listed_at`.
    pub fn scan(&mut self, listing: &Listing, listed_at: Duration, setup: &Setup) {
        listing.errors.iter().for_each(|error| setup.fail(error));
        for id in listing.files.keys() {
            self.gone.recall_file(*id, &mut self.tails, setup);
        }
        let tracked = self.locate(listing, setup);
        let mut sought = SignatureFilter::default();
        for tail in self.tails.values() {
            if tail.is_loss_unreported() || (!tail.is_lost() && seeks_successor(tail)) {
                sought.insert(&tail.record.seen);
            }
        }
        self.update_untracked(listing, &tracked, !sought.is_empty(), setup);
        let has_skipped_all = self.admit_skipped(setup);
        let is_complete = self.examine(&sought, setup) && !listing.has_raced && has_skipped_all;
        self.recall_originals(setup);

        // A file that resembles a tail which cannot be checked right now must wait.
        let mut unsure = UnsureTails::new(setup.scan.get().number);
        for tail in self.tails.values().filter(|tail| tail.state == TailState::Missed) {
            unsure.insert(tail);
        }
        // A file that starts like a waiting file waits too, so that both get their cursors in one
        // write. After a crash between two writes, the shorter could pass for a copy of the longer.
        let mut waiting = SignatureFilter::default();
        for file in self.untracked.values().filter(|file| unsure.may_concern(file)) {
            file.signature().into_iter().for_each(|signature| waiting.insert(signature));
        }
        let mut comparison = Comparison::new(&self.untracked);
        comparison.with_tails(&mut self.tails, &mut self.untracked, &mut unsure, setup);
        let undecided = find_successors(
            &mut self.tails,
            &mut self.untracked,
            &mut comparison,
            &mut unsure,
            is_complete,
            setup,
        );
        let must_wait = |id: FileId, file: &Untracked| {
            !is_complete
                || undecided.contains(&id)
                || unsure.may_concern(file)
                || file.signature().is_some_and(|signature| waiting.may_overlap(signature))
        };
        self.held_bytes = self.admission().admit_arrivals(&mut comparison, must_wait, setup);

        let is_unfinished = |file: &Untracked| matches!(file.finding, Finding::Unfinished);
        if is_complete && undecided.is_empty() && !self.untracked.values().any(is_unfinished) {
            self.report_losses(listed_at, setup);
        }
        if !is_complete || !undecided.is_empty() {
            setup.is_settling.set(true);
        }
        if !setup.has_failed.get() {
            self.note_scan(is_complete, setup.scan.get());
        }
        if !setup.is_settling.get() {
            self.downtime.report_unread_generations(listing, &self.tails, setup);
        }
        self.forgotten.extend(self.gone.tidy(&mut self.tails, listing, setup));
        hold_and_release(&mut self.tails, self.descriptors.files_max(), setup);
    }

    /// Tells the watermark of each file that this scan could check what the file holds.
    fn note_scan(&mut self, is_complete: bool, scan: ScanTime) {
        if is_complete {
            self.last_complete_scan = scan;
        }
        for tail in self.tails.values_mut().filter(|tail| tail.last_stat.is_some()) {
            if tail.state == TailState::Listed || tail.handle.is_some() {
                tail.watermark.note_length(scan, tail.record.seen.len);
            }
        }
        for file in self.untracked.values_mut().filter(|file| !file.may_hold_lines()) {
            file.watermark = scan;
        }
    }

    /// Brings back the gone logs of which an untracked file may be a copy or the next generation.
    fn recall_originals(&mut self, setup: &Setup) {
        for file in self.untracked.values() {
            let Some(signature) = file.signature() else { continue };
            self.gone.recall_content(file.path(), signature, &mut self.tails, setup);
            self.gone.recall_name(file.path(), &mut self.tails, setup);
        }
    }

    /// Finds each tail's file, and refreshes the tails whose files have changed. Returns the files
    /// that have a tail.
    fn locate(&mut self, listing: &Listing, setup: &Setup) -> HashSet<FileId> {
        let mut tracked = HashSet::new();
        // The newest tail goes first, since of two tails on one file it has the present content.
        for tail in self.tails.values_mut().rev().filter(|tail| !tail.is_truncated()) {
            if tail.retry_at.take_if(|at| *at <= setup.now()).is_some() {
                tail.is_drained = false;
            }
            let id = tail.record.file;
            let must_refresh = match listing.files.get(&id) {
                Some(_) if tracked.contains(&id) => {
                    tail.lose(LossCause::Truncated, setup);
                    false
                }
                Some(listed) => {
                    tail.find_again();
                    note_name(tail, listed, setup);
                    !tail.record.is_dormant && tail.may_have_changed(&listed.stat)
                }
                None if listing.unreadable.contains(folder_of(&tail.record.path)) => false,
                None => {
                    note_missing(tail, setup);
                    tail.handle.is_some()
                }
            };
            if must_refresh && let Err(error) = tail.refresh(setup) {
                setup.fail_on(&tail.record.path, &error);
            }
            if !tail.is_lost() {
                tracked.insert(id);
            }
        }
        tracked
    }

    /// Renews the set of untracked files. A file that the config does not select is included only
    /// if `is_searching` says that some tail needs a successor.
    fn update_untracked(
        &mut self,
        listing: &Listing,
        tracked: &HashSet<FileId>,
        is_searching: bool,
        setup: &Setup,
    ) {
        let mut earlier = std::mem::take(&mut self.untracked);
        let now = setup.now();
        let mut followed_since = HashMap::new();
        let has_links = !listing.links.is_empty();
        if has_links {
            let origins: HashSet<_> = self.tails.values().map(|tail| &tail.record.origin).collect();
            let unknown = listing.links.values().filter(|link| !origins.contains(link));
            for link in unknown.collect::<Vec<_>>() {
                self.gone.recall_name(link, &mut self.tails, setup);
            }
            for Tail { record, .. } in self.tails.values() {
                followed_since.entry(&record.origin).or_insert(record.followed_since_ms);
            }
        }
        for (id, listed) in &listing.files {
            if tracked.contains(id) || listed.stat.size == 0 {
                continue;
            }
            // No glob can name the rotated generations of a link's target. So the generations that
            // were written while the link was followed count as selected through the link.
            let link = || {
                let link = shorter_names(&listed.path).find_map(|name| listing.links.get(&name))?;
                let modified_ms = listed.stat.modified_ns / 1_000_000;
                (modified_ms >= *followed_since.get(link)?).then(|| link.clone())
            };
            let selected_as = match &listed.selected_as {
                None if has_links => link(),
                selected_as => selected_as.clone(),
            };
            if selected_as.is_none() && !is_searching {
                continue;
            }
            let is_generation_of_link = selected_as != listed.selected_as;
            let listed = Listed { selected_as, ..listed.clone() };
            let mut file = earlier
                .remove(id)
                .unwrap_or_else(|| Untracked::new(listed.clone(), now, self.last_complete_scan));
            file.update(listed, now);
            file.is_generation_of_link = is_generation_of_link;
            file.repeats.take_if(|key| !self.tails.contains_key(key));
            self.untracked.insert(*id, file);
        }
        for (id, file) in earlier.iter().filter(|(_, file)| file.is_selected()) {
            if let Some(original) = file.repeats.and_then(|key| self.tails.get(&key))
                && file.looks_like_another_job(&original.record)
                && !listing.files.contains_key(id)
            {
                let stats = &setup.outlet.stats;
                let bytes = file.listed.stat.size;
                stats.add(Metric::SourceLostBytes, bytes);
                stats.note_error(format!(
                    "{:?} is gone with {bytes} bytes unread, which were the same as in {:?}",
                    file.path(),
                    original.record.path
                ));
            }
        }
    }

    /// Signs the untracked files. Returns false if one has moved or shrunk since the listing. That
    /// file may be the original or the successor of another, so neither a new log nor a loss is
    /// certain yet.
    fn examine(&mut self, sought: &SignatureFilter, setup: &Setup) -> bool {
        let mut is_complete = true;
        for (id, file) in &mut self.untracked {
            match file.examine(*id, sought, setup) {
                Ok(true) if file.is_selected() && matches!(file.finding, Finding::Unfinished) => {
                    setup.is_settling.set(true);
                }
                Ok(is_as_listed) => is_complete &= is_as_listed,
                Err(error) if file.is_selected() => setup.fail_on(file.path(), &error),
                Err(_) => {}
            }
        }
        is_complete
    }

    /// Gives a tail to each file that the very first start does not read from its beginning.
    pub fn skip_files(&mut self, listing: &Listing, setup: &Setup) {
        let is_searching = false;
        self.update_untracked(listing, &HashSet::new(), is_searching, setup);
        self.admit_skipped(setup);
    }

    /// Returns false if a file has moved or changed since the listing.
    fn admit_skipped(&mut self, setup: &Setup) -> bool {
        let mut skips = std::mem::take(&mut self.skips);
        let has_admitted_all = self.admission().admit_skipped(&mut skips, setup);
        self.skips = skips;
        has_admitted_all
    }

    fn admission(&mut self) -> Admission<'_> {
        let Self { tails, untracked, next_key, .. } = self;
        Admission { tails, untracked, next_key }
    }

    /// Reports the unread bytes of each tail that was lost well before this listing, which has
    /// shown no successor.
    fn report_losses(&mut self, listed_at: Duration, setup: &Setup) {
        let successor_within =
            if setup.has_failed.get() { SUCCESSOR_AMID_ERRORS_WITHIN } else { SUCCESSOR_WITHIN };
        for tail in self.tails.values_mut().filter(|tail| tail.is_loss_unreported()) {
            if !matches!(tail.state, TailState::Lost { since } if since + successor_within <= listed_at)
            {
                setup.is_settling.set(true);
                continue;
            }
            let cause = if tail.is_truncated() { "was truncated" } else { "is gone" };
            tail.report_loss_from(tail.position, cause, setup);
            tail.settle_loss();
        }
    }

    /// Returns the key of the tail at each path.
    pub fn by_path(&self) -> HashMap<PathBuf, u64> {
        let listed = self.tails.iter().filter(|(_, tail)| tail.state == TailState::Listed);
        listed.map(|(key, tail)| (tail.record.path.clone(), *key)).collect()
    }
}

/// Records the name under which the tail's file is listed.
fn note_name(tail: &mut Tail, listed: &Listed, setup: &Setup) {
    let has_other_name = listed.selected_as.as_ref() != Some(&tail.record.origin);
    if tail.record.path != listed.path || tail.has_other_name != has_other_name {
        tail.is_unsaved |= tail.record.path != listed.path;
        tail.record.path = listed.path.clone();
        tail.has_other_name = has_other_name;
        if tail.is_short_generation(tail.position) {
            tail.record.last_lines = None;
        }
        // Half a line that was held back in a live file may be the last line of a rotated one.
        tail.is_drained = false;
    }
    let is_dormant =
        listed.selected_as.is_none() && setup.options.pattern_of(&tail.record.origin).is_none();
    tail.is_unsaved |= tail.record.is_dormant != is_dormant;
    tail.record.is_dormant = is_dormant;
}

/// Moves on the state of a tail whose file is not listed.
fn note_missing(tail: &mut Tail, setup: &Setup) {
    match tail.state {
        TailState::Listed => {
            tail.state = TailState::Missed;
            setup.is_settling.set(true);
        }
        TailState::Missed if tail.handle.is_some() => {
            tail.state = TailState::Unlisted;
            tail.is_drained = false;
        }
        TailState::Missed => tail.lose(LossCause::FileGone, setup),
        TailState::Unlisted | TailState::Lost { .. } => {}
    }
}
