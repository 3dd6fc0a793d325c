//! The source's main loop: list some keys, read the objects found, and review the cursors after
//! each sweep.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::download::{Downloads, ReadAhead};
use super::horizon::Horizon;
use super::input::{Input, Planned, Taken};
use super::options::ObjectSource;
use super::record::ObjectId;
use super::review::{report_arrivals, report_failed, review};
use super::sweep::{Candidate, Sweep};
use crate::base::backoff::Backoff;
use crate::channel::Key;
use crate::event::Batch;
use crate::part::Context;
use crate::source::outlet::{Outlet, Rereadable, Step, WriteQueue};
use crate::source::text::{LineSplitter, Refusal};
use crate::store::{Store, Unreadable};
use crate::telemetry::Metric;

const LISTING: &str = "listing its objects";
const READING: &str = "reading its objects";
const NOTHING_SELECTED: &str = "nothing to read";
const SOME_BROKEN: &str = "broken objects";
const OBJECTS_AHEAD: usize = 32;
const FORGOTTEN_IN_A_FRAME: usize = 500;
/// The number of tries in a row without progress, after which `--once` gives up.
const TRIES_MAX: u32 = 6;
/// After this many failures in a row a sweep starts over, since its token may have expired.
const TRIES_WITH_A_TOKEN: u32 = 3;
/// The most keys that are asked for at once. A file system's folder is read whole for each page, so
/// large pages keep that rare. A cloud store gives shorter pages.
const PAGE_KEYS: usize = 200_000;

/// The sizes that bound the source's requests and memory. The simulation makes them tiny.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The most keys that one poll lists, once the source has caught up.
    pub keys_in_a_poll: usize,
    pub piece_bytes: u64,
    pub download_threads: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { keys_in_a_poll: 10_000, piece_bytes: 4 << 20, download_threads: 16 }
    }
}

pub struct ObjectReader {
    source: ObjectSource,
    store: Arc<dyn Store>,
    context: Context,
    outlet: Arc<Outlet>,
    limits: Limits,
    downloads: Downloads,
    splitter: LineSplitter,
    horizon: Horizon,
    phase: Phase,
    sweep: Sweep,
    /// Whether the source is behind, and so lists all keys without a pause.
    is_catching_up: bool,
    planned: VecDeque<Planned>,
    input: Option<Input>,
    has_read_failed: bool,
    is_review_due: bool,
    /// The number of listings in a row that have failed.
    failed_listings: u32,
    /// The number of sweeps that have ended since an object was last finished.
    fruitless_sweeps: u32,
    backoff: Backoff,
    caught_up_at_ms: Option<i64>,
}

enum Phase {
    /// The source pauses until this elapsed time. It then starts a sweep, or goes on with one.
    Waiting { until: Duration, starts_sweep: bool },
    /// The source lists keys, of which the present poll has had this many.
    Listing { keys: usize },
    /// The source reads the objects that the poll has found.
    Reading,
    /// The source forgets these cursors, which the horizon has passed, and then ends the sweep.
    Forgetting { keys: Vec<Key> },
}

impl Rereadable for ObjectReader {
    fn step(&mut self, queue: &mut WriteQueue) -> io::Result<Step> {
        if !queue.is_written() {
            return Ok(Step::Blocked);
        }
        match &mut self.phase {
            &mut Phase::Waiting { until, starts_sweep } => {
                let wait = until.saturating_sub(self.outlet.clock.elapsed());
                if !wait.is_zero() {
                    return Ok(Step::Idle(wait));
                }
                if starts_sweep {
                    self.sweep = Sweep::new(self.outlet.clock.wall_ms(), &self.horizon);
                    self.has_read_failed = false;
                }
                self.phase = Phase::Listing { keys: 0 };
                Ok(Step::Worked)
            }
            &mut Phase::Listing { keys } => Ok(self.list(keys)),
            Phase::Reading => self.read_found(queue),
            Phase::Forgetting { keys } if keys.is_empty() => Ok(self.end_sweep()),
            Phase::Forgetting { .. } if !queue.is_synced() => Ok(Step::Blocked),
            Phase::Forgetting { keys } => {
                for chunk in std::mem::take(keys).chunks(FORGOTTEN_IN_A_FRAME) {
                    let changes = chunk.iter().map(|key| (key.clone(), None));
                    queue.push(Batch::default(), changes.collect());
                }
                Ok(Step::Worked)
            }
        }
    }

    fn caught_up_at_ms(&self) -> Option<i64> {
        self.caught_up_at_ms
    }
}

impl ObjectReader {
    pub fn new(
        source: &ObjectSource,
        store: Arc<dyn Store>,
        limits: Limits,
        context: &Context,
        outlet: Arc<Outlet>,
    ) -> Self {
        let ahead = ReadAhead {
            piece_bytes: limits.piece_bytes,
            bytes: 8 * limits.piece_bytes,
            threads: limits.download_threads,
        };
        let horizon = Horizon::default();
        Self {
            source: source.clone(),
            downloads: Downloads::new(store.clone(), context.stop.clone(), ahead),
            store,
            context: context.clone(),
            limits,
            splitter: LineSplitter::new(source.lines.clone()),
            phase: Phase::Waiting { until: Duration::ZERO, starts_sweep: true },
            sweep: Sweep::new(0, &horizon),
            horizon: Horizon::load(&outlet),
            outlet,
            is_catching_up: true,
            planned: VecDeque::new(),
            input: None,
            has_read_failed: false,
            is_review_due: true,
            failed_listings: 0,
            fruitless_sweeps: 0,
            backoff: Backoff::default(),
            caught_up_at_ms: None,
        }
    }

    /// Lists one page, after the `keys` that this poll has listed.
    fn list(&mut self, keys: usize) -> Step {
        let budget = if self.is_catching_up { usize::MAX } else { self.limits.keys_in_a_poll };
        let token = self.sweep.page_token.as_deref();
        let listed = self.source.check_folder(&self.context);
        let page = match listed.and_then(|()| self.store.list(token, PAGE_KEYS.min(budget - keys)))
        {
            Ok(page) => page,
            Err(_) if self.context.stop.is_cancelled() => return Step::Worked,
            Err(error) => {
                let location = &self.source.location;
                self.outlet.stats.fail(LISTING, format!("cannot list {location}: {error:#}"));
                self.failed_listings += 1;
                if self.context.once && self.failed_listings >= TRIES_MAX {
                    return Step::Finished;
                }
                let starts_sweep = self.failed_listings >= TRIES_WITH_A_TOKEN;
                let until = self.outlet.clock.elapsed() + self.backoff.next_delay();
                self.phase = Phase::Waiting { until, starts_sweep };
                return Step::Worked;
            }
        };
        // A sweep that has started over must also reach its end, or `--once` might never give up.
        if self.failed_listings < TRIES_WITH_A_TOKEN || page.next_token.is_none() {
            self.outlet.stats.recover(LISTING);
            self.failed_listings = 0;
        }
        let keys = keys + page.objects.len().max(1);
        self.sweep.add_page(page, &self.source, &self.horizon, &self.outlet);
        self.show_waiting();
        let ends_poll = self.sweep.is_listed || keys >= budget;
        self.phase = if ends_poll { Phase::Reading } else { Phase::Listing { keys } };
        Step::Worked
    }

    /// Reads one batch of the objects that the poll has found, or ends the poll.
    fn read_found(&mut self, queue: &mut WriteQueue) -> io::Result<Step> {
        if let Some(input) = self.input.take() {
            self.read(input, queue);
            return Ok(Step::Worked);
        }
        self.plan_ahead();
        self.show_waiting();
        if let Some(planned) = self.planned.pop_front() {
            let candidate = planned.candidate.clone();
            match planned.begin(&self.source, &self.downloads, &mut self.splitter) {
                Ok(input) => self.read(input, queue),
                Err(error) => self.give_up(&candidate, &error),
            }
        } else if !self.sweep.is_listed {
            let until = self.outlet.clock.elapsed() + self.source.keys.poll_interval.0;
            self.phase = Phase::Waiting { until, starts_sweep: false };
        } else if queue.is_synced() {
            self.phase = Phase::Forgetting { keys: self.update_horizon(queue)? };
        } else {
            return Ok(Step::Blocked);
        }
        Ok(Step::Worked)
    }

    /// Asks for the downloads of the next few candidates.
    fn plan_ahead(&mut self) {
        while self.planned.len() < OBJECTS_AHEAD
            && let Some(candidate) = self.sweep.next_candidate()
        {
            self.is_review_due = true;
            let name = &candidate.object.name;
            // Two plans for one object would each make a cursor, and so repeat its lines.
            if self.planned.iter().any(|other| other.candidate.object.name == *name) {
                self.sweep.leave_unread(&candidate);
                continue;
            }
            let id = ObjectId::of(&self.source.url_of(name));
            let cursors = id.cursors(&self.outlet, self.horizon.end());
            match Planned::new(candidate.clone(), id, cursors, &self.downloads) {
                Ok(planned) => self.planned.push_back(planned),
                Err(error) => self.give_up(&candidate, &error),
            }
        }
    }

    fn read(&mut self, mut input: Input, queue: &mut WriteQueue) {
        let taken = match input.read(&mut self.splitter, &self.outlet) {
            Ok(taken) => taken,
            Err(error) => return self.give_up(&input.candidate, &error),
        };
        self.report_flaws(&mut input, &taken);
        queue.push(taken.batch, taken.changes);
        if taken.is_last {
            self.outlet.stats.add(Metric::SourceFiles, 1);
            self.sweep.finished.insert(input.candidate.rank);
            self.fruitless_sweeps = 0;
        } else {
            self.input = Some(input);
        }
    }

    fn report_flaws(&self, input: &mut Input, taken: &Taken) {
        let stats = &self.outlet.stats;
        let url = &input.url;
        if std::mem::take(&mut input.has_replaced_unread) {
            let message = format!(
                "{url:?} was replaced before it was read to its end; its new content is read whole"
            );
            report_failed(stats, message);
        }
        if std::mem::take(&mut input.mends_broken) {
            stats.add(Metric::SourceFilesMended, 1);
        }
        if input.flaw.is_some() {
            stats.add(Metric::SourceFilesBroken, 1);
        }
        if let Some(line) = input.completed_line.take() {
            stats.add(Metric::SourcePossibleRepeats, 1);
            stats.note_error(format!(
                "{url:?} had ended in the middle of line {line}, whose start was delivered; the \
                 whole line is now delivered too"
            ));
        }
        // The start of a long line is a rejected event, which the sink counts.
        for (_, why) in taken.refused.iter().filter(|(_, why)| *why != Refusal::TooLong) {
            stats.reject(why.reason(), 1);
        }
        let refusal = taken.refused.first().map(|(line, why)| {
            let count = taken.refused.len();
            format!("{count} of the lines from line {line} on: {}", why.explanation())
        });
        for flaw in refusal.into_iter().chain(input.flaw.take()) {
            if !std::mem::replace(&mut input.has_failed, true) {
                stats.add(Metric::SourceFilesFailed, 1);
            }
            stats.note_error(format!("{url:?}: {flaw}"));
        }
    }

    /// Leaves an object to the next sweep.
    fn give_up(&mut self, candidate: &Candidate, error: &anyhow::Error) {
        self.sweep.leave_unread(candidate);
        // An object that is changing is no failure, until `--once` must end without it.
        let is_changing = error.is::<Unreadable>();
        let is_last_try = self.context.once && self.fruitless_sweeps + 1 >= TRIES_MAX;
        if self.context.stop.is_cancelled() || (is_changing && !is_last_try) {
            return;
        }
        self.has_read_failed = true;
        let url = self.source.url_of(&candidate.object.name);
        self.outlet.stats.fail(READING, format!("cannot read {url:?}: {error:#}"));
    }

    /// Brings the horizon up to date with the sweep, and returns the keys of the cursors behind it.
    fn update_horizon(&mut self, queue: &mut WriteQueue) -> io::Result<Vec<Key>> {
        // A folder that is not mounted looks empty. Its objects must not count as arrivals when
        // they are back.
        if self.sweep.selected > 0 {
            let arrivals = self.horizon.compare(&self.sweep.behind, self.source.selection());
            report_arrivals(&self.outlet.stats, &arrivals);
        }
        let mut passed_keys = Vec::new();
        if self.is_review_due {
            let outcome =
                review(&self.sweep, &mut self.horizon, &self.source, &self.outlet, queue)?;
            self.is_review_due = !outcome.is_final;
            passed_keys = outcome.passed_keys;
        }
        if let Some(change) = self.horizon.change(&self.outlet)? {
            queue.push(Batch::default(), vec![change]);
        }
        Ok(passed_keys)
    }

    fn end_sweep(&mut self) -> Step {
        let stats = &self.outlet.stats;
        if !self.has_read_failed {
            stats.recover(READING);
        }
        self.show_notices();
        let is_caught_up = self.sweep.oldest_unread.is_none();
        if is_caught_up {
            self.caught_up_at_ms = Some(self.sweep.began_ms);
        }
        let has_progressed = self.fruitless_sweeps == 0;
        if has_progressed || is_caught_up {
            self.backoff = Backoff::default();
        }
        self.fruitless_sweeps = self.fruitless_sweeps.saturating_add(1);
        if self.context.once && (is_caught_up || self.fruitless_sweeps >= TRIES_MAX) {
            return Step::Finished;
        }
        let has_backlog = self.sweep.overflow > 0 && has_progressed;
        self.is_catching_up = self.context.once || has_backlog;
        let wait = if has_backlog {
            Duration::ZERO
        } else if self.context.once {
            self.backoff.next_delay()
        } else {
            self.source.keys.poll_interval.0
        };
        self.phase =
            Phase::Waiting { until: self.outlet.clock.elapsed() + wait, starts_sweep: true };
        Step::Worked
    }

    /// Tells the user, once in each run, what a finished sweep has left unread for good.
    fn show_notices(&self) {
        let stats = &self.outlet.stats;
        let Sweep { selected, unselected, broken, first_broken, .. } = &self.sweep;
        let location = &self.source.location;
        let nothing_selected = (*selected == 0 && *unselected > 0).then(|| {
            format!("it selects none of the {unselected} objects in {location}; check `include`")
        });
        let some_broken = first_broken.as_ref().map(|url| {
            format!("objects that cannot be read to their end: {broken}, such as {url:?}")
        });
        for (topic, notice) in [(NOTHING_SELECTED, nothing_selected), (SOME_BROKEN, some_broken)] {
            stats.warn_with_notice(topic, notice);
        }
    }

    fn show_waiting(&self) {
        let waiting = self.sweep.waiting() + self.planned.len() as u64;
        self.outlet.stats.set(Metric::SourceFilesWaiting, waiting);
    }
}
