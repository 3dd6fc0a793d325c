//! Collects the kernel's file events, which bring a line to the channel sooner than the next scan
//! would.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use notify::event::ModifyKind;
use notify::{EventKind, EventKindMask, RecursiveMode};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::listing::Listing;
use crate::base::clock::Clock;
use crate::source::watcher::FolderWatcher;
use crate::telemetry::Stats;

/// Beyond this many paths, further events are left to the timed scan.
const PATHS_MAX: usize = 4096;

pub struct FileEvents {
    watcher: FolderWatcher,
    changed: Arc<Mutex<ChangedPaths>>,
}

#[derive(Default)]
pub struct ChangedPaths {
    /// The paths that were written, made, renamed or removed.
    pub paths: HashSet<PathBuf>,
    /// The subset of `paths` at which another file may now be.
    pub renewed: HashSet<PathBuf>,
    /// The paths that `touch` has given a new modification time, with that time.
    pub touched: HashMap<PathBuf, i64>,
    /// The size of each of `paths` just after its first event. A job may truncate its log and write
    /// a longer one before the source looks, and then only this size shows the truncation.
    pub sizes: HashMap<PathBuf, SizeAtEvent>,
}

pub struct SizeAtEvent {
    pub inode: u64,
    pub bytes: u64,
    /// A time just before the size was taken.
    pub at: Duration,
}

impl FileEvents {
    pub fn new(stats: Arc<Stats>, clock: Arc<dyn Clock>) -> Self {
        let changed = Arc::<Mutex<ChangedPaths>>::default();
        let shared = changed.clone();
        let note = move |event: &notify::Event| {
            let mut changed = shared.lock();
            if matches!(event.kind, EventKind::Modify(ModifyKind::Metadata(_))) {
                if changed.touched.len() < PATHS_MAX {
                    let touched = |path: &PathBuf| Some((path.clone(), time_of_touch(path)?));
                    changed.touched.extend(event.paths.iter().filter_map(touched));
                }
                return true;
            }
            if changed.paths.len() < PATHS_MAX {
                for path in &event.paths {
                    let is_first_event = changed.paths.insert(path.clone());
                    let at = clock.elapsed();
                    if is_first_event && let Ok(file) = path.metadata() {
                        let size = SizeAtEvent { inode: file.ino(), bytes: file.len(), at };
                        changed.sizes.insert(path.clone(), size);
                    }
                }
                if !matches!(event.kind, EventKind::Modify(ModifyKind::Data(_))) {
                    changed.renewed.extend(event.paths.iter().cloned());
                }
            }
            true
        };
        let kinds = EventKindMask::CREATE
            | EventKindMask::REMOVE
            | EventKindMask::MODIFY_NAME
            | EventKindMask::MODIFY_META
            | EventKindMask::MODIFY_DATA;
        Self { watcher: FolderWatcher::new(stats, kinds, note), changed }
    }

    /// Watches the folders of this listing, and no others.
    pub fn watch(&mut self, listing: &Listing) {
        let folders: HashSet<&Path> = listing.folders.iter().map(|(folder, _)| &**folder).collect();
        self.watcher.retain(|folder| folders.contains(folder));
        for (folder, stat) in &listing.folders {
            self.watcher.watch(folder, stat, RecursiveMode::NonRecursive);
        }
    }

    pub fn has_changes(&self) -> bool {
        self.watcher.has_changes()
    }

    pub fn take_changes(&self) -> ChangedPaths {
        self.watcher.clear_changes();
        std::mem::take(&mut *self.changed.lock())
    }

    pub fn wake_up(&self) -> Arc<Notify> {
        self.watcher.wake_up.clone()
    }
}

/// Returns the file's modification time if `touch` has set it. A `chmod` after a write gives the
/// same event, so `touch` is recognised by the time of access, which it sets to the same value.
fn time_of_touch(path: &Path) -> Option<i64> {
    let file = path.metadata().ok()?;
    let is_touched = (file.atime(), file.atime_nsec()) == (file.mtime(), file.mtime_nsec());
    is_touched.then(|| file.mtime().saturating_mul(1_000_000_000).saturating_add(file.mtime_nsec()))
}
