//! A table as the server describes it, and the format whose rows fit it.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use parquet::file::metadata::RowGroupMetaData;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::options::{ClickHouseSink, TableName};
use super::server::Server;
use super::types;
use crate::format::native::{BATCH_COLUMN, ColumnNames, ROW_COLUMN, quote_text};
use crate::format::{
    FieldRules, FileSummary, Format, InferredSchema, LeafPath, REST, RowOptions, Scalar,
    TableColumn, TableLayout, TypedColumn, Value,
};

/// An inferred column's comment is this text and then the path of its values as JSON. One `ALTER`
/// adds a column with its comment, so all writers learn from the table which value goes where.
pub const PATH_COMMENT: &str = "spoolway: ";
/// The comment of `_rest` in a table that an inferring sink has created. It asks every sink without
/// `columns` to infer the table's columns.
pub const GROWS_COMMENT: &str = "spoolway: infers columns";
/// With this setting, a table remembers the deduplication tokens of its last 10,000 parts.
pub const WINDOW_SETTING: &str = "non_replicated_deduplication_window = 10000";

pub struct Table {
    name: TableName,
    engine: String,
    /// The engine with its keys and settings.
    definition: String,
    pub has_views: bool,
    pub columns: Vec<Column>,
    /// The index of the first column for each inferred path.
    by_path: HashMap<LeafPath, usize>,
}

#[derive(PartialEq)]
pub struct Column {
    pub name: String,
    type_name: String,
    /// `DEFAULT`, `MATERIALIZED`, `ALIAS`, `EPHEMERAL` or nothing.
    default_kind: String,
    comment: String,
    /// Where an inferred column's values come from. It is `None` for any other column, and for one
    /// whose type somebody has changed.
    pub leaf: Option<(LeafPath, Scalar)>,
}

#[derive(Deserialize)]
struct Description {
    engine: String,
    engine_full: String,
    views: Vec<String>,
    described_columns: Vec<[String; 4]>,
}

/// The error for a table in which a retry could repeat rows. The text has the remedy.
#[derive(Debug)]
pub struct CannotDeduplicate(String);

/// The rules of a table's columns. The server partitions the rows itself, so this layout does not.
#[derive(Debug, Serialize, Deserialize)]
struct Layout {
    fields: Vec<FieldRules>,
}

impl Table {
    /// Returns `None` if there is no such table.
    pub fn load(server: &Server, name: &TableName) -> Result<Option<Self>> {
        let database = quote_text(&name.database);
        let table = quote_text(&name.name);
        let query = format!(
            "SELECT engine, engine_full, dependencies_table AS views, \
             (SELECT groupArray([name, type, default_kind, comment]) FROM \
             (SELECT name, type, default_kind, comment FROM system.columns \
             WHERE database = {database} AND table = {table} ORDER BY position)) \
             AS described_columns FROM system.tables WHERE database = {database} AND name = {table}"
        );
        let found = server.select::<Description>(&query, &[])?.pop();
        Ok(found.map(|description| Self::new(name.clone(), description)))
    }

    fn new(name: TableName, description: Description) -> Self {
        let Description { engine, engine_full, views, described_columns } = description;
        let columns: Vec<_> = described_columns.into_iter().map(Column::new).collect();
        let paths = columns.iter().enumerate().rev();
        let by_path = paths.filter_map(|(index, it)| Some((it.leaf.clone()?.0, index))).collect();
        let has_views = !views.is_empty();
        Self { name, engine, definition: engine_full, has_views, columns, by_path }
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn has_row_ids(&self) -> bool {
        self.column(BATCH_COLUMN).is_some() && self.column(ROW_COLUMN).is_some()
    }

    /// Returns whether the engine drops rows that have the same sorting key.
    pub fn replaces_rows(&self) -> bool {
        self.engine.ends_with("ReplacingMergeTree")
    }

    /// Returns whether every stored row shows in a query at once. A replica may lag, and an engine
    /// that replaces rows may have dropped some.
    pub fn shows_all_rows(&self) -> bool {
        self.engine == "MergeTree"
    }

    pub fn check_deduplicates(&self) -> Result<(), CannotDeduplicate> {
        let own_engine = self.engine.trim_start_matches("Replicated").trim_start_matches("Shared");
        if !["MergeTree", "ReplacingMergeTree"].contains(&own_engine) {
            return Err(CannotDeduplicate(format!(
                "its engine, {}, does not show which rows it has been sent; write to a MergeTree table",
                self.engine
            )));
        }
        let is_replicated = own_engine != self.engine;
        let window = if is_replicated { &WINDOW_SETTING["non_".len()..] } else { WINDOW_SETTING };
        let settings = self.definition.rsplit_once(" SETTINGS ").map_or("", |(_, list)| list);
        let key = window.trim_end_matches(|c: char| c.is_ascii_digit());
        let value = settings.split(", ").find_map(|setting| setting.strip_prefix(key));
        // Only a replicated table has a window unless it says otherwise.
        if value.map_or(is_replicated, |value| value.trim_matches('\'') != "0") {
            return Ok(());
        }
        Err(CannotDeduplicate(format!(
            "it ignores deduplication tokens, so a retry could repeat rows; run \
             ALTER TABLE {} MODIFY SETTING {window}",
            self.name.in_sql()
        )))
    }

    /// Returns the format for these keys, with the inferred columns that the table has.
    pub fn format_for(&self, rows: &RowOptions) -> Result<Format> {
        let infers = self.infers(rows);
        let mut declared = Vec::new();
        for (id, column) in (0..).zip(&self.columns) {
            if column.takes_values() && !(infers && column.is_inferred_under(rows)) {
                declared.push(self.describe(column, id));
            }
        }
        // The sink adds `_rest` to the table itself, so the format counts on it before it is there.
        const REST_ID: i32 = -1;
        if rows.has_rest(infers) {
            let rules = FieldRules { id: REST_ID, ..FieldRules::default() };
            let kind = Ok("string".to_owned());
            declared.push(TableColumn { name: REST.to_owned(), kind, inferred: None, rules });
        }
        let format = Format::for_table(rows, &declared, infers, |mut fields| {
            fields.retain(|rules| rules.id != REST_ID);
            Layout { fields }
        });
        format.map_err(anyhow::Error::msg)?.with_inferred(self.inferred_schema(rows))
    }

    /// Returns whether a sink with these keys adds columns to the table.
    fn infers(&self, rows: &RowOptions) -> bool {
        rows.infers(self.column(REST).is_some_and(|rest| rest.comment == GROWS_COMMENT))
    }

    /// Returns the inferred columns. Of two that contradict each other, the earlier counts.
    pub fn inferred_schema(&self, rows: &RowOptions) -> InferredSchema {
        let mut schema = InferredSchema::default();
        let infers = self.infers(rows);
        let inferred = self.columns.iter().filter(|it| infers && it.is_inferred_under(rows));
        for (path, scalar) in inferred.filter_map(|column| column.leaf.as_ref()) {
            schema.add_leaf(path, *scalar);
        }
        schema
    }

    fn describe(&self, column: &Column, id: i32) -> TableColumn {
        let Column { name, type_name, default_kind, .. } = column;
        // The arrays of one `Nested` must have equal lengths, or the server refuses the whole insert.
        let is_beside = |other: &Column| other.name != *name && other.nest() == column.nest();
        let is_nested = column.nest().is_some() && self.columns.iter().any(is_beside);
        let parsed =
            if is_nested { None } else { types::parse(type_name, !default_kind.is_empty()) };
        let (kind, rules) = match parsed {
            Some(parsed) => (Ok(parsed.kind), parsed.rules),
            None if is_nested => (Err("Nested".to_owned()), FieldRules::default()),
            None => (Err(type_name.clone()), FieldRules::default()),
        };
        TableColumn { name: name.clone(), kind, inferred: None, rules: FieldRules { id, ..rules } }
    }
}

impl Column {
    fn new([name, type_name, default_kind, comment]: [String; 4]) -> Self {
        let path = comment.strip_prefix(PATH_COMMENT);
        let path = path.and_then(|json| serde_json::from_str::<LeafPath>(json).ok());
        let leaf = path.and_then(|path| {
            let has_type = |scalar: &Scalar| {
                let own = inferred_type(&path, *scalar);
                let compact = own.replace("Nullable(String)", "LowCardinality(Nullable(String))");
                type_name == own || type_name == compact
            };
            let scalar = Scalar::ALL.into_iter().find(has_type)?;
            Some((path, scalar))
        });
        Self { name, type_name, default_kind, comment, leaf }
    }

    /// Returns whether the column is one that a line can give a value.
    fn takes_values(&self) -> bool {
        !["MATERIALIZED", "ALIAS"].contains(&&*self.default_kind)
            && ![REST, BATCH_COLUMN, ROW_COLUMN].contains(&&*self.name)
    }

    /// Returns whether an inferring sink with these keys fills the column by the path in its comment.
    fn is_inferred_under(&self, rows: &RowOptions) -> bool {
        self.leaf.is_some() && !rows.lists(&self.name)
    }

    /// Returns the part of an array's name before its first dot.
    fn nest(&self) -> Option<&str> {
        if self.type_name.starts_with("Array(") { Some(self.name.split_once('.')?.0) } else { None }
    }
}

/// Returns the type of the column that holds an inferred scalar.
pub fn inferred_type(path: &LeafPath, scalar: Scalar) -> String {
    let scalar = match scalar {
        Scalar::Boolean => "Bool",
        Scalar::Int64 => "Int64",
        Scalar::Double => "Float64",
        Scalar::Timestamp => "DateTime64(6, 'UTC')",
        Scalar::String => "String",
    };
    let lists = path.iter().filter(|step| step.is_none());
    lists.fold(format!("Nullable({scalar})"), |inner, _| format!("Array({inner})"))
}

impl ColumnNames for Table {
    fn of_listed(&self, name: &str) -> Option<&str> {
        let in_any_case = || self.columns.iter().find(|it| it.name.eq_ignore_ascii_case(name));
        Some(&self.column(name).or_else(in_any_case)?.name)
    }

    fn of_inferred(&self, path: &LeafPath, scalar: Scalar) -> Option<&str> {
        let column = &self.columns[*self.by_path.get(path)?];
        (column.leaf.as_ref()?.1 == scalar).then_some(column.name.as_str())
    }
}

impl ClickHouseSink {
    /// Checks that the table keeps the config's promise, and returns the format of its rows.
    pub(super) fn format_for(&self, table: &Table) -> Result<Format> {
        if !self.allow_repeats {
            table.check_deduplicates()?;
        }
        table.format_for(&self.rows)
    }
}

impl fmt::Display for CannotDeduplicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (or set `allow_repeats = true`)", self.0)
    }
}

impl std::error::Error for CannotDeduplicate {}

impl TableLayout for Layout {
    fn fields(&self) -> &[FieldRules] {
        &self.fields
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
        serde_json::value::to_raw_value(self)
    }

    fn revive(&self, stored: &RawValue) -> serde_json::Result<Arc<dyn TableLayout>> {
        Ok(Arc::new(serde_json::from_str::<Self>(stored.get())?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_table_with_a_window_deduplicates() {
        let remedy = |definition: &str| {
            let description = Description {
                engine: definition.split([' ', '(']).next().unwrap().to_owned(),
                engine_full: definition.to_owned(),
                views: Vec::new(),
                described_columns: Vec::new(),
            };
            let table = Table::new(TableName::parse("d.t").unwrap(), description);
            table.check_deduplicates().err().map(|error| error.0).unwrap_or_default()
        };
        let plain = "MergeTree ORDER BY a SETTINGS index_granularity = 8192";
        let replicated = "ReplicatedMergeTree('/t', 'r') ORDER BY a SETTINGS index_granularity = 1";
        assert!(remedy(plain).ends_with(&format!("`d`.`t` MODIFY SETTING {WINDOW_SETTING}")));
        assert_eq!(remedy(&format!("{plain}, non_replicated_deduplication_window = 10")), "");
        assert_ne!(remedy(&format!("{plain}, non_replicated_deduplication_window = 0")), "");
        assert_ne!(remedy(&format!("{plain}, replicated_deduplication_window = 10")), "");
        assert_eq!(remedy(replicated), "");
        assert_eq!(remedy(&replicated.replace("Replicated", "Shared")), "");
        let off = remedy(&format!("{replicated}, replicated_deduplication_window = 0"));
        assert!(off.ends_with("SETTING replicated_deduplication_window = 10000"));
        assert!(remedy("Distributed('c', 'd', 't')").contains("its engine, Distributed,"));
    }
}
