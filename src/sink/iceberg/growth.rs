//! Adds columns to a table, which is where its writers agree on the inferred ones.
//!
//! A request to add columns holds only while the table has the schema that the request extends. So
//! of two writers one wins, and the other starts over from the winner's types. For the same reason,
//! a request that arrives late does no harm.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use serde_json::json;

use super::catalog::{Catalog, Outcome, Snapshots};
use super::metadata::{Metadata, Revision};
use super::schema::{format_for, has_only_grown, with_columns};
use crate::format::{Format, InferredSchema, RowOptions};
use crate::sink::object::SchemaStore;

/// After this many requests the failure is reported, and the caller tries again after a pause.
const REQUESTS_MAX: u32 = 8;

/// The table that files are written for, or `None` once the table has changed.
pub type WrittenFor = Arc<Mutex<Option<Revision>>>;

pub struct TableSchema {
    pub name: String,
    pub rows: RowOptions,
    pub catalog: Box<dyn Catalog>,
    /// The table as it was when the sink's format was last made.
    pub table: Metadata,
    pub written_for: WrittenFor,
}

/// Gives a table the columns that an inferring sink needs and those of `wanted`, and returns it.
pub fn add_columns(
    catalog: &mut dyn Catalog,
    name: &str,
    rows: &RowOptions,
    mut table: Metadata,
    wanted: &InferredSchema,
) -> Result<Metadata> {
    let mut requests = 0;
    let mut refusal = "the catalog does not keep them".to_owned();
    while let Some(grown) = with_columns(rows, &table, wanted)? {
        if requests == REQUESTS_MAX {
            bail!("cannot add columns: {refusal}");
        }
        requests += 1;
        let last_id = table.last_column_id;
        let request = json!({
            "requirements": [
                { "type": "assert-table-uuid", "uuid": table.table_uuid },
                { "type": "assert-current-schema-id", "current-schema-id": table.current_schema_id },
                { "type": "assert-last-assigned-field-id", "last-assigned-field-id": last_id },
            ],
            "updates": [
                { "action": "add-schema", "schema": grown.schema()?, "last-column-id": grown.last_column_id },
                { "action": "set-current-schema", "schema-id": -1 },
            ],
        });
        let outcome = catalog.commit(name, &request).context("cannot add columns")?;
        if let Outcome::Conflict(reason) = outcome {
            refusal = reason;
        }
        // Files follow what the catalog shows, since a catalog may number the fields itself.
        table = catalog.load(name, Snapshots::Heads)?.context("the catalog no longer has it")?;
    }
    Ok(table)
}

impl TableSchema {
    /// Returns the table with the wanted columns, or `None` if the table has changed in other ways.
    fn grow(&mut self, wanted: &InferredSchema) -> Result<Option<Metadata>> {
        let Self { name, rows, catalog, table: known, .. } = self;
        // A table that no longer fits the config has changed too, and its next load says how.
        let is_alike = |table: &Metadata| has_only_grown(rows, known, table).unwrap_or(false);
        let Some(table) = catalog.load(name, Snapshots::Heads)?.filter(is_alike) else {
            return Ok(None);
        };
        Ok(Some(add_columns(&mut **catalog, name, rows, table, wanted)?).filter(is_alike))
    }
}

impl SchemaStore for TableSchema {
    /// If the table has changed in other ways, the answer is the earlier format, under which the
    /// events were placed. The sink then starts over with the changed table.
    fn agree(&mut self, wanted: &InferredSchema) -> Result<Format> {
        if !wanted.columns.is_empty() {
            let grown = self.grow(wanted).with_context(|| format!("cannot grow {}", self.name))?;
            let mut written_for = self.written_for.lock();
            // A different revision means that the sink has seen a change and is starting over.
            if *written_for == Some(self.table.revision()) {
                *written_for = grown.as_ref().map(Metadata::revision);
            }
            if let Some(grown) = grown {
                self.table = grown;
            }
        }
        format_for(&self.rows, &self.name, &self.table)
    }
}
