//! An object's bytes before they have a name.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;

use super::fingerprint::Fingerprint;
use crate::base::checksum;
use crate::base::disk::{Disk, File};
use crate::telemetry::BusyPeriods;

/// Smaller writes are gathered.
const DIRECT_WRITE_BYTES: usize = 32 << 10;
/// A large object is written out as it grows, so that it never fills the page cache.
const SHED_EVERY_BYTES: u64 = 4 << 20;
const RESERVE_FROM_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Staged {
    /// Everything, if there is no file; else what is not yet in it.
    buffer: Vec<u8>,
    file: Option<Arc<dyn File>>,
    file_len: u64,
    fingerprint: Fingerprint,
    is_scratch: bool,
    /// The file's hidden name, where it needs one. Removed on drop.
    hidden: Option<(Arc<dyn Disk>, PathBuf)>,
    /// Where writes to the file are timed.
    calls: Option<Arc<BusyPeriods>>,
}

impl Staged {
    pub fn in_memory(size: usize) -> Self {
        let mut staged = Self::default();
        staged.buffer.reserve(size);
        staged
    }

    /// A file that will become the object.
    pub fn in_file(file: Arc<dyn File>, hidden: Option<(Arc<dyn Disk>, PathBuf)>) -> Self {
        let mut staged = Self::default();
        (staged.file, staged.hidden) = (Some(file), hidden);
        staged
    }

    /// A file that is read once and dropped. If its disk fills, the bytes move to the heap, since
    /// publishing them is what frees that disk.
    pub fn in_scratch(file: Arc<dyn File>) -> Self {
        let mut staged = Self::in_file(file, None);
        staged.is_scratch = true;
        staged
    }

    pub fn timed_in(mut self, calls: Arc<BusyPeriods>) -> Self {
        self.calls = Some(calls);
        self
    }

    /// Only for speed, and only worth it for a size that is nearly right, since the disk also takes
    /// time to free what is left over. If space is short, the writes will say so.
    pub fn reserve(&self, size: u64) {
        if let Some(file) = self.file().filter(|_| !self.is_scratch && size >= RESERVE_FROM_BYTES) {
            let _call = self.calls.as_deref().map(BusyPeriods::begin);
            let _ = file.reserve(size);
        }
    }

    pub fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    pub fn file(&self) -> Option<&Arc<dyn File>> {
        self.file.as_ref()
    }

    /// Call after `flush`.
    pub fn into_bytes(mut self) -> io::Result<Bytes> {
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
            // What is left is swept at the next start.
            let _ = disk.remove(path);
        }
    }
}
