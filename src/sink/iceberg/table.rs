//! Loads or creates the table, and makes the object sink that writes its files.

use anyhow::{Context as _, Result};

use super::catalog::{Catalog, Snapshots};
use super::metadata::Metadata;
use super::options::IcebergSink;
use super::rest::RestCatalog;
use super::schema::format_for;
use super::storage::Storage;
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

    pub(super) fn load_or_create(&self, catalog: &mut RestCatalog) -> Result<Metadata> {
        if let Some(table) = catalog.load(&self.table, Snapshots::Heads)? {
            return Ok(table);
        }
        let request = self.creation.clone().context(NO_TABLE)?;
        catalog.create(&self.table, request).context("cannot create it")
    }

    /// Returns the sink that writes the table's files, which it names after `writer_id`.
    pub(super) fn object_sink(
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
