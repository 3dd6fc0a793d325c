//! Sets and removes values, and keeps the index true.

use std::iter::successors;
use std::ops::Range;

use super::index::{Index, NodeId};
use super::path::FieldPath;
use super::read::Document;
use super::text::push_quoted;
use crate::fields::reason::Rejection;

const BAD_FIELD: &str = "bad_field";

/// A document that can be changed. The values that callers pass must be JSON, and each change
/// renumbers the nodes after it.
pub struct DocumentMut<'a> {
    text: &'a mut Vec<u8>,
    index: &'a mut Index,
}

impl<'a> DocumentMut<'a> {
    /// Wraps a text that `index` has already read.
    pub fn new(text: &'a mut Vec<u8>, index: &'a mut Index) -> Self {
        Self { text, index }
    }

    pub fn read(&self) -> Document<'_, '_> {
        Document::new(self.text, self.index)
    }

    /// Sets the value at `path`, and creates the objects on the way that are absent or null.
    pub fn set(&mut self, path: &FieldPath, json: &[u8]) -> Result<NodeId, Rejection> {
        match self.read().find(path) {
            Some(node) => self.replace(node, json),
            None => self.create(path, json),
        }
    }

    /// Does what `set` does, and removes the other values at `path`, such as those of a repeated
    /// key, so that no old value stays in the line.
    pub fn overwrite(&mut self, path: &FieldPath, json: &[u8]) -> Result<NodeId, Rejection> {
        let mut count = 0;
        let visible = self.read().find_all(path, &mut |_| count += 1);
        match (visible, count) {
            (None, 0) => self.create(path, json),
            (Some(node), 1) => self.replace(node, json),
            _ => {
                let mut others = Vec::new();
                self.read().find_all(path, &mut |node| others.push(node));
                others.retain(|node| Some(*node) != visible);
                self.remove(&mut others);
                self.set(path, json)
            }
        }
    }

    /// Adds a value at a `path` that has none.
    fn create(&mut self, path: &FieldPath, json: &[u8]) -> Result<NodeId, Rejection> {
        let mut ancestors = successors(path.parent.as_deref(), |it| it.parent.as_deref());
        let nearest = ancestors.find_map(|ancestor| {
            Some((self.read().find(ancestor)?, &path.as_str()[ancestor.as_str().len() + 1..]))
        });
        let (mut node, rest) = nearest.unwrap_or((0, path.as_str()));
        let cannot = |why: Rejection| why.within(format_args!("field {path:?} cannot be set"));
        if rest.bytes().any(|byte| byte == b'[') {
            return Err(cannot(Rejection::new(BAD_FIELD, "there is no such item of an array")));
        }
        let mut keys = rest.as_bytes().split(|byte| *byte == b'.');
        let last = keys.next_back().unwrap_or_default();
        for key in keys {
            node = self.put(node, key, b"null").map_err(cannot)?;
        }
        self.put(node, last, json).map_err(cannot)
    }

    /// Sets one key of an object, without treating dots in the key as a path. A null is first
    /// turned into an object.
    pub fn put(&mut self, object: NodeId, key: &[u8], json: &[u8]) -> Result<NodeId, Rejection> {
        match self.read().json(object) {
            [b'{', ..] => {}
            b"null" => drop(self.replace(object, b"{}")?),
            other => return Err(Rejection::of_value(BAD_FIELD, other, "is not an object")),
        }
        let read = self.read();
        if let Some(old) = read.member(object, key) {
            return self.replace(old, json);
        }
        let brace = read.span(object).end - 1;
        let node = read.after(object);
        let old_len = self.text.len();
        let has_comma = node > object + 1;
        self.text.extend(has_comma.then_some(b','));
        push_quoted(self.text, key);
        self.text.push(b':');
        self.text.extend_from_slice(json);
        let added = self.text.len() - old_len;
        self.text[brace..].rotate_right(added);
        self.move_nodes(node..node, brace..brace, added);
        self.index_again(node, brace + usize::from(has_comma)..brace + added, true)
    }

    pub fn replace(&mut self, node: NodeId, json: &[u8]) -> Result<NodeId, Rejection> {
        let old = self.index.nodes[node];
        let span = self.read().span(node);
        let new_span = old.start as usize..span.start + json.len();
        self.move_nodes(node..self.read().after(node), span.clone(), json.len());
        self.text.splice(span, json.iter().copied());
        self.index_again(node, new_span, old.key_len > 0)
    }

    /// Removes all these values, which may lie within one another.
    pub fn remove(&mut self, nodes: &mut [NodeId]) {
        nodes.sort_unstable();
        let mut kept = 0;
        let mut copied = 0;
        let mut next = 0;
        for &node in nodes.iter() {
            if node < next {
                continue;
            }
            let old = self.index.nodes[node];
            next = self.read().after(node);
            self.text.copy_within(copied..old.start as usize, kept);
            kept += old.start as usize - copied;
            if self.text[old.end as usize..].trim_ascii_start().starts_with(b",") {
                copied = self.index.nodes[next].start as usize;
            } else {
                let before = self.text[..kept].trim_ascii_end();
                kept = before.strip_suffix(b",").unwrap_or(before).len();
                copied = old.end as usize;
            }
        }
        self.text.drain(kept..copied);
        if let [node] = *nodes {
            self.move_nodes(node..next, kept..copied, 0);
        } else if !nodes.is_empty() {
            // The line is indexed again in one pass, so the cost stays linear however often it
            // repeats a key.
            self.index.forget();
            let scanned = self.index.scan(self.text, 0, false);
            debug_assert!(scanned.is_some(), "removing values leaves JSON");
        }
    }

    /// Drops `nodes`, and shifts the other nodes as if `span` were replaced by `new_len` bytes.
    fn move_nodes(&mut self, nodes: Range<NodeId>, span: Range<usize>, new_len: usize) {
        let shift = (new_len as u32).wrapping_sub(span.len() as u32);
        self.index.nodes.drain(nodes.clone());
        let (before, after) = self.index.nodes.split_at_mut(nodes.start);
        for around in before.iter_mut().filter(|node| node.end as usize > span.start) {
            around.end = around.end.wrapping_add(shift);
            around.descendants -= nodes.len() as u32;
        }
        for node in after {
            for offset in [&mut node.start, &mut node.value_start, &mut node.end] {
                *offset = offset.wrapping_add(shift);
            }
        }
    }

    /// Indexes the value or member in `span`, and inserts its nodes at `node`.
    fn index_again(
        &mut self,
        node: NodeId,
        span: Range<usize>,
        has_key: bool,
    ) -> Result<NodeId, Rejection> {
        let old_count = self.index.nodes.len();
        (self.index.scan(&self.text[..span.end], span.start, has_key))
            .ok_or_else(|| Rejection::new("too_long", "the line would have more than 4 GiB"))?;
        let added = self.index.nodes.len() - old_count;
        self.index.nodes[node..].rotate_right(added);
        for around in self.index.nodes[..node].iter_mut().filter(|it| it.end as usize > span.start)
        {
            around.descendants += added as u32;
        }
        Ok(node)
    }
}
