//! The order of work on a spool folder.
//!
//! Each step is durable before the next counts: the input, then its lines with its cursor, then
//! any receipt, then its retirement, and only then is its cursor forgotten.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use tokio::sync::Notify;

use super::caught_up::CaughtUp;
use super::input::{Input, Opened};
use super::options::{OnComplete, Spooldir};
use super::publishing::{LOOK_EVERY, Publishing};
use super::record::{Record, is_receipt_key, receipt_key};
use super::retire::{Finished, retire};
use super::scan::Candidate;
use super::scanner::Scanner;
use super::settle::Settling;
use crate::base::disk::{Access, Disk, FileKind, absent_is_none};
use crate::channel::Key;
use crate::event::Batch;
use crate::source::outlet::{Outlet, Rereadable, Step, WriteId, WriteQueue};
use crate::source::text::LineSplitter;
use crate::source::watcher::FolderWatcher;
use crate::telemetry::Metric;

/// Finished files wait at most about this long to share a sync of their folder.
const RETIRE_EVERY: Duration = Duration::from_millis(250);
const RETIRE_AT_FILES: usize = 2048;
const READING: &str = "reading";

pub struct Spooler {
    options: Spooldir,
    disk: Arc<dyn Disk>,
    outlet: Arc<Outlet>,
    files_at_once: usize,
    scanner: Scanner,
    settling: Settling,
    splitter: LineSplitter,
    // A file moves through these six, in order.
    candidates: VecDeque<Candidate>,
    opened: VecDeque<Opened>,
    input: Option<Input>,
    finished: VecDeque<(WriteId, Finished)>,
    /// Only if files are retired after they are published.
    publishing: Option<Publishing>,
    /// Cursors to forget once these files' folders are synced.
    gone: Vec<(Key, PathBuf)>,
    retired_at: Duration,
    /// `None` before the first scan.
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
            && self.publishing.is_some()
            && queue.is_written()
        {
            last.note_ends(&self.outlet);
        }
        let has_input =
            self.input.is_some() || !self.opened.is_empty() || !self.candidates.is_empty();
        // Deleting a file may be just what makes room.
        let is_waiting = !has_input || !queue.is_written();
        let is_retiring_due = self.finished.len() >= RETIRE_AT_FILES
            || self.outlet.clock.elapsed() >= self.retired_at + RETIRE_EVERY;
        if is_waiting || is_retiring_due {
            self.retire_synced(queue);
        }
        if !queue.is_written() {
            return Ok(Step::Blocked);
        } else if !self.gone.is_empty() {
            self.forget_gone(queue);
        } else if let Some(input) = self.input.take() {
            self.read(input, queue);
        } else if let Some(opened) = self.opened.pop_front() {
            self.begin(opened);
        } else if !self.candidates.is_empty() {
            self.open_some();
        } else if !self.finished.is_empty() {
            return Ok(Step::Blocked);
        } else {
            let has_waiting_files = self.publishing.as_ref().is_some_and(|it| it.len() > 0);
            return Ok(match self.scan_when_due() {
                Step::Idle(wait) if has_waiting_files => Step::Idle(wait.min(LOOK_EVERY)),
                step => step,
            });
        }
        Ok(Step::Worked)
    }

    fn finish(&mut self, queue: &mut WriteQueue) -> io::Result<()> {
        self.retire_synced(queue);
        self.forget_gone(queue);
        if let Some(publishing) = self.publishing.take_if(|_| self.scanner.is_once) {
            let (options, stats) = (self.options.clone(), self.outlet.stats.clone());
            *self.options.after_sinks.lock() = Some(Box::new(move || {
                let outcome = stats.span().in_scope(|| Self::retire_leftover(options, publishing));
                outcome.context("cannot write to its channel").context(stats)
            }));
        }
        Ok(())
    }

    fn caught_up_at_ms(&self) -> Option<i64> {
        // `--once` passes over the files that came after its first scan.
        let limit = self.first_scan_ms.filter(|_| self.scanner.is_once);
        self.caught_up.at_ms.map(|at_ms| at_ms.min(limit.unwrap_or(at_ms)))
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
        let publishing = (options.files.waits_for_sinks()).then(|| {
            Publishing::new(disk.clone(), outlet.clone(), options.files.receipts.as_deref())
        });
        Self {
            publishing,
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
            gone: Vec::new(),
            retired_at: Duration::ZERO,
            round: None,
            has_named_writer: false,
            caught_up: CaughtUp::default(),
            first_scan_ms: None,
        }
    }

    /// For `--once`: it finishes with the files that the first scan finds.
    pub fn end_with_present_files(&mut self) {
        self.scanner.is_once = true;
    }

    /// Retires what an earlier spooler has left. The channels' own threads have ended by now, so
    /// this syncs them.
    fn retire_leftover(options: Spooldir, mut publishing: Publishing) -> io::Result<()> {
        let outlet = publishing.outlet.clone();
        let mut spooler = Self::new(options, publishing.disk.clone(), outlet.clone(), 0);
        publishing.change_queue();
        spooler.publishing = Some(publishing);
        let mut queue = WriteQueue::new(outlet.clone());
        let waiting = |spooler: &Self| spooler.publishing.as_ref().map(Publishing::len);
        // Receipts go in rounds, and the first only reads the end of their file.
        let mut idle_rounds = 0;
        while idle_rounds < 2 {
            let before = waiting(&spooler);
            spooler.retire_published(&mut queue);
            spooler.forget_gone(&mut queue);
            queue.flush()?;
            outlet.channels.iter().try_for_each(|channel| channel.sync())?;
            queue.flush()?;
            idle_rounds = if waiting(&spooler) == before { idle_rounds + 1 } else { 0 };
        }
        if let Some(files @ 1..) = waiting(&spooler) {
            spooler
                .fail(format!("{files} files are left in the folder; the next run retires them"));
        }
        Ok(())
    }

    pub fn watch_with(&mut self, watcher: FolderWatcher) {
        self.scanner.watcher = Some(watcher);
    }

    /// Call when the last scan is used up.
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
                    Some(path) if !std::mem::replace(&mut self.has_named_writer, true) => {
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
        let (files, publishing) = (&self.options.files, self.publishing.as_ref());
        let (scan, mut gone) = self.scanner.scan(&*self.disk, files, &self.outlet, publishing);
        if let Some(publishing) = &mut self.publishing {
            gone.retain(|(key, _)| !publishing.keep_for_receipt(key));
        }
        if let Some(error) = scan.errors.first() {
            self.fail(format!("{error}; trying again"));
        }
        if scan.waiting > scan.candidates.len() as u64 {
            self.caught_up.spoil_round();
        }
        (self.candidates, self.gone) = (scan.candidates.into(), gone);
        Step::Worked
    }

    /// Opens the next few files and syncs them together, or a power cut could leave one shorter
    /// than its cursor.
    fn open_some(&mut self) {
        let mut bytes = 0;
        while self.opened.len() < self.files_at_once && bytes < 8 * self.outlet.batch_bytes() as u64
        {
            let Some(Candidate { path, .. }) = self.candidates.pop_front() else { break };
            match absent_is_none(self.open_if_settled(&path)) {
                // It may be there under another name.
                Ok(None) => self.caught_up.spoil_round(),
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
        let (settle, clock) = (self.options.files.settle, &*self.outlet.clock);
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
                if let Some(publishing) = &mut self.publishing {
                    publishing.remove(&input.key);
                    input.stale.retain(|key| !publishing.keep_for_receipt(key));
                }
                let notes = receipt_notes(&self.outlet, &input.stale);
                input.stale.extend(notes);
                self.input = Some(input);
            }
            Err(error) => self.fail_on("read", &path, &error),
        }
    }

    fn read(&mut self, mut input: Input, queue: &mut WriteQueue) {
        match input.read(&mut self.splitter, self.outlet.batch_bytes()) {
            Err(error) => self.fail_on("read", &input.opened.path, &error),
            Ok(None) => {
                self.scanner.rescan_by(Duration::ZERO);
                self.caught_up.pass_over(input.opened.stat.inode);
            }
            Ok(Some((lines, changes))) => {
                for (_, why) in lines.refused {
                    self.outlet.stats.reject(why.reason(), 1);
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
        self.retired_at = self.outlet.clock.elapsed();
        let synced = self.finished.iter().take_while(|(write, _)| queue.has_synced(*write)).count();
        let synced: Vec<_> = self.finished.drain(..synced).map(|(_, finished)| finished).collect();
        let Some(publishing) = &mut self.publishing else { return self.put_away(synced) };
        synced.into_iter().for_each(|finished| publishing.add(finished));
        if publishing.is_look_due() {
            self.retire_published(queue);
        }
    }

    fn retire_published(&mut self, queue: &mut WriteQueue) {
        let published = self.publishing.as_mut().map(|waiting| waiting.take_published(queue));
        self.put_away(published.unwrap_or_default());
    }

    fn put_away(&mut self, files: Vec<Finished>) {
        for finished in files {
            if self.options.files.on_complete == OnComplete::Keep {
                self.count(&finished, &self.options.files.dir.join(&finished.path));
                continue;
            }
            match retire(&*self.disk, &self.options.files, &finished) {
                Ok(Some(target)) => {
                    self.count(&finished, &target);
                    self.gone.push((finished.key, finished.path));
                }
                Ok(None) => self.scanner.rescan_by(Duration::ZERO),
                Err(error) => self.fail(format!(
                    "cannot retire {:?}, whose lines are safe: {error}; make the folder writable, \
                     or set on_complete = \"keep\"",
                    self.options.files.dir.join(&finished.path)
                )),
            }
        }
    }

    fn count(&self, finished: &Finished, now_at: &Path) {
        let (stats, record) = (&self.outlet.stats, &finished.record);
        stats.add(Metric::SourceFiles, 1);
        stats.set(
            Metric::SourceFilesWaiting,
            stats.get(Metric::SourceFilesWaiting).saturating_sub(1),
        );
        match &record.flaws.describe(record.lines)[..] {
            [] if record.is_skipped_whole() => tracing::warn!(
                "{stats}: {now_at:?} gave no event: each of its {} lines is blank, a header row or \
                 within `skip_lines`",
                record.lines
            ),
            [] => tracing::debug!("{stats}: read {} lines of {:?}", record.lines, record.path()),
            [first, rest @ ..] => {
                stats.add(Metric::SourceFilesFailed, 1);
                let more = if rest.is_empty() {
                    String::new()
                } else {
                    format!(" (and {} more)", rest.len())
                };
                stats.note_error(format!("{now_at:?} was delivered except {first}{more}"));
            }
        }
    }

    /// Without the sync, a power cut could bring back a file whose cursor is forgotten.
    fn forget_gone(&mut self, queue: &mut WriteQueue) {
        let gone = std::mem::take(&mut self.gone);
        let folders: BTreeSet<_> =
            gone.iter().flat_map(|(_, path)| path.ancestors().skip(1)).collect();
        for folder in folders {
            if let Err(error) =
                absent_is_none(self.disk.sync_folder(&self.options.files.dir.join(folder)))
            {
                self.fail_on("sync", folder, &error);
                return;
            }
        }
        let keys: Vec<_> = gone.into_iter().map(|(key, _)| key).collect();
        let notes = receipt_notes(&self.outlet, &keys);
        let changes = keys.into_iter().chain(notes).map(|key| (key, None)).collect();
        queue.push(Batch::default(), changes);
    }

    fn fail_on(&mut self, verb: &str, path: &Path, error: &io::Error) {
        self.fail(format!(
            "cannot {verb} {:?}: {error}; trying again",
            self.options.files.dir.join(path)
        ));
    }

    fn fail(&mut self, cause: String) {
        self.round.get_or_insert_default().has_failed = true;
        self.caught_up.spoil_round();
        self.outlet.stats.fail(READING, cause);
    }
}

/// The keys of the notes that go when these cursors do.
fn receipt_notes(outlet: &Outlet, keys: &[Key]) -> Vec<Key> {
    keys.iter().map(|key| receipt_key(key)).filter(|note| outlet.resume(note).is_some()).collect()
}

/// Such a cursor is left as it is, in case the source that wrote it comes back.
fn report_unreadable_cursors(outlet: &Outlet) {
    let cursors = outlet.keys(&[]).into_iter().filter(|key| !is_receipt_key(key));
    let cursors = cursors.filter_map(|key| outlet.resume(&key));
    let unreadable = cursors.filter(|at| at.furthest.state::<Record>().is_none()).count();
    if unreadable > 0 {
        outlet.stats.add(Metric::SourceErrors, 1);
        outlet.stats.note_error(format!(
            "{unreadable} of its cursors are not a spooldir's, so their files are read from the \
             start; if another type of source had this name, rename this one"
        ));
    }
}
