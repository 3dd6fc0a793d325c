//! Matches one entry of `paths` or `groups`, which says what folders to list and which files in
//! them to follow.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::fields::pattern::Pattern;
use crate::options::Section;
use crate::source::text::Glob;

#[derive(Clone)]
pub struct FilePattern {
    /// The pattern as the config has it, for messages.
    pub written: String,
    /// The part of the path before the first wildcard.
    pub base: PathBuf,
    /// The matcher for each level below `base`. The last one matches the file's name.
    levels: Vec<Level>,
}

#[derive(Clone)]
enum Level {
    AnyFolders,
    /// A glob for one name. As in a shell, it matches a leading dot only if it spells the dot out.
    Glob {
        glob: Glob,
        takes_hidden: bool,
    },
    Regex(Pattern),
}

impl FilePattern {
    pub fn glob(text: &str, section: &Section<'_>) -> Result<Self, String> {
        let literal = text.find(['*', '?', '[', '{']).map_or(text, |at| &text[..at]);
        let (base, rest) = text.split_at(literal.rfind('/').map_or(0, |at| at + 1));
        let level = |part: &str| match part {
            "**" => Ok(Level::AnyFolders),
            _ => (part.parse().map_err(|error: globset::Error| error.to_string()))
                .map(|glob| Level::Glob { glob, takes_hidden: part.starts_with('.') }),
        };
        let parts = rest.split('/').filter(|part| !part.is_empty());
        let levels: Vec<_> = parts.map(level).collect::<Result<_, _>>()?;
        if !matches!(levels.last(), Some(Level::Glob { .. }))
            || section.absolute_path(Path::new(text)).is_dir()
        {
            let folder = text.trim_end_matches('/');
            return Err(format!("{text:?} names a folder; write \"{folder}/*.log\" or the like"));
        }
        Ok(Self { written: text.to_owned(), base: section.absolute_path(Path::new(base)), levels })
    }

    pub fn regex(base: PathBuf, name: &Pattern) -> Result<Self, String> {
        Ok(Self {
            written: base.display().to_string(),
            base,
            levels: vec![Level::Regex(name.whole()?)],
        })
    }

    /// Returns a text that differs between any two patterns that select different files.
    pub fn identity(&self) -> String {
        let regex = match self.levels.last() {
            Some(Level::Regex(regex)) => regex.as_str(),
            _ => "",
        };
        format!("{:?} {:?} {regex}", self.base, self.written)
    }

    /// Returns a warning if the pattern's folder does not exist.
    pub fn warning(&self) -> Option<String> {
        let base = &self.base;
        (!base.is_dir()).then(|| format!("{base:?} is not a folder; nothing is read until it is"))
    }

    pub fn matches(&self, file: &Path) -> bool {
        self.levels_after(file).contains(&self.levels.len())
    }

    /// Returns true if a file in or below `folder` could match.
    pub fn enters(&self, folder: &Path, is_link: bool) -> bool {
        // Links could make `**` go round in a circle.
        let is_endless = self.levels.iter().any(|level| matches!(level, Level::AnyFolders));
        !(is_link && is_endless)
            && self.levels_after(folder).iter().any(|&next| next < self.levels.len())
    }

    /// Returns the indices of the levels that could come next after `path`. With `**` there can be
    /// several. The index past the last level means that the whole pattern has matched.
    fn levels_after(&self, path: &Path) -> Vec<usize> {
        let Ok(below) = path.strip_prefix(&self.base) else { return Vec::new() };
        let reach = |at: usize| {
            let optional =
                self.levels[at..].iter().take_while(|level| matches!(level, Level::AnyFolders));
            at..=at + optional.count()
        };
        below.iter().fold(reach(0).collect(), |levels: Vec<usize>, name| {
            let is_hidden = name.as_bytes().starts_with(b".");
            let step = |at: usize| match self.levels.get(at)? {
                Level::AnyFolders => (!is_hidden).then_some(at),
                Level::Glob { glob, takes_hidden } => {
                    (glob.matches(Path::new(name)) && is_hidden == *takes_hidden).then_some(at + 1)
                }
                Level::Regex(regex) => regex.is_match(name.as_bytes()).ok()?.then_some(at + 1),
            };
            let mut next: Vec<_> = levels.into_iter().filter_map(step).flat_map(reach).collect();
            next.sort_unstable();
            next.dedup();
            next
        })
    }
}
