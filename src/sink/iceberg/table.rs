//! Loads or creates the table, and makes the object sink that writes its files.

use anyhow::{Context as _, Result};

use super::catalog::Catalog;
use super::commit::destination;
use super::metadata::Metadata;
use super::options::IcebergSink;
use super::rest::RestCatalog;
use super::schema::format_for;
use crate::sink::object::ObjectSink;

pub const NO_TABLE: &str = "the catalog has no such table; create it, or give `columns`";

impl IcebergSink {
    pub(super) fn load_or_create(&self, catalog: &mut RestCatalog) -> Result<Metadata> {
        if let Some(table) = catalog.load(&self.table)? {
            return Ok(table);
        }
        let request = self.creation.clone().context(NO_TABLE)?;
        catalog.create(&self.table, request).context("cannot create it")?;
        catalog.load(&self.table)?.context("it has been created, yet is not there")
    }

    /// Returns the sink that writes the table's files, which it names after `writer_id`.
    pub(super) fn object_sink(&self, table: &Metadata, writer_id: u64) -> Result<ObjectSink> {
        let format = format_for(&self.rows, &self.table, table)?;
        let rejected = match &self.rejected_destination {
            Some(own) => own.clone(),
            None => destination(&table.rejected_folder(), &self.store)?,
        };
        let data = destination(&table.folder("data"), &self.store)?;
        let mut plain =
            ObjectSink::flat(data, rejected, format, &format!("spoolway-{writer_id:016x}"));
        plain.audit = self.audit.clone();
        if let Some(audit) = &mut plain.audit {
            audit.root = Some(destination(&table.location, &self.store)?);
        }
        let store = self.store.clone();
        let roll = self.roll;
        let rejected_format = self.rejected_format;
        let rejected_keys = self.rejected_keys.clone();
        Ok(ObjectSink { store, roll, rejected_format, rejected_keys, ..plain })
    }
}
