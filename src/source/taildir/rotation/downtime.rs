//! Warns of generations of a log that were written and rotated while the agent was stopped, and
//! whose new names the config does not select.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use crate::source::taildir::files::listing::Listing;
use crate::source::taildir::files::names::shorter_names;
use crate::source::taildir::record::Record;
use crate::source::taildir::setup::Setup;
use crate::source::taildir::tail::Tails;

#[derive(Default)]
pub struct Downtime {
    /// The time at which an earlier run last saw each log grow, by the log's name.
    last_grown_ns: HashMap<PathBuf, i64>,
}

impl Downtime {
    pub fn note_resumed(&mut self, record: &Record) {
        let latest = self.last_grown_ns.entry(record.origin.clone()).or_default();
        *latest = record.modified_ns.max(*latest);
    }

    /// Names each such generation. Call this once every tail has found its successor. Only the
    /// first call does anything.
    pub fn report_unread_generations(&mut self, listing: &Listing, tails: &Tails, setup: &Setup) {
        let last_grown_ns = std::mem::take(&mut self.last_grown_ns);
        if last_grown_ns.is_empty() {
            return;
        }
        let tracked: HashSet<_> = tails.values().map(|tail| tail.record.file).collect();
        for (id, file) in &listing.files {
            if file.selected_as.is_some() || file.stat.size == 0 || tracked.contains(id) {
                continue;
            }
            let is_generation_of = |log: &PathBuf| {
                // Rotation adds a number or a date, unlike the names of locks and backups.
                let after_log =
                    file.path.as_os_str().as_encoded_bytes().get(log.as_os_str().len() + 1);
                after_log.is_some_and(u8::is_ascii_digit)
                    && last_grown_ns
                        .get(log)
                        .is_some_and(|grown_ns| *grown_ns < file.stat.modified_ns)
            };
            if let Some(log) = shorter_names(&file.path).find(is_generation_of) {
                tracing::warn!(
                    "{}: {:?} looks like a generation of {log:?} that was written while the agent \
                     was stopped, and is not read; let `paths` match it, as `*.log*` does",
                    setup.outlet.stats,
                    file.path
                );
            }
        }
    }
}
