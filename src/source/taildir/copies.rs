//! Copies. copytruncate and compression put content that has a cursor into a new file.
//!
//! Rotation only ever lengthens a name and keeps its stem, as in `app.log` to `app.log.1.gz` or
//! `app-2026.log`. Only such a file is looked at as a copy, since unrelated logs can start alike.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::listing::{FileId, Listed, Listing};
use super::signature::{Content, Fit, Signature, TAIL_BYTES};
use super::tail::Tail;
use crate::base::disk::Disk;
use crate::source::text::Compression;

/// A copy may be dated this much before the last write that was read from its original.
const COPY_OLDER_BY_NS: i64 = 60_000_000_000;

fn name(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_bytes()
}

pub fn stem(path: &Path) -> &[u8] {
    let name = name(path);
    &name[..name.iter().skip(1).position(|&byte| byte == b'.').map_or(name.len(), |at| at + 1)]
}

/// The same for `app.log` and `app.log.1`.
pub fn family(path: &Path) -> PathBuf {
    path.with_file_name(OsStr::from_bytes(stem(path)))
}

/// The stems that the original of `path` could have.
pub fn stems_behind(path: &Path) -> impl Iterator<Item = &[u8]> {
    let name = name(path);
    (1..name.len().min(stem(path).len() + 1))
        .filter(|&end| !name[end].is_ascii_alphanumeric())
        .map(|end| &name[..end])
}

pub fn may_be_copy(copy: &Path, original: &Path) -> bool {
    name(copy).len() > name(original).len()
        && stems_behind(copy).any(|behind| behind == stem(original))
}

/// Finds the files that are so far only the start of another: copies being made.
pub struct CopyFinder<'a> {
    disk: &'a dyn Disk,
    by_stem: HashMap<&'a [u8], Vec<(FileId, &'a Path)>>,
    heads: HashMap<FileId, Option<Signature>>,
}

impl<'a> CopyFinder<'a> {
    pub fn new(disk: &'a dyn Disk, listing: &'a Listing) -> Self {
        let mut by_stem = HashMap::<_, Vec<_>>::new();
        for (id, Listed { path, .. }) in &listing.files {
            if Compression::of(path).is_none() {
                by_stem.entry(stem(path)).or_default().push((*id, &**path));
            }
        }
        Self { disk, by_stem, heads: HashMap::new() }
    }

    /// An original that has just moved counts as a match, so that the next scan decides.
    pub fn has_original(&mut self, copy: &Listed, content: &Content) -> io::Result<bool> {
        let Some(signature) = Signature::take(content, copy.stat.size)? else { return Ok(true) };
        let originals = stems_behind(&copy.path).filter_map(|stem| self.by_stem.get(stem));
        for &(id, path) in originals.flatten().filter(|(_, path)| may_be_copy(&copy.path, path)) {
            if (self.heads.get(&id))
                .is_some_and(|head| head.as_ref().is_none_or(|head| !head.starts_like(&signature)))
            {
                continue;
            }
            let original = match id.open(self.disk, path) {
                Ok(Some(file)) => Content::new(file, path),
                Ok(None) => return Ok(true),
                // What cannot be read has not been shipped.
                Err(_) => continue,
            };
            self.heads.insert(id, Signature::take(&original, 0)?);
            if signature.fit(&original)? == Fit::Whole {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

pub enum Successor {
    Found {
        id: FileId,
        content: Content,
        fit: Fit,
    },
    /// A likely file is still being written, or has just moved.
    Undecided,
    None,
}

/// Which of the files without a cursor holds the content of `tail`, whose own file is lost.
pub fn find_successor<'a>(
    disk: &dyn Disk,
    tail: &Tail,
    untracked: impl Iterator<Item = (FileId, &'a Listed)>,
    mut is_complete: impl FnMut(FileId, &Listed, &Content) -> bool,
) -> io::Result<Successor> {
    let (record, mut fitting) = (&tail.record, Vec::new());
    for (id, listed @ Listed { path, stat, .. }) in untracked {
        let (is_compressed, newer_ns) =
            (Compression::of(path).is_some(), stat.modified_ns.saturating_sub(record.modified_ns));
        let is_copy = (is_compressed || tail.is_displaced)
            && Compression::of(record.path()).is_none()
            && newer_ns >= -COPY_OLDER_BY_NS
            && may_be_copy(path, record.path());
        // An editor, rsync or a restored volume gives the same content a new inode.
        let is_replacement =
            path == record.path() && id != record.file && tail.position >= TAIL_BYTES;
        if !is_copy && !is_replacement {
            continue;
        }
        let Some(file) = id.open(disk, path)? else { return Ok(Successor::Undecided) };
        let content = Content::new(file, path);
        let fit = match is_compressed && !is_complete(id, listed, &content) {
            true => None,
            false => Some(tail.signature().fit(&content)?),
        };
        if fit.is_none_or(|fit| fit == Fit::Whole || fit == Fit::Short && is_copy) {
            // Generations can start alike, and then the nearest in time is the one.
            let rank = (fit.unwrap_or(Fit::Whole), is_compressed, newer_ns < 0, newer_ns.abs());
            fitting.push((rank, id, fit.map(|fit| (content, fit))));
        }
    }
    Ok(match fitting.into_iter().min_by_key(|(rank, ..)| *rank) {
        Some((_, id, Some((content, fit)))) => Successor::Found { id, content, fit },
        Some(_) => Successor::Undecided,
        None => Successor::None,
    })
}
