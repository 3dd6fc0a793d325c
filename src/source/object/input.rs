//! Reads one object: finds the cursor that belongs to it, and takes its batches.

use std::io::{self, Cursor as MemoryReader, Read};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::download::{Download, Downloads, Failure};
use super::options::ObjectSource;
use super::packing::{HEAD_BYTES, Packing, binary_format};
use super::record::{ObjectId, Record, StoredCursor, version_hash};
use super::sweep::Candidate;
use crate::channel::{Change, Cursor, Key};
use crate::event::{Batch, HeaderBuf};
use crate::source::finished::{next_lines, starts_with};
use crate::source::outlet::Outlet;
use crate::source::text::{
    ByteStream, Junction, LinePosition, LineSplitter, Refusal, TextState, is_bad_content,
    note_origin,
};
use crate::store::{Listed, Unreadable};

/// An object whose download has been asked for.
pub struct Planned {
    pub candidate: Candidate,
    download: Download,
    /// The byte at which the download starts. A packed object is downloaded from its start.
    download_start: u64,
    key: Key,
    /// The cursor of the channel that has least of the object.
    least: Option<(u64, Record)>,
    furthest_position: u64,
    /// The cursors of other content that had the object's URL.
    stale: Vec<StoredCursor>,
    /// Whether some channel has a part of this content already.
    is_begun: bool,
    /// Whether the object replaces a copy of itself that could not be read to its end.
    mends_broken: bool,
}

/// An object that is being read.
pub struct Input {
    pub candidate: Candidate,
    pub url: String,
    key: Key,
    record: Record,
    stream: ByteStream,
    failure: Failure,
    furthest_position: u64,
    headers: HeaderBuf,
    skip_lines: u64,
    /// The cursors of other content that had the object's URL, which go with the first batch.
    stale: Vec<Key>,
    /// Whether some channel never got the end of the content that the object has replaced.
    pub has_replaced_unread: bool,
    /// Whether the object replaces a copy of itself that could not be read to its end.
    pub mends_broken: bool,
    /// The number of a line that an earlier version ended in the middle of, and that is read again.
    pub completed_line: Option<u64>,
    /// The reason why the rest of the object can never be read.
    pub flaw: Option<String>,
    /// Whether a part of the object has been reported as not delivered.
    pub has_failed: bool,
}

/// One batch of an object, with the changes that commit with it.
pub struct Taken {
    pub batch: Batch,
    pub refused: Vec<(u64, Refusal)>,
    pub changes: Vec<Change>,
    pub is_last: bool,
}

/// An object's content after decompression.
struct Content {
    stream: ByteStream,
    packing: Option<Packing>,
    /// The reason why the object can never be read.
    flaw: Option<String>,
}

/// A stream that fails as its decoder has failed, after the bytes that came before the failure.
struct Broken(String);

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other(self.0.clone()))
    }
}

/// Returns the stream's first bytes, and a stream that still has them.
fn peek(mut stream: ByteStream) -> io::Result<(Vec<u8>, ByteStream)> {
    let mut head = Vec::new();
    match stream.by_ref().take(HEAD_BYTES).read_to_end(&mut head) {
        Err(error) if is_bad_content(&error) => stream = Box::new(Broken(error.to_string())),
        outcome => drop(outcome?),
    }
    Ok((head.clone(), Box::new(MemoryReader::new(head).chain(stream))))
}

impl Content {
    /// Opens a download that starts at the object's first byte.
    fn open(name: &str, download: Download) -> io::Result<Self> {
        let (mut head, mut stream) = peek(Box::new(download))?;
        let packing = Packing::of(name, &head);
        if let Some(packing) = packing {
            (head, stream) = peek(packing.unpack(stream)?)?;
        }
        Ok(match binary_format(name, &head) {
            None => Self { stream, packing, flaw: None },
            Some(format) => Self::unreadable(format!(
                "it is {format}, and not text that this source can read; leave it out with `exclude`"
            )),
        })
    }

    fn unreadable(flaw: String) -> Self {
        Self { stream: Box::new(io::empty()), packing: None, flaw: Some(flaw) }
    }
}

/// Returns true if this version of the object starts with everything that `stored` counts, as it
/// does if it was only touched, uploaded again or added to.
fn continues(stored: &StoredCursor, object: &Arc<Listed>, downloads: &Downloads) -> Result<bool> {
    let read = stored.resume.furthest.position;
    if read == 0 {
        return Ok(false);
    }
    let download = downloads.out_of_turn(object);
    let failure = download.failure.clone();
    let content = Content::open(&object.name, download);
    let outcome = content.and_then(|content| starts_with(content.stream, read, stored.record.crc));
    outcome.map_err(|error| failure.explain(error))
}

/// Passes over what an earlier version of the object had, which was read to its `end`. If that
/// version ended within a line, this also sets `splitter` to go on. `stream` must be at the start
/// of the content.
fn resume_grown(
    splitter: &mut LineSplitter,
    stream: &mut ByteStream,
    earlier: &Record,
    end: LinePosition,
) -> io::Result<Junction> {
    splitter.pass_over(earlier.encoding, &mut stream.by_ref().take(end.offset))?;
    let added;
    (added, *stream) = peek(std::mem::replace(stream, Box::new(io::empty())))?;
    let junction = splitter.junction(&earlier.text, &added);
    if let Junction::BeforeLineEnd(bytes) = junction {
        let mut line_end = vec![0; bytes];
        stream.read_exact(&mut line_end)?;
        splitter.resume(earlier.encoding, earlier.text.clone(), end.after(&line_end, 0), None);
    }
    Ok(junction)
}

impl Planned {
    /// Finds where reading of the object stopped, among its `cursors`, and asks for the rest.
    pub fn new(
        candidate: Candidate,
        id: ObjectId,
        mut cursors: Vec<StoredCursor>,
        downloads: &Downloads,
    ) -> Result<Self> {
        let object = &candidate.object;
        let mut own = cursors.iter().position(|stored| stored.record.is_of(object));
        for (index, stored) in cursors.iter().enumerate() {
            if own.is_none() && continues(stored, object, downloads)? {
                own = Some(index);
            }
        }
        let own = own.map(|index| cursors.swap_remove(index));
        let least = own.as_ref().and_then(|own| own.resume.least.as_ref());
        let least = least.and_then(|cursor| Some((cursor.position, cursor.state::<Record>()?)));
        let download_start = match &least {
            Some((position, record)) if record.is_of(object) && record.packing.is_none() => {
                *position
            }
            _ => 0,
        };
        // If nothing of a broken object was read, nothing tells a whole copy from other content.
        let is_unread_and_broken =
            |stored: &StoredCursor| stored.record.is_broken && stored.resume.furthest.position == 0;
        let mends_broken = cursors.iter().any(is_unread_and_broken)
            || own.as_ref().is_some_and(|own| own.record.is_broken && !own.record.is_of(object));
        Ok(Self {
            mends_broken,
            download: downloads.ask_for(object, download_start),
            download_start,
            least,
            furthest_position: own.as_ref().map_or(0, |own| own.resume.furthest.position),
            is_begun: own.is_some(),
            key: own.map_or_else(|| id.new_key(), |own| own.key),
            stale: cursors,
            candidate,
        })
    }

    /// Opens the object's stream where the channel that has least stands, and sets `splitter` there.
    pub fn begin(
        self,
        source: &ObjectSource,
        downloads: &Downloads,
        splitter: &mut LineSplitter,
    ) -> Result<Input> {
        let object = self.candidate.object.clone();
        let failure = self.download.failure.clone();
        let opened = if self.download_start == 0 {
            Content::open(&object.name, self.download)
        } else {
            Ok(Content { stream: Box::new(self.download), packing: None, flaw: None })
        };
        let mut content = match opened.map_err(|error| failure.explain(error)) {
            Err(error) if error.downcast_ref() == Some(&Unreadable::OddName) => {
                Content::unreadable(error.to_string())
            }
            outcome => outcome?,
        };
        let mut encoding = source.lines.encoding;
        let mut completed_line = None;
        splitter.resume(encoding, TextState::default(), LinePosition::default(), None);
        if let Some((offset, record)) = self.least {
            let position = LinePosition { offset, lines: record.lines, crc: record.crc };
            encoding = record.encoding;
            let junction = if record.is_finished && !record.is_of(&object) {
                let junction = resume_grown(splitter, &mut content.stream, &record, position);
                junction.map_err(|error| failure.explain(error))?
            } else {
                let mut passed = content.stream.by_ref().take(offset - self.download_start);
                io::copy(&mut passed, &mut io::sink()).map_err(|error| failure.explain(error))?;
                Junction::BetweenLines
            };
            match junction {
                Junction::BetweenLines => {
                    let mut again = downloads.out_of_turn(&object);
                    again.failure = failure.clone();
                    let start = || Ok(Content::open(&object.name, again)?.stream);
                    let recalled = splitter.recall(encoding, &record.text, offset, start);
                    let text = recalled.map_err(|error| failure.explain(error))?;
                    splitter.resume(encoding, text, position, None);
                }
                Junction::WithinLine => completed_line = Some(record.lines),
                Junction::BeforeLineEnd(_) | Junction::InJson => {}
            }
        }
        let position = splitter.position();

        let url = source.url_of(&object.name);
        let record = Record {
            url: Some(url.clone()),
            modified_ms: object.modified_ms,
            size: object.size,
            version: version_hash(&object),
            packing: content.packing,
            encoding,
            lines: position.lines,
            crc: position.crc,
            text: splitter.state().clone(),
            is_finished: false,
            is_broken: false,
        };
        Ok(Input {
            candidate: self.candidate,
            url,
            key: self.key,
            record,
            stream: content.stream,
            failure,
            furthest_position: self.furthest_position,
            headers: source.headers(&object.name),
            skip_lines: source.lines.skip_lines,
            has_replaced_unread: !self.is_begun
                && self.stale.iter().any(StoredCursor::is_unfinished),
            stale: self.stale.into_iter().map(|stored| stored.key).collect(),
            mends_broken: self.mends_broken,
            completed_line,
            flaw: content.flaw,
            has_failed: false,
        })
    }
}

impl Input {
    /// Returns the next lines and the cursor after them.
    pub fn read(&mut self, splitter: &mut LineSplitter, outlet: &Outlet) -> Result<Taken> {
        let record = &mut self.record;
        let plain_len = record.packing.is_none().then_some(record.size);
        let read = next_lines(splitter, &mut self.stream, plain_len, &self.key, outlet)
            .map_err(|error| self.failure.explain(error))?;
        let mut batch = read.lines.batch;
        let position = splitter.position();
        batch.common.set_all(&self.headers);
        let first_line = record.lines.max(self.skip_lines) + 1;
        note_origin(&mut batch, Path::new(&self.url), Some(first_line..=position.lines));
        record.lines = position.lines;
        record.crc = position.crc;
        record.text = splitter.state().clone();
        if let Some(cause) = read.broken {
            self.flaw = Some(format!(
                "everything after line {} cannot be read ({cause}); replace it with a whole copy",
                position.lines
            ));
        }
        let mut offset = position.offset;
        if read.is_finished {
            record.is_finished = true;
            record.is_broken = self.flaw.is_some();
            record.url = None;
            // A decoder may give up on a broken archive earlier than it did before a crash. The
            // channels must still come to agree, or the object would be read again at each sweep.
            offset = offset.max(self.furthest_position);
        }
        let mut changes = vec![(self.key.clone(), Some(Cursor::new(offset, &*record)?))];
        changes.extend(self.stale.drain(..).map(|key| (key, None)));
        Ok(Taken { batch, refused: read.lines.refused, changes, is_last: read.is_finished })
    }
}
