//! A line of JSON that is taken apart once, and then read and changed by any number of steps.
//!
//! The index lists where each value is in the text. A change splices the text and moves the index
//! along, so whatever it does not touch keeps its bytes.

mod change;
mod index;
mod node;
mod outline;
mod pick;
mod read;
mod text;
mod token;

#[cfg(test)]
mod tests;

pub use change::DocumentMut;
pub use index::Index;
pub use node::NodeId;
pub use pick::{JsonFields, Picker};
pub use read::{Document, FieldPath};
pub use text::{push_quoted, value_text};
