//! `journald` reads the entries of systemd's journal files, each exactly once.
//!
//! A file's entries are only ever appended, and the file keeps its id when it is rotated. So a
//! cursor is that id and a count of entries, which no change of the clock can upset.
//!
//! Read `follower.rs` first, which has the main loop. `file.rs` reads the binary format.
//! `copies.rs` follows the journal's move from `/run`, and `removal.rs` counts what is lost.

mod copies;
mod entry;
mod file;
mod follower;
mod listing;
mod options;
mod progress;
mod reader;
mod removal;

use std::path::Path;
use std::sync::Arc;

use super::SourceOptions;
use super::outlet::{Driver, Outlet};
use super::sample::{self, Sample, SampleLine};
use crate::event::{BatchBuilder, HeaderBuf};
use crate::part::{Context, Runner};
use entry::Entry;
use follower::Follower;
pub use options::Journald;

impl SourceOptions for Journald {
    fn describe(&self) -> String {
        format!("the journal in {}", self.folder_names())
    }

    fn open(&self, context: Context, outlet: Arc<Outlet>) -> anyhow::Result<Runner> {
        let follower = Follower::new(self.clone(), outlet.clone(), context.once);
        Ok(Driver::new(follower, outlet).into_runner(context))
    }

    /// Reads a sample in the form that `journalctl --output=json` prints.
    fn read_sample(&self, text: &[u8], _: &Path) -> anyhow::Result<Sample> {
        let mut sample = sample::bodies(text);
        for (number, line) in &mut sample {
            let SampleLine::Event(batch) = line else { continue };
            let mut entry =
                batch.iter().find_map(|event| Entry::from_json(event.body)).ok_or_else(|| {
                    anyhow::anyhow!(
                        "line {number} is no entry; use `journalctl --all --output=json`"
                    )
                })?;
            let mut alone = BatchBuilder::default();
            entry.push_to(&mut alone);
            *batch = alone.finish(HeaderBuf::default());
        }
        Ok(sample)
    }
}
