//! Lets `spoolway audit` compare a table with the records of its writers.
//!
//! A recorded file that is in the table is checked as any object is. An engine may have rewritten
//! any other, so those are checked by their rows: the files that no record names must hold at least
//! as many, and no snapshot that the table still has may have deleted rows.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result};

use super::catalog::{Catalog, Snapshots};
use super::commit::completeness::SUMMARY_KEY;
use super::commit::layout::{entry, file, listed};
use super::commit::snapshot::manifests_of;
use super::commit::{Files, avro};
use super::metadata::{Metadata, Snapshot};
use super::options::IcebergSink;
use super::rest::RestCatalog;
use super::table::NO_TABLE;
use crate::audit::{Contents, Inspection, Lake, ObjectFolders, Recorded};
use crate::part::Context;
use crate::sink::object::store_setup;

/// The status of a manifest's entry for a file that has left the table.
const DELETED: i64 = 2;
/// The content of a file that holds rows, and not deletions.
const DATA: i64 = 0;
/// The content of a file that has one row for each row that it deletes.
const POSITION_DELETES: i64 = 1;

struct TableContents {
    table: String,
    catalog: RestCatalog,
    folders: ObjectFolders,
    files: Files,
}

/// A data file of the table's current snapshot.
struct LiveFile {
    url: String,
    rows: u64,
    size: u64,
}

/// What the table's current snapshot consists of.
#[derive(Default)]
struct LiveFiles {
    data: Vec<LiveFile>,
    delete_files: u64,
    /// The rows that are still in their data files, and are deleted by their position.
    hidden_rows: u64,
}

impl IcebergSink {
    pub(super) fn open_lake(&self, context: &Context) -> Result<Lake> {
        let (mut catalog, storage) = self.clients(context)?;
        let table = self.load_as_prepared(&mut catalog)?.context(NO_TABLE)?;
        let sink = self.object_sink(&table, &storage, 0)?;
        let opener = || storage.opener(store_setup(context, 0, std::env::temp_dir()));
        let contents = Box::new(TableContents {
            table: self.table.clone(),
            catalog,
            folders: sink.folders(opener().into()),
            files: Files::new(storage.clone(), opener()),
        });
        let lake =
            sink.lake_in(&context.stats.name, opener().into()).context("it keeps no books")?;
        Ok(Lake { contents, ..lake })
    }
}

impl Contents for TableContents {
    fn inspect(&self, inspection: &mut Inspection<'_>) -> Result<()> {
        self.folders.inspect_rejected(inspection)?;
        // The table is loaded after the records, so it has had every file that they name.
        let table = self.catalog.clone().load(&self.table, Snapshots::All)?.context(NO_TABLE)?;
        let live = self.live_files(&table)?;
        let mut by_name = BTreeMap::new();
        for file in &live.data {
            let is_again =
                by_name.insert(file_name(&file.url), file).is_some_and(|it| it.url == file.url);
            if is_again {
                inspection.add_problem(format!("there twice: the table lists {} twice", file.url));
            }
        }
        let mut batches = inspection.batches();
        batches.retain(|recorded| recorded.batch.rejected.is_none());
        let (mut kept, gone): (Vec<_>, Vec<_>) =
            batches.into_iter().partition(|it| by_name.contains_key(file_name(&it.batch.name)));
        let folder = format!("{}/", table.folder("data"));
        let before = kept.len();
        kept.retain(|it| by_name[file_name(&it.batch.name)].url.starts_with(&folder));
        if let elsewhere @ 1.. = before - kept.len() {
            inspection.add_note(format!(
                "{elsewhere} files are in the table, and not checked outside {folder}"
            ));
        }
        // An engine puts its files into the folders of those that it has rewritten.
        let all = [&kept[..], &gone].concat();
        let listing = self.folders.list(&self.folders.accepted, &all, inspection)?;
        listing.compare(&kept, inspection)?;
        let known: BTreeSet<_> = inspection.known_batches().map(|it| file_name(&it.name)).collect();
        let mut other_rows = 0u64;
        for file in live.data.iter().filter(|file| !known.contains(file_name(&file.url))) {
            match own_number(file_name(&file.url)) {
                Some(number) => inspection.note_unrecorded(number, &file.url),
                None => other_rows = other_rows.saturating_add(file.rows),
            }
            if let Some(name) = file.url.strip_prefix(&folder)
                && listing.lacks(name, file.size)
            {
                let LiveFile { url, rows, size } = file;
                inspection.add_problem(format!(
                    "missing: the table lists {url}, of {size} bytes and {rows} rows"
                ));
            }
        }
        if live.delete_files > 0 {
            inspection.add_note(
                "the table has delete files, which hide rows that count as published".to_owned(),
            );
        }
        let old = kept.iter().filter(|it| inspection.may_have_expired(**it));
        let expired_rows = old.map(|it| it.batch.events).fold(0, u64::saturating_add);
        let deleted_rows = deleted_rows(&table).saturating_sub(expired_rows.min(live.hidden_rows));
        self.judge_rewritten(gone, other_rows, deleted_rows, live.hidden_rows, inspection);
        Ok(())
    }
}

impl TableContents {
    fn live_files(&self, table: &Metadata) -> Result<LiveFiles> {
        let mut live = LiveFiles::default();
        let Some(head) = table.head()? else { return Ok(live) };
        for manifest in manifests_of(head, &self.files)? {
            let url = manifest.text(listed::PATH).unwrap_or_default();
            let read = avro::read(&self.files.read(url)?, |entry| {
                let described = entry.get(entry::FILE);
                let number = |id| described.long(id).unwrap_or(0).max(0) as u64;
                if entry.long(entry::STATUS) == Some(DELETED) {
                    return Ok(());
                }
                if described.long(file::CONTENT).unwrap_or(DATA) == DATA {
                    let url = described.text(file::PATH).unwrap_or_default().to_owned();
                    live.data.push(LiveFile {
                        url,
                        rows: number(file::ROWS),
                        size: number(file::BYTES),
                    });
                } else {
                    live.delete_files += 1;
                    if described.long(file::CONTENT) == Some(POSITION_DELETES) {
                        live.hidden_rows = live.hidden_rows.saturating_add(number(file::ROWS));
                    }
                }
                Ok(())
            });
            read.with_context(|| format!("cannot read {url:?}"))?;
        }
        Ok(live)
    }

    /// Judges the recorded files that have left the table, oldest first. `other_rows` are in files
    /// that an engine has written, and `deleted_rows` are those that engines are known to have
    /// deleted. Up to `hidden_rows` of those may be in files that have not left.
    fn judge_rewritten<'a>(
        &self,
        gone: Vec<Recorded<'a>>,
        other_rows: u64,
        deleted_rows: u64,
        hidden_rows: u64,
        inspection: &mut Inspection<'a>,
    ) {
        let rows = gone.iter().map(|it| it.batch.events).fold(0, u64::saturating_add);
        // Rows that were deleted in another time must not count against an audit of one day.
        let deleted_rows = if inspection.is_of_all_time() {
            deleted_rows.min(rows.saturating_add(hidden_rows))
        } else {
            0
        };
        let mut lacking = rows.saturating_sub(other_rows).max(deleted_rows);
        let is_all_lacking = other_rows == 0 || (lacking == rows && hidden_rows == 0);
        for recorded in gone {
            if is_all_lacking || (lacking > 0 && inspection.may_have_expired(recorded)) {
                lacking = lacking.saturating_sub(recorded.batch.events);
                inspection
                    .note_absent(recorded, self.folders.accepted.join(&recorded.batch.name).url);
            } else {
                inspection.counts().compacted += 1;
            }
        }
        if lacking > 0 {
            let table = &self.table;
            inspection.add_problem(format!(
                "missing: {table} lacks {lacking} rows, which an engine has deleted"
            ));
        }
    }
}

/// Returns how many more rows the table's snapshots have removed than they have put back. Some
/// engines overwrite in two snapshots, of which the second is an append.
fn deleted_rows(table: &Metadata) -> u64 {
    let mut all = 0u64;
    let mut last = 0;
    for Snapshot { summary, .. } in table.history() {
        let rows = |key: &str| summary.get(key).and_then(|rows| rows.parse().ok()).unwrap_or(0u64);
        let is_ours = summary.contains_key(SUMMARY_KEY);
        match summary.get("operation").map(String::as_str) {
            Some("append") if !is_ours => {
                all -= rows("added-records").min(std::mem::take(&mut last))
            }
            Some("delete" | "overwrite") => {
                let removed =
                    rows("deleted-records").saturating_add(rows("added-position-deletes"));
                let put_back =
                    rows("added-records").saturating_add(rows("removed-position-deletes"));
                last = removed.saturating_sub(put_back);
                all = all.saturating_add(last);
            }
            _ => last = 0,
        }
    }
    all
}

fn file_name(url: &str) -> &str {
    url.rsplit('/').next().unwrap_or(url)
}

/// Returns the number in the name of a file that a sink has sealed: `spoolway-WRITER.NUMBER.parquet`.
fn own_number(file_name: &str) -> Option<u64> {
    let (_writer, rest) = file_name.strip_prefix("spoolway-")?.split_once('.')?;
    rest.strip_suffix(".parquet")?.parse().ok()
}
