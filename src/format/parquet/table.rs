//! Reads an event as a typed row, or says why the event cannot be one.

use std::borrow::Cow;
use std::collections::HashSet;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::Arc;

use parquet::schema::types::{SchemaDescriptor, Type};

use super::page_codec::PageCodec;

use super::dropped_keys::DroppedKeys;
use super::field_map::FieldMap;
use super::json_fields::{Found, JsonFields};
use super::row::{put_cell, put_row, put_value};
use super::schema;
use crate::event::Event;
use crate::fields::document::{Document, Index, NodeId};
use crate::fields::{
    BLANK_LINE, ByHeading, COLUMN_COUNT, CSV_DELIMITER, Context, DialectOptions, Heading,
    Rejection, Separators, missing_field, refuse_blank, refuse_blank_json,
};
use crate::format::columns::column::{Numerals, TypedColumn, Utf8};
use crate::format::columns::kind::{Kind, Value};
use crate::format::columns::nested;
use crate::format::compression::Codec;
use crate::format::layout::TableLayout;
use crate::format::options::Mistake;
use crate::format::options::{FormatOptions, Input};

#[derive(Debug)]
pub struct Table {
    pub schema: SchemaDescriptor,
    pub pages: PageCodec,
    pub columns: Vec<TypedColumn>,
    pub layout: Option<Arc<dyn TableLayout>>,
    /// For each column, whether the layout partitions rows by it.
    partitions_rows: Vec<bool>,
    /// For each column, which of the schema's leaves are its own.
    pub leaves: Vec<Range<usize>>,
    /// The columns that take a header, each with its name.
    header_columns: Vec<(usize, String)>,
    /// For each column, the header with the date that its times lack.
    date_headers: Vec<Option<String>>,
    /// The columns that take the whole line.
    body_columns: Vec<usize>,
    /// The columns that take the fields which no other names.
    rest_columns: Vec<usize>,
    /// How delimited lines are split. It is `None` if the lines are JSON.
    pub(super) dialect: Option<DialectOptions>,
    /// The syntax of lines that no source read as CSV.
    plain: Result<Syntax, Rejection>,
    null_values: Vec<String>,
    /// Whether `null_values` leaves text columns alone. JSON has a null of its own, so the default
    /// of `\N` must not take a string away.
    keeps_all_text: bool,
}

/// What screening keeps from one line to the next. A `Screening` must serve only one table.
#[derive(Default)]
pub struct Screening {
    /// The rows of the lines that have passed, until the caller takes them.
    pub rows: Vec<u8>,
    json: JsonScratch,
    of_csv: ByHeading<Result<Syntax, Rejection>>,
}

#[derive(Default)]
struct JsonScratch {
    index: Index,
    found: Found,
    /// The counts of the keys that no column takes, if the caller wants them.
    dropped: Option<DroppedKeys>,
    /// Whether the lines are already part of an object. See [`Screening::of_accepted_lines`].
    is_accepted: bool,
}

impl Screening {
    /// Prepares to read lines for the first time, and to count the keys that no column takes.
    pub fn counting_dropped_keys() -> Self {
        let json = JsonScratch { dropped: Some(DroppedKeys::default()), ..JsonScratch::default() };
        Self { json, ..Self::default() }
    }

    /// Returns each key whose values have reached no column since the last call, with their number.
    pub fn take_dropped_keys(&mut self) -> impl Iterator<Item = (&str, u64)> {
        self.json.dropped.iter_mut().flat_map(DroppedKeys::take)
    }

    /// Prepares to read lines that passed screening before, possibly in a release whose paths found
    /// other values. Such a line is part of an object and cannot be rejected, so a
    /// field that does not fit its column is written as a null and counted as unreadable.
    pub(super) fn of_accepted_lines() -> Self {
        let json = JsonScratch { is_accepted: true, ..JsonScratch::default() };
        Self { json, ..Self::default() }
    }
}

/// The buffers that receive one row's values.
struct Row<'a> {
    table: &'a Table,
    cells: &'a mut Vec<u8>,
    partition_key: &'a mut Vec<u8>,
}

impl Row<'_> {
    #[inline(always)]
    fn extend_partition_key(&mut self, column: usize, value: &Value<'_>) {
        if let Some(layout) = &self.table.layout
            && self.table.partitions_rows[column]
        {
            layout.extend_key(column, &self.table.columns[column], value, self.partition_key);
        }
    }

    fn put(&mut self, column: usize, value: &Value<'_>) {
        self.extend_partition_key(column, value);
        put_value(self.cells, self.table.leaves[column].clone(), value);
    }

    /// Adds a value from `read_usual`, which is always a single cell.
    #[inline(always)]
    fn put_usual(&mut self, column: usize, value: &Value<'_>) {
        self.extend_partition_key(column, value);
        put_cell(self.cells, self.table.leaves[column].start, value);
    }
}

/// How to find the columns in a line.
#[derive(Debug)]
enum Syntax {
    Delimited(Box<FieldMap>),
    Json(JsonFields),
    /// No column is a part of the line.
    Whole,
}

impl Syntax {
    fn new(
        columns: &[TypedColumn],
        dialect: Option<&DialectOptions>,
        heading: &Heading,
    ) -> Result<Self, Rejection> {
        if !columns.iter().any(TypedColumn::is_part_of_line) {
            return Ok(Self::Whole);
        } else if let Some(dialect) = dialect {
            return Ok(Self::Delimited(FieldMap::new(columns, dialect, heading)?.into()));
        }
        Ok(Self::Json(JsonFields::new(columns)))
    }
}

impl Table {
    pub fn new(
        options: &FormatOptions,
        codec: Codec,
        layout: Option<Arc<dyn TableLayout>>,
    ) -> Result<Self, Mistake> {
        let is_json = options.input == Some(Input::Json);
        let separators = Separators::new(options.decimal_separator, options.thousands_separator)
            .map_err(|error| Mistake("thousands_separator", error.into()))?;
        let mut columns = Vec::new();
        let mut fields = Vec::new();
        let mut names = HashSet::new();
        for column in options.columns.as_deref().unwrap_or_default() {
            let mistake =
                |what: &str| Mistake("columns", format!("column {:?}: {what}", column.name));
            if column.name.is_empty() || !names.insert(column.name.to_lowercase()) {
                return Err(mistake(
                    "each column needs a name of its own, whatever the letter case",
                ));
            }
            let own = layout.as_ref().and_then(|layout| layout.fields().get(columns.len()));
            let mut typed =
                TypedColumn::new(column, is_json, separators).map_err(|why| mistake(&why))?;
            own.inspect(|rules| typed.follow(rules));
            let field = schema::field(
                &column.name,
                &typed.kind,
                options.timestamps.unwrap_or_default(),
                own,
            );
            fields.push(field.map_err(|why| mistake(&why.to_string()))?);
            columns.push(typed);
        }
        let in_headers = columns.iter().enumerate();
        let header_columns = in_headers
            .filter_map(|(index, column)| Some((index, column.header.clone()?)))
            .collect();
        if columns.is_empty() {
            let message = r#"Parquet needs the columns of a line: columns = [{ name = "id", type = "int64" }, …]"#;
            return Err(Mistake("columns", message.into()));
        }
        let date_header = |it: &TypedColumn| Some(it.kind.time_reader()?.date_header()?.into());
        let dialect = (!is_json).then(|| DialectOptions {
            delimiter: options.delimiter.clone(),
            quoting: options.quoting,
            is_trimming: options.trim != Some(false),
        });
        let root = Type::group_type_builder("schema").with_fields(fields).build();
        let root = root.map_err(|error| Mistake("columns", error.to_string()))?;
        let mut next_leaf = 0;
        let leaves = columns.iter().map(|column| {
            let end = next_leaf + column.kind.leaves();
            std::mem::replace(&mut next_leaf, end)..end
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
        Ok(Self {
            layout,
            partitions_rows,
            leaves: leaves.collect(),
            body_columns: columns_where(|column| column.is_body),
            rest_columns: columns_where(|column| column.is_rest),
            date_headers: columns.iter().map(date_header).collect(),
            schema: SchemaDescriptor::new(root.into()),
            pages: PageCodec::new(codec)?,
            plain: Syntax::new(&columns, dialect.as_ref(), &Heading::default()),
            columns,
            header_columns,
            dialect,
            keeps_all_text: is_json && options.null_values.is_none(),
            null_values: options.null_values.clone().unwrap_or_else(|| vec![r"\N".into()]),
        })
    }

    /// Appends the event's row to `kept`, and the row's partition key to `key`.
    pub fn screen(
        &self,
        event: &Event<'_>,
        key: &mut Vec<u8>,
        kept: &mut Screening,
    ) -> Result<(), Rejection> {
        let line = event.body;
        match self.plain {
            Ok(Syntax::Whole) => {}
            Ok(Syntax::Json(_)) => refuse_blank_json(line)?,
            _ => refuse_blank(line)?,
        }
        let of_heading = |it: &Heading| Syntax::new(&self.columns, self.dialect.as_ref(), it);
        let syntax = if self.dialect.is_some() && event.header(CSV_DELIMITER).is_some() {
            kept.of_csv.get(event, of_heading)
        } else {
            &self.plain
        };
        let syntax = syntax.as_ref().map_err(Rejection::clone)?;
        if let Syntax::Delimited(field_map) = syntax {
            field_map.refuse_header_row(&self.columns, line)?;
            if field_map.shape.dialect.is_empty_row(line) {
                let detail = "every column is empty; `csv` on the source passes over such rows";
                return Err(Rejection::new(BLANK_LINE, detail));
            }
        }
        let read = put_row(&mut kept.rows, |cells| {
            let row = &mut Row { table: self, cells, partition_key: key };
            self.read(syntax, &mut kept.json, event, row)
        });
        read.map_err(|why| match syntax {
            // A wrong delimiter first shows as a bad value, which would hide the cause.
            Syntax::Delimited(it) => it.shape.explain(it.wrong_width(line).unwrap_or(why), line),
            _ => why,
        })
    }

    /// Gives each column its value, in no particular order.
    #[inline(always)]
    fn read(
        &self,
        syntax: &Syntax,
        scratch: &mut JsonScratch,
        event: &Event<'_>,
        row: &mut Row<'_>,
    ) -> Result<(), Rejection> {
        let line = event.body;
        match syntax {
            Syntax::Delimited(field_map) => {
                let mut fields = field_map.shape.dialect.split(line);
                let mut passed = 0;
                let mut field = Cow::default();
                for &(field_index, column) in &field_map.positions {
                    while passed <= field_index {
                        (field, passed) = (fields.next().ok_or(COLUMN_COUNT)??, passed + 1);
                    }
                    match self.usual(column, &field, Utf8::Unchecked) {
                        Some(value) => row.put_usual(column, &value),
                        None => row
                            .put(column, &self.value(column, &field, Numerals::Configured, event)?),
                    }
                }
                if field_map.shape.names().is_some() {
                    let width = fields.try_fold(passed, |width, field| field.map(|_| width + 1))?;
                    field_map.shape.check_width(width)?;
                    field_map.absent.iter().for_each(|column| row.put(*column, &Value::Absent));
                } else if !field_map.may_have_more
                    && !fields.all(|field| field.is_ok_and(|field| field.is_empty()))
                {
                    return Err(Rejection::new(COLUMN_COUNT, "the line has more than `columns`"));
                }
            }
            Syntax::Json(fields) => self.read_json(fields, scratch, event, row)?,
            Syntax::Whole => {}
        }
        for &column in &self.body_columns {
            row.put(
                column,
                &self.columns[column].read(
                    &line.into(),
                    Numerals::Configured,
                    self.context(column, event),
                )?,
            );
        }
        for (column, name) in &self.header_columns {
            let value = match event.header(name) {
                Some(text) => self.value(*column, &text.into(), Numerals::Configured, event),
                None => self.columns[*column].allow(Value::Absent),
            };
            row.put(*column, &value?);
        }
        // A column that takes the whole line keeps every key.
        if let (Syntax::Json(fields), Some(dropped)) = (syntax, &mut scratch.dropped)
            && self.body_columns.is_empty()
        {
            let found = scratch.found.nodes.iter().zip(&fields.columns);
            let taken = found.filter_map(|(node, column)| Some(((*node)?, *column)));
            dropped.count(Document::new(line, &scratch.index), &self.columns, taken);
        }
        Ok(())
    }

    #[inline(always)]
    fn read_json(
        &self,
        fields: &JsonFields,
        scratch: &mut JsonScratch,
        event: &Event<'_>,
        row: &mut Row<'_>,
    ) -> Result<(), Rejection> {
        let JsonScratch { index, found, is_accepted, .. } = scratch;
        index.read_anew(event.body)?;
        let json = Document::new(event.body, index);
        fields.find(&self.columns, json, found);
        let nodes = &found.nodes;
        let unless_null = |node: Option<NodeId>| node.filter(|node| !json.is_null(*node));
        let rest = if self.rest_columns.is_empty() { None } else { fields.rest(json, found) };
        let is_all_null = nodes.iter().all(|node| unless_null(*node).is_none())
            && rest.is_none()
            && self.body_columns.is_empty();
        // A row of nothing but nulls would lose the line.
        if is_all_null && !*is_accepted {
            let first = self.columns.iter().find_map(|column| column.field.as_deref());
            let why = missing_field(first.unwrap_or("*"), event.body);
            return Err(why.within("no column has a value"));
        }
        for &column in &self.rest_columns {
            let value = match &rest {
                Some(text) => self.value(column, &text.into(), Numerals::Json, event),
                None => self.columns[column].allow(Value::Null),
            };
            row.put(column, &value?);
        }
        for (&column, &node) in fields.columns.iter().zip(nodes) {
            if let Some(text) = node.and_then(|node| json.plain_text(node))
                && let Some(value) = self.usual(column, text, Utf8::Checked)
            {
                row.put_usual(column, &value);
                continue;
            }
            let value = match unless_null(node) {
                Some(node) => self.json_value(column, json, node, event),
                None => self.columns[column].allow(Value::Absent),
            };
            match value {
                Ok(value) => row.put(column, &value),
                Err(_) if *is_accepted && !self.is_required_by_layout(column) => {
                    row.put(column, &Value::Unreadable);
                }
                Err(why) => return Err(why),
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn json_value<'a>(
        &self,
        column: usize,
        json: Document<'a, '_>,
        node: NodeId,
        event: &Event<'_>,
    ) -> Result<Value<'a>, Rejection> {
        let typed = &self.columns[column];
        if json.is_string(node) {
            self.value(column, &json.text(node)?, Numerals::Configured, event)
        } else if typed.kind.is_nested() && !self.is_null(column, json.json(node)) {
            typed.check_nested(nested::from_node(
                &typed.kind,
                typed.letter_case,
                json,
                node,
                self.context(column, event),
            ))
        } else {
            self.value(column, &json.json(node).into(), Numerals::Json, event)
        }
    }

    fn is_required_by_layout(&self, column: usize) -> bool {
        self.layout.as_ref().is_some_and(|layout| layout.fields()[column].is_required)
    }

    #[inline(always)]
    fn usual<'a>(
        &self,
        column: usize,
        text: &'a [u8],
        utf8: Utf8,
    ) -> Option<ManuallyDrop<Value<'a>>> {
        if self.is_null(column, text) { None } else { self.columns[column].read_usual(text, utf8) }
    }

    #[inline(always)]
    fn is_null(&self, column: usize, text: &[u8]) -> bool {
        // Comparing the first byte avoids nearly every call to compare the rest.
        let is_text = |null: &[u8]| null.first() == text.first() && null == text;
        self.null_values.iter().any(|null| is_text(null.as_bytes()))
            && !(self.keeps_all_text
                && matches!(self.columns[column].kind, Kind::String | Kind::Binary))
    }

    #[inline(never)]
    fn value<'a>(
        &self,
        column: usize,
        text: &Cow<'a, [u8]>,
        numerals: Numerals,
        event: &Event<'_>,
    ) -> Result<Value<'a>, Rejection> {
        if self.is_null(column, text) {
            return self.columns[column].allow(Value::Null);
        }
        self.columns[column].read(text, numerals, self.context(column, event))
    }

    #[inline(always)]
    fn context<'a>(&self, column: usize, event: &Event<'a>) -> Context<'a> {
        let date_header = self.date_headers[column].as_deref();
        Context { now_ms: None, date_text: date_header.and_then(|name| event.header(name)) }
    }
}
