//! Which partition of an Iceberg table a row belongs to.

use serde_bytes::ByteBuf;

use crate::base::varint;
use crate::format::column::TypedColumn;
use crate::format::iceberg::{PartitionField, TableRules};
use crate::format::kind::Value;
use crate::format::transform::escape;

/// A row's key is, for each field that is not null, its index, a length of four bytes and its value.
#[derive(Debug, Default)]
pub struct Partitioner {
    /// Each with its column, if the files have that.
    fields: Vec<(PartitionField, Option<usize>)>,
}

impl Partitioner {
    pub fn new(rules: &TableRules, columns: &[TypedColumn]) -> Result<Self, String> {
        let fields = rules.partitions.iter().map(|field| {
            let at = rules.fields.iter().position(|column| column.id == field.source_id);
            match at.map(|at| &columns[at]).filter(|it| !field.transform.takes(&it.kind)) {
                Some(column) => Err(format!(
                    "column {:?} is of a type that cannot be partitioned by {}",
                    column.name, field.transform
                )),
                None => Ok((field.clone(), at)),
            }
        });
        Ok(Self { fields: fields.collect::<Result<_, _>>()? })
    }

    #[inline(always)]
    pub fn note(
        &self,
        columns: &[TypedColumn],
        column: usize,
        value: &Value<'_>,
        key: &mut Vec<u8>,
    ) {
        for (index, (field, source)) in self.fields.iter().enumerate() {
            if *source == Some(column) {
                let start = key.len();
                varint::put(key, index as u64);
                key.extend([0; 4]);
                let value_start = key.len();
                let has_value = field.transform.apply(&columns[column].kind, value, key);
                let len = (key.len() - value_start) as u32;
                key[value_start - 4..value_start].copy_from_slice(&len.to_le_bytes());
                key.truncate(if has_value { usize::MAX } else { start });
            }
        }
    }

    pub fn values(&self, mut key: &[u8]) -> Vec<Option<ByteBuf>> {
        let mut values = vec![None; self.fields.len()];
        while let Some(index) = varint::take(&mut key)
            && let Some((len, rest)) = key.split_first_chunk()
        {
            let value;
            (value, key) = rest.split_at(u32::from_le_bytes(*len) as usize);
            values[index as usize] = Some(ByteBuf::from(value));
        }
        values
    }

    /// Appends `name=value/` for each field.
    pub fn put_folders(&self, columns: &[TypedColumn], key: &[u8], out: &mut String) {
        for ((field, column), value) in self.fields.iter().zip(self.values(key)) {
            escape(field.name.as_bytes(), out);
            out.push('=');
            match column.zip(value) {
                Some((column, value)) => field.transform.show(&columns[column].kind, &value, out),
                None => out.push_str("null"),
            }
            out.push('/');
        }
    }
}
