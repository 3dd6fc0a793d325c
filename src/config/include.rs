//! The key `include`, which names further files of a config.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use globset::Glob;
use schemars::JsonSchema;
use serde::Deserialize;

use super::files::File;
use crate::options::{OneOrMany, Problem, Section, options_as_written};

pub const KEY: &str = "include";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Include {
    /// Further files of the config, such as "conf.d/*.toml".
    include: OneOrMany<PathBuf>,
}

options_as_written!(Include);

/// Reads the files that `root` includes. A file is read once, however many patterns match it, and
/// the main file is never read again.
pub fn read(root: &Section<'_>, main_path: &Path) -> Result<Vec<File>, Problem> {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let problem = |error: anyhow::Error| root.problem(KEY, format!("{error:#}"));
    let mut seen = vec![real(main_path)];
    let mut files = Vec::new();
    for pattern in root.parse::<Include>()?.include.0 {
        // This only notes a URL. The config's own folder may have a name that looks like a pattern.
        root.absolute_path(&pattern);
        root.refuse_urls_as_paths()?;
        for path in matching(&root.absolute_path(Path::new("")), &pattern).map_err(problem)? {
            if !seen.contains(&real(&path)) {
                seen.push(real(&path));
                files.push(read_one(&path).map_err(problem)?);
            }
        }
    }
    Ok(files)
}

fn read_one(path: &Path) -> Result<File> {
    ensure!(!path.is_dir(), "{path:?} is a folder; name its files, as in \"conf.d/*.toml\"");
    File::read(path).with_context(|| format!("cannot read {path:?}"))
}

/// Returns the paths that match a pattern which starts at `folder`, in the order of their names. A
/// path without wildcards is returned even if it is absent, so that reading it fails.
fn matching(folder: &Path, pattern: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = vec![folder.to_owned()];
    let mut has_wildcard = false;
    for part in pattern.components() {
        let name = part.as_os_str().to_string_lossy();
        ensure!(!name.contains("**"), "`**` is not supported; write a `*` for each level");
        if !name.contains(['*', '?', '[', '{']) {
            paths.iter_mut().for_each(|path| path.push(part));
            continue;
        }
        has_wildcard = true;
        let found = paths.iter().map(|folder| entries_matching(folder, &name));
        paths = found.collect::<Result<Vec<_>>>()?.concat();
    }
    if has_wildcard {
        let exists = |path: &Path| !path.symlink_metadata().is_err_and(|error| is_absent(&error));
        paths.retain(|path| exists(path) && !path.is_dir());
    }
    Ok(paths)
}

/// Lists the entries of a folder that match a pattern. As in a shell, a wildcard does not match a
/// leading dot, which editors' lock files and the internals of a Kubernetes volume have.
fn entries_matching(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let matcher = Glob::new(pattern)?.compile_matcher();
    let entries = folder.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = match entries {
        Err(error) if is_absent(&error) => Vec::new(),
        entries => entries.with_context(|| format!("cannot list {folder:?}"))?,
    };
    let names = entries.iter().map(std::fs::DirEntry::file_name).filter(|name| {
        matcher.is_match(name)
            && (pattern.starts_with('.') || !name.as_encoded_bytes().starts_with(b"."))
    });
    let mut paths: Vec<_> = names.map(|name| folder.join(name)).collect();
    paths.sort();
    Ok(paths)
}

fn is_absent(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}
