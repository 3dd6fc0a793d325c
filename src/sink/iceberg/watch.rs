//! Asks the catalog, before files are sealed, whether the table is still as the sink knows it.
//!
//! So a row that arrives after a change to the table is written for the changed table, however long
//! the sink was idle. One answer covers every event that the channel held when it was asked for,
//! so a backlog costs few requests.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::catalog::{Catalog, Snapshots};
use super::commit::Files;
use super::growth::WrittenFor;
use super::metadata::Metadata;
use super::rest::RestCatalog;
use super::storage::Storage;
use crate::base::clock::Clock;
use crate::channel::Channel;

/// After a request has failed, the catalog is left alone for this many times as long as the request
/// took. A catalog that hangs then costs the sink a tenth of its time.
const PAUSE_FACTOR: u32 = 10;

pub struct TableWatch {
    pub table: String,
    pub catalog: RestCatalog,
    pub storage: Storage,
    pub files: Files,
    pub channel: Arc<Channel>,
    pub clock: Arc<dyn Clock>,
    pub written_for: WrittenFor,
    /// The events before this offset arrived before the table was last seen as `written_for`.
    pub checked_offset: u64,
    /// The offset up to which the sink had read when it learned of the last change.
    pub outdated_offset: u64,
    pub ask_again_at: Duration,
}

impl TableWatch {
    /// Has further files written for the table that `load` returns.
    pub fn follow(
        &mut self,
        load: impl FnOnce(&mut RestCatalog) -> Result<Metadata>,
    ) -> Result<Metadata> {
        let end = self.channel.progress().synced.offset;
        let table = load(&mut self.catalog)?;
        self.files.check_mounted(&table)?;
        *self.written_for.lock() = Some(table.revision());
        self.checked_offset = end;
        Ok(table)
    }

    pub fn has_changed(&self) -> bool {
        self.written_for.lock().is_none()
    }

    /// Returns whether files may be sealed with the events before `read_offset`. They may while the
    /// catalog is down, since the commit deals with a file that no longer fits.
    pub fn may_seal(&mut self, read_offset: u64) -> bool {
        let began = self.clock.elapsed();
        if self.has_changed() {
            return false;
        } else if read_offset <= self.checked_offset || began < self.ask_again_at {
            return true;
        }
        let end = self.channel.progress().synced.offset;
        let Ok(table) = self.catalog.load(&self.table, Snapshots::Heads) else {
            let now = self.clock.elapsed();
            self.ask_again_at = now + (now - began) * PAUSE_FACTOR;
            return true;
        };
        let is_unchanged = table.is_some_and(|table| {
            let is_known = *self.written_for.lock() == Some(table.revision());
            is_known && self.files.check_mounted(&table).is_ok()
        });
        if is_unchanged {
            self.checked_offset = end;
        } else {
            *self.written_for.lock() = None;
            self.outdated_offset = read_offset;
        }
        is_unchanged
    }
}
