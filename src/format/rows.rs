//! The keys that say how a line becomes a row, for a table that brings its own columns.

use schemars::JsonSchema;
use serde::Deserialize;

use super::columns::column::{ColumnOptions, OnError};
use super::compression::Compression;
use super::infer::{Field, FieldType, InferredSchema, REST};
use super::layout::FieldRules;
use super::options::{Container, FormatOptions, Input};
use crate::options::{Options, Problem, Section};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct RowOptions(pub(super) FormatOptions);

/// A column of the table.
pub struct TableColumn {
    pub name: String,
    /// The type as a config writes it, or else the name of a type that cannot be written.
    pub kind: Result<String, String>,
    /// The type, if a sink that infers columns is to treat this column as an inferred one.
    pub inferred: Option<FieldType>,
    pub rules: FieldRules,
}

/// What a table's files have.
pub(super) struct Fitted {
    pub options: FormatOptions,
    pub inferred: InferredSchema,
    /// The rules of each column, in the files' order.
    pub fields: Vec<FieldRules>,
}

impl Options for RowOptions {
    type Resolved = Self;

    fn resolve(mut self, section: &Section<'_>) -> Result<Self, Problem> {
        if let Some(key) = ["format", "timestamps"].into_iter().find(|key| section.has(key)) {
            return Err(section.problem(key, format!("the table decides `{key}`; leave it out")));
        }
        self.0.format = Container::Parquet;
        if !section.has("compression") {
            self.0.compression = Compression::Snappy;
        }
        // If no column is listed, the other keys are checked on a made-up column.
        let mut sample = self.0.clone();
        sample.infer = Some(sample.infers());
        sample.columns.get_or_insert_with(|| vec![ColumnOptions::named("sample")]);
        // The filters may name columns that only the table has.
        sample.bloom_filters = None;
        sample.resolve(section).map(|_| self)
    }
}

impl RowOptions {
    pub fn has_columns(&self) -> bool {
        self.0.columns.is_some()
    }

    /// Returns whether the sink adds columns to a table, which may or may not ask for that itself.
    pub fn infers(&self, does_table_ask: bool) -> bool {
        self.0.infer.unwrap_or(does_table_ask && !self.has_columns())
    }

    /// Returns whether `columns` has this name, in any letter case.
    pub fn lists(&self, name: &str) -> bool {
        self.0.columns.iter().flatten().any(|column| column.name.eq_ignore_ascii_case(name))
    }

    /// Returns whether the table needs the column `_rest`.
    pub fn has_rest(&self, infers: bool) -> bool {
        let options = FormatOptions { infer: Some(infers), ..self.0.clone() };
        options.has_rest() || options.on_error == Some(OnError::Rest)
    }

    /// Lists the names of the columns that have a `type`.
    pub fn typed_columns(&self) -> impl Iterator<Item = &str> {
        self.0.columns.iter().flatten().filter(|it| it.has_type()).map(|it| &*it.name)
    }

    /// Fits the options to a table. The listed columns come first, with the table's types, and then
    /// the table's columns that can be found without being listed. The inferred columns and
    /// `_rest` follow.
    pub(super) fn fit(&self, table: &[TableColumn], infers: bool) -> Result<Fitted, String> {
        let is_json = self.0.input == Some(Input::Json);
        let listed = self.0.columns.iter().flatten();
        let mut chosen = Vec::new();
        for own in listed {
            let found = table.iter().find(|it| it.name == own.name);
            let found =
                found.or_else(|| table.iter().find(|it| it.name.eq_ignore_ascii_case(&own.name)));
            let lacking = || {
                format!(
                    "it has no column {:?}; add it there, or take it out of `columns`",
                    own.name
                )
            };
            chosen.push((own.clone(), found.ok_or_else(lacking)?));
        }
        let listed_count = chosen.len();
        let mut options = FormatOptions { infer: Some(infers), ..self.0.clone() };
        let rest = if self.has_rest(infers) { Some(rest_column(table)?) } else { None };
        let is_other = |it: &&TableColumn| {
            let mut taken = chosen.iter().map(|(_, column)| *column).chain(rest);
            taken.all(|column| column.rules.id != it.rules.id)
        };
        let mut inferred = InferredSchema::default();
        let mut inferred_rules = Vec::new();
        for column in table.iter().filter(is_other).collect::<Vec<_>>() {
            let TableColumn { name, kind, rules, .. } = column;
            if infers && let Some(kind) = column.inferred.clone() {
                inferred.columns.push(Field { name: name.clone(), key: None, kind });
                inferred_rules.push(rules.clone());
            } else if (is_json || infers) && (kind.is_ok() || rules.is_required) {
                chosen.push((ColumnOptions::named(name).may_be_absent(), column));
            } else if !is_json && !infers && !self.has_columns() {
                chosen.push((ColumnOptions::named(name), column));
            } else if rules.is_required {
                return Err(format!("it requires the column {name:?}; add that to `columns`"));
            }
        }
        let mut columns = Vec::new();
        let mut fields = Vec::new();
        for (own, TableColumn { name, kind, rules, .. }) in chosen {
            let unfit =
                |kind| format!("its column {name:?} has the type {kind}, which cannot be written");
            let is_unlisted = infers && columns.len() >= listed_count;
            columns.push(own.of_table(kind.as_ref().map_err(unfit)?, rules));
            fields.push(FieldRules { is_unlisted, ..rules.clone() });
        }
        fields.extend(inferred_rules);
        fields.extend(rest.map(|column| column.rules.clone()));
        options.columns = Some(columns);
        if !infers {
            options.infer = None;
            options.max_columns = None;
        }
        Ok(Fitted { options, inferred, fields })
    }
}

fn rest_column(table: &[TableColumn]) -> Result<&TableColumn, String> {
    let found = table.iter().find(|column| column.name.eq_ignore_ascii_case(REST));
    let fits = |it: &&TableColumn| it.kind.as_deref() == Ok("string") && !it.rules.is_required;
    found.filter(fits).ok_or_else(|| {
        format!("it needs an optional string column {REST:?}, for the values that fit no other")
    })
}
