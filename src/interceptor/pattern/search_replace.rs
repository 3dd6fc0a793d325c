//! `search_replace`: replaces every match in the body, a header or a field.

use std::ops::Range;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::replacement::{GROWTH_BYTES_MAX, Replacement, too_long};
use crate::fields::document::{Document, FieldPath, NodeId, push_quoted};
use crate::fields::pattern::{Pattern, Searcher};
use crate::fields::{Rejection, utf8};
use crate::interceptor::chain::editor::{Change, Edit, Editor, View};
use crate::interceptor::chain::effect::{Effect, Hiding, MASK_MISSED};
use crate::interceptor::chain::links::Links;
use crate::interceptor::select::subject::{Subject, SubjectOptions};
use crate::options::{KeySet, Options, Problem, Section};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchReplaceOptions {
    /// The pattern whose matches are replaced.
    regex: Pattern,
    /// The replacement, in Java's syntax: `$1` or `${name}` is a group, and `\` makes the next
    /// character literal.
    #[serde(default)]
    replacement: String,
}

#[derive(Clone)]
pub struct SearchReplace {
    subject: Subject,
    /// The other names under which an earlier parser gives the subject's field.
    renamed_fields: Vec<FieldPath>,
    regex: Pattern,
    replacement: Replacement,
    /// Whether to fail if a header or a field is there and stays as it is. This is true only for
    /// the copy of a rejected event.
    must_change: bool,
}

/// The changed values of a field, which a repeated key can put in a line several times. The buffers
/// are reused for the next line.
#[derive(Default)]
struct FieldChanges {
    /// The nodes of the values to search.
    nodes: Vec<NodeId>,
    /// Each changed node, with the span of its new value in `json`.
    changed: Vec<(NodeId, Range<usize>)>,
    json: Vec<u8>,
    text: Vec<u8>,
}

impl Options for SearchReplaceOptions {
    type Resolved = SearchReplace;

    const ALSO: &'static [KeySet] = &[KeySet::of::<SubjectOptions>()];

    fn resolve(self, section: &Section<'_>) -> Result<SearchReplace, Problem> {
        let replacement = Replacement::new(&self.replacement, &self.regex)
            .map_err(|error| section.problem("replacement", error))?;
        Ok(SearchReplace {
            subject: section.parse_some::<SubjectOptions>()?,
            renamed_fields: Vec::new(),
            regex: self.regex,
            replacement,
            must_change: false,
        })
    }
}

impl SearchReplace {
    fn check_change(&self, has_changed: bool) -> Result<(), Rejection> {
        if self.must_change && !has_changed {
            return Err(Rejection::new(MASK_MISSED, "`regex` has no match"));
        }
        Ok(())
    }

    /// Notes the new value of a node, and returns whether it differs from the old value.
    fn search_node(
        &self,
        searcher: &mut Searcher<'_>,
        json: Document<'_, '_>,
        node: NodeId,
        changes: &mut FieldChanges,
    ) -> Result<bool, Rejection> {
        let old = json.text(node)?;
        changes.text.clear();
        self.replacement.replace(searcher, &old, &mut changes.text)?;
        if *old == *changes.text {
            return Ok(false);
        }
        let start = changes.json.len();
        push_quoted(&mut changes.json, utf8(&changes.text)?.as_bytes());
        changes.changed.push((node, start..changes.json.len()));
        Ok(true)
    }

    fn replace_in_field(
        &self,
        searcher: &mut Searcher<'_>,
        path: &FieldPath,
        view: &mut View<'_>,
        edit: &mut Edit,
        changes: &mut FieldChanges,
    ) -> Result<(), Rejection> {
        let body = view.event.body;
        let json = view.json()?;
        changes.nodes.clear();
        changes.changed.clear();
        changes.json.clear();
        for path in std::iter::once(path).chain(&self.renamed_fields) {
            json.find_all(path, &mut |node| changes.nodes.push(node));
        }
        changes.nodes.retain(|node| !json.is_null(*node));
        while let Some(node) = changes.nodes.pop() {
            let mut has_changed = self.search_node(searcher, json, node, changes)?;
            // A parser gathers the values of a repeated key in an array, whose text an anchored
            // pattern does not match.
            if !has_changed && json.is_array(node) {
                for item in json.children(node).filter(|item| json.is_string(*item)) {
                    has_changed |= self.search_node(searcher, json, item, changes)?;
                }
            }
            self.check_change(has_changed)?;
            if changes.json.len() > body.len() + GROWTH_BYTES_MAX {
                return Err(too_long());
            }
        }
        match &mut changes.changed[..] {
            [] => {}
            [(node, _)] => drop(view.change_json(edit)?.replace(*node, &changes.json)?),
            // The line is written in one pass, so the cost stays linear however many values change.
            several => {
                several.sort_unstable_by_key(|(node, _)| *node);
                let out = edit.body();
                let mut copied = 0;
                for (node, new) in several {
                    let old = json.span(*node);
                    let Some(before) = body.get(copied..old.start) else { continue };
                    out.extend_from_slice(before);
                    out.extend_from_slice(&changes.json[new.clone()]);
                    copied = old.end;
                }
                out.extend_from_slice(&body[copied..]);
            }
        }
        Ok(())
    }
}

impl Editor for SearchReplace {
    fn begin(&self) -> Change<'_> {
        let mut searcher = self.regex.searcher();
        let mut new = Vec::new();
        let mut changes = FieldChanges::default();
        Box::new(move |view, edit, _| match &self.subject {
            Subject::Body => self.replacement.replace(&mut searcher, view.event.body, edit.body()),
            Subject::Header(name) => {
                let Some(old) = view.event.header(name) else { return Ok(()) };
                new.clear();
                self.replacement.replace(&mut searcher, old, &mut new)?;
                edit.set(name, &new);
                self.check_change(*old != *new)
            }
            Subject::Field(path) => {
                self.replace_in_field(&mut searcher, path, view, edit, &mut changes)
            }
        })
    }

    fn link(&mut self, links: &Links<'_>) {
        if let Subject::Field(path) = &self.subject {
            self.renamed_fields = links.renamed_fields(std::slice::from_ref(path));
        }
    }

    fn effect(&self) -> Effect {
        let effect = match &self.subject {
            Subject::Header(name) => Effect::none().hiding_headers([name]),
            Subject::Body => Effect::hiding(Hiding::ByForm),
            Subject::Field(_) => {
                Effect { has_field_pattern: true, ..Effect::hiding(Hiding::ByName) }
            }
        };
        Effect { editor: Some(Arc::new(Self { must_change: true, ..self.clone() })), ..effect }
    }

    fn takes_header(&self, name: &str) -> bool {
        matches!(&self.subject, Subject::Header(own) if own == name)
    }
}
