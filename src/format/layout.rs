//! What a table format, such as Iceberg, asks of its Parquet files, and what it learns about each.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;

use parquet::file::metadata::RowGroupMetaData;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use serde_json::value::RawValue;

use super::columns::column::TypedColumn;
use super::columns::domain::Domain;
use super::columns::kind::Value;

/// How a table numbers its fields, partitions its rows and describes its files.
///
/// A *partition key* is a string of bytes that is equal for the rows of one partition. The layout
/// builds the key while a row is read, and only the layout can decode it.
pub trait TableLayout: Debug + Send + Sync {
    /// Returns the rules for each column, in the order of the columns.
    fn fields(&self) -> &[FieldRules];

    /// Returns the dotted paths, in lower case, that a new inferred field must not have. Returns
    /// `None` if the table has no such rule.
    fn taken_paths(&self) -> Option<&BTreeSet<String>> {
        None
    }

    /// Returns whether rows are partitioned by the column at `index`, or an error if they should
    /// be and the column's type does not allow it.
    fn is_partitioned_by(&self, index: usize, column: &TypedColumn) -> Result<bool, String>;

    /// Adds a value to its row's partition key. Only the columns that partition are passed.
    fn extend_key(&self, index: usize, column: &TypedColumn, value: &Value<'_>, key: &mut Vec<u8>);

    /// Appends the folders of a partition to an object's name, each followed by a slash.
    fn put_folders(&self, columns: &[TypedColumn], key: &[u8], out: &mut String);

    /// Describes a finished file from its partition key and the statistics in its footer.
    fn summarize(&self, key: &[u8], row_groups: &[RowGroupMetaData]) -> FileSummary;

    /// Returns the layout in the form in which it is stored with a sealed file's format.
    fn to_stored(&self) -> serde_json::Result<Box<RawValue>>;

    /// Reads what `to_stored` returned for this layout or for an earlier one of the same sink.
    fn revive(&self, stored: &RawValue) -> serde_json::Result<Arc<dyn TableLayout>>;
}

/// What a table demands of one column, or of one field within a column. Ledgers store these.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FieldRules {
    /// The id by which readers find the field in a Parquet file.
    pub id: i32,
    pub is_required: bool,
    /// Whether the field is a timestamp without a time zone.
    pub is_local: bool,
    /// Whether a column's name, and the names of the members within it, match keys in any letter
    /// case. Files that were sealed without this rule are built without it, because their rows must
    /// stay in the partition that they were placed in.
    #[serde(default)]
    pub ignores_case: bool,
    /// Whether the column is filled beside inferred ones though the config does not list it. Like
    /// them, it takes a key of JSON or a name of a header row, and never a field by its position.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unlisted: bool,
    /// The rules for a list's element, for a map's key and value, or for a struct's members.
    pub within: Vec<FieldRules>,
    /// The values that the table holds, if those are fewer than the values of the field's type.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub domain: Option<Domain>,
    /// Whether the table has no null for the field, and takes an empty text in its place.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_null_empty: bool,
    /// The zone in which the table shows the field's times.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
}

/// The table that a file was written for. Ledgers store this.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableId {
    /// The name in the form `namespace.table`.
    pub name: String,
    pub uuid: String,
}

/// What a table records about a file. Ledgers store this, with values in the table's own encoding.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileSummary {
    pub table: TableId,
    /// The id of the table's schema that the file follows, if that is known.
    #[serde(default)]
    pub schema_id: Option<i64>,
    /// The id of the partition spec that the file follows.
    pub spec_id: i32,
    /// The value of each partition field, or `None` for a null.
    pub partition: Vec<Option<ByteBuf>>,
    pub rows: u64,
    pub columns: Vec<ColumnSummary>,
}

/// The statistics of one column. They are stored without names, because a ledger holds many.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ColumnSummary(
    /// The id of the field.
    pub i32,
    /// The number of nulls.
    pub u64,
    /// A lower and an upper bound for the values, if both are known.
    pub Option<(ByteBuf, ByteBuf)>,
);

impl FileSummary {
    /// Estimates the space that the summary takes, in memory or on disk.
    pub fn size_bytes(&self) -> usize {
        let bounds = self.columns.iter().filter_map(|column| column.2.as_ref());
        let values =
            bounds.flat_map(|(low, high)| [low, high]).chain(self.partition.iter().flatten());
        let names = self.table.name.len() + self.table.uuid.len();
        128 + names + 64 * self.columns.len() + values.map(|it| it.len() + 8).sum::<usize>()
    }
}
