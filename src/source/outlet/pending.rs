//! A batch's frames on their way into the channels.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use crate::channel::{Channel, Draft, Update};
use crate::event::Batch;
use crate::telemetry::{Metric, Stats, Timing};

/// What a batch adds to its source's figures.
pub type Tally = [(Metric, u64); 4];

/// A frame for each channel that lacks the batch.
pub struct ChannelWrites {
    unwritten: Vec<ChannelWrite>,
    written: Vec<(Arc<Channel>, u64)>,
    tally: Tally,
    ready_at: Instant,
}

/// One channel's frame.
pub struct ChannelWrite {
    channel: Arc<Channel>,
    draft: Draft,
    /// The events that an optional channel goes without if it is full.
    optional_events: u32,
}

/// A batch that is written, and perhaps not yet synced.
pub struct Receipt {
    /// Each channel with the batch's end in it.
    ends: Vec<(Arc<Channel>, u64)>,
    source: Arc<Stats>,
    ready_at: Instant,
}

impl ChannelWrites {
    pub fn new(writes: Vec<ChannelWrite>, tally: Tally) -> Self {
        Self { unwritten: writes, written: Vec::new(), tally, ready_at: Instant::now() }
    }

    /// Writes to the channels in turn, up to one that has no room. Call until it gives a receipt.
    pub fn try_write(&mut self, source: &Arc<Stats>) -> io::Result<Option<Receipt>> {
        // Those that may refuse go first, so that a sender's retries do not pile up in the others.
        self.unwritten.sort_by_cached_key(|write| {
            (write.optional_events == 0, write.channel.progress().is_full)
        });
        while let Some(write) = self.unwritten.last_mut() {
            match write.channel.append(&write.draft)? {
                Some(end) => self.written.push((write.channel.clone(), end)),
                None if write.optional_events == 0 => return Ok(None),
                None if write.drop_events()? => continue,
                None => {}
            }
            self.unwritten.pop();
        }
        // Counted only now, since a refused batch comes again.
        self.tally.into_iter().for_each(|(metric, amount)| source.add(metric, amount));
        let ends = std::mem::take(&mut self.written);
        Ok(Some(Receipt { ends, source: source.clone(), ready_at: self.ready_at }))
    }
}

impl Receipt {
    /// Only now may the source acknowledge or retire its input.
    pub fn is_synced(&self) -> bool {
        self.ends.iter().all(|(channel, end)| channel.progress().synced.offset >= *end)
    }

    /// A failed sync ends the process, so this has no error to give.
    pub async fn synced(self) {
        for (channel, end) in &self.ends {
            let _ = channel.watch().wait_for(|progress| progress.synced.offset >= *end).await;
        }
        self.record_ack_time();
    }

    /// Call once, on finding the batch synced.
    pub fn record_ack_time(&self) {
        self.source.observe(Timing::Ack, self.ready_at.elapsed());
    }
}

impl ChannelWrite {
    pub fn new(
        channel: Arc<Channel>,
        batch: &Batch,
        update: Update,
        is_optional: bool,
    ) -> io::Result<Self> {
        let optional_events = if is_optional { batch.events } else { 0 };
        Ok(Self { channel, draft: Draft::new(batch, update)?, optional_events })
    }

    /// Drops the events and counts them. True if there are still cursors to write.
    fn drop_events(&mut self) -> io::Result<bool> {
        let (stats, events) = (self.channel.stats(), std::mem::take(&mut self.optional_events));
        let before = stats.get(Metric::ChannelDropped);
        let after = before + u64::from(events);
        stats.add(Metric::ChannelDropped, events.into());
        // One line for each power of ten.
        if before.checked_ilog10() != after.checked_ilog10() {
            let _entered = stats.span().enter();
            tracing::warn!("{stats}: is optional and full; it has gone without {after} events");
        }
        self.draft = Draft::new(&Batch::default(), self.draft.update.clone())?;
        Ok(!matches!(&self.draft.update, Update::Changes { changes, .. } if changes.is_empty()))
    }
}
