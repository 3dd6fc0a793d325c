//! The source's main loop, which moves each file from the scan to its retirement.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use super::input::{Input, Opened};
use super::names;
use super::options::Spooldir;
use super::record::{Record, is_receipt_key};
use super::retire::Finished;
use super::retire::publishing::POLL_EVERY;
use super::retire::retirer::{READING, Retirer};
use super::scan::Scanner;
use super::scan::caught_up::CaughtUp;
use super::scan::listing::Candidate;
use super::scan::settle::Settling;
use crate::base::disk::{Access, Disk, FileKind, absent_is_none};
use crate::source::outlet::{Outlet, Rereadable, Step, WriteId, WriteQueue};
use crate::source::text::LineSplitter;
use crate::source::watcher::FolderWatcher;
use crate::telemetry::Metric;

/// Finished files wait at most about this long to share a sync of their folder.
const RETIRE_EVERY: Duration = Duration::from_millis(250);
const RETIRE_AT_FILES: usize = 2048;
/// With at least this many files finished and as many opened, reading and retiring overlap.
const OVERLAP_FROM_FILES: usize = 16;

pub struct Spooler {
    options: Spooldir,
    disk: Arc<dyn Disk>,
    outlet: Arc<Outlet>,
    files_at_once: usize,
    scanner: Scanner,
    settling: Settling,
    splitter: LineSplitter,
    // A file moves through these five fields, in order.
    candidates: VecDeque<Candidate>,
    opened: VecDeque<Opened>,
    input: Option<Input>,
    finished: VecDeque<(WriteId, Finished)>,
    retirer: Retirer,
    retired_at: Duration,
    /// The current round, or `None` before the first scan.
    round: Option<Round>,
    has_named_writer: bool,
    caught_up: CaughtUp,
    first_scan_ms: Option<i64>,
}

/// What has happened since the last scan.
#[derive(Default)]
struct Round {
    being_written: Option<PathBuf>,
    has_failed: bool,
}

impl Rereadable for Spooler {
    fn step(&mut self, queue: &mut WriteQueue) -> io::Result<Step> {
        let stats = self.outlet.stats.clone();
        let _busy = stats.busy();
        if let Some((_, last)) = self.finished.back_mut()
            && self.retirer.publishing.is_some()
            && queue.is_written()
        {
            last.note_ends(&self.outlet);
        }
        let has_input =
            self.input.is_some() || !self.opened.is_empty() || !self.candidates.is_empty();
        // Files are retired while a channel is full too, since deleting one may be what makes room.
        let is_waiting = !has_input || !queue.is_written();
        let is_retiring_due = self.finished.len() >= RETIRE_AT_FILES
            || self.outlet.clock.elapsed() >= self.retired_at + RETIRE_EVERY;
        if is_waiting || is_retiring_due {
            self.retire_synced(queue);
        }
        if !queue.is_written() {
            return Ok(Step::Blocked);
        } else if self.retirer.has_gone() {
            self.forget_gone(queue);
        } else if let Some(input) = self.input.take() {
            self.read(input, queue);
        } else if let Some(opened) = self.opened.pop_front() {
            self.begin(opened);
        } else if !self.candidates.is_empty() {
            self.open_some();
            self.retire_in_background(queue);
        } else if !self.finished.is_empty() {
            return Ok(Step::Blocked);
        } else {
            let has_waiting_files = self.retirer.waiting_files() > 0;
            return Ok(match self.scan_when_due() {
                Step::Idle(wait) if has_waiting_files => Step::Idle(wait.min(POLL_EVERY)),
                step => step,
            });
        }
        Ok(Step::Worked)
    }

    fn finish(&mut self, queue: &mut WriteQueue) -> io::Result<()> {
        self.retire_synced(queue);
        self.forget_gone(queue);
        if self.scanner.is_once {
            *self.options.after_sinks.lock() = self.retirer.take_rest();
        }
        Ok(())
    }

    fn caught_up_at_ms(&self) -> Option<i64> {
        // `--once` passes over the files that came after its first scan.
        let at_ms = self.caught_up.at_ms?;
        match self.first_scan_ms {
            Some(first_scan_ms) if self.scanner.is_once => Some(at_ms.min(first_scan_ms)),
            _ => Some(at_ms),
        }
    }

    fn wake_up(&self) -> Option<Arc<Notify>> {
        self.scanner.watcher.as_ref().map(|watcher| watcher.wake_up.clone())
    }
}

impl Spooler {
    pub fn new(
        options: Spooldir,
        disk: Arc<dyn Disk>,
        outlet: Arc<Outlet>,
        files_at_once: usize,
    ) -> Self {
        report_unreadable_cursors(&outlet);
        Self {
            retirer: Retirer::new(options.files.clone(), disk.clone(), outlet.clone()),
            splitter: LineSplitter::new(options.lines.clone()),
            options,
            disk,
            outlet,
            files_at_once,
            scanner: Scanner::default(),
            settling: Settling::default(),
            candidates: VecDeque::new(),
            opened: VecDeque::new(),
            input: None,
            finished: VecDeque::new(),
            retired_at: Duration::ZERO,
            round: None,
            has_named_writer: false,
            caught_up: CaughtUp::default(),
            first_scan_ms: None,
        }
    }

    /// Makes the source finish with the files that its first scan finds, for `--once`.
    pub fn end_with_present_files(&mut self) {
        self.scanner.is_once = true;
    }

    pub fn watch_with(&mut self, watcher: FolderWatcher) {
        self.scanner.watcher = Some(watcher);
    }

    /// Ends the round, and scans again if that is due. Call this when the last scan is used up.
    fn scan_when_due(&mut self) -> Step {
        self.caught_up.end_round();
        let stats = &self.outlet.stats;
        if let Some(round) = &self.round {
            if !round.has_failed {
                stats.recover(READING);
            }
            if self.scanner.is_once {
                match &round.being_written {
                    None if !self.scanner.is_rescan_wanted => return Step::Finished,
                    Some(path) if !self.has_named_writer => {
                        self.has_named_writer = true;
                        tracing::info!("{stats}: waiting for the writer of {path:?}");
                    }
                    _ => {}
                }
            }
        }
        let wait = self.scanner.time_until_due(self.outlet.clock.elapsed());
        if !wait.is_zero() {
            return Step::Idle(wait);
        }
        self.round = Some(Round::default());
        self.settling.begin_round();
        let now_ms = self.outlet.clock.wall_ms();
        self.first_scan_ms.get_or_insert(now_ms);
        self.caught_up.begin_round(now_ms);
        let files = &self.options.files;
        let publishing = self.retirer.publishing.as_ref();
        let (scan, gone) = self.scanner.scan(&*self.disk, files, &self.outlet, publishing);
        if let Some(error) = scan.errors.first() {
            self.fail(format!("{error}; trying again"));
        }
        if scan.waiting > scan.candidates.len() as u64 {
            self.caught_up.invalidate_round();
        }
        self.candidates = scan.candidates.into();
        self.retirer.add_gone(gone);
        Step::Worked
    }

    /// Opens the next few files and syncs them together, or a power cut could leave one shorter
    /// than its cursor.
    fn open_some(&mut self) {
        let mut bytes = 0;
        while self.opened.len() < self.files_at_once && bytes < 8 * self.outlet.batch_bytes() as u64
        {
            let Some(Candidate { path, .. }) = self.candidates.pop_front() else { break };
            if names::unclaimed(&path) != path {
                // Another file may have this name for a moment, on its way out.
                self.retirer.wait();
            }
            match absent_is_none(self.open_if_settled(&path)) {
                // The file is gone from this name, but may be there under another.
                Ok(None) => self.caught_up.invalidate_round(),
                Ok(Some(opened)) => {
                    bytes += opened.as_ref().map_or(0, |opened| opened.stat.size);
                    self.opened.extend(opened);
                }
                Err(error) => self.fail_on("read", &path, &error),
            }
        }
        let files: Vec<_> = self.opened.iter().map(|opened| opened.file.clone()).collect();
        if let Err(error) = self.disk.sync_together(&files) {
            self.opened.clear();
            self.fail_on("sync the files in", Path::new(""), &error);
        }
    }

    fn open_if_settled(&mut self, path: &Path) -> io::Result<Option<Opened>> {
        let file = self.disk.open(&self.options.files.dir.join(path), Access::Read)?;
        let stat = file.stat()?;
        if stat.kind != FileKind::Regular {
            return Ok(None);
        }
        let has_writer = file.has_writer();
        if has_writer == Some(true) {
            self.round.get_or_insert_default().being_written = Some(path.to_owned());
            self.caught_up.pass_over(stat.inode);
            return Ok(None);
        }
        let settle = self.options.files.settle;
        let clock = &*self.outlet.clock;
        let wait = self.settling.time_left(stat, has_writer.is_some(), settle, clock);
        if wait.is_zero() {
            return Ok(Some(Opened { path: path.to_owned(), file, stat }));
        }
        self.scanner.rescan_by(clock.elapsed() + wait);
        self.caught_up.pass_over(stat.inode);
        Ok(None)
    }

    fn begin(&mut self, opened: Opened) {
        let path = opened.path.clone();
        match Input::begin(&*self.disk, &self.options, &self.outlet, opened, &mut self.splitter) {
            Ok(mut input) => {
                self.retirer.begin_reading(&input.key, &mut input.stale);
                self.input = Some(input);
            }
            Err(error) => self.fail_on("read", &path, &error),
        }
    }

    fn read(&mut self, mut input: Input, queue: &mut WriteQueue) {
        match input.read(&mut self.splitter, &self.outlet) {
            Err(error) => self.fail_on("read", &input.opened.path, &error),
            Ok(None) => {
                self.scanner.rescan_by(Duration::ZERO);
                self.caught_up.pass_over(input.opened.stat.inode);
            }
            Ok(Some((lines, changes))) => {
                for (_, why) in lines.refused {
                    self.outlet.stats.reject(why.reason(), 1);
                }
                // This is counted before the push, so that the totals commit with the last batch.
                if input.record.flaws.broken.is_some() {
                    self.outlet.stats.add(Metric::SourceFilesBroken, 1);
                }
                let write = queue.push(lines.batch, changes);
                if input.record.is_finished {
                    let Input { opened: Opened { path, stat, .. }, key, record, .. } = input;
                    let finished =
                        Finished { path, inode: stat.inode, key, record, ends: Vec::new() };
                    self.finished.push_back((write, finished));
                } else {
                    self.input = Some(input);
                }
            }
        }
    }

    fn retire_synced(&mut self, queue: &mut WriteQueue) {
        let synced = self.take_synced(queue);
        self.retirer.retire(synced, queue);
        self.check_retirer();
    }

    /// Retires finished files on another thread, if there are many. Retiring a small file takes as
    /// long as reading it, so the two are worth overlapping. Files on one inode take turns, since
    /// the cursor of one depends on whether the other is still there.
    fn retire_in_background(&mut self, queue: &mut WriteQueue) {
        self.retirer.wait();
        if self.retirer.has_gone() {
            self.forget_gone(queue);
        }
        self.check_retirer();
        let has_many = self.opened.len().min(self.finished.len()) >= OVERLAP_FROM_FILES;
        if !(has_many && self.retirer.is_prompt()) {
            return;
        }
        let inodes: HashSet<_> = self.opened.iter().map(|opened| opened.stat.inode).collect();
        let shares_inode = self.finished.iter().any(|(_, file)| inodes.contains(&file.inode));
        if !shares_inode {
            let synced = self.take_synced(queue);
            self.retirer.retire_in_background(synced);
        }
    }

    /// Takes out the finished files whose last frame is synced, for the retirer.
    fn take_synced(&mut self, queue: &WriteQueue) -> Vec<Finished> {
        self.retired_at = self.outlet.clock.elapsed();
        let synced = self.finished.iter().take_while(|(write, _)| queue.has_synced(*write)).count();
        self.finished.drain(..synced).map(|(_, finished)| finished).collect()
    }

    fn forget_gone(&mut self, queue: &mut WriteQueue) {
        self.retirer.forget_gone(queue);
        self.check_retirer();
    }

    /// Acts on what the retirer has to report.
    fn check_retirer(&mut self) {
        if std::mem::take(&mut self.retirer.is_rescan_wanted) {
            self.scanner.rescan_by(Duration::ZERO);
        }
        for cause in std::mem::take(&mut self.retirer.failures) {
            self.fail(cause);
        }
    }

    fn fail_on(&mut self, verb: &str, path: &Path, error: &io::Error) {
        self.fail(format!(
            "cannot {verb} {:?}: {error}; trying again",
            self.options.files.dir.join(path)
        ));
    }

    fn fail(&mut self, cause: String) {
        self.round.get_or_insert_default().has_failed = true;
        self.caught_up.invalidate_round();
        self.outlet.stats.fail(READING, cause);
    }
}

/// Reports the cursors that are not a spooldir's. They are left as they are, in case the source
/// that wrote them comes back.
fn report_unreadable_cursors(outlet: &Outlet) {
    let cursors = outlet.keys(&[]).into_iter().filter(|key| !is_receipt_key(key));
    let cursors = cursors.filter_map(|key| outlet.resume(&key));
    let unreadable = cursors.filter(|resume| resume.furthest.state::<Record>().is_none()).count();
    if unreadable > 0 {
        outlet.stats.add(Metric::SourceErrors, 1);
        outlet.stats.note_error(format!(
            "{unreadable} of its cursors are not a spooldir's, so their files are read from the \
             start; if another type of source had this name, rename this one"
        ));
    }
}
