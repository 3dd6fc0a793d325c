//! Reads an event as a typed row, or says why the event cannot be one.

use std::borrow::Cow;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::dropped_keys::DroppedKeys;
use super::inferred::{NamedFields, Rest, Walk, WalkBuffers};
use super::json_fields::{Found, JsonFields};
use super::row::{put_cell, put_row, put_value};
use super::table::{Syntax, Table};
use crate::event::Event;
use crate::fields::document::{BatchIndex, Document, Index, NodeId};
use crate::fields::{
    BLANK_LINE, ByHeading, COLUMN_COUNT, CSV_DELIMITER, Context, Heading, Rejection, Shape,
    check_utf8, missing_field, refuse_blank, refuse_blank_json,
};
use crate::format::columns::column::{Numerals, Utf8};
use crate::format::columns::kind::{Kind, Value};
use crate::format::columns::nested;
use crate::format::infer::{Observations, has_digits_of};

/// What screening keeps from one line to the next. A `Screening` must serve only one table.
#[derive(Default)]
pub struct Screening {
    /// The rows of the lines that have passed, until the caller takes them.
    pub rows: Vec<u8>,
    /// The tallies from which columns are inferred, if the caller wants lines to be tallied.
    pub observations: Option<Observations>,
    json: JsonScratch,
    rest: Rest,
    of_csv: ByHeading<Result<Syntax, Rejection>>,
}

#[derive(Default)]
struct JsonScratch {
    index: Index,
    /// The index of the batch that the lines are from, if there is one, and its next line.
    known: Option<(Arc<BatchIndex>, usize)>,
    /// The last text that had escapes, without them.
    unescaped: Vec<u8>,
    found: Found,
    buffers: WalkBuffers,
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

    /// Makes screening take a line's nodes from this index, if it has them, instead of scanning the line.
    pub fn use_index(&mut self, index: Option<Arc<BatchIndex>>) {
        self.json.known = index.map(|index| (index, 0));
    }

    /// Returns each key whose values have reached no column since the last call, with their number.
    pub fn take_dropped_keys(&mut self) -> impl Iterator<Item = (&str, u64)> {
        self.json.dropped.iter_mut().flat_map(DroppedKeys::take)
    }

    /// Returns whether the line that last passed had a value that other inferred columns might hold.
    pub fn has_misfit(&self) -> bool {
        self.rest.has_misfit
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
    rest: &'a mut Rest,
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

    /// Adds what was read from a text that is no part of a line's JSON. A text that does not fit
    /// goes to `_rest` if the column says so, and otherwise rejects the line.
    fn put_read(
        &mut self,
        column: usize,
        text: &[u8],
        read: Result<Value<'_>, Rejection>,
    ) -> Result<(), Rejection> {
        let typed = &self.table.columns[column];
        match read {
            Ok(value) => {
                self.put(column, &value);
                if self.needs_exact_copy(column, &value, text) {
                    self.rest.keep_text(&typed.name, text);
                }
            }
            Err(_) if typed.keeps_misfits() && str::from_utf8(text).is_ok() => {
                self.put(column, &Value::Null);
                self.rest.keep_text(&typed.name, text);
            }
            Err(why) => return Err(why),
        }
        Ok(())
    }

    /// Returns whether a listed column has rounded a number, which `_rest` must then keep too.
    #[inline]
    fn needs_exact_copy(&self, column: usize, value: &Value<'_>, text: &[u8]) -> bool {
        matches!(value, Value::Double(number)
            if self.table.columns[column].keeps_misfits() && !has_digits_of(*number, text))
    }

    /// Keeps in `_rest` the value of the line's JSON that a listed column was to hold.
    fn keep_listed(&mut self, column: usize, json: Document<'_, '_>, node: NodeId) {
        if json.is_object(0) {
            self.rest.keep_node(node);
        } else {
            self.rest.keep_json(&self.table.columns[column].name, json.json(node));
        }
    }

    /// Adds the value of a text that has one of the usual spellings. Returns whether it has.
    #[inline(always)]
    fn put_usual(&mut self, column: usize, text: &[u8], utf8: Utf8) -> bool {
        if self.table.partitions_rows[column] {
            return self.put_usual_of_partition(column, text, utf8);
        }
        let Some(value) = self.table.usual(column, text, utf8) else { return false };
        put_cell(self.cells, self.table.leaves[column].start, &value);
        true
    }

    /// This stands apart so that the values of other columns can stay in registers.
    #[inline(never)]
    fn put_usual_of_partition(&mut self, column: usize, text: &[u8], utf8: Utf8) -> bool {
        self.table.usual(column, text, utf8).map(|value| self.put(column, &value)).is_some()
    }
}

impl Table {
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
        let of_heading = |it: &Heading| self.syntax_under(it);
        let syntax = if self.dialect.is_some() && event.header(CSV_DELIMITER).is_some() {
            kept.of_csv.get(event, of_heading)
        } else {
            &self.plain
        };
        let syntax = syntax.as_ref().map_err(Rejection::clone)?;
        if let Syntax::Delimited(field_map) = syntax {
            field_map.refuse_header_row(&self.columns, line)?;
            refuse_empty_row(&field_map.shape, line)?;
        }
        kept.rest.clear();
        let read = put_row(&mut kept.rows, |cells| {
            let row = &mut Row { table: self, cells, partition_key: key, rest: &mut kept.rest };
            self.read(syntax, &mut kept.json, event, row)
        });
        read.map_err(|why| match syntax {
            Syntax::Delimited(_) if line.starts_with(b"{\"") => {
                Rejection::new(why.reason, "the line looks like JSON; set `input = \"json\"`")
            }
            // A wrong delimiter first shows as a bad value, which would hide the cause.
            Syntax::Delimited(it) => it.shape.explain(it.wrong_width(line).unwrap_or(why), line),
            Syntax::Named(named) => named.shape.explain(why, line),
            _ => why,
        })?;
        if self.infers
            && let Some(observations) = &mut kept.observations
            && let Some(weight) = observations.weigh_line(!kept.rest.has_misfit)
        {
            match syntax {
                Syntax::Named(named) => {
                    named.observe(line, &self.null_values, observations, weight)
                }
                Syntax::Json(_) => {
                    let json = Document::new(line, &kept.json.index);
                    let taken = &kept.json.found.nodes;
                    observations.add_json(json, taken, &self.json_null_values, weight);
                }
                Syntax::Delimited(_) | Syntax::Whole => {}
            }
        }
        Ok(())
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
                    self.put_field(column, &field, event, row)?;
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
            Syntax::Named(named) => self.read_named(named, event, row)?,
            Syntax::Json(fields) => self.read_json(fields, scratch, event, row)?,
            Syntax::Whole => {}
        }
        for &column in &self.body_columns {
            let context = self.context(column, event);
            let read = self.columns[column].read(&line.into(), Numerals::Configured, context);
            row.put_read(column, line, read)?;
        }
        for (column, name) in &self.header_columns {
            if let Some(text) = event.header(name) {
                let read = self.value(*column, &text.into(), Numerals::Configured, event);
                row.put_read(*column, text, read)?;
            } else {
                row.put(*column, &self.columns[*column].allow(Value::Absent)?);
            }
        }
        if let Some(leaf) = self.rest_leaf
            && let Some(object) = row.rest.finish(Document::new(line, &scratch.index), line)
        {
            put_cell(row.cells, leaf, &Value::Bytes(object.into()));
        }
        // A column that takes the whole line keeps every key, and so does inference.
        if let (Syntax::Json(fields), Some(dropped)) = (syntax, &mut scratch.dropped)
            && self.body_columns.is_empty()
            && !self.infers
        {
            let found = scratch.found.nodes.iter().zip(&fields.columns);
            let taken = found.filter_map(|(node, column)| Some(((*node)?, *column)));
            dropped.count(Document::new(line, &scratch.index), &self.columns, taken);
        }
        Ok(())
    }

    /// Gives a listed column a field of a delimited line.
    #[inline(always)]
    fn put_field(
        &self,
        column: usize,
        field: &[u8],
        event: &Event<'_>,
        row: &mut Row<'_>,
    ) -> Result<(), Rejection> {
        if row.put_usual(column, field, Utf8::Unchecked) {
            return Ok(());
        }
        row.put_read(column, field, self.value(column, &field.into(), Numerals::Configured, event))
    }

    fn read_named(
        &self,
        named: &NamedFields,
        event: &Event<'_>,
        row: &mut Row<'_>,
    ) -> Result<(), Rejection> {
        let line = event.body;
        check_utf8(line)?;
        refuse_empty_row(&named.shape, line)?;
        if line == named.header_row {
            return Err(Rejection::new("header_row", "the line repeats its file's header row"));
        }
        let mut width = 0;
        for text in named.shape.dialect.split(line) {
            let text = text?;
            if let Some(field) = named.fields.get(width) {
                for &column in &field.listed {
                    self.put_field(column, &text, event, row)?;
                }
                if !self.is_among_null_values(&text) {
                    named.put(field, &text, row.cells, row.rest);
                }
            }
            width += 1;
        }
        named.shape.check_width(width)
    }

    #[inline(always)]
    fn read_json(
        &self,
        fields: &JsonFields,
        scratch: &mut JsonScratch,
        event: &Event<'_>,
        row: &mut Row<'_>,
    ) -> Result<(), Rejection> {
        let JsonScratch { index, known, unescaped, found, buffers, is_accepted, .. } = scratch;
        if !known.as_mut().is_some_and(|(known, next)| known.load(event.body, next, index)) {
            index.read_anew(event.body).map_err(|why| self.explain_not_json(why))?;
        }
        let json = Document::new(event.body, index);
        fields.find(&self.columns, json, found);
        let nodes = &found.nodes;
        let unless_null = |node: Option<NodeId>| node.filter(|node| !json.is_null(*node));
        let rest = if self.rest_columns.is_empty() { None } else { fields.rest(json, found) };
        let is_all_null = nodes.iter().all(|node| unless_null(*node).is_none())
            && rest.is_none()
            && self.body_columns.is_empty();
        if self.infers {
            if !json.is_object(0) {
                let complaint = "is no JSON object, so it has no keys to name columns";
                return Err(Rejection::of_value("bad_object", event.body, complaint));
            }
            let kinds = fields.columns.iter().map(|column| &self.columns[*column].kind);
            let null_values = &self.json_null_values;
            Walk { json, taken: nodes, null_values, cells: row.cells, rest: row.rest, buffers }
                .put_line(&self.inferred, kinds)?;
        } else if is_all_null && !*is_accepted {
            // A row of nothing but nulls would lose the line.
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
            let is_done = match unless_null(node) {
                Some(node) => row.put_usual(column, json.text_in(node, unescaped), Utf8::Checked),
                None => self.needs_no_cell_if_absent[column],
            };
            if !is_done {
                self.put_unusual_json(column, json, node, event, *is_accepted, row)?;
            }
        }
        Ok(())
    }

    /// Gives a listed column a value of JSON, or the lack of one, by the general rules.
    #[inline(never)]
    fn put_unusual_json(
        &self,
        column: usize,
        json: Document<'_, '_>,
        node: Option<NodeId>,
        event: &Event<'_>,
        is_accepted: bool,
        row: &mut Row<'_>,
    ) -> Result<(), Rejection> {
        let value = match node.filter(|node| !json.is_null(*node)) {
            Some(node) => self.json_value(column, json, node, event),
            None => self.columns[column].allow(Value::Absent),
        };
        match (value, node) {
            (Ok(value), Some(node)) if row.needs_exact_copy(column, &value, json.json(node)) => {
                row.put(column, &value);
                row.keep_listed(column, json, node);
            }
            (Ok(value), _) => row.put(column, &value),
            (Err(_), Some(node)) if self.columns[column].keeps_misfits() => {
                row.put(column, &Value::Null);
                row.keep_listed(column, json, node);
            }
            (Err(_), _) if is_accepted && !self.is_required_by_layout(column) => {
                row.put(column, &Value::Unreadable);
            }
            (Err(why), _) => return Err(why),
        }
        Ok(())
    }

    #[cold]
    fn explain_not_json(&self, why: Rejection) -> Rejection {
        let hint = "columns are inferred from JSON, from a parser's fields, or from the header row \
                    that the source's `csv` reads";
        why.with_hint(self.dialect.is_some().then_some(hint))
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
    fn is_among_null_values(&self, text: &[u8]) -> bool {
        // Comparing the first byte avoids nearly every call to compare the rest.
        let is_text = |null: &[u8]| null.first() == text.first() && null == text;
        self.null_values.iter().any(|null| is_text(null.as_bytes()))
    }

    #[inline(always)]
    fn is_null(&self, column: usize, text: &[u8]) -> bool {
        self.is_among_null_values(text)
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

#[inline(always)]
fn refuse_empty_row(shape: &Shape, line: &[u8]) -> Result<(), Rejection> {
    if shape.dialect.is_empty_row(line) {
        let detail = "every column is empty; `csv` on the source passes over such rows";
        return Err(Rejection::new(BLANK_LINE, detail));
    }
    Ok(())
}
