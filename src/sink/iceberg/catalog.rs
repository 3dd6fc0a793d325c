//! What the commit step needs of a catalog.

use anyhow::Result;
use serde_json::Value as Json;

use super::metadata::Metadata;

/// Tables go by `namespace.table`. Every call may block.
pub trait Catalog: Send {
    /// `None` if there is no such table.
    fn load(&mut self, table: &str) -> Result<Option<Metadata>>;
    /// False if a requirement did not hold. After an error it may have been done, or be done later.
    fn commit(&mut self, table: &str, request: &Json) -> Result<bool>;
}
