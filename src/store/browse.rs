//! Listing and reading a store's objects, which only a replay needs.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use crate::base::disk::{Access, Disk, FileKind, FileReader};

/// Every call may block. Names are relative, with `/` between their segments.
pub trait Browse {
    /// At least every object that is one folder below the root. A missing root has none.
    fn list(&self) -> Result<Vec<String>>;
    fn read(&self, name: &str, out: &mut dyn Write) -> Result<()>;
}

/// A folder on a mounted file system.
pub struct Folder {
    pub disk: Arc<dyn Disk>,
    pub root: PathBuf,
}

impl Browse for Folder {
    fn list(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for folder in self.disk.names(&self.root)? {
            let path = self.root.join(&folder);
            if self.disk.stat(&path)?.kind == FileKind::Folder {
                let files = self.disk.names(&path)?;
                names.extend(files.iter().map(|file| format!("{folder}/{file}")));
            }
        }
        Ok(names)
    }

    fn read(&self, name: &str, out: &mut dyn Write) -> Result<()> {
        let file = self.disk.open(&self.root.join(name), Access::Read)?;
        let range = 0..file.stat()?.size;
        io::copy(&mut FileReader { file, range }, out)?;
        Ok(())
    }
}
