//! Loads or creates the table, and makes the object sink that writes its files.

use anyhow::{Context as _, Result};
use serde_json::Value as Json;

use super::catalog::{Catalog, Snapshots};
use super::growth::add_columns;
use super::metadata::Metadata;
use super::options::IcebergSink;
use super::rest::RestCatalog;
use super::schema::{format_for, with_columns};
use super::storage::Storage;
use crate::format::InferredSchema;
use crate::part::Context;
use crate::sink::object::ObjectSink;

pub const NO_TABLE: &str = "the catalog has no such table; create it, or give `columns`";

impl IcebergSink {
    /// Returns a client of the catalog, and the table's storage, which that client's loads keep
    /// supplied with credentials. Opens no socket.
    pub(super) fn clients(&self, context: &Context) -> Result<(RestCatalog, Storage)> {
        let catalog = RestCatalog::new(&self.catalog, &self.store, context)?;
        let storage = Storage { own: self.store.clone(), catalog: Some(catalog.clone()) };
        Ok((catalog, storage))
    }

    /// Returns the table, after creating it by the request `creation` if it is missing, and adding
    /// the columns that inference needs.
    pub(super) fn prepare_table(
        &self,
        catalog: &mut RestCatalog,
        creation: Option<&Json>,
    ) -> Result<Metadata> {
        let table = match catalog.load(&self.table, Snapshots::Heads)? {
            Some(table) => table,
            None => {
                let request = creation.context(NO_TABLE)?.clone();
                catalog.create(&self.table, request).context("cannot create it")?
            }
        };
        add_columns(catalog, &self.table, &self.rows, table, &InferredSchema::default())
    }

    /// Returns an existing table as `prepare_table` would leave it, and changes nothing.
    pub(super) fn load_as_prepared(&self, catalog: &mut RestCatalog) -> Result<Option<Metadata>> {
        let Some(table) = catalog.load(&self.table, Snapshots::Heads)? else { return Ok(None) };
        Ok(Some(with_columns(&self.rows, &table, &InferredSchema::default())?.unwrap_or(table)))
    }

    /// Returns the sink that writes the table's files, which it names after `writer_id`.
    pub fn object_sink(
        &self,
        table: &Metadata,
        storage: &Storage,
        writer_id: u64,
    ) -> Result<ObjectSink> {
        let format = format_for(&self.rows, &self.table, table)?;
        let rejected = match &self.rejected_destination {
            Some(own) => own.clone(),
            None => storage.destination(&table.rejected_folder())?,
        };
        let data = storage.destination(&table.folder("data"))?;
        storage.check_granted(&data)?;
        let store = storage.options_for(&data.url);
        let mut plain =
            ObjectSink::flat(data, rejected, format, &format!("spoolway-{writer_id:016x}"));
        plain.audit = self.audit.clone();
        if let Some(audit) = &mut plain.audit {
            audit.root = Some(storage.destination(&table.location)?);
        }
        let roll = self.roll;
        let rejected_format = self.rejected_format;
        let rejected_keys = self.rejected_keys.clone();
        Ok(ObjectSink { store, roll, rejected_format, rejected_keys, ..plain })
    }
}
