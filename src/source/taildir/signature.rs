//! Recognises content by its first bytes and by the bytes just before the cursor.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::checksum;
use crate::base::disk::{File, FileReader};
use crate::source::text::{ByteStream, Compression, decompress, is_bad_content};

const HEAD_BYTES: u64 = 256;
pub const TAIL_BYTES: u64 = 1024;

/// A file's bytes, unpacked.
#[derive(Clone)]
pub struct Content {
    pub file: Arc<dyn File>,
    pub compression: Option<Compression>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    head: Vec<u8>,
    /// An offset, and the checksum of the bytes just before it.
    tail: Option<(u64, u32)>,
}

/// Sorts the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Whole,
    /// It starts the same, and ends too early to tell more.
    Short,
    Other,
}

impl Content {
    pub fn new(file: Arc<dyn File>, path: &Path) -> Self {
        Self { file, compression: Compression::of(path) }
    }

    /// Reads no byte of a plain file past `size`.
    pub fn stream(&self, offset: u64, size: u64) -> io::Result<ByteStream> {
        let range = if self.compression.is_some() { 0..u64::MAX } else { offset..size };
        let skipped = offset - range.start;
        let mut stream =
            decompress(self.compression, FileReader { file: self.file.clone(), range })?;
        io::copy(&mut stream.by_ref().take(skipped), &mut io::sink())?;
        Ok(stream)
    }

    /// Fewer than `len` if the content ends, or cannot be unpacked further.
    pub fn bytes(&self, offset: u64, len: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(len as usize);
        let stream = self.stream(offset, offset + len);
        match stream.and_then(|stream| stream.take(len).read_to_end(&mut bytes)) {
            Err(error) if !is_bad_content(&error) => Err(error),
            _ => Ok(bytes),
        }
    }

    fn crc_before(&self, end: u64) -> io::Result<Option<u32>> {
        let len = end.min(TAIL_BYTES);
        let bytes = self.bytes(end - len, len)?;
        Ok((bytes.len() as u64 == len).then(|| checksum::of(&bytes)))
    }
}

impl Signature {
    /// Of the content up to `end`, or at 0 of its start. `None` if it is shorter than that.
    pub fn take(content: &Content, end: u64) -> io::Result<Option<Self>> {
        let head = content.bytes(0, if end == 0 { HEAD_BYTES } else { end.min(HEAD_BYTES) })?;
        // A compressed file never starts over, and seeking in it is dear.
        if content.compression.is_some() {
            return Ok(Some(Self { head, tail: None }));
        }
        let crc = content.crc_before(end)?.filter(|_| !head.is_empty());
        Ok(crc.map(|crc| Self { head, tail: Some((end, crc)) }))
    }

    /// Spares unpacking a whole archive at each start.
    pub fn keep_only_head(&mut self) {
        self.tail = None;
    }

    /// Whether one head is the start of the other.
    pub fn starts_like(&self, other: &Self) -> bool {
        self.head.starts_with(&other.head) || other.head.starts_with(&self.head)
    }

    pub fn fit(&self, content: &Content) -> io::Result<Fit> {
        let head = content.bytes(0, self.head.len() as u64)?;
        if head != self.head {
            let is_start = !head.is_empty() && self.head.starts_with(&head);
            return Ok(if is_start { Fit::Short } else { Fit::Other });
        }
        let Some((end, crc)) = self.tail else { return Ok(Fit::Whole) };
        Ok(match content.crc_before(end)? {
            Some(found) if found == crc => Fit::Whole,
            Some(_) => Fit::Other,
            None => Fit::Short,
        })
    }
}
