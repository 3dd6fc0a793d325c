//! The source's main loop. Each step does the most urgent of four jobs: scan the folders, refresh
//! the tails that file events name, save changed cursors, or read one batch. However slow the steps
//! are, a batch is read between any two looks at the files.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use tokio::sync::Notify;

use super::files::events::{ChangedPaths, FileEvents};
use super::files::listing::Listing;
use super::handover::{Selection, tails_of_other_sources};
use super::options::Taildir;
use super::pods::{self, Pods};
use super::reader::{Reader, Taken};
use super::rotation::FollowedFiles;
use super::rotation::start::FirstStart;
use super::rounds::Rounds;
use super::saver::{LastBatch, QueueState, Saver, save_tail};
use super::setup::{READING, Setup};
use super::tail::{Tail, Tails};
use super::watermark::ScanTime;
use crate::base::disk::Disk;
use crate::channel::Cursor;
use crate::event::Batch;
use crate::source::outlet::{Outlet, Rereadable, Step, WriteQueue};
use crate::source::text::note_origin;
use crate::telemetry::Metric;

/// The key of a cursor which records that the very first start is over, and holds the source's
/// `Selection`. A tail's key has eight bytes, so the two cannot clash.
pub const STARTED: &[u8] = b"started";
const FOLLOWING_LINKS: &str = "following links";
const MATCHING: &str = "matching";
/// However large the folders are, listing them takes at most this share of the time.
const LISTING_ONE_PART_IN: u32 = 10;
/// File events are gathered this long, so that a busy log is not synced for each line.
const EVENTS_EVERY: Duration = Duration::from_millis(10);
/// The pause between scans under `--once`, while a decision about some file is pending.
const SCAN_ONCE_EVERY: Duration = Duration::from_millis(20);

pub struct Tailer {
    setup: Setup,
    followed: FollowedFiles,
    reader: Reader,
    rounds: Rounds,
    saver: Saver,
    events: Option<FileEvents>,
    pods: Option<Pods>,
    /// The key of the tail at each path, by which a file event finds its tail.
    by_path: HashMap<PathBuf, u64>,
    link_targets: HashSet<PathBuf>,

    /// Whether the source has looked at the files, and has not tried to read since.
    owes_turn: bool,
    scan_at: Duration,
    /// File events can bring the next scan forward, but not to before this time.
    earliest_scan: Duration,
    earliest_events: Duration,
    /// The last scan whose files have been handed to the queue, up to their lengths at that scan.
    watermark: ScanTime,
}

impl Rereadable for Tailer {
    fn step(&mut self, queue: &mut WriteQueue) -> io::Result<Step> {
        self.saver.flush(&self.setup)?;
        let now = self.setup.now();
        let has_changes = self.events.as_ref().is_some_and(FileEvents::has_changes);
        let may_look = !std::mem::take(&mut self.owes_turn);
        if may_look && now >= self.scan_at {
            self.scan(queue)?;
            self.owes_turn = true;
        } else if may_look && has_changes && now >= self.earliest_events {
            self.follow_events();
            self.owes_turn = true;
        } else if self.saver.is_due(queue) && self.saver.cursor_queue.is_written() {
            let pace = if queue.is_written() { QueueState::Written } else { QueueState::Blocked };
            self.saver.save(&mut self.followed, pace, &self.setup)?;
            self.owes_turn = !may_look;
        } else if !queue.is_written() || !self.saver.cursor_queue.is_written() {
            return Ok(Step::Blocked);
        } else if let Some(key) = self.rounds.pop() {
            self.take_turn(key, queue)?;
        } else {
            self.measure();
            // What has come since the first scan does not keep `--once` from finishing.
            let is_caught_up = self.watermark.number > 0 || !self.setup.is_settling.get();
            if self.setup.is_once && is_caught_up {
                return Ok(Step::Finished);
            } else if self.setup.is_once {
                self.scan_at = self.scan_at.min(self.earliest_scan.max(now + SCAN_ONCE_EVERY));
            }
            let due =
                if has_changes { self.earliest_events.min(self.scan_at) } else { self.scan_at };
            return Ok(Step::Idle(due.saturating_sub(now)));
        }
        Ok(Step::Worked)
    }

    fn finish(&mut self, _: &mut WriteQueue) -> io::Result<()> {
        self.saver.save(&mut self.followed, QueueState::Stopping, &self.setup)
    }

    fn caught_up_at_ms(&self) -> Option<i64> {
        (self.watermark.number > 0).then_some(self.watermark.wall_ms)
    }

    fn wake_up(&self) -> Option<Arc<Notify>> {
        self.events.as_ref().map(FileEvents::wake_up)
    }
}

impl Tailer {
    /// Resumes the tails from their cursors. The very first start also lists the files at once, so
    /// that `start = "end"` means the end as it is at this moment.
    pub fn open(
        options: Taildir,
        disk: Arc<dyn Disk>,
        outlet: Arc<Outlet>,
    ) -> anyhow::Result<Self> {
        let setup = Setup::new(options, disk, outlet.clone());
        let mut keys = outlet.keys(&[]);
        let mut followed = FollowedFiles::new(&setup);
        let has_started = keys.remove(STARTED);
        keys.retain(|key| key.len() == size_of::<u64>() || !key.starts_with(pods::KEY_PREFIX));
        for key in keys {
            let tail = outlet.resume(&key).and_then(|resume| Tail::resume(resume, &setup));
            let number = key.try_into().ok().map(u64::from_be_bytes);
            let (number, tail) = (number.zip(tail)).context(
                "it has the state of another type of source; see `spoolway channel discard`",
            )?;
            followed.resume(number, tail, &setup);
        }
        let mut tailer = Self {
            followed,
            reader: Reader::new(&setup),
            setup,
            rounds: Rounds::default(),
            saver: Saver::new(outlet),
            events: None,
            pods: None,
            by_path: HashMap::new(),
            link_targets: HashSet::new(),

            owes_turn: false,
            scan_at: Duration::ZERO,
            earliest_scan: Duration::ZERO,
            earliest_events: Duration::ZERO,
            watermark: ScanTime::default(),
        };
        tailer.take_up_selection(has_started)?;
        Ok(tailer)
    }

    /// Makes the source finish once it has read what the files hold, for `--once`.
    pub fn end_when_read(&mut self) {
        self.setup.is_once = true;
    }

    pub(super) fn use_pods(&mut self, pods: Pods) {
        self.pods = Some(pods);
    }

    pub fn watch_folders(&mut self) {
        let outlet = &self.setup.outlet;
        self.events = Some(FileEvents::new(outlet.stats.clone(), outlet.clock.clone()));
    }

    /// Decides where to begin in the files that are new to the source, because this is its very
    /// first start or because its globs were edited.
    fn take_up_selection(&mut self, has_started: bool) -> anyhow::Result<()> {
        let selection = Selection::of(&self.setup.options);
        let stored = self.setup.outlet.resume(STARTED);
        let stored = stored.and_then(|resume| resume.furthest.state::<Selection>());
        if stored == Some(selection) {
            return Ok(());
        }
        // An earlier release stored no selection, so nothing shows that it has been edited.
        if !has_started || stored.is_some() {
            self.take_over_from_other_sources();
        }
        if !has_started {
            self.skip_at_first_start()?;
        }
        self.saver.save(&mut self.followed, QueueState::Written, &self.setup)?;
        let started = (STARTED.to_vec(), Some(Cursor::new(0, &selection)?));
        self.saver.cursor_queue.push(Batch::default(), vec![started]);
        Ok(self.saver.cursor_queue.flush()?)
    }

    fn take_over_from_other_sources(&mut self) {
        let others = tails_of_other_sources(&self.followed.tails, &self.setup);
        if !others.is_empty() {
            let stats = &self.setup.outlet.stats;
            tracing::info!("{stats}: going on where other sources stand in {} logs", others.len());
        }
        for (key, tail) in others {
            self.followed.take_over(key, tail, &self.setup);
        }
    }

    fn skip_at_first_start(&mut self) -> anyhow::Result<()> {
        let first = FirstStart::new(&*self.setup.disk, &self.setup.options)?;
        let listing = self.followed.list(&self.setup);
        // A crash may have come between the first cursors and the one that ends the first start.
        let tracked: HashSet<_> =
            self.followed.tails.values().map(|tail| tail.record.file).collect();
        let untracked = listing.files.iter().filter(|(id, _)| !tracked.contains(id));
        let skips = untracked.filter_map(|(id, file)| Some((*id, first.skip_in(file)?)));
        self.followed.skips = skips.collect();
        self.followed.skip_files(&listing, &self.setup);
        Ok(())
    }

    fn scan(&mut self, queue: &WriteQueue) -> io::Result<()> {
        let setup = &self.setup;
        let stats = &self.setup.outlet.stats;
        if !setup.has_failed.take() {
            stats.recover(READING);
        }
        setup.is_settling.set(false);
        setup.scan.update(|last| ScanTime { number: last.number + 1, wall_ms: setup.wall_ms() });
        if let Some(events) = &self.events {
            // The scan covers whatever else the events so far have reported.
            note_events(&events.take_changes(), &self.by_path, &mut self.followed.tails, setup);
        }
        for tail in self.followed.tails.values_mut() {
            if let Some((_, position)) =
                tail.unsynced.take_if(|(write, _)| queue.has_synced(*write))
            {
                tail.synced_position = position;
            } else if queue.is_synced() {
                tail.synced_position = tail.position;
            }
        }
        let began = setup.now();

        let listing = {
            let _busy = stats.busy();
            self.followed.list(setup)
        };
        let shortest_pause = (setup.now() - began) * LISTING_ONE_PART_IN;
        if let Some(events) = &mut self.events {
            events.watch(&listing);
        }
        self.followed.scan(&listing, began, setup);
        report_unmatched(&listing, setup);
        if let Some(pods) = &mut self.pods {
            let changes = pods.update(log_paths(&listing, &self.followed.tails))?;
            if !changes.is_empty() {
                self.saver.cursor_queue.push(Batch::default(), changes);
            }
        }

        for (key, _) in self.followed.tails.iter().filter(|(_, tail)| tail.is_due()) {
            self.rounds.add(*key);
        }
        self.earliest_scan = setup.now() + shortest_pause.max(EVENTS_EVERY);
        self.scan_at = setup.now() + shortest_pause.max(setup.options.poll_interval.0);
        if self.events.is_some() {
            self.by_path = self.followed.by_path();
            self.link_targets = listing.links.into_keys().collect();
        }
        self.saver.has_changes = true;
        self.measure();
        Ok(())
    }

    /// Refreshes the tails whose files were written to. Any other change to a selected name brings
    /// the next scan forward.
    fn follow_events(&mut self) {
        let Some(changed) = self.events.as_ref().map(FileEvents::take_changes) else { return };
        let setup = &self.setup;
        note_events(&changed, &self.by_path, &mut self.followed.tails, setup);
        let mut needs_scan = false;
        for path in &changed.paths {
            let key = self.by_path.get(path).copied();
            let tail = key.and_then(|key| self.followed.tails.get_mut(&key));
            let Some((key, tail)) = key.zip(tail.filter(|tail| !tail.is_lost())) else {
                needs_scan |=
                    setup.options.pattern_of(path).is_some() || self.link_targets.contains(path);
                continue;
            };
            if !tail.record.is_dormant
                && let Err(error) = tail.refresh(setup)
            {
                setup.fail_on(path, &error);
            }
            needs_scan |= tail.is_lost() || changed.renewed.contains(path);
            self.rounds.add(key);
        }
        if needs_scan {
            self.scan_at = self.scan_at.min(self.earliest_scan);
        }
        self.earliest_events = setup.now() + EVENTS_EVERY;
    }

    /// Reads one batch from the tail with this key, unless the tail has to wait for another.
    fn take_turn(&mut self, key: u64, queue: &mut WriteQueue) -> io::Result<()> {
        let setup = &self.setup;
        let _busy = setup.outlet.stats.busy();
        if setup.options.lines.has_column_names() {
            super::column_names::inherit(key, &mut self.followed.tails);
        }
        let Some(tail) = self.followed.tails.get_mut(&key).filter(|tail| tail.is_due()) else {
            self.reader.release_decoder(key);
            return Ok(());
        };
        if tail.record.archive_size.is_some() && self.reader.is_decoder_taken(key) {
            self.rounds.go_on_with(key, tail);
            return Ok(());
        }
        if self.rounds.must_wait(tail) {
            self.reader.release_decoder(key);
            self.rounds.add(key);
            return Ok(());
        }
        let headers = setup.options.headers(&tail.record.origin, &tail.record.path);
        let mut verdict = None;
        if let Some(pods) = &mut self.pods {
            verdict = pods.judge([&tail.record.origin, &tail.record.path], &headers);
            if verdict.is_none() {
                // The next scan gives the tail another turn. `--once` does not outwait an outage.
                self.reader.release_decoder(key);
                setup.is_settling.update(|is_settling| is_settling || !pods.is_failing());
                return Ok(());
            }
        }
        let before = LastBatch {
            key,
            position: tail.position,
            record: tail.record.clone(),
            saved_seen_len: tail.saved_seen_len,
            is_outdated: false,
        };
        let taken = tail.open(setup).and_then(|content| match content {
            Some(content) => self.reader.take(key, tail, &content, setup),
            None => {
                self.reader.release_decoder(key);
                setup.is_settling.set(true);
                Ok(Taken::default())
            }
        });
        let Taken { batch, has_more } = taken.unwrap_or_else(|error| {
            self.reader.release_decoder(key);
            setup.fail_on(&tail.record.path, &error);
            Taken::default()
        });
        if has_more {
            self.rounds.go_on_with(key, tail);
        }
        if let Some(mut batch) = batch {
            let options = &setup.options;
            let record = &tail.record;
            batch.common.set_all(&headers);
            if let Some((pods, verdict)) = self.pods.as_ref().zip(verdict) {
                batch = pods.apply(verdict, batch);
            }
            // Lines are counted only in a file that is read from its start.
            let first_line = before.record.lines.max(options.lines.skip_lines) + 1;
            let lines = (record.start == 0).then_some(first_line..=record.lines);
            note_origin(&mut batch, &record.origin, lines);
            let write = queue.push(batch, vec![save_tail(key, tail)?]);
            tail.unsynced.get_or_insert((write, tail.position));
            self.saver.last_batch = Some(before);
        }
        self.saver.has_changes |= tail.is_unsaved;
        Ok(())
    }

    /// Updates the metrics, and advances the watermark.
    fn measure(&mut self) {
        let stats = &self.setup.outlet.stats;
        let tails = &self.followed.tails;
        let followed = tails.values().filter(|tail| !tail.is_lost() && !tail.record.is_dormant);
        let (files, unread) = followed
            .fold((0, 0), |(files, unread), tail| (files + 1, unread + tail.unread_bytes()));
        stats.set(Metric::SourceFilesFollowed, files);
        stats.set(Metric::SourceUnreadBytes, unread + self.followed.held_bytes);
        self.watermark = self.watermark.max(self.followed.watermark());
    }
}

/// Returns the paths of the files that are listed, and of the tails, whose files may be deleted.
fn log_paths<'a>(listing: &'a Listing, tails: &'a Tails) -> impl Iterator<Item = &'a Path> {
    let listed =
        listing.files.values().flat_map(|file| file.selected_as.iter().chain([&file.path]));
    let followed = tails.values().flat_map(|tail| [&tail.record.origin, &tail.record.path]);
    listed.chain(followed).map(PathBuf::as_path)
}

/// Tells the tails of the truncations and touches that a later look at their files could not show.
fn note_events(
    changed: &ChangedPaths,
    by_path: &HashMap<PathBuf, u64>,
    tails: &mut Tails,
    setup: &Setup,
) {
    for (path, size) in &changed.sizes {
        if let Some(tail) = by_path.get(path).and_then(|key| tails.get_mut(key))
            && let Err(error) = tail.note_size(size, setup)
        {
            setup.fail_on(path, &error);
        }
    }
    for (path, modified_ns) in &changed.touched {
        if !changed.paths.contains(path)
            && let Some(tail) = by_path.get(path).and_then(|key| tails.get_mut(key))
        {
            tail.note_touch(*modified_ns);
        }
    }
}

/// Warns of patterns that match no file, and of links that lead to none. Either would look like a
/// quiet log.
fn report_unmatched(listing: &Listing, setup: &Setup) {
    let patterns = setup.options.patterns.iter().enumerate();
    let unmatched = patterns.filter(|(number, _)| !listing.matched_patterns.contains(number));
    let written: Vec<_> =
        unmatched.map(|(_, (pattern, _))| format!("{:?}", pattern.written)).collect();
    let notice = (!written.is_empty()).then(|| format!("no file matches {}", written.join(", ")));
    let dangling = listing.dangling_link.as_ref().map(|link| {
        format!("the link {link:?} leads to no file; in a container, mount its target's folder too")
    });
    for (topic, notice) in [(MATCHING, notice), (FOLLOWING_LINKS, dangling)] {
        setup.outlet.stats.warn_with_notice(topic, notice);
    }
}
