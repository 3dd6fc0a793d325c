//! Reads a journal file, as <https://systemd.io/JOURNAL_FILE_FORMAT> lays it out.
//!
//! The header leads to a chain of arrays, which list the entries, and each entry lists its fields.
//! journald counts an entry in the header only after it has written the entry.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::entry::Entry;
use crate::fields::Rejection;

pub const DAMAGED: &str = "bad_journal_entry";

const SIGNATURE: &[u8] = b"LPKSHHRH";
/// The feature flags that this reader knows: three codecs, keyed hashes, and offsets of 32 bits.
const KNOWN_FEATURES: u64 = 0b11111;
const COMPACT: u64 = 0b10000;
const ARCHIVED: u8 = 2;
const DATA: u8 = 1;
const ENTRY: u8 = 3;
const ENTRY_ARRAY: u8 = 6;
/// The offsets within an entry and within an array at which their items start.
const ENTRY_ITEMS: usize = 64;
const ARRAY_ITEMS: u64 = 24;
/// The limit on an entry's list of fields. journald takes 1024 fields from a client, and adds a
/// few.
const ENTRY_BYTES_MAX: u64 = 1 << 20;

/// One of systemd's ids: of a file, a boot or a sequence.
pub type Id = [u8; 16];

/// The facts by which an entry is known in any file.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint {
    pub boot: Id,
    pub monotonic_micros: u64,
    wall_micros: u64,
    fields_hash: u64,
}

#[derive(Clone, Copy)]
pub struct Header {
    pub id: Id,
    pub entries: u64,
    pub first_micros: u64,
    pub first: Option<Fingerprint>,
    pub sequence_id: Id,
    /// The sequence number of the last entry, in this file or in the file that it follows.
    pub last_number: u64,
    /// Whether journald has closed the file for good.
    pub is_archived: bool,
    is_compact: bool,
    first_array: u64,
}

/// The start of any object in the file.
struct ObjectHead {
    flags: u8,
    size: u64,
    /// The first number after the common header. In an array it is the offset of the next array.
    first_number: u64,
}

pub struct JournalFile {
    file: File,
    pub header: Header,
    /// The offset of the array that was last used, and the number of its first entry.
    array: (u64, u64),
    /// The fields read so far, by offset. Entries share most of their fields.
    fields: HashMap<u64, Vec<u8>>,
}

/// Reads a little-endian number of up to eight bytes.
fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}

fn id(bytes: &[u8]) -> Id {
    std::array::from_fn(|index| bytes[index])
}

impl Fingerprint {
    /// Takes the fingerprint from the first `ENTRY_ITEMS` bytes of an entry.
    fn of(entry: &[u8]) -> Self {
        Self {
            wall_micros: number(&entry[24..32]),
            monotonic_micros: number(&entry[32..40]),
            boot: id(&entry[40..56]),
            fields_hash: number(&entry[56..64]),
        }
    }
}

fn damage(what: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, what)
}

/// Returns true if the fault is in the file's bytes, so that trying again is of no use.
pub fn is_damage(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::InvalidData | ErrorKind::UnexpectedEof | ErrorKind::InvalidInput
    )
}

impl JournalFile {
    /// Opens a journal file. Returns `None` if the file has no header yet.
    pub fn open(path: &Path) -> io::Result<Option<Self>> {
        let file = File::open(path)?;
        let mut bytes = [0; 192];
        if file.read_at(&mut bytes, 0)? < bytes.len() || bytes[..8] == [0; 8] {
            return Ok(None);
        }
        let features = number(&bytes[12..16]);
        if !bytes.starts_with(SIGNATURE) {
            return Err(damage("it is no journal file; move it out of the folder"));
        } else if features & !KNOWN_FEATURES != 0 {
            return Err(damage("its format is newer than this release of Spoolway"));
        }
        let header = Header {
            id: id(&bytes[24..40]),
            first: None,
            sequence_id: id(&bytes[72..88]),
            last_number: number(&bytes[160..168]),
            entries: number(&bytes[152..160]),
            first_micros: number(&bytes[184..192]),
            is_archived: bytes[16] == ARCHIVED
                || path.as_os_str().as_encoded_bytes().ends_with(b"~"),
            is_compact: features & COMPACT != 0,
            first_array: number(&bytes[176..184]),
        };
        let mut this =
            Self { file, header, array: (header.first_array, 0), fields: HashMap::new() };
        if header.entries > 0 {
            // Damage to the first entry is reported when that entry is read.
            this.header.first = this.fingerprint(0).ok();
        }
        Ok(Some(this))
    }

    /// Opens a file that has been listed. It is not found if another file has taken its name.
    pub fn open_with_id(path: &Path, id: Id) -> io::Result<Self> {
        let file = Self::open(path)?.filter(|file| file.header.id == id);
        file.ok_or_else(|| ErrorKind::NotFound.into())
    }

    pub fn fingerprint(&mut self, entry: u64) -> io::Result<Fingerprint> {
        let offset = self.locate(entry)?;
        self.object(offset, ENTRY, ENTRY_ITEMS as u64)?;
        Ok(Fingerprint::of(&self.bytes(offset, ENTRY_ITEMS)?))
    }

    /// Returns the number of entries that the file had at this wall time.
    pub fn entries_held_at(&mut self, micros: u64) -> io::Result<u64> {
        let born = self.file.metadata()?.created().ok();
        if born.is_some_and(|born| born > UNIX_EPOCH + Duration::from_micros(micros)) {
            return Ok(0);
        }
        let mut candidates = 0..self.header.entries;
        while !candidates.is_empty() {
            let middle = candidates.start.midpoint(candidates.end);
            match self.fingerprint(middle) {
                Ok(entry) if entry.wall_micros < micros => candidates.start = middle + 1,
                Err(error) if !is_damage(&error) => return Err(error),
                _ => candidates.end = middle,
            }
        }
        Ok(candidates.start)
    }

    fn bytes(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.file.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    /// Reads the start of the object at `offset`, which must be of this `kind`.
    fn object(&self, offset: u64, kind: u8, size_min: u64) -> io::Result<ObjectHead> {
        let mut start = [0; 24];
        self.file.read_exact_at(&mut start, offset)?;
        let size = number(&start[8..16]);
        if start[0] == kind && (size_min..1 << 48).contains(&size) {
            Ok(ObjectHead { flags: start[1], size, first_number: number(&start[16..]) })
        } else {
            Err(damage("an offset leads to no object of its kind"))
        }
    }

    /// Returns the offset of the entry with this number, or zero if its slot is empty. This is
    /// quickest if the numbers rise from call to call.
    pub fn locate(&mut self, entry: u64) -> io::Result<u64> {
        let width = if self.header.is_compact { 4 } else { 8 };
        if entry < self.array.1 {
            self.array = (self.header.first_array, 0);
        }
        loop {
            let (offset, first) = self.array;
            let ObjectHead { size, first_number: next, .. } =
                self.object(offset, ENTRY_ARRAY, ARRAY_ITEMS + width)?;
            let index = entry - first;
            let count = (size - ARRAY_ITEMS) / width;
            if index < count {
                return Ok(number(
                    &self.bytes(offset + ARRAY_ITEMS + index * width, width as usize)?,
                ));
            } else if next <= offset {
                return Err(damage("its list of entries ends early"));
            }
            self.array = (next, first + count);
        }
    }

    /// Reads the entry at `offset`. Damage, and fields past `bytes_max`, become the entry's flaw.
    /// Returns the entry's fingerprint, unless the damage hides it.
    pub fn read(
        &mut self,
        offset: u64,
        bytes_max: usize,
        entry: &mut Entry,
    ) -> io::Result<Option<Fingerprint>> {
        entry.clear();
        let flaw = |error: io::Error| {
            if is_damage(&error) {
                Ok(Rejection::new(DAMAGED, format!("the entry at byte {offset}: {error}")))
            } else {
                Err(error)
            }
        };
        let object = self.object(offset, ENTRY, ENTRY_ITEMS as u64);
        let bytes = object.and_then(|ObjectHead { size, .. }| {
            if size <= ENTRY_BYTES_MAX {
                self.bytes(offset, size as usize)
            } else {
                Err(damage("it has too many fields"))
            }
        });
        let bytes = match bytes {
            Ok(bytes) => bytes,
            Err(error) => {
                entry.flaw = Some(flaw(error)?);
                return Ok(None);
            }
        };
        entry.micros = number(&bytes[24..32]);
        let (stride, width) = if self.header.is_compact { (4, 4) } else { (16, 8) };
        for item in bytes[ENTRY_ITEMS..].chunks_exact(stride) {
            match self.field(number(&item[..width]), bytes_max - entry.bytes_held()) {
                Ok(Some(field)) => entry.add(field),
                Ok(None) => {
                    let detail =
                        "its fields take more than `max_line`; these are the ones that fit";
                    entry.flaw = Some(Rejection::new("line_too_long", detail));
                }
                Err(error) => entry.flaw = Some(flaw(error)?),
            }
        }
        Ok(Some(Fingerprint::of(&bytes)))
    }

    /// Returns the field as `NAME=value`, or `None` if that is longer than `room`.
    fn field(&mut self, offset: u64, room: usize) -> io::Result<Option<&[u8]>> {
        if !self.fields.contains_key(&offset) {
            let start = if self.header.is_compact { 72 } else { 64 };
            let ObjectHead { flags: codec, size, .. } = self.object(offset, DATA, start)?;
            if size - start > room as u64 {
                return Ok(None);
            }
            let stored = self.bytes(offset + start, (size - start) as usize)?;
            let Some(field) = unpack(codec, stored, room)? else { return Ok(None) };
            self.fields.insert(offset, field);
        }
        Ok(self.fields.get(&offset).map(Vec::as_slice).filter(|field| field.len() <= room))
    }

    pub fn forget_fields(&mut self) {
        self.fields.clear();
    }
}

fn unpack(codec: u8, stored: Vec<u8>, room: usize) -> io::Result<Option<Vec<u8>>> {
    const BROKEN: &str = "a field cannot be unpacked";
    let field = match (codec, stored.split_at_checked(8)) {
        (0, _) => stored,
        (2, Some((len, _))) if number(len) > room as u64 => return Ok(None),
        (2, Some((len, block))) => {
            lz4_flex::block::decompress(block, number(len) as usize).map_err(|_| damage(BROKEN))?
        }
        (4, _) => {
            let mut field = Vec::new();
            let text = zstd::Decoder::with_buffer(&stored[..])?;
            text.take(room as u64 + 1).read_to_end(&mut field).map_err(|_| damage(BROKEN))?;
            field
        }
        _ => return Err(damage("a field is packed with XZ; set `Compress=no` in journald.conf")),
    };
    Ok((field.len() <= room).then_some(field))
}

#[cfg(test)]
mod tests {
    use super::unpack;

    #[test]
    fn lz4_is_read_and_xz_is_named() {
        // These bytes come from systemd 252's `compress_blob_lz4`, since its own writers choose
        // zstd.
        let stored = b"`\x02\0\0\0\0\0\0\xafMESSAGE=ab\x02\0\xff\xff@Pbabab".to_vec();
        let field = format!("MESSAGE={}", "ab".repeat(300)).into_bytes();
        assert_eq!(unpack(2, stored.clone(), 608).unwrap(), Some(field));
        assert_eq!(unpack(2, stored.clone(), 607).unwrap(), None);
        assert!(unpack(1, stored, 608).unwrap_err().to_string().contains("XZ"));
    }
}
