//! Finds the journal files.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};

use super::file::{Header, JournalFile};

/// journald keeps its files one level down, in a folder for each machine.
const FOLDER_LEVELS: u32 = 1;

#[derive(Default)]
pub struct Listing {
    /// The inode and the header of each file, by path.
    pub files: HashMap<PathBuf, (u64, Header)>,
    /// The first error that keeps the listing from being complete.
    pub trouble: Option<String>,
    /// Whether a file vanished during the listing, so that it may be there under another name.
    pub has_raced: bool,
}

impl Listing {
    /// Lists the folders again. Archived files never change, so they are not opened again.
    pub fn renew(&mut self, dirs: &[PathBuf]) {
        let old = std::mem::take(self);
        for dir in dirs {
            self.add_folder(dir, FOLDER_LEVELS, &old);
        }
    }

    /// Returns true if no file can have been left out.
    pub fn is_whole(&self) -> bool {
        self.trouble.is_none() && !self.has_raced
    }

    fn add_folder(&mut self, dir: &Path, levels_below: u32, old: &Self) {
        let entries = match dir.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>) {
            Ok(entries) => entries,
            Err(error) if error.kind() == ErrorKind::NotFound => return,
            Err(error) => return self.note(dir, &error),
        };
        for entry in entries {
            let path = entry.path();
            if path.extension().is_some_and(|end| end == "journal" || end == "journal~") {
                let known = old
                    .files
                    .get(&path)
                    .filter(|(inode, header)| header.is_archived && *inode == entry.ino());
                let open = || Ok(JournalFile::open(&path)?.map(|file| (entry.ino(), file.header)));
                match known.map_or_else(open, |known| io::Result::Ok(Some(*known))) {
                    Ok(found) => self.files.extend(found.map(|found| (path, found))),
                    Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => {
                        self.has_raced = true
                    }
                    Err(error) => self.note(&path, &error),
                }
            } else if levels_below > 0 && path.is_dir() {
                self.add_folder(&path, levels_below - 1, old);
            }
        }
    }

    fn note(&mut self, path: &Path, error: &io::Error) {
        let remedy = match error.kind() {
            ErrorKind::PermissionDenied => "; add the agent's user to the group `systemd-journal`",
            _ => "",
        };
        self.trouble.get_or_insert(format!("cannot read {path:?}: {error}{remedy}"));
    }
}
