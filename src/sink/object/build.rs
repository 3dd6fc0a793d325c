//! Reads an intent's events back from the log, and encodes them.

use std::io::Write;

use anyhow::Context;

use super::gather::Gatherer;
use super::rejected::RejectedBuilder;
use crate::format::{FileSummary, Format};
use crate::sink::ledger::Intent;
use crate::store::{Staged, Store};
use crate::telemetry::Stats;

/// Leaves out what has been damaged since it was placed, and corrects the intent's count.
pub fn build(
    store: &dyn Store,
    format: &Format,
    rejected_builder: &RejectedBuilder,
    (name, intent): (&str, &mut Intent),
    gatherer: &mut Gatherer<'_>,
    stats: &Stats,
) -> anyhow::Result<(Staged, Option<FileSummary>)> {
    let mut staged = store.stage(name, intent.body_bytes + intent.events)?;
    if intent.bucket.is_marker {
        return Ok((staged, None));
    }
    if let Some(reason) = &intent.bucket.rejected {
        intent.events = rejected_builder.build(intent, reason, gatherer.reader, &mut staged)?;
        staged.flush()?;
        return Ok((staged, None));
    }
    let mut encoder = format.encoder(&mut staged)?;
    intent.events = 0;
    for found in gatherer.batches(&intent.extents) {
        let (batch, arrival_ms) = found.context("cannot read the channel")?;
        intent.events += u64::from(batch.events);
        encoder.write(&batch, batch.common.view().first_arrival_ms().unwrap_or(arrival_ms))?;
    }
    let encoded = encoder.finish()?;
    encoded.nulls.report(stats);
    staged.flush()?;
    Ok((staged, encoded.summary))
}
