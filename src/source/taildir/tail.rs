//! A tail is one run of content with its cursor, in whichever file that content now is.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use super::content::Content;
use super::content::signature::{CONCLUSIVE_BYTES, Signature};
use super::files::events::SizeAtEvent;
use super::record::{Loss, Record};
use super::setup::Setup;
use super::watermark::FileWatermark;
use crate::base::disk::Stat;
use crate::source::outlet::{Resume, WriteId};
use crate::source::text::SkippedLine;
use crate::telemetry::Metric;

/// The pause between searches for data among the zeros at a file's end.
const SEARCH_ZEROS_EVERY: Duration = Duration::from_secs(5);

/// A file that is rewritten with the same bytes is read again only if it is shorter than this.
/// Only file events tell such a file from one that is merely touched, and a `touch` while the agent
/// is stopped must not repeat a large log.
pub const RERUN_BYTES_MAX: u64 = 1 << 20;
/// A network file system may set a file's time this long after the write.
const REMOTE_TIME_LAG_NS: i64 = 45_000_000_000;

/// All tails by key. Keys rise with time, so the oldest tail comes first.
pub type Tails = BTreeMap<u64, Tail>;

/// How a tail stands to the files on disk. The table in `mod.rs` explains each state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TailState {
    Listed,
    Missed,
    Unlisted,
    Lost { since: Duration },
}

/// Why a tail's file does not hold its content any more.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LossCause {
    Truncated,
    FileGone,
}

pub struct Tail {
    pub record: Record,
    pub state: TailState,
    /// The offset after the last line that was handed to the queue.
    pub position: u64,
    /// How far a line that is too long has been skipped, while its end has not come.
    pub skipped_to: Option<SkippedLine>,
    /// The furthest position that an earlier run delivered to any channel.
    pub delivered_before: u64,
    /// The position up to which every channel has synced the tail.
    pub synced_position: u64,
    /// The oldest batch that is not known to be synced, and the position after it.
    pub unsynced: Option<(WriteId, u64)>,
    /// Whether the channels lack a change to `record`, other than that more has been seen.
    pub is_unsaved: bool,
    /// The value of `record.seen.len` that the channels have.
    pub saved_seen_len: u64,
    /// The open file, which can be read even after it is deleted.
    pub handle: Option<Content>,
    /// Whether `handle` may be kept. Past the limit on open files, a file is opened anew each time.
    pub may_stay_open: bool,
    /// The file's metadata at the last refresh, and the time since which it has been the same.
    pub last_stat: Option<(Stat, Duration)>,
    /// If the file ends in zeros, the time at which they were last searched for data. Such a file
    /// can gain data without changing its size or its modification time.
    padding_searched_at: Option<Duration>,
    /// Whether nothing more can be taken from the file until it changes.
    pub is_drained: bool,
    /// If an unfinished line or event is left, the time at which to see whether it can be sent.
    pub retry_at: Option<Duration>,
    pub watermark: FileWatermark,
    /// The offset of the zeros before which reading waits, and the time at which the wait began.
    pub waits_at_zeros: Option<(u64, Duration)>,
    /// The number of the last scan that compared the untracked files with this content.
    pub compared_in: u64,
    /// The position that this tail must reach before a younger file of its family is read.
    pub must_reach: u64,
    /// Whether the file has lost the name by which it was first selected.
    pub has_other_name: bool,
}

impl Tail {
    pub fn new(record: Record, position: u64) -> Self {
        Self {
            saved_seen_len: record.seen.len,
            record,
            state: TailState::Listed,
            position,
            skipped_to: None,
            delivered_before: 0,
            synced_position: 0,
            unsynced: None,
            is_unsaved: true,
            handle: None,
            may_stay_open: false,
            last_stat: None,
            padding_searched_at: None,
            is_drained: false,
            retry_at: None,
            watermark: FileWatermark::default(),
            waits_at_zeros: None,
            compared_in: 0,
            must_reach: 0,
            has_other_name: false,
        }
    }

    /// Restores a tail at the position of the channel that has least. Returns `None` if the cursor
    /// is not a taildir's.
    pub fn resume(resume: Resume, setup: &Setup) -> Option<Self> {
        let furthest: Record = resume.furthest.state()?;
        let (position, mut record) = match &resume.least {
            Some(least) => (least.position, least.state::<Record>()?),
            None => {
                let lines = if furthest.start == 0 { 0 } else { setup.options.lines.skip_lines };
                (furthest.start, Record { lines, is_mid_line: false, ..furthest.clone() })
            }
        };
        // The file must hold what any channel has of it, so the longest signature counts.
        if !record.is_copy && record.seen.len < furthest.seen.len {
            record.seen = furthest.seen;
            record.modified_ns = furthest.modified_ns;
            record.was_padded = furthest.was_padded;
        }
        if record.followed_since_ms == 0 {
            record.followed_since_ms = setup.wall_ms();
        }
        let state =
            record.loss.map_or(TailState::Listed, |_| TailState::Lost { since: setup.now() });
        Some(Self {
            state,
            delivered_before: resume.furthest.position,
            synced_position: position,
            is_unsaved: !resume.is_agreed,
            ..Self::new(record, position)
        })
    }

    pub fn is_lost(&self) -> bool {
        matches!(self.state, TailState::Lost { .. })
    }

    pub fn is_truncated(&self) -> bool {
        self.record.loss.is_some_and(|loss| loss.is_truncated)
    }

    /// Returns true if the tail is lost and that is not yet reported, since a successor may turn
    /// up.
    pub fn is_loss_unreported(&self) -> bool {
        let is_reported = |loss: Loss| loss.reported_from.is_some_and(|from| from <= self.position);
        self.record.loss.is_some_and(|loss| !is_reported(loss))
    }

    /// Returns true if the log's writer has gone on to another file, or soon will.
    pub fn is_rotated(&self) -> bool {
        self.state == TailState::Unlisted || self.has_other_name
    }

    /// Returns true while the tail reads content that an earlier run is known to have read.
    pub fn is_rereading(&self) -> bool {
        self.position < self.delivered_before
    }

    pub fn unread_bytes(&self) -> u64 {
        self.record.seen.len.saturating_sub(self.position)
    }

    /// Returns true if the tail should get a turn at being read.
    pub fn is_due(&self) -> bool {
        let has_work = self.unread_bytes() > 0 || self.is_rereading();
        has_work
            && self.last_stat.is_some()
            && !self.is_lost()
            && !self.record.is_dormant
            && !self.is_drained
    }

    /// Returns how long the tail's file has been unchanged.
    pub fn quiet_for(&self, setup: &Setup) -> Duration {
        self.last_stat
            .map_or(Duration::ZERO, |(stat, since)| setup.quiet_for(stat.modified_ns, since))
    }

    /// Returns true if a refresh could find something new in a file that is listed with this
    /// `stat`.
    pub fn may_have_changed(&self, stat: &Stat) -> bool {
        self.padding_searched_at.is_some()
            || self.has_only_new_time(stat)
            || self.last_stat.is_none_or(|(last_stat, _)| last_stat != *stat)
    }

    /// Returns true if the file has gained nothing since the tail was last refreshed. A write
    /// through a memory mapping changes neither size nor time, so the next byte is checked as well.
    pub fn is_unchanged(&self, content: &Content) -> bool {
        content.file.stat().ok() == self.last_stat.map(|(stat, _)| stat)
            && matches!(content.reader().bytes(self.record.seen.len, 1), Ok([] | [0]))
    }

    /// Returns true if a live log has been written since it last grew, and yet has the same size.
    fn has_only_new_time(&self, stat: &Stat) -> bool {
        let record = &self.record;
        stat.modified_ns > record.modified_ns
            && stat.size == record.seen.len
            && (1..RERUN_BYTES_MAX).contains(&stat.size)
            && self.state == TailState::Listed
            && !(self.has_other_name || record.is_copy || record.was_padded)
            && record.archive_size.is_none()
    }

    /// Returns true if the file has been written anew with the same bytes, as by a job's `> log`.
    /// A file in the middle of an append has a new time and its old size too, so this is judged
    /// only once the writer has gone.
    fn is_rerun(&self, content: &Content, stat: &Stat, setup: &Setup) -> io::Result<bool> {
        if !self.has_only_new_time(stat) {
            return Ok(false);
        }
        let is_written = match content.file.has_writer() {
            Some(has_writer) => !has_writer,
            None => {
                stat.modified_ns - self.record.modified_ns > REMOTE_TIME_LAG_NS
                    && setup.quiet_for(stat.modified_ns, setup.now()) >= Duration::from_secs(1)
            }
        };
        Ok(is_written && content.file.stat()? == *stat)
    }

    /// Makes the tail lost if its file has been shorter than its content since the last refresh,
    /// even if the file has the same bytes again by now.
    pub fn note_size(&mut self, size: &SizeAtEvent, setup: &Setup) -> io::Result<()> {
        let was_truncated = size.inode == self.record.file.inode
            && size.bytes < self.record.seen.len
            && self.record.archive_size.is_none()
            && self.last_stat.is_some_and(|(_, since)| since < size.at);
        if was_truncated && let Some(content) = self.open(setup)? {
            self.give_up_file(&content, setup)?;
        }
        Ok(())
    }

    /// Records the modification time that `touch` has given the file, so that `is_rerun` does not
    /// take it for a write. Does nothing if the time had changed before, as that may be a rerun.
    pub fn note_touch(&mut self, modified_ns: i64) {
        if let Some((stat, _)) = &mut self.last_stat
            && stat.modified_ns == self.record.modified_ns
        {
            stat.modified_ns = modified_ns;
            self.record.modified_ns = modified_ns;
            self.is_unsaved = true;
        }
    }

    /// Returns true if the file is rotated and `len` is too short to be conclusive. Generations of
    /// a log often have the same few lines, so such a file is not recognised by its last lines.
    pub fn is_short_generation(&self, len: u64) -> bool {
        self.has_other_name && len < CONCLUSIVE_BYTES
    }

    /// Returns true if the tail may yet send lines, so that its watermark counts.
    pub fn holds_watermark(&self) -> bool {
        !self.record.is_dormant && (!self.is_lost() || self.is_loss_unreported())
    }

    /// Opens the tail's file. Returns `None` if the file has moved since the last scan.
    pub fn open(&mut self, setup: &Setup) -> io::Result<Option<Content>> {
        if self.handle.is_some() {
            return Ok(self.handle.clone());
        }
        let content = self.record.file.open(&*setup.disk, &self.record.path)?;
        if self.may_stay_open {
            self.handle = content.clone();
        }
        Ok(content)
    }

    /// Syncs what the file has gained and adds it to the signature, or finds that the tail is lost.
    pub fn refresh(&mut self, setup: &Setup) -> io::Result<()> {
        let _busy = setup.outlet.stats.busy();
        let Some(content) = self.open(setup)? else {
            self.last_stat = None;
            setup.is_settling.set(true);
            return Ok(());
        };
        let stat = content.file.stat()?;
        // The growth is signed before the file is verified, so the signature cannot include bytes
        // from after a truncation.
        let longer = self.sign_growth(&content, &stat, setup.now())?;
        if !self.verify(&content, setup)? {
            return Ok(());
        }
        if self.is_rerun(&content, &stat, setup)? {
            return self.give_up_file(&content, setup);
        }
        let has_changed =
            longer.is_some() || self.last_stat.is_none_or(|(last_stat, _)| last_stat != stat);
        if let Some(longer) = longer {
            if self.record.is_copy {
                return self.give_up_file(&content, setup);
            }
            setup.sync(&content.file)?;
            self.record.archive_size = content.is_compressed().then_some(stat.size);
            self.record.was_padded = self.padding_searched_at.is_some();
            self.record.seen = longer;
            self.record.modified_ns = stat.modified_ns;
        } else if has_changed && self.record.seen.len < CONCLUSIVE_BYTES {
            // A short file that has changed may be the next generation, with the same banner. A
            // power cut must not bring back the earlier generation, or its copy would be read as a
            // log of its own.
            setup.sync(&content.file)?;
        }
        if has_changed {
            self.last_stat = Some((stat, setup.now()));
            self.is_drained = false;
        }
        Ok(())
    }

    /// Returns true if the file still holds the tail's content. If it does not, the tail becomes
    /// lost.
    pub fn verify(&mut self, content: &Content, setup: &Setup) -> io::Result<bool> {
        let seen = &self.record.seen;
        let mut reader = content.reader();
        let holds = match self.record.archive_size {
            // An archive's end is costly to reach, and archives are not changed in place.
            Some(size) if size == content.file.stat()?.size => seen.has_head_of(&mut reader)?,
            _ => seen.is_start_of(&mut reader)?,
        };
        if !holds {
            self.give_up_file(content, setup)?;
        }
        Ok(holds)
    }

    pub fn lose(&mut self, cause: LossCause, setup: &Setup) {
        let is_truncated = cause == LossCause::Truncated;
        let stats = &setup.outlet.stats;
        let Record { path, seen, .. } = &self.record;
        let read = self.position;
        let seen = seen.len;
        tracing::debug!(read, seen, is_truncated, "{stats}: {path:?} has lost its content");
        self.record.loss = Some(Loss { at_ms: setup.wall_ms(), is_truncated, reported_from: None });
        self.state = TailState::Lost { since: setup.now() };
        self.handle = None;
        self.last_stat = None;
        self.padding_searched_at = None;
        self.retry_at = None;
        self.is_unsaved = true;
        setup.is_settling.set(true);
    }

    /// Notes that a listed file holds the content. If the tail was not listed, that may be another
    /// file, so the stored metadata is dropped and the next refresh verifies the content.
    pub fn find_again(&mut self) {
        if self.state != TailState::Listed {
            self.is_unsaved |= self.record.loss.is_some();
            self.record.loss = None;
            self.state = TailState::Listed;
            self.last_stat = None;
        }
    }

    /// Notes that the unread bytes of a lost tail are accounted for.
    pub fn settle_loss(&mut self) {
        if let Some(loss) = &mut self.record.loss {
            loss.reported_from = Some(self.position);
            self.record.last_lines = None;
            self.is_unsaved = true;
        }
    }

    /// Reports that the bytes seen from `offset` on cannot be read.
    pub fn report_loss_from(&self, offset: u64, cause: &str, setup: &Setup) {
        let bytes = self.record.seen.len.saturating_sub(offset);
        if bytes > 0 && !self.record.is_dormant {
            report_loss(&self.record, bytes, cause, setup);
        }
    }

    /// Parts the tail from a file that has other content. The file is synced first, or a power cut
    /// could bring the old content back to it after the cursor has left.
    fn give_up_file(&mut self, content: &Content, setup: &Setup) -> io::Result<()> {
        setup.sync(&content.file)?;
        self.lose(LossCause::Truncated, setup);
        Ok(())
    }

    /// Returns the signature of the file's content, if that is longer than what has been seen.
    fn sign_growth(
        &mut self,
        content: &Content,
        stat: &Stat,
        now: Duration,
    ) -> io::Result<Option<Signature>> {
        let seen = &self.record.seen;
        let mut reader = content.reader();
        if content.is_compressed() {
            let is_known = self.record.archive_size == Some(stat.size);
            let whole = if is_known { None } else { Signature::of_archive(&mut reader)? };
            return Ok(whole.filter(|whole| whole.len >= seen.len));
        }
        let searched_at = self.padding_searched_at.take();
        let mut len = stat.size;
        if reader.is_padded(stat.size)? {
            let recent = searched_at.filter(|at| now < *at + SEARCH_ZEROS_EVERY);
            self.padding_searched_at = Some(recent.unwrap_or(now));
            if recent.is_some() {
                len = reader.next_zeros(seen.len, stat.size)?;
            }
            len = reader.last_data_end(seen.len, len)?;
        }
        if len > seen.len {
            seen.extended(&mut content.reader(), len, self.position)
        } else {
            Ok(None)
        }
    }
}

pub fn report_loss(record: &Record, bytes: u64, cause: &str, setup: &Setup) {
    let stats = &setup.outlet.stats;
    let path = &record.path;
    stats.add(Metric::SourceLostBytes, bytes);
    stats.note_error(format!("{path:?} {cause} with {bytes} bytes unread"));
}
