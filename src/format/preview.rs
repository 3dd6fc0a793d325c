//! What events look like in an object, for `spoolway try`.

use anyhow::Result;
use bytes::Bytes;
use jiff::tz::TimeZone;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use serde_json::Value;

use crate::fields::TimeFormat;

/// Each column's name and value, in the table's order.
pub type Row = Vec<(String, Value)>;

pub enum Written {
    Line(String),
    Row(Row),
    /// The format holds the event as it is.
    Whole,
}

/// Reads the rows back from a file, so that they are what a query would find.
pub fn read_rows(parquet: Vec<u8>) -> Result<Vec<Row>> {
    let file = SerializedFileReader::new(Bytes::from(parquet))?;
    file.get_row_iter(None)?.map(|row| to_row(&row?)).collect()
}

fn to_row(row: &parquet::record::Row) -> Result<Row> {
    row.get_column_iter().map(|(name, field)| Ok((name.clone(), to_json(field)?))).collect()
}

/// A decimal is a string, since a JSON reader would round it.
fn to_json(field: &Field) -> Result<Value> {
    let float = |text: String| match text.parse::<f64>() {
        Ok(number) if number.is_finite() => Value::from(number),
        _ => text.into(),
    };
    Ok(match field {
        Field::Null => Value::Null,
        Field::Bool(value) => (*value).into(),
        Field::Int(value) => (*value).into(),
        Field::Long(value) => (*value).into(),
        Field::Float(value) => float(value.to_string()),
        Field::Double(value) => float(value.to_string()),
        Field::Str(text) => text.as_str().into(),
        Field::Bytes(bytes) => String::from_utf8_lossy(bytes.data()).into(),
        Field::TimestampMicros(time) => {
            let mut text = Vec::new();
            TimeFormat::Rfc3339
                .write(&mut text, *time, &TimeZone::UTC)
                .map_err(anyhow::Error::msg)?;
            String::from_utf8(text)?.into()
        }
        Field::Decimal(_) => field.to_string().trim_end_matches('.').into(),
        Field::ListInternal(list) => list.elements().iter().map(to_json).collect::<Result<_>>()?,
        Field::MapInternal(map) => {
            let entries = map.entries().iter().map(|(key, value)| {
                Ok((to_json(key)?.as_str().unwrap_or_default().to_owned(), to_json(value)?))
            });
            entries.collect::<Result<_>>()?
        }
        Field::Group(members) => to_row(members)?.into_iter().collect(),
        _ => field.to_string().into(),
    })
}
