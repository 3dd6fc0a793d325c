//! Decides which files stay open. An open file can still be read after it is deleted, which may
//! happen while a channel is full.

use crate::source::taildir::setup::Setup;
use crate::source::taildir::tail::{LossCause, Tail, TailState, Tails};

/// Opens the files that have unread bytes, and closes those that are idle or finished. At most
/// `open_max` stay open. The files that have lost their names come first, since they cannot be
/// opened again.
pub fn hold_and_release(tails: &mut Tails, open_max: usize, setup: &Setup) {
    let mut room = open_max.saturating_sub(release_unlisted(tails, setup));
    for tail in tails.values_mut().filter(|tail| tail.state == TailState::Listed) {
        let is_finished = || tail.is_rotated() && has_writer(tail) == Some(false);
        let is_wanted = !is_read(tail) || !(is_idle(tail, setup) || is_finished());
        tail.may_stay_open = is_wanted && room > 0;
        if !tail.may_stay_open {
            tail.handle = None;
            continue;
        }
        room -= 1;
        if !is_read(tail) {
            // An error here is reported when the tail gets its turn.
            let _ = tail.open(setup);
        }
    }
}

/// Closes the deleted files that are finished, and the latest of those that take more of the disk
/// than `max_deleted`. Returns the number of files that stay open without being listed.
fn release_unlisted(tails: &mut Tails, setup: &Setup) -> usize {
    let mut open = 0;
    let mut deleted_bytes = 0;
    for tail in tails.values_mut().filter(|tail| tail.state != TailState::Listed) {
        let Some(handle) = &tail.handle else { continue };
        let writer = has_writer(tail);
        // Closing a file that its writer holds would free no space, and lose what comes later.
        if tail.state == TailState::Unlisted && writer != Some(true) {
            let is_finished = is_read(tail)
                && (writer == Some(false) || is_idle(tail, setup))
                && (tail.record.is_dormant || handle.is_compressed() || tail.is_unchanged(handle));
            let size = tail.record.archive_size.unwrap_or(tail.record.seen.len);
            let is_surplus =
                deleted_bytes > 0 && deleted_bytes + size > setup.options.max_deleted.0;
            if is_finished || is_surplus {
                tail.lose(LossCause::FileGone, setup);
                continue;
            }
            deleted_bytes += size;
        }
        open += 1;
    }
    open
}

/// Returns true if nothing is left to send, not even an unfinished line.
fn is_read(tail: &Tail) -> bool {
    tail.record.is_dormant || !(tail.is_due() || tail.retry_at.is_some())
}

fn is_idle(tail: &Tail, setup: &Setup) -> bool {
    tail.quiet_for(setup) >= setup.options.idle_timeout.0
}

fn has_writer(tail: &Tail) -> Option<bool> {
    tail.handle.as_ref()?.file.has_writer()
}
