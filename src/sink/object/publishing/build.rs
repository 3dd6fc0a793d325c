//! Encodes a batch's events as an object: from their stashed rows, or else read back from the log.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::gather::{CheckedFrames, Gatherer};
use super::rejected::RejectedBuilder;
use super::stash::Rows;
use super::target::SealedBatch;
use crate::channel::Reader;
use crate::format::{FileSummary, Format};
use crate::sink::rejected::RecordWriter;
use crate::store::{Staged, Store};
use crate::telemetry::{Metric, Stats};

pub struct ObjectBuilder {
    pub rejected: RejectedBuilder,
    checked_frames: CheckedFrames,
    stats: Arc<Stats>,
}

/// An object that is complete but has no name yet.
pub struct Built {
    pub staged: Staged,
    /// The number of events in the object. Events that were damaged after sealing are left out.
    pub events: u64,
    /// What a table's manifest says about the object, if it is bound for a table.
    pub summary: Option<FileSummary>,
}

impl ObjectBuilder {
    /// `format` is the running config's, which explains why events were rejected.
    pub fn new(format: &Format, stats: Arc<Stats>, writer_id: u64) -> Self {
        let rejected = RejectedBuilder::new(format, RecordWriter::new(stats.clone(), writer_id));
        Self { rejected, checked_frames: CheckedFrames::default(), stats }
    }

    pub fn gatherer<'a>(&'a self, reader: &'a mut Reader) -> Gatherer<'a> {
        Gatherer::new(reader, &self.checked_frames)
    }

    pub fn build(
        &self,
        SealedBatch { number, intent }: &SealedBatch,
        rows: Option<Rows>,
        store: &dyn Store,
        format: &Format,
        gatherer: &mut Gatherer<'_>,
    ) -> Result<Built> {
        let line_bytes = intent.body_bytes + intent.events;
        let mut staged = store.stage(&intent.bucket.name(*number), line_bytes)?;
        if !format.shrinks() {
            staged.reserve(line_bytes);
        }
        if let Some(reason) = &intent.bucket.rejected {
            let tally = self.rejected.build(intent, reason, gatherer.reader, &mut staged)?;
            staged.flush()?;
            let events = tally.events();
            self.stats.with_unreplayed(|unreplayed| unreplayed.building.insert(*number, tally));
            return Ok(Built { staged, events, summary: None });
        }
        let mut events = 0;
        let encoded = if let Some(mut rows) = rows {
            let partition_key = std::mem::take(&mut rows.partition_key);
            let encoded = format.encode_rows(&partition_key, rows.into_slices(), &mut staged)?;
            events = encoded.nulls.rows;
            assert_eq!(events, intent.events, "each of an intent's events has a row");
            encoded
        } else {
            let mut encoder = format.encoder(&mut staged)?;
            for found in gatherer.batches(&intent.extents) {
                let (batch, arrival_ms) = found.context("cannot read the channel")?;
                events += u64::from(batch.events);
                encoder
                    .write(&batch, batch.common.view().first_arrival_ms().unwrap_or(arrival_ms))?;
            }
            let encoded = encoder.finish()?;
            self.stats.add(Metric::SinkRowsReadAgain, encoded.nulls.rows);
            encoded
        };
        encoded.nulls.report(&self.stats, &intent.bucket.stem);
        staged.flush()?;
        staged.start_writeback();
        Ok(Built { staged, events, summary: encoded.summary })
    }
}
