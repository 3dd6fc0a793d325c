//! What an Iceberg table asks of its files, and what it is told about each.
//!
//! These types are stored in ledgers, so the names of their fields must not change. A value is in
//! Iceberg's binary form for a single value.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::transform::Transform;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableId {
    /// `namespace.table`.
    pub name: String,
    pub uuid: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableRules {
    pub table: TableId,
    pub spec_id: i32,
    /// One for each column.
    pub fields: Vec<FieldRules>,
    pub partitions: Vec<PartitionField>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FieldRules {
    pub id: i32,
    pub is_required: bool,
    /// A timestamp without a zone.
    pub is_local: bool,
    /// A list's element, a map's key and value, or a struct's members.
    pub within: Vec<FieldRules>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartitionField {
    pub name: String,
    /// The id of its column. It is null if the files lack that.
    pub source_id: i32,
    pub transform: Transform,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileSummary {
    pub table: TableId,
    pub spec_id: i32,
    pub partition: Vec<Option<ByteBuf>>,
    pub rows: u64,
    pub columns: Vec<ColumnSummary>,
}

/// Stored as a list, since a ledger holds many.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ColumnSummary(
    /// The field's id.
    pub i32,
    /// Its nulls.
    pub u64,
    /// No value is less than the first, or greater than the second.
    pub Option<(ByteBuf, ByteBuf)>,
);

impl FileSummary {
    /// Roughly what this takes, in memory or on disk.
    pub fn size_bytes(&self) -> usize {
        let bounds = self.columns.iter().filter_map(|column| column.2.as_ref());
        let values =
            bounds.flat_map(|(low, high)| [low, high]).chain(self.partition.iter().flatten());
        let names = self.table.name.len() + self.table.uuid.len();
        128 + names + 64 * self.columns.len() + values.map(|it| it.len() + 8).sum::<usize>()
    }
}
