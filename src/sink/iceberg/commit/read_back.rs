//! Reads the rows of a data file back as JSON, from which they can be written for another schema.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use jiff::{SignedDuration, Timestamp};
use parquet::record::{Field, Row};
use parquet::schema::types::Type;
use serde_json::{Map, Value as Json};

use crate::fields::document::{Document, Index, NodeId, push_quoted};
use crate::format::REST;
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

/// Returns the line that a row was made from, by laying its `_rest` over its columns. The values of
/// `_rest` keep their text, since parsing could round a number.
pub fn with_rest(mut row: Json) -> Result<String> {
    let rest = row[REST].as_str().unwrap_or_default().to_owned();
    let mut index = Index::default();
    let is_json = index.read_anew(rest.as_bytes()).is_ok();
    let rest = Document::new(rest.as_bytes(), &index);
    if !is_json || !rest.is_object(0) {
        return Ok(row.to_string());
    }
    let mut columns = row.as_object_mut().map(std::mem::take).unwrap_or_default();
    columns.remove(REST);
    let mut line = Vec::new();
    merge(columns, rest, 0, &mut line);
    Ok(String::from_utf8(line)?)
}

/// Appends an object with the members of both. Objects merge, and otherwise the value in `rest` wins.
fn merge(
    mut columns: Map<String, Json>,
    rest: Document<'_, '_>,
    object: NodeId,
    out: &mut Vec<u8>,
) {
    let start = out.len();
    let put_key = |key: &[u8], out: &mut Vec<u8>| {
        if out.len() > start + 1 {
            out.push(b',');
        }
        push_quoted(out, key);
        out.push(b':');
    };
    out.push(b'{');
    for member in rest.children(object) {
        let key = rest.key(member);
        put_key(&key, out);
        match columns.remove(&*String::from_utf8_lossy(&key)) {
            Some(Json::Object(members)) if rest.is_object(member) => {
                merge(members, rest, member, out)
            }
            _ => out.extend_from_slice(rest.json(member)),
        }
    }
    for (key, value) in columns {
        put_key(key.as_bytes(), out);
        out.extend_from_slice(value.to_string().as_bytes());
    }
    out.push(b'}');
}

/// Returns a number, or else the text, because JSON has no NaN and no infinity.
fn float(text: String) -> Json {
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() => number.into(),
        _ => text.into(),
    }
}
