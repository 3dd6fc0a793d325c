//! Makes up JSON whose keys and types drift, and rebuilds such lines from inferred columns.
//!
//! Lines are compared in a *normal form*, in which a number is a string of its exact digits, a time
//! in UTC has one spelling, and a null member is absent.

use std::collections::BTreeMap;

use bytes::Bytes;
use fastrand::Rng;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::{Field, Row};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

const KEYS: &[&str] = &[
    "a", "A", "b", "price", "user", "User", "tags", "at", "_rest", "day", "x.y", "x", "é", "É", "",
    r"\u0062c", r#"q\"q"#, "Order ID", "12345678",
];
const INTEGERS: &[&str] =
    &["0", "-7", "5", "9007199254740993", "-9223372036854775808", "9223372036854775808"];
const FRACTIONS: &[&str] = &[
    "5.25",
    "5.0",
    "-0.001",
    "1e3",
    "2.5E-7",
    "0.30000000000000004",
    "0.10000000000000001",
    "1e400",
    "1e-400",
    "3e-324",
    "123456789012345678901234567890",
    "0.1234567890123456789012",
];
const TIMES: &[&str] = &[
    r#""2027-01-02T03:04:05Z""#,
    r#""2027-01-02T03:04:05.120Z""#,
    r#""1969-12-31T23:59:59.123456789Z""#,
    r#""2027-01-02T03:04:05.123456000Z""#,
    r#""2027-01-02T03:04:05+05:30""#,
    r#""2027-02-30T03:04:05Z""#,
];
const STRINGS: &[&str] =
    &[r#""""#, r#""5""#, r#""null""#, r#""\\N""#, r#""a\n\"é\u00e9""#, r#""true""#];

/// Returns the line with this `id`. Lines of one `era` mostly have the same keys and types.
pub fn line(rng: &mut Rng, id: u64, era: u64) -> String {
    let members = members(rng, era, 0);
    format!("{{\"id\":{id}{}{members}}}", if members.is_empty() { "" } else { "," })
}

fn members(rng: &mut Rng, shape: u64, depth: u32) -> String {
    let mut usual = Rng::with_seed(shape);
    let mut members = Vec::new();
    for _ in 0..usual.usize(1..=if depth == 0 { 9 } else { 3 }) {
        let key = KEYS[usual.usize(..KEYS.len())];
        let value = value(rng, usual.u64(..), depth);
        if rng.u8(..10) > 0 && value != "null" {
            members.push(format!("\"{key}\":{value}"));
        }
    }
    match rng.u8(..20) {
        0 => members.push(format!("\"u{}\":1", rng.u32(..))),
        1 => members.push("\"unset\" : null".to_owned()),
        _ => {}
    }
    members.join(",")
}

fn value(rng: &mut Rng, shape: u64, depth: u32) -> String {
    let mut usual = Rng::with_seed(if rng.u8(..12) == 0 { rng.u64(..) } else { shape });
    let choices = match usual.u8(..if depth < 3 { 10 } else { 6 }) {
        _ if rng.u8(..12) == 0 => &["null", "[]", "{}"][..],
        0 => &["true", "false"][..],
        1 => INTEGERS,
        2 if rng.bool() => INTEGERS,
        2 | 3 => FRACTIONS,
        4 => TIMES,
        5 => STRINGS,
        6 | 7 => {
            let shape = usual.u64(..);
            let items: Vec<_> = (0..rng.u8(..4)).map(|_| value(rng, shape, depth + 1)).collect();
            return format!("[{}]", items.join(","));
        }
        _ => return format!("{{{}}}", members(rng, usual.u64(..), depth + 1)),
    };
    choices[rng.usize(..choices.len())].to_owned()
}

/// Reads JSON into the normal form. Of a repeated key, the last value counts.
pub fn normal_form(json: &str) -> Value {
    match json.as_bytes()[0] {
        b'{' => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(json).unwrap();
            without_nulls(members.into_iter().map(|(key, value)| (key, normal_form(value.get()))))
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(json).unwrap();
            items.iter().map(|item| normal_form(item.get())).collect()
        }
        b'"' => text(&serde_json::from_str::<String>(json).unwrap()),
        b't' | b'f' | b'n' => serde_json::from_str(json).unwrap(),
        _ => number(json),
    }
}

fn without_nulls(members: impl Iterator<Item = (String, Value)>) -> Value {
    members.filter(|(_, value)| !value.is_null()).collect::<Map<_, _>>().into()
}

/// The value of a time is its instant, whatever its offset.
fn text(text: &str) -> Value {
    text.parse::<jiff::Timestamp>().map_or_else(|_| text.into(), |time| time.to_string().into())
}

fn number(written: &str) -> Value {
    let (mantissa, exponent) = written.split_once(['e', 'E']).unwrap_or((written, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = format!("{whole}{fraction}");
    let digits = all.trim_start_matches(['-', '0']).trim_end_matches('0');
    if digits.is_empty() {
        return "#0".into();
    }
    let zeros = all.len() - all.trim_end_matches('0').len();
    let exponent = exponent.parse::<i64>().unwrap() + zeros as i64 - fraction.len() as i64;
    format!("#{}{digits}e{exponent}", if written.starts_with('-') { "-" } else { "" }).into()
}

/// One row of a file, in the normal form.
pub struct RebuiltRow {
    /// The values of every column but `_rest`.
    pub columns: Value,
    pub rest: Option<String>,
}

impl RebuiltRow {
    /// Returns the row's line, by laying `_rest` over the columns.
    pub fn line(&self) -> Value {
        let mut line = self.columns.clone();
        self.rest.iter().for_each(|rest| overlay(&mut line, normal_form(rest)));
        line
    }
}

fn overlay(below: &mut Value, above: Value) {
    match (below, above) {
        (Value::Object(below), Value::Object(above)) => {
            for (key, value) in above {
                overlay(below.entry(key).or_insert(Value::Null), value);
            }
        }
        (below, above) => *below = above,
    }
}

/// Reads the rows of a Parquet file with the library's own reader.
pub fn rows(parquet: &[u8]) -> Vec<RebuiltRow> {
    let file = SerializedFileReader::new(Bytes::copy_from_slice(parquet)).unwrap();
    let rebuild = |row: Row| {
        let mut columns = from_row(&row);
        let rest = columns.as_object_mut().unwrap().remove("_rest");
        RebuiltRow { columns, rest: rest.map(|rest| rest.as_str().unwrap().to_owned()) }
    };
    file.get_row_iter(None).unwrap().map(|row| rebuild(row.unwrap())).collect()
}

/// Returns the type of each leaf of a Parquet file, by its path.
pub fn leaves(parquet: &[u8]) -> BTreeMap<Vec<String>, String> {
    let file = SerializedFileReader::new(Bytes::copy_from_slice(parquet)).unwrap();
    let leaves = file.metadata().file_metadata().schema_descr().columns().iter();
    let described = leaves.map(|leaf| {
        (
            leaf.path().parts().to_vec(),
            format!("{} {}", leaf.physical_type(), leaf.converted_type()),
        )
    });
    described.collect()
}

fn from_row(row: &Row) -> Value {
    without_nulls(row.get_column_iter().map(|(name, field)| (name.clone(), from_field(field))))
}

fn from_field(field: &Field) -> Value {
    match field {
        Field::Null => Value::Null,
        Field::Bool(value) => (*value).into(),
        Field::Long(value) => number(&value.to_string()),
        Field::Double(value) => number(&format!("{value:e}")),
        Field::Str(value) => text(value),
        Field::TimestampMicros(micros) => {
            jiff::Timestamp::from_microsecond(*micros).unwrap().to_string().into()
        }
        Field::ListInternal(list) => list.elements().iter().map(from_field).collect(),
        Field::Group(members) => from_row(members),
        other => panic!("{other:?} has no type that is inferred"),
    }
}
