//! Works out how much of an event the columns keep, so that a rejected event shows no more.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::dropped_keys::DroppedKeys;
use super::field_map::FieldMap;
use super::json_fields::{Found, JsonFields};
use super::table::Table;
use crate::event::{Event, TIMESTAMP};
use crate::fields::document::{Document, DocumentMut, Index};
use crate::fields::{CSV_COLUMNS, CSV_DELIMITER, ColumnKey, DialectOptions, Heading, Shape};
use crate::format::Format;
use crate::format::columns::column::TypedColumn;

/// Matches what looks like a key in a line that is not JSON. The first group is the key's name.
static KEY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?-u)["']([^"']*)["']\s*:"#).expect("the pattern is valid"));

/// The parts of events that a table's columns keep.
pub struct Kept<'a> {
    table: &'a Table,
    json_fields: JsonFields,
}

impl Format {
    /// Returns `None` if the format keeps events whole.
    pub fn kept(&self) -> Option<Kept<'_>> {
        let table = self.table.as_deref()?;
        Some(Kept { table, json_fields: JsonFields::new(&table.columns) })
    }
}

impl Kept<'_> {
    /// Returns whether a column reads this header, or the header tells how to read the event.
    pub fn has_header(&self, name: &str) -> bool {
        let reads = |column: &TypedColumn| {
            let date_header = column.kind.time_reader().and_then(|reader| reader.date_header());
            column.header.as_deref() == Some(name) || date_header == Some(name)
        };
        [TIMESTAMP, CSV_COLUMNS, CSV_DELIMITER].contains(&name)
            || self.table.columns.iter().any(reads)
    }

    /// Returns the body without the values that no column takes. Returns `None` if there are no
    /// such values.
    pub fn body(&self, event: &Event<'_>) -> Option<Vec<u8>> {
        if self.table.columns.iter().any(|column| column.is_body) {
            return None;
        }
        let body = match &self.table.dialect {
            Some(dialect) => self.row(dialect, event)?,
            None if self.table.infers => return None,
            None => self.json(event.body)?,
        };
        (body != event.body).then_some(body)
    }

    fn json(&self, line: &[u8]) -> Option<Vec<u8>> {
        let columns = &self.table.columns;
        let mut index = Index::default();
        if index.read(line).is_err() {
            return self.broken_json(line);
        }
        let json = Document::new(line, &index);
        let mut found = Found::default();
        self.json_fields.find(columns, json, &mut found);
        let found = found.nodes.iter().zip(&self.json_fields.columns);
        let taken = found.filter_map(|(node, column)| Some(((*node)?, *column)));
        let mut dropped = DroppedKeys::nodes(json, columns, taken);
        let mut body = line.to_vec();
        DocumentMut::new(&mut body, &mut index).remove(&mut dropped);
        Some(body)
    }

    /// Returns a broken line up to its first key that no column names. The end of that key's value
    /// is not known, so nothing after the key is shown.
    fn broken_json(&self, line: &[u8]) -> Option<Vec<u8>> {
        let columns = &self.table.columns;
        if columns.iter().any(|column| column.is_rest) {
            return None;
        }
        let is_named = |key: &[u8]| {
            let paths = columns.iter().filter_map(|column| column.field.as_deref());
            let mut names = paths.flat_map(|path| path.split(['.', '[']).chain([path]));
            names.any(|name| name.as_bytes().eq_ignore_ascii_case(key))
        };
        let dropped = KEY.captures_iter(line).find(|key| !is_named(&key[1]))?;
        let mut body = line[..dropped.get(0)?.end()].to_vec();
        body.extend_from_slice(b"[withheld]");
        Some(body)
    }

    /// Returns a row in which the fields that no column takes are empty.
    fn row(&self, dialect: &DialectOptions, event: &Event<'_>) -> Option<Vec<u8>> {
        let heading = Heading::of(event);
        let shape = Shape::new(dialect, &heading);
        let map = FieldMap::new(&self.table.columns, dialect, &heading).ok();
        let taken: Vec<usize> = match &map {
            Some(map) => map.positions.iter().map(|(index, _)| *index).collect(),
            None => self.fields_in_header_row(&shape),
        };
        // Inference keeps every field that has a name, and reads a line without listed fields as JSON.
        if self.table.infers && (shape.names().is_some() || taken.is_empty()) {
            return None;
        }
        // Without names or numbers the columns list every field, and a further field is a fault.
        if shape.names().is_none() && !map.is_some_and(|map| map.may_have_more) {
            return None;
        }
        let mut spans = Vec::new();
        let has_bad_quote = shape.dialect.split_spans(event.body, &mut spans).is_err();
        let mut fields = vec![&b""[..]; spans.len()];
        for &index in taken.iter().filter(|index| **index < spans.len()) {
            fields[index] = &event.body[spans[index].clone()];
        }
        // From a bad quote on the fields cannot be told apart, so all of them are shown or none.
        if has_bad_quote {
            let bad = spans.len() - 1;
            let is_rest_taken = shape
                .names()
                .is_some_and(|names| (bad..names.len()).all(|index| taken.contains(&index)));
            fields[bad] = if is_rest_taken { &event.body[spans[bad].start..] } else { &[] };
        }
        Some(fields.join(shape.dialect.delimiter()))
    }

    /// Returns the indices of the fields that the columns name, for a header row that lacks some.
    fn fields_in_header_row(&self, shape: &Shape) -> Vec<usize> {
        let index_of = |column: &TypedColumn| {
            let key = column.key.clone().unwrap_or_else(|| ColumnKey::Name(column.name.clone()));
            shape.find(&key).ok()?
        };
        let in_line = self.table.columns.iter().filter(|column| column.is_part_of_line());
        in_line.filter_map(index_of).collect()
    }
}
