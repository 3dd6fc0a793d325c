//! What a cursor says about a tail. Its position is an offset in the decompressed content.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::format1;
use super::listing::FileId;
use super::signature::{Signature, Window, checkpoint_ends};
use crate::base::checksum;
use crate::channel::CursorState;
use crate::source::text::TextState;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub file: FileId,
    /// The path by which the content was first selected. That decides its group and its headers.
    #[serde(with = "path_bytes")]
    pub origin: PathBuf,
    /// Where its file was last seen.
    #[serde(with = "path_bytes")]
    pub path: PathBuf,
    /// Its file's time when the content was last seen to grow.
    pub modified_ns: i64,
    /// No copy of it was last written before this.
    pub began_ns: i64,
    /// When it was first seen. Zero if a release that did not record that saw it.
    pub followed_since_ms: i64,
    /// Where a channel without a cursor begins.
    pub start: u64,
    /// Exact only if it has been read from its start.
    pub lines: u64,
    #[serde(default)]
    pub text: TextState,
    /// Of all that has been seen of it and synced, read or not.
    pub seen: Signature,
    pub before_cursor: Window,
    /// The size of its file, if that is compressed and `seen` has been taken from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub archive_size: Option<u64>,
    /// Its file is taken for a copy that cannot grow. If it grows, it is a log of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_copy: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loss: Option<Loss>,
}

/// No known file holds the content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    pub at_ms: i64,
    /// Its file is still there, with other content.
    pub is_truncated: bool,
    /// What is unread from here on has been reported.
    pub reported_from: Option<u64>,
}

impl Record {
    /// As it is now, with the reading as far as it was in `earlier`.
    pub fn with_progress_of(&self, earlier: &Self) -> Self {
        let Self { lines, before_cursor, .. } = *earlier;
        Self { lines, before_cursor, text: earlier.text.clone(), ..self.clone() }
    }
}

impl CursorState for Record {
    const KIND: &'static str = "taildir";

    fn from_format_1(bytes: &[u8]) -> Option<Self> {
        let old: format1::Record = postcard::from_bytes(bytes).ok()?;
        let is_compressed = old.before_cursor.is_none();
        // A plain file that is spent is a copy that ends before the cursor.
        let short_size = old.spent_at.filter(|_| !is_compressed);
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
            archive_size: old.spent_at.filter(|_| is_compressed),
            is_copy: old.spent_at.is_some(),
            loss: None,
        })
    }
}

/// A path need not be UTF-8.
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

#[test]
fn a_version_1_cursor_is_read() {
    let mut cursors = crate::testing::stored_cursors("taildir-v1").into_iter();
    let record: Record = cursors.find(|cursor| cursor.position == 8).unwrap().state().unwrap();
    assert_eq!((record.path.to_str(), record.is_copy), (Some("/var/log/shop/app.log"), false));
    assert_eq!(record.seen.checkpoints, [record.before_cursor.crc]);
    assert_eq!((record.seen.len, record.seen.last), (8, record.before_cursor));
}
