//! Loads the sink's table before each use, and notices when the planner's format no longer suits it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, bail};
use parking_lot::Mutex;

use super::options::TableName;
use super::server::Server;
use super::table::Table;

pub struct TableWatch {
    pub server: Server,
    name: TableName,
    last_seen: Mutex<Arc<Table>>,
    has_changed: AtomicBool,
}

impl TableWatch {
    pub fn new(server: Server, name: TableName, table: Table) -> Self {
        Self { server, name, last_seen: Mutex::new(table.into()), has_changed: false.into() }
    }

    pub fn load(&self) -> Result<Arc<Table>> {
        // The last table is taken before the request. Taken afterwards, it could be a newer one that
        // another thread has loaded, and its further columns would seem to have been dropped.
        let earlier = self.last_seen.lock().clone();
        let Some(table) = Table::load(&self.server, &self.name)? else {
            self.has_changed.store(true, Relaxed);
            bail!("the table is gone");
        };
        let added = table.columns.strip_prefix(&earlier.columns[..]);
        if added.is_none_or(|added| added.iter().any(|column| column.leaf.is_none())) {
            self.has_changed.store(true, Relaxed);
        }
        let table = Arc::new(table);
        *self.last_seen.lock() = table.clone();
        Ok(table)
    }

    /// Returns whether the table is gone or its columns have changed. New inferred columns do not
    /// count, since the planner learns of those by itself.
    pub fn has_changed(&self) -> bool {
        self.has_changed.load(Relaxed)
    }
}
