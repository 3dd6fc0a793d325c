//! Writes one manifest: the new files, and those of the manifests that are merged into it.

use anyhow::{Context, Result};
use serde_json::Value as Json;

use super::avro::{self, Datum, Writer};
use super::layout::{self, entry, file, listed};
use super::metrics::Metrics;
use super::partition::Field;
use crate::base::checksum;
use crate::format::ColumnSummary;
use crate::sink::iceberg::metadata::Metadata;
use crate::sink::object::state::DataFile;

/// The start of the name of every manifest that the sink writes.
pub const OWN_PREFIX: &str = "spoolway-";

/// The snapshot that is being made.
#[derive(Clone, Copy)]
pub struct NewSnapshot {
    pub id: i64,
    pub sequence: i64,
}

pub struct Manifest {
    /// The prefix of the name of every manifest that has the same Avro schema as this one.
    pub name_prefix: String,
    spec_id: i32,
    snapshot: NewSnapshot,
    partition: Vec<Field>,
    metrics: Metrics,
    writer: Writer,
    /// The counts of the entries, indexed by their status: `EXISTING` or `ADDED`.
    counts: [Counts; 2],
    min_sequence: i64,
}

pub struct FinishedManifest {
    pub name: String,
    pub bytes: Vec<u8>,
    /// The manifest's record for the manifest list.
    pub record: Datum,
}

#[derive(Default)]
struct Counts {
    files: i64,
    rows: i64,
}

impl Manifest {
    pub fn new(table: &Metadata, spec_id: i32, snapshot: NewSnapshot) -> Result<Self> {
        let spec = table.spec(spec_id)?;
        let partition = spec.fields.iter().map(|field| Field::new(field, table));
        let partition: Vec<_> = partition.collect::<Result<_>>()?;
        let schema = layout::manifest(partition.iter().map(|it| it.schema.clone()).collect());
        let header = [
            ("schema", table.schema()?.to_string()),
            ("schema-id", table.current_schema_id.to_string()),
            ("partition-spec", Json::from(spec.fields.clone()).to_string()),
            ("partition-spec-id", spec_id.to_string()),
            ("format-version", "2".to_owned()),
            ("content", "data".to_owned()),
        ];
        let schema_sum = checksum::of(schema.to_string().as_bytes());
        Ok(Self {
            name_prefix: format!("{OWN_PREFIX}{spec_id}-{schema_sum:08x}-"),
            spec_id,
            snapshot,
            partition,
            metrics: Metrics::new(table.schema()?, &table.properties),
            writer: Writer::new(schema, &header),
            counts: Default::default(),
            min_sequence: snapshot.sequence,
        })
    }

    pub fn add(
        &mut self,
        url: &str,
        DataFile { summary, fingerprint, .. }: &DataFile,
    ) -> Result<()> {
        let columns: Vec<_> =
            summary.columns.iter().filter_map(|column| self.metrics.shown(column)).collect();
        let map = |[id, key, value]: [i64; 3], pick: &dyn Fn(&ColumnSummary) -> Option<Datum>| {
            let pairs = columns.iter().filter_map(|column| {
                Some(Datum::record([(key, i64::from(column.0).into()), (value, pick(column)?)]))
            });
            (id, Datum::Array(pairs.collect()))
        };
        let values = self.partition.iter().zip(&summary.partition);
        let values = values
            .map(|(field, value)| (field.id, field.datum(value.as_ref().map(|bytes| &bytes[..]))));
        let rows = summary.rows as i64;
        let described = Datum::record([
            (file::CONTENT, 0.into()),
            (file::PATH, url.into()),
            (file::FORMAT, "PARQUET".into()),
            (file::PARTITION, Datum::record(values)),
            (file::ROWS, rows.into()),
            (file::BYTES, (fingerprint.len as i64).into()),
            map(file::VALUE_COUNTS, &|_| Some(rows.into())),
            map(file::NULL_COUNTS, &|it| Some((it.1 as i64).into())),
            map(file::LOWER_BOUNDS, &|it| Some(Datum::Bytes(it.2.as_ref()?.0.to_vec()))),
            map(file::UPPER_BOUNDS, &|it| Some(Datum::Bytes(it.2.as_ref()?.1.to_vec()))),
        ]);
        let snapshot = (entry::SNAPSHOT_ID, self.snapshot.id.into());
        self.push(Datum::record([snapshot, (entry::FILE, described)]), entry::ADDED)
    }

    /// Takes over the files of a manifest whose name has `name_prefix`. Such a manifest deletes no
    /// file. `old` is its record in the manifest list.
    pub fn merge(&mut self, old: &Datum, bytes: &[u8]) -> Result<()> {
        let inherited = old.long(listed::SEQUENCE).context("it has no sequence number")?;
        avro::read(bytes, |mut entry| {
            let sequence = entry.long(entry::SEQUENCE).unwrap_or(inherited);
            self.min_sequence = self.min_sequence.min(sequence);
            entry.set(entry::SEQUENCE, sequence);
            entry.set(entry::FILE_SEQUENCE, sequence);
            self.push(entry, entry::EXISTING)
        })
    }

    fn push(&mut self, mut entry: Datum, status: i64) -> Result<()> {
        entry.set(entry::STATUS, status);
        let described = entry.get(entry::FILE);
        let counts = &mut self.counts[status as usize];
        counts.files += 1;
        counts.rows += described.long(file::ROWS).unwrap_or(0);
        for field in &mut self.partition {
            field.note(described.get(file::PARTITION).get(field.id));
        }
        self.writer.push(&entry)
    }

    /// Ends the manifest, which is to be created in `folder`.
    pub fn finish(self, folder: &str) -> Result<FinishedManifest> {
        let name = format!("{}{:032x}.avro", self.name_prefix, fastrand::u128(..));
        let bytes = self.writer.finish()?;
        let [existing, added] = self.counts;
        let numbers = [
            (listed::BYTES, bytes.len() as i64),
            (listed::SPEC_ID, self.spec_id.into()),
            (listed::CONTENT, 0),
            (listed::SEQUENCE, self.snapshot.sequence),
            (listed::MIN_SEQUENCE, self.min_sequence),
            (listed::SNAPSHOT_ID, self.snapshot.id),
            (listed::ADDED_FILES, added.files),
            (listed::ADDED_ROWS, added.rows),
            (listed::EXISTING_FILES, existing.files),
            (listed::EXISTING_ROWS, existing.rows),
            (listed::DELETED_FILES, 0),
            (listed::DELETED_ROWS, 0),
        ];
        let mut record = Datum::record(numbers.map(|(id, number)| (id, number.into())));
        record.set(listed::PATH, &*format!("{folder}/{name}"));
        let ranges = self.partition.into_iter().map(Field::into_range);
        record.set(listed::PARTITIONS, Datum::Array(ranges.collect()));
        Ok(FinishedManifest { name, bytes, record })
    }
}
