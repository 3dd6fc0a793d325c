//! The order of work. Each file with something new gets one batch a round, so none starves.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::fmt::Display;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;

use super::copies::family;
use super::listing::FileId;
use super::options::Taildir;
use super::scan::Held;
use super::start::{FirstStart, StartPoint};
use super::tail::Tail;
use super::turn::{Taken, Turn};
use crate::base::disk::{self, Disk};
use crate::channel::{Change, Cursor};
use crate::event::{Batch, HeaderBuf};
use crate::source::Outlet;
use crate::source::outlet::{Rereadable, Step, WriteQueue};
use crate::source::text::LineSplitter;

/// The key of a cursor that says the very first start is over. The others are eight bytes.
const STARTED: &[u8] = b"started";
/// However large the folders, listing them takes at most this share of the time.
const LISTING_ONE_PART_IN: u32 = 10;
const POLL_ONCE_EVERY: Duration = Duration::from_millis(20);
const READING: &str = "reading";

pub struct Tailer {
    pub options: Taildir,
    pub disk: Arc<dyn Disk>,
    pub outlet: Arc<Outlet>,
    pub once: bool,
    /// Oldest first.
    pub tails: BTreeMap<u64, Tail>,
    pub next_key: u64,
    pub forgotten: Vec<u64>,
    pub held: Held,
    /// From the very first start, for the files that have no cursor yet.
    pub start_points: HashMap<FileId, StartPoint>,
    pub handles_max: usize,
    /// Something waits for time to pass, so `--once` is not done.
    pub is_settling: bool,
    has_failed: bool,
    splitter: LineSplitter,
    round: Round,
    poll_at: Duration,
}

#[derive(Default)]
struct Round {
    queue: VecDeque<u64>,
    /// Opened and synced.
    ready: VecDeque<u64>,
    /// Those with more to read, for the next round.
    again: Vec<u64>,
    /// The families in which an older file is behind.
    behind: HashSet<PathBuf>,
    is_unpacking: bool,
}

impl Rereadable for Tailer {
    fn step(&mut self, queue: &mut WriteQueue) -> io::Result<Step> {
        let stats = self.outlet.stats.clone();
        let _busy = stats.busy();
        let now = self.outlet.clock.elapsed();
        if now >= self.poll_at {
            self.poll(queue)?;
        } else if !queue.is_written() {
            return Ok(Step::Blocked);
        } else if let Some(key) = self.round.ready.pop_front() {
            self.take_turn(key, queue)?;
        } else if !self.round.queue.is_empty() {
            self.prepare_some();
        } else if !self.round.again.is_empty() {
            self.round.again.sort_unstable();
            self.round = Round { queue: self.round.again.drain(..).collect(), ..Round::default() };
        } else if self.once && !self.is_settling {
            return Ok(Step::Finished);
        } else {
            if self.once {
                self.poll_at = self.poll_at.min(now + POLL_ONCE_EVERY);
            }
            return Ok(Step::Idle(self.poll_at - now));
        }
        Ok(Step::Worked)
    }
}

impl Tailer {
    /// Takes the first look, so that "the end" is where it was when the agent started.
    pub fn open(
        options: Taildir,
        disk: Arc<dyn Disk>,
        outlet: Arc<Outlet>,
        once: bool,
    ) -> anyhow::Result<Self> {
        let (mut keys, mut tails) = (outlet.keys(&[]), BTreeMap::new());
        let has_started = keys.remove(STARTED);
        for key in keys {
            let tail =
                outlet.resume(&key).and_then(|at| Tail::resume(at, options.lines.skip_lines));
            let number = key.try_into().ok().map(u64::from_be_bytes);
            let (number, tail) = (number.zip(tail))
                .context("its name has the state of another type of source; rename it")?;
            tails.insert(number, tail);
        }
        // By the clock, so that a key forgotten in one channel is not reused while another has it.
        let next_key = (tails.keys().next_back().map_or(0, |last| last + 1))
            .max((outlet.clock.wall_ms() as u64) << 16);
        let mut tailer = Self {
            splitter: LineSplitter::new(options.lines.clone()),
            options,
            disk,
            outlet,
            once,
            tails,
            next_key,
            forgotten: Vec::new(),
            held: Held::default(),
            start_points: HashMap::new(),
            handles_max: 4 * disk::files_at_once(),
            is_settling: false,
            has_failed: false,
            round: Round::default(),
            poll_at: Duration::ZERO,
        };
        if !has_started {
            let listing = tailer.list();
            tailer.start_points =
                FirstStart::new(&*tailer.disk, &tailer.options)?.start_points(&listing);
            tailer.scan(&listing);
            tailer
                .start_points
                .retain(|id, _| listing.files.get(id).is_some_and(|at| at.is_selected));
            let mut changes = tailer.unsaved()?;
            changes.push((STARTED.to_vec(), Some(Cursor::default())));
            let mut queue = WriteQueue::new(tailer.outlet.clone());
            queue.push(Batch::default(), changes);
            queue.flush()?;
        }
        Ok(tailer)
    }

    /// Scans, and queues the files that have something new. A round under way is finished first.
    fn poll(&mut self, queue: &mut WriteQueue) -> io::Result<()> {
        let began = self.outlet.clock.elapsed();
        let listing = self.list();
        let listing_took = self.outlet.clock.elapsed() - began;
        if !std::mem::take(&mut self.has_failed) {
            self.outlet.stats.recover(READING);
        }
        self.is_settling = false;
        self.scan(&listing);
        let queued: HashSet<_> = self.round.queue.iter().chain(&self.round.ready).collect();
        let due = self.tails.iter().filter(|(key, tail)| tail.is_due() && !queued.contains(key));
        self.round.again = due.map(|(key, _)| *key).collect();
        if queue.is_written() {
            queue.push(Batch::default(), self.unsaved()?);
        }
        let pause = self.options.poll_interval.0.max(listing_took * LISTING_ONE_PART_IN);
        self.poll_at = self.outlet.clock.elapsed() + pause;
        Ok(())
    }

    fn unsaved(&mut self) -> io::Result<Vec<Change>> {
        let mut changes: Vec<_> =
            self.forgotten.drain(..).map(|key| (key.to_be_bytes().to_vec(), None)).collect();
        for (key, tail) in self.tails.iter_mut().filter(|(_, tail)| tail.is_unsaved) {
            changes.push((key.to_be_bytes().to_vec(), Some(tail.save()?)));
        }
        Ok(changes)
    }

    /// Opens the next few files and syncs them together, or a power cut could leave one shorter
    /// than its cursor.
    fn prepare_some(&mut self) {
        let mut unsynced = Vec::new();
        while self.round.ready.len() < self.handles_max / 4
            && let Some(key) = self.round.queue.pop_front()
        {
            let Some(tail) = self.tails.get_mut(&key).filter(|tail| tail.is_due()) else {
                continue;
            };
            if self.round.behind.contains(&family(tail.record.origin())) {
                self.round.again.push(key);
                continue;
            }
            let opened = tail.open(&*self.disk).and_then(|content| {
                content.map(|content| Ok((content.file.stat()?, content.file))).transpose()
            });
            match opened {
                Ok(Some((stat, file))) => {
                    tail.observe(stat, &*self.outlet.clock);
                    if tail.synced != Some(stat) {
                        unsynced.push((key, stat, file));
                    }
                    self.round.ready.push_back(key);
                }
                Ok(None) => self.is_settling = true,
                Err(error) => {
                    let path = tail.record.path().to_owned();
                    self.fail_on(&path, &error);
                }
            }
        }
        let files: Vec<_> = unsynced.iter().map(|(.., file)| file.clone()).collect();
        if let Err(error) = self.disk.sync_together(&files) {
            self.round.ready.clear();
            return self.fail(format!("cannot sync the files that it follows: {error}"));
        }
        for (key, stat, _) in unsynced {
            self.tails.entry(key).and_modify(|tail| tail.synced = Some(stat));
        }
    }

    fn take_turn(&mut self, key: u64, queue: &mut WriteQueue) -> io::Result<()> {
        let Some(tail) = self.tails.get_mut(&key) else { return Ok(()) };
        let Some((content, stat)) = tail.content.clone().zip(tail.synced) else { return Ok(()) };
        let (round, family) = (&mut self.round, family(tail.record.origin()));
        // One decoder at a time bounds the memory.
        let must_wait = content.compression.is_some() && round.is_unpacking;
        let first_line = tail.record.lines.max(self.options.lines.skip_lines) + 1;
        let taken = match must_wait || round.behind.contains(&family) {
            true => Ok(Taken { has_more: true, ..Taken::default() }),
            false => {
                Turn { options: &self.options, outlet: &self.outlet, splitter: &mut self.splitter }
                    .take(tail, &content, stat)
            }
        };
        let Taken { mut batch, has_more, is_settling } = match taken {
            Ok(taken) => taken,
            Err(error) => {
                tail.unpacking = None;
                let path = tail.record.path().to_owned();
                self.fail_on(&path, &error);
                return Ok(());
            }
        };
        let is_behind = tail.position < tail.must_reach;
        round.is_unpacking |= tail.unpacking.is_some();
        self.is_settling |= is_settling && is_behind || tail.is_displaced;
        if has_more && (is_behind || !self.once) {
            round.again.push(key);
        }
        if has_more && is_behind {
            round.behind.insert(family);
        }
        if tail.is_unsaved {
            batch.common = headers(&self.options, tail);
            // Lines are counted only in a file that is read from its start.
            let lines = (tail.record.start == 0).then_some(first_line..=tail.record.lines);
            crate::source::text::note_origin(&mut batch, tail.record.origin(), lines);
            let changes = vec![(key.to_be_bytes().to_vec(), Some(tail.save()?))];
            queue.push(batch, changes);
        }
        if !tail.may_stay_open {
            tail.content = None;
        }
        Ok(())
    }

    pub fn fail_on(&mut self, path: &Path, error: &io::Error) {
        self.fail(format!("cannot read {path:?}: {error}"));
    }

    pub fn fail(&mut self, cause: impl Display) {
        self.has_failed = true;
        self.outlet.stats.fail(READING, format!("{cause}; trying again"));
    }
}

fn headers(options: &Taildir, tail: &Tail) -> HeaderBuf {
    let origin = tail.record.origin();
    let group = options.group_of(origin).or_else(|| options.group_of(tail.record.path()));
    let mut headers = group.cloned().unwrap_or_default();
    if let Some(name) = &options.file_header {
        headers.set(name, origin.as_os_str().as_bytes());
    }
    if let Some(name) = &options.basename_header {
        headers.set(name, origin.file_name().unwrap_or_default().as_bytes());
    }
    headers
}
