//! What a cursor stores about a tail. The cursor's position is an offset in the decompressed
//! content.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::content::last_lines::LastLines;
use super::content::signature::{Signature, Window, checkpoint_ends};
use super::files::listing::FileId;

use crate::base::checksum;
use crate::channel::CursorState;
use crate::source::text::TextState;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub file: FileId,
    /// The path by which the content was first selected, which decides its group and its headers.
    #[serde(with = "path_bytes")]
    pub origin: PathBuf,
    /// The path at which the tail's file was last seen.
    #[serde(with = "path_bytes")]
    pub path: PathBuf,
    /// The file's modification time when the content was last seen to grow.
    pub modified_ns: i64,
    /// The time at which the content began, or zero if that is unknown. A file that was last
    /// written before this time is no copy of it.
    pub began_ns: i64,
    /// The time at which the source first saw the content, or zero in a cursor that lacks it.
    pub followed_since_ms: i64,
    /// The offset at which reading began, and at which a channel without a cursor begins.
    pub start: u64,
    /// The number of lines before the cursor, which is exact only if `start` is zero.
    pub lines: u64,
    #[serde(default)]
    pub text: TextState,
    /// The signature of all that has been seen and synced, whether it has been read or not.
    pub seen: Signature,
    /// The checksum of the last bytes that were read, which a successor must have too.
    pub before_cursor: Window,
    /// The lines before the cursor, by which the log is recognised after an edit. They are dropped
    /// once a loss is reported.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_lines: Option<LastLines>,
    /// Whether the last event was sent without its newline.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_mid_line: bool,
    /// Whether the file ended in zeros when the content was last seen to grow.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_padded: bool,
    /// The size of the file, if the file is compressed and `seen` was taken from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub archive_size: Option<u64>,
    /// Whether the file is taken for a copy, which cannot grow. If it grows all the same, it
    /// becomes a log of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_copy: bool,
    /// Whether the config selects neither the file's first name nor its present one. Such a tail
    /// keeps its cursor but is not read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_dormant: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loss: Option<Loss>,
}

/// The record that no known file holds a tail's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    pub at_ms: i64,
    /// Whether the tail's file is still there, with other content.
    pub is_truncated: bool,
    /// The offset from which the unread bytes have been reported as lost, if they have been.
    pub reported_from: Option<u64>,
}

impl Record {
    /// Returns this record with its progress in reading set back to that of `earlier`.
    pub fn with_progress_of(&self, earlier: &Self) -> Self {
        let Self { lines, before_cursor, is_mid_line, .. } = *earlier;
        let text = earlier.text.clone();
        let last_lines = earlier.last_lines.clone();
        Self { lines, before_cursor, is_mid_line, text, last_lines, ..self.clone() }
    }
}

impl CursorState for Record {
    const KIND: &'static str = "taildir";

    fn from_format_1(bytes: &[u8]) -> Option<Self> {
        let old: format1::Record = postcard::from_bytes(bytes).ok()?;
        let is_compressed = old.before_cursor.is_none();
        // For a plain file, `spent_at` means that it is a copy that ends before the cursor.
        let short_size = if is_compressed { None } else { old.spent_at };
        let head = &old.head[..old.head.len().min(short_size.unwrap_or(u64::MAX) as usize)];
        let head_len = head.len() as u64;
        let before_cursor = (old.before_cursor.filter(|(end, _)| *end > 0 && short_size.is_none()))
            .map(|(end, crc)| Window { end, len: end.min(format1::WINDOW_BYTES), crc });
        let last = before_cursor.unwrap_or(Window {
            end: head_len,
            len: head_len,
            crc: checksum::of(head),
        });
        let starts = checkpoint_ends().map_while(|end| head.get(..end as usize));
        let checkpoints = starts.map(checksum::of).collect();
        Some(Self {
            file: FileId { inode: old.inode, distinction: old.distinction },
            origin: old.origin.into(),
            path: old.path.into(),
            modified_ns: old.modified_ns,
            began_ns: 0,
            followed_since_ms: 0,
            start: old.start,
            lines: old.lines,
            text: TextState::default(),
            seen: Signature { len: short_size.unwrap_or(last.end), checkpoints, last },
            before_cursor: before_cursor.unwrap_or_default(),
            last_lines: None,
            is_mid_line: false,
            was_padded: false,
            archive_size: if is_compressed { old.spent_at } else { None },
            is_copy: old.spent_at.is_some(),
            is_dormant: false,
            loss: None,
        })
    }
}

/// Stores a path as bytes, since it need not be UTF-8.
mod path_bytes {
    use std::ffi::OsString;
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    use std::path::{Path, PathBuf};

    use serde::{Deserializer, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(path.as_os_str().as_bytes())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<PathBuf, D::Error> {
        serde_bytes::deserialize(input).map(|bytes: Vec<u8>| OsString::from_vec(bytes).into())
    }
}

/// A followed file's cursor as format 1 stored it. The encoding is postcard's, so the order and the
/// types of the fields must not change.
mod format1 {
    use std::ffi::OsString;

    use serde::Deserialize;

    pub const WINDOW_BYTES: u64 = 1024;

    #[derive(Deserialize)]
    pub struct Record {
        pub inode: u64,
        pub distinction: i64,
        pub origin: OsString,
        pub path: OsString,
        pub modified_ns: i64,
        pub start: u64,
        pub lines: u64,
        /// The content's first bytes, up to 256 of them.
        pub head: Vec<u8>,
        /// An offset and the checksum of the window before it. A compressed file has neither.
        pub before_cursor: Option<(u64, u32)>,
        /// The size of a compressed file that has been read, or of a copy that ends before the
        /// cursor.
        pub spent_at: Option<u64>,
    }
}

#[test]
fn a_version_1_cursor_is_read() {
    let mut cursors = crate::testing::stored_cursors("taildir-v1").into_iter();
    let record: Record = cursors.find(|cursor| cursor.position == 8).unwrap().state().unwrap();
    assert_eq!((record.path.to_str(), record.is_copy), (Some("/var/log/shop/app.log"), false));
    assert_eq!(record.seen.checkpoints, [record.before_cursor.crc]);
    assert_eq!((record.seen.len, record.seen.last), (8, record.before_cursor));
}
