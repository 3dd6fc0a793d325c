//! Finds the inferred columns in a table's schema, and adds to them.
//!
//! A sink adds `_rest` before it infers anything, and a table's ids only rise. So the inferred
//! columns are those with a higher id than `_rest`, and the schema alone tells every writer which
//! they are. Any other column is filled by the table's rules, as if the config listed it. That goes
//! also for a later column that partitions the table, or has a type that inference does not have.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde_json::Value as Json;

use super::{field_of, format_for, id_of, members, name_of, type_named};
use crate::format::{Field, FieldType, Format, InferredSchema, REST, RowOptions, Scalar};
use crate::sink::iceberg::metadata::{INFER, Metadata};

/// Returns whether a sink adds columns to this table.
pub fn infers(rows: &RowOptions, table: &Metadata) -> bool {
    rows.infers(table.flag(INFER) == Some(true))
}

/// Returns the type of each inferred column, by the column's id.
pub(super) fn types_by_id(table: &Metadata) -> Result<BTreeMap<i32, FieldType>> {
    let schema = table.schema()?;
    let partitions = &table.spec(table.default_spec_id)?.fields;
    let rest = members(schema).find(|column| name_of(column).eq_ignore_ascii_case(REST));
    let rest_id = rest.map_or(i32::MAX, |rest| id_of(&rest["id"]));
    let is_inferred = |column: &&Json| {
        let is_source = |it: &Json| it["source-id"] == column["id"] && it["transform"] != "void";
        id_of(&column["id"]) > rest_id && !partitions.iter().any(is_source)
    };
    let typed = |column: &Json| Some((id_of(&column["id"]), inferred_field(column)?.kind));
    Ok(members(schema).filter(is_inferred).filter_map(typed).collect())
}

fn inferred_field(field: &Json) -> Option<Field> {
    let kind = inferred_type(&field["type"], &field["required"])?;
    Some(Field { name: name_of(field).to_owned(), key: None, kind })
}

/// Returns `None` for a type that inference does not make.
fn inferred_type(kind: &Json, required: &Json) -> Option<FieldType> {
    if required == true {
        return None;
    }
    Some(match kind.as_str().or(kind["type"].as_str())? {
        "boolean" => FieldType::Scalar(Scalar::Boolean),
        "long" => FieldType::Scalar(Scalar::Int64),
        "double" => FieldType::Scalar(Scalar::Double),
        "timestamptz" => FieldType::Scalar(Scalar::Timestamp),
        "string" => FieldType::Scalar(Scalar::String),
        "list" => {
            FieldType::List(inferred_type(&kind["element"], &kind["element-required"])?.into())
        }
        "struct" if members(kind).next().is_some() => {
            FieldType::Struct(members(kind).map(inferred_field).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

/// Returns the names that Iceberg allows no new field to have, in lower case. They are the dotted
/// paths of the table's fields, and the names of its partitions.
pub(super) fn taken_paths(table: &Metadata) -> Result<BTreeSet<String>> {
    let partitions = table.partition_specs.iter().flat_map(|spec| &spec.fields);
    let mut paths = partitions.map(|field| name_of(field).to_lowercase()).collect();
    add_paths(table.schema()?, "", &mut paths);
    Ok(paths)
}

fn add_paths(kind: &Json, prefix: &str, paths: &mut BTreeSet<String>) {
    let entries = ["element", "key", "value"].into_iter();
    let entries = entries.filter_map(|name| Some((name, kind.get(name)?)));
    for (name, kind) in members(kind).map(|it| (name_of(it), &it["type"])).chain(entries) {
        let path = format!("{prefix}{}", name.to_lowercase());
        add_paths(kind, &format!("{path}."), paths);
        paths.insert(path);
    }
}

/// Returns the table as it would be with a further schema, which has the listed columns, `_rest`,
/// and those fields of `wanted` that there is room for. Returns `None` if the table lacks nothing,
/// or the sink adds no columns to it.
pub fn with_columns(
    rows: &RowOptions,
    table: &Metadata,
    wanted: &InferredSchema,
) -> Result<Option<Metadata>> {
    if !infers(rows, table) {
        return Ok(None);
    }
    table.check()?;
    let mut schema = table.schema()?.clone();
    let mut last_id = table.last_column_id;
    let own = Format::of_rows(rows).context("the config has no columns")?;
    for (name, kind) in own.kinds() {
        if type_named(&schema, name).is_none() {
            members_mut(&mut schema)?.push(field_of(name, kind, &mut last_id));
        }
    }
    // The room for inferred columns is known only once the table has the others.
    if last_id == table.last_column_id && !wanted.columns.is_empty() {
        let format = format_for(rows, "", table)?;
        let limits = format.inference_limits(std::iter::empty());
        let known = format.inferred().context("the sink infers no columns")?;
        add_fields(&mut schema, &known.extended(wanted, &limits).columns, &mut last_id)?;
    }
    if last_id == table.last_column_id {
        return Ok(None);
    }
    let mut grown = table.clone();
    let schema_ids = table.schemas.iter().filter_map(|schema| schema["schema-id"].as_i64());
    grown.current_schema_id = schema_ids.max().unwrap_or(0) + 1;
    grown.last_column_id = last_id;
    schema["schema-id"] = grown.current_schema_id.into();
    grown.schemas.push(schema);
    Ok(Some(grown))
}

/// Appends to a struct the fields that it lacks, at any depth.
fn add_fields(of: &mut Json, fields: &[Field], last_id: &mut i32) -> Result<()> {
    let own = members_mut(of)?;
    let by_name: BTreeMap<_, _> = own.iter().map(|it| name_of(it).to_owned()).zip(0..).collect();
    for Field { name, kind, .. } in fields {
        if let Some(&index) = by_name.get(name) {
            let field: &mut Json = &mut own[index];
            add_within(&mut field["type"], kind, last_id)?;
        } else {
            own.push(field_of(name, &kind.to_kind().map_err(anyhow::Error::msg)?, last_id));
        }
    }
    Ok(())
}

fn add_within(own: &mut Json, kind: &FieldType, last_id: &mut i32) -> Result<()> {
    match kind {
        FieldType::Scalar(_) => Ok(()),
        FieldType::List(element) => add_within(&mut own["element"], element, last_id),
        FieldType::Struct(fields) => add_fields(own, fields, last_id),
    }
}

fn members_mut(of: &mut Json) -> Result<&mut Vec<Json>> {
    of.get_mut("fields").and_then(Json::as_array_mut).context("its schema has no fields")
}

/// Returns whether `later` differs from `earlier` only by further inferred fields. If so, a sink
/// accepts the same lines for both, and puts each into the same partition.
pub fn has_only_grown(rows: &RowOptions, earlier: &Metadata, later: &Metadata) -> Result<bool> {
    let (earlier_others, earlier_inferred) = split(rows, earlier)?;
    let (later_others, later_inferred) = split(rows, later)?;
    let later_paths: BTreeMap<_, _> = later_inferred.paths().into_iter().collect();
    Ok(earlier.revision().is_same_but_for_schema(&later.revision())
        && infers(rows, later)
        && earlier_others == later_others
        && earlier_inferred.paths().iter().all(|(path, kind)| later_paths.get(path) == Some(kind)))
}

/// Returns the columns that the sink does not infer, and the schema of those that it does.
fn split<'t>(rows: &RowOptions, table: &'t Metadata) -> Result<(Vec<&'t Json>, InferredSchema)> {
    let inferred = format_for(rows, "", table)?.inferred().cloned().unwrap_or_default();
    let names: BTreeSet<_> = inferred.columns.iter().map(|column| &*column.name).collect();
    let others = members(table.schema()?).filter(|it| !names.contains(name_of(it))).collect();
    Ok((others, inferred))
}
