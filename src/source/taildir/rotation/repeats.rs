//! Judges untracked files that only repeat the start of a log. Such a file is either a copy, or
//! another log with the same lines.
//!
//! Content cannot tell the two apart, so the file waits. If the log's own file is truncated or
//! deleted meanwhile, the waiting file is its successor. If the waiting file gains other lines, it
//! is a log of its own. Otherwise the names decide.
//!
//! A file is compared with the log first, and the log is verified after. So whenever a truncation
//! comes, the copy is either found to repeat the log, or the log is found lost.

use std::io;
use std::time::Duration;

use super::untracked::{SETTLES_IN, Untracked, UntrackedFiles};
use crate::source::taildir::content::Content;
use crate::source::taildir::content::index::{SignatureFilter, SignatureIndex};
use crate::source::taildir::content::signature::{CONCLUSIVE_BYTES, Signature};
use crate::source::taildir::files::listing::FileId;
use crate::source::taildir::files::names::{extends_name_of, folder_of, has_digit};
use crate::source::taildir::record::Record;
use crate::source::taildir::setup::Setup;
use crate::source::taildir::tail::{Tail, TailState, Tails};

/// How long a copy may stay open before it counts as a log. logrotate holds its copy open while it
/// syncs it.
const OPEN_COPY_WAITS: Duration = Duration::from_secs(120);
/// The leeway for programs that round a file's time down when they copy it.
const TIME_ROUNDING_NS: i64 = 2_000_000_000;

/// With more unsure tails than this, their names are not compared with each file's.
const UNSURE_NAMES_MAX: usize = 256;

pub enum Verdict {
    /// Time alone will decide within seconds.
    Settling,
    /// The file waits for its writer, or for the log to be read as far as the file goes.
    Waiting,
    Copy,
    OwnLog,
}

/// The tails that cannot be checked in this scan.
pub struct UnsureTails {
    scan_number: u64,
    signatures: SignatureFilter,
    records: Vec<Record>,
}

impl UnsureTails {
    pub fn new(scan_number: u64) -> Self {
        Self { scan_number, signatures: SignatureFilter::default(), records: Vec::new() }
    }

    pub fn insert(&mut self, tail: &Tail) {
        self.signatures.insert(&tail.record.seen);
        if self.records.len() <= UNSURE_NAMES_MAX {
            self.records.push(tail.record.clone());
        }
    }

    /// Returns true if the file may be a copy of one of the tails, and so must wait.
    pub fn may_concern(&self, file: &Untracked) -> bool {
        let Some(signature) = file.signature() else { return false };
        // A new file in the tail's folder waits for one scan even if it is not named like a copy.
        // If the tail is lost by then, the lines that the two share are counted as possible
        // repeats.
        let is_new = file.watermark.number + 1 == self.scan_number;
        let is_original = |record: &Record| {
            (is_new && folder_of(file.path()) == folder_of(&record.path))
                || file.is_at(&record.origin)
                || file.may_be_copy_of(record)
                || record.seen.len.min(signature.len) >= CONCLUSIVE_BYTES
        };
        self.signatures.may_overlap(signature)
            && (self.records.len() > UNSURE_NAMES_MAX || self.records.iter().any(is_original))
    }
}

/// An index of the untracked files that are not yet known to repeat any tail.
pub struct Comparison {
    index: SignatureIndex<FileId>,
    filter: SignatureFilter,
}

impl Comparison {
    pub fn new(files: &UntrackedFiles) -> Self {
        let mut comparison =
            Self { index: SignatureIndex::new(), filter: SignatureFilter::default() };
        for (id, file) in files.iter().filter(|(_, file)| file.repeats.is_none()) {
            if let Some(signature) = file.signature() {
                comparison.index.insert(signature, *id);
                comparison.filter.insert(signature);
            }
        }
        comparison
    }

    /// Finds the files that repeat some tail, and sets their `repeats`. The tails
    /// that cannot be compared right now go into `unsure`.
    pub fn with_tails(
        &mut self,
        tails: &mut Tails,
        files: &mut UntrackedFiles,
        unsure: &mut UnsureTails,
        setup: &Setup,
    ) {
        if self.filter.is_empty() {
            return;
        }
        for (key, tail) in tails.iter_mut().filter(|(_, tail)| !tail.is_lost()) {
            let outcome = self.with_tail(*key, tail, files, setup);
            if let Err(error) = &outcome {
                setup.fail_on(&tail.record.path, error);
            }
            if !matches!(outcome, Ok(Some(_))) {
                unsure.insert(tail);
            }
        }
    }

    /// Finds and returns the files that repeat this tail, and sets their `repeats`. Returns `None`
    /// if the tail's file has moved or has lost its content.
    pub fn with_tail(
        &mut self,
        key: u64,
        tail: &mut Tail,
        files: &mut UntrackedFiles,
        setup: &Setup,
    ) -> io::Result<Option<Vec<FileId>>> {
        if !self.filter.may_overlap(&tail.record.seen) {
            return Ok(Some(Vec::new()));
        }
        let _busy = setup.outlet.stats.busy();
        let Some(content) = tail.open(setup)? else { return Ok(None) };
        let present = if content.is_compressed() {
            Some(tail.record.seen.clone())
        } else {
            Signature::take(&mut content.reader(), content.file.stat()?.size)?
        };
        let Some(present) = present else {
            tail.verify(&content, setup)?;
            return Ok(None);
        };
        let repeating = self.index.take_starts_of(&present, &content)?;
        if !tail.verify(&content, setup)? {
            // The comparison may have read the next generation, so the next scan starts afresh.
            return Ok(None);
        }
        for id in &repeating {
            if let Some(file) = files.get_mut(id) {
                file.repeats = Some(key);
                file.original_len.get_or_insert(present.len);
            }
        }
        tail.compared_in = setup.scan.get().number;
        Ok(Some(repeating))
    }
}

/// Decides what to make of a file that repeats the content of `original`.
pub fn judge(file: &mut Untracked, content: &Content, original: &Tail, setup: &Setup) -> Verdict {
    let record = &original.record;
    let len = file.signature().map_or(0, |signature| signature.len);
    let is_named_as_copy =
        extends_name_of(file.path(), &record.origin) || extends_name_of(file.path(), &record.path);
    // A file that is named like another job's log is read at once, since it may soon be deleted.
    // The exception is a name without digits beside a live log, such as `saved.log` beside
    // `app.log`, which may be a copy that is made just before a truncation.
    let may_precede_truncation = original.state == TailState::Listed
        && folder_of(file.path()) == folder_of(&record.path)
        && !has_digit(file.path());
    if file.looks_like_another_job(record) && !may_precede_truncation && len >= CONCLUSIVE_BYTES {
        return Verdict::OwnLog;
    }
    // A copy stops growing at the length that the log had. A file that keeps growing is a log.
    if file.original_len.is_some_and(|original_len| len > original_len) {
        let since = *file.outgrown_since.get_or_insert(setup.now());
        let copying_takes = if is_named_as_copy { OPEN_COPY_WAITS } else { SETTLES_IN };
        if setup.now() >= since + copying_takes && file.quiet_for(setup) + since < setup.now() {
            return Verdict::OwnLog;
        }
    }
    let is_older = file.listed.stat.modified_ns < record.began_ns.saturating_sub(TIME_ROUNDING_NS);
    let is_other_form = file.is_compressed() != record.archive_size.is_some();
    // A copy of a log that has been rotated away would be named after the log's present name.
    let is_other_generation = original.is_short_generation(len)
        && original.state == TailState::Listed
        && !record.is_copy
        && !extends_name_of(file.path(), &record.path);
    let looks_rotated = (is_named_as_copy || is_other_form) && !is_older && !is_other_generation;
    let may_be_unfinished =
        content.file.has_writer() == Some(true) && (looks_rotated || len < record.seen.len);
    match file.quiet_for(setup) {
        quiet if quiet < SETTLES_IN => Verdict::Settling,
        quiet if quiet < OPEN_COPY_WAITS && may_be_unfinished => Verdict::Waiting,
        _ if !looks_rotated => Verdict::OwnLog,
        // Until the log has been read that far, the copy may be needed as its successor.
        _ if original.synced_position < len => Verdict::Waiting,
        _ => Verdict::Copy,
    }
}
