//! Takes a batch through a source's interceptors and selector, into its channels.
//!
//! Each channel keeps its own cursor for each input. After a crash they may differ, so the source
//! resumes from the least. The outlet cuts the batches at the other cursors, before the
//! interceptors run, and gives every channel only the parts that it lacks. A channel that gets none
//! of a batch's events still gets its cursors, and they need room like any frame.

use std::borrow::Cow;
use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::watch;

use super::branches::ChannelChains;
use super::counter::{Counter, Entry};
use super::lapse::SourceCursors;
use super::pending::{ChannelWrite, ChannelWrites, PendingSync};
use super::routing::Routing;
use crate::base::clock::Clock;
use crate::channel::totals::{Account, Subject};
use crate::channel::{Change, Channel, Cursor, Key, Progress};
use crate::event::{Batch, Fact};
use crate::interceptor::{Chain, Pass, TryAgain};
use crate::telemetry::{Metric, Stats};

const INTERCEPTING: &str = "running its interceptors";
/// A full disk gives no signal when it has room again, nor does an interceptor when it works again.
const RETRY_EVERY: Duration = Duration::from_millis(250);

/// One source's connection to its channels.
pub struct Outlet {
    pub stats: Arc<Stats>,
    pub clock: Arc<dyn Clock>,
    pub rules: RwLock<Rules>,
    pub channels: Vec<Arc<Channel>>,
    pub counter: Counter,
}

/// The part of an outlet that a reload can change while its source runs.
pub struct Rules {
    pub interceptors: Chain,
    pub routing: Routing,
    pub channel_chains: ChannelChains,
    /// Whether all writes are held back. The source then waits, as it does for a full channel.
    pub is_paused: bool,
}

impl Rules {
    /// Makes rules under which no channel has interceptors of its own.
    pub fn new(interceptors: Chain, routing: Routing) -> Self {
        Self { interceptors, routing, channel_chains: ChannelChains::default(), is_paused: false }
    }
}

/// Lets a source wait until a write that was held back is worth another try.
pub struct ChannelWatch(Vec<watch::Receiver<Progress>>);

impl ChannelWatch {
    /// Starts watching. Call this before the write that may have to wait, so no change is missed.
    pub fn new(outlet: &Outlet) -> Self {
        Self(outlet.channels.iter().map(|channel| channel.watch()).collect())
    }

    /// Waits until a channel has synced or freed space, or until it is time to try again anyway.
    pub async fn changed(&mut self) {
        let changes = self.0.iter_mut().map(|watch| Box::pin(watch.changed()));
        let _ = tokio::time::timeout(RETRY_EVERY, futures::future::select_all(changes)).await;
    }
}

/// A batch on its way into the channels.
pub enum PendingWrite {
    /// The batch as the source gave it, with the changes that say where the source stands after it.
    Taken(Batch, Vec<Change>),
    /// A batch like `Taken`, which the outlet may cut between any two events.
    Cuttable(Batch, Vec<Change>, EventsBefore),
    /// The unwritten parts of a batch that the outlet has cut.
    Parts(VecDeque<PendingWrite>),
    /// The frames for each channel, after the interceptors and the selector.
    Prepared(ChannelWrites),
    /// The running totals of earlier agents.
    Totals(Vec<Account>),
}

/// Tells how many of a batch's events lie before a position in their input. The position may be
/// before the batch's start.
pub type EventsBefore = Box<dyn Fn(u64) -> u64 + Send + Sync>;

impl PendingWrite {
    /// Returns true if some channel has the batch, which can then no longer be refused.
    pub fn has_begun(&self) -> bool {
        matches!(self, Self::Prepared(writes) if writes.has_begun())
    }
}

/// Where the channels stand on one input.
pub struct Resume {
    /// The cursor of the channel that has least, or `None` if some channel has nothing of the
    /// input.
    pub least: Option<Cursor>,
    pub furthest: Cursor,
    /// Whether every channel has the very same cursor.
    pub is_agreed: bool,
}

/// What one channel lacks of a batch.
struct Lacking {
    is_batch_new: bool,
    changes: Vec<Change>,
}

impl Outlet {
    /// Returns the size of batch that suits the smallest channel.
    pub fn batch_bytes(&self) -> usize {
        self.channels.iter().map(|channel| channel.batch_bytes()).min().unwrap_or(1)
    }

    /// Returns the keys that begin with `prefix` and have a cursor in some channel.
    pub fn keys(&self, prefix: &[u8]) -> BTreeSet<Key> {
        self.cursors().keys(prefix)
    }

    /// Returns true if a channel that is not optional is full, so that the source must wait.
    pub fn is_blocked(&self) -> bool {
        let rules = self.rules.read();
        let mut channels = self.channels.iter().enumerate();
        channels
            .any(|(index, channel)| channel.progress().is_full && !rules.routing.is_optional(index))
    }

    /// Returns where to go on with an input, or `None` if no channel has a cursor for it.
    pub fn resume(&self, key: &[u8]) -> Option<Resume> {
        let cursors = self.cursors().of_each_channel(key);
        Some(Resume {
            least: cursors.first()?.clone(),
            furthest: cursors.last()?.clone()?,
            is_agreed: cursors.iter().all(|cursor| *cursor == cursors[0]),
        })
    }

    /// Returns the next position after `offset` at which an event is known to have ended.
    ///
    /// A source of text must end its event and its batch there. Where text is divided can depend
    /// on when it is read: a stack trace that was sent after a pause may have grown since. Read
    /// again, it would be one event of which a channel has half, and no cut could mend that.
    pub fn next_event_end(&self, key: &[u8], offset: u64) -> Option<u64> {
        let cursors = self.cursors().of_each_channel(key).into_iter().flatten();
        cursors.map(|cursor| cursor.position).find(|position| *position > offset)
    }

    /// Returns a handle on the sync of everything that anyone has written to the channels so far.
    pub fn sync_of_all(&self) -> PendingSync {
        PendingSync::for_all(&self.channels, self.stats.clone())
    }

    /// Takes the write as far as it can go without waiting. Returns `None` if a channel is full or
    /// an interceptor has asked for another try, in which case the caller must call again later. An
    /// error comes from a channel, and is final.
    pub fn try_write(&self, write: &mut PendingWrite) -> io::Result<Option<PendingSync>> {
        let rules = self.rules.read();
        if rules.is_paused { Ok(None) } else { self.try_write_by(&rules, write) }
    }

    fn try_write_by(
        &self,
        rules: &Rules,
        write: &mut PendingWrite,
    ) -> io::Result<Option<PendingSync>> {
        loop {
            match write {
                PendingWrite::Prepared(writes) => return writes.try_write(self),
                PendingWrite::Totals(accounts) => return self.relay(rules, accounts),
                PendingWrite::Cuttable(batch, changes, events_before) => {
                    *write = self.cut(take(batch), take(changes), events_before);
                }
                PendingWrite::Parts(parts) => {
                    while let Some(part) = parts.front_mut() {
                        if self.try_write_by(rules, part)?.is_none() {
                            return Ok(None);
                        }
                        parts.pop_front();
                    }
                    return Ok(Some(self.sync_of_all()));
                }
                PendingWrite::Taken(batch, changes) => {
                    let Some(mut writes) = self.prepare(rules, batch, changes)? else {
                        return Ok(None);
                    };
                    // A write of cursors alone is prepared anew at each try. A batch may overtake
                    // it while it waits, and the batch's cursor must not then be set back.
                    if batch.events == 0 {
                        return writes.try_write(self);
                    }
                    *write = PendingWrite::Prepared(writes);
                }
            }
        }
    }

    /// Stores the accounts of earlier agents. Returns `None` if a required channel is full.
    fn relay(&self, rules: &Rules, accounts: &[Account]) -> io::Result<Option<PendingSync>> {
        let _posting = self.counter.lock();
        for (index, channel) in self.channels.iter().enumerate() {
            let changes = channel.relay(&self.stats.name, accounts)?;
            if changes.is_empty() {
                continue;
            }
            let end = channel.append(&self.cursors().draft(&Batch::default(), changes)?)?;
            if end.is_none() && !rules.routing.is_optional(index) {
                return Ok(None);
            }
        }
        Ok(Some(self.sync_of_all()))
    }

    /// Writes the counts that no batch has taken along. Call this only while every batch that the
    /// source has read is written, since a batch that is read again is also counted again.
    pub fn flush_totals(&self) -> io::Result<()> {
        let rules = self.rules.read();
        if rules.is_paused || !self.keeps_totals() {
            return Ok(());
        }
        self.counter.take_losses(&self.stats, self.channels.iter().map(Arc::as_ref));
        self.counter.lock().flush(self.cursors(), self.clock.wall_ms())
    }

    /// Does what `flush_totals` does, for a source that is about to end.
    pub fn flush_last_totals(&self) -> io::Result<()> {
        self.counter.lock().force_next_flush();
        self.flush_totals()
    }

    pub(super) fn keeps_totals(&self) -> bool {
        self.channels.iter().any(|channel| channel.totals_since_ms().is_some())
    }

    /// Cuts a batch wherever a channel stands within it, so that each channel has either all of a
    /// part or none. A part is committed with the cursor of the channel that stands at its end.
    fn cut(
        &self,
        mut rest: Batch,
        changes: Vec<Change>,
        events_before: &EventsBefore,
    ) -> PendingWrite {
        let mut parts = VecDeque::new();
        if let Some((key, Some(end))) = changes.first() {
            let mut events_cut = 0;
            let cursors = self.cursors().of_each_channel(key).into_iter().flatten();
            for cursor in cursors.filter(|cursor| cursor.position < end.position) {
                let run = rest.run_until(events_before(cursor.position) - events_cut, u64::MAX);
                if run.events > 0 {
                    let part = rest.slice(0..run.len);
                    parts.push_back(PendingWrite::Taken(part, vec![(key.clone(), Some(cursor))]));
                    rest.drop_front(run);
                    events_cut += u64::from(run.events);
                }
            }
        }
        let last = PendingWrite::Taken(rest, changes);
        if parts.is_empty() {
            return last;
        }
        parts.push_back(last);
        PendingWrite::Parts(parts)
    }

    /// Runs the interceptors and the selector, and drafts a frame for each channel that needs one.
    /// Returns `None` if that must be tried again later.
    fn prepare(
        &self,
        rules: &Rules,
        taken: &Batch,
        changes: &[Change],
    ) -> io::Result<Option<ChannelWrites>> {
        if taken.events > 0
            && let Some((key, Some(end))) = changes.first()
        {
            // Otherwise every channel would count the batch as one that it has, and drop it.
            let is_behind = |channel: &Arc<Channel>| {
                self.cursors().stored(channel, key).is_none_or(|old| old.position < end.position)
            };
            assert!(self.channels.iter().any(is_behind), "events must raise their input's cursor");
        }
        let mut earlier_wiring = None;
        if let Some((key, end)) = changes.first() {
            let Some(gaps) = rules.routing.record(self.cursors())? else { return Ok(None) };
            if let Some(end) = end {
                earlier_wiring =
                    gaps.iter().find_map(|gaps| gaps.wiring_at(self.cursors(), key, end.position));
            }
        }
        let wants_index = self.channels.iter().any(|channel| channel.wants_index());
        let mut pass = Pass { now_ms: self.clock.wall_ms(), wants_index, ..Pass::default() };
        let intercepted = rules.interceptors.apply(taken.clone(), &mut pass);
        let Some(batch) = self.unless_failed(intercepted) else { return Ok(None) };
        let (mut batches, unrouted) = match earlier_wiring {
            Some(wiring) => wiring.split(&batch, self.cursors()),
            None => rules.routing.split(&batch, self.channels.len()),
        };
        let branched = rules.channel_chains.apply(&mut batches, pass.now_ms);
        let Some(branched) = self.unless_failed(branched) else { return Ok(None) };
        if taken.events > 0 {
            self.stats.recover(INTERCEPTING);
        }
        self.stats.tap.offer(&batch);
        for share in batches.iter_mut().filter(|share| share.events > 0) {
            share.common.set_fact(Fact::Source, &self.stats.name);
            if let Some(stamp) = taken.common.view().fact(Fact::Stamp) {
                share.common.set_fact(Fact::Stamp, stamp);
            }
        }
        let made = batch.events.saturating_add(pass.filtered);
        let made_for = |channel| made.saturating_add(branched.added_in(channel));
        let changes = &*self.with_counts(taken, made_for, &batches, changes);
        let tally = [
            (Metric::SourceEvents, taken.events.into()),
            (Metric::SourceBytes, taken.data.len() as u64),
            (Metric::SourceFiltered, (pass.filtered + unrouted + branched.filtered).into()),
            (Metric::SourceUnmatched, (pass.unmatched + branched.unmatched).into()),
        ];
        let subject = self.count_losses(taken, changes);
        let is_fork = self.channels.len() > 1;
        let json_index = pass.index.map(Arc::new);
        let mut writes = Vec::new();
        for (index, (channel, share)) in self.channels.iter().zip(batches).enumerate() {
            let Lacking { is_batch_new, changes } = self.lacking_in(channel, changes);
            let share = if is_batch_new { share } else { Batch::default() };
            channel.stats().tap.offer(&share);
            let is_optional = rules.routing.is_optional(index);
            let mut write = ChannelWrite::new(channel.clone(), share, changes, is_optional);
            write.index.clone_from(&json_index);
            if let Some(subject) = &subject
                && is_batch_new
            {
                let made = made_for(index);
                write.count(
                    subject,
                    Entry::new(subject, taken.events, made, write.events(), is_fork),
                );
            }
            let is_current = write.end_lapse(self.cursors())?;
            if !is_current && !is_optional {
                return Ok(None);
            }
            writes.push(write);
        }
        let mut writes = ChannelWrites::new(writes, tally);
        // Batches are cut at the end of a gap only while a channel stands there. So the gap must be
        // filled durably before that channel moves on.
        writes.syncs_at_once = earlier_wiring.is_some();
        Ok(Some(writes))
    }

    /// Counts what the source has refused or lost while it read a batch, and returns whose events
    /// the batch holds. Returns `None` if no channel keeps totals.
    fn count_losses(&self, taken: &Batch, changes: &[Change]) -> Option<Subject> {
        if !self.keeps_totals() {
            return None;
        }
        // A channel that has the batch already has also had the count of the lines refused in it.
        let channels = self.channels.iter().map(Arc::as_ref);
        let lacking = channels
            .filter(|channel| taken.events == 0 || self.lacking_in(channel, changes).is_batch_new);
        self.counter.take_losses(&self.stats, lacking);
        Some(self.counter.subject_of(taken, &self.stats.name))
    }

    /// Reports an interceptor that has asked for another try, and then returns `None`.
    fn unless_failed<T>(&self, outcome: Result<T, TryAgain>) -> Option<T> {
        if let Err(TryAgain(cause)) = &outcome {
            self.stats.fail(INTERCEPTING, format!("{cause:#}; trying again"));
        }
        outcome.ok()
    }

    /// Returns what the channel lacks of a batch and its changes. A channel whose cursor is at the
    /// batch's end, or past it, has the batch already.
    fn lacking_in(&self, channel: &Channel, changes: &[Change]) -> Lacking {
        let mut is_batch_new = true;
        let mut lacking: Vec<Change> = Vec::with_capacity(changes.len());
        for change @ (key, new) in changes {
            // An input starts over by forgetting its cursor and setting it again in one write.
            let is_forgotten = matches!(lacking.last(), Some((last, None)) if last == key);
            let old = if is_forgotten { None } else { self.cursors().stored(channel, key) };
            let positions = old.zip(new.as_ref()).map(|(old, new)| (old.position, new.position));
            if positions.is_some_and(|(old, new)| old >= new) {
                is_batch_new = false;
            }
            if positions.is_none_or(|(old, new)| old <= new) {
                lacking.push(change.clone());
            }
        }
        Lacking { is_batch_new, changes: lacking }
    }

    /// For an input that gets a receipt, adds each channel's share of the batch to the counts in
    /// the input's cursor, so that the counts commit with the events that they count. `made_for`
    /// tells how many events the interceptors made on the way to a channel, filtered or not.
    fn with_counts<'c>(
        &self,
        taken: &Batch,
        made_for: impl Fn(usize) -> u32,
        shares: &[Batch],
        changes: &'c [Change],
    ) -> Cow<'c, [Change]> {
        let Some(input) = taken.common.view().input() else { return changes.into() };
        let key = input.to_be_bytes();
        let mut changes = changes.to_vec();
        let Some((_, Some(cursor))) = changes.iter_mut().find(|(changed, _)| *changed == key)
        else {
            return changes.into();
        };
        // The least cursor may lie before the batch's start, since an optional channel that is
        // behind and full does not move. So the counts go on from the nearest cursor, and are
        // taken as they are from a channel that stands at the batch's end.
        let standing = self.cursors().of_each_channel(&key).into_iter().flatten();
        let nearest = standing.rev().find(|other| other.position <= cursor.position);
        let is_counted = nearest.as_ref().is_some_and(|other| other.position == cursor.position);
        let nearest = nearest.unwrap_or_default();
        cursor.events_by_channel = nearest.events_by_channel;
        cursor.added_by_channel = nearest.added_by_channel;
        if !is_counted {
            for (index, (channel, share)) in self.channels.iter().zip(shares).enumerate() {
                let added = made_for(index).saturating_sub(taken.events);
                if added > 0 {
                    *cursor.added_by_channel.entry(channel.id()).or_default() += u64::from(added);
                }
                *cursor.events_by_channel.entry(channel.id()).or_default() +=
                    u64::from(share.events);
            }
        }
        changes.into()
    }

    pub(super) fn cursors(&self) -> SourceCursors<'_> {
        SourceCursors { source: &self.stats.name, channels: &self.channels }
    }
}
