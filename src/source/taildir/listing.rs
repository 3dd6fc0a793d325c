//! Every file in the folders of interest, followed or not: rotation can give a file any name.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::options::Taildir;
use crate::base::checksum;
use crate::base::disk::{Access, Disk, File, FileKind, Stat, absent_is_none};

/// Has no device number, since those change across boots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileId {
    inode: u64,
    /// The birth time or, where there is none, the folder: file systems share inode numbers.
    distinction: i64,
}

#[derive(Clone)]
pub struct Listed {
    pub path: PathBuf,
    pub stat: Stat,
    pub is_selected: bool,
}

#[derive(Default)]
pub struct Listing {
    /// A file with several names is here once, by a selected one if it has any.
    pub files: HashMap<FileId, Listed>,
    /// Folders that are missing, empty or unreadable. Each may be a mount that will come back.
    pub doubtful: BTreeSet<PathBuf>,
    pub errors: Vec<String>,
}

impl FileId {
    pub fn of(path: &Path, stat: &Stat) -> Self {
        let folder = || checksum::of(folder_of(path).as_os_str().as_bytes()).into();
        Self { inode: stat.inode, distinction: stat.born_ns.unwrap_or_else(folder) }
    }

    /// `None` if the name has come to mean another file, or none.
    pub fn open(self, disk: &dyn Disk, path: &Path) -> io::Result<Option<Arc<dyn File>>> {
        let Some(file) = absent_is_none(disk.open(path, Access::Read))? else { return Ok(None) };
        Ok((Self::of(path, &file.stat()?) == self).then_some(file))
    }
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

impl Listing {
    /// `known` are the folders of the files that have a cursor.
    pub fn take(disk: &dyn Disk, options: &Taildir, known: BTreeSet<PathBuf>) -> Self {
        let (mut listing, mut listed, mut folders) = (Self::default(), BTreeSet::new(), known);
        folders.extend(options.selectors.iter().map(|(selector, _)| selector.base.clone()));
        while let Some(folder) = folders.pop_first() {
            if !listed.insert(folder.clone()) {
                continue;
            }
            match absent_is_none(listing.list(disk, options, &folder, &mut folders)) {
                Ok(Some(1..)) => continue,
                Ok(_) => {}
                Err(error) => listing.errors.push(format!("cannot list {folder:?}: {error}")),
            }
            listing.doubtful.insert(folder);
        }
        listing
    }

    /// Gives the number of entries.
    fn list(
        &mut self,
        disk: &dyn Disk,
        options: &Taildir,
        folder: &Path,
        folders: &mut BTreeSet<PathBuf>,
    ) -> io::Result<usize> {
        let mut entries = 0;
        for entry in disk.list(folder)? {
            let entry = entry?;
            let path = folder.join(entry.name);
            let is_selected = options.group_of(&path).is_some();
            entries += 1;
            match absent_is_none(disk.stat(&path)) {
                Ok(Some(stat)) if stat.kind == FileKind::Regular => {
                    self.add(Listed { path, stat, is_selected });
                }
                Ok(Some(Stat { kind: FileKind::Folder, .. })) => {
                    let mut selectors = options.selectors.iter();
                    if selectors.any(|(selector, _)| selector.enters(&path, !entry.is_folder)) {
                        folders.insert(path);
                    }
                }
                Err(error) if is_selected => {
                    self.errors.push(format!("cannot read {path:?}: {error}"));
                    self.doubtful.insert(folder.to_owned());
                }
                _ => {}
            }
        }
        Ok(entries)
    }

    fn add(&mut self, new: Listed) {
        let id = FileId::of(&new.path, &new.stat);
        let is_better =
            |old: &Listed| (!new.is_selected, &new.path) < (!old.is_selected, &old.path);
        if self.files.get(&id).is_none_or(is_better) {
            self.files.insert(id, new);
        }
    }
}
