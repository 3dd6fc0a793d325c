//! Lists every file in the folders of interest, whether the config selects it or not, since
//! rotation can give a file any name.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::names::folder_of;
use crate::base::checksum;
use crate::base::disk::{Access, Disk, Entry, FileKind, Stat, absent_is_none};
use crate::source::taildir::content::Content;
use crate::source::taildir::options::Taildir;

/// The identity of a file through renames. It has no device number, since those change across
/// boots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileId {
    pub inode: u64,
    /// The birth time or, where there is none, a checksum of the folder. The inode alone would not
    /// do, since inodes are reused and different file systems have the same numbers.
    pub distinction: i64,
}

/// One file of a listing.
#[derive(Clone, PartialEq, Eq)]
pub struct Listed {
    /// The file's own path, which is never a symbolic link.
    pub path: PathBuf,
    /// The path by which the config selects the file, which may be a link's.
    pub selected_as: Option<PathBuf>,
    pub stat: Stat,
}

#[derive(Default)]
pub struct Listing {
    /// The files found. A file with several names is here once, under a selected name if it has
    /// one.
    pub files: BTreeMap<FileId, Listed>,
    pub folders: Vec<(PathBuf, Stat)>,
    /// The selected link that leads to each target.
    pub links: HashMap<PathBuf, PathBuf>,
    /// The indices of the patterns that match some file.
    pub matched_patterns: BTreeSet<usize>,
    /// The folders that could not be fully listed, in which a missing file proves nothing.
    pub unreadable: BTreeSet<PathBuf>,
    /// Whether a selected name went away during the listing, so that its file may have been missed.
    pub has_raced: bool,
    /// One of the selected links that lead to nothing.
    pub dangling_link: Option<PathBuf>,
    pub errors: Vec<String>,
}

impl FileId {
    pub fn of(path: &Path, stat: &Stat) -> Self {
        let folder = || checksum::of(folder_of(path).as_os_str().as_bytes()).into();
        Self { inode: stat.inode, distinction: stat.born_ns.unwrap_or_else(folder) }
    }

    /// Opens this file at `path`. Returns `None` if the path now leads to another file or to none.
    pub fn open(self, disk: &dyn Disk, path: &Path) -> io::Result<Option<Content>> {
        let Some(file) = absent_is_none(disk.open(path, Access::Read))? else { return Ok(None) };
        if Self::of(path, &file.stat()?) != self {
            return Ok(None);
        }
        Content::new(file).map(Some)
    }
}

impl Listing {
    /// Lists the folders that the patterns lead to, and the `known` folders of files with a cursor.
    pub fn take(disk: &dyn Disk, options: &Taildir, known: BTreeSet<PathBuf>) -> Self {
        let mut listing = Self::default();
        let mut listed = BTreeSet::new();
        let mut folders = known;
        folders.extend(options.patterns.iter().map(|(pattern, _)| pattern.base.clone()));
        while let Some(folder) = folders.pop_first() {
            let is_new = listed.insert(folder.clone());
            if !is_new {
                continue;
            }
            if let Err(error) = absent_is_none(listing.list(disk, options, &folder, &mut folders)) {
                listing.errors.push(format!("cannot list {folder:?}: {error}"));
                listing.unreadable.insert(folder);
            }
        }
        listing
    }

    /// Lists one folder, and adds the further folders that it leads to to `folders`.
    fn list(
        &mut self,
        disk: &dyn Disk,
        options: &Taildir,
        folder: &Path,
        folders: &mut BTreeSet<PathBuf>,
    ) -> io::Result<()> {
        self.folders.push((folder.to_owned(), disk.stat(folder)?));
        for entry in disk.list(folder)? {
            let Entry { name, is_link, .. } = entry?;
            let path = folder.join(name);
            let pattern = options.pattern_of(&path);
            match absent_is_none(follow(disk, &path, is_link && pattern.is_some())) {
                Ok(Some((_, Stat { kind: FileKind::Folder, .. }))) => {
                    let mut patterns = options.patterns.iter();
                    if patterns.any(|(pattern, _)| pattern.enters(&path, is_link)) {
                        folders.insert(path);
                    }
                }
                Ok(Some(_)) if is_link && pattern.is_none() => {}
                Ok(Some((target, stat))) if stat.kind == FileKind::Regular => {
                    if is_link {
                        folders.insert(folder_of(&target).to_owned());
                        self.links.insert(target.clone(), path.clone());
                    }
                    self.matched_patterns.extend(pattern);
                    self.add(Listed { path: target, selected_as: pattern.map(|_| path), stat });
                }
                Ok(None) if pattern.is_some() && is_link => self.dangling_link = Some(path),
                Ok(None) => self.has_raced |= pattern.is_some(),
                Err(error) if pattern.is_some() => {
                    self.errors.push(format!("cannot read {path:?}: {error}"));
                    self.unreadable.insert(folder.to_owned());
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add(&mut self, new: Listed) {
        fn rank(listed: &Listed) -> (bool, &Option<PathBuf>, &PathBuf) {
            (listed.selected_as.is_none(), &listed.selected_as, &listed.path)
        }
        let id = FileId::of(&new.path, &new.stat);
        if self.files.get(&id).is_none_or(|old| rank(&new) < rank(old)) {
            self.files.insert(id, new);
        }
    }
}

/// Returns the path and metadata of the file that `path` leads to, resolving it if it is a link.
fn follow(disk: &dyn Disk, path: &Path, is_link: bool) -> io::Result<(PathBuf, Stat)> {
    let mut target = path.to_owned();
    if is_link {
        target = disk.real_path(path)?;
        // One folder must not be listed under two spellings.
        if folder_of(&target) == disk.real_path(folder_of(path))? {
            target = path.with_file_name(target.file_name().unwrap_or_default());
        }
    }
    disk.stat(&target).map(|stat| (target, stat))
}
