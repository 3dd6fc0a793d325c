//! Fills inferred columns from a JSON object, in one walk over its keys.

use super::rest::Rest;
use super::{InferredColumns, Slot, SlotType, Slots};
use crate::fields::Rejection;
use crate::fields::document::{Document, NodeId};
use crate::format::columns::kind::{Kind, Level, Value};
use crate::format::columns::nested::Position;
use crate::format::infer::{Origin, Scalar};
use crate::format::parquet::row::{put_cell, put_level};

/// The most nulls that one line may have within its columns. Each absent member of each struct is a
/// cell, so a short list such as `[{},{},…]` could otherwise take a thousand times its size.
const NULLS_MAX: usize = 200_000;

/// Stands for no value in `WalkBuffers::found`. Node 0 is the whole line, so no member has it.
const ABSENT: NodeId = 0;

/// The buffers that each line's walk reuses.
#[derive(Default)]
pub struct WalkBuffers {
    /// The node of each column, and then of each member of each struct that the walk is in. Between
    /// lines all are `ABSENT`.
    found: Vec<NodeId>,
    /// The columns that the line has a value for, so that a line costs no more in a wide table.
    present: Vec<usize>,
}

/// One walk over a line.
pub struct Walk<'a> {
    pub json: Document<'a, 'a>,
    /// The node of each listed column that takes a field.
    pub taken: &'a [Option<NodeId>],
    /// The texts that count as a null.
    pub null_values: &'a [String],
    pub cells: &'a mut Vec<u8>,
    pub rest: &'a mut Rest,
    pub buffers: &'a mut WalkBuffers,
}

/// Appends a null. A column that is null as a whole needs no cell.
#[inline]
fn put_null(cells: &mut Vec<u8>, leaf: usize, level: Level) {
    if level != Level::default() {
        put_level(cells, leaf, level);
        put_cell(cells, leaf, &Value::Null);
    }
}

/// Returns whether a listed column's type has a member for every key within a value.
fn takes_all(kind: &Kind, json: Document<'_, '_>, node: NodeId) -> bool {
    match kind {
        Kind::List(inner) | Kind::Map(inner) if inner.is_nested() => {
            json.children(node).all(|child| takes_all(inner, json, child))
        }
        Kind::Struct(members) => json.children(node).all(|child| {
            let key = json.key(child);
            let member = members.iter().find(|(name, _)| name.as_bytes() == &*key);
            member.is_some_and(|(_, kind)| takes_all(kind, json, child))
        }),
        _ => true,
    }
}

impl Walk<'_> {
    /// Appends the line's cells. `kinds` has the types of the columns in `taken`.
    #[inline]
    pub fn put_line<'k>(
        mut self,
        inferred: &InferredColumns,
        kinds: impl Iterator<Item = &'k Kind>,
    ) -> Result<(), Rejection> {
        let columns = &inferred.columns;
        for (node, kind) in self.taken.iter().zip(kinds) {
            if let Some(node) = node.filter(|node| !takes_all(kind, self.json, *node)) {
                self.rest.keep_node(node);
            }
        }
        self.buffers.found.resize(columns.all.len(), ABSENT);
        self.buffers.present.clear();
        self.find_members(columns, 0, 0, |buffers, index| buffers.present.push(index));
        let mut nulls = 0;
        for at in 0..self.buffers.present.len() {
            let index = self.buffers.present[at];
            let node = std::mem::replace(&mut self.buffers.found[index], ABSENT);
            let cells_before = self.cells.len();
            let had_misfit = self.rest.has_misfit;
            let added = self.put_value(&columns.all[index], node, Position::default(), nulls);
            let nulls_after = added.inspect_err(|_| self.buffers.found.clear())?;
            if nulls_after > NULLS_MAX {
                self.cells.truncate(cells_before);
                self.rest.keep_node(node);
                self.rest.has_misfit = had_misfit;
            } else {
                nulls = nulls_after;
            }
        }
        Ok(())
    }

    /// Sets the node of each slot in `found`, from the index `first` on, and keeps the object's other
    /// members. Calls `on_present` once for each slot that has a node.
    #[inline(always)]
    fn find_members(
        &mut self,
        slots: &Slots,
        object: NodeId,
        first: usize,
        on_present: impl Fn(&mut WalkBuffers, usize),
    ) {
        let json = self.json;
        for child in json.children(object) {
            let Some(index) = slots.by_key.get_member(json, child) else {
                self.keep_unknown(child);
                continue;
            };
            match std::mem::replace(&mut self.buffers.found[first + index], child) {
                ABSENT => on_present(self.buffers, index),
                // The column takes the last value of a repeated key, and `_rest` keeps them all.
                earlier => [earlier, child].into_iter().for_each(|it| self.rest.keep_node(it)),
            }
        }
    }

    /// Keeps a value whose key has no inferred column. Listed columns may take it, or parts of it.
    fn keep_unknown(&mut self, node: NodeId) {
        let json = self.json;
        if self.taken.contains(&Some(node)) {
            return;
        }
        let has_taken_part = json.is_object(node) && {
            let within = node..json.after(node);
            self.taken.iter().flatten().any(|taken| within.contains(taken))
        };
        if has_taken_part {
            json.children(node).for_each(|child| self.keep_unknown(child));
        } else if (json.is_object(node) || json.is_array(node)) && json.after(node) == node + 1 {
            // An empty list or object shows no type, so the line need not be tallied for it.
            self.rest.keep_node(node);
        } else {
            self.keep_misfit(node);
        }
    }

    /// Keeps a value that has no column for its key or its shape, unless the value is null.
    fn keep_misfit(&mut self, node: NodeId) {
        let means_null = self.json.plain_text(node).is_some_and(|text| self.means_null(text));
        if !self.json.is_null(node) && !means_null {
            self.rest.keep_node(node);
            self.rest.has_misfit = true;
        }
    }

    #[inline(always)]
    fn means_null(&self, text: &[u8]) -> bool {
        self.null_values.iter().any(|null| null.as_bytes() == text)
    }

    /// Appends a value's cells. `nulls` counts the line's nulls so far, and the new count is returned.
    #[inline(always)]
    fn put_value(
        &mut self,
        slot: &Slot,
        node: NodeId,
        at: Position,
        nulls: usize,
    ) -> Result<usize, Rejection> {
        match slot.kind {
            SlotType::Scalar(scalar) if !self.json.is_object(node) && !self.json.is_array(node) => {
                self.put_scalar(scalar, slot.leaves.start, node, at.level)?;
                Ok(nulls)
            }
            _ => self.put_nested(slot, node, at, nulls),
        }
    }

    #[inline(always)]
    fn put_scalar(
        &mut self,
        scalar: Scalar,
        leaf: usize,
        node: NodeId,
        level: Level,
    ) -> Result<(), Rejection> {
        let json = self.json;
        let decoded;
        let text = if let Some(text) = json.plain_text(node) {
            text
        } else if json.is_null(node) {
            put_null(self.cells, leaf, level);
            return Ok(());
        } else {
            decoded = json.text(node)?;
            &*decoded
        };
        let origin = if json.is_string(node) { Origin::JsonString } else { Origin::JsonBare };
        if self.means_null(text) {
            put_null(self.cells, leaf, level);
        } else if let Some(fit) = scalar.read(text, origin) {
            if level != Level::default() {
                put_level(self.cells, leaf, level);
            }
            put_cell(self.cells, leaf, &fit.value);
            if !fit.is_whole {
                self.rest.keep_node(node);
            }
        } else {
            put_null(self.cells, leaf, level);
            self.rest.keep_node(node);
            self.rest.has_misfit = true;
        }
        Ok(())
    }

    /// Does what `put_value` does, where the slot or the value is a list or an object.
    fn put_nested(
        &mut self,
        slot: &Slot,
        node: NodeId,
        at: Position,
        mut nulls: usize,
    ) -> Result<usize, Rejection> {
        let json = self.json;
        match &slot.kind {
            _ if nulls > NULLS_MAX => {}
            SlotType::List(element) if json.is_array(node) => {
                if json.after(node) == node + 1 {
                    nulls += self.put_nulls(slot, at.inside());
                }
                for (index, item) in json.children(node).enumerate() {
                    nulls = self.put_value(element, item, at.entry(index), nulls)?;
                }
            }
            SlotType::Struct(members) if json.is_object(node) => {
                let first = self.buffers.found.len();
                self.buffers.found.resize(first + members.all.len(), ABSENT);
                self.find_members(members, node, first, |_, _| {});
                for (index, member) in members.all.iter().enumerate() {
                    match self.buffers.found[first + index] {
                        ABSENT => nulls += self.put_nulls(member, at.inside()),
                        child => nulls = self.put_value(member, child, at.inside(), nulls)?,
                    }
                }
                self.buffers.found.truncate(first);
            }
            _ => {
                nulls += self.put_nulls(slot, at);
                self.keep_misfit(node);
            }
        }
        Ok(nulls)
    }

    /// Appends a null at this level to each of a slot's leaves, and returns their number.
    #[inline(always)]
    fn put_nulls(&mut self, slot: &Slot, at: Position) -> usize {
        slot.leaves.clone().for_each(|leaf| put_null(self.cells, leaf, at.level));
        slot.leaves.len()
    }
}
