//! A batch on its way into the channels.

use std::io;
use std::sync::Arc;

use crate::channel::{Channel, Draft, Update};
use crate::event::Batch;
use crate::telemetry::{Metric, Stats};

type Tally = [(Metric, u64); 3];

pub struct PendingWrite {
    unwritten: Vec<ChannelWrite>,
    /// Each channel with the offset that it must sync.
    written: Vec<(Arc<Channel>, u64)>,
    /// Counted once it is written, since a refused batch comes again.
    uncounted: Option<(Arc<Stats>, Tally)>,
}

/// One channel's frame.
pub struct ChannelWrite {
    channel: Arc<Channel>,
    draft: Draft,
    /// The events that an optional channel goes without if it is full.
    optional_events: u32,
}

impl PendingWrite {
    pub(super) fn new(shares: Vec<ChannelWrite>, source: Arc<Stats>, tally: Tally) -> Self {
        Self { unwritten: shares, written: Vec::new(), uncounted: Some((source, tally)) }
    }

    /// Writes to the channels in turn, up to one that has no room. True once all have it.
    pub fn try_write(&mut self) -> io::Result<bool> {
        // Those that may refuse go first, so that a sender's retries do not pile up in the others.
        self.unwritten.sort_by_cached_key(|share| {
            (share.optional_events == 0, share.channel.progress().is_full)
        });
        while let Some(share) = self.unwritten.last_mut() {
            match share.channel.append(&share.draft)? {
                Some(end) => self.written.push((share.channel.clone(), end)),
                None if share.optional_events == 0 => return Ok(false),
                None if share.shed_events()? => continue,
                None => {}
            }
            self.unwritten.pop();
        }
        if let Some((stats, tally)) = self.uncounted.take() {
            tally.into_iter().for_each(|(metric, amount)| stats.add(metric, amount));
        }
        Ok(true)
    }

    pub fn is_written(&self) -> bool {
        self.unwritten.is_empty()
    }

    pub fn into_written(self) -> Vec<(Arc<Channel>, u64)> {
        self.written
    }

    /// Only now may the source acknowledge or retire its input.
    pub fn is_synced(&self) -> bool {
        self.is_written()
            && self.written.iter().all(|(channel, end)| channel.progress().synced.offset >= *end)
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
    fn shed_events(&mut self) -> io::Result<bool> {
        let (stats, events) = (self.channel.stats(), std::mem::take(&mut self.optional_events));
        let before = stats.get(Metric::ChannelDropped);
        let after = before + u64::from(events);
        stats.add(Metric::ChannelDropped, events.into());
        // One line for each power of ten.
        if before.checked_ilog10() != after.checked_ilog10() {
            tracing::warn!("{stats}: is optional and full; it has gone without {after} events");
        }
        self.draft = Draft::new(&Batch::default(), self.draft.update.clone())?;
        Ok(!matches!(&self.draft.update, Update::Changes { changes, .. } if changes.is_empty()))
    }
}
