//! `taildir` follows growing files, and delivers each line once through rotation and restarts.
//!
//! # How a log is followed
//!
//! Neither a name nor an inode identifies a log. Rotation gives the name to a new file, and a
//! truncation or a reused inode puts other lines in the same file. So the source follows *content*.
//! A *tail* is one run of content together with its cursor. The cursor holds the position up to
//! which lines have been sent, and a *signature*: a few checksums of all that has been seen, by
//! which the content can be recognised in any file.
//!
//! At each `poll_interval` the source *scans*: it lists the folders and matches the files to the
//! tails. Suppose that it follows `app.log`, and the log is rotated.
//!
//! - **By renaming.** The file is now `app.log.1`. It is the same file with the same content, so
//!   its tail reads on. The new `app.log` gets a tail of its own, whose lines go after those that
//!   the old file already holds.
//! - **By copying and truncating.** First `app.log.1` appears, and only repeats the start of the
//!   tail's content. It might be a copy in the making, so it waits. Then `app.log` fails the check
//!   of its signature, and the tail is *lost*. The scan finds the signature in `app.log.1`, which
//!   becomes the tail's *successor*, and reading goes on there at the same position. The truncated
//!   `app.log` gets a new tail.
//! - **By compressing.** `app.log.1` is deleted and `app.log.1.gz` appears. Positions and
//!   signatures count decompressed bytes, so the archive is a successor like any other.
//! - **By deleting.** If the file is still open, the tail is read to its end through the handle.
//!   Otherwise, if no successor turns up, the bytes seen but not read are reported as lost.
//!
//! A rotation while the agent is down is handled in the same way, since the cursors hold all the
//! evidence. Content decides each match. Names and times count only where the content is too short
//! to be conclusive, or is the same in several files.
//!
//! A file without a tail is *untracked*. It ends up as a successor, as a copy that is passed over,
//! or as a new log. A tail is in one of these states:
//!
//! | State | Meaning | What comes next |
//! |---|---|---|
//! | `Listed` | A listed file holds the content | `Missed` if a scan lacks the file, or `Lost` if the file's content changes |
//! | `Missed` | One scan lacked the file, which a rename can cause | `Listed` if the file is back; else `Unlisted` if it is open, or `Lost` if not |
//! | `Unlisted` | The file is deleted or moved away, and is read through its handle | `Listed` if the file returns or has a successor; `Lost` once it is read and closed |
//! | `Lost` | No known file holds the content, and unread bytes are reported after a second | `Listed` if the file returns or has a successor; kept only as its cursor after a while, and forgotten after `forget_after` |
//!
//! # Invariants
//!
//! - Only bytes that have been synced are recorded or read, so a power cut cannot leave a file
//!   shorter than its cursor.
//! - A file is verified after it is read or compared, so a truncation in between is always noticed.
//! - Where the evidence is weak, lines are repeated and counted rather than lost.
//! - The source's watermark is the least of its files' watermarks (`watermark.rs`).
//! - A tail's position never goes back. Content that starts over is a new tail with a new key.
//!
//! # Where to read
//!
//! Start with `tailer.rs`, which has the main loop, and then `tail.rs` and `reader.rs`. The folder
//! `files` lists what is on disk, `content` reads and recognises it, and `rotation` matches files
//! to tails. `pods` adds what Kubernetes knows about a log.

mod column_names;
mod content;
mod files;
mod handover;
mod options;
mod pods;
mod reader;
mod record;
mod rotation;
mod rounds;
mod saver;
mod setup;
mod tail;
mod tailer;
#[cfg(test)]
mod tests;
mod unfinished;
mod watermark;

use std::path::Path;
use std::sync::Arc;

use anyhow::Context as _;

use super::SourceOptions;
use super::outlet::{Driver, Outlet, StoredCursors, count_inputs};
use super::sample::{self, Sample};
use crate::part::{Context, Runner};
use crate::store::Destination;
pub use content::{Content, Kind as ContentKind};
pub use options::{Taildir, TaildirOptions};
pub use pods::UNKNOWN_POD;
pub use tailer::Tailer;

impl SourceOptions for Taildir {
    fn describe(&self) -> String {
        let mut folders: Vec<_> =
            self.patterns.iter().map(|(pattern, _)| pattern.base.to_string_lossy()).collect();
        folders.dedup();
        format!("growing files in {}", folders.join(", "))
    }

    fn line_rules_mut(&mut self) -> Option<&mut super::text::LineRules> {
        Some(&mut self.lines)
    }

    fn would_read(
        &self,
        now_ms: i64,
        object_at: &dyn Fn(i64) -> Option<Destination>,
    ) -> Option<Destination> {
        object_at(now_ms).filter(|object| {
            object.split_scheme().is_none() && self.pattern_of(Path::new(&object.url)).is_some()
        })
    }

    fn can_resume_from(&self, stored: &StoredCursors) -> bool {
        stored.contains_key(tailer::STARTED)
            || count_inputs(stored) == 0
            || stored.values().any(|cursor| cursor.state::<record::Record>().is_some())
    }

    fn decoding(&self) -> Option<super::Decoding> {
        super::Decoding::of(&self.lines)
    }

    fn read_sample(&self, text: &[u8], path: &Path) -> anyhow::Result<Sample> {
        Ok(sample::lines(self.lines.clone(), text, &self.headers(path, path)))
    }

    fn connect(&self, context: &Context) -> Option<anyhow::Result<()>> {
        let kubernetes = self.kubernetes.as_ref()?;
        let list = async { kubernetes.server()?.list_pods(&kubernetes.node).await.map(drop) };
        Some(context.runtime.block_on(list).context("cannot list the node's pods"))
    }

    fn open(&self, context: Context, outlet: Arc<Outlet>) -> anyhow::Result<Runner> {
        let mut tailer = Tailer::open(self.clone(), context.disk.clone(), outlet.clone())?;
        if let Some(kubernetes) = &self.kubernetes {
            tailer.use_pods(pods::Pods::open(kubernetes, &context, &outlet)?);
        }
        if context.once {
            tailer.end_when_read()
        } else {
            tailer.watch_folders()
        }
        Ok(Driver::new(tailer, outlet).into_runner(context))
    }
}
