//! The operations that every store offers, and the answers that they give.

use std::fmt;
use std::io::{self, Write};
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;

use super::staged::{Fingerprint, Staged};

/// The range that reads all of an object.
pub const WHOLE: Range<u64> = 0..u64::MAX;
/// The number of objects that `for_each_object` asks for at once. S3 gives no more in one reply.
pub const PAGE_OBJECTS: usize = 1000;

/// The reasons for a failed read that lie in the object, and not in the store or the way to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// The read asked for another version than the object has.
    Replaced,
    BeingWritten,
    /// The store lists the object, but no request can name it.
    OddName,
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Replaced => "the object has been replaced since it was listed",
            Self::BeingWritten => "a program has the file open for writing",
            Self::OddName => {
                "its name has `//`, a part `.` or `..`, a control character or bytes that are not \
                 UTF-8, and so cannot be asked for; copy it to a plain name"
            }
        })
    }
}

impl std::error::Error for Unreadable {}

/// The result of looking at a name in a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// The store says that no object has the name.
    Absent,
    /// The store cannot say whether the object exists. A cloud store has answered 403, which S3
    /// also does for absent keys, or a local store's folder is missing and may not be mounted.
    /// It is safe to go on and create the object, but not to conclude that the object is gone.
    Unknown,
    /// The object exists and is durable. As far as the store can tell, this writer created it.
    Object(Fingerprint),
    /// Something has the name that this writer did not create: a folder, or an object whose
    /// metadata does not name this writer.
    Foreign,
}

/// The result of creating an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Created {
    /// The object has been created, and is durable.
    Yes,
    /// The store says that the name is taken. Only a look tells whether it is, and by whom.
    Conflict,
}

/// The size of the largest bundle. A bundle is the objects that one thread stages and then creates
/// together. An object that is larger than `bytes` goes in a bundle of its own.
#[derive(Clone, Copy, Debug)]
pub struct BundleLimit {
    pub objects: usize,
    pub bytes: u64,
}

/// An object as a listing shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    /// The name as the store spells it. HDFS shows `:` as `%3A`, and accepts both spellings.
    pub name: String,
    pub size: u64,
    /// An opaque text, such as an ETag, that changes when other bytes replace the object.
    pub version: String,
    /// The time of the last change, by the store's clock. S3 dates an upload in parts from its
    /// start.
    pub modified_ms: i64,
    /// The object's own name in the same store, if `name` reaches it through a symbolic link.
    pub linked_name: Option<String>,
}

/// One page of a listing.
#[derive(Debug)]
pub struct Page {
    pub objects: Vec<Listed>,
    /// The token that asks for the next page, or `None` on the last page. A page with few objects,
    /// or with none, need not be the last.
    pub next_token: Option<String>,
}

/// A folder or prefix that holds objects. Every call may block. Names are relative to the store's
/// root, and have `/` between their segments.
pub trait Store: Send + Sync {
    /// Checks that objects can be created safely. A writer calls this before it first stages an
    /// object, and again after any failure.
    fn prepare(&self) -> Result<()>;

    fn bundle_limit(&self) -> BundleLimit;

    /// Returns somewhere to write an object of about `size` bytes, where no reader sees it.
    fn stage(&self, name: &str, size: u64) -> Result<Staged>;

    /// Gives each staged object its name, unless the name is taken. Returns one result for each
    /// object, in order. After an error, the object may or may not exist.
    fn create(&self, objects: Vec<(String, Staged)>) -> Vec<Result<Created>>;

    /// Finds out whether an object has this name, and whether this writer created it.
    fn look(&self, name: &str) -> Result<Found>;

    /// Lists up to `limit` objects, which must be at least 1, from any depth below the root. The
    /// first call passes no token, and each later call passes the `next_token` of the page before.
    /// An object that exists throughout is on exactly one page, but no order is promised.
    fn list(&self, page_token: Option<&str>, limit: usize) -> Result<Page>;

    /// Writes to `out` the part of an object that lies in `range`, which may reach past the
    /// object's end. Fails if the object is absent, or if `version` is given and the object has
    /// another.
    fn read(
        &self,
        name: &str,
        range: Range<u64>,
        version: Option<&str>,
        out: &mut dyn Write,
    ) -> Result<()>;

    /// Makes sure that an object of another writer's is finished, and will outlast a power cut as
    /// it is. Only a local store has work to do, since its files show while they are written.
    fn make_durable(&self, _name: &str) -> Result<()> {
        Ok(())
    }

    /// Deletes an object durably, whatever its version. An absent object is no error.
    fn delete(&self, name: &str) -> Result<()>;

    /// Returns whether a create that failed can still take effect after a look has found the name
    /// absent.
    fn may_land_late(&self) -> bool;

    /// Returns how long the oldest call has been under way, if this store cannot give up its calls.
    fn unanswered_for(&self) -> Duration {
        Duration::ZERO
    }
}

impl Found {
    /// Returns whether the store has shown that the name is taken.
    pub fn is_present(self) -> bool {
        matches!(self, Self::Object(_) | Self::Foreign)
    }
}

impl dyn Store + '_ {
    /// Calls `visit` with each object in the store, holding one page at a time.
    pub fn for_each_object(&self, mut visit: impl FnMut(Listed)) -> Result<()> {
        let mut token = None;
        loop {
            let page = self.list(token.as_deref(), PAGE_OBJECTS)?;
            page.objects.into_iter().for_each(&mut visit);
            token = page.next_token;
            if token.is_none() {
                return Ok(());
            }
        }
    }

    /// Copies a listed object to `out`. A read that breaks off after some progress is resumed where
    /// it stopped, and the version ensures that the parts belong together.
    pub fn download(&self, object: &Listed, out: &mut dyn Write) -> Result<()> {
        self.download_range(object, 0..object.size, out)
    }

    /// Does what `download` does, for a range of the object.
    pub fn download_range(
        &self,
        object: &Listed,
        range: Range<u64>,
        out: &mut dyn Write,
    ) -> Result<()> {
        let mut out = CountingWriter { out, bytes: range.start };
        loop {
            let start = out.bytes;
            match self.read(&object.name, start..range.end, Some(&object.version), &mut out) {
                Err(_) if out.bytes > start => {}
                outcome => return outcome,
            }
        }
    }
}

struct CountingWriter<'a> {
    out: &'a mut dyn Write,
    bytes: u64,
}

impl Write for CountingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
