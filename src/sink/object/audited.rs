//! Connects an object sink to the audit: its keys, where its records lie, and its lake.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::bookkeeper::Bookkeeper;
use super::naming::Template;
use super::options::ObjectSink;
use super::publishing::Stores;
use super::state::{BookEntry, Entry};
use crate::audit::{Lake, ObjectFolders, OpenStore, RecordFolder, RecordStore};
use crate::base::checksum;
use crate::base::clock::Clock;
use crate::channel::Channel;
use crate::options::{Interval, Options, Problem, Section};
use crate::part::Context;
use crate::sink::ledger::Ledger;
use crate::store::Destination;

const DEFAULT_RETENTION: Interval = Interval::seconds(30 * 24 * 3600);

/// The keys of every sink that can keep books.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditOptions {
    /// Keep books below `_audit/`, by which `spoolway audit` proves that nothing is lost.
    #[serde(default)]
    audit: bool,
    /// The age from which lifecycle rules may remove objects. 30 days unless set; zero is never.
    audit_retention: Option<Interval>,
}

/// The settings of a sink that keeps books.
#[derive(Clone)]
pub struct Audit {
    /// See [`Lake::retention`].
    pub retention: Duration,
    /// The folder that has the records' folder in it, if that is not the sink's destination.
    pub root: Option<Destination>,
}

impl Options for AuditOptions {
    type Resolved = Option<Audit>;

    fn resolve(self, section: &Section<'_>) -> Result<Option<Audit>, Problem> {
        if !self.audit {
            if self.audit_retention.is_some() {
                section.warn("audit_retention", "`audit_retention` needs `audit = true`");
            }
            return Ok(None);
        }
        let retention = self.audit_retention.unwrap_or(DEFAULT_RETENTION).0;
        Ok(Some(Audit { retention, root: None }))
    }
}

impl ObjectSink {
    /// Returns the sink's objects and records for an audit, or `None` if it keeps no books.
    pub fn lake_in(&self, sink: &str, open_store: OpenStore) -> Option<Lake> {
        let audit = self.audit.as_ref()?;
        Some(Lake {
            sink: sink.to_owned(),
            layout_digest: self.layout_digest(),
            retention: audit.retention,

            records: Box::new(self.record_folder(audit, open_store.clone())),
            contents: Box::new(self.folders(open_store)),
        })
    }

    pub fn folders(&self, open_store: OpenStore) -> ObjectFolders {
        ObjectFolders {
            accepted: self.destination.clone(),
            rejected: self.rejected_destination.clone(),
            name_pattern: self.name_pattern(),
            marker_name: self.success.as_ref().map(|success| success.name.clone()),
            open_store,
        }
    }

    /// Returns the function by which an audit opens the sink's stores, as a writer of nothing.
    pub(super) fn reading_opener(&self, context: &Context) -> OpenStore {
        self.store_opener(context, 0, &std::env::temp_dir()).into()
    }

    /// Returns the sink's bookkeeper, or ends the ledger's book if the sink has no `audit`. Call
    /// this while the ledger still names the destination of the previous config.
    pub(super) fn bookkeeper(
        &self,
        sink: &str,
        records: Option<Box<dyn RecordStore>>,
        ledger: &mut Ledger,
        channel: &Arc<Channel>,
        clock: &Arc<dyn Clock>,
    ) -> io::Result<Option<Arc<Bookkeeper>>> {
        let Some(store) = records else {
            if !ledger.objects().books.is_off() {
                ledger.record(Entry::Books(BookEntry::End))?;
            }
            return Ok(None);
        };
        let layout_digest = self.layout_digest();
        Bookkeeper::new(store, sink, layout_digest, ledger, channel.clone(), clock.clone())
            .map(Some)
    }

    /// Returns the folder that the sink writes its records to, or `None` if it keeps no books.
    pub(super) fn records_in(&self, stores: &Arc<Stores>) -> Option<Box<dyn RecordStore>> {
        let audit = self.audit.as_ref()?;
        let stores = stores.clone();
        let open_prepared = move |destination: &Destination| {
            let connection = stores.connection(destination)?;
            connection.prepare()?;
            Ok(connection.store.clone())
        };
        Some(Box::new(self.record_folder(audit, Arc::new(open_prepared))))
    }

    fn record_folder(&self, audit: &Audit, open_store: OpenStore) -> RecordFolder {
        RecordFolder::new(audit.root.as_ref().unwrap_or(&self.destination).clone(), open_store)
    }

    /// Returns a checksum that keeps apart the books of sinks which share a `url` and name their
    /// objects differently. All writers of a table have the same checksum.
    fn layout_digest(&self) -> u32 {
        if self.audit.as_ref().is_some_and(|audit| audit.root.is_some()) {
            return 0;
        }
        checksum::of(self.name_pattern().as_bytes())
    }

    fn name_pattern(&self) -> String {
        let stem = Template::join(&self.path, &self.file_prefix).glob();
        let suffix = self.file_suffix.as_ref().map_or(self.format.suffix(), Template::glob);
        format!("{stem}{}*{suffix}", self.file_separator)
    }
}
