//! Puts each batch of files into its table, exactly once.
//!
//! The batch and its token are durable before any request is sent. Each attempt loads the table
//! once. If the writer's *commit property* in the table holds the token, the batch is done.
//! Otherwise one request adds the snapshot and sets the property, on condition that `main` is as it
//! was in that same load. So of all the requests for a batch, however late they arrive, at most one
//! succeeds. Unlike a snapshot's summary, a property outlasts compaction and expiry.
//!
//! Read this file first. `follower.rs` runs the attempts, and `vetting.rs` sees to it that the files
//! are there and fit the table. `snapshot.rs` prepares a request, and the files that it uses write
//! and read manifests. `expiry.rs` removes old snapshots after a commit.

pub(super) mod avro;
pub(super) mod completeness;
mod expiry;
mod files;
mod follower;
pub(super) mod layout;
mod manifest;
mod metrics;
pub(super) mod partition;
mod read_back;
mod rebuild;
pub(super) mod snapshot;
mod vetting;

use std::sync::Arc;

use anyhow::{Context, Result};

use super::catalog::{Catalog, Outcome, Snapshots};
use super::growth::add_columns;
use super::metadata::{Metadata, Revision};
use super::schema::infers;
use crate::base::clock::Clock;
use crate::channel::WatermarkReader;
use crate::format::{InferredSchema, RowOptions};
use crate::sink::follow::LedgerLoan;
use crate::sink::ledger::MessageId;
use crate::sink::object::state::{
    BookEntry, COMMIT_BATCH, CommitBatch, DATA_FILES, DataFile, Entry,
};
use crate::store::Destination;
use crate::telemetry::{Metric, Stats};
use completeness::Completeness;
use expiry::Committed;
pub use expiry::Expiry;
pub use files::Files;
pub use follower::TableFollower;
use rebuild::Rebuilder;
use snapshot::Addition;
use vetting::Vetted;

/// A batch that is tried again is vetted again only after this long, or if the table has changed.
/// An engine may take a waiting file for an orphan and delete it.
const VET_AGAIN_AFTER_MS: i64 = 600_000;

pub struct Committer {
    pub table: String,
    pub rows: RowOptions,
    pub catalog: Box<dyn Catalog>,
    pub files: Files,
    pub clock: Arc<dyn Clock>,
    pub stats: Arc<Stats>,
    /// The config's folder for rejected events, if it names one.
    pub rejected: Option<Destination>,
    pub last_vetting: Option<Vetting>,
    /// The channel's watermarks, by which a snapshot says how far the table is complete.
    pub watermarks: Option<WatermarkReader>,
    pub expiry: Expiry,
}

/// The result of vetting a batch, which is kept so that a conflict does not repeat the work.
pub struct Vetting {
    token: u64,
    revision: Revision,
    at_ms: i64,
    files: Vetted,
}

#[derive(PartialEq)]
pub enum Attempt {
    /// All the files that were waiting are settled.
    Finished,
    /// A batch is settled, and further files wait.
    Unfinished,
    /// The catalog says that the table has changed, so the batch must be tried again. The attempt
    /// built on the table as it was at `table_updated_ms`.
    Conflict { reason: String, table_updated_ms: i64 },
}

struct Batch {
    writer_id: u64,
    token: u64,
    files: Vec<DataFile>,
    message_ids: Vec<MessageId>,
    /// Whether the batch holds every file that was waiting.
    is_all: bool,
}

impl Committer {
    /// Tries once to commit the next batch.
    pub fn attempt(&mut self, ledger: &LedgerLoan) -> Result<Attempt> {
        let Some(batch) = self.next_batch(ledger)? else { return Ok(Attempt::Finished) };
        let (name, table) = self.load_table_for(&batch)?;
        let complete_until_ms = match &mut self.watermarks {
            Some(reader) => {
                ledger.with(|it| completeness::own_time_ms(it, &batch.files, reader))?
            }
            None => None,
        };
        if let Outcome::Conflict(reason) = self.commit(&name, &table, &batch, complete_until_ms)? {
            self.stats.add(Metric::SinkCommitConflicts, 1);
            return Ok(Attempt::Conflict { reason, table_updated_ms: table.last_updated_ms });
        }
        let vetting = self.last_vetting.take().filter(|vetting| vetting.token == batch.token);
        ledger.with(|ledger| {
            for file in vetting.iter().flat_map(|vetting| &vetting.files.deleted) {
                ledger.record(Entry::Books(BookEntry::Abandoned(file.number)))?;
            }
            batch.message_ids.iter().try_for_each(|id| ledger.acknowledge(DATA_FILES, *id))?;
            ledger.acknowledge_all(COMMIT_BATCH)?;
            self.stats.set(Metric::SinkUncommittedRows, ledger.state().outbox.events());
            Ok(())
        })?;
        let committed = Committed {
            name: &name,
            table: &table,
            catalog: &mut *self.catalog,
            files: &self.files,
            now_ms: self.clock.wall_ms(),
        };
        self.expiry.after_commit(committed, &self.stats);
        Ok(if batch.is_all { Attempt::Finished } else { Attempt::Unfinished })
    }

    /// Returns the table that the batch was written for, with its name, even if the config names
    /// another table. If that table is gone, returns the configured table.
    fn load_table_for(&mut self, batch: &Batch) -> Result<(String, Metadata)> {
        let own = &batch.files[0].summary.table;
        if own.name != self.table
            && let Some(table) = self.catalog.load(&own.name, Snapshots::Heads)?
            && table.table_uuid == own.uuid
        {
            return Ok((own.name.clone(), table));
        }
        let table = self.catalog.load(&self.table, Snapshots::Heads)?;
        let table = table.context("the catalog no longer has it; create it again")?;
        // If the table has been made anew, rows that are written again need its `_rest`.
        let nothing = InferredSchema::default();
        let table = add_columns(&mut *self.catalog, &self.table, &self.rows, table, &nothing)?;
        Ok((self.table.clone(), table))
    }

    /// Returns the batch that is under way, or else begins a new one. The batch is durable by then.
    fn next_batch(&self, ledger: &LedgerLoan) -> Result<Option<Batch>> {
        ledger.with(|ledger| {
            let outbox = &ledger.state().outbox;
            self.stats.set(Metric::SinkUncommittedRows, outbox.events());
            let mut waiting = outbox.messages(DATA_FILES)?;
            let Some((first_id, first)) = waiting.first() else { return Ok(None) };
            let batch = if let Some((_, under_way)) = outbox.messages(COMMIT_BATCH)?.pop() {
                under_way
            } else {
                let alike = waiting
                    .iter()
                    .take_while(|(_, file)| file.summary.table == first.summary.table);
                let last_file = alike.last().map_or(*first_id, |(id, _)| *id);
                let batch = CommitBatch { token: fastrand::u64(..), last_file };
                ledger.post(COMMIT_BATCH, &batch, 0)?;
                batch
            };
            debug_assert!(*first_id <= batch.last_file, "a batch leaves the outbox with its files");
            ledger.commit_or_fail()?;
            let later =
                waiting.split_off(waiting.partition_point(|(id, _)| *id <= batch.last_file));
            let (message_ids, files) = waiting.into_iter().unzip();
            let writer_id = ledger.state().writer_id;
            Ok(Some(Batch {
                writer_id,
                token: batch.token,
                files,
                message_ids,
                is_all: later.is_empty(),
            }))
        })
    }

    /// Makes sure that the table has the batch, unless another writer comes first.
    fn commit(
        &mut self,
        name: &str,
        table: &Metadata,
        batch: &Batch,
        complete_until_ms: Option<i64>,
    ) -> Result<Outcome> {
        let commit_property = format!("spoolway.{:016x}", batch.writer_id);
        let token = format!("{:016x}", batch.token);
        if table.properties.get(&commit_property) == Some(&token) {
            self.stats.add(Metric::SinkCommits, 1);
            return Ok(Outcome::Applied);
        }
        table.check()?;
        let now_ms = self.clock.wall_ms();
        let vetting = match self.last_vetting.take() {
            Some(last) if last.holds_for(batch, table, now_ms) => last,
            _ => self.vet(name, table, batch)?,
        };
        let Vetted { added, deleted } = &self.last_vetting.insert(vetting).files;
        if !added.is_empty() {
            let folder = table.folder("data");
            let files = added.iter().map(|file| (format!("{folder}/{}", file.name), file));
            let now_ms = self.clock.wall_ms();
            let completeness = complete_until_ms
                .and_then(|ms| Completeness::new(table, batch.writer_id, ms.min(now_ms)));
            let addition =
                Addition { files: files.collect(), commit_property, token, now_ms, completeness };
            let request = snapshot::prepare(table, &addition, &self.files)?;
            if let conflict @ Outcome::Conflict(_) = self.catalog.commit(name, &request)? {
                return Ok(conflict);
            }
            self.stats.add(Metric::SinkCommits, 1);
            tracing::debug!("{}: added {} files to {name}", self.stats, added.len());
        }
        for file in deleted {
            let url = file.destination.join(&file.name).url;
            let rows = file.summary.rows;
            self.stats.add(Metric::SinkAbandonedRows, rows);
            self.stats.note_error(format!(
                "the {rows} rows of {url:?} cannot go into {name}: the file has been deleted"
            ));
        }
        Ok(Outcome::Applied)
    }

    fn vet(&self, name: &str, table: &Metadata, batch: &Batch) -> Result<Vetting> {
        let rebuilder = Rebuilder {
            name,
            table,
            infers: name == self.table && infers(&self.rows, table),
            files: &self.files,
            rejected: match &self.rejected {
                Some(own) => own.clone(),
                None => self.files.destination(&table.rejected_folder())?,
            },
            writer_id: batch.writer_id,
            stats: &self.stats,
        };
        let files = vetting::vet(&batch.files, &rebuilder)?;
        let at_ms = self.clock.wall_ms();
        Ok(Vetting { token: batch.token, revision: table.revision(), at_ms, files })
    }
}

impl Vetting {
    fn holds_for(&self, batch: &Batch, table: &Metadata, now_ms: i64) -> bool {
        self.token == batch.token
            && self.revision == table.revision()
            && now_ms - self.at_ms < VET_AGAIN_AFTER_MS
    }
}
