//! The catalog that holds a table's metadata. The [`Catalog`] trait has what a commit needs, so
//! that a simulation can stand in for the client in `rest`. `metadata.rs` has the parts of the
//! metadata that the sink reads.

use anyhow::Result;
use serde_json::Value as Json;

use super::metadata::Metadata;

/// A table is named as `namespace.table`. Every call may block.
pub trait Catalog: Send {
    /// Returns the table's metadata, or `None` if there is no such table.
    fn load(&mut self, table: &str, snapshots: Snapshots) -> Result<Option<Metadata>>;
    /// Sends a commit. After an error the commit may have been applied, or may still be applied
    /// later.
    fn commit(&mut self, table: &str, request: &Json) -> Result<Outcome>;
}

/// Which snapshots a load must return. A catalog may return more.
#[derive(Clone, Copy, PartialEq)]
pub enum Snapshots {
    /// The snapshot of each tag, and the newest snapshot of each branch.
    Heads,
    All,
}

#[derive(PartialEq)]
pub enum Outcome {
    Applied,
    /// The catalog has refused the commit, as it does if a requirement fails. The text is its reason.
    Conflict(String),
}
