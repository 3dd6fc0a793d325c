//! Finds the spool files that are ready to be read.
//!
//! This file decides when the folder is scanned, and what a scan means for the cursors and the
//! status. `listing.rs` lists the folder, `settle.rs` waits until a file is left alone, and
//! `caught_up.rs` derives the watermark. A cursor is given up only after two scans in a row have
//! missed its file.

pub mod caught_up;
pub mod listing;
pub mod settle;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use notify::RecursiveMode;

use super::input::{StoredCursor, cursors_for};
use super::options::{OnComplete, SpooldirOptions};
use super::record::{Record, inode_of};
use super::retire::publishing::Publishing;
use crate::base::disk::{Disk, Stat};
use crate::base::file_name;
use crate::channel::Key;
use crate::source::Outlet;
use crate::source::watcher::FolderWatcher;
use crate::telemetry::Metric;
use listing::Scan;

const SCAN_EVERY: Duration = Duration::from_secs(1);
/// However large the folder is, scanning takes at most this share of the time.
const SCANNING_ONE_PART_IN: u32 = 8;
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct Scanner {
    pub watcher: Option<FolderWatcher>,
    /// Whether files that come after the first scan are passed over, as under `--once`.
    pub is_once: bool,
    first_inodes: Option<HashSet<u64>>,
    /// The earliest time for the next scan, even after a file event.
    earliest: Duration,
    /// The time of the next scan, unless a file event brings it forward.
    due: Duration,
    /// Whether something that the last scan found needs another scan.
    pub is_rescan_wanted: bool,
    /// The cursors whose file the last scan missed. A rename can hide a file from one listing.
    missed: BTreeSet<Key>,
    /// The sorted names of the irregular files that the log has already warned of.
    irregular_files: Vec<PathBuf>,
}

impl Scanner {
    pub fn time_until_due(&self, now: Duration) -> Duration {
        let has_changes = self.watcher.as_ref().is_some_and(FolderWatcher::has_changes);
        let due = if has_changes { self.earliest } else { self.due.max(self.earliest) };
        due.saturating_sub(now)
    }

    pub fn rescan_by(&mut self, due: Duration) {
        self.due = self.due.min(due);
        self.is_rescan_wanted = true;
    }

    /// Scans the folder. Also returns the cursors whose file is gone, each with its path.
    pub fn scan(
        &mut self,
        disk: &dyn Disk,
        options: &SpooldirOptions,
        outlet: &Outlet,
        publishing: Option<&Publishing>,
    ) -> (Scan, Vec<(Key, PathBuf)>) {
        self.renew_watch(disk, options);
        let began = outlet.clock.elapsed();
        let mut kept_with_flaws = Vec::new();
        let mut scan = Scan::take(disk, options, |path, stat| {
            let has_come_late =
                self.first_inodes.as_ref().is_some_and(|first| !first.contains(&stat.inode));
            if has_come_late || publishing.is_some_and(|waiting| waiting.has(path, stat)) {
                return false;
            }
            let Some(StoredCursor { key, record, .. }) =
                done_and_kept(disk, options, outlet, path, stat)
            else {
                return true;
            };
            if !record.flaws.is_empty() {
                kept_with_flaws.push(options.dir.join(path));
            }
            publishing.is_some_and(|waiting| waiting.owes_receipt(&key))
        });
        kept_with_flaws.into_iter().for_each(|path| scan.add_failed(path));
        let now = outlet.clock.elapsed();
        self.earliest = began + ((now - began) * SCANNING_ONE_PART_IN).max(SHORTEST_PAUSE);
        self.due = now + SCAN_EVERY;
        self.is_rescan_wanted = false;
        if scan.waiting > scan.candidates.len() as u64 {
            self.rescan_by(now);
        }
        if self.is_once && self.first_inodes.is_none() {
            self.first_inodes = Some(scan.inodes.clone());
        }
        self.report(&scan, options, outlet);
        let gone = if scan.errors.is_empty() {
            self.find_gone(&scan, options, outlet)
        } else {
            Vec::new()
        };
        (scan, gone)
    }

    fn renew_watch(&mut self, disk: &dyn Disk, options: &SpooldirOptions) {
        let Some(watcher) = &mut self.watcher else { return };
        watcher.clear_changes();
        let depth =
            if options.recursive { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
        if let Ok(stat) = disk.stat(&options.dir) {
            watcher.watch(&options.dir, &stat, depth);
        }
    }

    fn report(&mut self, scan: &Scan, options: &SpooldirOptions, outlet: &Outlet) {
        let stats = &outlet.stats;
        for path in &scan.irregular_files {
            if self.irregular_files.binary_search(path).is_err() {
                let path = options.dir.join(path);
                tracing::warn!("{stats}: passing over {path:?}, which is not a regular file");
            }
        }
        self.irregular_files.clone_from(&scan.irregular_files);
        self.irregular_files.sort();
        stats.set(Metric::SourceFilesWaiting, scan.waiting);
        stats.set(Metric::SourceFilesSetAside, scan.set_aside);
        let failed_files = scan.failed_files.iter().map(|path| file_name::exact(path));
        stats.set_failed_files(failed_files.collect());
    }

    fn find_gone(
        &mut self,
        scan: &Scan,
        options: &SpooldirOptions,
        outlet: &Outlet,
    ) -> Vec<(Key, PathBuf)> {
        let missed_before = std::mem::take(&mut self.missed);
        let mut gone = Vec::new();
        for key in outlet.keys(&[]) {
            if inode_of(&key).is_some_and(|inode| scan.inodes.contains(&inode)) {
                continue;
            }
            let record = outlet.resume(&key).and_then(|resume| resume.furthest.state::<Record>());
            let Some(record) = record else { continue };
            // An empty folder may be a mount point whose files will come back.
            let may_be_retired = record.is_finished && options.on_complete != OnComplete::Keep;
            if scan.is_empty && !may_be_retired {
                continue;
            }
            if missed_before.contains(&key) {
                gone.push((key.clone(), record.path().to_owned()));
            } else {
                self.rescan_by(Duration::ZERO);
            }
            self.missed.insert(key);
        }
        gone
    }
}

/// Returns the file's cursor, if the file has been read whole and stays in the folder.
fn done_and_kept(
    disk: &dyn Disk,
    options: &SpooldirOptions,
    outlet: &Outlet,
    path: &Path,
    stat: &Stat,
) -> Option<StoredCursor> {
    if options.on_complete != OnComplete::Keep {
        return None;
    }
    let mut cursors = cursors_for(disk, options, outlet, path, stat).into_iter();
    cursors.find(|StoredCursor { resume, record, .. }| {
        resume.is_agreed && record.is_finished && record.is_unchanged(stat)
    })
}
