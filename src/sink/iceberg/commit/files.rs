//! Reads and creates a table's files, by the URLs that its metadata gives them.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::sink::iceberg::metadata::Metadata;
use crate::sink::iceberg::storage::Storage;
use crate::sink::object::{OpenStore, Stores};
use crate::store::{Created, Destination, Store, WHOLE};

pub struct Files {
    storage: Storage,
    stores: Stores,
}

impl Files {
    pub fn new(storage: Storage, open_store: OpenStore) -> Self {
        Self { storage, stores: Stores::new(open_store) }
    }

    pub fn destination(&self, folder: &str) -> Result<Destination> {
        self.storage.destination(folder)
    }

    pub fn store(&self, destination: &Destination) -> Result<Arc<dyn Store>> {
        Ok(self.stores.connection(destination)?.store.clone())
    }

    pub fn read(&self, url: &str) -> Result<Vec<u8>> {
        let (folder, name) = url.rsplit_once('/').unwrap_or_default();
        let read = self.read_part(&self.destination(folder)?, name, WHOLE);
        read.with_context(|| format!("cannot read {url:?}"))
    }

    pub fn read_part(
        &self,
        folder: &Destination,
        name: &str,
        range: Range<u64>,
    ) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.store(folder)?.read(name, range, None, &mut bytes)?;
        Ok(bytes)
    }

    pub fn delete(&self, url: &str) -> Result<()> {
        let (folder, name) = url.rsplit_once('/').unwrap_or_default();
        let deleted = self.store(&self.destination(folder)?)?.delete(name);
        deleted.with_context(|| format!("cannot delete {url:?}"))
    }

    /// Fails if the table is in a local folder and the catalog's own file is not there. Files that
    /// were written to such a folder would vanish as soon as the warehouse is mounted over them.
    pub fn check_mounted(&self, table: &Metadata) -> Result<()> {
        let Some(url) = &table.metadata_location else { return Ok(()) };
        if !url.starts_with('/') && !url.starts_with("file:") {
            return Ok(());
        }
        let (folder, name) = url.rsplit_once('/').unwrap_or_default();
        let read = self.read_part(&self.destination(folder)?, name, 0..1);
        read.map(drop).with_context(|| format!("its warehouse is not mounted: cannot read {url:?}"))
    }

    /// Creates files, each given by its name and bytes. The names must be random, because after an
    /// error any of them may exist.
    pub fn create(&self, folder: &str, files: Vec<(String, Vec<u8>)>) -> Result<()> {
        let are_all_new = self.create_unless_taken(&self.destination(folder)?, files)?;
        ensure!(are_all_new, "cannot write in {folder:?}: a new name is said to be taken");
        Ok(())
    }

    /// Makes sure that each name has a file, and returns whether every file is new.
    pub fn create_unless_taken(
        &self,
        folder: &Destination,
        files: Vec<(String, Vec<u8>)>,
    ) -> Result<bool> {
        let connection = self.stores.connection(folder)?;
        let store = &connection.store;
        let names: Vec<_> = files.iter().map(|(name, _)| name.clone()).collect();
        let create = || {
            connection.prepare()?;
            let staged = files.into_iter().map(|(name, bytes)| {
                let mut staged = store.stage(&name, bytes.len() as u64)?;
                staged.write_all(&bytes).and_then(|()| staged.flush())?;
                Ok((name, staged))
            });
            let mut are_all_new = true;
            for (name, created) in names.iter().zip(store.create(staged.collect::<Result<_>>()?)) {
                if created? == Created::Conflict {
                    let is_there = store.look(name)?.is_present();
                    ensure!(is_there, "{name:?} was refused as taken, yet is not there");
                    are_all_new = false;
                }
            }
            Ok(are_all_new)
        };
        let outcome = create();
        if outcome.is_err() {
            connection.note_failure();
        }
        outcome.with_context(|| format!("cannot write in {:?}", folder.url))
    }
}
