//! A line of JSON that is parsed once, and then read and changed by any number of steps.
//!
//! An [`Index`] lists where each value is in the text, and a [`Document`] reads values through it.
//! Interceptors, conditions and columns all follow a path by the one walk in `path.rs`, so they
//! agree about what the path means. A change splices the text and updates the index, so whatever
//! the change does not touch keeps its bytes. Read `index.rs` first.

mod batch_index;
mod change;
mod fault;
mod index;
mod key_map;
mod path;
mod read;
mod stops;
mod text;
mod token;

#[cfg(test)]
mod tests;

pub use batch_index::{BatchIndex, BatchIndexBuilder};
pub use change::DocumentMut;
pub use fault::{NOT_JSON, missing_field};
pub use index::{Index, NodeId};
pub use key_map::KeyMap;
pub use path::{FieldPath, PathSet};
pub use read::{Document, Member};
pub use text::{lowercase, push_quoted, replace_lone_surrogates, unescaped};
