//! Finds the tail, among those that need a successor, whose content an untracked file holds.
//!
//! There are three ways to fit, which [`Fit`] lists from the best to the worst. The less content
//! there is to go by, the more a fit must be backed by names and times.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::PathBuf;

use super::untracked::{Untracked, UntrackedFiles};
use crate::source::taildir::content::Content;
use crate::source::taildir::content::index::SignatureIndex;
use crate::source::taildir::content::signature::{CONCLUSIVE_BYTES, Signature, WINDOW_BYTES};
use crate::source::taildir::files::listing::FileId;
use crate::source::taildir::files::names::{extends_name_of, folder_of, has_stem_of};
use crate::source::taildir::setup::Setup;
use crate::source::taildir::tail::{RERUN_BYTES_MAX, Tail, TailState, Tails};

/// Where content cannot tell tails or files apart, at most this many of them are considered.
const TIES_CONSIDERED: usize = 16;

/// The tails that need a successor, indexed for one scan.
pub struct SuccessorSearch {
    /// The tails by signature. Each key comes with its path, so that among equal signatures the
    /// nearest name is quick to find.
    by_content: SignatureIndex<(PathBuf, u64)>,
    /// The lost tails under each key of their signatures, each as the time at which it last grew
    /// and its own key. This finds the tails of which a file is only the start.
    by_start: HashMap<u64, BTreeSet<(i64, u64)>>,
    by_origin: HashMap<PathBuf, u64>,
    keys: BTreeSet<u64>,
    /// The latest untracked files that could be live logs, under each key of their signatures.
    new_logs: HashMap<u64, Vec<NewLog>>,
}

struct NewLog {
    id: FileId,
    path: PathBuf,
    is_at_an_origin: bool,
}

pub enum Match {
    /// The file holds the content of the tail with this key.
    Fits(u64, Fit),
    None,
    /// The file starts with this many lines of a log that has just gone, which is too little to
    /// take the file for that log.
    Resembles {
        lines: u64,
    },
    /// The file is changing, or a better one may be waiting, so the next scan must decide.
    TooEarly,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// The file has all that was seen, and perhaps more.
    Whole,
    /// The file is a copy that was made before the last bytes that were seen.
    Short,
    /// The file has the log's name and all that was read, but other bytes after the cursor.
    Rewritten,
}

/// Returns true if the tail should move to another file. An unlisted file that is still being
/// written has more than any copy of it, so its tail stays.
pub fn seeks_successor(tail: &Tail) -> bool {
    let is_written = |handle: &Content| handle.file.has_writer() == Some(true);
    tail.is_lost()
        || (tail.state == TailState::Unlisted && !tail.handle.as_ref().is_some_and(is_written))
}

impl SuccessorSearch {
    pub fn new(tails: &Tails, files: &UntrackedFiles) -> Self {
        let mut search = Self {
            by_content: SignatureIndex::new(),
            by_start: HashMap::new(),
            by_origin: HashMap::new(),
            keys: BTreeSet::new(),
            new_logs: HashMap::new(),
        };
        for (&key, tail) in tails.iter().filter(|(_, tail)| seeks_successor(tail)) {
            let record = &tail.record;
            search.keys.insert(key);
            search.by_origin.insert(record.origin.clone(), key);
            search.by_content.insert(&record.seen, (record.path.clone(), key));
            // An unlisted tail is first read to its end through its handle.
            if !tail.is_lost() {
                continue;
            }
            for start in record.seen.keys() {
                search.by_start.entry(start).or_default().insert((record.modified_ns, key));
            }
        }
        if !search.is_empty() {
            search.note_new_logs(files);
        }
        search
    }

    fn note_new_logs(&mut self, files: &UntrackedFiles) {
        let plain = files.iter().filter(|(_, file)| file.is_selected() && !file.is_compressed());
        let mut plain: Vec<_> = plain.collect();
        plain.sort_by_key(|(_, file)| Reverse(file.listed.stat.modified_ns));
        for (&id, file) in plain {
            let is_at_an_origin = self.is_at_an_origin(file);
            for key in file.signature().into_iter().flat_map(Signature::keys) {
                let alike = self.new_logs.entry(key).or_default();
                if alike.len() < TIES_CONSIDERED {
                    alike.push(NewLog { id, path: file.path().to_owned(), is_at_an_origin });
                }
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// Returns true if the file has the name under which one of these tails was first selected.
    pub fn is_at_an_origin(&self, file: &Untracked) -> bool {
        file.selected_path().is_some_and(|path| self.by_origin.contains_key(path))
    }

    /// Takes a tail out of the search. Call this before the tail moves, which changes its record.
    pub fn remove(&mut self, key: u64, tail: &Tail) {
        self.keys.remove(&key);
        self.by_content.remove(&tail.record.seen, &(tail.record.path.clone(), key));
    }

    /// Finds the tail that fits the file best.
    pub fn find(
        &self,
        id: FileId,
        file: &Untracked,
        content: &Content,
        tails: &Tails,
        setup: &Setup,
    ) -> io::Result<Match> {
        let signature = file.signature().expect("only signed files are offered");
        let short = self.short_fit(file, signature, content, tails)?;
        let rival = short.map(|key| &tails[&key]);
        if let Some(key) = self.whole_fit(id, file, signature, content, rival, tails)? {
            let record = &tails[&key].record;
            let is_weak = record.seen.len < CONCLUSIVE_BYTES
                && !file.is_at(&record.origin)
                && (signature.len > record.seen.len || file.is_being_written(content, setup));
            let is_running_job =
                file.looks_like_another_job(record) && content.file.has_writer() == Some(true);
            return Ok(
                if is_running_job || (is_weak && self.repeats_new_log(id, signature, setup)?) {
                    Match::None
                } else {
                    Match::Fits(key, Fit::Whole)
                },
            );
        }
        // A file that has changed since the listing may be a copy that was not finished then.
        let starts_like_a_lost_tail = self.by_start.contains_key(&signature.last_key());
        if starts_like_a_lost_tail && content.file.stat()? != file.listed.stat {
            return Ok(Match::TooEarly);
        }
        Ok(match short {
            Some(_) if file.is_being_written(content, setup) => Match::TooEarly,
            Some(key) => Match::Fits(key, Fit::Short),
            None => match self.rewritten_fit(file, content, tails)? {
                Some(key) => Match::Fits(key, Fit::Rewritten),
                None => self.resemblance(file, signature, content, tails)?,
            },
        })
    }

    /// Finds a log that has just gone, and of which the file may be a copy although it does not
    /// fit. Like logs in other folders are common, so there the file must have a copy's time.
    fn resemblance(
        &self,
        file: &Untracked,
        signature: &Signature,
        content: &Content,
        tails: &Tails,
    ) -> io::Result<Match> {
        let slots = self.by_content.starts_of(signature, content)?;
        let alike = slots.into_iter().flat_map(|slot| nearest(self.by_content.items(slot), file));
        let original = alike.map(|key| &tails[&key]).find(|tail| {
            let is_in_folder = folder_of(file.path()) == folder_of(&tail.record.path);
            (!tail.is_lost() || tail.is_loss_unreported())
                && (is_in_folder
                    || file.has_copied_time()
                    || tail.record.seen.len >= CONCLUSIVE_BYTES)
        });
        // A copy that was made before the log's last lines has only the log's start.
        let longer = self.by_start.get(&signature.last_key()).into_iter().flatten().rev();
        let longer = longer.take(TIES_CONSIDERED).map(|(_, key)| &tails[key]).find(|tail| {
            let is_in_folder = folder_of(file.path()) == folder_of(&tail.record.path);
            ((tail.is_truncated() && is_in_folder) || signature.checked_len() >= CONCLUSIVE_BYTES)
                && tail.is_loss_unreported()
                && signature.len < tail.record.seen.len
                && !self.is_at_an_origin(file)
        });
        let original = original.or(longer);
        Ok(original.map_or(Match::None, |tail| Match::Resembles { lines: tail.record.lines }))
    }

    /// Returns true if the file with signature `own` is a copy of a live log that has no tail yet.
    fn repeats_new_log(&self, id: FileId, own: &Signature, setup: &Setup) -> io::Result<bool> {
        let alike = self.new_logs.get(&own.last_key()).into_iter().flatten();
        for log in alike.filter(|log| log.id != id) {
            if let Some(content) = log.id.open(&*setup.disk, &log.path)?
                && (log.is_at_an_origin || content.file.has_writer() == Some(true))
                && own.is_start_of(&mut content.reader())?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Finds a tail of which the file holds all that was seen.
    ///
    /// A tail of which only a banner was seen fits many files. So if the file is also a short copy
    /// of a `rival`, the longer match wins. A tail whose loss is already reported yields to any
    /// other.
    fn whole_fit(
        &self,
        id: FileId,
        file: &Untracked,
        signature: &Signature,
        content: &Content,
        rival: Option<&Tail>,
        tails: &Tails,
    ) -> io::Result<Option<u64>> {
        let len_to_beat = rival.map_or(0, |rival| {
            let read = Some(rival.record.before_cursor.end).filter(|end| *end <= signature.len);
            signature.checked_len().max(read.unwrap_or(0))
        });
        let has_other_owner =
            rival.is_some_and(Tail::is_loss_unreported) || original_of(file, tails).is_some();
        let is_outranked = |tail: &Tail| {
            // A tail that was lost before the rival was first seen does not yield to it, unless the
            // file is an archive or has a copied time, which suggest a copy of the rival.
            let is_before_rival = |rival: &Tail| {
                let since_ms = rival.record.followed_since_ms;
                !file.is_compressed()
                    && !file.has_copied_time()
                    && tail.record.loss.is_some_and(|loss| loss.at_ms <= since_ms)
            };
            has_other_owner
                && !rival.is_some_and(is_before_rival)
                && (tail.is_lost() && !tail.is_loss_unreported())
                && tail.record.seen.len < signature.len
        };
        let slots = self.by_content.starts_of(signature, content)?;
        for slot in slots.into_iter().filter(|(_, last)| last.end >= len_to_beat) {
            let chosen = nearest(self.by_content.items(slot), file).find(|key| {
                let tail = &tails[key];
                // An archive with exactly this tail's length and name is its successor, even if it
                // also repeats a live log. In a log of heartbeats, all generations start alike.
                let is_exact_archive = file.is_compressed()
                    && signature.len == tail.record.seen.len
                    && is_named_after(file, tail);
                may_hold_all_of(id, file, signature, tail)
                    && !is_outranked(tail)
                    && (is_exact_archive || !belongs_to_another(file, tail, tails))
            });
            if chosen.is_some() {
                return Ok(chosen);
            }
        }
        Ok(None)
    }

    /// Finds a lost tail of which the file holds only the start.
    ///
    /// Only checkpoints can vouch for such a file, and generations can start alike. So unless the
    /// checkpoints are conclusive, the file must have the log's stem and be older than the log's
    /// last bytes.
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
            let is_older = file.is_from_before(tail.record.began_ns);
            (is_conclusive || (is_copied && !is_older && is_named_after(file, tail)))
                && (file.is_compressed() || file.has_copied_time() || is_in_time(file, tail))
                && !is_known_to_differ
                && !belongs_to_another(file, tail, tails)
        });
        // A file that was compared with the log before the log was lost needs no other evidence.
        let proven = file.repeats.filter(|key| tails.get(key).is_some_and(Tail::is_lost));
        for key in proven.into_iter().chain(likely).filter(|key| self.keys.contains(key)) {
            let record = &tails[&key].record;
            let is_shorter = signature.len < record.seen.len && !file.is_at(&record.origin);
            let ends_before_cursor = signature.len < record.before_cursor.end;
            if is_shorter
                && (is_conclusive || file.may_be_copy_of(record))
                && !file.looks_like_another_job(record)
                && (ends_before_cursor || record.before_cursor.is_in(&mut content.reader())?)
            {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }

    /// Finds a lost tail whose log has been rewritten after the cursor. A program may take back the
    /// end of its log, and an editor saves the log as a new file.
    fn rewritten_fit(
        &self,
        file: &Untracked,
        content: &Content,
        tails: &Tails,
    ) -> io::Result<Option<u64>> {
        let key = file.selected_path().and_then(|path| self.by_origin.get(path));
        let Some(&key) = key.filter(|key| self.keys.contains(key)) else { return Ok(None) };
        let tail = &tails[&key];
        let mut reader = content.reader();
        let holds_what_was_read = tail.is_loss_unreported()
            && !tail.is_rereading()
            && !tail.record.is_copy
            && !content.is_compressed()
            && tail.record.before_cursor.len >= WINDOW_BYTES
            && tail.record.seen.has_head_of(&mut reader)?
            && tail.record.before_cursor.is_in(&mut reader)?
            && !tail.record.seen.last.is_in(&mut reader)?;
        Ok(holds_what_was_read.then_some(key))
    }
}

/// Returns the keys of the tails whose paths sort nearest to the file's. Rotation lengthens a name,
/// so the original's sorts just before its copy's.
fn nearest(equals: &BTreeSet<(PathBuf, u64)>, file: &Untracked) -> impl Iterator<Item = u64> {
    let own = (file.path().to_owned(), u64::MAX);
    let before = equals.range(..&own).rev().take(TIES_CONSIDERED);
    before.chain(equals.range(&own..).take(TIES_CONSIDERED)).map(|(_, key)| *key)
}

fn is_named_after(file: &Untracked, tail: &Tail) -> bool {
    has_stem_of(file.path(), &tail.record.path) || has_stem_of(file.path(), &tail.record.origin)
}

/// Returns the tail that the file repeats, if that tail still has a file of its own.
fn original_of<'t>(file: &Untracked, tails: &'t Tails) -> Option<&'t Tail> {
    file.repeats.and_then(|key| tails.get(&key)).filter(|tail| !seeks_successor(tail))
}

/// Returns true if the file repeats a log that is still there, and so is no successor of `tail`.
/// Returns false all the same if the file is named after `tail` and not after that log.
fn belongs_to_another(file: &Untracked, tail: &Tail, tails: &Tails) -> bool {
    original_of(file, tails)
        .is_some_and(|original| is_named_after(file, original) || !is_named_after(file, tail))
}

/// Returns true if the file may have been made while the tail's own file was there, as a copy is.
fn is_in_time(file: &Untracked, tail: &Tail) -> bool {
    tail.is_loss_unreported()
        || tail.record.loss.is_none_or(|loss| file.made_ns() / 1_000_000 <= loss.at_ms)
}

/// Decides whether a file that starts with all that was seen of the tail is its successor. If
/// little was seen, the file may be another log with the same first lines.
fn may_hold_all_of(id: FileId, file: &Untracked, signature: &Signature, tail: &Tail) -> bool {
    let record = &tail.record;
    if (record.is_copy || file.looks_like_another_job(record)) && signature.len != record.seen.len {
        return false;
    }
    let is_conclusive = record.seen.len >= CONCLUSIVE_BYTES;
    let is_in_time = is_in_time(file, tail);
    if file.is_compressed() {
        let is_likely = is_in_time || is_named_after(file, tail);
        return is_conclusive || (is_likely && file.may_be_copy_of(record));
    }
    if !file.is_at(&record.origin) {
        return is_in_time && (is_conclusive || file.may_be_copy_of(record));
    }
    // The file has the log's own name. It may be the log, as an editor has saved it or a mirror
    // has renewed it, or it may be the output of a job that has run again.
    let has_grown = signature.len > record.seen.len;
    let is_same_log = if id == record.file {
        (has_grown && is_conclusive) || record.seen.len >= RERUN_BYTES_MAX
    } else {
        let is_unchanged = !has_grown && file.listed.stat.modified_ns == record.modified_ns;
        is_conclusive
            || (is_unchanged && file.has_copied_time())
            || (has_grown && (record.seen.len >= WINDOW_BYTES || file.has_copied_time()))
    };
    is_in_time && is_same_log
}
