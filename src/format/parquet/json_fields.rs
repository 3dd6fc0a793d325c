//! Finds the values that the columns take from a line of JSON.

use crate::fields::document::{Document, NodeId, PathSet};
use crate::format::columns::column::TypedColumn;
use crate::format::columns::kind::Kind;
use crate::format::columns::nested::LetterCase;

#[derive(Debug)]
pub struct JsonFields {
    paths: PathSet,
    /// The same paths in any letter case, if some column's name ignores case.
    any_case: Option<PathSet>,
    /// The column that each path fills.
    pub columns: Vec<usize>,
    /// The paths that a `rest` column leaves out. A struct names only its members.
    named: PathSet,
}

/// What `JsonFields::find` has found in one line. The buffers are reused for the next line.
#[derive(Default)]
pub struct Found {
    /// The node of each path.
    pub nodes: Vec<Option<NodeId>>,
    /// For each path, the node that it has found under a key in another letter case, which a `rest`
    /// column must then leave out.
    in_other_case: Vec<Option<NodeId>>,
}

fn ignores_case(column: &TypedColumn) -> bool {
    column.letter_case == LetterCase::Ignored && column.is_field_implied
}

fn add_named(path: &str, kind: &Kind, named: &mut Vec<String>) {
    let Kind::Struct(members) = kind else { return named.push(path.to_owned()) };
    for (name, member) in members {
        add_named(&format!("{path}.{name}"), member, named);
    }
}

impl JsonFields {
    pub fn new(all: &[TypedColumn]) -> Self {
        let mut columns = Vec::new();
        let mut named = Vec::new();
        for (index, column) in all.iter().enumerate() {
            if let Some(path) = &column.field {
                columns.push(index);
                add_named(path, &column.kind, &mut named);
            }
        }
        let paths = || all.iter().filter_map(|column| column.field.as_deref());
        Self {
            paths: PathSet::new(paths()),
            any_case: all.iter().any(ignores_case).then(|| PathSet::ignoring_case(paths())),
            columns,
            named: PathSet::new(named.iter().map(String::as_str)),
        }
    }

    #[inline(always)]
    pub fn find(&self, all: &[TypedColumn], json: Document<'_, '_>, found: &mut Found) {
        let Found { nodes, in_other_case } = found;
        nodes.resize(self.columns.len(), None);
        if nodes.is_empty() {
            return;
        }
        json.find_each(&self.paths, nodes);
        in_other_case.clear();
        let Some(any_case) = &self.any_case else { return };
        if !nodes.contains(&None) {
            return;
        }
        in_other_case.resize(nodes.len(), None);
        json.find_each(any_case, in_other_case);
        for (path, other) in in_other_case.iter_mut().enumerate() {
            let column = &all[self.columns[path]];
            let is_wanted = other.is_some() && nodes[path].is_none() && ignores_case(column);
            if is_wanted && !nodes.contains(other) {
                nodes[path] = *other;
            }
            // `rest` keeps such a struct, since the struct may not take all of the members.
            if !is_wanted || matches!(column.kind, Kind::Struct(_)) {
                *other = None;
            }
        }
    }

    /// Returns an object of the fields that no column names, or `None` if there are none.
    pub fn rest(&self, json: Document<'_, '_>, found: &Found) -> Option<Vec<u8>> {
        self.named.rest(json, &found.in_other_case)
    }
}
