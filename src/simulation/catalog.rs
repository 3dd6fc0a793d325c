//! An Iceberg catalog with one table. It refuses requests, loses replies and takes commits late.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;
use serde_json::{Value as Json, json};

use super::chance;
use super::site::machine::Machine;
use crate::format::RowOptions;
use crate::sink::iceberg::parts::{
    Catalog, Committer, Expiry, Files, Metadata, Outcome, Snapshots, Storage, entry, file, listed,
    manifests_of, read,
};
use crate::sink::object::OpenStore;
use crate::telemetry::{Role, Stats};

#[derive(Clone, Copy, PartialEq)]
pub enum Flaw {
    Nothing,
    IgnoresRequirements,
    IgnoresSchemaRequirements,
    ForgetsProperties,
    /// The store's client takes a 403 to mean that a data file has been deleted.
    ForbiddenIsAbsent,
}

pub struct Table {
    pub metadata: Json,
    pub in_flight: Vec<Json>,
    flaw: Flaw,
}

pub struct SimCatalog {
    pub table: Arc<Mutex<Table>>,
    pub machine: Arc<Machine>,
}

impl Table {
    pub fn new(flaw: Flaw) -> Arc<Mutex<Self>> {
        let metadata = json!({
            "format-version": 2, "table-uuid": "u", "location": "s3://cloud/t", "snapshots": [],
            "properties": { "history.expire.max-snapshot-age-ms": "60000" },
            "current-schema-id": 0, "last-column-id": 0, "default-spec-id": 0,
            "schemas": [{ "schema-id": 0 }], "partition-specs": [{ "spec-id": 0, "fields": [] }],
        });
        Arc::new(Mutex::new(Self { metadata, in_flight: Vec::new(), flaw }))
    }

    /// Applies a commit unless one of its requirements fails.
    fn apply(&mut self, request: &Json) -> Outcome {
        let table = &mut self.metadata;
        for requirement in request["requirements"].as_array().unwrap() {
            let (given, own) = match requirement["type"].as_str().unwrap() {
                "assert-table-uuid" => ("uuid", "table-uuid"),
                "assert-ref-snapshot-id" => ("snapshot-id", "current-snapshot-id"),
                "assert-current-schema-id" => ("current-schema-id", "current-schema-id"),
                "assert-default-spec-id" => ("default-spec-id", "default-spec-id"),
                "assert-last-assigned-field-id" => ("last-assigned-field-id", "last-column-id"),
                other => panic!("unknown requirement {other}"),
            };
            let is_ignored = match self.flaw {
                Flaw::IgnoresRequirements => true,
                Flaw::IgnoresSchemaRequirements => own != "current-snapshot-id",
                _ => false,
            };
            if requirement[given] != table[own] && !is_ignored {
                return Outcome::Conflict(format!("`{own}` has changed"));
            }
        }
        for update in request["updates"].as_array().unwrap() {
            let snapshots = table["snapshots"].as_array_mut().unwrap();
            match update["action"].as_str().unwrap() {
                "add-snapshot" => {
                    snapshots.push(update["snapshot"].clone());
                    table["last-sequence-number"] = update["snapshot"]["sequence-number"].clone();
                }
                "set-snapshot-ref" => table["current-snapshot-id"] = update["snapshot-id"].clone(),
                "remove-snapshots" => {
                    snapshots.retain(|it| it["snapshot-id"] != update["snapshot-ids"][0]);
                }
                "add-schema" => {
                    let schemas = table["schemas"].as_array_mut().unwrap();
                    let mut schema = update["schema"].clone();
                    schema["schema-id"] = schemas.len().into();
                    schemas.push(schema);
                    table["last-column-id"] = update["last-column-id"].clone();
                }
                "set-current-schema" => {
                    let last = table["schemas"].as_array().unwrap().len() - 1;
                    table["current-schema-id"] = last.into();
                }
                _ if self.flaw == Flaw::ForgetsProperties => {}
                _ => {
                    let properties = table["properties"].as_object_mut().unwrap();
                    properties.extend(update["updates"].as_object().unwrap().clone());
                }
            }
        }
        Outcome::Applied
    }

    pub fn land_one(&mut self) {
        if !self.in_flight.is_empty() {
            let request = self.in_flight.swap_remove(fastrand::usize(..self.in_flight.len()));
            self.apply(&request);
        }
    }
}

impl SimCatalog {
    fn request(&self) -> Result<()> {
        self.machine.call()?;
        ensure!(!chance(self.machine.conditions.lock().store_faults), "timed out");
        Ok(())
    }
}

impl Catalog for SimCatalog {
    fn load(&mut self, _: &str, _: Snapshots) -> Result<Option<Metadata>> {
        self.request()?;
        let mut table = self.table.lock();
        let loaded = serde_json::from_value(table.metadata.clone())?;
        // Just after a load is the worst moment for an old commit to land.
        if chance(0.5) {
            table.land_one();
        }
        Ok(Some(loaded))
    }

    fn commit(&mut self, _: &str, request: &Json) -> Result<Outcome> {
        // Schemas change seldom, so those commits are delayed often enough for two of them to race.
        let has_faults = self.machine.conditions.lock().store_faults > 0.0;
        let is_delayed =
            has_faults && request["updates"][0]["action"] == "add-schema" && chance(0.7);
        if self.request().is_err() || is_delayed {
            self.table.lock().in_flight.extend(chance(0.8).then(|| request.clone()));
            bail!("timed out");
        }
        let outcome = self.table.lock().apply(request);
        self.request().map(|()| outcome)
    }
}

impl SimCatalog {
    /// Returns the commit step of a sink that uses this catalog.
    pub fn committer(self, rows: RowOptions, open_store: OpenStore) -> Committer {
        let clock = self.machine.clone();
        Committer {
            table: "shop.t".into(),
            rows,
            catalog: Box::new(self),
            files: Files::new(Storage::default(), open_store),
            clock,
            stats: Stats::new(Role::Sink, "table"),
            rejected: None,
            last_vetting: None,
            watermarks: None,
            expiry: Expiry::new(Some(true)),
        }
    }
}

/// Returns the data files of the newest snapshot. Fails unless every snapshot can be read.
pub fn files_in(table: &Mutex<Table>, files: &Files) -> Result<BTreeSet<String>> {
    let metadata: Metadata = serde_json::from_value(table.lock().metadata.clone())?;
    for snapshot in &metadata.snapshots {
        for manifest in manifests_of(snapshot, files)? {
            files.read(manifest.text(listed::PATH).unwrap())?;
        }
    }
    let mut found = BTreeSet::new();
    for manifest in manifests_of(metadata.head()?.expect("something is committed"), files)? {
        read(&files.read(manifest.text(listed::PATH).unwrap())?, |added| {
            let url = added.get(entry::FILE).text(file::PATH).unwrap();
            ensure!(found.insert(url.to_owned()), "the table has {url} twice");
            Ok(())
        })?;
    }
    Ok(found)
}
