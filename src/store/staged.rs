//! Holds an object's bytes while they are being written, before the object has a name.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use crate::base::checksum;
use crate::base::disk::{Disk, File};
use crate::telemetry::BusyPeriods;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// A write of this size goes straight to the file. Smaller writes are gathered in a buffer.
const DIRECT_WRITE_BYTES: usize = 32 << 10;
/// A large object is written back to disk at this interval, so that it never fills the page cache.
const SHED_EVERY_BYTES: u64 = 4 << 20;
const RESERVE_FROM_BYTES: u64 = 1 << 20;
const WRITEBACK_FROM_BYTES: u64 = 256 << 10;

/// The length and checksum of an object's bytes, which tell one attempt at it from another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub len: u64,
    pub crc: u32,
}

/// An object that no reader can see yet. Its bytes are on the heap or in a file.
#[derive(Default)]
pub struct Staged {
    /// The bytes that are not yet in `file`. Without a file, the buffer holds the whole object.
    buffer: Vec<u8>,
    file: Option<Arc<dyn File>>,
    file_len: u64,
    fingerprint: Fingerprint,
    is_scratch: bool,
    /// The file's hidden name, if the file system needs one. The name is removed on drop.
    hidden: Option<(Arc<dyn Disk>, PathBuf)>,
    /// The store's calls that are under way. Writes to the file count among them, since they can
    /// hang.
    calls: Option<Arc<BusyPeriods>>,
}

impl Staged {
    pub fn in_memory(size: usize) -> Self {
        let mut staged = Self::default();
        staged.buffer.reserve(size);
        staged
    }

    /// Stages an object in a file that will become the object.
    pub fn in_file(file: Arc<dyn File>, hidden: Option<(Arc<dyn Disk>, PathBuf)>) -> Self {
        let mut staged = Self::default();
        staged.file = Some(file);
        staged.hidden = hidden;
        staged
    }

    /// Stages an object in a file that is read once and then dropped. If the file's disk fills up,
    /// the bytes move to the heap, since only publishing them frees space on that disk.
    pub fn in_scratch(file: Arc<dyn File>) -> Self {
        let mut staged = Self::in_file(file, None);
        staged.is_scratch = true;
        staged
    }

    pub fn timed_in(mut self, calls: Arc<BusyPeriods>) -> Self {
        self.calls = Some(calls);
        self
    }

    /// Reserves disk space, which makes the writes faster. This pays only if `size` is nearly
    /// right, since freeing what is left over takes time too. A failure is ignored, because the
    /// writes report any lack of space.
    pub fn reserve(&self, size: u64) {
        if !self.is_scratch
            && size >= RESERVE_FROM_BYTES
            && let Some(file) = &self.file
        {
            let _call = self.calls.as_deref().map(BusyPeriods::begin);
            let _ = file.reserve(size);
        }
    }

    /// Lets the disk write a large object while the next is being built, so that the sync which
    /// publishes both has less to wait for.
    pub fn start_writeback(&self) {
        if !self.is_scratch
            && self.file_len >= WRITEBACK_FROM_BYTES
            && let Some(file) = &self.file
        {
            let _call = self.calls.as_deref().map(BusyPeriods::begin);
            file.start_writeback();
        }
    }

    pub fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    pub fn file(&self) -> Option<&Arc<dyn File>> {
        self.file.as_ref()
    }

    /// Returns the object's bytes. The caller must have called `flush`.
    pub fn into_bytes(mut self) -> io::Result<Bytes> {
        assert!(self.file.is_none() || self.buffer.is_empty(), "a staged file has been flushed");
        match &self.file {
            Some(file) if self.file_len > 0 => file.map(),
            _ => Ok(std::mem::take(&mut self.buffer).into()),
        }
    }

    fn append_to_file(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(file) = &self.file else {
            self.buffer.extend_from_slice(bytes);
            return Ok(());
        };
        let calls = self.calls.clone();
        let _call = calls.as_deref().map(BusyPeriods::begin);
        if let Err(error) = file.write_at(bytes, self.file_len) {
            if !(self.is_scratch && crate::base::disk::is_full(&error)) {
                return Err(error);
            }
            self.buffer = vec![0; self.file_len as usize];
            file.read_at(&mut self.buffer, 0)?;
            self.file = None;
            return self.append_to_file(bytes);
        }
        let before = self.file_len;
        self.file_len += bytes.len() as u64;
        if !self.is_scratch && before / SHED_EVERY_BYTES != self.file_len / SHED_EVERY_BYTES {
            file.shed_cache();
        }
        Ok(())
    }
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.fingerprint.len += bytes.len() as u64;
        self.fingerprint.crc = checksum::extend(self.fingerprint.crc, bytes);
        if bytes.len() >= DIRECT_WRITE_BYTES {
            self.flush()?;
            self.append_to_file(bytes)?;
        } else {
            self.buffer.extend_from_slice(bytes);
            if self.buffer.len() >= 4 * DIRECT_WRITE_BYTES {
                self.flush()?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.file.is_some() && !self.buffer.is_empty() {
            let gathered = std::mem::take(&mut self.buffer);
            self.append_to_file(&gathered)?;
        }
        Ok(())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if let Some((disk, path)) = &self.hidden {
            // If the file cannot be removed, the sweep at the next start removes it.
            let _ = disk.remove(path);
        }
    }
}
