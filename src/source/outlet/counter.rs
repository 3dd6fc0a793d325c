//! Keeps a source's running totals in those of its channels that an audit may depend on.
//!
//! A batch's counts commit in the batch's own frame. Counts without a frame, such as the events
//! that an optional channel goes without, wait here for the next frame or the next flush.

use std::collections::BTreeMap;
use std::io;
use std::sync::OnceLock;

use parking_lot::{Mutex, MutexGuard};

use super::lapse::SourceCursors;
use crate::base::host;
use crate::channel::totals::{Counts, Posting, Stamp, Subject};
use crate::channel::{Change, Channel};
use crate::event::{Batch, Fact};
use crate::telemetry::{Metric, Stats};

/// A full channel is made to take the count of what it has gone without once in this time.
const FORCE_EVERY_MS: i64 = 60_000;

#[derive(Default)]
pub struct Counter {
    host: OnceLock<String>,
    unposted: Mutex<Unposted>,
}

/// The counts that no frame has yet. Whoever changes the source's accounts holds the lock on this
/// value, from drafting the frame until it is written.
#[derive(Default)]
pub struct Unposted {
    /// The counts by the channel's id and their subject.
    counts: BTreeMap<(u64, Subject), Counts>,
    /// The losses that have been taken over from the source's metrics.
    losses_taken: Counts,
    forced_at_ms: Option<i64>,
}

/// What a batch adds to its account in one channel.
pub struct Entry {
    pub subject: Subject,
    pub counts: Counts,
}

impl Counter {
    pub fn lock(&self) -> MutexGuard<'_, Unposted> {
        self.unposted.lock()
    }

    /// Returns whose events a batch holds, as the source has taken it.
    pub fn subject_of(&self, taken: &Batch, source: &str) -> Subject {
        let common = taken.common.view();
        if let Some(Stamp { origin, period_ms, .. }) = Stamp::of(common)
            && !origin.id.is_empty()
        {
            return Subject::Stamped { origin, period_ms };
        }
        let host = common.fact(Fact::Host).unwrap_or_else(|| self.host.get_or_init(host::name));
        Subject::Read { host: host.to_owned(), source: source.to_owned() }
    }

    /// Takes over what the source has reported as lost or repeated since the last call, and counts
    /// it for each of `channels`.
    pub fn take_losses<'c>(&self, stats: &Stats, channels: impl Iterator<Item = &'c Channel>) {
        let mut unposted = self.lock();
        let destroyed = stats.get_uninherited(Metric::SourceDestroyed);
        let all = Counts {
            read: destroyed,
            destroyed,
            bytes_lost: stats.get_uninherited(Metric::SourceLostBytes),
            broken_files: stats.get_uninherited(Metric::SourceFilesBroken),
            mended_files: stats.get_uninherited(Metric::SourceFilesMended),
            possible_repeats: stats.get_uninherited(Metric::SourcePossibleRepeats),
            ..Counts::default()
        };
        let new = all.minus(unposted.losses_taken);
        if new == Counts::default() {
            return;
        }
        unposted.losses_taken = unposted.losses_taken.plus(new);
        for channel in channels.filter(|channel| channel.totals_since_ms().is_some()) {
            let subject = self.subject_of(&Batch::default(), &stats.name);
            unposted.add(channel, Entry { subject, counts: new });
        }
    }
}

impl Entry {
    /// Works out the entry of a channel that gets `given` events for the `taken` events of a batch,
    /// of which the interceptors have made `made`, with those that they dropped. Returns `None` if
    /// there is nothing to count.
    pub fn new(
        subject: &Subject,
        taken: u32,
        made: u32,
        given: u32,
        is_fork: bool,
    ) -> Option<Self> {
        let all = taken.max(made).max(given);
        let counts = Counts {
            read: taken.into(),
            added: (all - taken).into(),
            filtered: (all - given).into(),
            ..Counts::default()
        };
        // The origin's own account says all about events that pass a later agent unchanged.
        let is_stamped = matches!(subject, Subject::Stamped { .. });
        let is_passed_on = is_stamped && !is_fork && taken == all && given == all;
        (taken > 0 && !is_passed_on).then(|| Self { subject: subject.clone(), counts })
    }
}

impl Unposted {
    pub fn add(&mut self, channel: &Channel, Entry { subject, counts }: Entry) {
        let sum = self.counts.entry((channel.id(), subject)).or_default();
        *sum = sum.plus(counts);
    }

    /// Adds the entry to a frame, together with the counts that wait for the same account. Call
    /// `note_posted` once the frame is written.
    pub fn post(
        &self,
        cursors: SourceCursors<'_>,
        channel: &Channel,
        entry: &Entry,
        batch: &mut Batch,
        changes: &mut Vec<Change>,
    ) -> io::Result<()> {
        let mut counts = entry.counts;
        if !self.counts.is_empty()
            && let Some(waiting) = self.counts.get(&(channel.id(), entry.subject.clone()))
        {
            counts = counts.plus(*waiting);
        }
        channel.post(&posting(cursors, &entry.subject, counts), batch, changes)
    }

    pub fn note_posted(&mut self, channel: &Channel, entry: Entry) {
        self.counts.remove(&(channel.id(), entry.subject));
    }

    /// Writes the counts that wait, as far as their channels have room. Once in a while it also
    /// writes to a full channel, so that a crash cannot hide a loss altogether.
    pub fn flush(&mut self, cursors: SourceCursors<'_>, now_ms: i64) -> io::Result<()> {
        if self.counts.is_empty() {
            return Ok(());
        }
        let may_force = self.forced_at_ms.is_none_or(|at_ms| now_ms >= at_ms + FORCE_EVERY_MS);
        for ((channel_id, subject), counts) in std::mem::take(&mut self.counts) {
            let channel = cursors.channels.iter().find(|channel| channel.id() == channel_id);
            let channel = channel.expect("counts wait only for the source's own channels");
            let mut batch = Batch::default();
            let mut changes = Vec::new();
            channel.post(&posting(cursors, &subject, counts), &mut batch, &mut changes)?;
            let draft = cursors.draft(&batch, changes)?;
            let mut end = channel.append(&draft)?;
            if end.is_none() && may_force {
                self.forced_at_ms = Some(now_ms);
                end = channel.append_even_if_full(&draft)?;
            }
            if end.is_none() {
                self.counts.insert((channel_id, subject), counts);
            }
        }
        Ok(())
    }

    /// Makes the next flush write to full channels too, since the source is about to end.
    pub fn force_next_flush(&mut self) {
        self.forced_at_ms = None;
    }
}

fn posting<'a>(cursors: SourceCursors<'a>, subject: &'a Subject, counts: Counts) -> Posting<'a> {
    let fork = match cursors.channels {
        [_] => None,
        all => all.iter().map(|channel| channel.id() as u32).min(),
    };
    Posting { owner: cursors.source, subject, counts, fork }
}
