//! Lists the files that the user has named, and writes the globs that select them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use regex::Regex;

use crate::source::Glob;

/// The most files that a folder may have, since each is named in memory and matched with globs.
const FILES_MAX: usize = 100_000;

/// The name for a table whose files have no word in their names.
pub const UNNAMED: &str = "logs";

/// Matches what rotation and packing add to a name, such as `.2.gz` or `-20240305`.
static ROTATION_SUFFIX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)(?:[._-][0-9]+)*(?:\.(?:gz|zst|bz2))?$").expect("the pattern is fixed")
});
static NUMBERS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[0-9](?:[0-9._-]*[0-9])?").expect("the pattern is fixed"));

pub struct LogFile {
    /// The absolute path.
    pub path: PathBuf,
    /// The folder that the user named, unless they named the file itself.
    pub folder: Option<PathBuf>,
}

/// Lists the named files, and those in and below the named folders. Hidden files are left out, and
/// so are the `outputs` of the config and the file that the config is being written to.
pub fn list(arguments: &[PathBuf], outputs: &[PathBuf]) -> Result<Vec<LogFile>> {
    let identity = |metadata: fs::Metadata| (metadata.dev(), metadata.ino());
    let printed_to = fs::metadata("/dev/stdout").map(identity).ok();
    let mut files = Vec::new();
    for argument in arguments {
        let path = absolute(argument)?;
        let metadata = fs::metadata(&path).with_context(|| format!("cannot read {argument:?}"))?;
        if metadata.is_file() {
            files.push(LogFile { path, folder: None });
            continue;
        } else if !metadata.is_dir() {
            bail!("{argument:?} is not a file or a folder, so a config could not ship it");
        }
        let mut folders = vec![path.clone()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(&folder).with_context(|| format!("cannot list {folder:?}"))? {
                let entry = entry?;
                let found = entry.path();
                if name_of(&found).starts_with('.') || outputs.contains(&found) {
                    continue;
                }
                if entry.file_type()?.is_dir() {
                    folders.push(found);
                } else if found.is_file() && fs::metadata(&found).map(identity).ok() != printed_to {
                    files.push(LogFile { path: found, folder: Some(path.clone()) });
                }
                if files.len() > FILES_MAX {
                    bail!("{argument:?} has over {FILES_MAX} files; name a folder below it");
                }
            }
        }
    }
    files.sort_by(|one, other| one.path.cmp(&other.path));
    files.dedup_by(|one, other| one.path == other.path);
    Ok(files)
}

/// Makes a path absolute. A folder on the way is resolved only if `..` follows it, so that a link
/// such as `current` stays in the config.
pub fn absolute(path: &Path) -> Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        resolved.push(part);
        if part == std::path::Component::ParentDir {
            resolved =
                fs::canonicalize(&resolved).with_context(|| format!("cannot find {path:?}"))?;
        }
    }
    Ok(resolved)
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl LogFile {
    /// Returns a glob for the names of the log's other generations, such as `app-*.log*`.
    pub fn family(&self) -> String {
        let name = escape(&ROTATION_SUFFIX.replace(&name_of(&self.path), ""));
        let family = format!("{}*", NUMBERS.replace_all(&name, "*"));
        family.replace("**", "*")
    }

    /// Returns a glob for the names with the same extension, such as `*.log*`.
    pub fn extension(&self) -> Option<String> {
        let name = name_of(&self.path);
        let plain = ROTATION_SUFFIX.replace(&name, "");
        Some(format!("*.{}*", escape(plain.rsplit_once('.')?.1)))
    }

    /// Returns a name for the parts of the config that ship this file, such as `access`.
    pub fn table_name(&self) -> String {
        part_name(name_of(&self.path).split('.').next().unwrap_or_default())
    }

    /// Returns the globs that select this file, from the widest to the one for it alone. A file
    /// that the user has named gets only the last.
    fn globs(&self) -> Vec<String> {
        let exact = escape(&self.path.to_string_lossy());
        let Some(folder) = &self.folder else { return vec![exact] };
        let depth = self.path.components().count() - folder.components().count();
        let top = escape(folder.to_string_lossy().trim_end_matches('/'));
        let any_folder = format!("{top}/{}", "*/".repeat(depth - 1));
        let own_folder = exact.rsplit_once('/').map_or("", |(parent, _)| parent);
        let mut globs = Vec::new();
        for parent in [any_folder, format!("{own_folder}/")] {
            let names = self.extension().into_iter().chain([self.family()]);
            globs.extend(names.map(|name| format!("{parent}{name}")));
        }
        globs.push(exact);
        globs
    }
}

/// Returns globs that select the `wanted` files and later ones like them, but none of `foreign`.
pub fn globs_for(wanted: &[&LogFile], foreign: &[&Path]) -> Vec<String> {
    let mut chosen: Vec<(String, Glob)> = Vec::new();
    for file in wanted {
        if chosen.iter().any(|(_, glob)| glob.matches(&file.path)) {
            continue;
        }
        let mut globs = file.globs().into_iter().filter_map(|text| {
            let glob: Glob = text.parse().ok()?;
            Some((text, glob))
        });
        chosen.extend(globs.find(|(_, glob)| !foreign.iter().any(|path| glob.matches(path))));
    }
    chosen.into_iter().map(|(text, _)| text).collect()
}

/// Returns a glob that matches exactly `text`. A byte that is not UTF-8 cannot stand in a config,
/// so a wildcard takes its place.
pub fn escape(text: &str) -> String {
    let mut glob = String::new();
    for (at, letter) in text.char_indices() {
        let is_last_space = letter == ' ' && at + 1 == text.len();
        match letter {
            '\u{FFFD}' if glob.ends_with('*') => {}
            '\u{FFFD}' => glob.push('*'),
            _ if is_last_space || "*?[]{}\\".contains(letter) => glob.extend(['[', letter, ']']),
            _ => glob.push(letter),
        }
    }
    glob
}

/// Makes a name that needs no quotes in TOML and is safe as a folder's name. Numbers, such as
/// those of a date, are left out.
pub fn part_name(text: &str) -> String {
    let words = text
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter(|word| word.contains(char::is_alphabetic));
    let mut name = words.collect::<Vec<_>>().join("_").to_lowercase();
    name.truncate(40);
    if name.is_empty() { UNNAMED.to_owned() } else { name }
}
