//! What a part was made from, so that a reload can tell whether it has changed.

use std::path::{Path, PathBuf};

use crate::base::checksum;

/// The config tables and files that a part was made from. Layout, comments and the order of keys
/// make no difference. A definition may hold secrets, so it is never shown.
#[derive(Clone, Default, PartialEq)]
pub struct Definition {
    /// The part's tables, with each `${env:…}` and `${file:…}` filled in.
    pub tables: Vec<toml::Table>,
    pub files: Vec<FileVersion>,
}

/// The checksum of a file that a part loads, such as a certificate, or of each file in a folder.
#[derive(Clone, PartialEq, Eq)]
pub struct FileVersion {
    /// Each file with its checksum. A file that cannot be read is left out.
    checksums: Vec<(PathBuf, u32)>,
}

impl Definition {
    pub fn extend(&mut self, other: &Self) {
        self.tables.extend_from_slice(&other.tables);
        self.files.extend_from_slice(&other.files);
    }
}

impl FileVersion {
    pub fn of(path: &Path) -> Self {
        let mut files = match path.read_dir() {
            Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
            Err(_) => vec![path.to_owned()],
        };
        files.sort();
        // Only regular files are read. Reading a pipe would wait, and would take its content away
        // from the part.
        files.retain(|file| file.is_file());
        let with_checksum = |file: PathBuf| {
            let content = std::fs::read(&file).ok()?;
            Some((file, checksum::of(&content)))
        };
        Self { checksums: files.into_iter().filter_map(with_checksum).collect() }
    }
}
