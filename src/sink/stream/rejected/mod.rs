//! Keeps the events that a sink cannot send, in `rejected/<sink>/<date>/<reason>.log` or `.jsonl`.

pub mod store;

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use parking_lot::RwLock;

use crate::base::disk::{Access, Disk, FileKind, absent_is_none};
use crate::part::Context;
use crate::sink::rejected::{RecordWriter, Refused, RejectedFormat};
use crate::telemetry::RejectedTally;

const FOLDER: &str = "rejected";
/// The limit on each sink's rejected events, so that a faulty sender cannot fill the disk under the
/// channels.
const KEPT_GIB_MAX: u64 = 4;

/// This lock is held for reading while a sink adds to its files, and for writing while a replay
/// takes a file away.
pub static APPENDING: RwLock<()> = RwLock::new(());

pub struct Rejects {
    context: Context,
    folder: PathBuf,
    format: RejectedFormat,
    records: RecordWriter,
    /// For each reason and format, the tally of the unsaved events and their lines.
    unsaved: BTreeMap<(String, RejectedFormat), (RejectedTally, Vec<u8>)>,
    /// For each reason, the file that the log has last named.
    announced: BTreeMap<String, PathBuf>,
    /// The bytes that may be added before the folder is measured again.
    room: u64,
}

impl Rejects {
    pub fn new(context: Context, data_dir: &Path, format: RejectedFormat, writer_id: u64) -> Self {
        let folder = folder_of(data_dir, &context.stats.name);
        make_private(&folder);
        context.stats.with_unreplayed(|unreplayed| {
            unreplayed.location = folder.display().to_string();
            unreplayed.is_text = format == RejectedFormat::Text;
        });
        let records = RecordWriter::new(context.stats.clone(), writer_id);
        Self {
            context,
            folder,
            format,
            records,
            unsaved: BTreeMap::new(),
            announced: BTreeMap::new(),
            room: 0,
        }
    }

    pub fn add(&mut self, refused: &Refused<'_>) {
        let format = self.format.for_event(&refused.event);
        let (tally, lines) = self.unsaved.entry((refused.reason.to_owned(), format)).or_default();
        if lines.is_empty() {
            self.records.show(refused);
        }
        let origin = self.records.origin_key(&refused.event, refused.reason);
        tally.add(origin, 1, || self.records.example(refused));
        self.records.write(refused, format, lines);
    }

    pub fn is_saved(&self) -> bool {
        self.unsaved.is_empty()
    }

    /// Makes the added events durable. After an error it may be called again.
    pub fn save(&mut self) -> Result<()> {
        let Context { disk, clock, stats, .. } = &self.context;
        while let Some(entry) = self.unsaved.first_entry() {
            let (reason, format) = entry.key();
            let (tally, lines) = entry.get();
            let _appending = APPENDING.read();
            if self.room == 0 {
                let kept = bytes_below(&**disk, &self.folder)
                    .with_context(|| format!("cannot read {:?}", self.folder))?;
                self.room = (KEPT_GIB_MAX << 30).saturating_sub(kept);
                ensure!(
                    self.room > 0,
                    "{:?} has reached its limit of {KEPT_GIB_MAX} GiB; replay, move or delete its files",
                    self.folder
                );
            }
            let date = jiff::Timestamp::from_millisecond(clock.wall_ms())?.strftime("%Y-%m-%d");
            let folder = self.folder.join(date.to_string());
            let path = folder.join(match format {
                RejectedFormat::Text => format!("{reason}.log"),
                RejectedFormat::Json => format!("{reason}{}", RejectedFormat::JSON_SUFFIX),
            });
            append(&**disk, &self.folder, &path, lines)
                .with_context(|| format!("cannot keep rejected events in {path:?}"))?;
            self.room = self.room.saturating_sub(lines.len() as u64);
            stats.reject(reason, tally.events());
            let location = self.folder.to_string_lossy();
            stats.with_unreplayed(|unreplayed| unreplayed.store(tally, &location));
            if self.announced.insert(reason.clone(), path.clone()).as_ref() != Some(&path) {
                tracing::warn!("{stats}: events rejected as {reason} are kept in {path:?}");
            }
            entry.remove();
        }
        stats.save_unreplayed();
        Ok(())
    }
}

pub fn folder_of(data_dir: &Path, sink: &str) -> PathBuf {
    data_dir.join(FOLDER).join(sink)
}

/// Lets only the agent's user read rejected events, whatever the umask. A failure is only a
/// warning, since some file systems have no modes.
pub fn make_private(sink_folder: &Path) {
    let folder = sink_folder.parent().unwrap_or(sink_folder);
    if let Err(error) =
        absent_is_none(std::fs::set_permissions(folder, Permissions::from_mode(0o700)))
    {
        tracing::warn!("cannot make {folder:?} private: {error}");
    }
}

fn bytes_below(disk: &(dyn Disk + 'static), path: &Path) -> io::Result<u64> {
    match absent_is_none(disk.stat(path))? {
        Some(stat) if stat.kind == FileKind::Folder => {
            disk.names(path)?.iter().map(|name| bytes_below(disk, &path.join(name))).sum()
        }
        stat => Ok(stat.map_or(0, |stat| stat.size)),
    }
}

fn append(
    disk: &(dyn Disk + 'static),
    sink_folder: &Path,
    path: &Path,
    lines: &[u8],
) -> io::Result<()> {
    let folder = path.parent().unwrap_or(sink_folder);
    if !disk.exists(path)? {
        disk.create_durable_folders(folder)?;
        make_private(sink_folder);
    }
    let file = disk.open(path, Access::Write)?;
    disk.sync_folder(folder)?;
    let mut end = file.stat()?.size;
    // A crash may have left half a line, which must not run into the next.
    let mut last = *b"\n";
    file.read_at(&mut last, end.saturating_sub(1))?;
    if last != *b"\n" {
        file.write_at(b"\n", end)?;
        end += 1;
    }
    file.write_at(lines, end).and_then(|()| file.sync()).inspect_err(|_| drop(file.set_size(end)))
}
