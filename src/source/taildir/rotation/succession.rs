//! Moves each tail whose file is truncated or gone to the untracked file that has its content.

use std::collections::BTreeSet;
use std::io;

use super::repeats::{Comparison, UnsureTails};
use super::search::{Fit, Match, SuccessorSearch};
use super::untracked::{Untracked, UntrackedFiles, longest_first};
use crate::base::disk::absent_is_none;
use crate::source::taildir::content::Content;

use crate::source::taildir::content::signature::Signature;
use crate::source::taildir::files::listing::FileId;
use crate::source::taildir::files::names::folder_of;
use crate::source::taildir::setup::Setup;
use crate::source::taildir::tail::{Tail, Tails};

/// Moves tails to their successors, and takes those files out of `files`. Returns the files that
/// may be successors but must wait, such as those that may repeat an `unsure` tail. `is_complete`
/// says that every file could be examined.
pub fn find_successors(
    tails: &mut Tails,
    files: &mut UntrackedFiles,
    comparison: &mut Comparison,
    unsure: &mut UnsureTails,
    is_complete: bool,
    setup: &Setup,
) -> BTreeSet<FileId> {
    let mut order = longest_first(files);
    let mut undecided = BTreeSet::new();
    if order.is_empty() {
        return undecided;
    }
    let mut search = SuccessorSearch::new(tails, files);
    // A new generation that starts like the old one must not take the place of its copy.
    order.sort_by_key(|id| search.is_at_an_origin(&files[id]));
    for id in order {
        if search.is_empty() {
            break;
        }
        let file = &files[&id];
        if unsure.may_concern(file) {
            undecided.insert(id);
            continue;
        }
        let is_last_resort = is_complete && undecided.is_empty();
        match offer(id, file, &mut search, tails, is_last_resort, setup) {
            Ok(Match::Fits(key, _)) => {
                files.remove(&id);
                // The successor is now an original too, so its own copies cannot succeed another
                // tail.
                let tail = tails.get_mut(&key).expect("the search finds only known tails");
                let is_compared = !tail.is_lost()
                    && matches!(comparison.with_tail(key, tail, files, setup), Ok(Some(_)));
                if !is_compared {
                    unsure.insert(tail);
                }
            }
            Ok(Match::None) => {}
            Ok(Match::Resembles { lines }) => {
                files.entry(id).and_modify(|file| file.possible_repeats = lines);
            }
            Ok(Match::TooEarly) => {
                undecided.insert(id);
            }
            Err(error) => {
                setup.fail_on(file.path(), &error);
                undecided.insert(id);
            }
        }
    }
    undecided
}

/// Offers a file to the tails, and moves the tail that fits to it. A fit that gives up unread bytes
/// is accepted only as a last resort, when no better file can be waiting.
fn offer(
    id: FileId,
    file: &Untracked,
    search: &mut SuccessorSearch,
    tails: &mut Tails,
    is_last_resort: bool,
    setup: &Setup,
) -> io::Result<Match> {
    let _busy = setup.outlet.stats.busy();
    let Some(content) = id.open(&*setup.disk, file.path())? else { return Ok(Match::TooEarly) };
    let found = search.find(id, file, &content, tails, setup)?;
    if let Match::Fits(key, fit) = found {
        if fit != Fit::Whole && !is_last_resort {
            return Ok(Match::TooEarly);
        }
        let tail = tails.get_mut(&key).expect("the search finds only known tails");
        search.remove(key, tail);
        move_tail(tail, id, file, content, fit, setup)?;
    }
    Ok(found)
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
    warn_of_weak_fit(tail, file, fit, setup);
    // A successor that is named like another job's log counts as a copy. If it grows, it is that
    // job's log after all, and is read from its start.
    tail.record.is_copy |= file.looks_like_another_job(&tail.record);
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
    let stats = &setup.outlet.stats;
    let read = tail.position;
    let seen = tail.record.seen.len;
    tracing::debug!(read, seen, "{stats}: {:?} goes on in {:?}", tail.record.path, file.path());
    tail.record.file = id;
    tail.record.path = file.path().to_owned();
    tail.record.archive_size = content.is_compressed().then_some(file.listed.stat.size);
    tail.handle = None;
    tail.skipped_to = None;
    tail.is_unsaved = true;
    tail.has_other_name = !file.is_at(&tail.record.origin);
    if !tail.has_other_name {
        // The new file's own time must not be taken for the sign of a rewrite.
        tail.record.modified_ns = file.listed.stat.modified_ns;
    }
    tail.find_again();
    tail.refresh(setup)
}

/// Warns if bytes are passed over although the files leave room for another explanation.
fn warn_of_weak_fit(tail: &Tail, file: &Untracked, fit: Fit, setup: &Setup) {
    let signature = file.signature().expect("only signed files are offered");
    let stats = &setup.outlet.stats;
    let path = file.path();
    let origin = &tail.record.origin;
    let passed = tail.position.min(signature.len);
    let is_unproven = file.repeats.is_none() && signature.len < tail.record.before_cursor.end;
    if (fit == Fit::Short && is_unproven) || file.looks_like_another_job(&tail.record) {
        tracing::warn!(
            "{stats}: passing over the {passed} bytes of {path:?}, which starts like {origin:?} and \
             is taken for a copy of it"
        );
    } else if fit == Fit::Whole && file.is_at(origin) && !file.has_copied_time() && passed > 0 {
        tracing::warn!(
            "{stats}: {path:?} was written anew and starts with the {passed} bytes that were read; \
             going on after them. If a job writes it with `>`, let the job append"
        );
    }
}
