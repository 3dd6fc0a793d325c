//! Names and counts the keys of JSON whose values reach no column.
//!
//! Lines with the same outline have the same keys at the same nodes. So only the first such line is
//! searched, and each later line costs one look at each of the nodes that were found.

use foldhash::HashMap;

use crate::fields::document::{Document, NodeId, OutlineId};
use crate::format::columns::column::TypedColumn;
use crate::format::columns::kind::Kind;
use crate::format::columns::nested::{LetterCase, find_member};
use crate::telemetry::{DROPPED_KEYS_MAX, OTHER_KEYS};

/// A longer path counts among the other keys.
const PATH_BYTES_MAX: usize = 200;
/// The most digits in a key that is taken for a name, as `sha256` is.
const NAME_DIGITS_MAX: usize = 3;

#[derive(Default)]
pub struct DroppedKeys {
    counts: Counts,
    /// For each slot of the index's outlines, the outline that was last searched and its dropped
    /// values.
    by_outline: Vec<(Option<OutlineId>, Vec<Dropped>)>,
    /// What was found in the latest line that had no outline.
    unoutlined: Vec<Dropped>,
    /// The buffers of a search.
    taken: Vec<(NodeId, usize)>,
    path: Vec<u8>,
}

/// A value that reaches no column.
struct Dropped {
    node: NodeId,
    /// The index of the value's path in `Counts::paths`.
    path: usize,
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
    /// Each node that a column takes, with the column's index, in the order of the line.
    taken: &'a [(NodeId, usize)],
    /// The path of the current node, with `[]` for any item and `*` for a key that is data.
    path: &'a mut Vec<u8>,
    counts: &'a mut Counts,
    dropped: &'a mut Vec<Dropped>,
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
        let outline = json.outline_id();
        let mut is_known = false;
        let mut dropped = &mut self.unoutlined;
        if let Some(OutlineId { slot, .. }) = outline {
            if self.by_outline.len() <= slot {
                self.by_outline.resize_with(slot + 1, Default::default);
            }
            is_known = std::mem::replace(&mut self.by_outline[slot].0, outline) == outline;
            dropped = &mut self.by_outline[slot].1;
        }
        if !is_known {
            dropped.clear();
            self.taken.clear();
            self.taken.extend(taken);
            self.taken.sort_unstable();
            let mut search = Search {
                json,
                columns,
                taken: &self.taken,
                path: &mut self.path,
                counts: &mut self.counts,
                dropped,
                is_in_rest: columns.iter().any(|column| column.is_rest),
            };
            search.visit_children(0, |_| None);
        }
        for Dropped { node, path } in dropped {
            self.counts.paths[*path].1 += u64::from(!json.is_null(*node));
        }
    }

    /// Returns the nodes of one line whose values reach no column. `taken` is as for `count`.
    pub fn nodes(
        json: Document<'_, '_>,
        columns: &[TypedColumn],
        taken: impl Iterator<Item = (NodeId, usize)>,
    ) -> Vec<NodeId> {
        let mut keys = Self::default();
        keys.count(json, columns, taken);
        let outlined = keys.by_outline.iter().flat_map(|(_, dropped)| dropped);
        outlined.chain(&keys.unoutlined).map(|dropped| dropped.node).collect()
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

/// The type that takes a value within a nested column, and how that column matches names.
type Taker<'a> = (&'a Kind, LetterCase);

impl<'a> Search<'a> {
    /// Searches a value. `within` is set if the value is part of one that a column takes.
    fn visit(&mut self, node: NodeId, within: Option<Taker<'a>>) {
        let json = self.json;
        let later = &self.taken[self.taken.partition_point(|(taken, _)| *taken < node)..];
        let own = later.iter().take_while(|(taken, _)| *taken == node);
        let own = own.map(|(_, index)| &self.columns[*index]);
        let mut taker = None;
        for (kind, case) in own.map(|column| (&column.kind, column.letter_case)).chain(within) {
            // Only a struct leaves anything out.
            if kind.find(|kind| matches!(kind, Kind::Struct(_))).is_none() {
                return;
            }
            taker = Some((kind, case));
        }
        match taker {
            Some((Kind::Struct(members), case)) => {
                let entries = json.members(node).unwrap_or_default();
                let find = |name| find_member(name, members, &entries, case);
                let found: Vec<_> = members.iter().map(|(name, _)| find(name)).collect();
                self.visit_children(node, |child| {
                    let member = found.iter().position(|found| *found == Some(child))?;
                    Some((&members[member].1, case))
                });
            }
            Some((collection @ (Kind::List(inner) | Kind::Map(inner)), case)) => {
                let was_in_rest = std::mem::replace(&mut self.is_in_rest, false);
                let path_len = self.path.len();
                self.path.extend(if matches!(collection, Kind::List(_)) { b"[]" } else { b".*" });
                json.children(node).for_each(|child| self.visit(child, Some((inner, case))));
                self.path.truncate(path_len);
                self.is_in_rest = was_in_rest;
            }
            _ if self.leads_to_column(node, later) => self.visit_children(node, |_| None),
            _ if self.is_in_rest => {}
            _ => self.dropped.push(Dropped { node, path: self.counts.index_of(self.path) }),
        }
    }

    /// Returns whether a column's path goes on into this value, so that its parts need names.
    fn leads_to_column(&self, node: NodeId, later: &[(NodeId, usize)]) -> bool {
        let json = self.json;
        let goes_on = |column: &TypedColumn| {
            let field = column.field.as_deref().unwrap_or_default().as_bytes();
            matches!(field.strip_prefix(&self.path[..]), Some([b'.' | b'[', ..]))
        };
        (json.is_object(node) || json.is_array(node))
            && (later.first().is_some_and(|(taken, _)| *taken < json.after(node))
                || self.columns.iter().any(goes_on))
    }

    fn visit_children(&mut self, parent: NodeId, taker: impl Fn(NodeId) -> Option<Taker<'a>>) {
        let path_len = self.path.len();
        for child in self.json.children(parent) {
            if self.json.is_array(parent) {
                self.path.extend(b"[]");
            } else {
                self.path.extend((parent > 0).then_some(b'.'));
                let key = self.json.key(child);
                self.path.extend_from_slice(if is_data(&key) { b"*" } else { &key });
            }
            self.visit(child, taker(child));
            self.path.truncate(path_len);
        }
    }
}
