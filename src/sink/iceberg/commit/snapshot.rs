//! Writes the manifest and the manifest list of an append, and makes the request that commits it.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::{Value as Json, json};

use super::avro::{self, Datum, Writer};
use super::completeness::{Completeness, SUMMARY_KEY};
use super::files::Files;
use super::layout::{self, listed};
use super::manifest::{FinishedManifest, Manifest, NewSnapshot};
use crate::sink::iceberg::metadata::{Metadata, Snapshot};
use crate::sink::object::state::DataFile;

/// This many manifests of about the same size are merged into one, so that a file's entry is
/// rewritten only a few times.
const MERGED_AT_ONCE: usize = 10;
/// A manifest that is larger than this is never merged.
const MERGED_BYTES_MAX: i64 = 512 << 10;

pub struct Addition<'a> {
    /// The files, each after its URL. They follow the table's default partition spec.
    pub files: Vec<(String, &'a DataFile)>,
    /// The name of the table property that is set to `token` together with the snapshot.
    pub commit_property: String,
    pub token: String,
    pub now_ms: i64,
    pub completeness: Option<Completeness>,
}

/// Creates the snapshot's files, and returns the request that commits it. The request succeeds only
/// while `main`, the schema and the partition spec are as they are in `table`.
pub fn prepare(table: &Metadata, addition: &Addition<'_>, files: &Files) -> Result<Json> {
    let parent = table.head()?;
    let folder = table.folder("metadata");
    let snapshot = NewSnapshot { id: fastrand::i64(1..), sequence: table.last_sequence_number + 1 };
    let mut kept = parent.map_or(Ok(Vec::new()), |parent| manifests_of(parent, files))?;

    let mut manifest = Manifest::new(table, table.default_spec_id, snapshot)?;
    addition.files.iter().try_for_each(|(url, file)| manifest.add(url, file))?;
    for old in take_mergeable(&mut kept, &manifest.name_prefix, addition.files.len() as i64) {
        let url = old.text(listed::PATH).unwrap_or_default();
        manifest.merge(&old, &files.read(url)?).with_context(|| format!("cannot merge {url:?}"))?;
    }
    let FinishedManifest { name, bytes, record } = manifest.finish(&folder)?;

    let parent_id = parent.map(|parent| parent.snapshot_id);
    let header = [
        ("snapshot-id", snapshot.id.to_string()),
        ("parent-snapshot-id", Json::from(parent_id).to_string()),
        ("sequence-number", snapshot.sequence.to_string()),
        ("format-version", "2".to_owned()),
    ];
    let mut list = Writer::new(layout::manifest_list(), &header);
    let listing = [record].iter().chain(&kept).try_for_each(|manifest| list.push(manifest));
    listing.context("cannot list its manifests again; have an engine rewrite them")?;
    let list_name = format!("snap-{}-{:032x}.avro", snapshot.id, fastrand::u128(..));
    let list_url = format!("{folder}/{list_name}");
    files.create(&folder, vec![(name, bytes), (list_name, list.finish()?)])?;

    let mut added = json!({
        "snapshot-id": snapshot.id,
        "sequence-number": snapshot.sequence,
        "timestamp-ms": addition.now_ms.max(table.last_updated_ms),
        "manifest-list": list_url,
        "summary": summary(parent, addition),
        "schema-id": table.current_schema_id,
    });
    if let Some(id) = parent_id {
        added["parent-snapshot-id"] = id.into();
    }
    // The branch keeps its rules for expiry.
    let mut main = table.refs.get("main").and_then(Json::as_object).cloned().unwrap_or_default();
    let moved = [("action", "set-snapshot-ref"), ("ref-name", "main"), ("type", "branch")];
    main.extend(moved.map(|(key, value)| (key.to_owned(), value.into())));
    main.insert("snapshot-id".to_owned(), snapshot.id.into());
    let mut properties = json!({ &addition.commit_property: addition.token });
    if let Some(Completeness { property, own, of_table }) = &addition.completeness {
        properties[property] = format!("{own:.3}").into();
        added["summary"][SUMMARY_KEY] = format!("{of_table:.3}").into();
    }
    Ok(json!({
        "requirements": [
            { "type": "assert-table-uuid", "uuid": table.table_uuid },
            { "type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": parent_id },
            { "type": "assert-current-schema-id", "current-schema-id": table.current_schema_id },
            { "type": "assert-default-spec-id", "default-spec-id": table.default_spec_id },
        ],
        "updates": [
            { "action": "add-snapshot", "snapshot": added },
            main,
            { "action": "set-properties", "updates": properties },
        ],
    }))
}

/// Returns the records of a snapshot's manifests, apart from the manifests whose files have all
/// left the table.
pub fn manifests_of(snapshot: &Snapshot, files: &Files) -> Result<Vec<Datum>> {
    let url = snapshot.manifest_list.as_ref().context("its snapshot has no manifest list")?;
    let mut manifests = Vec::new();
    let read = avro::read(&files.read(url)?, |mut manifest| {
        // A manifest list of format version 1 has none of these fields.
        for id in [listed::CONTENT, listed::SEQUENCE, listed::MIN_SEQUENCE] {
            manifest.set(id, manifest.long(id).unwrap_or(0));
        }
        if live_files(&manifest) != Some(0) {
            manifests.push(manifest);
        }
        Ok(())
    });
    read.map(|()| manifests).with_context(|| format!("cannot read {url:?}"))
}

fn live_files(manifest: &Datum) -> Option<i64> {
    Some(manifest.long(listed::ADDED_FILES)? + manifest.long(listed::EXISTING_FILES)?)
}

/// Removes from `kept` the manifests that the new manifest is to absorb, and returns them. Merging
/// can make the new manifest reach the next size class, where it may absorb more, as a carry runs
/// through a sum.
fn take_mergeable(kept: &mut Vec<Datum>, name_prefix: &str, mut files: i64) -> Vec<Datum> {
    let size_class = |files: i64| files.max(1).ilog(MERGED_AT_ONCE as i64);
    let mut taken = Vec::new();
    loop {
        let class = size_class(files);
        let is_alike = |manifest: &Datum| {
            let name = manifest.text(listed::PATH).and_then(|url| url.rsplit('/').next());
            name.is_some_and(|name| name.starts_with(name_prefix))
                && manifest.long(listed::BYTES).is_some_and(|bytes| bytes <= MERGED_BYTES_MAX)
                && live_files(manifest).is_some_and(|files| size_class(files) <= class)
        };
        if kept.iter().filter(|manifest| is_alike(manifest)).count() + 1 < MERGED_AT_ONCE {
            return taken;
        }
        for manifest in kept.extract_if(.., |manifest| is_alike(manifest)) {
            files += live_files(&manifest).unwrap_or(0);
            taken.push(manifest);
        }
    }
}

fn summary(parent: Option<&Snapshot>, addition: &Addition<'_>) -> BTreeMap<String, String> {
    let sum = |of: fn(&DataFile) -> u64| addition.files.iter().map(|(_, file)| of(file)).sum();
    let mut summary = BTreeMap::from([("operation".to_owned(), "append".to_owned())]);
    for (name, added) in [
        ("data-files", sum(|_| 1)),
        ("records", sum(|file| file.summary.rows)),
        ("files-size", sum(|file| file.fingerprint.len)),
        ("delete-files", 0u64),
        ("position-deletes", 0),
        ("equality-deletes", 0),
    ] {
        let key = format!("total-{name}");
        let before = parent.map_or(Some(0), |it| it.summary.get(&key)?.parse::<u64>().ok());
        // A total that the parent lacks stays unknown.
        if let Some(before) = before {
            summary.insert(key, (before + added).to_string());
        }
        if added > 0 {
            summary.insert(format!("added-{name}"), added.to_string());
        }
    }
    summary
}
