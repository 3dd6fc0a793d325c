//! Lets `spoolway audit` compare a table with the records of its writers.
//!
//! A recorded file that is in the table is checked as any object is. An engine may have rewritten
//! any other, so those are checked by their rows. Read this file first. `live.rs` reads which files
//! the table has, and `rows.rs` compares the rows in each partition.

mod live;
mod rows;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result};

use super::catalog::{Catalog, Snapshots};
use super::commit::Files;
use super::commit::completeness::SUMMARY_KEY;
use super::metadata::{Metadata, Snapshot};
use super::options::IcebergSink;
use super::rest::RestCatalog;
use super::table::NO_TABLE;
use crate::audit::{Contents, Inspection, Lake, ObjectFolders, Recorded};
use crate::part::Context;
use crate::sink::object::store_setup;
use live::{LiveFile, LiveFiles, Specs};
use rows::{Removed, RowBalance};

struct TableContents {
    table: String,
    catalog: RestCatalog,
    folders: ObjectFolders,
    files: Files,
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
        let specs = Specs::of(&table);
        let live = LiveFiles::read(&table, &specs, &self.files)?;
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
        let known: BTreeSet<_> = inspection.known_batches().map(|it| file_name(&it.name)).collect();
        let mut others = Vec::from_iter(&live.data);
        others.retain(|file| !known.contains(file_name(&file.url)));
        self.check_files(&table, &batches, &by_name, &others, inspection)?;

        let mut balance = RowBalance::default();
        for file in others {
            match own_number(file_name(&file.url)) {
                Some(number) => inspection.note_unrecorded(number, &file.url),
                None => balance.add_engine_rows(&file.partition, file.rows - file.hidden_rows),
            }
        }
        // Up to this many of the rows that snapshots have deleted may be recorded rows.
        let mut deletable_rows = 0u64;
        for recorded in batches {
            let file = by_name.get(file_name(&recorded.batch.name));
            let is_old = inspection.may_have_expired(recorded);
            let rows = file.map_or(recorded.batch.events, |file| file.hidden_rows);
            let partition = specs.partition_of(recorded.batch);
            balance.add_removed(
                partition,
                Removed { recorded, rows, is_old, is_gone: file.is_none() },
            );
            if is_old {
                let rows = if file.is_some() { live.hidden_rows } else { rows };
                deletable_rows = deletable_rows.saturating_add(rows.min(recorded.batch.events));
            }
        }
        let unexplained_rows = if inspection.is_of_everything() {
            let removed_rows = balance.gone_rows().saturating_add(live.hidden_rows);
            deleted_rows(&table).min(removed_rows).saturating_sub(deletable_rows)
        } else {
            // The snapshots do not say whether the rows were those of the audited time and host.
            0
        };
        self.report_rows(balance, unexplained_rows, inspection);
        if live.delete_files > 0 {
            inspection.add_note(
                "the table has delete files, which hide rows that count as published".to_owned(),
            );
        }
        Ok(())
    }
}

impl TableContents {
    /// Checks that the store has the files which the table lists: the recorded `batches` among
    /// them, and the `others` that lie in the same folders. No such file may expire, since every
    /// query that needs it would fail.
    fn check_files<'a>(
        &self,
        table: &Metadata,
        batches: &[Recorded<'a>],
        by_name: &BTreeMap<&str, &LiveFile>,
        others: &[&LiveFile],
        inspection: &mut Inspection<'a>,
    ) -> Result<()> {
        let folder = format!("{}/", table.folder("data"));
        let url_of = |it: &Recorded<'_>| Some(&by_name.get(file_name(&it.batch.name))?.url);
        let listed = batches.iter().filter(|it| url_of(it).is_some());
        let (inside, outside): (Vec<Recorded<'a>>, Vec<_>) =
            listed.copied().partition(|it| url_of(it).is_some_and(|url| url.starts_with(&folder)));
        if let files @ 1.. = outside.len() {
            inspection.add_note(format!(
                "{files} files are in the table, and not checked outside {folder}"
            ));
        }
        // An engine usually puts its files into the folders of those that it has rewritten.
        let listing = self.folders.list(&self.folders.accepted, batches, inspection)?;
        for recorded in listing.compare(&inside, inspection)? {
            inspection.note_missing(recorded, self.folders.accepted.join(&recorded.batch.name).url);
        }
        for LiveFile { url, rows, size, .. } in others {
            if url.strip_prefix(&folder).is_some_and(|name| listing.lacks(name, *size)) {
                inspection.add_problem(format!(
                    "missing: the table lists {url}, of {size} bytes and {rows} rows"
                ));
            }
        }
        Ok(())
    }

    /// Reports what has become of the rows that have left their files. The snapshots show that at
    /// least `deleted_rows` of them were deleted before they could expire.
    fn report_rows<'a>(
        &self,
        balance: RowBalance<'a>,
        deleted_rows: u64,
        inspection: &mut Inspection<'a>,
    ) {
        let verdict = balance.judge();
        inspection.counts().compacted += verdict.compacted_files;
        for recorded in verdict.expired {
            inspection.note_expired(recorded);
        }
        let mut unexplained_rows = deleted_rows;
        for recorded in verdict.absent {
            unexplained_rows = unexplained_rows.saturating_sub(recorded.batch.events);
            inspection.note_absent(recorded, self.folders.accepted.join(&recorded.batch.name).url);
        }
        let table = &self.table;
        if let rows @ 1.. = verdict.lacking_rows.max(unexplained_rows) {
            inspection.add_problem(format!(
                "missing: {table} lacks {rows} rows, which an engine has deleted or has moved to \
                 other partitions"
            ));
        }
        if verdict.surplus_rows > 0 && inspection.is_of_everything() {
            inspection.add_note(format!(
                "{table} has {} rows that no record accounts for",
                verdict.surplus_rows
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
