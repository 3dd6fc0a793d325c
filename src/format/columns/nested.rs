//! Takes a JSON value apart into the cells of a list, a map or a struct.
//!
//! Parquet stores each leaf of such a type as a column of its own, and gives each cell two levels
//! from which a reader rebuilds the whole value.

use super::domain::Domain;
use super::kind::{Cell, Kind, Level, Value};
use crate::fields::document::{Document, Index, Member, NodeId, lowercase};
use crate::fields::{Context, Rejection, utf8};
use crate::format::layout::FieldRules;

/// The most nulls that one value may have. Each absent member of each struct is a cell in memory, so
/// a short line such as `[{},{},…]` could otherwise take a thousand times its size.
const NULLS_MAX: usize = 500_000;

/// How the keys of a line are matched with the names of a column and its members.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LetterCase {
    Exact,
    /// A key in another letter case counts, unless some key is spelled exactly like the name.
    Ignored,
}

/// Collects the cells of one value. Parquet calls this shredding.
struct Shredder<'a, 'i, 'c> {
    json: Document<'a, 'i>,
    cells: Vec<Cell<'a>>,
    nulls: usize,
    letter_case: LetterCase,
    context: Context<'c>,
}

/// Where a value stands within its column.
#[derive(Clone, Copy, Default)]
pub struct Position {
    /// The first leaf of the value's type.
    leaf: usize,
    pub level: Level,
    /// The number of lists and maps around the value.
    depth: i16,
}

/// Reads a value of a line that has been indexed.
pub fn from_node<'a>(
    kind: &Kind,
    letter_case: LetterCase,
    json: Document<'a, '_>,
    node: NodeId,
    context: Context<'_>,
) -> Result<Value<'a>, Rejection> {
    let cells = Vec::with_capacity(json.after(node) - node);
    let mut shredder = Shredder { json, cells, nulls: 0, letter_case, context };
    shredder.shred(kind, node, Position::default())?;
    Ok(Value::Nested(shredder.cells))
}

/// Reads JSON that is held as text, for example in a header or in a column of CSV.
pub fn from_text<'a>(
    kind: &Kind,
    letter_case: LetterCase,
    text: &'a [u8],
    context: Context<'_>,
) -> Result<Value<'a>, Rejection> {
    let text = utf8(text)?.trim_ascii();
    if text.is_empty() || text.eq_ignore_ascii_case("null") {
        return Ok(Value::Null);
    }
    let index = Index::of_text(text).ok_or_else(|| wrong_shape(kind, text.as_bytes()))?;
    from_node(kind, letter_case, Document::new(text.as_bytes(), &index), 0, context)
}

/// Returns a mask for each leaf, with a bit for each definition level at which a null would stand
/// for a value that the table requires. `above` is the mask of the enclosing types.
pub fn forbidden_nulls(kind: &Kind, rules: &FieldRules, level: u32, above: u64) -> Vec<u64> {
    let own = above | u64::from(rules.is_required) << level;
    match (kind, &rules.within[..]) {
        (Kind::List(element), [rules]) => forbidden_nulls(element, rules, level + 2, own),
        (Kind::Map(value), [_, rules]) => {
            [vec![own], forbidden_nulls(value, rules, level + 2, own)].concat()
        }
        (Kind::Struct(members), all) => (members.iter().zip(all))
            .flat_map(|((_, kind), rules)| forbidden_nulls(kind, rules, level + 1, own))
            .collect(),
        _ => vec![own],
    }
}

/// Returns the domain of each leaf of the field that has these rules.
pub fn leaf_domains(rules: &FieldRules) -> Vec<Option<Domain>> {
    if rules.within.is_empty() {
        return vec![rules.domain.clone()];
    }
    rules.within.iter().flat_map(leaf_domains).collect()
}

/// Returns the node that each member of a struct takes from an object, which is the last under its
/// name. Returns `None` if the node is not an object.
#[inline]
pub fn find_members(
    members: &[(String, Kind)],
    letter_case: LetterCase,
    json: Document<'_, '_>,
    object: NodeId,
) -> Option<Vec<Option<NodeId>>> {
    if !json.is_object(object) {
        return None;
    }
    let mut found = vec![None; members.len()];
    for child in json.children(object) {
        let key = json.key(child);
        if let Some(index) = members.iter().position(|(name, _)| name.as_bytes() == &*key) {
            found[index] = Some(child);
        } else if letter_case == LetterCase::Ignored {
            for ((name, _), found) in members.iter().zip(&mut found) {
                let name = name.as_bytes();
                let is_alike = key.eq_ignore_ascii_case(name)
                    || (!name.is_ascii() && lowercase(&key) == lowercase(name));
                if is_alike && found.is_none_or(|earlier| *json.key(earlier) != *name) {
                    *found = Some(child);
                }
            }
        }
    }
    Some(found)
}

#[cold]
fn wrong_shape(kind: &Kind, json: &[u8]) -> Rejection {
    match kind {
        Kind::List(_) => Rejection::of_value("bad_array", json, "is not a JSON array"),
        _ => Rejection::of_value("bad_object", json, "is not a JSON object"),
    }
}

impl Position {
    /// Returns the position just inside a value that is not null.
    pub fn inside(self) -> Self {
        Self { level: Level { defined: self.level.defined + 1, ..self.level }, ..self }
    }

    /// Returns the position of an entry of the list or map that stands here.
    pub fn entry(self, index: usize) -> Self {
        let depth = self.depth + 1;
        let repeated = if index == 0 { self.level.repeated } else { depth };
        Self { leaf: self.leaf, level: Level { defined: self.level.defined + 2, repeated }, depth }
    }
}

impl Shredder<'_, '_, '_> {
    fn shred(&mut self, kind: &Kind, node: NodeId, at: Position) -> Result<(), Rejection> {
        let json = self.json;
        let misfit = || wrong_shape(kind, json.json(node));
        if self.nulls > NULLS_MAX {
            let detail = format!("the value has over {NULLS_MAX} nulls and absent members");
            return Err(Rejection::new("too_long", detail));
        }
        match kind {
            _ if json.is_null(node) => self.put_nulls(kind, at),
            Kind::List(_) if !json.is_array(node) => return Err(misfit()),
            Kind::List(element) => {
                if json.children(node).next().is_none() {
                    self.put_nulls(kind, at.inside());
                }
                for (index, item) in json.children(node).enumerate() {
                    self.shred(element, item, at.entry(index))
                        .map_err(|why| why.within(format_args!("item {}", index + 1)))?;
                }
            }
            Kind::Map(value) => {
                // Readers refuse a map that repeats a key, and `members` lists each key once.
                let entries = json.members(node).ok_or_else(misfit)?;
                if entries.is_empty() {
                    self.put_nulls(kind, at.inside());
                }
                for (index, Member { key, node }) in entries.into_iter().enumerate() {
                    let entry = at.entry(index);
                    self.shred(value, node, Position { leaf: entry.leaf + 1, ..entry })
                        .map_err(|why| why.within("an entry"))?;
                    // A key cannot be null, so its presence adds no definition level.
                    let level = Level { defined: entry.level.defined - 1, ..entry.level };
                    self.cells.push(Cell { leaf: entry.leaf, level, value: Value::Bytes(key) });
                }
            }
            Kind::Struct(members) => {
                let found = find_members(members, self.letter_case, json, node);
                let mut at = at.inside();
                for ((name, member), found) in members.iter().zip(found.ok_or_else(misfit)?) {
                    match found {
                        Some(found) => self
                            .shred(member, found, at)
                            .map_err(|why| why.within(format_args!("member {name:?}")))?,
                        None => self.put_nulls(member, at),
                    }
                    at.leaf += member.leaves();
                }
            }
            _ => {
                let text = json.text(node)?;
                let value = (kind.read(&text, self.context))
                    .map_err(|reason| kind.explain(reason, &text, self.context))?;
                self.cells.push(Cell { leaf: at.leaf, level: at.level, value });
            }
        }
        Ok(())
    }

    /// Tells each leaf of `kind` that there is nothing below this level.
    fn put_nulls(&mut self, kind: &Kind, Position { leaf, level, .. }: Position) {
        let leaves = leaf..leaf + kind.leaves();
        self.nulls += leaves.len();
        self.cells.extend(leaves.map(|leaf| Cell { leaf, level, value: Value::Null }));
    }
}
