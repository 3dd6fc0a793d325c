//! Counts the entries that are removed before they are read.
//!
//! A file's cursor knows how many entries the file was seen to have. Later entries leave only a gap
//! in the sequence numbers, which all files of one journald share. A write that fails leaves a gap
//! too, so gaps count only once a file is gone to which journald could still add, or if they are
//! larger than such failures explain.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::file::{Header, Id};
use super::listing::Listing;
use super::progress::{Files, Progress, Unseen};
use crate::telemetry::Stats;

const REMOVED: &str = "journal_removed";

/// Notes what the active files that this listing lacks have gained since the last listing. Call
/// this before the records take over the listing. Returns the files whose records have changed.
pub fn note_vanished(files: &mut Files, listing: &Listing) -> Vec<Id> {
    let listed: HashSet<Id> = listing.files.values().map(|(_, header)| header.id).collect();
    let by_writer = active_files(files, |id| !listed.contains(id));
    for (writer, vanished) in &by_writer {
        // The numbers do not tell which file had the entries, so the first is named.
        let mut unseen = count_unseen(writer, vanished, files, listing);
        for id in vanished {
            let record = &mut files.get_mut(id).expect("the file is known").record;
            record.is_active = false;
            record.unseen = std::mem::take(&mut unseen);
        }
    }
    by_writer.into_values().flatten().collect()
}

/// Reports the entries of files that were made and removed while the agent was stopped, where the
/// files that it last saw are still there. Call this before the records take over the listing.
pub fn report_gaps(files: &Files, listing: &Listing, stats: &Stats) {
    let headers = || listing.files.values().map(|(_, header)| header);
    let is_archived: HashMap<Id, bool> =
        headers().map(|header| (header.id, header.is_archived)).collect();
    let vanished = active_files(files, |id| !is_archived.contains_key(id));
    // A write fails when its file is full, and journald then starts a new file.
    let failed_writes_max = headers().filter(|header| !files.contains_key(&header.id));
    let failed_writes_max = failed_writes_max.count() as u64;
    for (writer, rotated) in active_files(files, |id| is_archived.get(id) == Some(&true)) {
        if !vanished.contains_key(&writer)
            && let Unseen::Entries(lost) = count_unseen(&writer, &rotated, files, listing)
            && lost > failed_writes_max
        {
            let folder = files[&rotated[0]].record.folder();
            stats.reject(REMOVED, lost);
            stats.note_error(format!("files in {folder:?} are gone, with {lost} unread entries"));
        }
    }
}

/// Returns the wanted files among those that were active at the last listing, by their writers.
fn active_files(files: &Files, is_wanted: impl Fn(&Id) -> bool) -> BTreeMap<String, Vec<Id>> {
    let mut by_writer: BTreeMap<String, Vec<Id>> = BTreeMap::new();
    for (id, Progress { record, .. }) in files {
        if record.is_active && is_wanted(id) {
            by_writer.entry(writer_of(&record.path).to_owned()).or_default().push(*id);
        }
    }
    by_writer
}

/// Returns the name of the file's folder, which is the same for one journald in `/run` and `/var`.
fn writer_of(path: &str) -> &str {
    path.rsplit('/').nth(1).unwrap_or_default()
}

/// Counts the numbers that the writer has used since the last listing, and that no file has.
/// `ended` has the files to which the writer was adding then.
fn count_unseen(writer: &str, ended: &[Id], files: &Files, listing: &Listing) -> Unseen {
    let present =
        listing.files.iter().filter(|(path, _)| writer_of(&path.to_string_lossy()) == writer);
    let present: Vec<&Header> = present.map(|(_, (_, header))| header).collect();
    let is_continued =
        |header: &Header| ended.iter().any(|id| files[id].record.sequence_id == header.sequence_id);
    if !present.iter().any(|header| is_continued(header)) {
        return Unseen::Unknown;
    }
    let mut gained = 0u64;
    let mut last_number = 0;
    for header in present {
        let seen = files.get(&header.id).map_or(0, |progress| progress.record.seen);
        gained = gained.saturating_add(header.entries.saturating_sub(seen));
        if header.entries > seen || is_continued(header) {
            last_number = last_number.max(header.last_number);
        }
    }
    // A higher number than the present one belongs to the sequence of an earlier boot.
    let known = files.values().filter(|progress| writer_of(&progress.record.path) == writer);
    let known = known.map(|progress| progress.record.last_number);
    match known.filter(|number| *number <= last_number).max() {
        Some(earlier) => Unseen::Entries((last_number - earlier).saturating_sub(gained)),
        None => Unseen::Unknown,
    }
}

/// Reports what was not read of a file that is gone, unless journald has moved the entries. Returns
/// true if the record has changed.
pub fn report_loss(progress: &mut Progress, stats: &Stats) -> bool {
    let record = &mut progress.record;
    if record.seen <= progress.next && record.unseen == Unseen::Nothing {
        return false;
    }
    let unread = record.seen.saturating_sub(progress.next);
    let unseen = std::mem::take(&mut record.unseen);
    record.seen = progress.next;
    if record.copied_to.is_some() {
        return true;
    }
    let path = &record.path;
    let lost = match unseen {
        Unseen::Nothing => unread,
        Unseen::Entries(entries) => unread.saturating_add(entries),
        Unseen::Unknown => {
            tracing::warn!(
                "{stats}: {path:?} is gone, and no file continues its sequence numbers; any \
                 entries that it gained after the agent last saw it are lost"
            );
            unread
        }
    };
    if lost > 0 {
        stats.reject(REMOVED, lost);
        stats.note_error(format!("{path:?} is gone, with {lost} unread entries"));
    }
    true
}
