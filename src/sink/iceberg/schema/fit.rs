//! Decides whether a file that was written for an earlier schema of a table can go in as it is.
//!
//! Ordinary changes to a schema keep old files readable. `CREATE OR REPLACE TABLE` need not, since
//! it may give a field's id to another type.

use std::collections::BTreeMap;

use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::{Type, TypePtr};
use serde_json::Value as Json;

use super::{id_of, members};

/// Returns whether readers of the table with this `schema` get the file's values from the file.
pub fn is_readable(file: &ParquetMetaData, schema: &Json) -> bool {
    let columns = file.file_metadata().schema().get_fields();
    Check { file }.members_fit(columns, schema)
}

/// Returns the name of each column and struct member in a type, by its field id.
pub fn names_by_id(kind: &Json) -> BTreeMap<i32, String> {
    let mut names = BTreeMap::new();
    for member in members(kind) {
        names.insert(id_of(&member["id"]), member["name"].as_str().unwrap_or_default().to_owned());
        names.extend(names_by_id(&member["type"]));
    }
    for inner in ["element", "value"].into_iter().filter_map(|key| kind.get(key)) {
        names.extend(names_by_id(inner));
    }
    names
}

pub fn field_id(field: &Type) -> Option<i32> {
    let info = field.get_basic_info();
    info.has_id().then(|| info.id())
}

/// Returns a list's element, or a map's key and value. Parquet keeps those in a repeated group.
pub fn entry_fields(field: &Type) -> &[TypePtr] {
    match field.get_fields() {
        [entries] if entries.is_group() => entries.get_fields(),
        _ => &[],
    }
}

struct Check<'a> {
    file: &'a ParquetMetaData,
}

impl Check<'_> {
    fn members_fit(&self, written: &[TypePtr], of: &Json) -> bool {
        members(of).all(|member| {
            let id = Some(id_of(&member["id"]));
            if let Some(field) = written.iter().find(|field| field_id(field) == id) {
                return self.fits(field, &member["type"], &member["id"], &member["required"]);
            }
            // Readers give null for a member that the file lacks. That is wrong if the file has
            // the values under another id.
            let name = member["name"].as_str().unwrap_or_default();
            member["required"] != true
                && !written.iter().any(|field| field.name().eq_ignore_ascii_case(name))
        })
    }

    fn fits(&self, field: &Type, kind: &Json, id: &Json, required: &Json) -> bool {
        if field_id(field) != Some(id_of(id)) || (required == true && self.may_be_null(field)) {
            return false;
        } else if field.is_primitive() {
            return kind.as_str().is_some_and(|kind| primitive_fits(field, kind));
        }
        let container = field.get_basic_info().converted_type();
        match (kind["type"].as_str(), container, entry_fields(field)) {
            (Some("struct"), ConvertedType::NONE, _) => self.members_fit(field.get_fields(), kind),
            (Some("list"), ConvertedType::LIST, [element]) => {
                self.fits(element, &kind["element"], &kind["element-id"], &kind["element-required"])
            }
            (Some("map"), ConvertedType::MAP, [key, value]) => {
                self.fits(key, &kind["key"], &kind["key-id"], &Json::Null)
                    && self.fits(value, &kind["value"], &kind["value-id"], &kind["value-required"])
            }
            _ => false,
        }
    }

    /// Returns false only if the statistics prove that the field is never null.
    fn may_be_null(&self, field: &Type) -> bool {
        if field.is_group() {
            return field.get_fields().iter().all(|inner| self.may_be_null(inner));
        }
        let chunks = self.file.row_groups().iter().flat_map(|group| group.columns());
        let mut own =
            chunks.filter(|it| field_id(it.column_descr().self_type()) == field_id(field));
        own.any(|chunk| chunk.statistics().and_then(|it| it.null_count_opt()) != Some(0))
    }
}

/// Returns whether `kind` is the type of a Parquet column, or one that Iceberg may widen it to.
fn primitive_fits(field: &Type, kind: &str) -> bool {
    match (field.get_physical_type(), field.get_basic_info().logical_type_ref()) {
        (_, Some(LogicalType::Decimal { precision, scale })) => {
            let kind = kind.replace(' ', "");
            (*precision..=38).any(|digits| kind == format!("decimal({digits},{scale})"))
        }
        (_, Some(LogicalType::String)) => kind == "string",
        (_, Some(LogicalType::Date)) => kind == "date",
        (_, Some(LogicalType::Timestamp { is_adjusted_to_u_t_c, .. })) => {
            kind == if *is_adjusted_to_u_t_c { "timestamptz" } else { "timestamp" }
        }
        (Physical::BOOLEAN, None) => kind == "boolean",
        (Physical::INT32, None) => matches!(kind, "int" | "long"),
        (Physical::INT64, None) => kind == "long",
        (Physical::FLOAT, None) => matches!(kind, "float" | "double"),
        (Physical::DOUBLE, None) => kind == "double",
        (Physical::BYTE_ARRAY, None) => kind == "binary",
        _ => false,
    }
}
