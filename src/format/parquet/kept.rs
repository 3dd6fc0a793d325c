//! Works out how much of an event the columns keep, so that a rejected event shows no more.

use super::dropped_keys::DroppedKeys;
use super::field_map::FieldMap;
use super::json_fields::{Found, JsonFields};
use super::table::Table;
use crate::event::{Event, TIMESTAMP};
use crate::fields::document::{Document, DocumentMut, Index};
use crate::fields::{CSV_COLUMNS, CSV_DELIMITER, DialectOptions, Heading};
use crate::format::Format;
use crate::format::columns::column::TypedColumn;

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
    /// such values, or if the line is not JSON or a row.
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
        index.read(line).ok()?;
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

    /// Returns a row in which the fields that no column takes are empty.
    fn row(&self, dialect: &DialectOptions, event: &Event<'_>) -> Option<Vec<u8>> {
        let map = FieldMap::new(&self.table.columns, dialect, &Heading::of(event)).ok()?;
        // Inference keeps every field that has a name, and reads a line without listed fields as JSON.
        if self.table.infers && (map.shape.names().is_some() || map.positions.is_empty()) {
            return None;
        }
        // Without names or numbers the columns list every field, and a further field is a fault.
        if map.shape.names().is_none() && !map.may_have_more {
            return None;
        }
        let mut spans = Vec::new();
        map.shape.dialect.split_spans(event.body, &mut spans).ok()?;
        let mut fields = vec![&b""[..]; spans.len()];
        for &(index, _) in map.positions.iter().filter(|(index, _)| *index < spans.len()) {
            fields[index] = &event.body[spans[index].clone()];
        }
        Some(fields.join(map.shape.dialect.delimiter()))
    }
}
