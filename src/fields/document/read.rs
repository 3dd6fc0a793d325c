//! Reads the values of an indexed line.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;

use super::index::{Index, Node, NodeId};
use super::path::FieldPath;
use super::text::{push_unescaped, unescaped};
use crate::fields::reason::Rejection;

/// A line of JSON together with its index.
#[derive(Clone, Copy)]
pub struct Document<'t, 'i> {
    pub(super) text: &'t [u8],
    pub(super) nodes: &'i [Node],
}

/// A key of an object, with its escapes decoded, and the node of its value.
pub struct Member<'t> {
    pub key: Cow<'t, [u8]>,
    pub node: NodeId,
}

impl Member<'_> {
    /// Orders members by their keys, and puts the last value of a repeated key first.
    pub(super) fn order(&self, other: &Self) -> Ordering {
        self.key.cmp(&other.key).then(other.node.cmp(&self.node))
    }
}

impl<'t, 'i> Document<'t, 'i> {
    /// Wraps a text that `index` has already read.
    pub fn new(text: &'t [u8], index: &'i Index) -> Self {
        Self { text, nodes: &index.nodes }
    }

    /// Returns the JSON of the value at `path`, unless the value is absent or null.
    #[inline]
    pub fn get(self, path: &FieldPath) -> Option<&'t [u8]> {
        self.find(path).map(|node| self.json(node)).filter(|json| *json != b"null")
    }

    /// Returns the text of the value at `path`, unless the value is absent or null.
    #[inline]
    pub fn get_text(self, path: &FieldPath) -> Result<Option<Cow<'t, [u8]>>, Rejection> {
        self.find(path).filter(|node| !self.is_null(*node)).map(|node| self.text(node)).transpose()
    }

    /// Returns what `text` would, unless the value is null or has escapes to decode.
    #[inline(always)]
    pub fn plain_text(self, node: NodeId) -> Option<&'t [u8]> {
        let Node { value_start, end, first_byte, is_escaped, .. } = self.nodes[node];
        if is_escaped || first_byte == b'n' {
            return None;
        }
        let quote_len = usize::from(first_byte == b'"');
        Some(&self.text[value_start as usize + quote_len..end as usize - quote_len])
    }

    /// Returns a string's text, or any other value as it is written.
    #[inline(always)]
    pub fn text(self, node: NodeId) -> Result<Cow<'t, [u8]>, Rejection> {
        Ok(match (self.plain_text(node), self.json(node)) {
            (Some(text), _) => text.into(),
            (None, [b'"', escaped @ .., _]) => unescaped(escaped).into(),
            (None, null) => null.into(),
        })
    }

    /// Does what `text` does, but decodes escapes into a buffer that the caller reuses.
    #[inline(always)]
    pub fn text_in<'b>(self, node: NodeId, buffer: &'b mut Vec<u8>) -> &'b [u8]
    where
        't: 'b,
    {
        let Node { value_start, end, first_byte, is_escaped, .. } = self.nodes[node];
        let quote_len = usize::from(first_byte == b'"');
        let written = &self.text[value_start as usize + quote_len..end as usize - quote_len];
        decoded(written, is_escaped, buffer)
    }

    /// Does what `key` does, but decodes escapes into a buffer that the caller reuses.
    #[inline(always)]
    pub fn key_in<'b>(self, node: NodeId, buffer: &'b mut Vec<u8>) -> &'b [u8]
    where
        't: 'b,
    {
        let (written, is_escaped) = self.written_key(node);
        decoded(written, is_escaped, buffer)
    }

    /// Returns the last member of an object that has this key, or `None` if the node is no object.
    #[inline]
    pub fn member(self, object: NodeId, key: &[u8]) -> Option<NodeId> {
        let mut last = None;
        for child in self.children(object) {
            let Node { start, key_len, is_key_escaped, .. } = self.nodes[child];
            // The length and the first letter tell most keys apart, without a call to compare them.
            let is_alike = (key_len as usize == key.len() + 2)
                & (self.text.get(start as usize + 1) == key.first().or(Some(&b'"')));
            if (is_alike | is_key_escaped) && *self.key(child) == *key {
                last = Some(child);
            }
        }
        last
    }

    /// Returns an array's item. A negative position counts from the end.
    pub(super) fn item(self, array: NodeId, position: isize) -> Option<NodeId> {
        let origin = if position < 0 { self.children(array).count() } else { 0 };
        self.children(array).nth(origin.checked_add_signed(position)?)
    }

    /// Lists an object's members in the order of their keys, with the last value of a repeated key.
    /// Returns `None` if the node is not an object.
    pub fn members(self, object: NodeId) -> Option<Vec<Member<'t>>> {
        if !self.is_object(object) {
            return None;
        }
        let mut members = Vec::new();
        for node in self.children(object) {
            members.push(Member { key: self.key(node), node });
        }
        members.sort_unstable_by(Member::order);
        members.dedup_by(|a, b| a.key == b.key);
        Some(members)
    }

    /// Returns whether a later member of the object has this member's key.
    pub(super) fn is_hidden(self, object: NodeId, member: NodeId) -> bool {
        let own = self.nodes[member];
        let may_match = |other: &Node| {
            other.key_len == own.key_len || other.is_key_escaped || own.is_key_escaped
        };
        own.key_len > 0
            && self
                .siblings(self.after(member)..self.after(object))
                .any(|other| may_match(&self.nodes[other]) && self.key(other) == self.key(member))
    }

    /// Lists the members of an object or the items of an array, as they are written.
    #[inline(always)]
    pub fn children(self, parent: NodeId) -> impl Iterator<Item = NodeId> {
        self.siblings(parent + 1..self.after(parent))
    }

    /// Lists the nodes of a range that are not within others of that range.
    #[inline(always)]
    fn siblings(self, mut nodes: Range<NodeId>) -> impl Iterator<Item = NodeId> {
        std::iter::from_fn(move || {
            let node = nodes.next()?;
            nodes.start = self.after(node);
            Some(node)
        })
    }

    /// Returns the first node after `node` that is not within it.
    #[inline(always)]
    pub fn after(self, node: NodeId) -> NodeId {
        node + 1 + self.nodes[node].descendants as usize
    }

    pub fn node_count(self) -> usize {
        self.nodes.len()
    }

    #[inline]
    pub fn is_object(self, node: NodeId) -> bool {
        self.first_byte(node) == b'{'
    }

    #[inline]
    pub fn is_array(self, node: NodeId) -> bool {
        self.first_byte(node) == b'['
    }

    #[inline]
    pub fn is_string(self, node: NodeId) -> bool {
        self.first_byte(node) == b'"'
    }

    #[inline]
    pub fn is_null(self, node: NodeId) -> bool {
        self.first_byte(node) == b'n'
    }

    #[inline]
    fn first_byte(self, node: NodeId) -> u8 {
        self.nodes[node].first_byte
    }

    #[inline]
    pub fn json(self, node: NodeId) -> &'t [u8] {
        &self.text[self.span(node)]
    }

    #[inline]
    pub fn span(self, node: NodeId) -> Range<usize> {
        self.nodes[node].value_start as usize..self.nodes[node].end as usize
    }

    /// Returns the span between a key's quotes, which is empty if the node has no key.
    #[inline]
    pub fn key_span(self, node: NodeId) -> Range<usize> {
        let Node { start, key_len, .. } = self.nodes[node];
        if key_len == 0 { 0..0 } else { start as usize + 1..(start + key_len) as usize - 1 }
    }

    /// Returns the text between a key's quotes, and whether it has escapes.
    #[inline(always)]
    pub fn written_key(self, node: NodeId) -> (&'t [u8], bool) {
        (&self.text[self.key_span(node)], self.nodes[node].is_key_escaped)
    }

    /// Returns a member's key, with its escapes decoded.
    #[inline(always)]
    pub fn key(self, node: NodeId) -> Cow<'t, [u8]> {
        let (key, is_escaped) = self.written_key(node);
        if is_escaped { unescaped(key).into() } else { key.into() }
    }
}

/// Returns the text between a string's quotes without its escapes.
#[inline(always)]
fn decoded<'a>(written: &'a [u8], is_escaped: bool, buffer: &'a mut Vec<u8>) -> &'a [u8] {
    if !is_escaped {
        return written;
    }
    buffer.clear();
    push_unescaped(buffer, written);
    buffer
}
