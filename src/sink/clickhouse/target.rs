//! The target that inserts each batch into a table.
//!
//! | Earlier tries | What happens |
//! |---|---|
//! | None | The try is committed to the ledger, and every row is sent. |
//! | One still runs | The server refuses the question, which has that try's query id. |
//! | They stored some rows, or all | Only the other rows are sent. |
//! | One is still on its way | It has the same token as this try, so the table drops the later one. |
//! | One left its token without its rows | The table drops this try too, so the rows that are still missing go under a second token. |

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use serde::Deserialize;

use super::options::{ClickHouseSink, TableName};
use super::schema::TableSchema;
use super::server::Settings;
use super::table::Table;
use super::watch::TableWatch;
use crate::channel::Reader;
use crate::format::native::{BATCH_COLUMN, Block, ROW_COLUMN, quote_name};
use crate::format::{Format, Nulls, RowOptions};
use crate::sink::object::state::Entry;
use crate::sink::object::{
    Bundle, CreateOnlyObjects, Deliveries, Delivery, SchemaStore, SealedBatch, Stored, Target,
};
use crate::store::{BundleLimit, Destination, Fingerprint};
use crate::telemetry::{Metric, Stats};

/// What the second token of a block ends in.
const SECOND_TOKEN: &str = "-again";
/// The ledger needs to know only whether a batch has been tried, and not with which bytes.
const TRIED: Fingerprint = Fingerprint { len: 0, crc: 0 };

/// An insert depends on these settings, whatever the user's profile says.
const INSERT_SETTINGS: Settings<'_> = &[
    ("insert_deduplicate", "1"),
    ("deduplicate_blocks_in_dependent_materialized_views", "1"),
    ("insert_allow_materialized_columns", "1"),
    ("distributed_foreground_insert", "1"),
    ("input_format_native_allow_types_conversion", "1"),
    ("input_format_null_as_default", "1"),
    ("input_format_defaults_for_omitted_fields", "1"),
    // A sealed batch cannot be split, so a limit would refuse it for ever.
    ("max_partitions_per_insert_block", "0"),
];

pub struct TableTarget {
    pub sink: ClickHouseSink,
    /// The planner's format.
    pub format: Format,
    pub watch: Arc<TableWatch>,
    /// The target for rejected events.
    pub objects: CreateOnlyObjects,
    pub stats: Arc<Stats>,
    pub writer_id: u64,
}

/// What one pass over a batch's rows has done.
struct Sent {
    /// The number of the batch's events, including those whose rows were skipped.
    events: u64,
    bytes: u64,
    nulls: Nulls,
}

/// One try to insert a batch.
struct Insertion<'a> {
    target: &'a TableTarget,
    bundle: &'a Bundle<'a>,
    batch: &'a SealedBatch,
    name: TableName,
    table: Arc<Table>,
    id: u128,
}

/// Returns the value that a batch's rows have in [`BATCH_COLUMN`]. A batch's number is the time of
/// its sealing and comes first, so the ids of all writers rise together, which suits the index.
pub fn batch_id(writer_id: u64, number: u64) -> u128 {
    u128::from(number) << 64 | u128::from(writer_id)
}

impl Target for TableTarget {
    fn bundle_limit(&self, _: &Destination) -> BundleLimit {
        BundleLimit { objects: 1, bytes: 0 }
    }

    fn send(&self, bundle: &Bundle<'_>, reader: &mut Reader) -> io::Result<Deliveries> {
        let [batch] = &bundle.batches[..] else { unreachable!("a bundle has one batch") };
        if batch.intent.bucket.rejected.is_some() {
            // A change to the table may end the rejections, and no insert might come to notice it.
            // Rejected events do not need the server, so its errors are left to the inserts.
            let _ = self.watch.load();
            return self.objects.send(bundle, reader);
        }
        let delivery = match self.begin(bundle, batch) {
            Ok(Some(mut insertion)) if commit_try(bundle, batch)? => {
                insertion.restore_columns(reader).and_then(|()| insertion.run(reader))
            }
            Ok(Some(_)) => Ok(Delivery::Failed("no room on disk to record the attempt".to_owned())),
            Ok(None) if batch.intent.attempts.is_empty() => Ok(Delivery::Withdrawn),
            // The table may have been renamed, or its server given another address. So the batch
            // stays tried, and the config's table is asked for its rows.
            Ok(None) => Ok(Delivery::MovedAlong(TRIED)),
            Err(error) => Err(error),
        };
        let delivery = delivery.unwrap_or_else(|error| Delivery::Failed(format!("{error:#}")));
        Ok(Deliveries::from([(batch.number, delivery)]))
    }

    fn hung_destination(&self, limit: Duration) -> Option<Destination> {
        self.objects.hung_destination(limit)
    }
}

impl TableTarget {
    /// Loads the batch's table. Returns `None` if the batch is to go to the config's table instead.
    fn begin<'a>(
        &'a self,
        bundle: &'a Bundle<'a>,
        batch: &'a SealedBatch,
    ) -> Result<Option<Insertion<'a>>> {
        let name = TableName::parse(&bundle.destination.url).context("it is not a table")?;
        let table = match &bundle.moved_to {
            None => self.watch.load()?,
            // The config's login is not sent to another server.
            Some(new) if new.endpoint != bundle.destination.endpoint => return Ok(None),
            Some(_) if batch.intent.attempts.is_empty() => return Ok(None),
            Some(_) => match Table::load(&self.watch.server, &name)? {
                Some(table) => table.into(),
                None => return Ok(None),
            },
        };
        if !self.sink.allow_repeats && bundle.moved_to.is_none() {
            table.check_deduplicates()?;
            ensure!(table.has_row_ids(), "it has lost {BATCH_COLUMN} or {ROW_COLUMN}");
        }
        let id = batch_id(self.writer_id, batch.number);
        Ok(Some(Insertion { target: self, bundle, batch, name, table, id }))
    }
}

/// Records that the batch may reach its table. Returns false if the disk is full.
fn commit_try(bundle: &Bundle<'_>, batch: &SealedBatch) -> io::Result<bool> {
    let mut ledger = bundle.ledger.lock();
    if batch.intent.attempts.is_empty() {
        ledger.record(Entry::Attempt { number: batch.number, fingerprint: TRIED })?;
    }
    ledger.commit()
}

impl Insertion<'_> {
    /// Infers columns for the batch again if the table has lost some since the batch was sealed.
    /// Their values would otherwise go to `_rest`.
    fn restore_columns(&mut self, reader: &mut Reader) -> Result<()> {
        let TableTarget { sink, watch, objects, .. } = self.target;
        let sealed = self.target.format.revive(&self.bundle.schema.format)?;
        let infers = sealed.inferred().is_some() && self.bundle.moved_to.is_none();
        if !infers || self.is_unchanged_for(&sealed) {
            return Ok(());
        }
        let Ok(format) = self.table.format_for(&sink.rows) else { return Ok(()) };
        let limits = format.inference_limits(std::iter::empty());
        let mut wanted = format.clone();
        for found in objects.gatherer(reader).batches(&self.batch.intent.extents) {
            let (events, _) = found.context("cannot read the channel")?;
            wanted = wanted.extended_for(events.iter(), &limits)?;
        }
        if let Some(wanted) = wanted.inferred() {
            TableSchema { watch: watch.clone(), sink: sink.clone(), format }.agree(wanted)?;
            self.table = watch.load()?;
        }
        Ok(())
    }

    fn run(&self, reader: &mut Reader) -> Result<Delivery> {
        let intent = &self.batch.intent;
        let is_retry = !intent.attempts.is_empty() && self.table.has_row_ids();
        let mut stored_rows = if is_retry { self.stored_rows()? } else { Vec::new() };
        if stored_rows.len() as u64 == intent.events {
            return Ok(self.stored(intent.events, intent.body_bytes));
        }
        // A missing row may have been replaced by a later one of its batch. Sent alone, it would be
        // the newest of its key and replace that one in turn.
        if self.table.replaces_rows() {
            stored_rows.clear();
        }
        let Sent { events, bytes, nulls } = self.send_rows(stored_rows, "", reader)?;
        // ClickHouse records an insert's token just before it stores the rows. If it crashed between
        // the two, it has now dropped this retry as a repeat, so the rows are counted again.
        if is_retry && self.table.shows_all_rows() {
            let stored_rows = self.stored_rows()?;
            if (stored_rows.len() as u64) < events {
                self.send_rows(stored_rows, SECOND_TOKEN, reader)?;
            }
        }
        nulls.report(&self.target.stats, "");
        Ok(if events == 0 { Delivery::Empty } else { self.stored(events, bytes) })
    }

    /// Inserts the batch's rows, apart from those with the numbers in `skipped`.
    fn send_rows(&self, skipped: Vec<u32>, token_end: &str, reader: &mut Reader) -> Result<Sent> {
        let Self { target, bundle, batch, table, .. } = self;
        let SealedBatch { number, intent } = batch;
        let sealed = target.format.revive(&bundle.schema.format)?;
        let (format, rows) = if self.is_unchanged_for(&sealed) {
            (sealed, bundle.stash.take(*number))
        } else {
            (self.format_after_change(&sealed, reader)?, None)
        };
        let mut encoder =
            format.native_encoder(&**table, table.has_row_ids().then_some(self.id))?;
        encoder.skip(skipped);
        let mut bytes = 0;
        let send = &mut |block: Block| {
            bytes += block.bytes.len() as u64;
            self.insert(block, token_end)
        };
        if let Some(rows) = rows {
            rows.into_slices().try_for_each(|slice| encoder.write_rows(&slice?, send))?;
        } else {
            for found in target.objects.gatherer(reader).batches(&intent.extents) {
                let (events, _) = found.context("cannot read the channel")?;
                target.stats.add(Metric::SinkRowsReadAgain, events.events.into());
                encoder.write_events(&events, send)?;
            }
        }
        let (events, nulls) = encoder.finish(send)?;
        Ok(Sent { events, bytes, nulls })
    }

    /// Returns the numbers of the batch's rows that the table has.
    fn stored_rows(&self) -> Result<Vec<u32>> {
        #[derive(Deserialize)]
        struct Found {
            numbers: Vec<u32>,
        }
        let query = format!(
            "SELECT groupUniqArray({ROW_COLUMN}) AS numbers FROM {} \
             WHERE {BATCH_COLUMN} = toUInt128('{}')",
            self.name.in_sql(),
            self.id
        );
        let settings = [("query_id", &*self.query_id()), ("select_sequential_consistency", "1")];
        let found = self.target.watch.server.select::<Found>(&query, &settings)?;
        Ok(found.into_iter().flat_map(|found| found.numbers).collect())
    }

    /// Returns whether the table still has the columns that the batch's values were checked for.
    fn is_unchanged_for(&self, sealed: &Format) -> bool {
        let as_now = || {
            let inferred = sealed.inferred().cloned().unwrap_or_default();
            let format = self.table.format_for(&sealed.row_options())?.with_inferred(inferred)?;
            format.native_encoder(&*self.table, None)?;
            anyhow::Ok(serde_json::to_string(&format)?)
        };
        as_now().is_ok_and(|format| format == self.bundle.schema.format)
    }

    /// Returns a format for the changed table that every line of the batch fits. The keys that the
    /// batch was sealed under are tried before those of the running config.
    fn format_after_change(&self, sealed: &Format, reader: &mut Reader) -> Result<Format> {
        let mut fit = |rows: &RowOptions| {
            let format = self.table.format_for(rows)?;
            let mut encoder = format.native_encoder(&*self.table, None)?;
            for found in self.target.objects.gatherer(reader).batches(&self.batch.intent.extents) {
                let (events, _) = found.context("cannot read the channel")?;
                encoder.write_events(&events, &mut |_| Ok(()))?;
            }
            anyhow::Ok(format)
        };
        let sealed_rows = sealed.row_options();
        fit(&sealed_rows).or_else(|_| fit(&self.target.sink.rows)).context(
            "the table has changed since the batch was sealed; undo that until the batch is in",
        )
    }

    fn insert(&self, Block { rows, column_names, bytes }: Block, token_end: &str) -> Result<()> {
        let columns: Vec<_> = column_names.iter().map(|name| quote_name(name)).collect();
        let statement =
            format!("INSERT INTO {} ({}) FORMAT Native", self.name.in_sql(), columns.join(", "));
        let query_id = self.query_id();
        // A table drops a block whose token it knows, whatever its rows. So the token names them.
        let token = format!("{query_id}-{}-{}{token_end}", rows.start, rows.end);
        let own = [("query_id", &*query_id), ("insert_deduplication_token", &*token)];
        self.target.watch.server.insert(&statement, bytes, &[INSERT_SETTINGS, &own].concat())
    }

    fn query_id(&self) -> String {
        format!("spoolway-{:016x}-{}", self.target.writer_id, self.batch.number)
    }

    fn stored(&self, events: u64, len: u64) -> Delivery {
        let url =
            self.bundle.destination.join(&self.batch.intent.bucket.name(self.batch.number)).url;
        Delivery::Stored(Stored { events, fingerprint: Fingerprint { len, crc: 0 }, url })
    }
}
