//! Paths in a properties file.

use std::path::{Path, PathBuf};

/// Flume's relative paths start at the working folder, and ours at the config file.
pub fn absolute(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    path.components().collect::<PathBuf>().to_string_lossy().into_owned()
}
