//! Writes a batch's frames to the channels together, and follows them until they are synced.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use super::channels::Outlet;
use super::counter::{Entry, Unposted};
use super::lapse::SourceCursors;
use crate::channel::totals::{Counts, Subject};
use crate::channel::{Change, Channel, Draft};
use crate::event::Batch;
use crate::fields::document::BatchIndex;
use crate::telemetry::{Metric, Stats, Timing};

/// The amounts that a batch adds to its source's metrics.
pub type Tally = [(Metric, u64); 4];

/// A frame for each channel that lacks the batch.
pub struct ChannelWrites {
    /// The frames still to be written, sorted by channel name. Every source claims its channels in
    /// that order, so that no two can deadlock.
    unwritten: Vec<ChannelWrite>,
    /// The frames that optional channels have gone without.
    dropped: Vec<ChannelWrite>,
    written: Vec<(Arc<Channel>, u64)>,
    /// Whether the channels are synced as soon as the frames are written.
    pub syncs_at_once: bool,
    tally: Tally,
    ready_at: Instant,
}

/// One channel's frame.
pub struct ChannelWrite {
    channel: Arc<Channel>,
    batch: Batch,
    /// The index of the batch's JSON, if the interceptors have made one and a sink wants it.
    pub index: Option<Arc<BatchIndex>>,
    changes: Vec<Change>,
    /// Whose events the batch holds, if the channel keeps totals.
    subject: Option<Subject>,
    entry: Option<Entry>,
    /// Whether the channel goes without the frame if it is full.
    is_optional: bool,
    has_lapsed: bool,
}

/// A handle on a batch that is written, which tells when the batch is synced.
pub struct PendingSync {
    /// Each channel, with the offset at which the batch ends in it.
    ends: Vec<(Arc<Channel>, u64)>,
    source: Arc<Stats>,
    ready_at: Instant,
}

impl ChannelWrites {
    pub fn new(mut unwritten: Vec<ChannelWrite>, tally: Tally) -> Self {
        unwritten.sort_by(|a, b| a.channel.stats().name.cmp(&b.channel.stats().name));
        Self {
            unwritten,
            dropped: Vec::new(),
            written: Vec::new(),
            syncs_at_once: false,
            tally,
            ready_at: Instant::now(),
        }
    }

    pub fn has_begun(&self) -> bool {
        !self.written.is_empty()
    }

    /// Writes the frames once every required channel has room. Call this until it returns `Some`.
    pub fn try_write(&mut self, outlet: &Outlet) -> io::Result<Option<PendingSync>> {
        let source = &outlet.stats;
        let cursors = outlet.cursors();
        let is_written = if outlet.keeps_totals() {
            let mut unposted = outlet.counter.lock();
            let is_written = self.write_frames(cursors, &mut unposted)?;
            if !self.dropped.is_empty() {
                unposted.flush(cursors, outlet.clock.wall_ms())?;
            }
            is_written
        } else {
            self.write_frames(cursors, &mut Unposted::default())?
        };
        if !is_written {
            return Ok(None);
        }
        for write in std::mem::take(&mut self.dropped) {
            let end = write.note_lapse(cursors)?;
            self.written.extend(end.map(|end| (write.channel, end)));
        }
        if self.syncs_at_once {
            cursors.sync()?;
        }
        // The batch is counted only now, since a refused batch comes again.
        for (metric, amount) in self.tally {
            source.add(metric, amount);
        }
        let ends = std::mem::take(&mut self.written);
        Ok(Some(PendingSync { ends, source: source.clone(), ready_at: self.ready_at }))
    }

    /// Returns true once every required channel has its frame. The frames are drafted anew at each
    /// try, since other batches may have changed the totals that they hold.
    fn write_frames(
        &mut self,
        cursors: SourceCursors<'_>,
        unposted: &mut Unposted,
    ) -> io::Result<bool> {
        let mut drafts = Vec::with_capacity(self.unwritten.len());
        for write in self.unwritten.iter().filter(|write| write.needs_frame()) {
            drafts.push((write, write.draft(cursors, unposted)?));
        }
        let Some(ends) = write_together(&drafts)? else { return Ok(false) };
        let mut ends = ends.into_iter();
        for mut write in std::mem::take(&mut self.unwritten) {
            if !write.needs_frame() {
                write.entry.into_iter().for_each(|entry| unposted.add(&write.channel, entry));
                continue;
            }
            match ends.next().expect("each frame has an outcome") {
                Some(end) => {
                    if let Some(entry) = write.entry {
                        unposted.note_posted(&write.channel, entry);
                    }
                    self.written.push((write.channel, end));
                }
                None if write.is_optional => {
                    write.count_as_destroyed(unposted);
                    self.dropped.push(write);
                }
                None => self.unwritten.push(write),
            }
        }
        Ok(self.unwritten.is_empty())
    }
}

/// Writes the frames and returns where each one ends, or `None` for a frame that found no room.
/// Nothing is written unless every required channel has room, so a refused batch is in no channel.
fn write_together(writes: &[(&ChannelWrite, Draft)]) -> io::Result<Option<Vec<Option<u64>>>> {
    let mut claims = Vec::with_capacity(writes.len());
    for (write, draft) in writes {
        let claim = if write.has_lapsed { None } else { write.channel.claim(draft)? };
        if claim.is_none() && !write.is_optional {
            return Ok(None);
        }
        claims.push(claim);
    }
    // Drops are counted first, since no crash brings the batch back once the other channels have
    // it.
    for ((write, _), claim) in writes.iter().zip(&claims) {
        if claim.is_none() {
            write.count_as_dropped();
        }
    }
    let mut ends = Vec::with_capacity(writes.len());
    for ((write, _), claim) in writes.iter().zip(claims) {
        let Some(claim) = claim else {
            ends.push(None);
            continue;
        };
        let end = claim.write()?;
        if end.is_none() && write.is_optional {
            write.count_as_dropped();
        }
        ends.push(end);
    }
    Ok(Some(ends))
}

impl PendingSync {
    pub(super) fn for_all(channels: &[Arc<Channel>], source: Arc<Stats>) -> Self {
        let ends =
            channels.iter().map(|channel| (channel.clone(), channel.written_offset())).collect();
        Self { ends, source, ready_at: Instant::now() }
    }

    /// Returns true once the batch is durable. Only then may the source acknowledge or retire its
    /// input.
    pub fn is_synced(&self) -> bool {
        self.ends.iter().all(|(channel, end)| channel.progress().synced.offset >= *end)
    }

    /// Waits until the batch is durable. There is no error to return, since a failed sync ends the
    /// process.
    pub async fn wait(&self) {
        for (channel, end) in &self.ends {
            let _ = channel.watch().wait_for(|progress| progress.synced.offset >= *end).await;
        }
    }

    /// Waits until the batch is durable, and records how long that took.
    pub async fn synced(self) {
        self.wait().await;
        self.record_ack_time();
    }

    /// Records how long the batch took. Call this once, on finding the batch synced.
    pub fn record_ack_time(&self) {
        self.source.observe(Timing::Ack, self.ready_at.elapsed());
    }
}

impl ChannelWrite {
    pub fn new(
        channel: Arc<Channel>,
        batch: Batch,
        changes: Vec<Change>,
        is_optional: bool,
    ) -> Self {
        Self {
            channel,
            batch,
            index: None,
            changes,
            subject: None,
            entry: None,
            is_optional,
            has_lapsed: false,
        }
    }

    pub fn events(&self) -> u32 {
        self.batch.events
    }

    /// Has the frame add the entry to the subject's account, if the channel keeps totals.
    pub fn count(&mut self, subject: &Subject, entry: Option<Entry>) {
        if self.channel.totals_since_ms().is_some() {
            self.subject = Some(subject.clone());
            self.entry = entry;
        }
    }

    fn needs_frame(&self) -> bool {
        self.batch.events > 0 || !self.changes.is_empty()
    }

    fn draft(&self, cursors: SourceCursors<'_>, unposted: &Unposted) -> io::Result<Draft> {
        let mut changes = self.changes.clone();
        let mut batch = self.batch.clone();
        if let Some(entry) = &self.entry {
            unposted.post(cursors, &self.channel, entry, &mut batch, &mut changes)?;
        }
        let mut draft = cursors.draft(&batch, changes)?;
        // A selector, or a channel's own steps, may have made other data of the indexed batch.
        draft.index = self.index.clone().filter(|index| index.is_of(&draft.data));
        Ok(draft)
    }

    /// Counts the batch for the audit of a channel that has gone without it.
    fn count_as_destroyed(&mut self, unposted: &mut Unposted) {
        let Some(subject) = self.subject.take() else { return };
        let counts = self.entry.take().map(|entry| entry.counts).unwrap_or_default();
        let counts = Counts { destroyed: self.batch.events.into(), ..counts };
        if counts != Counts::default() {
            unposted.add(&self.channel, Entry { subject, counts });
        }
    }

    /// Ends the channel's lapse, if it has one and has room for this frame. Returns false if the
    /// lapse goes on.
    pub fn end_lapse(&mut self, cursors: SourceCursors<'_>) -> io::Result<bool> {
        if self.needs_frame() && cursors.has_lapsed(&self.channel) {
            let draft = cursors.draft(&self.batch, self.changes.clone())?;
            let has_room = self.channel.claim(&draft)?.is_some();
            self.has_lapsed = !(has_room && cursors.end_lapse(&self.channel)?);
        }
        Ok(!self.has_lapsed)
    }

    /// Writes what the channel needs in place of the frame, if anything, and returns where that
    /// ends.
    fn note_lapse(&self, cursors: SourceCursors<'_>) -> io::Result<Option<u64>> {
        let changes = cursors.in_place_of(&self.channel, &self.changes);
        if changes.is_empty() {
            return Ok(None);
        }
        self.channel.append_even_if_full(&cursors.draft(&Batch::default(), changes)?)
    }

    fn count_as_dropped(&self) {
        let stats = self.channel.stats();
        let events = self.batch.events;
        let before = stats.get(Metric::ChannelDropped);
        let after = before + u64::from(events);
        stats.add(Metric::ChannelDropped, events.into());
        // The log gets one line for each power of ten.
        if before.checked_ilog10() != after.checked_ilog10() {
            let _entered = stats.span().enter();
            tracing::warn!("{stats}: is optional and full; it has gone without {after} events");
        }
    }
}
