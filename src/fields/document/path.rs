//! Compiles paths, and follows them through a document.
//!
//! `a.b` is the field `b` of the object `a`, `a[0]` is the first item of the array `a`, and `a[-1]`
//! is its last. Keys may themselves contain dots and brackets, so any run of steps also matches a
//! key that is spelled so: `x.y.z` finds the 2 in `{"x.y":{"z":2}}`.
//!
//! When an object repeats a key, the last value hides the earlier ones and everything within them.
//! When a path still leads to several values, the last in the line counts.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::index::NodeId;
use super::key_map::KeyMap;
use super::read::{Document, Member};
use super::text::{lowercase, push_quoted};
use crate::options::from_string;

/// One compiled path.
#[derive(Clone)]
pub struct FieldPath {
    text: String,
    compiled: PathSet,
    /// The path up to the last dot, from which a missing field is created.
    pub(super) parent: Option<Arc<FieldPath>>,
    /// Whether the path has no dot and no bracket, so that it can only be a key of the line itself.
    is_one_key: bool,
}

/// Paths that are compiled together, so that one walk over a line finds them all.
#[derive(Clone, Debug)]
pub struct PathSet {
    /// One branch for the root, and then one for each distinct start of a path.
    branches: Vec<Branch>,
    /// For each branch, the index of the path that ends there, if there is just one and no other
    /// leads on.
    only_paths: Vec<Option<usize>>,
    /// Whether keys are put in lower case before they are compared with the paths.
    ignores_case: bool,
}

/// A point that the walk can reach, and the steps that lead on from there.
#[derive(Clone, Debug, Default)]
struct Branch {
    /// The indexes of the paths that end here.
    ends: Vec<usize>,
    /// The branch of each key that leads on.
    keys: KeyMap,
    /// The array positions that lead on, each with its branch.
    items: Vec<(isize, usize)>,
}

/// Whether a walk visits the values that a repeated key hides.
#[derive(Clone, Copy, PartialEq)]
enum Hidden {
    Skip,
    Visit,
}

impl FieldPath {
    pub fn new(text: &str) -> Self {
        let parent = text.rsplit_once('.').map(|(parent, _)| Arc::new(Self::new(parent)));
        let is_one_key = !text.contains(['.', '[']);
        Self { text: text.to_owned(), compiled: PathSet::new([text]), parent, is_one_key }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl FromStr for FieldPath {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.trim().is_empty() {
            return Err("a field's name cannot be empty");
        }
        Ok(Self::new(text))
    }
}
from_string!(FieldPath);

impl PartialEq for FieldPath {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

/// Shows the path in quotes, as messages for users do.
impl fmt::Debug for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl PathSet {
    pub fn new<'p>(paths: impl IntoIterator<Item = &'p str>) -> Self {
        let mut branches = vec![Branch::default()];
        let mut by_prefix = HashMap::new();
        for (index, path) in paths.into_iter().enumerate() {
            // These are the branches passed so far from which a key can start, and where it would.
            let mut key_starts = vec![(0, 0)];
            let mut previous = 0;
            let mut step_start = 0;
            for end in path.match_indices(['.', '[']).map(|(at, _)| at).chain([path.len()]) {
                let branch = *by_prefix.entry(&path[..end]).or_insert(branches.len());
                if branch == branches.len() {
                    branches.push(Branch::default());
                    for &(from, start) in &key_starts {
                        branches[from].keys.insert(&path.as_bytes()[start..end], branch);
                    }
                    if let Some(position) = array_position(&path[step_start..end]) {
                        branches[previous].items.push((position, branch));
                        // A path that starts with a position also goes into a line that is an array.
                        if step_start == 0 {
                            branches[0].items.push((position, branch));
                        }
                    }
                }
                if path[end..].starts_with('.') {
                    key_starts.push((branch, end + 1));
                }
                previous = branch;
                step_start = end;
            }
            branches[previous].ends.push(index);
        }
        let only_paths = branches.iter().map(|branch| match branch.ends[..] {
            [path] if !branch.leads_on() => Some(path),
            _ => None,
        });
        Self { only_paths: only_paths.collect(), branches, ignores_case: false }
    }

    /// Compiles paths that match keys in any letter case.
    pub fn ignoring_case<'p>(paths: impl IntoIterator<Item = &'p str>) -> Self {
        let lower: Vec<_> = paths.into_iter().map(str::to_lowercase).collect();
        Self { ignores_case: true, ..Self::new(lower.iter().map(String::as_str)) }
    }

    /// Returns an object of the line's fields that no path names, with its keys in order, or
    /// `None` if there are no such fields. An array that a path goes into is kept whole. The
    /// fields at the nodes in `taken` are left out too.
    pub fn rest(&self, json: Document<'_, '_>, taken: &[Option<NodeId>]) -> Option<Vec<u8>> {
        let mut rest = Vec::with_capacity(json.text.len());
        self.put_rest(&self.branches[0], json, 0, taken, &mut rest)?;
        if rest.is_empty() { None } else { Some(rest) }
    }

    /// Appends what no path names of an object, if anything. Returns `None`, having appended
    /// nothing, if the node is not an object.
    fn put_rest(
        &self,
        branch: &Branch,
        json: Document<'_, '_>,
        object: NodeId,
        taken: &[Option<NodeId>],
        out: &mut Vec<u8>,
    ) -> Option<()> {
        if !json.is_object(object) {
            return None;
        }
        let mut unnamed = Vec::new();
        for node in json.children(object) {
            let next = branch.keys.get_member(json, node).map(|next| &self.branches[next]);
            if next.is_none_or(|next| next.ends.is_empty()) {
                let parent = next.filter(|next| !next.keys.is_empty());
                unnamed.push((Member { key: json.key(node), node }, parent));
            }
        }
        unnamed.sort_unstable_by(|(a, _), (b, _)| a.order(b));
        unnamed.dedup_by(|(a, _), (b, _)| a.key == b.key);
        let object_start = out.len();
        for (member, parent) in unnamed {
            if taken.contains(&Some(member.node)) || (parent.is_some() && json.is_null(member.node))
            {
                continue;
            }
            let member_start = out.len();
            out.push(if member_start == object_start { b'{' } else { b',' });
            push_quoted(out, &member.key);
            out.push(b':');
            let value_start = out.len();
            let pruned = parent.and_then(|next| self.put_rest(next, json, member.node, taken, out));
            if pruned.is_none() {
                out.extend_from_slice(json.json(member.node));
            } else if out.len() == value_start {
                out.truncate(member_start);
            }
        }
        if out.len() > object_start {
            out.push(b'}');
        }
        Some(())
    }
}

impl Branch {
    fn leads_on(&self) -> bool {
        !self.keys.is_empty() || !self.items.is_empty()
    }
}

/// One walk over a line, which calls `found` with the index of a path and a node, in the order of
/// the line.
struct Walk<'a, F> {
    paths: &'a PathSet,
    json: Document<'a, 'a>,
    hidden: Hidden,
    found: F,
    /// Whether a key on the way may be repeated. If none is, the line has no hidden values to skip.
    may_repeat: bool,
}

impl<'a, F: FnMut(usize, NodeId)> Walk<'a, F> {
    /// Walks the whole line, and returns whether a key on the way may be repeated.
    #[inline(always)]
    fn run(paths: &'a PathSet, json: Document<'a, 'a>, hidden: Hidden, found: F) -> bool {
        let mut walk = Self { paths, json, hidden, found, may_repeat: false };
        walk.follow(&paths.branches[0], 0);
        walk.may_repeat
    }

    /// Follows the steps that lead on from a branch, which the walk has reached at `parent`.
    #[inline(never)]
    fn follow(&mut self, branch: &Branch, parent: NodeId) {
        let Self { paths, json, .. } = *self;
        // This has a bit for each branch that has been entered. Branches that are 64 apart share one.
        let mut entered = 0;
        if !json.is_object(parent) {
            for &(position, next) in &branch.items {
                if let Some(item) = json.item(parent, position) {
                    self.enter(next, parent, item, &mut entered);
                }
            }
        } else if paths.ignores_case {
            for child in json.children(parent) {
                if let Some(next) = branch.keys.get(&lowercase(&json.key(child))) {
                    self.enter(next, parent, child, &mut entered);
                }
            }
        } else {
            for child in json.children(parent) {
                let Some(next) = branch.keys.get_member(json, child) else { continue };
                match paths.only_paths[next] {
                    Some(path) => (self.found)(path, child),
                    None => self.enter(next, parent, child, &mut entered),
                }
            }
        }
    }

    /// Reports the paths that end at a child's branch, and follows those that lead on.
    #[inline(never)]
    fn enter(&mut self, index: usize, parent: NodeId, child: NodeId, entered: &mut u64) {
        let branch = &self.paths.branches[index];
        branch.ends.iter().for_each(|path| (self.found)(*path, child));
        if branch.leads_on()
            && (self.hidden == Hidden::Visit || !self.json.is_hidden(parent, child))
        {
            let bit = 1 << (index % 64);
            self.may_repeat |= *entered & bit != 0;
            *entered |= bit;
            self.follow(branch, child);
        }
    }
}

/// Reads a step such as `[0]` or `[-1]`.
fn array_position(step: &str) -> Option<isize> {
    step.strip_prefix('[')?.strip_suffix(']')?.parse().ok()
}

impl Document<'_, '_> {
    /// Returns the node of the value at `path`, which may be a null.
    #[inline]
    pub fn find(self, path: &FieldPath) -> Option<NodeId> {
        if path.is_one_key {
            return self.member(0, path.text.as_bytes());
        }
        let mut found = [None];
        self.find_each(&path.compiled, &mut found);
        found[0]
    }

    /// Sets each element of `found` to the node of the path with the same index.
    #[inline(always)]
    pub fn find_each(self, paths: &PathSet, found: &mut [Option<NodeId>]) {
        // Keys seldom repeat, so the first walk spends no time on looking for hidden values.
        for hidden in [Hidden::Visit, Hidden::Skip] {
            found.fill(None);
            let found = &mut *found;
            if !Walk::run(paths, self, hidden, move |path, node| found[path] = Some(node)) {
                break;
            }
        }
    }

    /// Visits every value at `path`, including those that a repeated key hides, because a step that
    /// removes a field must leave no copy of it in the line. Returns what `find` would.
    #[inline]
    pub fn find_all(self, path: &FieldPath, found: &mut impl FnMut(NodeId)) -> Option<NodeId> {
        let mut last = None;
        let may_repeat = Walk::run(&path.compiled, self, Hidden::Visit, |_, node| {
            last = Some(node);
            found(node);
        });
        if may_repeat { self.find(path) } else { last }
    }
}
