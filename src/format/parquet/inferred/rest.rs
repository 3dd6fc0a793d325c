//! Gathers the values of one line that go to `_rest`, and writes them as a JSON object.

use std::iter::Peekable;
use std::slice::Iter;

use crate::fields::document::{Document, NodeId, push_quoted, replace_lone_surrogates};

/// The buffers are reused for the next line.
#[derive(Default)]
pub struct Rest {
    /// The values of the line's JSON that are kept, each under its own path.
    nodes: Vec<NodeId>,
    /// Further members as text, each after a comma.
    members: Vec<u8>,
    object: Vec<u8>,
    /// Whether a value has found no inferred column, so that another schema might suit it better.
    pub has_misfit: bool,
}

impl Rest {
    #[inline]
    pub fn clear(&mut self) {
        self.nodes.clear();
        self.members.clear();
        self.has_misfit = false;
    }

    /// Keeps a value of a line that is a JSON object.
    pub fn keep_node(&mut self, node: NodeId) {
        self.nodes.push(node);
    }

    /// Keeps a text, which must be UTF-8, as a string under `key`.
    pub fn keep_text(&mut self, key: &str, text: &[u8]) {
        self.keep_json(key, b"");
        push_quoted(&mut self.members, text);
    }

    pub fn keep_json(&mut self, key: &str, json: &[u8]) {
        self.members.push(b',');
        push_quoted(&mut self.members, key.as_bytes());
        self.members.push(b':');
        self.members.extend_from_slice(json);
    }

    /// Returns the object, or `None` if nothing was kept. `json` is read only if nodes were kept.
    #[inline]
    pub fn finish(&mut self, json: Document<'_, '_>, line: &[u8]) -> Option<&[u8]> {
        if self.nodes.is_empty() && self.members.is_empty() {
            return None;
        }
        self.object.clear();
        if !self.nodes.is_empty() {
            self.nodes.sort_unstable();
            put_members(json, line, 0, &mut self.nodes.iter().peekable(), &mut self.object);
        }
        self.object.extend_from_slice(&self.members);
        self.object[0] = b'{';
        self.object.push(b'}');
        // One such escape would make DuckDB refuse every query that looks into `_rest`.
        replace_lone_surrogates(&mut self.object);
        Some(&self.object)
    }
}

/// Appends the members of an object that are kept or have kept values within them, each after a
/// comma. Keys and values keep their bytes.
fn put_members(
    json: Document<'_, '_>,
    line: &[u8],
    object: NodeId,
    kept: &mut Peekable<Iter<'_, NodeId>>,
    out: &mut Vec<u8>,
) {
    for member in json.children(object) {
        let Some(&&next) = kept.peek() else { return };
        let end = json.after(member);
        if next >= end {
            continue;
        }
        out.extend_from_slice(b",\"");
        out.extend_from_slice(&line[json.key_span(member)]);
        out.extend_from_slice(b"\":");
        if next == member || !json.is_object(member) {
            out.extend_from_slice(json.json(member));
            while kept.next_if(|node| **node < end).is_some() {}
        } else {
            let start = out.len();
            put_members(json, line, member, kept, out);
            out[start] = b'{';
            out.push(b'}');
        }
    }
}
