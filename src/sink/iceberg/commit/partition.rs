//! A partition's values in a manifest, and their range in a manifest list.

use anyhow::{Context, Result, bail};
use serde_json::{Value as Json, json};

use super::avro::Datum;
use super::layout::{listed, optional};
use crate::format::{decimal_bytes, decimal_to_bytes, signed_from_bytes};
use crate::sink::iceberg::metadata::Metadata;
use crate::sink::iceberg::schema::members;

/// One field of a partition spec, with the range of the values that a manifest has for it.
#[derive(Clone)]
pub struct Field {
    pub id: i64,
    pub schema: Json,
    form: Form,
    has_null: bool,
    /// The least and the greatest value. Each is a number that orders it, and its bytes, which
    /// order a text.
    range: Option<[(i128, Vec<u8>); 2]>,
}

#[derive(Clone, Copy)]
enum Form {
    /// An integer of so many bytes.
    Number(usize),
    Decimal(usize),
    Text,
}

impl Field {
    pub fn new(field: &Json, table: &Metadata) -> Result<Self> {
        let id = field["field-id"].as_i64().context("a partition has no id")?;
        // The column of an earlier spec may be only in an earlier schema.
        let mut schemas = [table.schema()?].into_iter().chain(table.schemas.iter().rev());
        let source = schemas.find_map(|schema| find_member(schema, &field["source-id"]));
        let source = source.and_then(|column| column["type"].as_str()).unwrap_or("int");
        let transform = field["transform"].as_str().unwrap_or_default();
        let kind = match transform.split('[').next() {
            Some("day") => "date",
            Some("year" | "month" | "hour" | "bucket") => "int",
            _ => source,
        };
        let is_void = transform == "void";
        let digits =
            kind.strip_prefix("decimal(").and_then(|it| it.strip_suffix(')')?.split_once(','));
        let (form, avro) = match (kind, digits) {
            ("boolean", _) => (Form::Number(1), kind.into()),
            ("int", _) => (Form::Number(4), kind.into()),
            ("long", _) => (Form::Number(8), kind.into()),
            ("string", _) => (Form::Text, kind.into()),
            ("binary", _) => (Form::Text, "bytes".into()),
            ("date", _) => (Form::Number(4), json!({ "type": "int", "logicalType": "date" })),
            ("timestamp" | "timestamptz", _) => {
                let is_utc = kind == "timestamptz";
                let avro = json!({ "type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": is_utc });
                (Form::Number(8), avro)
            }
            (_, Some((precision, scale))) => {
                let (precision, scale): (u32, u32) =
                    (precision.trim().parse()?, scale.trim().parse()?);
                let size = decimal_bytes(precision.clamp(1, 38));
                let avro = json!({
                    "type": "fixed", "name": format!("decimal_{id}"), "size": size,
                    "logicalType": "decimal", "precision": precision, "scale": scale,
                });
                (Form::Decimal(size as usize), avro)
            }
            // A table of format version 1 keeps a dropped partition as a field that is always null.
            ("float" | "double", _) if is_void => (Form::Text, kind.into()),
            ("time", _) if is_void => {
                (Form::Text, json!({ "type": "long", "logicalType": "time-micros" }))
            }
            _ if is_void => (Form::Text, fixed_type(kind, id)?),
            _ => bail!("a partition of the type {kind} cannot be written"),
        };
        let name = field["name"].as_str().unwrap_or_default();
        let is_avro_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let schema = optional(id, &if is_avro_name { name.into() } else { format!("_{id}") }, avro);
        Ok(Self { id, schema, form, has_null: false, range: None })
    }

    /// Converts a value from Iceberg's binary form. The value may be of a type that has been
    /// widened since the file was written.
    pub fn datum(&self, value: Option<&[u8]>) -> Datum {
        let Some(bytes) = value else { return Datum::Null };
        match self.form {
            Form::Number(_) => Datum::Long(signed_from_bytes(bytes.iter().rev().copied()) as i64),
            Form::Decimal(size) => {
                let value = signed_from_bytes(bytes.iter().copied());
                Datum::Bytes(value.to_be_bytes()[16 - size..].to_vec())
            }
            Form::Text => Datum::Bytes(bytes.to_vec()),
        }
    }

    /// Widens the field's range to include a value.
    pub fn note(&mut self, value: &Datum) {
        let bound = match (self.form, value) {
            (Form::Number(size), Datum::Long(value)) => {
                (i128::from(*value), value.to_le_bytes()[..size].to_vec())
            }
            (Form::Decimal(_), Datum::Bytes(bytes)) => {
                let value = signed_from_bytes(bytes.iter().copied());
                (value, decimal_to_bytes(value))
            }
            (_, Datum::Bytes(bytes)) => (0, bytes.clone()),
            _ => {
                self.has_null = true;
                return;
            }
        };
        self.range = Some(match self.range.take() {
            Some([low, high]) => [low.min(bound.clone()), high.max(bound)],
            None => [bound.clone(), bound],
        });
    }

    /// Returns a form of the value that stays the same when the field's type is widened.
    pub fn comparable(&self, value: &Datum) -> Datum {
        match (self.form, value) {
            (Form::Decimal(_), Datum::Bytes(bytes)) => {
                Datum::Bytes(decimal_to_bytes(signed_from_bytes(bytes.iter().copied())))
            }
            _ => value.clone(),
        }
    }

    pub fn into_range(self) -> Datum {
        let bounds = self.range.into_iter().flatten().map(|(_, bytes)| Datum::Bytes(bytes));
        let bounds = [listed::LOWER_BOUND, listed::UPPER_BOUND].into_iter().zip(bounds);
        let flags =
            [(listed::HAS_NULL, i64::from(self.has_null).into()), (listed::HAS_NAN, 0.into())];
        Datum::record(bounds.chain(flags))
    }
}

/// Returns the column, or the member of a struct, that has this id.
fn find_member<'a>(of: &'a Json, id: &Json) -> Option<&'a Json> {
    members(of).find_map(|member| {
        if member["id"] == *id { Some(member) } else { find_member(&member["type"], id) }
    })
}

/// Returns the Avro type of `uuid` or of `fixed[N]`.
fn fixed_type(kind: &str, id: i64) -> Result<Json> {
    let name = format!("fixed_{id}");
    if kind == "uuid" {
        return Ok(json!({ "type": "fixed", "name": name, "size": 16, "logicalType": "uuid" }));
    }
    let size = kind.strip_prefix("fixed[").and_then(|it| it.strip_suffix(']')?.parse::<u32>().ok());
    let size = size.with_context(|| format!("a partition of the type {kind} cannot be written"))?;
    Ok(json!({ "type": "fixed", "name": name, "size": size }))
}
