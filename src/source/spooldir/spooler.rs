//! The order of work on a spool folder. It never waits, so the simulation can drive it.
//!
//! Each step is durable before the next counts: the input, then its lines with its cursor, then
//! its retirement, and only then is its cursor forgotten.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::input::{Input, Opened, cursors_for};
use super::options::{OnComplete, Spooldir};
use super::record::{Record, inode_of};
use super::retire::{Finished, retire};
use super::scan::{Candidate, Scan};
use crate::base::disk::{Access, Disk, FileKind, Stat, absent_is_none};
use crate::channel::Key;
use crate::event::Batch;
use crate::source::Outlet;
use crate::source::outlet::PendingWrite;
use crate::source::text::lines::{LinePosition, LineSplitter};
use crate::telemetry::Metric;

const SETTLE_WITH_LEASE: Duration = Duration::from_secs(1);
const SETTLE_WITHOUT_LEASE: Duration = Duration::from_secs(10);
/// Finished files wait at most about this long to share a sync of their folder.
const RETIRE_EVERY: Duration = Duration::from_millis(250);
const RETIRE_AT_FILES: usize = 2048;
const READING: &str = "reading";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Worked,
    /// Waiting for room in a channel, or for its sync.
    Blocked,
    /// The last scan is used up.
    Idle,
}

pub struct Spooler {
    options: Spooldir,
    disk: Arc<dyn Disk>,
    pub outlet: Outlet,
    files_at_once: usize,
    splitter: LineSplitter,
    queue: VecDeque<Candidate>,
    opened: VecDeque<Opened>,
    input: Option<Input>,
    unwritten: Option<(PendingWrite, Option<Finished>)>,
    finished: VecDeque<(PendingWrite, Finished)>,
    /// Cursors to forget once these folders are synced.
    gone: Vec<(Key, PathBuf)>,
    retired_at: Duration,
    /// When each unsettled file was first seen as it now is, for those dated in the future.
    watched: HashMap<u64, (Stat, Duration)>,
    round: Round,
    /// Cursors whose file the last scan missed. A rename can hide a file from one listing.
    missed: BTreeSet<Key>,
    oddities: Vec<PathBuf>,
    /// With `--once`, the inodes that were there at the start.
    only: Option<HashSet<u64>>,
}

/// What has happened since the last scan.
#[derive(Default)]
pub struct Round {
    /// How soon something will be worth another scan.
    pub rescan_in: Option<Duration>,
    pub being_written: Option<PathBuf>,
    has_failed: bool,
    unsettled: HashSet<u64>,
}

impl Round {
    fn rescan_within(&mut self, wait: Duration) {
        self.rescan_in = Some(self.rescan_in.map_or(wait, |other| other.min(wait)));
    }
}

impl Spooler {
    pub fn new(
        options: Spooldir,
        disk: Arc<dyn Disk>,
        outlet: Outlet,
        files_at_once: usize,
    ) -> Self {
        Self {
            splitter: LineSplitter::new(options.line_rules(), LinePosition::default())
                .with_multiline(options.multiline.clone()),
            options,
            disk,
            outlet,
            files_at_once,
            queue: VecDeque::new(),
            opened: VecDeque::new(),
            input: None,
            unwritten: None,
            finished: VecDeque::new(),
            gone: Vec::new(),
            retired_at: Duration::ZERO,
            watched: HashMap::new(),
            round: Round::default(),
            missed: BTreeSet::new(),
            oddities: Vec::new(),
            only: None,
        }
    }

    pub fn round(&self) -> &Round {
        &self.round
    }

    /// Call when idle. With `once`, later scans pass over files that came after this one.
    pub fn scan(&mut self, once: bool) {
        let stats = self.outlet.stats.clone();
        let _busy = stats.busy();
        let last = std::mem::take(&mut self.round);
        self.watched.retain(|inode, _| last.unsettled.contains(inode));
        let scan = Scan::take(&*self.disk, &self.options, |path, stat| {
            self.only.as_ref().is_none_or(|only| only.contains(&stat.inode))
                && !self.is_done_and_kept(path, stat)
        });
        if let Some(error) = scan.errors.first() {
            self.fail(format!("{error}; trying again"));
        } else {
            self.find_gone(&scan);
        }
        for path in scan.oddities.iter().filter(|path| self.oddities.binary_search(path).is_err()) {
            let (stats, path) = (&self.outlet.stats, self.options.dir.join(path));
            tracing::warn!("{stats}: passing over {path:?}, which is not a regular file");
        }
        self.oddities = scan.oddities;
        self.oddities.sort();
        if scan.waiting > scan.candidates.len() as u64 {
            self.round.rescan_within(Duration::ZERO);
        }
        self.outlet.stats.set(Metric::SourceFilesWaiting, scan.waiting);
        stats.set(Metric::SourceFilesSetAside, scan.set_aside);
        stats.set_failed_files(
            scan.failed_files.iter().map(|path| path.display().to_string()).collect(),
        );
        self.queue = scan.candidates.into();
        if once && self.only.is_none() {
            self.only = Some(scan.inodes);
        }
    }

    /// Reads no more. Further steps retire what is finished.
    pub fn wind_down(&mut self) {
        self.queue.clear();
        self.opened.clear();
        self.input = None;
        // What a full channel refuses is read again at the next start.
        if self.unwritten.as_mut().is_some_and(|(pending, _)| !pending.try_write().unwrap_or(false))
        {
            self.unwritten = None;
        }
    }

    /// An error is a channel's, and final. Trouble with the folder is reported and tried again.
    pub fn step(&mut self) -> io::Result<Step> {
        let stats = self.outlet.stats.clone();
        let _busy = stats.busy();
        if let Some((mut pending, finished)) = self.unwritten.take() {
            if !pending.try_write()? {
                self.unwritten = Some((pending, finished));
                // Deleting a file may be just what makes room.
                self.retire_synced();
                return Ok(Step::Blocked);
            }
            self.finished.extend(finished.map(|finished| (pending, finished)));
        }
        let has_input = self.input.is_some() || !self.opened.is_empty() || !self.queue.is_empty();
        if !has_input
            || self.finished.len() >= RETIRE_AT_FILES
            || self.outlet.clock.elapsed() >= self.retired_at + RETIRE_EVERY
        {
            self.retire_synced();
        }
        if !self.gone.is_empty() {
            self.forget_gone()?;
        } else if let Some(input) = self.input.take() {
            self.read(input)?;
        } else if let Some(opened) = self.opened.pop_front() {
            self.begin(opened);
        } else if !self.queue.is_empty() {
            self.open_some();
        } else if !self.finished.is_empty() {
            return Ok(Step::Blocked);
        } else {
            if !self.round.has_failed {
                self.outlet.stats.recover(READING);
            }
            return Ok(Step::Idle);
        }
        Ok(Step::Worked)
    }

    fn is_done_and_kept(&self, path: &Path, stat: &Stat) -> bool {
        self.options.on_complete == OnComplete::Keep
            && (cursors_for(&*self.disk, &self.options, &self.outlet, path, stat).iter()).any(
                |(_, resume, record)| {
                    resume.is_agreed && record.is_finished && record.is_unchanged(stat)
                },
            )
    }

    fn find_gone(&mut self, scan: &Scan) {
        let missed_before = std::mem::take(&mut self.missed);
        for key in self.outlet.keys(&[]) {
            if inode_of(&key).is_some_and(|inode| scan.inodes.contains(&inode)) {
                continue;
            }
            let record = self.outlet.resume(&key).and_then(|at| Record::decode(&at.furthest));
            let Some(record) = record else { continue };
            // An empty folder may be a mount point whose files will come back.
            if scan.is_empty
                && (!record.is_finished || self.options.on_complete == OnComplete::Keep)
            {
                continue;
            }
            if missed_before.contains(&key) {
                self.gone.push((key, record.path().to_owned()));
            } else {
                self.missed.insert(key);
                self.round.rescan_within(Duration::ZERO);
            }
        }
    }

    /// Opens the next few files and syncs them together, or a power cut could leave one shorter
    /// than its cursor.
    fn open_some(&mut self) {
        let mut bytes = 0;
        while self.opened.len() < self.files_at_once && bytes < 8 * self.outlet.batch_bytes() as u64
        {
            let Some(Candidate { path, .. }) = self.queue.pop_front() else { break };
            match absent_is_none(self.open_if_settled(&path)) {
                Ok(opened) => {
                    let opened = opened.flatten();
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
        let file = self.disk.open(&self.options.dir.join(path), Access::Read)?;
        let stat = file.stat()?;
        if stat.kind != FileKind::Regular {
            return Ok(None);
        }
        let has_writer = file.has_writer();
        if has_writer == Some(true) {
            self.round.being_written = Some(path.to_owned());
            return Ok(None);
        }
        let default = if has_writer.is_some() { SETTLE_WITH_LEASE } else { SETTLE_WITHOUT_LEASE };
        let clock = &self.outlet.clock;
        let age_ms = clock.wall_ms() - stat.modified_ns / 1_000_000;
        let now = clock.elapsed();
        let since =
            self.watched.get(&stat.inode).filter(|seen| seen.0 == stat).map_or(now, |seen| seen.1);
        let quiet = Duration::from_millis(age_ms.max(0) as u64).max(now - since);
        let wait = self.options.settle.map_or(default, |settle| settle.0).saturating_sub(quiet);
        if wait.is_zero() {
            return Ok(Some(Opened { path: path.to_owned(), file, stat }));
        }
        if age_ms < 0 {
            self.watched.insert(stat.inode, (stat, since));
            self.round.unsettled.insert(stat.inode);
        }
        self.round.rescan_within(wait);
        Ok(None)
    }

    fn begin(&mut self, opened: Opened) {
        let path = opened.path.clone();
        match Input::begin(&*self.disk, &self.options, &self.outlet, opened, &mut self.splitter) {
            Ok(input) => self.input = Some(input),
            Err(error) => self.fail_on("read", &path, &error),
        }
    }

    fn read(&mut self, mut input: Input) -> io::Result<()> {
        match input.read(&mut self.splitter, self.outlet.batch_bytes()) {
            Err(error) => self.fail_on("read", &input.opened.path, &error),
            Ok(None) => self.round.rescan_within(Duration::ZERO),
            Ok(Some((lines, changes))) => {
                for (_, why) in lines.refused {
                    self.outlet.stats.reject(why.reason(), 1);
                }
                let pending = self.outlet.prepare(lines.batch, changes)?;
                let mut finished = None;
                if input.record.is_finished {
                    let Input { opened: Opened { path, stat, .. }, key, record, .. } = input;
                    finished = Some(Finished { path, inode: stat.inode, key, record });
                } else {
                    self.input = Some(input);
                }
                self.unwritten = Some((pending, finished));
            }
        }
        Ok(())
    }

    fn retire_synced(&mut self) {
        self.retired_at = self.outlet.clock.elapsed();
        let synced = self.finished.iter().take_while(|(pending, _)| pending.is_synced()).count();
        for (_, finished) in self.finished.drain(..synced).collect::<Vec<_>>() {
            if self.options.on_complete == OnComplete::Keep {
                self.count(&finished, &self.options.dir.join(&finished.path));
                continue;
            }
            match retire(&*self.disk, &self.options, &finished) {
                Ok(Some(target)) => {
                    self.count(&finished, &target);
                    self.gone.push((finished.key, finished.path));
                }
                Ok(None) => self.round.rescan_within(Duration::ZERO),
                Err(error) => self.fail(format!(
                    "cannot retire {:?}, whose lines are safe: {error}; make the folder writable, \
                     or set on_complete = \"keep\"",
                    self.options.dir.join(&finished.path)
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
    fn forget_gone(&mut self) -> io::Result<()> {
        let gone = std::mem::take(&mut self.gone);
        let folders: BTreeSet<_> =
            gone.iter().flat_map(|(_, path)| path.ancestors().skip(1)).collect();
        for folder in folders {
            if let Err(error) =
                absent_is_none(self.disk.sync_folder(&self.options.dir.join(folder)))
            {
                self.fail_on("sync", folder, &error);
                return Ok(());
            }
        }
        let changes = gone.into_iter().map(|(key, _)| (key, None)).collect();
        self.unwritten = Some((self.outlet.prepare(Batch::default(), changes)?, None));
        Ok(())
    }

    fn fail_on(&mut self, verb: &str, path: &Path, error: &io::Error) {
        self.fail(format!(
            "cannot {verb} {:?}: {error}; trying again",
            self.options.dir.join(path)
        ));
    }

    fn fail(&mut self, cause: String) {
        self.round.has_failed = true;
        self.outlet.stats.fail(READING, cause);
    }
}
