//! Says which keys are in `_rest`, and why.
//!
//! The reasons are worked out from the objects in `_rest` while a file is encoded. So they count
//! what was really written, and not what an earlier draft of the schema would have left over.

use super::{InferredColumns, Slot, SlotType, Slots};
use crate::fields::Context;
use crate::fields::document::{Document, Index, NodeId};
use crate::format::columns::column::{Numerals, TypedColumn};
use crate::format::columns::kind::Value;
use crate::format::infer::{DEPTH_MAX, Origin, Scalar, is_usable_name, looks_like_data};
use crate::telemetry::{RestKeys, RestReason};

/// One walk over the `_rest` of a row.
struct Walk<'a> {
    json: Document<'a, 'a>,
    listed: &'a [TypedColumn],
    inferred: &'a InferredColumns,
    /// Whether the schema has as many columns as it may.
    is_full: bool,
    path: &'a mut String,
    counts: &'a mut RestKeys,
}

/// Counts the values in the `_rest` of some rows, by key and reason.
pub fn count_rest_keys<'a>(
    objects: impl Iterator<Item = &'a [u8]>,
    listed: &[TypedColumn],
    inferred: &InferredColumns,
) -> RestKeys {
    let is_full = inferred.schema.leaves() >= inferred.limits.leaves_max;
    let mut counts = RestKeys::default();
    let mut index = Index::default();
    let mut path = String::new();
    for object in objects {
        if index.read_anew(object).is_ok() {
            let json = Document::new(object, &index);
            let mut walk =
                Walk { json, listed, inferred, is_full, path: &mut path, counts: &mut counts };
            walk.visit_members(0, &inferred.columns, 0);
        }
    }
    counts
}

impl<'a> Walk<'a> {
    fn visit_members(&mut self, object: NodeId, slots: &Slots, depth: usize) {
        let json = self.json;
        let parent_len = self.path.len();
        for node in json.children(object) {
            let key = json.key(node);
            let key = String::from_utf8_lossy(&key);
            self.path.extend((depth > 0).then_some('.'));
            let key_start = self.path.len();
            self.path.push_str(&key);
            if let Some(column) = self.listed_column() {
                self.count(why_beside_listed(column, json, node));
                self.path.truncate(parent_len);
                continue;
            }
            match slots.get(key.as_bytes()) {
                Some(Slot { kind: SlotType::Struct(members), .. }) if json.is_object(node) => {
                    self.visit_members(node, members, depth + 1);
                }
                Some(slot) => self.count(why_beside_column(slot, json, node)),
                None if json.is_object(node) && self.leads_to_listed() => {
                    self.visit_members(node, &Slots::default(), depth + 1);
                }
                None => {
                    let reason = self.why_no_column(&key, node, slots, depth);
                    let holds_the_data = json.is_object(node) && !looks_like_data(&key);
                    if reason == RestReason::DataKeys && !holds_the_data {
                        self.path.replace_range(key_start.., "*");
                    }
                    self.count(reason);
                }
            }
            self.path.truncate(parent_len);
        }
    }

    fn count(&mut self, reason: RestReason) {
        self.counts.add(self.path, reason, 1);
    }

    fn listed_column(&self) -> Option<&'a TypedColumn> {
        let mut listed = self.listed.iter();
        listed.find(|column| column.field.as_ref().unwrap_or(&column.name) == &*self.path)
    }

    fn leads_to_listed(&self) -> bool {
        let mut paths = self.listed.iter().filter_map(|column| column.field.as_deref());
        paths
            .any(|path| path.strip_prefix(self.path.as_str()).is_some_and(|it| it.starts_with('.')))
    }

    fn why_no_column(&self, key: &str, node: NodeId, siblings: &Slots, depth: usize) -> RestReason {
        let is_alike = |name: &str| {
            name.eq_ignore_ascii_case(key)
                || (!key.is_ascii() && name.to_lowercase() == key.to_lowercase())
        };
        let limits = &self.inferred.limits;
        let inferred_names = self.inferred.kinds.iter().map(|(name, _)| name);
        let mut column_names = limits.taken_names.iter().chain(inferred_names);
        let is_taken = (depth == 0 && column_names.any(|name| is_alike(name)))
            || limits.taken_paths.iter().any(|paths| paths.contains(&self.path.to_lowercase()));
        if limits.leaves_max == 0 && !is_taken && !self.listed.is_empty() {
            // Only listed columns exist, so the key is a list that one of their paths goes into.
            RestReason::WrongType
        } else if !is_usable_name(key) {
            RestReason::BadName
        } else if looks_like_data(key) {
            RestReason::DataKeys
        } else if is_taken || siblings.all.iter().any(|slot| is_alike(&slot.key)) {
            RestReason::NameClash
        } else if !has_typed_value(self.json, node, depth) {
            RestReason::NoType
        } else if self.is_full {
            RestReason::MaxColumns
        } else {
            RestReason::DataKeys
        }
    }
}

fn origin_of(json: Document<'_, '_>, node: NodeId) -> Origin {
    if json.is_string(node) { Origin::JsonString } else { Origin::JsonBare }
}

fn why_beside_listed(column: &TypedColumn, json: Document<'_, '_>, node: NodeId) -> RestReason {
    let numerals = if json.is_string(node) { Numerals::Configured } else { Numerals::Json };
    let read = json.text(node).and_then(|text| column.read(&text, numerals, Context::default()));
    match read {
        Ok(Value::Double(_)) => RestReason::MoreExact,
        _ => RestReason::WrongType,
    }
}

fn why_beside_column(slot: &Slot, json: Document<'_, '_>, node: NodeId) -> RestReason {
    let (SlotType::Scalar(scalar), Ok(text)) = (&slot.kind, json.text(node)) else {
        return RestReason::WrongType;
    };
    match scalar.read(&text, origin_of(json, node)) {
        None => RestReason::WrongType,
        Some(fit) if fit.is_whole => RestReason::RepeatedKey,
        Some(_) => RestReason::MoreExact,
    }
}

/// Returns whether some type holds this value, or a value within it.
fn has_typed_value(json: Document<'_, '_>, node: NodeId, depth: usize) -> bool {
    if json.is_object(node) || json.is_array(node) {
        return depth < DEPTH_MAX
            && json.children(node).any(|child| has_typed_value(json, child, depth + 1));
    }
    let fits = |scalar: &Scalar| scalar.read(json.json(node), Origin::JsonBare).is_some();
    json.is_string(node) || (!json.is_null(node) && Scalar::ALL.iter().any(fits))
}
