//! A followed file's cursor as format 1 stored it, in postcard's encoding. Order and types count.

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
    /// Up to 256 leading bytes.
    pub head: Vec<u8>,
    /// An offset, and the checksum of the window before it. A compressed file has none.
    pub before_cursor: Option<(u64, u32)>,
    /// The size of a compressed file that has been read, or of a copy that ends before the cursor.
    pub spent_at: Option<u64>,
}
