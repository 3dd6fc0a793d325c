//! Fills inferred columns from lines, and puts what they cannot hold into `_rest`.
//!
//! Laying a row's `_rest` over its columns gives the line's values back: objects merge, and any
//! other value replaces the column's. So a list with one unfit item is in `_rest` whole.
//!
//! Read [`InferredColumns`] in this file first. `json.rs` and `csv.rs` read lines, `rest.rs` writes
//! `_rest`, and `reasons.rs` tells users why a key is there.

mod csv;
mod json;
mod reasons;
mod rest;

use std::ops::Range;

use crate::fields::Separators;
use crate::fields::document::KeyMap;
use crate::format::columns::kind::Kind;
use crate::format::infer::{Field, FieldType, InferredSchema, Limits, Scalar};
pub use csv::NamedFields;
pub use json::{Walk, WalkBuffers};
pub use reasons::count_rest_keys;
pub use rest::Rest;

/// An inferred schema, laid out as the leaves that follow those of the listed columns.
#[derive(Debug)]
pub struct InferredColumns {
    pub schema: InferredSchema,
    pub limits: Limits,
    /// The name and type of each column that the files have.
    pub kinds: Vec<(String, Kind)>,
    pub separators: Option<Separators>,
    columns: Slots,
}

/// The columns, or the members of one struct.
#[derive(Debug, Default)]
struct Slots {
    all: Vec<Slot>,
    /// The index in `all` for each key.
    by_key: KeyMap,
}

/// Where the values of one field, or the items of one list, go.
#[derive(Debug)]
struct Slot {
    key: String,
    leaves: Range<usize>,
    kind: SlotType,
}

#[derive(Debug)]
enum SlotType {
    Scalar(Scalar),
    List(Box<Slot>),
    Struct(Slots),
}

impl InferredColumns {
    pub fn new(
        schema: InferredSchema,
        limits: Limits,
        first_leaf: usize,
        separators: Option<Separators>,
    ) -> Result<Self, String> {
        schema.check()?;
        // A column that the config lists takes the place of an inferred column with its name.
        let is_free = |field: &&Field| !limits.taken_names.contains(&field.name.to_lowercase());
        let fields = || schema.columns.iter().filter(is_free);
        let kinds = fields().map(|field| Ok((field.name.clone(), field.kind.to_kind()?)));
        let kinds = kinds.collect::<Result<_, String>>()?;
        let columns = Slots::new(fields(), first_leaf);
        Ok(Self { schema, limits, kinds, separators, columns })
    }
}

impl Slots {
    fn new<'a>(fields: impl Iterator<Item = &'a Field>, mut next_leaf: usize) -> Self {
        let mut slots = Self::default();
        for field in fields {
            let slot = Slot::new(field.key(), &field.kind, next_leaf);
            next_leaf = slot.leaves.end;
            slots.by_key.insert(field.key().as_bytes(), slots.all.len());
            slots.all.push(slot);
        }
        slots
    }

    fn get(&self, key: &[u8]) -> Option<&Slot> {
        Some(&self.all[self.by_key.get(key)?])
    }
}

impl Slot {
    fn new(key: &str, kind: &FieldType, first_leaf: usize) -> Self {
        let leaves = first_leaf..first_leaf + kind.leaves();
        let kind = match kind {
            FieldType::Scalar(scalar) => SlotType::Scalar(*scalar),
            FieldType::List(element) => SlotType::List(Self::new("", element, first_leaf).into()),
            FieldType::Struct(members) => SlotType::Struct(Slots::new(members.iter(), first_leaf)),
        };
        Self { key: key.to_owned(), leaves, kind }
    }
}
