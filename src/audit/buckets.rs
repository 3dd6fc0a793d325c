//! Tells for each time bucket whether it is complete, and otherwise whom it waits for.

use std::collections::{BTreeMap, BTreeSet};

use super::inspection::{Findings, Recorded};
use super::journal::{Journal, Writer};
use super::report::BucketRow;
use super::time_text;

/// Returns a row for each folder of the batches. `marked` has the folders with a marker, if the
/// sink writes markers. Without markers, a bucket is complete once every writer has passed its end.
pub fn bucket_rows(
    journal: &Journal<'_>,
    batches: &[Recorded<'_>],
    marked: Option<&BTreeSet<String>>,
    findings: &Findings,
    now_ms: i64,
) -> Vec<BucketRow> {
    let rejected = still_rejected(journal);
    let mut rows = BTreeMap::<(i64, &str), BucketRow>::new();
    for Recorded { batch, .. } in batches {
        let Some(ends_ms) = batch.bucket_ends_ms else { continue };
        let folder = batch.name.rsplit_once('/').map_or("", |(folder, _)| folder);
        let row = rows.entry((ends_ms, folder)).or_default();
        row.objects += 1;
        row.events = row.events.saturating_add(batch.events);
        row.changed += u64::from(findings.changed.contains(&(batch.name.clone(), batch.number)));
        if findings.missing.contains(&(batch.name.clone(), batch.number)) {
            row.lost = row.lost.saturating_add(batch.events);
        }
    }
    let finish = |((ends_ms, folder), row): ((i64, &str), BucketRow)| {
        let is_marked = |marked: &BTreeSet<String>| {
            let parents = folder.match_indices('/').map(|(slash, _)| &folder[..slash]);
            parents.chain([folder]).any(|folder| marked.contains(folder))
        };
        let waits_for = match marked.map(is_marked) {
            Some(true) => None,
            Some(false) => awaited(journal, ends_ms, now_ms).or(Some("its marker".to_owned())),
            None => awaited(journal, ends_ms, now_ms),
        };
        BucketRow {
            bucket: folder.to_owned(),
            rejected: rejected.get(&ends_ms).copied().unwrap_or(0),
            complete: waits_for.is_none() && row.lost == 0 && row.changed == 0,
            waits_for,
            ..row
        }
    };
    rows.into_iter().map(finish).collect()
}

/// Returns the number of rejected events that have not been replayed, by the end of their bucket.
/// The events of a batch that is replayed in part count against its earliest buckets.
fn still_rejected(journal: &Journal<'_>) -> BTreeMap<i64, u64> {
    let replayed = journal.replayed();
    let mut by_end = BTreeMap::<i64, u64>::new();
    for (_, batch) in journal.batches() {
        let mut replayed_left = replayed.get(&*batch.name).copied().unwrap_or(0);
        for (ends_ms, events) in &batch.rejected_by_bucket {
            let taken = replayed_left.min(*events);
            replayed_left -= taken;
            let sum = by_end.entry(*ends_ms).or_default();
            *sum = sum.saturating_add(events - taken);
        }
    }
    by_end
}

fn awaited(journal: &Journal<'_>, ends_ms: i64, now_ms: i64) -> Option<String> {
    if ends_ms > now_ms {
        return Some(format!("its end, at {}", time_text(ends_ms)));
    }
    // A writer that has stopped may be gone for good. So a bucket waits for it only until some other
    // writer has passed the bucket's end.
    let present = journal.writers.iter().filter(|it| !it.is_replaced && !it.is_continued);
    let is_behind = |writer: &&Writer| writer.complete_until_ms < Some(ends_ms);
    let has_any_passed = !present.clone().all(|writer| is_behind(&writer));
    let behind = present.filter(is_behind).filter(|writer| writer.is_open() || !has_any_passed);
    let last = behind.min_by_key(|writer| writer.complete_until_ms)?;
    let writer = format!("sink {} on {}", last.book.sink, last.book.host);
    Some(match &last.waits_for {
        _ if last.has_stopped => format!("{writer}, which has stopped"),
        Some(input) => format!("{input}, at {writer}"),
        None => writer,
    })
}
