//! The columns of a Parquet file, and where in a line each finds its value.
//!
//! The listed columns come first, then the inferred columns, and last `_rest`.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use parquet::schema::types::{SchemaDescriptor, Type};

use super::bloom::filtered_leaves;
use super::field_map::FieldMap;
use super::inferred::{InferredColumns, NamedFields};
use super::json_fields::JsonFields;
use super::page_codec::PageCodec;
use super::schema;
use crate::fields::{DialectOptions, Heading, MISSING_COLUMN, Rejection, Separators};
use crate::format::columns::column::TypedColumn;
use crate::format::columns::kind::Kind;
use crate::format::compression::Codec;
use crate::format::encoder::{ColumnNulls, Nulls};
use crate::format::infer::{InferredSchema, Limits, REST};
use crate::format::layout::TableLayout;
use crate::format::options::{FormatOptions, Input, Mistake, Timestamps};

#[derive(Debug)]
pub struct Table {
    pub schema: SchemaDescriptor,
    pub pages: PageCodec,
    /// Whether integers may be stored as their differences.
    pub allows_delta: bool,
    /// For each leaf, whether it has a bloom filter.
    pub bloom_filters: Vec<bool>,
    /// The listed columns.
    pub columns: Vec<TypedColumn>,
    /// The inferred columns, of which there are none unless `infers` is set.
    pub inferred: InferredColumns,
    pub infers: bool,
    /// The leaf of `_rest`, if the files have that column.
    pub rest_leaf: Option<usize>,
    pub layout: Option<Arc<dyn TableLayout>>,
    /// For each listed column, whether the layout partitions rows by it.
    pub(super) partitions_rows: Vec<bool>,
    /// For each listed column, whether a line that lacks its value leaves nothing to check or write.
    pub(super) needs_no_cell_if_absent: Vec<bool>,
    /// For each listed column, which of the schema's leaves are its own.
    pub leaves: Vec<Range<usize>>,
    /// The columns that take a header, each with its name.
    pub(super) header_columns: Vec<(usize, String)>,
    /// For each listed column, the header with the date that its times lack.
    pub(super) date_headers: Vec<Option<String>>,
    /// The columns that take the whole line.
    pub(super) body_columns: Vec<usize>,
    /// The listed columns that take the fields which no other names.
    pub(super) rest_columns: Vec<usize>,
    /// How delimited lines are split. It is `None` if the config says that the lines are JSON.
    pub(super) dialect: Option<DialectOptions>,
    /// The syntax of lines that no source read as CSV.
    pub(super) plain: Result<Syntax, Rejection>,
    pub(super) null_values: Vec<String>,
    /// Whether `null_values` leaves the text of JSON alone. JSON has a null of its own, so the
    /// default of `\N` must not take a string away.
    pub(super) keeps_all_text: bool,
    /// The texts that mean null in the inferred columns of JSON.
    pub(super) json_null_values: Vec<String>,
}

/// How to find the columns in a line.
#[derive(Debug)]
pub(super) enum Syntax {
    Delimited(Box<FieldMap>),
    /// The line is CSV with a header row, whose other names have inferred columns.
    Named(Box<NamedFields>),
    Json(JsonFields),
    /// No column is a part of the line.
    Whole,
}

impl Table {
    pub fn new(
        options: &FormatOptions,
        codec: Codec,
        layout: Option<Arc<dyn TableLayout>>,
        inferred: InferredSchema,
    ) -> Result<Self, Mistake> {
        let is_json = options.input == Some(Input::Json);
        let infers = options.infers();
        let separators = Separators::new(options.decimal_separator, options.thousands_separator)
            .map_err(|error| Mistake("thousands_separator", error.into()))?;
        let columns = listed_columns(options, separators, layout.as_deref())?;
        let mut next_leaf = 0;
        let leaves = columns.iter().map(|column| {
            let end = next_leaf + column.kind.leaves();
            std::mem::replace(&mut next_leaf, end)..end
        });
        let leaves = leaves.collect();
        let names = columns.iter().map(|column| column.name.to_lowercase());
        let limits = Limits {
            leaves_max: options.max_columns().saturating_sub(next_leaf),
            taken_names: names.chain([REST.to_owned()]).collect(),
            partition_keys: Vec::new(),
            taken_paths: layout.as_ref().and_then(|layout| layout.taken_paths().cloned()),
        };
        let inferred = InferredColumns::new(inferred, limits, next_leaf, separators)
            .map_err(|why| Mistake("infer", why))?;
        let has_rest = options.has_rest();
        let schema = file_schema(kinds(&columns, &inferred, has_rest), options, layout.as_deref())?;
        let in_headers = columns.iter().enumerate();
        let header_columns = in_headers
            .filter_map(|(index, column)| Some((index, column.header.clone()?)))
            .collect();
        let date_header = |it: &TypedColumn| Some(it.kind.time_reader()?.date_header()?.into());
        let dialect = (!is_json).then(|| DialectOptions {
            delimiter: options.delimiter.clone(),
            quoting: options.quoting,
            is_trimming: options.trim != Some(false),
        });
        let columns_where = |fits: fn(&TypedColumn) -> bool| {
            (0..columns.len()).filter(|index| fits(&columns[*index])).collect()
        };
        let mut partitions_rows = vec![false; columns.len()];
        if let Some(layout) = &layout {
            for (index, column) in columns.iter().enumerate() {
                partitions_rows[index] = layout
                    .is_partitioned_by(index, column)
                    .map_err(|why| Mistake("columns", why))?;
            }
        }
        let needs_no_cell_if_absent =
            columns.iter().zip(&partitions_rows).map(|(it, partitions)| {
                it.required != Some(true) && it.kind.leaves() == 1 && !partitions
            });
        // Readers that need INT96 may lack the encoding, and so does Iceberg's reader for Spark.
        let has_new_readers = layout.is_none() && options.timestamps != Some(Timestamps::Int96);
        let mut table = Self {
            allows_delta: options.delta_encoding.unwrap_or(has_new_readers),
            bloom_filters: filtered_leaves(&schema, options.bloom_filters()),
            layout,
            needs_no_cell_if_absent: needs_no_cell_if_absent.collect(),
            partitions_rows,
            leaves,
            body_columns: columns_where(|column| column.is_body),
            rest_columns: columns_where(|column| column.is_rest),
            date_headers: columns.iter().map(date_header).collect(),
            rest_leaf: has_rest.then(|| schema.num_columns() - 1),
            schema,
            pages: PageCodec::new(codec)?,
            plain: Ok(Syntax::Whole),
            columns,
            inferred,
            infers,
            header_columns,
            dialect,
            keeps_all_text: is_json && options.null_values.is_none(),
            null_values: options.null_values.clone().unwrap_or_else(|| vec![r"\N".into()]),
            json_null_values: options.null_values.clone().unwrap_or_default(),
        };
        // Without a header row only JSON names its values, and JSON is what a parser makes.
        table.plain = if infers && options.input.is_none() && !table.takes_lines_apart() {
            Ok(Syntax::Json(JsonFields::new(&table.columns)))
        } else {
            table.syntax_under(&Heading::default())
        };
        Ok(table)
    }

    /// Lists the name and type of every column of the files.
    pub fn kinds(&self) -> impl Iterator<Item = (&str, &Kind)> {
        kinds(&self.columns, &self.inferred, self.rest_leaf.is_some())
    }

    /// Returns the first of `names` that can never give a column a bloom filter.
    pub fn unfilterable<'n>(&self, names: &'n [String]) -> Option<&'n String> {
        let gives_none = |name: &&String| {
            !filtered_leaves(&self.schema, std::slice::from_ref(name)).contains(&true)
        };
        let is_listed = |name: &str| self.columns.iter().any(|column| column.name == name);
        names.iter().filter(|name| !self.infers || is_listed(name)).find(gives_none)
    }

    /// Returns the counts of nulls before the first row. A column's nulls are counted in its first
    /// leaf. Inferred columns are expected to have gaps, and are left out.
    pub fn no_nulls(&self) -> Nulls {
        let listed_leaves = self.leaves.last().map_or(0, |leaves| leaves.end);
        let mut columns = vec![ColumnNulls::default(); listed_leaves];
        for (column, leaves) in self.columns.iter().zip(&self.leaves) {
            columns[leaves.start].origin =
                (column.required != Some(false)).then(|| column.origin());
        }
        Nulls { columns, ..Nulls::default() }
    }

    pub fn reads_json(&self) -> bool {
        matches!(self.plain, Ok(Syntax::Json(_)))
    }

    fn takes_lines_apart(&self) -> bool {
        self.columns.iter().any(|column| column.is_part_of_line() && !column.is_unlisted)
    }

    pub(super) fn syntax_under(&self, heading: &Heading) -> Result<Syntax, Rejection> {
        let columns = &self.columns;
        Ok(match &self.dialect {
            _ if !self.infers && !self.takes_lines_apart() => Syntax::Whole,
            None => Syntax::Json(JsonFields::new(columns)),
            Some(dialect) if self.infers && heading.row.is_some() => {
                Syntax::Named(NamedFields::new(columns, &self.inferred, dialect, heading)?.into())
            }
            Some(dialect) if self.takes_lines_apart() => {
                Syntax::Delimited(FieldMap::new(columns, dialect, heading)?.into())
            }
            Some(_) => {
                let detail = "the line has no header row that names its columns; set `csv` on its \
                              source, or list the sink's `columns`";
                return Err(Rejection::new(MISSING_COLUMN, detail));
            }
        })
    }
}

fn listed_columns(
    options: &FormatOptions,
    separators: Option<Separators>,
    layout: Option<&dyn TableLayout>,
) -> Result<Vec<TypedColumn>, Mistake> {
    let is_json = options.input == Some(Input::Json);
    let mut columns = Vec::new();
    let mut names = HashSet::new();
    for column in options.columns.as_deref().unwrap_or_default() {
        let mistake = |what: &str| Mistake("columns", format!("column {:?}: {what}", column.name));
        if column.name.is_empty() || !names.insert(column.name.to_lowercase()) {
            return Err(mistake("each column needs a name of its own, whatever the letter case"));
        } else if options.has_rest() && column.name.eq_ignore_ascii_case(REST) {
            return Err(mistake("the sink adds this column itself; choose another name"));
        }
        let mut typed = TypedColumn::new(column, is_json, separators, options.usual_on_error())
            .map_err(|why| mistake(&why))?;
        if typed.is_rest && options.infers() {
            return Err(mistake("with `infer`, the column `_rest` keeps the other fields"));
        }
        if let Some(rules) = layout.and_then(|layout| layout.fields().get(columns.len())) {
            typed.follow(rules);
        }
        columns.push(typed);
    }
    if columns.is_empty() && !options.infers() {
        let message = r#"Parquet needs the columns of a line: columns = [{ name = "id", type = "int64" }, …], or infer = true"#;
        return Err(Mistake("columns", message.into()));
    }
    Ok(columns)
}

fn kinds<'a>(
    listed: &'a [TypedColumn],
    inferred: &'a InferredColumns,
    has_rest: bool,
) -> impl Iterator<Item = (&'a str, &'a Kind)> {
    static REST_KIND: Kind = Kind::String;
    let listed = listed.iter().map(|column| (column.name.as_str(), &column.kind));
    let inferred = inferred.kinds.iter().map(|(name, kind)| (name.as_str(), kind));
    listed.chain(inferred).chain(has_rest.then_some((REST, &REST_KIND)))
}

fn file_schema<'a>(
    kinds: impl Iterator<Item = (&'a str, &'a Kind)>,
    options: &FormatOptions,
    layout: Option<&dyn TableLayout>,
) -> Result<SchemaDescriptor, Mistake> {
    let mut fields = Vec::new();
    for (name, kind) in kinds {
        let rules = layout.and_then(|layout| layout.fields().get(fields.len()));
        let field = schema::field(name, kind, options.timestamps.unwrap_or_default(), rules);
        fields.push(field.map_err(|why| Mistake("columns", format!("column {name:?}: {why}")))?);
    }
    let root = Type::group_type_builder("schema").with_fields(fields).build();
    let root = root.map_err(|error| Mistake("columns", error.to_string()))?;
    Ok(SchemaDescriptor::new(root.into()))
}
