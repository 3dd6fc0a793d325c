//! Reloads the config when files change, for hosts on which nobody can send a signal.

use std::path::PathBuf;
use std::time::Duration;

use rustix::process::{Signal, getpid, kill_process};

use crate::options::FileVersion;

/// A change counts once the files have stayed the same for this long, so that a file which is still
/// being written is not loaded.
const SETTLE_TIME: Duration = Duration::from_millis(200);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The files and folders that `spoolway run --watch` names.
#[derive(Clone)]
pub struct Watched {
    paths: Vec<PathBuf>,
    /// Their content before the first load, so that a change during the start is not missed.
    at_start: Vec<FileVersion>,
}

impl Watched {
    pub fn new(paths: Vec<PathBuf>) -> Self {
        Self { at_start: versions(&paths), paths }
    }

    pub(super) fn start(&self) {
        let Self { paths, at_start } = self.clone();
        if !paths.is_empty() {
            tokio::spawn(reload_on_change(move || versions(&paths), at_start, POLL_INTERVAL));
        }
    }
}

fn versions(paths: &[PathBuf]) -> Vec<FileVersion> {
    paths.iter().map(|path| FileVersion::of(path)).collect()
}

/// Sends this process SIGHUP whenever `look` gives something other than at the last load.
pub(super) async fn reload_on_change<Version: PartialEq>(
    look: impl Fn() -> Version,
    mut loaded: Version,
    every: Duration,
) {
    loop {
        tokio::time::sleep(every).await;
        let current = look();
        if current == loaded {
            continue;
        }
        tokio::time::sleep(SETTLE_TIME).await;
        if look() != current {
            continue;
        }
        loaded = current;
        if let Err(error) = kill_process(getpid(), Signal::HUP) {
            tracing::warn!("cannot reload: {error}");
        }
    }
}
