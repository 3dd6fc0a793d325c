//! Names and counts the keys of JSON whose values reach no column.
//!
//! The paths that have been seen form a tree, so a known key costs one lookup and is not spelled
//! out again.

use foldhash::HashMap;

use crate::fields::document::{Document, KeyMap, NodeId};
use crate::format::columns::column::TypedColumn;
use crate::format::columns::kind::Kind;
use crate::format::columns::nested::{LetterCase, find_members};
use crate::telemetry::{DROPPED_KEYS_MAX, OTHER_KEYS};

/// A longer path counts among the other keys.
const PATH_BYTES_MAX: usize = 200;
/// The tree is forgotten between two lines once it has this many paths.
const PATHS_MAX: usize = 4096;
/// The most digits in a key that is taken for a name, as `sha256` is.
const NAME_DIGITS_MAX: usize = 3;
/// The index of the line's own path, which is empty.
const ROOT: usize = 0;

/// A `DroppedKeys` must serve only one list of columns.
#[derive(Default)]
pub struct DroppedKeys {
    counts: Counts,
    paths: Vec<Path>,
    /// What takes each node of the latest line.
    takers: Vec<Taken>,
    /// The nodes of the latest line whose values reach no column.
    dropped: Vec<NodeId>,
    has_rest_column: bool,
    /// For each column, whether its type has a struct. Only a struct leaves anything out.
    has_struct: Vec<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum Taken {
    No,
    Whole,
    /// The column with this index takes the value, but may leave out some of its members.
    InPart(u32),
}

#[derive(Default)]
struct Path {
    /// The path, with `[]` for any item and `*` for a key that is data.
    text: Vec<u8>,
    /// The paths of the members, and of the items.
    members: KeyMap,
    items: Option<usize>,
    /// Whether some column's path goes on from this one.
    leads_on: bool,
    /// The index in `Counts::paths`, once a value has been dropped here.
    count: Option<usize>,
}

#[derive(Default)]
struct Counts {
    /// Each path with the number of its values since the last `take`.
    paths: Vec<(String, u64)>,
    indexes: HashMap<Vec<u8>, usize>,
}

/// One walk over a line.
struct Search<'a> {
    json: Document<'a, 'a>,
    columns: &'a [TypedColumn],
    keys: &'a mut DroppedKeys,
    /// Whether a `rest` column keeps the current node if no other column does.
    is_in_rest: bool,
}

impl DroppedKeys {
    /// Counts the dropped values of an accepted line. `taken` has the node and the index of each
    /// column that found a value. A null loses nothing, and is not counted.
    #[inline]
    pub fn count(
        &mut self,
        json: Document<'_, '_>,
        columns: &[TypedColumn],
        taken: impl Iterator<Item = (NodeId, usize)>,
    ) {
        if !(1..PATHS_MAX).contains(&self.paths.len()) {
            self.paths = vec![Path::default()];
            self.has_rest_column = columns.iter().any(|column| column.is_rest);
            self.has_struct = columns.iter().map(|column| has_struct(&column.kind)).collect();
        }
        self.dropped.clear();
        self.takers.clear();
        self.takers.resize(json.node_count(), Taken::No);
        for (node, column) in taken {
            let is_whole = !self.has_struct[column] || self.takers[node] == Taken::Whole;
            self.takers[node] = if is_whole { Taken::Whole } else { Taken::InPart(column as u32) };
        }
        let is_in_rest = self.has_rest_column;
        Search { json, columns, keys: self, is_in_rest }.visit_children(0, ROOT, |_| None);
    }

    /// Returns the nodes of one line whose values reach no column. `taken` is as for `count`.
    pub fn nodes(
        json: Document<'_, '_>,
        columns: &[TypedColumn],
        taken: impl Iterator<Item = (NodeId, usize)>,
    ) -> Vec<NodeId> {
        let mut keys = Self::default();
        keys.count(json, columns, taken);
        keys.dropped
    }

    /// Returns each path that has lost values since the last call, with their number.
    pub fn take(&mut self) -> impl Iterator<Item = (&str, u64)> {
        let counted = self.counts.paths.iter_mut().filter(|(_, count)| *count > 0);
        counted.map(|(path, count)| (path.as_str(), std::mem::take(count)))
    }
}

impl Counts {
    fn index_of(&mut self, path: &[u8]) -> usize {
        if let Some(index) = self.indexes.get(path) {
            return *index;
        }
        let has_room = self.paths.len() < DROPPED_KEYS_MAX && path.len() <= PATH_BYTES_MAX;
        if !has_room && path != OTHER_KEYS.as_bytes() {
            return self.index_of(OTHER_KEYS.as_bytes());
        }
        self.indexes.insert(path.to_vec(), self.paths.len());
        self.paths.push((String::from_utf8_lossy(path).into_owned(), 0));
        self.paths.len() - 1
    }
}

/// Returns whether a key looks like a value, such as an address or an id, and not like a name.
/// The log and the status must not show what the columns leave out.
fn is_data(key: &[u8]) -> bool {
    let digits = key.iter().filter(|byte| byte.is_ascii_digit()).count();
    let is_in_name = |byte: &u8| !byte.is_ascii_punctuation() || b"_-.$#()%".contains(byte);
    digits > NAME_DIGITS_MAX
        || key.first().is_some_and(u8::is_ascii_digit)
        || !key.strip_prefix(b"@").unwrap_or(key).iter().all(is_in_name)
}

fn has_struct(kind: &Kind) -> bool {
    kind.find(|kind| matches!(kind, Kind::Struct(_))).is_some()
}

/// The type that takes a value within a nested column, and how that column matches names.
type Taker<'a> = (&'a Kind, LetterCase);

impl<'a> Search<'a> {
    #[inline(always)]
    fn visit_children(
        &mut self,
        parent: NodeId,
        path: usize,
        taker: impl Fn(NodeId) -> Option<Taker<'a>>,
    ) {
        let json = self.json;
        for child in json.children(parent) {
            if self.keys.takers[child] == Taken::Whole {
                continue;
            }
            let child_path = if json.is_array(parent) {
                self.path_of_items(path)
            } else {
                let known = self.keys.paths[path].members.get_member(json, child);
                known.unwrap_or_else(|| self.path_of_member(path, &json.key(child)))
            };
            let within = taker(child);
            let is_scalar = !json.is_object(child) && !json.is_array(child);
            if is_scalar && within.is_none() && self.keys.takers[child] == Taken::No {
                self.leave_out(child, child_path);
            } else {
                self.visit(child, child_path, within);
            }
        }
    }

    /// Searches a value. `within` is set if the value is part of one that a column takes.
    fn visit(&mut self, node: NodeId, path: usize, within: Option<Taker<'a>>) {
        let json = self.json;
        let own = match self.keys.takers[node] {
            Taken::No => None,
            Taken::Whole => return,
            Taken::InPart(index) => Some(&self.columns[index as usize]),
        };
        match within.or(own.map(|column| (&column.kind, column.letter_case))) {
            Some((kind, _)) if !has_struct(kind) => {}
            Some((Kind::Struct(members), case)) => {
                let found = find_members(members, case, json, node).unwrap_or_default();
                self.visit_children(node, path, |child| {
                    let member = found.iter().position(|found| *found == Some(child))?;
                    Some((&members[member].1, case))
                });
            }
            Some((collection @ (Kind::List(inner) | Kind::Map(inner)), case)) => {
                let was_in_rest = std::mem::replace(&mut self.is_in_rest, false);
                let path = match collection {
                    Kind::List(_) => self.path_of_items(path),
                    _ => self.path_of_member(path, b"*"),
                };
                json.children(node).for_each(|child| self.visit(child, path, Some((inner, case))));
                self.is_in_rest = was_in_rest;
            }
            _ if self.leads_to_column(node, path) => self.visit_children(node, path, |_| None),
            _ => self.leave_out(node, path),
        }
    }

    /// Notes a value that no column names.
    #[inline(always)]
    fn leave_out(&mut self, node: NodeId, path: usize) {
        if self.is_in_rest {
            return;
        }
        let DroppedKeys { counts, paths, dropped, .. } = self.keys;
        let Path { text, count, .. } = &mut paths[path];
        let index = *count.get_or_insert_with(|| counts.index_of(text));
        counts.paths[index].1 += u64::from(!self.json.is_null(node));
        dropped.push(node);
    }

    /// Returns whether a column's path goes on into this value, so that its parts need names.
    #[inline(always)]
    fn leads_to_column(&self, node: NodeId, path: usize) -> bool {
        let json = self.json;
        let within = &self.keys.takers[node + 1..json.after(node)];
        (self.keys.paths[path].leads_on && (json.is_object(node) || json.is_array(node)))
            || within.iter().any(|taken| *taken != Taken::No)
    }

    fn path_of_items(&mut self, parent: usize) -> usize {
        let path = self.keys.paths[parent].items.unwrap_or_else(|| self.add_path(parent, b"[]"));
        *self.keys.paths[parent].items.insert(path)
    }

    fn path_of_member(&mut self, parent: usize, key: &[u8]) -> usize {
        // The rest of a key that is too long to be named makes no difference.
        let key = if is_data(key) { b"*" } else { &key[..key.len().min(PATH_BYTES_MAX + 1)] };
        if let Some(known) = self.keys.paths[parent].members.get(key) {
            return known;
        }
        let dot: &[u8] = if parent == ROOT { b"" } else { b"." };
        let path = self.add_path(parent, &[dot, key].concat());
        self.keys.paths[parent].members.insert(key, path);
        path
    }

    #[cold]
    fn add_path(&mut self, parent: usize, step: &[u8]) -> usize {
        let text = [&self.keys.paths[parent].text[..], step].concat();
        let leads_on = self.columns.iter().any(|column| {
            let field = column.field.as_deref().unwrap_or_default().as_bytes();
            matches!(field.strip_prefix(&text[..]), Some([b'.' | b'[', ..]))
        });
        self.keys.paths.push(Path { text, leads_on, ..Path::default() });
        self.keys.paths.len() - 1
    }
}
