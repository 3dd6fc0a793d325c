//! What an Iceberg table asks of its data files: field ids and partitions.
//!
//! A row's partition key has an entry for each partition field that is not null: the field's index
//! as a varint, the value's length in four bytes, and the value in Iceberg's binary form.

use std::collections::BTreeSet;
use std::sync::Arc;

use parquet::file::metadata::RowGroupMetaData;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use serde_json::value::RawValue;

use super::bounds;
use super::transform::{Transform, escape};
use crate::base::varint;
use crate::format::{FieldRules, FileSummary, TableId, TableLayout, TypedColumn, Value};

/// The layout of a table's files. Ledgers store it, so its fields must keep their names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableRules {
    pub table: TableId,
    #[serde(default)]
    pub schema_id: Option<i64>,
    pub spec_id: i32,
    /// The rules for each column that the files have.
    pub fields: Vec<FieldRules>,
    pub partitions: Vec<PartitionField>,
    /// The names of the table's fields and partitions, if the sink infers columns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taken_paths: Option<BTreeSet<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartitionField {
    pub name: String,
    /// The id of the column that the field is made from. If the files lack it, the field is null.
    pub source_id: i32,
    pub transform: Transform,
}

impl TableRules {
    /// Lists the partition fields that are made from a column, each with its index in the spec.
    fn partitions_from(&self, column: usize) -> impl Iterator<Item = (usize, &PartitionField)> {
        let id = self.fields[column].id;
        self.partitions.iter().enumerate().filter(move |(_, field)| field.source_id == id)
    }

    /// Decodes a partition key into the value of each partition field.
    fn partition_values(&self, mut key: &[u8]) -> Vec<Option<ByteBuf>> {
        let mut values = vec![None; self.partitions.len()];
        while let Some(index) = varint::take(&mut key)
            && let Some((len, rest)) = key.split_first_chunk()
        {
            let value;
            (value, key) = rest.split_at(u32::from_le_bytes(*len) as usize);
            values[index as usize] = Some(ByteBuf::from(value));
        }
        values
    }
}

impl TableLayout for TableRules {
    fn fields(&self) -> &[FieldRules] {
        &self.fields
    }

    fn taken_paths(&self) -> Option<&BTreeSet<String>> {
        self.taken_paths.as_ref()
    }

    fn is_partitioned_by(&self, index: usize, column: &TypedColumn) -> Result<bool, String> {
        for (_, PartitionField { transform, .. }) in self.partitions_from(index) {
            if !transform.takes(&column.kind) {
                let name = &column.name;
                return Err(format!(
                    "column {name:?} is of a type that cannot be partitioned by {transform}"
                ));
            }
        }
        Ok(self.partitions_from(index).next().is_some())
    }

    fn extend_key(&self, index: usize, column: &TypedColumn, value: &Value<'_>, key: &mut Vec<u8>) {
        for (field_index, field) in self.partitions_from(index) {
            let entry_start = key.len();
            varint::put(key, field_index as u64);
            key.extend([0; 4]);
            let value_start = key.len();
            let has_value = field.transform.apply(&column.kind, value, key);
            if has_value {
                let len = (key.len() - value_start) as u32;
                key[value_start - 4..value_start].copy_from_slice(&len.to_le_bytes());
            } else {
                key.truncate(entry_start);
            }
        }
    }

    fn put_folders(&self, columns: &[TypedColumn], key: &[u8], out: &mut String) {
        for (field, value) in self.partitions.iter().zip(self.partition_values(key)) {
            escape(field.name.as_bytes(), out);
            out.push('=');
            let source = self.fields.iter().position(|column| column.id == field.source_id);
            match source.zip(value) {
                Some((column, value)) => field.transform.show(&columns[column].kind, &value, out),
                None => out.push_str("null"),
            }
            out.push('/');
        }
    }

    fn summarize(&self, key: &[u8], row_groups: &[RowGroupMetaData]) -> FileSummary {
        FileSummary {
            table: self.table.clone(),
            schema_id: self.schema_id,
            spec_id: self.spec_id,
            partition: self.partition_values(key),
            rows: row_groups.iter().map(|group| group.num_rows() as u64).sum(),
            columns: bounds::of_columns(row_groups),
        }
    }

    fn to_stored(&self) -> serde_json::Result<Box<RawValue>> {
        serde_json::value::to_raw_value(self)
    }

    fn revive(&self, stored: &RawValue) -> serde_json::Result<Arc<dyn TableLayout>> {
        Ok(Arc::new(serde_json::from_str::<Self>(stored.get())?))
    }
}
