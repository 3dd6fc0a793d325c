//! Expires a table's old snapshots, so that its metadata and the cost of a commit stop growing.
//!
//! The rules are Iceberg's: the head of every tag and branch stays, and so does each branch's recent
//! history. No writer's commit property is touched, so expiry cannot make a batch go in twice. Of
//! the files that expired snapshots leave, only manifest lists and the sink's own manifests are
//! deleted.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde_json::{Value as Json, json};

use super::files::Files;
use super::layout::listed;
use super::manifest::OWN_PREFIX;
use super::snapshot::manifests_of;
use crate::sink::iceberg::catalog::{Catalog, Outcome, Snapshots};
use crate::sink::iceberg::metadata::{EXPIRE_SNAPSHOTS, Metadata, Snapshot};
use crate::telemetry::Stats;

/// Expiry loads every snapshot, so a writer does it only once in this many commits.
const COMMITS_BETWEEN: u32 = 10;
/// The most snapshots that one request removes. Any others go after the next commit.
const REMOVED_MAX: usize = 500;
/// Iceberg's default for `history.expire.max-snapshot-age-ms`, which is five days.
const DEFAULT_AGE_MS: i64 = 5 * 86_400_000;
const FAILING: &str = "expiring snapshots";

#[derive(Default)]
pub struct Expiry {
    /// The config's `expire_snapshots`. Without it, the table's property decides.
    is_asked: Option<bool>,
    commits_until_due: u32,
}

/// The table that has just had a commit, and the means to reach it.
pub struct Committed<'a> {
    pub name: &'a str,
    pub table: &'a Metadata,
    pub catalog: &'a mut dyn Catalog,
    pub files: &'a Files,
    pub now_ms: i64,
}

impl Expiry {
    pub fn new(is_asked: Option<bool>) -> Self {
        Self { is_asked, commits_until_due: 0 }
    }

    /// Expires snapshots if that is due. A failure holds up no row, so it is only a notice.
    pub fn after_commit(&mut self, mut committed: Committed<'_>, stats: &Stats) {
        // `gc.enabled = false` says that others share the table's files, as on Nessie's branches.
        if self.is_asked.or(committed.table.flag(EXPIRE_SNAPSHOTS)) != Some(true)
            || committed.table.flag("gc.enabled") == Some(false)
        {
            return;
        }
        self.commits_until_due = self.commits_until_due.saturating_sub(1);
        if self.commits_until_due > 0 {
            return;
        }
        let outcome = committed.expire();
        if !matches!(outcome, Ok(false)) {
            self.commits_until_due = COMMITS_BETWEEN;
        }
        let name = committed.name;
        let notice =
            outcome.err().map(|error| format!("cannot expire the snapshots of {name}: {error:#}"));
        stats.warn_with_notice(FAILING, notice);
    }
}

impl Committed<'_> {
    /// Returns false if snapshots that are due remain, and the next commit should try again.
    fn expire(&mut self) -> Result<bool> {
        let Some(before) = self.load_all()? else { return Ok(true) };
        let due = due_snapshots(&before, self.now_ms)?;
        if due.is_empty() {
            return Ok(true);
        }
        // A rollback or a moved tag could make a due snapshot a head again.
        let mut requirements =
            vec![json!({ "type": "assert-table-uuid", "uuid": before.table_uuid })];
        requirements.extend(before.all_refs().iter().map(|(name, head)| {
            json!({ "type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": head["snapshot-id"] })
        }));
        // Catalogs that are built on older releases of Iceberg take only one id in an update.
        let updates = due.iter().take(REMOVED_MAX);
        let updates =
            updates.map(|id| json!({ "action": "remove-snapshots", "snapshot-ids": [id] }));
        let request = json!({ "requirements": requirements, "updates": updates.collect::<Json>() });
        if self.catalog.commit(self.name, &request)? != Outcome::Applied {
            return Ok(false);
        }
        // Files are deleted by what the catalog shows, and not by what it was asked to do.
        if let Some(after) = self.load_all()? {
            let removed = due.iter().take(REMOVED_MAX).copied().collect();
            self.delete_files(&before, &removed, &after).context("their manifests stay behind")?;
        }
        Ok(due.len() <= REMOVED_MAX)
    }

    /// Loads the table with all its snapshots, unless another table has taken its name.
    fn load_all(&mut self) -> Result<Option<Metadata>> {
        let table = self.catalog.load(self.name, Snapshots::All)?;
        Ok(table.filter(|table| table.table_uuid == self.table.table_uuid))
    }

    fn delete_files(
        &self,
        before: &Metadata,
        removed: &BTreeSet<i64>,
        after: &Metadata,
    ) -> Result<()> {
        let kept: BTreeSet<_> = after.snapshots.iter().map(|it| it.snapshot_id).collect();
        let mut manifests = BTreeSet::new();
        let mut lists = Vec::new();
        for snapshot in &before.snapshots {
            if !removed.contains(&snapshot.snapshot_id) || kept.contains(&snapshot.snapshot_id) {
                continue;
            }
            // Another writer may be expiring the same snapshot, and have deleted its list.
            let Ok(listed) = manifests_of(snapshot, self.files) else { continue };
            for manifest in listed {
                if manifest.long(listed::SNAPSHOT_ID).is_some_and(|adder| !kept.contains(&adder)) {
                    manifests.extend(manifest.text(listed::PATH).map(str::to_owned));
                }
            }
            lists.extend(snapshot.manifest_list.clone());
        }
        // A snapshot inherits every manifest that it has not added itself. So a manifest that an
        // expired snapshot added is in use only if a kept snapshot without a kept parent lists it.
        for snapshot in &after.snapshots {
            if snapshot.parent_snapshot_id.is_none_or(|parent| !kept.contains(&parent)) {
                for manifest in manifests_of(snapshot, self.files)? {
                    manifests.remove(manifest.text(listed::PATH).unwrap_or_default());
                }
            }
        }
        let folder = after.folder("metadata");
        let own_manifests = format!("{folder}/{OWN_PREFIX}");
        let any_lists = format!("{folder}/snap-");
        let manifests = manifests.iter().filter(|url| url.starts_with(&own_manifests));
        let lists = lists.iter().filter(|url| url.starts_with(&any_lists));
        let mut unused = manifests.chain(lists).filter(|url| url.ends_with(".avro"));
        unused.try_for_each(|url| self.files.delete(url))
    }
}

/// Returns the ids of the snapshots that the table's retention does not keep, oldest first.
fn due_snapshots(table: &Metadata, now_ms: i64) -> Result<Vec<i64>> {
    let property = |key: &str, default: i64| {
        let Some(text) = table.properties.get(key) else { return Ok(default) };
        let number = text.trim().parse::<i64>().ok().filter(|number| *number >= 0);
        number.with_context(|| format!("its property `{key}` is {text:?}, and not a number"))
    };
    let table_age_ms = property("history.expire.max-snapshot-age-ms", DEFAULT_AGE_MS)?;
    let table_count = property("history.expire.min-snapshots-to-keep", 1)?;
    let is_young = |snapshot: &Snapshot, age_ms: i64| {
        snapshot.timestamp_ms.is_none_or(|made_ms| now_ms.saturating_sub(made_ms) <= age_ms)
    };
    let by_id: BTreeMap<_, _> = table.snapshots.iter().map(|it| (it.snapshot_id, it)).collect();

    let mut kept = BTreeSet::new();
    let mut in_a_history = BTreeSet::new();
    for head in table.all_refs().values() {
        let id = head["snapshot-id"].as_i64().context("a tag or branch names no snapshot")?;
        kept.insert(id);
        if head["type"] == "tag" {
            continue;
        }
        let age_ms = head["max-snapshot-age-ms"].as_i64().unwrap_or(table_age_ms);
        let count = head["min-snapshots-to-keep"].as_i64().unwrap_or(table_count);
        let parent = |child: &&Snapshot| by_id.get(&child.parent_snapshot_id?).copied();
        // The limit ends the walk even if a catalog's parents form a cycle.
        let history = std::iter::successors(by_id.get(&id).copied(), parent).take(by_id.len());
        for (index, snapshot) in (0..).zip(history) {
            in_a_history.insert(snapshot.snapshot_id);
            if index < count || is_young(snapshot, age_ms) {
                kept.insert(snapshot.snapshot_id);
            }
        }
    }
    let mut due: Vec<_> =
        table.snapshots.iter().filter(|it| !kept.contains(&it.snapshot_id)).collect();
    due.retain(|it| in_a_history.contains(&it.snapshot_id) || !is_young(it, table_age_ms));
    due.sort_by_key(|snapshot| snapshot.timestamp_ms);
    Ok(due.iter().map(|snapshot| snapshot.snapshot_id).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heads_and_the_recent_history_of_each_branch_are_kept() {
        // Snapshot N was made at N seconds. 1 to 8 are `main`, 9 follows 3, and 10 was rolled back.
        let parents = [0, 1, 2, 3, 4, 5, 6, 7, 3, 8];
        let snapshots = (1..).zip(parents).map(|(id, parent): (i64, i64)| {
            json!({ "snapshot-id": id, "parent-snapshot-id": parent, "timestamp-ms": id * 1000 })
        });
        let mut table = json!({
            "format-version": 2, "location": "/t", "current-snapshot-id": 8,
            "snapshots": snapshots.collect::<Json>(),
            "properties": { "history.expire.max-snapshot-age-ms": "4000" },
            "refs": {
                "audited": { "type": "tag", "snapshot-id": 5 },
                "trial": { "type": "branch", "snapshot-id": 9, "min-snapshots-to-keep": 2 },
            },
        });
        let due = |table: &Json, now_ms| {
            due_snapshots(&serde_json::from_value(table.clone()).unwrap(), now_ms)
        };
        assert_eq!(due(&table, 11_000).unwrap(), [1, 2, 4, 6]);
        assert_eq!(due(&table, 99_000).unwrap(), [1, 2, 4, 6, 7, 10]);
        table["properties"]["history.expire.min-snapshots-to-keep"] = "5".into();
        assert_eq!(due(&table, 99_000).unwrap(), [1, 2, 10]);
        table["properties"]["history.expire.max-snapshot-age-ms"] = "5 days".into();
        assert!(due(&table, 99_000).is_err());
        table["properties"] = json!({});
        assert_eq!(due(&table, 99_000).unwrap(), [0; 0]);
    }
}
