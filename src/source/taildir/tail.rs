//! One run of content with its cursor, in whichever file it now is.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::listing::FileId;
use super::signature::{Content, Fit, Signature};
use crate::base::clock::Clock;
use crate::base::disk::{Disk, Stat};
use crate::channel::{Cursor, CursorState};
use crate::source::outlet::Resume;
use crate::source::text::{ByteStream, LinePosition, LineSplitter};

/// What a cursor says. Its position is an offset in the unpacked content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub file: FileId,
    /// Where the content was first seen. That decides its group and its headers.
    pub origin: OsString,
    pub path: OsString,
    pub modified_ns: i64,
    /// Where a channel without a cursor begins.
    pub start: u64,
    /// Only as exact as `skip_lines` needs.
    pub lines: u64,
    pub signature: Signature,
    /// The size of a compressed file that has been read, or of a copy that ends before the cursor.
    pub spent_at: Option<u64>,
}

pub struct Tail {
    pub record: Record,
    pub position: u64,
    /// How far a line that is too long has been passed over.
    pub passed: Option<LinePosition>,
    /// The positions of the channels that are ahead, rising, and the signature at the last.
    pub ahead: Option<(Vec<u64>, Signature)>,
    /// The channels do not have `record` as it is.
    pub is_unsaved: bool,
    pub content: Option<Content>,
    /// Past the limit on handles, a file is opened anew for each turn.
    pub may_stay_open: bool,
    /// A compressed file in the middle of being read.
    pub unpacking: Option<Box<(ByteStream, LineSplitter)>>,
    /// The file as last seen, and since when it has been so.
    pub seen: Option<(Stat, Duration)>,
    /// The file as it was when it was synced. Nothing past that size is read.
    pub synced: Option<Stat>,
    /// The file as it was when nothing more could be taken from it.
    pub drained: Option<Stat>,
    /// How far to read before a younger file of the same name, and under `--once`.
    pub must_reach: u64,
    /// Its file now holds other content, so this is in a copy or nowhere.
    pub is_displaced: bool,
    /// For how many scans its file has been missing or displaced.
    pub missed: u32,
    /// Neither of its names is one to follow.
    pub is_dormant: bool,
}

impl CursorState for Record {
    const KIND: &'static str = "taildir";

    fn from_format_1(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

impl Record {
    pub fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    pub fn origin(&self) -> &Path {
        Path::new(&self.origin)
    }
}

impl Tail {
    pub fn new(record: Record, position: u64) -> Self {
        Self {
            record,
            position,
            passed: None,
            ahead: None,
            is_unsaved: true,
            content: None,
            may_stay_open: true,
            unpacking: None,
            seen: None,
            synced: None,
            drained: None,
            must_reach: 0,
            is_displaced: false,
            missed: 0,
            is_dormant: false,
        }
    }

    /// Starts from the channel that has least.
    pub fn resume(resume: Resume, skip_lines: u64) -> Option<Self> {
        let decode = |cursor: &Cursor| cursor.state::<Record>();
        let mut record = decode(&resume.furthest)?;
        let (position, lines) = match &resume.least {
            Some(least) => (least.position, decode(least)?.lines),
            None => (record.start, if record.start == 0 { 0 } else { skip_lines }),
        };
        let ahead = (position < resume.furthest.position).then(|| {
            record.spent_at = None;
            (resume.stops, record.signature.clone())
        });
        record.lines = lines;
        Some(Self { ahead, is_unsaved: !resume.is_agreed, ..Self::new(record, position) })
    }

    pub fn save(&mut self) -> io::Result<Cursor> {
        self.is_unsaved = false;
        Cursor::new(self.position, &self.record)
    }

    /// Of the most that any channel has.
    pub fn signature(&self) -> &Signature {
        self.ahead.as_ref().map_or(&self.record.signature, |(_, signature)| signature)
    }

    pub fn observe(&mut self, stat: Stat, clock: &dyn Clock) {
        if self.seen.is_none_or(|(seen, _)| seen != stat) {
            self.seen = Some((stat, clock.elapsed()));
        }
    }

    pub fn stat(&self) -> Option<Stat> {
        self.seen.map(|(stat, _)| stat)
    }

    pub fn quiet(&self, clock: &dyn Clock) -> Duration {
        self.seen.map_or(Duration::ZERO, |(stat, since)| quiet(stat.modified_ns, since, clock))
    }

    pub fn is_lost(&self) -> bool {
        self.is_displaced || self.missed > 0 && self.content.is_none()
    }

    /// Missing from one listing may only be a rename under way.
    pub fn is_rotated(&self) -> bool {
        self.missed > 1 || self.record.path != self.record.origin
    }

    pub fn is_due(&self) -> bool {
        !self.is_lost() && !self.is_dormant && self.drained != self.stat()
    }

    /// `None` if the file has moved since the last scan.
    pub fn open(&mut self, disk: &dyn Disk) -> io::Result<Option<Content>> {
        if self.content.is_none() {
            let path = self.record.path();
            self.content = self.record.file.open(disk, path)?.map(|file| Content::new(file, path));
        }
        Ok(self.content.clone())
    }

    /// Looks whether the file still holds this content, and lets go of it if not.
    pub fn verify(&mut self, content: &Content) -> io::Result<bool> {
        let holds = match self.signature().fit(content)? {
            Fit::Whole => true,
            Fit::Short => self.may_be_short(),
            Fit::Other => false,
        };
        if !holds {
            (self.is_displaced, self.content, self.unpacking) = (true, None, None);
        }
        Ok(holds)
    }

    /// A copy can end before the cursor, when more was read between the copy and the truncation.
    fn may_be_short(&self) -> bool {
        self.record.spent_at.is_some() || self.ahead.is_some() && self.is_rotated()
    }

    /// Goes on in another file.
    pub fn move_to(
        &mut self,
        file: FileId,
        path: PathBuf,
        content: Content,
        spent_at: Option<u64>,
    ) {
        let spent_at = spent_at.filter(|_| self.ahead.is_none());
        let record = Record { file, path: path.into(), spent_at, ..self.record.clone() };
        let (ahead, content) = (self.ahead.take(), Some(content));
        *self = Self { ahead, content, ..Self::new(record, self.position) };
    }
}

/// How long a file has been unchanged. Its own time may be in the future.
pub fn quiet(changed_ns: i64, seen_since: Duration, clock: &dyn Clock) -> Duration {
    let age_ms = (clock.wall_ms() - changed_ns / 1_000_000).max(0);
    Duration::from_millis(age_ms as u64).max(clock.elapsed().saturating_sub(seen_since))
}

#[test]
fn a_version_1_cursor_is_read() {
    let mut cursors = crate::testing::stored_cursors("taildir-v1").into_iter();
    let furthest = cursors.find(|cursor| cursor.position == 8).unwrap();
    let resume =
        Resume { least: Some(furthest.clone()), furthest, stops: vec![8], is_agreed: true };
    let record = Tail::resume(resume, 0).unwrap().record;
    assert_eq!((record.path.to_str(), record.spent_at), (Some("/var/log/shop/app.log"), None));
}
