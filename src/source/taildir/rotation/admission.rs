//! Gives new tails to the untracked files that are no tail's successor.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::edits::{Edit, judge_edit};
use super::repeats::{Comparison, Verdict, judge};
use super::start::Skip;
use super::untracked::{Finding, Untracked, UntrackedFiles, longest_first};
use crate::source::taildir::content::Content;
use crate::source::taildir::content::index::SignatureFilter;
use crate::source::taildir::content::signature::{
    CONCLUSIVE_BYTES, Signature, WINDOW_BYTES, Window,
};
use crate::source::taildir::files::listing::{FileId, Listed};
use crate::source::taildir::files::names::{extends_name_of, family, folder_of, shorter_names};
use crate::source::taildir::record::Record;
use crate::source::taildir::setup::Setup;
use crate::source::taildir::tail::{Tail, Tails};
use crate::source::taildir::watermark::FileWatermark;
use crate::source::text::TextState;
use crate::telemetry::Metric;

/// The parts of a scan's state that admitting a file changes.
pub struct Admission<'a> {
    pub tails: &'a mut Tails,
    pub untracked: &'a mut UntrackedFiles,
    pub next_key: &'a mut u64,
}

/// A file is compared with at most this many of the logs in its folder, the latest first.
const NEIGHBOURS_COMPARED: usize = 16;

/// Where the tails are, including those that this scan has admitted.
#[derive(Default)]
struct Neighbours {
    paths: HashSet<PathBuf>,
    keys_by_folder: HashMap<PathBuf, Vec<u64>>,
}

impl Neighbours {
    fn add(&mut self, path: &Path, key: u64) {
        self.paths.insert(path.to_owned());
        self.keys_by_folder.entry(folder_of(path).to_owned()).or_default().push(key);
    }
}

enum Outcome {
    Admitted,
    /// The file repeats a tail's content, and waits for a verdict.
    Held,
    /// The file has moved or changed since the listing, or a file that it may be a copy of has.
    Unsure,
}

impl Admission<'_> {
    /// Gives a tail to each selected file that is a log of its own. A copy gets a tail that starts
    /// at its end, so that it is passed over from then on. Returns the total size of the files that
    /// must wait.
    pub fn admit_arrivals(
        &mut self,
        comparison: &mut Comparison,
        must_wait: impl Fn(FileId, &Untracked) -> bool,
        setup: &Setup,
    ) -> u64 {
        let mut held_bytes = 0;
        let mut order = longest_first(self.untracked);
        order.retain(|id| self.untracked[id].is_selected());
        if order.is_empty() {
            return held_bytes;
        }
        // Files are admitted longest first, but keys decide the order of reading, so they go by
        // age.
        let mut by_age = order.clone();
        by_age.sort_by_cached_key(|id| {
            (self.untracked[id].listed.stat.modified_ns, self.untracked[id].path().to_owned())
        });
        let keys: HashMap<_, _> = by_age.into_iter().zip(*self.next_key..).collect();
        *self.next_key += keys.len() as u64;

        let origins: HashSet<_> =
            self.tails.values().map(|tail| tail.record.origin.clone()).collect();
        let mut neighbours = Neighbours::default();
        self.tails.iter().for_each(|(key, tail)| neighbours.add(&tail.record.path, *key));
        let editable = self.tails.iter().filter(|(_, tail)| tail.record.last_lines.is_some());
        let latest_at: HashMap<_, _> =
            editable.map(|(key, tail)| (tail.record.origin.clone(), *key)).collect();
        let mut families = HashSet::new();
        let mut unsure = SignatureFilter::default();
        for id in order {
            let mut file = self.untracked.remove(&id).expect("it was just listed");
            let signature = file.signature().expect("only signed files are ranked").clone();
            // The next generation of a log may start with the same title or banner.
            if is_next_generation(&file, &origins) || self.is_other_log(&file, &neighbours) {
                file.repeats = None;
            }
            let outcome = if must_wait(id, &file) || unsure.may_overlap(&signature) {
                Ok(Outcome::Unsure)
            } else {
                let earlier = file.selected_path().and_then(|path| latest_at.get(path)).copied();
                self.admit(id, &mut file, keys[&id], earlier, comparison, setup)
            };
            match outcome {
                Ok(Outcome::Admitted) => {
                    neighbours.add(file.path(), keys[&id]);
                    families.extend(file.listed.selected_as.as_deref().map(family));
                    continue;
                }
                Ok(Outcome::Held) => {}
                Ok(Outcome::Unsure) => {
                    setup.is_settling.set(true);
                    unsure.insert(&signature);
                }
                Err(error) => {
                    setup.fail_on(file.path(), &error);
                    unsure.insert(&signature);
                }
            }
            held_bytes += signature.len;
            self.untracked.insert(id, file);
        }
        if families.is_empty() {
            return held_bytes;
        }
        // When a younger file of a family appears, what the older ones hold is read first.
        for tail in self.tails.values_mut() {
            if families.contains(&family(&tail.record.origin)) {
                tail.must_reach = tail.record.seen.len;
            }
        }
        held_bytes
    }

    /// Returns true if the file only shares a banner with the log that it repeats, and is neither
    /// placed nor named like a copy of that log or of another with the same banner.
    fn is_other_log(&self, file: &Untracked, neighbours: &Neighbours) -> bool {
        let (Some(original), Some(signature)) = (file.repeats, file.signature()) else {
            return false;
        };
        let may_be_copy_of = |key: &u64| {
            self.tails.get(key).is_some_and(|Tail { record, .. }| {
                file.may_be_copy_of(record)
                    && (*key == original
                        || record.seen.keys().any(|start| start == signature.last_key()))
            })
        };
        let in_folder = neighbours.keys_by_folder.get(folder_of(file.path())).into_iter().flatten();
        signature.len < CONCLUSIVE_BYTES
            && self.tails.contains_key(&original)
            && !shorter_names(file.path()).any(|name| neighbours.paths.contains(&name))
            && !in_folder.rev().take(NEIGHBOURS_COMPARED).chain([&original]).any(may_be_copy_of)
    }

    /// Gives the file a tail with this `key`. `earlier_key` is that of the latest tail that had the
    /// file's name.
    fn admit(
        &mut self,
        id: FileId,
        file: &mut Untracked,
        key: u64,
        earlier_key: Option<u64>,
        comparison: &mut Comparison,
        setup: &Setup,
    ) -> io::Result<Outcome> {
        let _busy = setup.outlet.stats.busy();
        let Some(content) = id.open(&*setup.disk, file.path())? else { return Ok(Outcome::Unsure) };
        let signature = file.signature().expect("only signed files are ranked").clone();
        let mut record = new_record(id, &file.listed, &content, setup);
        let mut possible_repeats = file.possible_repeats;
        if let Some(original) = file.repeats.and_then(|key| self.tails.get(&key)) {
            match judge(file, &content, original, setup) {
                Verdict::Settling => {
                    setup.is_settling.set(true);
                    return Ok(Outcome::Held);
                }
                Verdict::Waiting => return Ok(Outcome::Held),
                Verdict::Copy => {
                    let stats = &setup.outlet.stats;
                    let path = &original.record.origin;
                    tracing::info!("{stats}: passing over {:?}, a copy of {path:?}", file.path());
                    record.origin = path.clone();
                    record.is_copy = true;
                    record.start = signature.len;
                }
                Verdict::OwnLog if signature.len >= CONCLUSIVE_BYTES => {
                    // The log's mean length of a line gives an estimate.
                    let line_len = original.position / original.record.lines.max(1);
                    possible_repeats = signature.len / line_len.max(1);
                }
                Verdict::OwnLog => {}
            }
        }
        let earlier = earlier_key.and_then(|key| self.tails.get_mut(&key));
        if let Some(earlier) = earlier
            && !record.is_copy
            && !content.is_compressed()
        {
            match judge_edit(id, &content, earlier)? {
                Edit::ReadWhole { possible_repeats: lines } => {
                    possible_repeats = possible_repeats.max(lines);
                }
                Edit::TooEarly => return Ok(Outcome::Unsure),
                Edit::GoOnAt(offset) => {
                    let tail = skipping_tail(id, &file.listed, Skip::Sent(offset), setup)?;
                    let Some(mut tail) = tail else { return Ok(Outcome::Unsure) };
                    let stats = &setup.outlet.stats;
                    tracing::info!(
                        "{stats}: {:?} was edited; going on at byte {offset}",
                        file.path()
                    );
                    if tail.unread_bytes() >= earlier.unread_bytes() {
                        tail.record.last_lines = earlier.record.last_lines.take();
                        earlier.settle_loss();
                    }
                    tail.watermark = FileWatermark::at(file.watermark);
                    self.tails.insert(key, tail);
                    return Ok(Outcome::Admitted);
                }
            }
        }
        if content.is_compressed() || record.is_copy {
            setup.sync(&content.file)?;
            record.seen = signature.clone();
        }
        let start = record.start;
        let mut tail = Tail::new(record, start);
        tail.refresh(setup)?;
        let is_as_signed = tail.last_stat.is_some()
            && (content.is_compressed() || signature.is_start_of(&mut content.reader())?);
        let repeating = if is_as_signed {
            comparison.with_tail(key, &mut tail, self.untracked, setup)?
        } else {
            None
        };
        let is_unsure = match repeating {
            Some(others) => self.is_outgrown(file, &content, &others, setup)?,
            None => true,
        };
        if is_unsure {
            file.finding = Finding::Unexamined;
            return Ok(Outcome::Unsure);
        }
        let stats = &setup.outlet.stats;
        let len = tail.record.seen.len;
        tracing::debug!("{stats}: following {:?}, which has {len} bytes", file.path());
        if possible_repeats > 0 && !tail.record.is_copy {
            stats.add(Metric::SourcePossibleRepeats, possible_repeats);
            tracing::warn!(
                "{stats}: reading {:?} from its start, though {possible_repeats} of its lines may \
                 have been sent before",
                file.path()
            );
        }
        tail.watermark = FileWatermark::at(file.watermark);
        let replaced = self.tails.insert(key, tail);
        assert!(replaced.is_none(), "each tail gets a new key");
        Ok(Outcome::Admitted)
    }

    /// Returns true if one of the `others`, which were shorter when they were listed, now holds all
    /// of this file. That other file may be the growing original and this file its copy, which
    /// seemed longer only because the listing reached it later.
    fn is_outgrown(
        &self,
        file: &Untracked,
        content: &Content,
        others: &[FileId],
        setup: &Setup,
    ) -> io::Result<bool> {
        let signature = file.signature().expect("only signed files are ranked");
        let shorter = others.iter().filter_map(|id| Some((id, self.untracked.get(id)?)));
        for (id, other) in shorter.filter(|(_, other)| other.signature() != Some(signature)) {
            // Two busy logs with the same lines outgrow each other at every scan.
            let may_be_copy = extends_name_of(file.path(), other.path())
                || content.file.stat()? == file.listed.stat;
            if may_be_copy
                && let Some(original) = id.open(&*setup.disk, other.path())?
                && signature.is_start_of(&mut original.reader())?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gives a tail to each file that the very first start does not read from its beginning.
    /// Returns false if a file has moved or changed since the listing.
    pub fn admit_skipped(&mut self, skips: &mut HashMap<FileId, Skip>, setup: &Setup) -> bool {
        let mut has_admitted_all = true;
        let mut due: Vec<_> = skips.iter().map(|(id, skip)| (*id, *skip)).collect();
        due.retain(|(id, _)| self.untracked.contains_key(id));
        due.sort_by_key(|(id, _)| (self.untracked[id].listed.stat.modified_ns, *id));
        for (id, skip) in due {
            let listed = self.untracked.remove(&id).expect("it was just listed").listed;
            match skipping_tail(id, &listed, skip, setup) {
                Ok(Some(tail)) => {
                    skips.remove(&id);
                    self.tails.insert(*self.next_key, tail);
                    *self.next_key += 1;
                }
                Ok(None) => has_admitted_all = false,
                Err(error) => setup.fail_on(&listed.path, &error),
            }
        }
        has_admitted_all
    }
}

/// Returns true if the file is short and has the name of a live log, so that its likeness to an
/// older generation means nothing. `origins` has the names under which tails were first selected.
/// It includes `app.log.1` if that was there at the first start. Rotation puts copies under such a
/// name, so a name that extends another origin does not count as live.
fn is_next_generation(file: &Untracked, origins: &HashSet<PathBuf>) -> bool {
    let is_live_name = |path: &Path| {
        origins.contains(path) && !shorter_names(path).any(|name| origins.contains(&name))
    };
    let is_banner = |signature: &Signature| signature.len < CONCLUSIVE_BYTES;
    !file.is_compressed()
        && file.signature().is_some_and(is_banner)
        && file.selected_path().is_some_and(is_live_name)
}

fn new_record(id: FileId, listed: &Listed, content: &Content, setup: &Setup) -> Record {
    let Listed { path, selected_as, stat } = listed;
    Record {
        file: id,
        origin: selected_as.as_ref().unwrap_or(path).clone(),
        path: path.clone(),
        modified_ns: stat.modified_ns,
        began_ns: stat.born_ns.map_or(0, |born_ns| born_ns.min(stat.modified_ns)),
        followed_since_ms: setup.wall_ms(),
        start: 0,
        lines: 0,
        text: TextState::default(),
        seen: Signature::default(),
        before_cursor: Window::default(),
        last_lines: None,
        is_mid_line: false,
        was_padded: false,
        archive_size: content.is_compressed().then_some(stat.size),
        is_copy: false,
        is_dormant: false,
        loss: None,
    }
}

/// Makes a tail that starts after the skipped part of a file. Returns `None` if the file has moved
/// or changed since the listing.
fn skipping_tail(
    id: FileId,
    listed: &Listed,
    skip: Skip,
    setup: &Setup,
) -> io::Result<Option<Tail>> {
    let _busy = setup.outlet.stats.busy();
    let Some(content) = id.open(&*setup.disk, &listed.path)? else { return Ok(None) };
    let mut record = new_record(id, listed, &content, setup);
    let mut reader = content.reader();
    // An archive is passed over whole, and its head is enough to know it by.
    record.is_copy = content.is_compressed();
    record.start = if record.is_copy {
        reader.bytes(0, WINDOW_BYTES)?.len() as u64
    } else {
        skip.offset(&content, setup.options.lines.encoding)?
    };
    let Some(skipped) = Signature::take(&mut reader, record.start)? else { return Ok(None) };
    setup.sync(&content.file)?;
    record.before_cursor = skipped.last;
    record.seen = skipped;
    if record.start > 0 {
        record.lines = setup.options.lines.skip_lines;
    }
    let start = record.start;
    let mut tail = Tail::new(record, start);
    tail.refresh(setup)?;
    Ok(Some(tail))
}
