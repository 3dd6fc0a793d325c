//! A sink's state on disk: a snapshot and the records after it, in two copies.
//!
//! The copies are rewritten one after the other, in place. So one is always whole, a full disk
//! needs no new file, and losing either repeats nothing.

use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::{Buf, BufMut};

use crate::base::checksum;
use crate::base::disk::{Access, Disk, File, absent_is_none};

const COPIES: [&str; 2] = ["a.state1", "b.state1"];
const MAGIC: &[u8] = b"SPWSINK\x01";
/// The magic number has a sector to itself and is written once, so a crash cannot explain its loss.
const RECORDS_OFFSET: u64 = 512;
/// A copy's size is a whole number of these, so one that was cut shows. Small in tests, so that
/// short runs grow and rewrite it.
const SIZE_STEP: u64 = if cfg!(test) { 2 << 10 } else { 256 << 10 };

/// What the better copy holds.
#[derive(Default)]
pub struct Contents {
    /// The snapshot first. Empty if neither copy has one.
    pub records: Vec<Vec<u8>>,
    /// The name and bytes of each copy that is damaged in a way that no crash explains.
    pub damaged: Vec<(&'static str, Vec<u8>)>,
    generation: u64,
    better: usize,
}

pub struct Journal {
    /// The first is the next to be rewritten.
    copies: [Arc<dyn File>; 2],
    generation: u64,
    size: u64,
    end: u64,
    last_crc: u32,
    snapshot_bytes: u64,
    /// A write was refused half way, so the copies may differ.
    must_rewrite: bool,
}

impl Contents {
    pub fn read(disk: &(dyn Disk + 'static), folder: &Path) -> io::Result<Self> {
        let is_unknown =
            |name: &String| name.contains(".state") && !COPIES.contains(&name.as_str());
        if let Some(name) = disk.names(folder)?.into_iter().find(is_unknown) {
            return Err(io::Error::other(format!(
                "{name} is in a format that this release does not know; run the release that wrote it"
            )));
        }
        let mut contents = Self::default();
        for (index, name) in COPIES.into_iter().enumerate() {
            let file = absent_is_none(disk.open(&folder.join(name), Access::Read))?;
            let bytes = file.map(|file| file.read_all()).transpose()?.unwrap_or_default();
            let (generation, records) = parse(&bytes);
            if (generation, records.len()) > (contents.generation, contents.records.len()) {
                (contents.generation, contents.records, contents.better) =
                    (generation, records, index);
            }
            if !bytes.starts_with(MAGIC) || !(bytes.len() as u64).is_multiple_of(SIZE_STEP) {
                contents.damaged.push((name, bytes));
            }
        }
        Ok(contents)
    }
}

/// Each record's checksum continues the one before, so leftovers of an older generation fail.
fn parse(bytes: &[u8]) -> (u64, Vec<Vec<u8>>) {
    let mut rest = bytes.get(RECORDS_OFFSET as usize..).unwrap_or_default();
    let generation = rest.try_get_u64_le().unwrap_or_default();
    let (mut records, mut crc) = (Vec::new(), first_crc(generation));
    while let (Ok(len @ 1..), Ok(recorded)) = (rest.try_get_u32_le(), rest.try_get_u32_le()) {
        let Some(record) = rest.split_off(..len as usize) else { break };
        crc = checksum::extend(crc, record);
        if crc != recorded {
            break;
        }
        records.push(record.to_vec());
    }
    (if records.is_empty() { 0 } else { generation }, records)
}

fn first_crc(generation: u64) -> u32 {
    checksum::of(&generation.to_le_bytes())
}

fn put_record(out: &mut Vec<u8>, previous_crc: u32, record: &[u8]) -> u32 {
    let crc = checksum::extend(previous_crc, record);
    out.put_u32_le(record.len() as u32);
    out.put_u32_le(crc);
    out.put_slice(record);
    crc
}

/// What a copy holds from `RECORDS_OFFSET` on, and its last checksum.
fn encode<'a>(generation: u64, records: impl IntoIterator<Item = &'a [u8]>) -> (Vec<u8>, u32) {
    let mut bytes = generation.to_le_bytes().to_vec();
    let records = records.into_iter();
    let crc =
        records.fold(first_crc(generation), |crc, record| put_record(&mut bytes, crc, record));
    (bytes, crc)
}

impl Journal {
    /// Makes `found` durable, then starts both copies afresh from `snapshot`.
    pub fn open(
        disk: &dyn Disk,
        folder: &Path,
        found: &Contents,
        snapshot: &[u8],
    ) -> io::Result<Self> {
        let open = |index: usize| disk.open(&folder.join(COPIES[index]), Access::Write);
        let mut journal = Self {
            copies: [open(1 - found.better)?, open(found.better)?],
            generation: found.generation,
            size: 0,
            end: 0,
            last_crc: 0,
            snapshot_bytes: 0,
            must_rewrite: true,
        };
        let (bytes, _) = encode(found.generation, found.records.iter().map(Vec::as_slice));
        journal.reserve(bytes.len().max(snapshot.len()) as u64)?;
        for copy in &journal.copies {
            copy.write_at(MAGIC, 0)?;
        }
        // The better copy may be only in the page cache, even marked clean after a failed sync.
        journal.copies[1].write_at(&bytes, RECORDS_OFFSET)?;
        journal.copies[1].sync()?;
        journal.rewrite(snapshot)?;
        disk.sync_folder(folder)?;
        Ok(journal)
    }

    /// Makes sure that a snapshot of this size fits.
    pub fn reserve(&mut self, bytes: u64) -> io::Result<()> {
        let size = (RECORDS_OFFSET + 16 + bytes).next_multiple_of(SIZE_STEP);
        if size > self.size {
            for copy in &self.copies {
                copy.reserve(size)?;
                copy.set_size(size.max(copy.stat()?.size.next_multiple_of(SIZE_STEP)))?;
            }
            self.size = size;
        }
        Ok(())
    }

    /// Makes `record` durable, or `snapshot`, which includes it. A full disk may be tried again.
    pub fn commit(
        &mut self,
        record: &[u8],
        snapshot: impl FnOnce() -> io::Result<Vec<u8>>,
    ) -> io::Result<()> {
        let mut bytes = Vec::new();
        let crc = put_record(&mut bytes, self.last_crc, record);
        let end = self.end + bytes.len() as u64;
        // Growing instead of rewriting keeps the cost of a large state linear.
        if end < 2 * self.snapshot_bytes {
            crate::base::disk::had_room(self.reserve(end))?;
        }
        if std::mem::replace(&mut self.must_rewrite, true) || end > self.size {
            return self.rewrite(&snapshot()?);
        }
        for copy in &self.copies {
            copy.write_at(&bytes, self.end)?;
            copy.start_writeback();
        }
        for copy in &self.copies {
            copy.sync().map_err(io::Error::other)?;
        }
        (self.end, self.last_crc, self.must_rewrite) = (end, crc, false);
        Ok(())
    }

    fn rewrite(&mut self, snapshot: &[u8]) -> io::Result<()> {
        self.reserve(snapshot.len() as u64)?;
        self.generation += 1;
        let (bytes, crc) = encode(self.generation, [snapshot]);
        for _ in 0..2 {
            self.copies[0].write_at(&bytes, RECORDS_OFFSET)?;
            // Wrapped, so that it never passes for a full disk and gets another try.
            self.copies[0].sync().map_err(io::Error::other)?;
            self.copies.swap(0, 1);
        }
        self.snapshot_bytes = bytes.len() as u64;
        self.end = RECORDS_OFFSET + self.snapshot_bytes;
        (self.last_crc, self.must_rewrite) = (crc, false);
        Ok(())
    }
}
