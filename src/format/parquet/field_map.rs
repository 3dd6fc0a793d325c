//! Decides which field of a delimited line each column takes, by position or by the header row's
//! names.

use crate::fields::{ColumnKey, DialectOptions, Heading, Rejection, Shape};
use crate::format::columns::column::TypedColumn;

/// Where the columns are in the lines under one heading.
#[derive(Debug)]
pub struct FieldMap {
    pub shape: Shape,
    /// Pairs of a field's index and the index of the column that takes the field, in the line's
    /// order.
    pub positions: Vec<(usize, usize)>,
    /// The optional columns that the header row does not have.
    pub absent: Vec<usize>,
    /// Whether a line may have further fields. A config that picks columns by number has not said
    /// how many there are.
    pub may_have_more: bool,
    /// The bytes that a column's name can start with.
    initials: [bool; 256],
}

/// Strips a name of its letter case and word breaks, so that "Order ID" heads the column
/// `order_id`.
fn letters(text: &[u8]) -> impl Iterator<Item = u8> {
    text.iter().filter(|byte| !b" _-".contains(byte)).map(u8::to_ascii_lowercase)
}

impl FieldMap {
    pub fn new(
        columns: &[TypedColumn],
        dialect: &DialectOptions,
        heading: &Heading,
    ) -> Result<Self, Rejection> {
        let mut in_line = columns.iter().filter(|column| column.is_part_of_line());
        let has_numbers = in_line.any(|column| matches!(column.key, Some(ColumnKey::Index(_))));
        let map = Self::locate(columns, Shape::new(dialect, heading), has_numbers)?;
        // A row of nulls would lose the line.
        if let Some(&first) = map.absent.first()
            && map.positions.is_empty()
        {
            let TypedColumn { key, name, .. } = &columns[first];
            return Err(map.shape.lacks(key.as_ref().unwrap_or(&ColumnKey::Name(name.clone()))));
        }
        Ok(map)
    }

    /// Finds the listed columns of a sink that infers the others. Such a list has gaps, so its order
    /// says nothing, and a column without a number goes by its name. The header row may have none
    /// of the columns.
    pub fn partial(
        columns: &[TypedColumn],
        dialect: &DialectOptions,
        heading: &Heading,
    ) -> Result<Self, Rejection> {
        Self::locate(columns, Shape::new(dialect, heading), false)
    }

    /// With `has_numbers`, a column that names no field takes the one after the previous column's.
    fn locate(columns: &[TypedColumn], shape: Shape, has_numbers: bool) -> Result<Self, Rejection> {
        let in_line = columns.iter().enumerate().filter(|(_, column)| column.is_part_of_line());
        let goes_by_name = shape.names().is_some() && !has_numbers;
        let mut positions = Vec::<(usize, usize)>::new();
        let mut absent = Vec::new();
        let mut initials = [false; 256];
        for (index, column) in in_line {
            let key = column.key.clone().unwrap_or_else(|| {
                if goes_by_name || column.is_unlisted {
                    ColumnKey::Name(column.name.clone())
                } else {
                    ColumnKey::Index(positions.last().map_or(0, |(field_index, _)| field_index + 1))
                }
            });
            let is_findable = !column.is_unlisted || shape.names().is_some();
            let found = if is_findable { shape.find(&key)? } else { None };
            match found {
                Some(field_index) => positions.push((field_index, index)),
                None if column.required == Some(false) => absent.push(index),
                None => return Err(shape.lacks(&key)),
            }
            initials[usize::from(letters(column.name.as_bytes()).next().unwrap_or(0))] = true;
        }
        positions.sort_unstable();
        Ok(Self { shape, positions, absent, may_have_more: has_numbers, initials })
    }

    /// Rejects a line that is the columns' names, in any order.
    #[inline]
    pub fn refuse_header_row(&self, columns: &[TypedColumn], line: &[u8]) -> Result<(), Rejection> {
        let first = self.shape.dialect.field(line, self.positions[0].0).ok().flatten();
        let initial = first.map(|field| letters(&field).next().unwrap_or(0));
        if !initial.is_some_and(|initial| self.initials[usize::from(initial)]) {
            return Ok(());
        }
        let detail = match self.is_in_order_if_names(columns, line) {
            None => return Ok(()),
            Some(true) => {
                "the line is the columns' names; `csv = {}` on the source reads it as the header row"
            }
            Some(false) => {
                "the line is the columns' names in another order, so the rows after it have their \
                 values in the wrong columns; set `csv = {}` on the source to go by name"
            }
        };
        Err(Rejection::new("header_row", detail))
    }

    /// Returns whether a line of the columns' names has them in the configured order, or `None` if
    /// the line is not the columns' names.
    fn is_in_order_if_names(&self, columns: &[TypedColumn], line: &[u8]) -> Option<bool> {
        let mut named = Vec::new();
        for (field_index, own) in &self.positions {
            let field = self.shape.dialect.field(line, *field_index).ok()??;
            let is_named =
                |column: &usize| letters(&field).eq(letters(columns[*column].name.as_bytes()));
            let mut unnamed = self.positions.iter().map(|(_, column)| *column);
            let other = || unnamed.find(|column| is_named(column) && !named.contains(column));
            let column =
                Some(*own).filter(|own| is_named(own) && !named.contains(own)).or_else(other)?;
            named.push(column);
        }
        Some(self.positions.iter().map(|(_, own)| own).eq(&named))
    }

    /// Returns a rejection if the line has too few or too many fields.
    #[cold]
    pub fn wrong_width(&self, line: &[u8]) -> Option<Rejection> {
        let fields: Vec<_> = self.shape.dialect.split(line).collect::<Result<_, _>>().ok()?;
        let wanted = self.positions.last()?.0 + 1;
        let is_open_ended = self.may_have_more || self.shape.names().is_some();
        let has_more = !is_open_ended && fields.iter().skip(wanted).any(|field| !field.is_empty());
        self.shape.check_width(fields.len()).err().or_else(|| {
            (fields.len() < wanted || has_more)
                .then(|| Shape::wrong_width(fields.len(), wanted, "`columns` needs"))
        })
    }
}
