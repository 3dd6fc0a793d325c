//! Moves each tail whose file is truncated or gone to the untracked file that has its content.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::PathBuf;

use super::content::Content;
use super::index::{SignatureFilter, SignatureIndex};
use super::listing::FileId;
use super::names::{extends_name_of, folder_of, has_stem_of};
use super::repeats::Comparison;
use super::setup::Setup;
use super::signature::{CONCLUSIVE_BYTES, Signature, WINDOW_BYTES};
use super::tail::{State, Tail, Tails};
use super::untracked::{Untracked, UntrackedFiles, longest_first};
use crate::base::disk::absent_is_none;

/// Of tails that content cannot tell apart, so many are considered for one file.
const TIES_CONSIDERED: usize = 16;

/// The tails that a successor could take over.
struct Seekers {
    /// Each with its path, so that of equal ones the nearest name is quick to find.
    by_content: SignatureIndex<(PathBuf, u64)>,
    /// Under each key of its signature, with the time at which it last grew.
    by_start: HashMap<u64, BTreeSet<(i64, u64)>>,
    by_origin: HashMap<PathBuf, u64>,
    /// The untracked file that each origin now leads to, with its own path.
    newcomers: HashMap<PathBuf, (FileId, PathBuf)>,
    keys: BTreeSet<u64>,
}

/// What came of offering a file to the seekers.
enum Offer {
    /// By the tail with this key.
    Taken(u64),
    Declined,
    TooEarly,
}

enum Fit {
    /// The file has all that was seen, and perhaps more.
    Whole,
    /// A copy that was made before the last bytes that were seen.
    Short,
    /// The file itself, or one in its place, with other bytes after the cursor.
    Rewritten,
}

/// An unlisted file that is still being written has more than any copy of it.
pub fn seeks_successor(tail: &Tail) -> bool {
    let is_written = |handle: &Content| handle.file.has_writer() == Some(true);
    tail.is_lost()
        || (tail.state == State::Unlisted && !tail.handle.as_ref().is_some_and(is_written))
}

/// Takes the successors out of `files`. Gives those that may be one and must wait, such as those
/// that may repeat an `unsure` tail.
pub fn find_successors(
    tails: &mut Tails,
    files: &mut UntrackedFiles,
    comparison: &mut Comparison,
    unsure: &mut SignatureFilter,
    setup: &Setup,
) -> BTreeSet<FileId> {
    let (mut order, mut undecided) = (longest_first(files), BTreeSet::new());
    if order.is_empty() {
        return undecided;
    }
    let mut seekers = Seekers::new(tails, files);
    // A new generation that starts like the old one must not take the place of its copy.
    order.sort_by_key(|id| {
        files[id].selected_path().is_some_and(|path| seekers.by_origin.contains_key(path))
    });
    for id in order {
        if seekers.keys.is_empty() {
            break;
        }
        if files[&id].signature().is_some_and(|signature| unsure.may_overlap(signature)) {
            undecided.insert(id);
            continue;
        }
        match seekers.take_over(id, &files[&id], tails, setup) {
            Ok(Offer::Taken(key)) => {
                files.remove(&id);
                // The file is now an original too, and its copies are no other tail's successors.
                let tail = tails.get_mut(&key).expect("a seeker is a tail");
                if tail.is_lost()
                    || !matches!(comparison.with_tail(key, tail, files, setup), Ok(Some(_)))
                {
                    unsure.insert(&tail.record.seen);
                }
            }
            Ok(Offer::Declined) => {}
            Ok(Offer::TooEarly) => drop(undecided.insert(id)),
            Err(error) => {
                setup.fail_on(files[&id].path(), &error);
                undecided.insert(id);
            }
        }
    }
    undecided
}

impl Seekers {
    fn new(tails: &Tails, files: &UntrackedFiles) -> Self {
        let (by_start, by_origin, newcomers, keys) = Default::default();
        let by_content = SignatureIndex::new();
        let mut seekers = Self { by_content, by_start, by_origin, newcomers, keys };
        for (&key, tail) in tails.iter().filter(|(_, tail)| seeks_successor(tail)) {
            let record = &tail.record;
            seekers.keys.insert(key);
            seekers.by_origin.insert(record.origin.clone(), key);
            seekers.by_content.insert(&record.seen, (record.path.clone(), key));
            // An unlisted tail is first read to its end through its handle.
            for start in record.seen.keys().filter(|_| tail.is_lost()) {
                seekers.by_start.entry(start).or_default().insert((record.modified_ns, key));
            }
        }
        for (id, file) in files {
            if let Some(origin) =
                file.selected_path().filter(|it| seekers.by_origin.contains_key(*it))
            {
                seekers.newcomers.insert(origin.to_owned(), (*id, file.path().to_owned()));
            }
        }
        seekers
    }

    fn take_over(
        &mut self,
        id: FileId,
        file: &Untracked,
        tails: &mut Tails,
        setup: &Setup,
    ) -> io::Result<Offer> {
        let _busy = setup.outlet.stats.busy();
        let signature = file.signature().expect("only signed files are offered");
        let Some(content) = id.open(&*setup.disk, file.path())? else { return Ok(Offer::TooEarly) };
        let short = self.short_fit(file, signature, &content, tails)?;
        // A tail of which only a banner was seen fits many files. The longer match counts.
        let len_to_beat = short.map_or(0, |_| signature.checked_len());
        let whole = self.whole_fit(file, signature, &content, len_to_beat, tails)?;
        if let Some(tail) = whole.map(|key| &tails[&key])
            && (signature.len > tail.record.seen.len || file.is_being_written(&content, setup))
            && self.repeats_newcomer(id, signature, tail, setup)?
        {
            return Ok(Offer::Declined);
        }
        let starts_like_a_lost_tail = self.by_start.contains_key(&signature.last_key());
        let (key, fit) = if let Some(key) = whole {
            (key, Fit::Whole)
        } else if starts_like_a_lost_tail && content.file.stat()? != file.listed.stat {
            // It may be a copy that was finished after the listing.
            return Ok(Offer::TooEarly);
        } else if let Some(key) = short {
            if file.is_being_written(&content, setup) {
                return Ok(Offer::TooEarly);
            }
            (key, Fit::Short)
        } else if let Some(key) = self.rewritten_fit(file, &content, tails)? {
            (key, Fit::Rewritten)
        } else {
            return Ok(Offer::Declined);
        };
        self.keys.remove(&key);
        let tail = tails.get_mut(&key).expect("a seeker is a tail");
        self.by_content.remove(&tail.record.seen, &(tail.record.path.clone(), key));
        move_tail(tail, id, file, content, fit, setup)?;
        Ok(Offer::Taken(key))
    }

    /// The file is a copy of the generation after this tail's, which starts like it.
    fn repeats_newcomer(
        &self,
        id: FileId,
        signature: &Signature,
        tail: &Tail,
        setup: &Setup,
    ) -> io::Result<bool> {
        let newcomer = self.newcomers.get(&tail.record.origin).filter(|(other, _)| *other != id);
        let Some((newcomer, path)) = newcomer else { return Ok(false) };
        let Some(content) = newcomer.open(&*setup.disk, path)? else { return Ok(false) };
        signature.is_start_of(&mut content.reader())
    }

    fn whole_fit(
        &self,
        file: &Untracked,
        signature: &Signature,
        content: &Content,
        len_to_beat: u64,
        tails: &Tails,
    ) -> io::Result<Option<u64>> {
        let slots = self.by_content.starts_of(signature, content)?;
        for slot in slots.into_iter().filter(|(_, last)| last.end >= len_to_beat) {
            let equals = self.by_content.items(slot);
            // Rotation lengthens a name, so the original's sorts just before its copy's.
            let own = (file.path().to_owned(), u64::MAX);
            let before = equals.range(..&own).rev().take(TIES_CONSIDERED);
            let mut nearest = before.chain(equals.range(&own..).take(TIES_CONSIDERED));
            let chosen = nearest.find(|(_, key)| {
                let tail = &tails[key];
                // One generation can be the start of another, as in a log of heartbeats.
                let is_exact_archive = file.is_compressed()
                    && signature.len == tail.record.seen.len
                    && is_named_after(file, tail);
                may_hold_all_of(file, signature, tail)
                    && (is_exact_archive || !belongs_to_another(file, tail, tails))
            });
            if let Some((_, key)) = chosen {
                return Ok(Some(*key));
            }
        }
        Ok(None)
    }

    /// Only checkpoints can vouch for such a file, and generations can start alike. So unless they
    /// are conclusive, it must have the log's stem and be older than the log's last bytes.
    fn short_fit(
        &self,
        file: &Untracked,
        signature: &Signature,
        content: &Content,
        tails: &Tails,
    ) -> io::Result<Option<u64>> {
        let is_conclusive = signature.checked_len() >= CONCLUSIVE_BYTES;
        let made_ns = if is_conclusive { i64::MIN } else { file.made_ns() };
        let alike = self.by_start.get(&signature.last_key()).into_iter();
        let alike = alike.flat_map(|alike| alike.range((made_ns, 0)..)).take(TIES_CONSIDERED);
        let likely = alike.map(|(_, key)| *key).filter(|key| {
            let tail = &tails[key];
            let is_copied = tail.is_truncated()
                || file.is_compressed()
                || extends_name_of(file.path(), &tail.record.path);
            let is_known_to_differ = file.repeats.is_none() && file.signed_in <= tail.compared_in;
            let is_older = file.listed.stat.born_ns.is_some_and(|ns| ns < tail.record.began_ns);
            (is_conclusive || (is_copied && !is_older && is_named_after(file, tail)))
                && !is_known_to_differ
                && !belongs_to_another(file, tail, tails)
        });
        // One that was compared with the log itself needs no other evidence.
        let proven = file.repeats.filter(|key| tails.get(key).is_some_and(Tail::is_lost));
        for key in proven.into_iter().chain(likely).filter(|key| self.keys.contains(key)) {
            let record = &tails[&key].record;
            let is_shorter = signature.len < record.seen.len && !file.is_at(&record.origin);
            let ends_before_cursor = signature.len < record.before_cursor.end;
            if is_shorter
                && (ends_before_cursor || record.before_cursor.is_in(&mut content.reader())?)
            {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }

    /// A program may take back the end of its log, and an editor saves it as a new file.
    fn rewritten_fit(
        &self,
        file: &Untracked,
        content: &Content,
        tails: &Tails,
    ) -> io::Result<Option<u64>> {
        let key = file.selected_path().and_then(|path| self.by_origin.get(path));
        let Some(&key) = key.filter(|key| self.keys.contains(key)) else { return Ok(None) };
        let (tail, mut reader) = (&tails[&key], content.reader());
        let holds_what_was_read = tail.is_loss_unreported()
            && tail.stops.is_empty()
            && !tail.record.is_copy
            && !content.is_compressed()
            && tail.record.before_cursor.len >= WINDOW_BYTES
            && tail.record.seen.has_head_of(&mut reader)?
            && tail.record.before_cursor.is_in(&mut reader)?;
        Ok(holds_what_was_read.then_some(key))
    }
}

fn is_named_after(file: &Untracked, tail: &Tail) -> bool {
    has_stem_of(file.path(), &tail.record.path) || has_stem_of(file.path(), &tail.record.origin)
}

/// The file repeats a log that is still there, so it is that log's copy, unless names say otherwise.
fn belongs_to_another(file: &Untracked, seeker: &Tail, tails: &Tails) -> bool {
    let original = file.repeats.and_then(|key| tails.get(&key)).filter(|it| !seeks_successor(it));
    original.is_some_and(|original| is_named_after(file, original) || !is_named_after(file, seeker))
}

/// The file starts with all that was seen of the tail. If that is little, it may be another log
/// with the same first lines.
fn may_hold_all_of(file: &Untracked, signature: &Signature, tail: &Tail) -> bool {
    let record = &tail.record;
    if record.is_copy && signature.len != record.seen.len {
        return false;
    }
    if file.is_compressed() {
        return true;
    }
    // A plain copy is made while its original is still there.
    let is_in_time = tail.is_loss_unreported()
        || record.loss.is_none_or(|loss| file.made_ns() / 1_000_000 <= loss.at_ms);
    // As `job-2.log` is beside `job-1.log`.
    let is_named_as_sibling =
        file.path().extension() == record.origin.extension() && !is_named_after(file, tail);
    let is_rotated_copy =
        !file.is_at(&record.origin) && (tail.is_truncated() || !is_named_as_sibling);
    is_in_time && (is_rotated_copy || record.seen.len >= WINDOW_BYTES)
}

fn move_tail(
    tail: &mut Tail,
    id: FileId,
    file: &Untracked,
    content: Content,
    fit: Fit,
    setup: &Setup,
) -> io::Result<()> {
    // A power cut must neither take the successor away nor bring the original back.
    setup.sync(&content.file)?;
    for folder in BTreeSet::from([folder_of(&tail.record.path), folder_of(file.path())]) {
        absent_is_none(setup.disk.sync_folder(folder))?;
    }
    let signature = file.signature().expect("only signed files are offered");
    let is_reported = tail.is_lost() && !tail.is_loss_unreported();
    match fit {
        Fit::Whole if !content.is_compressed() => {}
        Fit::Whole => tail.record.seen = signature.clone(),
        Fit::Short => {
            if !is_reported {
                let cause = "was rotated to a copy that ends early,";
                tail.report_loss_from(tail.position.max(signature.len), cause, setup);
            }
            tail.record.seen = signature.clone();
            tail.record.is_copy = true;
        }
        Fit::Rewritten => {
            tail.report_loss_from(tail.position, "was rewritten", setup);
            let read = Signature::take(&mut content.reader(), tail.position)?;
            tail.record.seen = read.ok_or(io::ErrorKind::UnexpectedEof)?;
        }
    }
    let (stats, read, seen) = (&setup.outlet.stats, tail.position, tail.record.seen.len);
    tracing::debug!(read, seen, "{stats}: {:?} goes on in {:?}", tail.record.path, file.path());
    (tail.record.file, tail.record.path) = (id, file.path().to_owned());
    tail.record.archive_size = content.is_compressed().then_some(file.listed.stat.size);
    (tail.handle, tail.passed, tail.is_unsaved) = (None, None, true);
    tail.has_other_name = !file.is_at(&tail.record.origin);
    tail.find_again();
    tail.look(setup)
}
