//! Fills inferred columns from a JSON object.
//!
//! A walk over the line's keys makes a *plan*, which says where each scalar goes. Lines with the
//! same outline have the same plan, so most lines only have their scalars read.

use std::ops::Range;

use super::rest::Rest;
use super::{InferredColumns, Slot, SlotType, Slots};
use crate::fields::Rejection;
use crate::fields::document::{Document, NodeId, OutlineId};
use crate::format::columns::kind::{Kind, Level, Value};
use crate::format::columns::nested::Position;
use crate::format::infer::{Origin, Scalar};
use crate::format::parquet::row::{put_cell, put_level};

/// The most nulls that one line may have within its columns. Each absent member of each struct is a
/// cell, so a short list such as `[{},{},…]` could otherwise take a thousand times its size.
const NULLS_MAX: usize = 200_000;

/// The plans for recent lines. They must serve only one table.
#[derive(Default)]
pub struct Plans {
    /// For each slot of the index's outlines, the outline that was last planned and its plan.
    by_outline: Vec<(Option<OutlineId>, Vec<Step>)>,
    /// The plan of the latest line that had no outline.
    unoutlined: Vec<Step>,
    /// The buffer of `Walk::found`.
    found: Vec<Option<NodeId>>,
}

enum Step {
    /// A scalar goes to its leaf if it fits, and to `_rest` otherwise.
    Scalar { node: NodeId, leaf: usize, level: Level, scalar: Scalar },
    /// These leaves have nothing below this level.
    Nulls { leaves: Range<usize>, level: Level },
    /// A value goes to `_rest`, whatever the schema.
    Keep(NodeId),
    /// A value has no column for its key or its shape, and goes to `_rest` unless it is null.
    Misfit(NodeId),
}

/// One walk over a line, which must look only at what the line's outline fixes.
struct Walk<'a> {
    json: Document<'a, 'a>,
    /// The nodes that listed columns take.
    taken: &'a [Option<NodeId>],
    steps: &'a mut Vec<Step>,
    /// For each struct that the walk is in, the node of each member.
    found: &'a mut Vec<Option<NodeId>>,
    nulls: usize,
}

impl Plans {
    /// Prepares to read a line. `taken` has the node of each listed column that takes a field, and
    /// `kinds` has those columns' types.
    #[inline]
    pub fn plan_for<'k>(
        &mut self,
        inferred: &InferredColumns,
        json: Document<'_, '_>,
        taken: &[Option<NodeId>],
        kinds: impl Iterator<Item = &'k Kind>,
    ) -> Plan<'_> {
        let outline = json.outline_id();
        let mut steps = &mut self.unoutlined;
        if let Some(OutlineId { slot, .. }) = outline {
            if self.by_outline.len() <= slot {
                self.by_outline.resize_with(slot + 1, Default::default);
            }
            let (planned, known) = &mut self.by_outline[slot];
            if std::mem::replace(planned, outline) == outline {
                return Plan(known);
            }
            steps = known;
        }
        steps.clear();
        for (node, kind) in taken.iter().zip(kinds) {
            steps.extend(node.filter(|node| !takes_all(kind, json, *node)).map(Step::Keep));
        }
        let mut walk = Walk { json, taken, steps, found: &mut self.found, nulls: 0 };
        walk.plan_line(&inferred.columns);
        Plan(steps)
    }
}

/// What to do with each value of one line.
pub struct Plan<'a>(&'a [Step]);

impl Plan<'_> {
    /// Appends the line's cells. A text among `null_values` counts as a null.
    #[inline]
    pub fn run(
        self,
        json: Document<'_, '_>,
        null_values: &[String],
        cells: &mut Vec<u8>,
        rest: &mut Rest,
    ) -> Result<(), Rejection> {
        let means_null = |text: &[u8]| null_values.iter().any(|null| null.as_bytes() == text);
        for step in self.0 {
            match *step {
                Step::Scalar { node, leaf, level, .. } if json.is_null(node) => {
                    put_null(cells, leaf, level);
                }
                Step::Scalar { node, leaf, level, scalar } => {
                    let decoded;
                    let text = if let Some(text) = json.plain_text(node) {
                        text
                    } else {
                        decoded = json.text(node)?;
                        &*decoded
                    };
                    let origin =
                        if json.is_string(node) { Origin::JsonString } else { Origin::JsonBare };
                    if means_null(text) {
                        put_null(cells, leaf, level);
                    } else if let Some(fit) = scalar.read(text, origin) {
                        if level != Level::default() {
                            put_level(cells, leaf, level);
                        }
                        put_cell(cells, leaf, &fit.value);
                        if !fit.is_whole {
                            rest.keep_node(node);
                        }
                    } else {
                        put_null(cells, leaf, level);
                        rest.keep_node(node);
                        rest.has_misfit = true;
                    }
                }
                Step::Nulls { ref leaves, level } => {
                    leaves.clone().for_each(|leaf| put_null(cells, leaf, level));
                }
                Step::Keep(node) => rest.keep_node(node),
                Step::Misfit(node) => {
                    if !json.is_null(node) && !json.plain_text(node).is_some_and(means_null) {
                        rest.keep_node(node);
                        rest.has_misfit = true;
                    }
                }
            }
        }
        Ok(())
    }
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
    fn plan_line(&mut self, columns: &Slots) {
        self.found.clear();
        self.find_members(columns, 0);
        for (index, slot) in columns.all.iter().enumerate() {
            let Some(node) = self.found[index] else { continue };
            let steps_before = self.steps.len();
            let nulls_before = self.nulls;
            self.plan_value(slot, node, Position::default());
            if self.nulls > NULLS_MAX {
                self.steps.truncate(steps_before);
                self.steps.push(Step::Keep(node));
                self.nulls = nulls_before;
            }
        }
    }

    /// Pushes onto `found` the node of each slot, and plans the object's other members.
    fn find_members(&mut self, slots: &Slots, object: NodeId) {
        let json = self.json;
        let first = self.found.len();
        self.found.resize(first + slots.all.len(), None);
        for child in json.children(object) {
            let Some(index) = slots.by_key.get(&*json.key(child)) else {
                self.plan_unknown(child);
                continue;
            };
            // The column takes the last value of a repeated key, and `_rest` keeps them all.
            if let Some(earlier) = self.found[first + index].replace(child) {
                self.steps.extend([Step::Keep(earlier), Step::Keep(child)]);
            }
        }
    }

    /// Plans a value whose key has no inferred column. Listed columns may take it, or parts of it.
    fn plan_unknown(&mut self, node: NodeId) {
        let json = self.json;
        if self.taken.contains(&Some(node)) {
            return;
        }
        let has_taken_part = json.is_object(node) && {
            let within = node..json.after(node);
            self.taken.iter().flatten().any(|taken| within.contains(taken))
        };
        if has_taken_part {
            json.children(node).for_each(|child| self.plan_unknown(child));
        } else if (json.is_object(node) || json.is_array(node)) && json.after(node) == node + 1 {
            // An empty list or object shows no type, so the line need not be tallied for it.
            self.steps.push(Step::Keep(node));
        } else {
            self.steps.push(Step::Misfit(node));
        }
    }

    fn plan_value(&mut self, slot: &Slot, node: NodeId, at: Position) {
        let json = self.json;
        match &slot.kind {
            _ if self.nulls > NULLS_MAX => {}
            &SlotType::Scalar(scalar) if !json.is_object(node) && !json.is_array(node) => {
                let leaf = slot.leaves.start;
                self.steps.push(Step::Scalar { node, leaf, level: at.level, scalar });
            }
            SlotType::List(element) if json.is_array(node) => {
                if json.children(node).next().is_none() {
                    self.plan_nulls(slot, at.inside());
                }
                for (index, item) in json.children(node).enumerate() {
                    self.plan_value(element, item, at.entry(index));
                }
            }
            SlotType::Struct(members) if json.is_object(node) => {
                let first = self.found.len();
                self.find_members(members, node);
                for (index, member) in members.all.iter().enumerate() {
                    match self.found[first + index] {
                        Some(child) => self.plan_value(member, child, at.inside()),
                        None => self.plan_nulls(member, at.inside()),
                    }
                }
                self.found.truncate(first);
            }
            _ => {
                self.plan_nulls(slot, at);
                self.steps.push(Step::Misfit(node));
            }
        }
    }

    fn plan_nulls(&mut self, slot: &Slot, at: Position) {
        self.nulls += slot.leaves.len();
        self.steps.push(Step::Nulls { leaves: slot.leaves.clone(), level: at.level });
    }
}
