//! What a catalog says about a table.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value as Json, json};

/// The table property that asks every sink to expire the table's snapshots.
pub const EXPIRE_SNAPSHOTS: &str = "spoolway.expire-snapshots";
/// The table property that asks every sink without `columns` to infer the table's columns.
pub const INFER: &str = "spoolway.infer";

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Metadata {
    format_version: u32,
    /// The URL of the file in which the catalog keeps this metadata, if the catalog has said.
    #[serde(skip)]
    pub metadata_location: Option<String>,
    #[serde(default)]
    pub table_uuid: String,
    pub location: String,
    #[serde(default)]
    pub last_sequence_number: i64,
    #[serde(default)]
    pub last_updated_ms: i64,
    #[serde(default)]
    pub last_column_id: i32,
    #[serde(default)]
    pub current_schema_id: i64,
    #[serde(default)]
    pub schemas: Vec<Json>,
    #[serde(default)]
    pub default_spec_id: i32,
    #[serde(default)]
    pub partition_specs: Vec<Spec>,
    #[serde(default)]
    pub properties: BTreeMap<String, String>,
    current_snapshot_id: Option<i64>,
    #[serde(default)]
    pub snapshots: Vec<Snapshot>,
    #[serde(default)]
    pub refs: BTreeMap<String, Json>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Spec {
    pub spec_id: i32,
    pub fields: Vec<Json>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Snapshot {
    pub snapshot_id: i64,
    #[serde(default)]
    sequence_number: i64,
    pub parent_snapshot_id: Option<i64>,
    pub timestamp_ms: Option<i64>,
    pub manifest_list: Option<String>,
    #[serde(default)]
    pub summary: BTreeMap<String, String>,
}

/// The properties of a table that its data files depend on. When any of them changes, the sink
/// writes further files with a new schema.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    table_uuid: String,
    schema_id: i64,
    spec_id: i32,
    data_folder: String,
}

impl Revision {
    pub fn is_same_but_for_schema(&self, other: &Self) -> bool {
        *self == Self { schema_id: self.schema_id, ..other.clone() }
    }
}

impl Metadata {
    /// Fails if the sink cannot write to a table like this one.
    pub fn check(&self) -> Result<()> {
        let version = self.format_version;
        ensure!(version == 2, "it has `format-version` {version}, and only 2 can be written");
        ensure!(!self.properties.contains_key("encryption.key-id"), "it is encrypted");
        Ok(())
    }

    pub fn revision(&self) -> Revision {
        Revision {
            table_uuid: self.table_uuid.clone(),
            schema_id: self.current_schema_id,
            spec_id: self.default_spec_id,
            data_folder: self.folder("data"),
        }
    }

    /// Returns a property that is true or false, if the table has it.
    pub fn flag(&self, key: &str) -> Option<bool> {
        self.properties.get(key).map(|value| value.eq_ignore_ascii_case("true"))
    }

    /// Returns the URL of the table's folder for one `kind` of file, "data" or "metadata".
    pub fn folder(&self, kind: &str) -> String {
        match self.properties.get(&format!("write.{kind}.path")) {
            Some(url) => url.trim_end_matches('/').to_owned(),
            None => format!("{}/{kind}", self.location.trim_end_matches('/')),
        }
    }

    /// Returns the URL of the folder for rejected events, unless the config names another.
    pub fn rejected_folder(&self) -> String {
        format!("{}/_rejected", self.location.trim_end_matches('/'))
    }

    pub fn schema(&self) -> Result<&Json> {
        let current = self.schemas.iter().find(|it| it["schema-id"] == self.current_schema_id);
        current.context("its current schema is missing")
    }

    pub fn spec(&self, id: i32) -> Result<&Spec> {
        let spec = self.partition_specs.iter().find(|spec| spec.spec_id == id);
        spec.with_context(|| format!("its partition spec {id} is gone"))
    }

    /// Returns the snapshots that have not expired, in the order of their making.
    pub fn history(&self) -> Vec<&Snapshot> {
        let mut history = Vec::from_iter(&self.snapshots);
        history.sort_by_key(|snapshot| snapshot.sequence_number);
        history
    }

    /// Returns the tags and branches, with `main` even if the catalog leaves it out of `refs`.
    pub fn all_refs(&self) -> BTreeMap<String, Json> {
        let mut refs = self.refs.clone();
        if let Some(id) = self.current_snapshot_id.filter(|id| *id != -1) {
            refs.entry("main".to_owned()).or_insert(json!({ "type": "branch", "snapshot-id": id }));
        }
        refs
    }

    /// Returns the snapshot at the head of the branch `main`, or `None` for an empty table.
    pub fn head(&self) -> Result<Option<&Snapshot>> {
        let Some(id) = self.current_snapshot_id.filter(|id| *id != -1) else { return Ok(None) };
        let head = self.snapshots.iter().find(|snapshot| snapshot.snapshot_id == id);
        head.context("its current snapshot is missing").map(Some)
    }
}
