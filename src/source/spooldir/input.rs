//! Reads one spool file: finds the cursor that belongs to it, and takes its batches.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::names;
use super::options::{OnComplete, Spooldir, SpooldirOptions};
use super::record::{self, Record};
use super::stream::{Content, Reading};
use super::takeover;
use crate::base::disk::{Disk, File, Stat};
use crate::channel::{Change, Cursor, Key};
use crate::event::{Batch, HeaderBuf, Layout};
use crate::source::Outlet;
use crate::source::finished::{NextLines, next_lines};
use crate::source::outlet::Resume;
use crate::source::sample::add_file_headers;
use crate::source::text::{ByteStream, LinePosition, LineSplitter, Lines, note_origin};

/// A file that has settled, and is open.
pub struct Opened {
    /// The path relative to the spool folder, which may be a claimed name.
    pub path: PathBuf,
    pub file: Arc<dyn File>,
    pub stat: Stat,
}

/// A spool file that is being read.
pub struct Input {
    pub opened: Opened,
    pub key: Key,
    pub record: Record,
    stream: ByteStream,
    stream_len: Option<u64>,
    headers: HeaderBuf,
    full_path: PathBuf,
    skip_lines: u64,
    /// The cursors of earlier files on this inode, which are forgotten with the first batch.
    pub stale: Vec<Key>,
}

/// What the channels have stored about one file.
pub struct StoredCursor {
    pub key: Key,
    pub resume: Resume,
    /// The state of the furthest cursor.
    pub record: Record,
}

/// Returns the cursors on this file's inode. Those of its other hard links are left out, since each
/// link counts as a file of its own.
pub fn cursors_for(
    disk: &dyn Disk,
    options: &SpooldirOptions,
    outlet: &Outlet,
    path: &Path,
    stat: &Stat,
) -> Vec<StoredCursor> {
    let is_still_at = |other: &Path| {
        disk.stat(&options.dir.join(other)).is_ok_and(|found| found.inode == stat.inode)
    };
    let cursors = outlet.keys(&stat.inode.to_be_bytes()).into_iter().filter_map(|key| {
        let resume = outlet.resume(&key)?;
        let record = resume.furthest.state::<Record>()?;
        // Once a link is retired, its name is gone while its cursor is still there. Another link
        // then looks like the same file under a new name, and must not be taken for read.
        let may_be_retired_link = record.has_hard_links
            && record.is_finished
            && record.is_unchanged(stat)
            && options.on_complete != OnComplete::Keep;
        let is_other_link =
            record.path() != path && (may_be_retired_link || is_still_at(record.path()));
        if is_other_link { None } else { Some(StoredCursor { key, resume, record }) }
    });
    cursors.collect()
}

impl Input {
    /// Finds where reading of the file stopped, and sets `splitter` there.
    pub fn begin(
        disk: &dyn Disk,
        spooldir: &Spooldir,
        outlet: &Outlet,
        opened: Opened,
        splitter: &mut LineSplitter,
    ) -> io::Result<Self> {
        let options = &spooldir.files;
        let stat = opened.stat;
        let path = names::unclaimed(&opened.path);
        let content = Content::new(opened.file.clone(), stat.size)?;
        let mut own = None;
        let mut stale = Vec::new();
        for stored in cursors_for(disk, options, outlet, &path, &stat) {
            if own.is_none() && continues(options, &stored, &path, &stat, &content)? {
                own = Some(stored);
            } else {
                stale.push(stored.key);
            }
        }
        // Only a file that was counted from its start can have a receipt.
        let is_counted = options.receipts.is_some()
            && own.as_ref().is_none_or(|own| own.record.joined_lines.is_some());
        let (key, least, reading) = match own {
            Some(own) => (own.key, own.resume.least, own.record.reading),
            None => (record::new_key(stat.inode), None, Reading::choose(spooldir, &path)),
        };
        let least = least.and_then(|cursor| Some((cursor.state::<Record>()?, cursor.position)));
        let position = match &least {
            Some((record, at)) => record.line_position(*at),
            None => match takeover::bytes_sent(disk, options, &path, &stat)? {
                Some(sent) => Content::new(opened.file.clone(), sent)?.end(reading)?,
                None => LinePosition::default(),
            },
        };
        let joined_lines = least.as_ref().and_then(|(record, _)| record.joined_lines);
        let (mut flaws, text) =
            least.map(|(record, _)| (record.flaws, record.text)).unwrap_or_default();
        // If the file is still broken, reading on finds that again.
        flaws.broken = None;
        let encoding = reading.stream_encoding();
        let start = || content.stream_from(reading, 0);
        let text = splitter.recall(encoding, &text, position.offset, start)?;
        splitter.resume(encoding, text.clone(), position, None);

        let mut headers = HeaderBuf::default();
        let full_path = options.dir.join(&path);
        let file_header = options.file_header.as_deref();
        add_file_headers(&mut headers, &full_path, file_header, options.basename_header.as_deref());
        let record = Record {
            path: path.as_os_str().as_bytes().to_vec(),
            born_ns: stat.born_ns,
            modified_ns: stat.modified_ns,
            size: stat.size,
            head_crc: content.head_crc(),
            reading,
            lines: position.lines,
            crc: position.crc,
            is_finished: false,
            flaws,
            joined_lines: is_counted.then_some(joined_lines.unwrap_or(0)),
            text,
            has_hard_links: stat.has_hard_links,
        };
        let stream = content.stream_from(reading, position.offset)?;
        let stream_len = content.plain_len(reading);
        let skip_lines = spooldir.lines.skip_lines;
        Ok(Self { opened, key, record, stream, stream_len, headers, full_path, skip_lines, stale })
    }

    /// Returns the next lines and the cursor after them, or `None` if someone is writing the file.
    pub fn read(
        &mut self,
        splitter: &mut LineSplitter,
        outlet: &Outlet,
    ) -> io::Result<Option<(Lines, Vec<Change>)>> {
        let NextLines { mut lines, is_finished, broken } =
            next_lines(splitter, &mut self.stream, self.stream_len, &self.key, outlet)?;
        self.record.flaws.broken = broken;
        self.record.is_finished = is_finished;
        let file = &self.opened.file;
        let has_changed = !self.record.is_unchanged(&file.stat()?);
        if has_changed || (self.record.is_finished && file.has_writer() == Some(true)) {
            return Ok(None);
        }

        if self.record.is_finished {
            // A shipper should not push the host's own data out of the page cache.
            file.shed_cache();
        }
        lines.batch.common.set_all(&self.headers);
        self.record.text = splitter.state().clone();
        if let (Some(joined), Some(input)) =
            (&mut self.record.joined_lines, record::input_id(&self.key))
        {
            *joined += joined_lines(&lines.batch);
            lines.batch.common.set_input_id(input);
        }
        for &(line, why) in &lines.refused {
            self.record.flaws.refuse(line, why);
        }
        let position = splitter.position();
        let first_line = self.record.lines.max(self.skip_lines) + 1;
        note_origin(&mut lines.batch, &self.full_path, Some(first_line..=position.lines));
        self.record.lines = position.lines;
        self.record.crc = position.crc;
        let mut changes =
            vec![(self.key.clone(), Some(Cursor::new(position.offset, &self.record)?))];
        changes.extend(self.stale.drain(..).map(|key| (key, None)));
        Ok(Some((lines, changes)))
    }
}

/// Counts the lines that were joined to an earlier line of the same event.
fn joined_lines(batch: &Batch) -> u64 {
    match batch.layout {
        Layout::Lines => 0,
        Layout::Records => {
            // A rejected event holds raw bytes, in which an LF may be half of a UTF-16 character.
            let events = batch.iter().filter(|event| event.rejected.is_none());
            events.map(|event| memchr::memchr_iter(b'\n', event.body).count() as u64).sum()
        }
    }
}

/// Returns true if the file is the one in `record`, though it may have been touched or have grown.
fn continues(
    options: &SpooldirOptions,
    StoredCursor { record, resume, .. }: &StoredCursor,
    path: &Path,
    stat: &Stat,
    content: &Content,
) -> io::Result<bool> {
    if record.is_unchanged(stat) {
        return Ok(record.head_crc == content.head_crc());
    }
    // An inode is soon used again, perhaps for a file with the same start, such as a title row.
    // Without a birth time, only the name shows that the file is the same, and after a delete not
    // even the name does.
    let is_deleted = record.is_finished && options.on_complete == OnComplete::Delete;
    let is_same_file = match stat.born_ns {
        Some(_) => record.may_be(stat),
        None => record.path() == path && !is_deleted,
    };
    let read = resume.furthest.position;
    Ok(is_same_file && read > 0 && content.starts_with(record.reading, read, record.crc)?)
}
