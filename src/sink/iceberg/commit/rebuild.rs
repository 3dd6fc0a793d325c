//! Writes the rows of a published file again, for a table that has changed since.
//!
//! The rows are read back as JSON and converted as a line of JSON would be. The new files have
//! random names and are in no ledger. They join the batch in place of the old file, so the batch's
//! token still decides whether the rows are in the table. A crash leaves them behind as orphans.

use std::collections::BTreeMap;
use std::mem::take;

use anyhow::{Context, Result};
use bytes::Bytes;
use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::json;

use super::files::Files;
use super::read_back::{RowReader, with_rest};
use crate::base::checksum;
use crate::event::{BatchBuilder, Event};
use crate::format::{Format, RowOptions, Screening};
use crate::sink::iceberg::metadata::Metadata;
use crate::sink::iceberg::schema::{format_for, names_by_id};
use crate::sink::object::state::DataFile;
use crate::store::{Destination, Fingerprint, WHOLE};
use crate::telemetry::Stats;

const TABLE_CHANGED: &str = "table_changed";
/// The rows that are held in memory are written out once they take this much as JSON.
const HELD_BYTES_MAX: usize = 64 << 20;

pub struct Rebuilder<'a> {
    pub name: &'a str,
    pub table: &'a Metadata,
    /// Whether the sink infers the table's columns, so that `_rest` takes what they do not.
    pub infers: bool,
    pub files: &'a Files,
    /// The folder for the rows that the table cannot hold.
    pub rejected: Destination,
    pub writer_id: u64,
    pub stats: &'a Stats,
}

/// The rows that have been read and not yet written.
#[derive(Default)]
struct HeldRows {
    /// The rows that fit the table, by their partition key.
    fitting: BTreeMap<Vec<u8>, BatchBuilder>,
    unfit_lines: Vec<u8>,
    /// Why the first unfit row does not fit.
    detail: Option<String>,
    bytes: usize,
}

impl Rebuilder<'_> {
    /// Creates files that hold the rows of `old` and fit the table, and returns them. The rows that
    /// cannot fit are set aside.
    pub fn rebuild(&self, old: &DataFile) -> Result<Vec<DataFile>> {
        let options = json!({
            "input": "json", "format": "parquet", "compression": "snappy", "infer": self.infers,
        });
        let options: RowOptions = serde_json::from_value(options)?;
        let format = format_for(&options, self.name, self.table)?;
        // Field ids mean nothing in another table.
        let is_same_table = old.summary.table.uuid == self.table.table_uuid;
        let names = if is_same_table { names_by_id(self.table.schema()?) } else { BTreeMap::new() };

        let bytes = Bytes::from(self.files.read_part(&old.destination, &old.name, WHOLE)?);
        let parquet = SerializedFileReader::new(bytes)?;
        let mut rebuilt = Vec::new();
        let mut held = HeldRows::default();
        let mut screening = Screening::default();
        for row in parquet.get_row_iter(None)? {
            let mut reader = RowReader { names: &names, has_base64: false };
            let line = reader.object(&row?, parquet.metadata().file_metadata().schema())?;
            let line = if self.infers { with_rest(line)? } else { line.to_string() };
            let event = Event { body: line.as_bytes(), ..Event::default() };
            let mut key = Vec::new();
            screening.rows.clear();
            match format.screen_into(&event, &mut key, &mut screening) {
                _ if reader.has_base64 => held.set_aside(&line, "a binary value is not UTF-8"),
                Err(why) => held.set_aside(&line, &why.detail),
                Ok(()) => held.fitting.entry(key).or_default().push(event),
            }
            held.bytes += line.len();
            if held.bytes >= HELD_BYTES_MAX {
                rebuilt.extend(self.write(take(&mut held), old, &format)?);
            }
        }
        rebuilt.extend(self.write(held, old, &format)?);
        Ok(rebuilt)
    }

    fn write(&self, held: HeldRows, old: &DataFile, format: &Format) -> Result<Vec<DataFile>> {
        if let Some(detail) = &held.detail {
            self.write_unfit(held.unfit_lines, detail, old)?;
        }
        let folder = self.table.folder("data");
        let mut written = Vec::new();
        for (key, rows) in held.fitting {
            let mut bytes = Vec::new();
            let mut encoder = format.encoder(&mut bytes)?;
            encoder.write(&rows.finish(Default::default()), 0)?;
            let summary = encoder.finish()?.summary.context("a table's file has no summary")?;
            let mut name = String::new();
            format.put_partition_folders(&key, &mut name);
            name +=
                &format!("spoolway-{:016x}.{:032x}.parquet", self.writer_id, fastrand::u128(..));
            let fingerprint = Fingerprint { len: bytes.len() as u64, crc: checksum::of(&bytes) };
            self.files.create(&folder, vec![(name.clone(), bytes)])?;
            let destination = self.files.destination(&folder)?;
            written.push(DataFile { destination, name, number: old.number, fingerprint, summary });
        }
        Ok(written)
    }

    /// Keeps rows among the rejected events. The name depends only on the rows and their file, so
    /// that a second try makes no second copy.
    fn write_unfit(&self, lines: Vec<u8>, detail: &str, old: &DataFile) -> Result<()> {
        let day = jiff::Timestamp::from_millisecond(old.number as i64)?.strftime("%F");
        let name = format!(
            "{day}/{TABLE_CHANGED}-{:016x}.{}.{:08x}",
            self.writer_id,
            old.number,
            checksum::of(&lines)
        );
        let rows = memchr::memchr_iter(b'\n', &lines).count() as u64;
        let url = self.rejected.join(&name).url;
        if self.files.create_unless_taken(&self.rejected, vec![(name, lines)])? {
            let stats = self.stats;
            stats.reject(TABLE_CHANGED, rows);
            let origin = old.destination.join(&old.name).url;
            stats.note_rejection(TABLE_CHANGED.to_owned(), detail, &origin);
            tracing::warn!("{stats}: {rows} rows that no longer fit {} are in {url:?}", self.name);
        }
        Ok(())
    }
}

impl HeldRows {
    fn set_aside(&mut self, line: &str, detail: &str) {
        self.unfit_lines.extend_from_slice(line.as_bytes());
        self.unfit_lines.push(b'\n');
        self.detail.get_or_insert_with(|| detail.to_owned());
    }
}
