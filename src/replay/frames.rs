//! Gathers replayed events into frames, and writes each frame with the cursor that records them as
//! spent.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio_util::sync::CancellationToken;

use super::spent::{Block, CURSOR_OWNER, Spent};
use crate::channel::totals::{Counts, Origin, Posting, Stamp, Subject};
use crate::channel::{Change, Channel, Draft, Update};
use crate::event::{Batch, BatchBuilder, Fact, HeaderBuf};

/// The longest wait for room in a channel. It is limited because a reload waits for a replay, and
/// that reload may be what fixes the sink that keeps the channel full.
const ROOM_WITHIN: Duration = Duration::from_secs(30);
const RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// The channels that a replay writes to.
pub struct Writer {
    pub channels: BTreeMap<String, Arc<Channel>>,
    /// The name of the channel whose sink is being replayed.
    pub home: String,
    /// The writer ids of the home channel's other sinks, which must skip the replayed events.
    pub not_for: String,
    /// The writer id of the sink that is being replayed.
    pub writer_id: u64,
    pub cancel: CancellationToken,
}

/// The events that wait to be written. They come from one block and have the same common headers.
pub struct PendingFrames {
    pub block: Block,
    common: HeaderBuf,
    bytes: usize,
    /// The events for each channel, and the lines that are spent in that channel once they are
    /// written.
    shares: BTreeMap<String, (BatchBuilder, Spent)>,
}

impl PendingFrames {
    pub fn new(block: Block) -> Self {
        Self { block, common: HeaderBuf::default(), bytes: 0, shares: BTreeMap::new() }
    }

    /// Records the line as spent in a channel, and queues the batch for it. Does nothing if the
    /// line is spent there already. Without a batch, the line is only recorded.
    pub fn add(
        &mut self,
        writer: &Writer,
        channel: &str,
        line: u64,
        batch: Option<&Batch>,
    ) -> Result<()> {
        let target = &writer.channels[channel];
        if let Some(batch) = batch {
            let fits = (batch.common == self.common) && (self.bytes < target.batch_bytes());
            if !fits {
                self.write(writer)?;
                self.common = batch.common.clone();
            }
        }
        let (events, spent) = self.shares.entry(channel.to_owned()).or_insert_with(|| {
            (BatchBuilder::default(), target.with_cursors(|cursors| self.block.spent_in(cursors)))
        });
        if spent.contains(line) {
            return Ok(());
        }
        spent.insert(line);
        if let Some(batch) = batch {
            batch.iter().for_each(|event| events.push(event));
            self.bytes += batch.data.len();
        }
        Ok(())
    }

    /// Writes the pending frames, the home channel's last. A line that is spent in the home channel
    /// is never looked at again, so the other channels must have synced it first.
    pub fn write(&mut self, writer: &Writer) -> Result<()> {
        let mut shares = std::mem::take(&mut self.shares);
        self.bytes = 0;
        let own = shares.remove(&writer.home);
        for (channel, (events, spent)) in shares {
            writer.append(
                &channel,
                &events.finish(self.common.clone()),
                vec![self.block.change(&spent)?],
            )?;
            writer.sync(&channel)?;
        }
        let Some((events, spent)) = own else { return Ok(()) };
        let mut batch = events.finish(self.common.clone());
        batch.common.set_fact(Fact::NotFor, &writer.not_for);
        writer.append(&writer.home, &batch, vec![self.block.change(&spent)?])
    }
}

impl Writer {
    /// Appends a frame, and waits for room if the channel is full.
    pub fn append(&self, channel: &str, batch: &Batch, mut changes: Vec<Change>) -> Result<()> {
        let batch = &self.counted(channel, batch, &mut changes)?;
        let update = Update::Changes { source: CURSOR_OWNER.to_owned(), changes };
        let draft = Draft::new(batch, update)?;
        let began = Instant::now();
        let failed = || format!("cannot write to channel {channel}");
        while self.channels[channel].append(&draft).with_context(failed)?.is_none() {
            self.check_stop()?;
            ensure!(
                began.elapsed() < ROOM_WITHIN,
                "channel {channel} stays full; mend its sinks, and run the replay again for the rest"
            );
            std::thread::sleep(RETRY_INTERVAL);
        }
        Ok(())
    }

    /// Adds the batch to the running totals of its source's replays, and returns it with its stamp.
    fn counted(&self, channel: &str, batch: &Batch, changes: &mut Vec<Change>) -> Result<Batch> {
        let mut batch = batch.clone();
        if let Some(Stamp { origin: Origin { host, source, .. }, .. }) =
            Stamp::of(batch.common.view())
            && batch.events > 0
        {
            let only_for = (channel == self.home).then_some(self.writer_id);
            let subject = &Subject::Replayed { host, source, only_for };
            let counts = Counts { read: batch.events.into(), ..Counts::default() };
            let posting = Posting { owner: CURSOR_OWNER, subject, counts, fork: None };
            self.channels[channel].post(&posting, &mut batch, changes)?;
        }
        Ok(batch)
    }

    pub fn sync(&self, channel: &str) -> Result<()> {
        self.channels[channel].sync().with_context(|| format!("cannot sync channel {channel}"))
    }

    pub fn check_stop(&self) -> Result<()> {
        ensure!(!self.cancel.is_cancelled(), "stopped; run the replay again for the rest");
        Ok(())
    }
}
