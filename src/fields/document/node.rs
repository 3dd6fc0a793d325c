//! Where one value is in a line of JSON.

/// A value's place in the index. The whole line is 0, and each value comes before those within it.
pub type NodeId = usize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Node {
    /// Of its key, or of the value if it has none.
    pub start: u32,
    /// With the quotes. Zero if it has no key.
    pub key_len: u32,
    pub value_start: u32,
    pub end: u32,
    pub depth: u32,
    pub is_key_escaped: bool,
    /// It is a string with an escape.
    pub is_escaped: bool,
}
