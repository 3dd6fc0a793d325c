//! The keys that say how a line becomes a row, for a table that brings its own columns.

use schemars::JsonSchema;
use serde::Deserialize;

use super::column::ColumnOptions;
use crate::format::compression::Compression;
use crate::format::layout::FieldRules;
use crate::format::options::{Container, FormatOptions, Input};
use crate::options::{Options, Problem, Section};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct RowOptions(pub(in crate::format) FormatOptions);

/// A column of the table.
pub struct TableColumn {
    pub name: String,
    /// The type as a config writes it, or else the name of a type that cannot be written.
    pub kind: Result<String, String>,
    pub rules: FieldRules,
}

impl Options for RowOptions {
    type Resolved = Self;

    fn resolve(mut self, section: &Section<'_>) -> Result<Self, Problem> {
        if let Some(key) = ["format", "timestamps"].into_iter().find(|key| section.has(key)) {
            return Err(section.problem(key, format!("the table decides `{key}`; leave it out")));
        }
        if let Some(key) = ["infer", "max_columns"].into_iter().find(|key| section.has(key)) {
            return Err(section.problem(key, format!("`{key}` is only for an `object_store` sink")));
        }
        self.0.format = Container::Parquet;
        if !section.has("compression") {
            self.0.compression = Compression::Snappy;
        }
        // If no column is listed, the other keys are checked on a made-up column.
        let mut sample = self.0.clone();
        sample.columns.get_or_insert_with(|| vec![ColumnOptions::named("sample")]);
        if sample.has_rest() {
            let key = if section.has("on_error") { "on_error" } else { "columns" };
            return Err(
                section.problem(key, r#"on_error = "rest" is only for an `object_store` sink"#)
            );
        }
        sample.resolve(section).map(|_| self)
    }
}

impl RowOptions {
    pub fn has_columns(&self) -> bool {
        self.0.columns.is_some()
    }

    /// Lists the names of the columns that have a `type`.
    pub fn typed_columns(&self) -> impl Iterator<Item = &str> {
        self.0.columns.iter().flatten().filter(|it| it.has_type()).map(|it| &*it.name)
    }

    /// Fits the options to a table. The listed columns come first, with the table's types, and then
    /// the table's columns that can be found without being listed. Also returns the rules of each
    /// column.
    pub(in crate::format) fn fit(
        &self,
        table: &[TableColumn],
    ) -> Result<(FormatOptions, Vec<FieldRules>), String> {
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
        let others =
            table.iter().filter(|it| chosen.iter().all(|(_, own)| own.rules.id != it.rules.id));
        for column in others.collect::<Vec<_>>() {
            let TableColumn { name, kind, rules } = column;
            if is_json && (kind.is_ok() || rules.is_required) {
                chosen.push((ColumnOptions::named(name).may_be_absent(), column));
            } else if !is_json && !self.has_columns() {
                chosen.push((ColumnOptions::named(name), column));
            } else if rules.is_required {
                return Err(format!("it requires the column {name:?}; add that to `columns`"));
            }
        }
        let mut columns = Vec::new();
        let mut fields = Vec::new();
        for (own, TableColumn { name, kind, rules }) in chosen {
            let unfit =
                |kind| format!("its column {name:?} has the type {kind}, which cannot be written");
            columns.push(own.of_table(kind.as_ref().map_err(unfit)?, rules.is_required));
            fields.push(rules.clone());
        }
        Ok((FormatOptions { columns: Some(columns), ..self.0.clone() }, fields))
    }
}
