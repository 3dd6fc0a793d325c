//! Where to begin in a file that has no cursor.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::Deserialize;

use super::listing::{FileId, Listed, Listing, folder_of};
use super::options::{Start, Taildir};
use super::signature::Content;
use crate::base::disk::{Access, Disk, absent_is_none};

const BLOCK_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy)]
pub enum StartPoint {
    Beginning,
    /// The last line of a file that had this size.
    End(u64),
    At(u64),
}

/// What the source's very first start makes of the files that are there.
pub struct FirstStart {
    others: Start,
    /// By inode.
    flume: HashMap<u64, Vec<FlumePosition>>,
}

#[derive(Deserialize)]
struct FlumePosition {
    inode: u64,
    pos: u64,
    file: PathBuf,
}

impl FirstStart {
    pub fn new(disk: &dyn Disk, options: &Taildir) -> anyhow::Result<Self> {
        let mut flume = HashMap::<_, Vec<_>>::new();
        if let Some(path) = &options.flume_position_file {
            let positions = read_positions(disk, path).with_context(|| {
                format!("cannot take over {path:?}; repair it, or leave out `flume_position_file`")
            })?;
            positions.into_iter().for_each(|at| flume.entry(at.inode).or_default().push(at));
        }
        Ok(Self { others: options.start, flume })
    }

    pub fn start_points(&self, listing: &Listing) -> HashMap<FileId, StartPoint> {
        listing.files.iter().map(|(id, listed)| (*id, self.start_point(listed))).collect()
    }

    /// A file may have been renamed since Flume stopped, so only its folder must be the same.
    fn start_point(&self, Listed { path, stat, .. }: &Listed) -> StartPoint {
        let mut known = self.flume.get(&stat.inode).into_iter().flatten();
        match known.find(|at| folder_of(&at.file) == folder_of(path)) {
            Some(at) if (1..=stat.size).contains(&at.pos) => StartPoint::At(at.pos),
            None if self.others == Start::End && stat.size > 0 => StartPoint::End(stat.size),
            _ => StartPoint::Beginning,
        }
    }
}

fn read_positions(disk: &dyn Disk, path: &Path) -> anyhow::Result<Vec<FlumePosition>> {
    let Some(file) = absent_is_none(disk.open(path, Access::Read))? else { return Ok(Vec::new()) };
    match file.read_all()?.trim_ascii() {
        [] => Ok(Vec::new()),
        json => Ok(serde_json::from_slice(json)?),
    }
}

impl StartPoint {
    /// Always the start of a line.
    pub fn offset(self, content: &Content, size: u64) -> io::Result<u64> {
        match self {
            _ if content.compression.is_some() => Ok(0),
            Self::Beginning => after_hole(content),
            Self::At(offset) if offset == size => Ok(offset),
            Self::At(offset) | Self::End(offset) => line_start(content, offset),
        }
    }
}

/// After a truncation, a writer without `O_APPEND` leaves zeros up to its old offset.
fn after_hole(content: &Content) -> io::Result<u64> {
    let (mut offset, mut len) = (0, 1);
    loop {
        let block = content.bytes(offset, len)?;
        let zeros = block.iter().take_while(|&&byte| byte == 0).count() as u64;
        offset += zeros;
        if zeros < len {
            return Ok(offset);
        }
        len = BLOCK_BYTES;
    }
}

fn line_start(content: &Content, mut end: u64) -> io::Result<u64> {
    while end > 0 {
        let start = end.saturating_sub(BLOCK_BYTES);
        if let Some(at) = memchr::memrchr(b'\n', &content.bytes(start, end - start)?) {
            return Ok(start + at as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}
