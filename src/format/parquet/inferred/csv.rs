//! Fills inferred columns from a row of CSV, by the names in its file's header row.

use std::collections::{HashMap, HashSet};

use super::rest::Rest;
use super::{InferredColumns, SlotType};
use crate::fields::{DialectOptions, Heading, Rejection, Shape, name_letters};
use crate::format::columns::column::TypedColumn;
use crate::format::infer::{Fit, Observations, Origin, Scalar};
use crate::format::parquet::field_map::FieldMap;
use crate::format::parquet::row::put_cell;

/// Where the fields of the lines under one header row go.
#[derive(Debug)]
pub struct NamedFields {
    pub shape: Shape,
    pub header_row: Vec<u8>,
    /// One entry for each name of the header row.
    pub fields: Vec<NamedField>,
    origin: Origin,
}

#[derive(Debug)]
pub struct NamedField {
    /// The listed columns that take the field.
    pub listed: Vec<usize>,
    /// The field's name, as the schema spells it if it has a column for the field.
    key: String,
    /// The leaf and the type of the field's inferred column.
    column: Option<(usize, Scalar)>,
}

impl NamedFields {
    /// Matches a heading, which must have a header row, with the columns. As for listed columns,
    /// names match whatever their letter case and word breaks.
    pub fn new(
        listed: &[TypedColumn],
        inferred: &InferredColumns,
        dialect: &DialectOptions,
        heading: &Heading,
    ) -> Result<Self, Rejection> {
        let FieldMap { shape, positions, .. } = FieldMap::partial(listed, dialect, heading)?;
        // Of two columns with the same letters, the earlier is inserted last and so counts.
        let by_letters: HashMap<_, _> =
            inferred.columns.all.iter().rev().map(|slot| (name_letters(&slot.key), slot)).collect();
        let mut fields = Vec::new();
        for key in distinct_keys(shape.names().unwrap_or_default(), inferred) {
            let exact = inferred.columns.get(key.as_bytes());
            let slot = exact.or_else(|| by_letters.get(&name_letters(&key)).copied());
            let column = slot.and_then(|slot| match slot.kind {
                SlotType::Scalar(scalar) => Some((slot.leaves.start, scalar)),
                _ => None,
            });
            let key = slot.map_or(key, |slot| slot.key.clone());
            fields.push(NamedField { listed: Vec::new(), key, column });
        }
        for (index, column) in positions {
            let lacking = || shape.lacks(&shape.label(index));
            fields.get_mut(index).ok_or_else(lacking)?.listed.push(column);
        }
        let header_row = heading.row.clone().unwrap_or_default();
        Ok(Self { shape, header_row, fields, origin: Origin::Csv(inferred.separators) })
    }

    /// Appends the cell of a field's inferred column, or keeps the field in `_rest`. The text must
    /// be UTF-8, and not among the sink's `null_values`.
    #[inline(always)]
    pub fn put(&self, field: &NamedField, text: &[u8], cells: &mut Vec<u8>, rest: &mut Rest) {
        if let Some((leaf, scalar)) = field.column {
            if let Some(Fit { value, is_whole }) = scalar.read(text, self.origin) {
                put_cell(cells, leaf, &value);
                if !is_whole {
                    rest.keep_text(&field.key, text);
                }
                return;
            } else if shows_no_type(text) {
                return;
            }
        } else if text.is_empty() || !field.listed.is_empty() {
            return;
        }
        rest.keep_text(&field.key, text);
        rest.has_misfit = true;
    }

    /// Tallies the fields of an accepted line that no listed column takes.
    pub fn observe(
        &self,
        line: &[u8],
        null_values: &[String],
        observations: &mut Observations,
        weight: u64,
    ) {
        let texts: Vec<_> = self.shape.dialect.split(line).flatten().collect();
        let unlisted = self.fields.iter().zip(&texts).filter(|(field, _)| field.listed.is_empty());
        let values = unlisted.map(|(field, text)| {
            let text: &[u8] = text;
            let is_null =
                shows_no_type(text) || null_values.iter().any(|null| null.as_bytes() == text);
            (field.key.as_str(), if is_null { None } else { Some(text) })
        });
        observations.add_csv(values, self.origin, weight);
    }
}

/// Returns a key for each name of a header row. A name that is missing or repeated is told apart by
/// its position. Of `Total` and `total`, the one that is spelled like a column keeps its name, so
/// that a file with the two in another order does not swap their values.
fn distinct_keys(names: &[String], inferred: &InferredColumns) -> Vec<String> {
    let mut order: Vec<_> = (0..names.len()).collect();
    order.sort_by_key(|index| inferred.columns.get(names[*index].as_bytes()).is_none());
    let mut keys = names.to_vec();
    let mut used = HashSet::new();
    for index in order {
        let number = index + 1;
        let key = &mut keys[index];
        if key.is_empty() {
            *key = format!("column_{number}");
        }
        while !used.insert(name_letters(key)) {
            *key = format!("{key}_{number}");
        }
    }
    keys
}

/// Returns whether a text is null in a column of any type but string.
fn shows_no_type(text: &[u8]) -> bool {
    text.is_empty() || text.eq_ignore_ascii_case(b"null")
}
