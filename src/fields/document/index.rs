//! Checks that a line is JSON, and records where its values are.

use super::fault::why_not_json;
use super::token::Tokens;
use crate::fields::detail::utf8;
use crate::fields::reason::Rejection;

/// A value's position in the index. The whole line is 0, and a value precedes those within it.
pub type NodeId = usize;

/// The byte offsets of one value in a line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Node {
    /// The start of the key, or of the value if there is no key.
    pub start: u32,
    /// The length of the key with its quotes, or zero if there is no key.
    pub key_len: u32,
    pub value_start: u32,
    pub end: u32,
    /// The number of nodes within the value, at any depth.
    pub descendants: u32,
    /// The value's first byte, which tells its type.
    pub first_byte: u8,
    pub is_key_escaped: bool,
    /// Whether the value is a string with an escape.
    pub is_escaped: bool,
}

/// The nodes of one line. Reuse an index for many lines, because it keeps its memory.
#[derive(Default)]
pub struct Index {
    pub(super) nodes: Vec<Node>,
}

/// Stands for the parent of a value that has none.
const NO_PARENT: u32 = u32::MAX;

impl Index {
    /// Indexes a text that stands alone. Returns `None` if the text is not JSON.
    pub fn of_text(text: &str) -> Option<Self> {
        let mut index = Self::default();
        index.scan(text.as_bytes(), 0, false)?;
        Some(index)
    }

    /// Drops the nodes. The caller must do this whenever the line changes.
    #[inline]
    pub fn forget(&mut self) {
        self.nodes.clear();
    }

    /// Indexes the line, unless that has been done since the last `forget`.
    #[inline]
    pub fn read(&mut self, line: &[u8]) -> Result<(), Rejection> {
        if self.nodes.is_empty() { self.read_anew(line) } else { Ok(()) }
    }

    /// Indexes the line in place of the previous one.
    #[inline]
    pub fn read_anew(&mut self, line: &[u8]) -> Result<(), Rejection> {
        self.forget();
        if self.scan(line, 0, false).is_none() {
            self.forget();
            utf8(line)?;
            return Err(why_not_json(line));
        }
        Ok(())
    }

    /// Returns whether the index is empty, or is what reading this line gives. Assertions use this.
    pub fn agrees_with(&self, line: &[u8]) -> bool {
        let mut fresh = Self::default();
        self.nodes.is_empty() || (fresh.read(line).is_ok() && fresh.nodes == self.nodes)
    }

    /// Adds the nodes of the text from the offset `from` on. Returns `None` unless that text is UTF-8, and is
    /// exactly one value, or one member if it `has_key`.
    pub(super) fn scan(&mut self, text: &[u8], from: usize, mut has_key: bool) -> Option<()> {
        u32::try_from(text.len()).ok()?;
        let nodes = &mut self.nodes;
        let mut tokens = Tokens::new(text, from);
        // This is the innermost object or array that has not ended. Until such a node ends, its
        // `descendants` holds its own parent.
        let mut parent = NO_PARENT;
        loop {
            let mut first_byte = tokens.skip_spaces();
            let start = tokens.offset();
            let mut key_len = 0;
            let mut is_key_escaped = false;
            if has_key {
                if first_byte != b'"' {
                    return None;
                }
                is_key_escaped = tokens.skip_string()?;
                key_len = tokens.offset() - start;
                if !tokens.take(b':') {
                    return None;
                }
                first_byte = tokens.skip_spaces();
            }
            let value_start = tokens.offset();
            let node = |end, descendants, is_escaped| Node {
                start,
                key_len,
                value_start,
                end,
                descendants,
                first_byte,
                is_key_escaped,
                is_escaped,
            };
            if first_byte == b'"' {
                let is_escaped = tokens.skip_string()?;
                nodes.push(node(tokens.offset(), 0, is_escaped));
            } else if matches!(first_byte, b'{' | b'[') {
                tokens.take(first_byte);
                nodes.push(node(0, parent, false));
                parent = nodes.len() as u32 - 1;
                has_key = first_byte == b'{';
                if !matches!(tokens.skip_spaces(), b'}' | b']') {
                    continue;
                }
            } else {
                tokens.skip_bare_value(first_byte)?;
                nodes.push(node(tokens.offset(), 0, false));
            }
            loop {
                if parent == NO_PARENT {
                    let is_utf8 =
                        tokens.is_ascii() || simdutf8::basic::from_utf8(&text[from..]).is_ok();
                    return (is_utf8 && tokens.is_at_end()).then_some(());
                }
                if tokens.take(b',') {
                    break;
                } else if !tokens.take(if has_key { b'}' } else { b']' }) {
                    return None;
                }
                let descendants = nodes.len() as u32 - 1 - parent;
                let ended = &mut nodes[parent as usize];
                ended.end = tokens.offset();
                parent = std::mem::replace(&mut ended.descendants, descendants);
                has_key = ended.key_len > 0;
            }
        }
    }
}
