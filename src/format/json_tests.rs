//! Checks that the values of JSON reach their columns unchanged, or are rejected or counted.

use std::sync::Arc;

use fastrand::Rng;
use parquet::file::metadata::RowGroupMetaData;
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use super::{
    FieldRules, FileSummary, Format, FormatOptions, Screening, TableLayout, TypedColumn, Value,
    Written,
};
use crate::event::{Event, HeaderBuf};
use crate::telemetry::{DROPPED_KEYS_MAX, OTHER_KEYS};

fn options(keys: &str) -> FormatOptions {
    toml::from_str(&format!("format = 'parquet'\ninput = 'json'\n{keys}")).unwrap()
}

fn format(keys: &str) -> Format {
    Format::new(options(keys), None).unwrap()
}

/// Returns the values that a reader finds in the line's row, or the reason for its rejection.
fn row(format: &Format, line: &str) -> Result<Json, &'static str> {
    let event = Event { body: line.as_bytes(), ..Event::default() };
    format.screen(&event).map_err(|why| why.reason)?;
    let Written::Row(row) = format.preview(&event, 0).unwrap() else { panic!("no row") };
    Ok(row.into_iter().map(|(_, value)| value).collect())
}

fn dropped(format: &Format, lines: &[&str]) -> Json {
    let mut screening = Screening::counting_dropped_keys();
    for line in lines {
        let event = Event { body: line.as_bytes(), ..Event::default() };
        let _ = format.screen_into(&event, &mut Vec::new(), &mut screening);
    }
    screening.take_dropped_keys().collect()
}

/// A made-up type, as a config writes it.
enum Type {
    Scalar(&'static str),
    List(Box<Type>),
    Map(Box<Type>),
    Struct(Box<[Type; 2]>),
}

/// A made-up value: its JSON, and what a reader must find, or `None` if it must be rejected.
type Sample = (String, Option<Json>);

impl Type {
    fn random(rng: &mut Rng, depth: u32) -> Self {
        let choice = rng.u8(if depth < 3 { 0..6 } else { 3..6 });
        let mut inner = || Self::random(rng, depth + 1);
        match choice {
            0 => Self::List(inner().into()),
            1 => Self::Map(inner().into()),
            2 => Self::Struct([inner(), inner()].into()),
            _ => {
                let all =
                    ["string", "string", "boolean", "int32", "int64", "double", "decimal(38,9)"];
                Self::Scalar(rng.choice(all).unwrap())
            }
        }
    }

    fn name(&self) -> String {
        match self {
            Self::Scalar(name) => (*name).to_owned(),
            Self::List(item) => format!("list<{}>", item.name()),
            Self::Map(value) => format!("map<string,{}>", value.name()),
            Self::Struct(members) => {
                format!("struct<a:{},b:{}>", members[0].name(), members[1].name())
            }
        }
    }

    fn sample(&self, rng: &mut Rng) -> Sample {
        let mut members = Vec::new();
        match self {
            _ if rng.u8(..10) == 0 => return ("null".to_owned(), Some(Json::Null)),
            Self::Scalar(name) => return scalar(name, rng),
            _ if rng.u8(..30) == 0 => return ("17".to_owned(), None),
            Self::List(item) => {
                let (texts, values): (Vec<_>, Vec<_>) =
                    (0..rng.u8(..4)).map(|_| item.sample(rng)).unzip();
                return (format!("[{}]", texts.join(", ")), values.into_iter().collect());
            }
            Self::Map(value) => {
                for index in 0..rng.u8(..4) {
                    members.push((format!("{}{index}", text(rng)), value.sample(rng)));
                }
            }
            Self::Struct(types) => {
                members.push(("b".to_owned(), types[1].sample(rng)));
                members.push(("a".to_owned(), types[0].sample(rng)));
            }
        }
        let mut texts = Vec::new();
        for (key, (text, _)) in &members {
            texts.push(format!("{}:{text}", quoted(key, rng)));
        }
        let values = members.into_iter().map(|(key, (_, value))| Some((key, value?)));
        (format!("{{{}}}", texts.join(",")), values.collect())
    }
}

fn text(rng: &mut Rng) -> String {
    let pieces = [r"\N", "null", " ", "\"", "\\", r"\ud83d", "\n", "\0", "é", "😀", "a.b", "007"];
    (0..rng.u8(..3)).map(|_| rng.choice(pieces).unwrap()).collect()
}

/// Writes a string as `serde_json` does, or else with an escape for every character.
fn quoted(text: &str, rng: &mut Rng) -> String {
    if rng.bool() {
        return json!(text).to_string();
    }
    let escapes: Vec<_> = text.encode_utf16().map(|unit| format!(r"\u{unit:04x}")).collect();
    format!("\"{}\"", escapes.concat())
}

fn scalar(name: &str, rng: &mut Rng) -> Sample {
    let whole = rng.i128(..) >> rng.u32(if name == "int32" { 94..128 } else { 62..128 });
    match name {
        "boolean" if rng.u8(..20) == 0 => ("2".to_owned(), None),
        "boolean" => ((whole > 0).to_string(), Some(json!(whole > 0))),
        "int32" | "int64" if rng.u8(..20) == 0 => (format!("{whole}.5"), None),
        "int32" => (whole.to_string(), i32::try_from(whole).ok().map(Json::from)),
        "int64" => (whole.to_string(), i64::try_from(whole).ok().map(Json::from)),
        "double" => match f64::from_bits(rng.u64(..)) {
            float if float.is_finite() && rng.u8(..20) > 0 => {
                (format!("{float:?}"), Some(json!(float)))
            }
            _ => (rng.choice(["1e999", "-1e-999"]).unwrap().to_owned(), None),
        },
        "decimal(38,9)" => {
            let digits = format!("{}.{:09}", whole | 1, rng.u32(..1_000_000_000));
            if rng.u8(..20) == 0 {
                (digits + "1", None)
            } else {
                (digits.clone(), Some(json!(digits)))
            }
        }
        _ if rng.u8(..10) == 0 => (format!("{whole}.10"), Some(json!(format!("{whole}.10")))),
        _ => {
            let text = text(rng);
            (quoted(&text, rng), Some(json!(text)))
        }
    }
}

#[test]
fn a_value_comes_out_unchanged_or_is_rejected() {
    let mut outcomes = [0, 0];
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let kind = Type::random(rng, 0);
        let name = kind.name();
        let format =
            format(&format!("columns = [{{ name = 'id' }}, {{ name = 'v', type = '{name}' }}]"));
        for _ in 0..8 {
            let (text, value) = kind.sample(rng);
            let line = format!(r#"{{"v":{text},"id":"x"}}"#);
            outcomes[usize::from(value.is_some())] += 1;
            let expected = value.map(|value| json!(["x", value]));
            assert_eq!(row(&format, &line).ok(), expected, "seed {seed}: {name} from {line}");
            assert_eq!(dropped(&format, &[&line]), json!({}), "seed {seed}: {name} from {line}");
        }
    }
    assert!(outcomes[0] > 50 && outcomes[1] > 1000, "{outcomes:?}");
}

#[test]
fn half_of_a_surrogate_pair_becomes_the_replacement_character() {
    let format = format("columns = [{ name = 's' }, { name = 'm', type = 'map<string,string>' }]");
    let line = r#"{"s":"cut \ud83d","m":{"\ude00":"\ud83d\ud83d\ude00\\ud83d\ud83d\n"}}"#;
    let expected = json!(["cut \u{FFFD}", { "\u{FFFD}": "\u{FFFD}😀\\ud83d\u{FFFD}\n" }]);
    assert_eq!(row(&format, line), Ok(expected));
}

#[test]
fn hives_null_is_a_string_in_json_unless_the_config_lists_it() {
    let columns = "columns = [{ name = 's' }, { name = 'n', type = 'int' }]";
    let line = r#"{"s":"\\N","n":"\\N"}"#;
    assert_eq!(row(&format(columns), line), Ok(json!([r"\N", null])));
    let listed = format(&format!("null_values = ['\\N']\n{columns}"));
    assert_eq!(row(&listed, line), Ok(json!([null, null])));
}

#[test]
fn a_short_line_cannot_ask_for_millions_of_nulls() {
    let members: Vec<_> = (0..50).map(|index| format!("m{index}:int")).collect();
    let format = format(&format!(
        "columns = [{{ name = 'v', type = 'list<struct<{}>>' }}]",
        members.join(",")
    ));
    let line = |items| format!(r#"{{"v":[{}{{}}]}}"#, "{},".repeat(items));
    assert_eq!(row(&format, &line(20_000)), Err("too_long"));
    assert_eq!(row(&format, &line(99)).unwrap()[0].as_array().unwrap().len(), 100);
}

#[test]
fn each_key_that_no_column_takes_is_named_and_counted() {
    let columns = "{ name = 'id', type = 'int' }, { name = 'city', field = 'user.city' }, \
                   { name = 'first', field = 'tags[0]' }, { name = 'items', type = 'list<struct<sku:string>>' }";
    let full = r#"{"id":1,"user":{"city":"a","age":3},"tags":["x","y"],"items":[{"sku":"s","n":1},{"n":2}],"more":{"a":1}}"#;
    let lines = [
        full,
        full,
        r#"{"id":1,"user":null,"more":null}"#,
        r#"{"id":1,"user":5,"more":2}"#,
        r#"{"id":1,"user":{"age":3}}"#,
        r#"{"id":"bad","more":1}"#,
    ];
    assert_eq!(
        dropped(&format(&format!("columns = [{columns}]")), &lines),
        json!({ "user.age": 3, "user": 1, "tags[]": 2, "items[].n": 4, "more": 3 })
    );
    let with =
        |last: &str| format(&format!("columns = [{columns}, {{ name = 'r', {last} = true }}]"));
    assert_eq!(dropped(&with("rest"), &lines), json!({ "items[].n": 4 }));
    assert_eq!(dropped(&with("body"), &lines), json!({}));

    let keyed = r#"{"id":1,"bob@x.com":1,"10.0.0.1":1,"u-40128888":1,"@version":1,"sha256":1}"#;
    assert_eq!(
        dropped(&format("columns = [{ name = 'id' }]"), &[keyed]),
        json!({ "*": 3, "@version": 1, "sha256": 1 })
    );

    let lines: Vec<_> = (0..500).map(|index| format!(r#"{{"id":1,"k{index}":1}}"#)).collect();
    let found = dropped(
        &format("columns = [{ name = 'id' }]"),
        &Vec::from_iter(lines.iter().map(String::as_str)),
    );
    assert_eq!(found.as_object().unwrap().len(), DROPPED_KEYS_MAX + 1);
    assert_eq!(found[OTHER_KEYS], 500 - DROPPED_KEYS_MAX);
}

/// The layout of a table without partitions.
#[derive(Debug)]
struct Unpartitioned(Vec<FieldRules>);

impl TableLayout for Unpartitioned {
    fn fields(&self) -> &[FieldRules] {
        &self.0
    }

    fn is_partitioned_by(&self, _: usize, _: &TypedColumn) -> Result<bool, String> {
        Ok(false)
    }

    fn extend_key(&self, _: usize, _: &TypedColumn, _: &Value<'_>, _: &mut Vec<u8>) {}

    fn put_folders(&self, _: &[TypedColumn], _: &[u8], _: &mut String) {}

    fn summarize(&self, _: &[u8], _: &[RowGroupMetaData]) -> FileSummary {
        FileSummary::default()
    }

    fn to_stored(&self) -> serde_json::Result<Box<RawValue>> {
        serde_json::value::to_raw_value(&self.0)
    }

    fn revive(&self, stored: &RawValue) -> serde_json::Result<Arc<dyn TableLayout>> {
        Ok(Arc::new(Self(serde_json::from_str(stored.get())?)))
    }
}

#[test]
fn a_tables_names_match_keys_in_any_letter_case() {
    let keys = "columns = [{ name = 'userid' }, { name = 'größe' }, { name = 'f', field = 'exact' }, \
                { name = 'geo', type = 'struct<zipcode:string>' }]";
    let plain = FieldRules { ignores_case: true, ..FieldRules::default() };
    let rules = FieldRules { within: vec![plain.clone()], ..plain.clone() };
    let layout = Unpartitioned(vec![plain.clone(), plain.clone(), plain, rules]);
    let table = Format::new(options(keys), Some(Arc::new(layout))).unwrap();
    let line = r#"{"userId":"u","GRÖßE":"g","Exact":"e","Geo":{"zipCode":"z"}}"#;
    assert_eq!(row(&table, line), Ok(json!(["u", "g", null, { "zipcode": "z" }])));
    assert_eq!(dropped(&table, &[line]), json!({ "Exact": 1 }));
    assert_eq!(row(&format(keys), line), Err("missing_field"));
    let both = r#"{"userid":"a","userId":"b","geo":{"zipcode":"c","ZIPCODE":"d"}}"#;
    assert_eq!(row(&table, both), Ok(json!(["a", null, null, { "zipcode": "c" }])));
    assert_eq!(dropped(&table, &[both]), json!({ "userId": 1, "geo.ZIPCODE": 1 }));
}

#[test]
fn a_broken_line_shows_no_value_that_the_columns_drop() {
    let shown = |format: &Format, header_row: &str, line: &str| {
        let mut headers = HeaderBuf::default();
        headers.set("csv.delimiter", b",");
        headers.set("csv.columns", header_row.as_bytes());
        let event = Event { body: line.as_bytes(), own: headers.view(), ..Event::default() };
        let body = format.kept().unwrap().body(&event);
        body.map_or_else(|| line.to_owned(), |body| String::from_utf8(body).unwrap())
    };
    let columns = "columns = [{ name = 'id' }, { name = 'n' }]";
    let of_json = format(columns);
    for (line, expected) in [
        (r#"{"id":1,"ssn":"ZQ","n":"#, r#"{"id":1,"ssn":[withheld]"#),
        ("{'id': 1, 'ssn': 'ZQ'}", "{'id': 1, 'ssn':[withheld]"),
        (r#"{"id":1,"n":"a"#, r#"{"id":1,"n":"a"#),
        ("plain text", "plain text"),
    ] {
        assert_eq!(shown(&of_json, "", line), expected);
    }
    let options: FormatOptions = toml::from_str(&format!("format = 'parquet'\n{columns}")).unwrap();
    let of_rows = Format::new(options, None).unwrap();
    for (header_row, line, expected) in [
        ("id,n,ssn", "1,\"a,ZQ", "1,"),
        ("ssn,id,n", "ZQ,\"1,a", ",\"1,a"),
        ("id,ssn", "1,ZQ", "1,"),
    ] {
        assert_eq!(shown(&of_rows, header_row, line), expected);
    }
}
