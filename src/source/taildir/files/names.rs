//! What file names suggest about rotation. Names only break the ties that content leaves.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

fn name(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_bytes()
}

/// Returns the name up to its first dot, not counting a leading dot.
fn stem(path: &Path) -> &[u8] {
    let name = name(path);
    &name[..name.iter().skip(1).position(|&byte| byte == b'.').map_or(name.len(), |at| at + 1)]
}

pub fn has_digit(path: &Path) -> bool {
    name(path).iter().any(u8::is_ascii_digit)
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Returns the path that all generations of a log share: `app` for `app.log` and `app.log.1`.
pub fn family(path: &Path) -> PathBuf {
    path.with_file_name(OsStr::from_bytes(stem(path)))
}

/// Returns true if `path` starts with the stem of `original`, as `app-2026.log` and `app.log.1` do
/// for `app.log`.
pub fn has_stem_of(path: &Path, original: &Path) -> bool {
    let rest = name(path).strip_prefix(stem(original));
    rest.is_some_and(|rest| !rest.first().is_some_and(u8::is_ascii_alphanumeric))
}

/// Returns true if `path` adds a suffix to the whole name of `original`, as `app.log.1` and
/// `app.log-20261226` do for `app.log`.
pub fn extends_name_of(path: &Path, original: &Path) -> bool {
    let rest = name(path).strip_prefix(name(original));
    rest.and_then(<[u8]>::first).is_some_and(|next| !next.is_ascii_alphanumeric())
}

/// Returns true if the file is named as editors name the version before an edit.
pub fn is_backup_name(path: &Path) -> bool {
    [&b".bak"[..], b".orig", b"~"].iter().any(|end| name(path).ends_with(end))
}

/// Returns each path in the same folder whose name `path` extends.
pub fn shorter_names(path: &Path) -> impl Iterator<Item = PathBuf> {
    let name = name(path);
    let ends = (1..name.len()).filter(|&end| !name[end].is_ascii_alphanumeric());
    ends.map(|end| path.with_file_name(OsStr::from_bytes(&name[..end])))
}

/// Returns true if the two are named like separate logs of one kind, as `job-1.log` and `job-2.log`
/// are, or `stderr.17` and `stderr.18`. Generations such as `app.log.1` and `app.log.2` are not.
pub fn is_sibling_of(path: &Path, other: &Path) -> bool {
    if !has_stem_of(path, other) {
        return path.extension() == other.extension() && has_digit(path) == has_digit(other);
    }
    let words = |path| name(path).split(u8::is_ascii_digit).filter(|word| !word.is_empty());
    let is_stem_alone = |word: &[u8]| word.len() <= stem(path).len() + 1;
    name(path) != name(other)
        && words(path).eq(words(other))
        && words(path).next().is_some_and(is_stem_alone)
}

#[test]
fn siblings_are_told_from_generations() {
    let are_siblings = |(path, other): (&str, &str)| is_sibling_of(path.as_ref(), other.as_ref());
    let siblings = [("b.log", "a.log"), ("job.10.log", "job.9.log"), ("stderr.18", "stderr.17")];
    assert!(siblings.into_iter().all(are_siblings));
    let generations = [
        ("app.log", "app.log"),
        ("app.1.log", "app.log"),
        ("app.log.2", "app.log.1"),
        ("2026-01-01.log", "current.log"),
    ];
    assert!(!generations.into_iter().any(are_siblings));
}
