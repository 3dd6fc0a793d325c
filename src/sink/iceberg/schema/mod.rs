//! Fits the sink's columns and partitions to a table's schema, and describes a new table.
//!
//! `table_rules.rs` has the result, which is stored with the format of the table's files.
//! `transform.rs` computes partition values, and `bounds.rs` each file's statistics. `fit.rs`
//! compares a finished file with a later schema, and `inferred.rs` finds and adds inferred columns.

mod bounds;
mod fit;
mod inferred;
mod table_rules;
mod transform;

use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value as Json, json};

use super::metadata::{EXPIRE_SNAPSHOTS, INFER, Metadata};
use crate::format::{FieldRules, Format, Kind, RowOptions, TableColumn, TableId};
use crate::options::from_string;
pub use fit::{entry_fields, field_id, is_readable, names_by_id};
pub use inferred::{has_only_grown, infers, with_columns};
use table_rules::{PartitionField, TableRules};
use transform::Transform;

const FIRST_PARTITION_ID: i32 = 1000;

/// An entry of `partition_by`: `column`, `day(column)` or `bucket(16, column)`.
#[derive(Clone, Debug)]
pub struct PartitionBy {
    column: String,
    transform: Transform,
}

pub fn members(of: &Json) -> impl Iterator<Item = &Json> {
    of["fields"].as_array().into_iter().flatten()
}

fn name_of(field: &Json) -> &str {
    field["name"].as_str().unwrap_or_default()
}

pub fn id_of(id: &Json) -> i32 {
    id.as_i64().unwrap_or(-1) as i32
}

/// Returns an Iceberg type as a config writes it, and the rules for its field. The error is the
/// type, or the type nested in it, that the sink cannot write.
fn describe(kind: &Json, id: &Json, required: &Json) -> (Result<String, String>, FieldRules) {
    let mut within = Vec::new();
    let mut inner = |kind: &Json, id: &Json, required: &Json| {
        let (name, rules) = describe(kind, id, required);
        within.push(rules);
        name
    };
    let name = match kind.as_str().or(kind["type"].as_str()).unwrap_or_default() {
        "list" => inner(&kind["element"], &kind["element-id"], &kind["element-required"])
            .map(|element| format!("list<{element}>")),
        "map" if kind["key"] == "string" => inner(&kind["key"], &kind["key-id"], &true.into())
            .and(inner(&kind["value"], &kind["value-id"], &kind["value-required"]))
            .map(|value| format!("map<string,{value}>")),
        "struct" => {
            let all = members(kind).map(|member| {
                let name = name_of(member);
                let kind = inner(&member["type"], &member["id"], &member["required"])?;
                if name.contains([',', ':', '<', '>', '(', ')']) || name != name.trim() {
                    return Err(format!("struct with the member {name:?}"));
                }
                Ok(format!("{name}:{kind}"))
            });
            // An inferred struct may have any names, and needs the rules of every member.
            let all: Vec<_> = all.collect();
            let all: Result<Vec<_>, _> = all.into_iter().collect();
            all.map(|all| format!("struct<{}>", all.join(",")))
        }
        "timestamptz" => Ok("timestamp".to_owned()),
        name @ ("string" | "binary" | "boolean" | "int" | "long" | "float" | "double" | "date"
        | "timestamp") => Ok(name.to_owned()),
        name if name.starts_with("decimal") => Ok(name.replace(' ', "")),
        _ => Err(kind.to_string()),
    };
    let is_required = required == true;
    let is_local = kind == "timestamp";
    let plain = FieldRules { id: id_of(id), ignores_case: true, ..FieldRules::default() };
    (name, FieldRules { is_required, is_local, within, ..plain })
}

fn columns_of(table: &Metadata) -> Result<Vec<TableColumn>> {
    let mut inferred = inferred::types_by_id(table)?;
    let columns = members(table.schema()?).map(|field| {
        let (kind, rules) = describe(&field["type"], &field["id"], &field["required"]);
        let name = name_of(field).to_owned();
        TableColumn { name, kind, inferred: inferred.remove(&rules.id), rules }
    });
    Ok(columns.collect())
}

/// Returns the format of the files that the table takes in its present state.
pub fn format_for(rows: &RowOptions, name: &str, table: &Metadata) -> Result<Format> {
    table.check()?;
    let columns = columns_of(table)?;
    let spec = table.spec(table.default_spec_id)?;
    let partitions = spec.fields.iter().map(|field| {
        let name = name_of(field).to_owned();
        let transform = field["transform"].as_str().unwrap_or_default().parse();
        let transform = transform.map_err(|why| anyhow!("{why}"))?;
        let source_id = id_of(&field["source-id"]);
        ensure!(
            transform == Transform::Void || columns.iter().any(|it| it.rules.id == source_id),
            "its partition {name:?} is made from a member of a struct"
        );
        Ok(PartitionField { name, source_id, transform })
    });
    let id = TableId { name: name.to_owned(), uuid: table.table_uuid.clone() };
    let partitions = partitions.collect::<Result<_>>()?;
    let infers = infers(rows, table);
    let taken_paths = if infers { Some(inferred::taken_paths(table)?) } else { None };
    let layout = |fields| TableRules {
        table: id,
        schema_id: Some(table.current_schema_id),
        spec_id: spec.spec_id,
        fields,
        partitions,
        taken_paths,
    };
    Format::for_table(rows, &columns, infers, layout).map_err(anyhow::Error::msg)
}

/// Fails if a column's `type` is not the table's, nor one from which the table's can have evolved.
pub fn compare_types(rows: &RowOptions, table: &Metadata) -> Result<()> {
    let Some(own) = Format::of_rows(rows) else { return Ok(()) };
    let own = schema_of(&own);
    let found = table.schema()?;
    for name in rows.typed_columns() {
        let (Some(own), Some(found)) = (type_named(&own, name), type_named(found, name)) else {
            continue;
        };
        let spelled = |kind| describe(kind, &Json::Null, &Json::Null).0;
        if let (Ok(listed), Ok(there)) = (spelled(own), spelled(found)) {
            ensure!(
                can_evolve(own, found),
                "column {name:?} is {there} there, and {listed} in `columns`"
            );
        }
    }
    Ok(())
}

fn type_named<'a>(of: &'a Json, name: &str) -> Option<&'a Json> {
    let is_named =
        |member: &&Json| member["name"].as_str().is_some_and(|own| own.eq_ignore_ascii_case(name));
    members(of).find(is_named).map(|member| &member["type"])
}

/// Returns whether a type becomes `later` by widening numbers and by adding members to structs.
fn can_evolve(kind: &Json, later: &Json) -> bool {
    if let (Some(kind), Some(later)) = (kind.as_str(), later.as_str()) {
        let digits = |kind: &str| {
            let (precision, scale) = kind.strip_prefix("decimal(")?.split_once(',')?;
            Some((precision.trim().parse::<u32>().ok()?, scale.trim().to_owned()))
        };
        // `columns` has one type for timestamps with and without a zone.
        return kind == later
            || matches!(
                (kind, later),
                ("int", "long") | ("float", "double") | ("timestamptz", "timestamp")
            )
            || digits(kind).zip(digits(later)).is_some_and(|(a, b)| a.0 <= b.0 && a.1 == b.1);
    }
    kind["type"] == later["type"]
        && match kind["type"].as_str() {
            Some("list") => can_evolve(&kind["element"], &later["element"]),
            Some("map") => can_evolve(&kind["value"], &later["value"]),
            _ => members(kind).all(|member| {
                let later = type_named(later, name_of(member));
                later.is_some_and(|later| can_evolve(&member["type"], later))
            }),
        }
}

fn type_of(kind: &Kind, last_id: &mut i32) -> Json {
    let mut next_id = || {
        *last_id += 1;
        *last_id
    };
    match kind {
        Kind::String => "string".into(),
        Kind::Binary => "binary".into(),
        Kind::Boolean => "boolean".into(),
        Kind::Int32 => "int".into(),
        Kind::Int64 => "long".into(),
        Kind::Float => "float".into(),
        Kind::Double => "double".into(),
        Kind::Decimal { precision, scale } => format!("decimal({precision}, {scale})").into(),
        Kind::Date(_) => "date".into(),
        Kind::Timestamp(_) => "timestamptz".into(),
        Kind::List(element) => json!({
            "type": "list", "element-id": next_id(), "element-required": false,
            "element": type_of(element, last_id),
        }),
        Kind::Map(value) => json!({
            "type": "map", "key-id": next_id(), "key": "string", "value-id": next_id(),
            "value-required": false, "value": type_of(value, last_id),
        }),
        Kind::Struct(members) => struct_of(members.iter().map(|(name, it)| (&**name, it)), last_id),
    }
}

fn field_of(name: &str, kind: &Kind, last_id: &mut i32) -> Json {
    *last_id += 1;
    let id = *last_id;
    json!({ "id": id, "name": name, "required": false, "type": type_of(kind, last_id) })
}

fn struct_of<'a>(members: impl Iterator<Item = (&'a str, &'a Kind)>, last_id: &mut i32) -> Json {
    let fields = members.map(|(name, kind)| field_of(name, kind, last_id));
    json!({ "type": "struct", "fields": fields.collect::<Vec<_>>() })
}

fn schema_of(format: &Format) -> Json {
    struct_of(format.kinds(), &mut 0)
}

/// Returns the request that creates a table with the format's columns. The caller adds the table's
/// name.
pub fn new_table(format: &Format, partition_by: &[PartitionBy]) -> Result<Json> {
    let schema = schema_of(format);
    let mut partitions = Vec::new();
    for (PartitionBy { column, transform }, id) in partition_by.iter().zip(FIRST_PARTITION_ID..) {
        let mut all = members(&schema).zip(format.kinds());
        let (field, (column, kind)) = (all
            .find(|(_, (name, _))| name.eq_ignore_ascii_case(column)))
        .with_context(|| format!("`columns` has no {column:?}"))?;
        if !transform.takes(kind) {
            bail!("column {column:?} is of a type that cannot be partitioned by {transform}");
        }
        let name = match transform {
            Transform::Identity => column.to_owned(),
            Transform::Bucket(_) => format!("{column}_bucket"),
            Transform::Truncate(_) => format!("{column}_trunc"),
            _ => format!("{column}_{transform}"),
        };
        let is_column = *transform != Transform::Identity
            && members(&schema).any(|field| field["name"] == name);
        ensure!(
            !is_column && partitions.iter().all(|it: &Json| it["name"] != name),
            "a partition would be named {name:?}, as a column or another partition is"
        );
        let transform = transform.to_string();
        partitions.push(
            json!({ "source-id": field["id"], "field-id": id, "name": name, "transform": transform }),
        );
    }
    let mut request = json!({
        "schema": schema,
        "partition-spec": { "spec-id": 0, "fields": partitions },
        "properties": {
            "format-version": "2",
            // Each commit leaves a copy of the metadata, and no expiry removes those.
            "write.metadata.delete-after-commit.enabled": "true",
            EXPIRE_SNAPSHOTS: "true",
        },
    });
    if format.inferred().is_some() {
        request["properties"][INFER] = "true".into();
    }
    Ok(request)
}

impl FromStr for PartitionBy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let call = text.trim().strip_suffix(')').and_then(|it| it.split_once('('));
        let (name, arguments) = call.unwrap_or(("identity", text));
        let (transform, column) = match arguments.split_once(',') {
            Some((number, column)) => (format!("{}[{number}]", name.trim()), column),
            None => (name.trim().to_owned(), arguments),
        };
        let transform = transform.parse().map_err(|_| {
            format!(
                "{text:?} is not a column, nor year, month, day or hour(COLUMN), \
                 bucket(N, COLUMN) or truncate(N, COLUMN)"
            )
        })?;
        Ok(Self { column: column.trim().to_owned(), transform })
    }
}
from_string!(PartitionBy);
