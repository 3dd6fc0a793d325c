//! What a cursor stores about a spool file, and the keys under which it is stored.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::stream::Reading;
use crate::base::disk::Stat;
use crate::channel::{CursorState, Key};
use crate::event::InputId;
use crate::source::text::{LinePosition, Refusal, TextState};

/// Every frame of a file repeats its flaws, so only this many are listed one by one.
const FLAWS_LISTED_MAX: usize = 1000;
const RECEIPT_NOTE: &[u8] = b":receipt";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// The file's path, relative to the spool folder.
    #[serde(with = "serde_bytes")]
    pub path: Vec<u8>,
    pub born_ns: Option<i64>,
    pub modified_ns: i64,
    pub size: u64,
    /// The checksum of the file's leading bytes.
    pub head_crc: u32,
    /// How the file is read. It is finished as it was begun, even if the config has changed since.
    pub reading: Reading,
    pub lines: u64,
    /// The checksum of everything read so far, after decompression.
    pub crc: u32,
    pub is_finished: bool,
    #[serde(default, skip_serializing_if = "Flaws::is_empty")]
    pub flaws: Flaws,
    /// The number of lines that were joined to an earlier one. It is set only if the file is
    /// counted for a receipt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub joined_lines: Option<u64>,
    #[serde(default)]
    pub text: TextState,
    /// Whether the file had other names when it was opened.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_hard_links: bool,
}

/// The parts of a file that were not delivered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flaws {
    /// Each run of refused lines, as its first line, its last line and the reason.
    refused: Vec<(u64, u64, Refusal)>,
    /// The number of refused lines beyond those in `refused`.
    unlisted: u64,
    /// The reason why the file could not be read past its last delivered line.
    pub broken: Option<String>,
}

/// Makes the key of a new cursor. It starts with the inode, so that a file's cursors are quick to
/// find, and ends in a random number, because an inode can come to hold another file.
pub fn new_key(inode: u64) -> Key {
    [inode.to_be_bytes(), fastrand::u64(..).to_be_bytes()].concat()
}

pub fn input_id(key: &[u8]) -> Option<InputId> {
    key.try_into().ok().map(InputId::from_be_bytes)
}

/// Returns the key of the note beside a file's cursor, which has the position that the file's last
/// receipt was for.
pub fn receipt_key(key: &[u8]) -> Key {
    [key, RECEIPT_NOTE].concat()
}

pub fn is_receipt_key(key: &[u8]) -> bool {
    key.strip_suffix(RECEIPT_NOTE).and_then(input_id).is_some()
}

pub fn inode_of(key: &[u8]) -> Option<u64> {
    key.first_chunk().map(|bytes| u64::from_be_bytes(*bytes))
}

impl CursorState for Record {
    const KIND: &'static str = "spooldir";

    fn from_format_1(bytes: &[u8]) -> Option<Self> {
        let (old, []) = postcard::take_from_bytes::<format1::Record>(bytes).ok()? else {
            return None;
        };
        Some(Self {
            path: old.path,
            born_ns: old.born_ns,
            modified_ns: old.modified_ns,
            size: old.size,
            head_crc: old.head_crc,
            reading: Reading {
                compression: old.compression,
                encoding: old.encoding,
                is_decoded_first: true,
            },
            lines: old.lines,
            crc: old.crc,
            is_finished: old.is_finished,
            flaws: Flaws { refused: old.refused, unlisted: old.unlisted, broken: old.broken },
            joined_lines: None,
            text: TextState::default(),
            has_hard_links: false,
        })
    }
}

impl Record {
    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path))
    }

    pub fn line_position(&self, position: u64) -> LinePosition {
        LinePosition { offset: position, lines: self.lines, crc: self.crc }
    }

    /// Returns true if the file has lines, and none of them became an event.
    pub fn is_skipped_whole(&self) -> bool {
        self.lines > 0 && !self.text.has_events()
    }

    pub fn is_unchanged(&self, stat: &Stat) -> bool {
        self.may_be(stat) && (self.size, self.modified_ns) == (stat.size, stat.modified_ns)
    }

    /// Returns false if the birth times show `stat` to be another file's. They count only where
    /// both are known, since a kernel upgrade can make them appear.
    pub fn may_be(&self, stat: &Stat) -> bool {
        self.born_ns.zip(stat.born_ns).is_none_or(|(recorded, found)| recorded == found)
    }
}

impl Flaws {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn refuse(&mut self, line: u64, why: Refusal) {
        let is_full = self.refused.len() >= FLAWS_LISTED_MAX;
        match self.refused.last_mut() {
            Some((_, last, same)) if *same == why && *last + 1 == line => *last = line,
            _ if is_full => self.unlisted += 1,
            _ => self.refused.push((line, line, why)),
        }
    }

    pub fn refused_lines(&self) -> u64 {
        self.unlisted + self.refused.iter().map(|(first, last, _)| last - first + 1).sum::<u64>()
    }

    /// Returns one sentence for each flaw. `lines` is the number of lines that were read.
    pub fn describe(&self, lines: u64) -> Vec<String> {
        let refused = self.refused.iter().map(|&(first, last, why)| {
            let which = if first == last {
                format!("line {first}")
            } else {
                format!("lines {first} to {last}")
            };
            format!("{which}: {}", why.explanation())
        });
        let unlisted = (self.unlisted > 0).then(|| format!("{} more refused lines", self.unlisted));
        let broken = self.broken.iter().map(|cause| {
            format!("everything after line {lines}: cannot be read ({cause}); get a whole copy")
        });
        refused.chain(unlisted).chain(broken).collect()
    }
}

/// A spool file's cursor as format 1 stored it. The encoding is postcard's, so the order and the
/// types of the fields must not change.
mod format1 {
    use serde::Deserialize;

    use crate::source::text::{Compression, Encoding, Refusal};

    #[derive(Deserialize)]
    pub struct Record {
        pub path: Vec<u8>,
        pub born_ns: Option<i64>,
        pub modified_ns: i64,
        pub size: u64,
        pub head_crc: u32,
        pub compression: Option<Compression>,
        pub encoding: Encoding,
        pub lines: u64,
        pub crc: u32,
        pub is_finished: bool,
        pub refused: Vec<(u64, u64, Refusal)>,
        pub unlisted: u64,
        pub broken: Option<String>,
    }
}

#[test]
fn a_version_1_cursor_is_read() {
    let cursor = &crate::testing::stored_cursors("data-v1/channels/records")[0];
    let record = cursor.state::<Record>().unwrap();
    assert_eq!((record.path(), record.lines, record.size), (Path::new("sales.log"), 11, 79));
    assert!(record.is_finished && record.flaws.is_empty() && cursor.position == 79);
}
