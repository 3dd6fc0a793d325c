//! Reads the files of a table's current snapshot from its manifests.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};

use crate::audit::StoredBatch;
use crate::sink::iceberg::commit::Files;
use crate::sink::iceberg::commit::avro::{self, Datum};
use crate::sink::iceberg::commit::layout::{entry, file, listed};
use crate::sink::iceberg::commit::partition::Field;
use crate::sink::iceberg::commit::snapshot::manifests_of;
use crate::sink::iceberg::metadata::Metadata;

/// The status of a manifest's entry for a file that has left the table.
const DELETED: i64 = 2;
/// The content of a file that holds rows, and not deletions.
const DATA: i64 = 0;
/// The content of a file that has one row for each row that it deletes.
const POSITION_DELETES: i64 = 1;
/// The field id of the column in which a position delete names its data file.
const DELETED_FROM_COLUMN: i64 = 2_147_483_546;

/// A partition, in a form that is the same for a recorded file and for a manifest's entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartitionKey {
    /// The id of the partition spec, or `None` if the partition is unknown.
    pub spec_id: Option<i32>,
    pub values: Vec<Datum>,
}

/// The fields of each partition spec that the sink could write, by the spec's id.
pub struct Specs(BTreeMap<i32, Vec<Field>>);

/// A data file of the table's current snapshot.
pub struct LiveFile {
    pub url: String,
    pub rows: u64,
    pub size: u64,
    pub partition: PartitionKey,
    /// How many of `rows` are known to be deleted by their position.
    pub hidden_rows: u64,
}

/// What the table's current snapshot consists of.
#[derive(Default)]
pub struct LiveFiles {
    pub data: Vec<LiveFile>,
    pub delete_files: u64,
    /// The rows of all position deletes, also of those that do not say which file they apply to.
    pub hidden_rows: u64,
}

impl Specs {
    pub fn of(table: &Metadata) -> Self {
        let specs = table.partition_specs.iter().filter_map(|spec| {
            let fields = spec.fields.iter().map(|field| Field::new(field, table).ok());
            Some((spec.spec_id, fields.collect::<Option<_>>()?))
        });
        Self(specs.collect())
    }

    pub fn partition_of(&self, batch: &StoredBatch) -> PartitionKey {
        let Some(partition) = &batch.partition else { return PartitionKey::default() };
        self.key(partition.spec_id, |index, field| {
            let value = partition.values.get(index).and_then(Option::as_ref);
            field.datum(value.map(|bytes| &bytes[..]))
        })
    }

    /// Makes a key from the value that `value_of` returns for each of the spec's fields.
    fn key(&self, spec_id: i32, value_of: impl Fn(usize, &Field) -> Datum) -> PartitionKey {
        let Some(fields) = self.0.get(&spec_id) else { return PartitionKey::default() };
        let values = fields.iter().enumerate();
        let values = values.map(|(index, field)| field.comparable(&value_of(index, field)));
        PartitionKey { spec_id: Some(spec_id), values: values.collect() }
    }
}

impl LiveFiles {
    pub fn read(table: &Metadata, specs: &Specs, files: &Files) -> Result<Self> {
        let mut live = Self::default();
        let Some(head) = table.head()? else { return Ok(live) };
        let mut hidden_by_file = BTreeMap::<String, u64>::new();
        for manifest in manifests_of(head, files)? {
            let url = manifest.text(listed::PATH).unwrap_or_default();
            let spec_id = manifest.long(listed::SPEC_ID).unwrap_or(-1) as i32;
            let read = avro::read(&files.read(url)?, |entry| {
                if entry.long(entry::STATUS) == Some(DELETED) {
                    return Ok(());
                }
                let described = entry.get(entry::FILE);
                let number = |id| described.long(id).unwrap_or(0).max(0) as u64;
                let rows = number(file::ROWS);
                let content = described.long(file::CONTENT).unwrap_or(DATA);
                if content == DATA {
                    let values = described.get(file::PARTITION);
                    live.data.push(LiveFile {
                        url: described.text(file::PATH).unwrap_or_default().to_owned(),
                        rows,
                        size: number(file::BYTES),
                        partition: specs.key(spec_id, |_, field| values.get(field.id).clone()),
                        hidden_rows: 0,
                    });
                    return Ok(());
                }
                live.delete_files += 1;
                if content == POSITION_DELETES {
                    live.hidden_rows = live.hidden_rows.saturating_add(rows);
                    if let Some(target) = deleted_from(described) {
                        let hidden = hidden_by_file.entry(target.to_owned()).or_default();
                        *hidden = hidden.saturating_add(rows);
                    }
                }
                Ok(())
            });
            read.with_context(|| format!("cannot read {url:?}"))?;
        }
        for file in &mut live.data {
            file.hidden_rows = hidden_by_file.get(&file.url).map_or(0, |rows| file.rows.min(*rows));
        }
        Ok(live)
    }
}

/// Returns the URL of the data file that a file of position deletes applies to, if its manifest
/// shows that there is only one.
fn deleted_from(described: &Datum) -> Option<&str> {
    let bound = |[map, key, value]: [i64; 3]| {
        let Datum::Array(pairs) = described.get(map) else { return None };
        pairs.iter().find(|pair| pair.long(key) == Some(DELETED_FROM_COLUMN))?.text(value)
    };
    let only = bound(file::LOWER_BOUNDS).filter(|low| Some(*low) == bound(file::UPPER_BOUNDS));
    described.text(file::REFERENCED_FILE).or(only)
}
