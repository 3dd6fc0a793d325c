//! Reads the rows of a data file back as JSON, from which they can be written for another schema.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use jiff::{SignedDuration, Timestamp};
use parquet::record::{Field, Row};
use parquet::schema::types::Type;
use serde_json::{Map, Value as Json};

use crate::sink::iceberg::schema::{entry_fields, field_id};

pub struct RowReader<'a> {
    /// The present names of the file's fields, by id. Any other field keeps its name in the file.
    pub names: &'a BTreeMap<i32, String>,
    /// Whether a binary value was not UTF-8, and is therefore shown in Base64.
    pub has_base64: bool,
}

impl RowReader<'_> {
    /// Converts a row or a struct, whose type in the file is `group`.
    pub fn object(&mut self, row: &Row, group: &Type) -> Result<Json> {
        let mut object = Map::new();
        for ((name, value), field) in row.get_column_iter().zip(group.get_fields()) {
            let value = self.value(value, field)?;
            // A field that the table still has outranks a dropped field whose name it has taken.
            if let Some(present) = field_id(field).and_then(|id| self.names.get(&id)) {
                object.insert(present.clone(), value);
            } else {
                object.entry(name.as_str()).or_insert(value);
            }
        }
        Ok(object.into())
    }

    fn value(&mut self, value: &Field, field: &Type) -> Result<Json> {
        let entry = if field.is_group() { entry_fields(field) } else { &[] };
        Ok(match (value, entry) {
            (Field::Null, _) => Json::Null,
            (Field::Bool(value), _) => (*value).into(),
            (Field::Int(value), _) => (*value).into(),
            (Field::Long(value), _) => (*value).into(),
            (Field::Float(value), _) => float(value.to_string()),
            (Field::Double(value), _) => float(value.to_string()),
            (Field::Str(text), _) => text.as_str().into(),
            (Field::Bytes(bytes), _) => match str::from_utf8(bytes.data()) {
                Ok(text) => text.into(),
                Err(_) => {
                    self.has_base64 = true;
                    BASE64.encode(bytes.data()).into()
                }
            },
            // A decimal is a string, since a JSON number would round it.
            (Field::Decimal(_), _) => value.to_string().trim_end_matches('.').into(),
            (Field::Date(days), _) => {
                let since_1970 = SignedDuration::from_hours(i64::from(*days) * 24);
                jiff::civil::date(1970, 1, 1).checked_add(since_1970)?.to_string().into()
            }
            (Field::TimestampMicros(micros), _) => {
                let since_1970 = SignedDuration::from_micros(*micros);
                let epoch = jiff::tz::Offset::UTC.to_datetime(Timestamp::UNIX_EPOCH);
                format!("{}Z", epoch.checked_add(since_1970)?).into()
            }
            (Field::Group(members), _) => self.object(members, field)?,
            (Field::ListInternal(list), [element]) => {
                let items = list.elements().iter().map(|item| self.value(item, element));
                items.collect::<Result<_>>()?
            }
            (Field::MapInternal(map), [_, value_field]) => {
                let mut object = Map::new();
                for (key, value) in map.entries() {
                    let Field::Str(key) = key else { bail!("a map's key is not a string") };
                    object.insert(key.clone(), self.value(value, value_field)?);
                }
                object.into()
            }
            _ => bail!("its field {:?} has a type that the sink does not write", field.name()),
        })
    }
}

/// Returns a number, or else the text, because JSON has no NaN and no infinity.
fn float(text: String) -> Json {
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() => number.into(),
        _ => text.into(),
    }
}
