//! The files of a config: the main one, and those that its `include` names.
//!
//! A problem says where it is by byte offsets alone. So each file gets a range of offsets of its
//! own, as if the files were joined, and `locate` finds the file again.

use std::cell::RefCell;
use std::ops::Range;
use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{include, substitution, typing};
use crate::base::checksum;
use crate::base::secrets::Secrets;
use crate::options::{Problem, Section};

/// The tables whose entries may come from several files. Any other key is set in one file only.
const PART_TABLES: [&str; 4] = ["sources", "channels", "sinks", "sink_groups"];

pub struct Files {
    /// The folder of the main file, at which the relative paths of all files start.
    pub folder: PathBuf,
    /// What `${file:…}` has read, which no message may show.
    pub secrets: RefCell<Secrets>,
    /// The main file comes first.
    files: Vec<File>,
}

pub struct File {
    pub path: PathBuf,
    pub text: String,
    /// Whether some of the file was not UTF-8, and has been replaced.
    pub is_malformed: bool,
    /// The text as it is parsed, in which each byte has the offset that it has in `text`.
    plain_text: String,
    /// The offset of the file's first byte among all files.
    start: usize,
}

impl File {
    pub fn new(text: &str, path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            text: text.to_owned(),
            is_malformed: false,
            plain_text: typing::with_plain_spaces(text).into_owned(),
            start: 0,
        }
    }

    pub fn read(path: &Path) -> std::io::Result<Self> {
        let bytes = std::fs::read(path)?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        Ok(Self { is_malformed, ..Self::new(&text, &std::path::absolute(path)?) })
    }

    fn parse(&self) -> Result<DeTable<'_>, Problem> {
        match typing::parse(&self.plain_text) {
            Ok(table) => Ok(shift_table(table, self.start)),
            Err(Problem { message, span }) => {
                Err(Problem { message, span: Some(shift(span.unwrap_or(0..0), self.start)) })
            }
        }
    }
}

impl Files {
    pub fn new(main: File) -> Self {
        let folder = main.path.parent().unwrap_or(&main.path).to_owned();
        Self { folder, secrets: RefCell::default(), files: vec![main] }
    }

    /// Reads the files that the main file includes.
    pub fn add_included(&mut self) -> Result<(), Problem> {
        let main = &self.files[0];
        let mut table = main.parse()?.remove_entry(include::KEY).into_iter().collect();
        self.substitute(&mut table)?;
        let warnings = RefCell::default();
        let included = include::read(&Section::root(table, &self.folder, &warnings), &main.path)?;
        for file in included {
            // The gap keeps the end of one file apart from the start of the next.
            let start = self.files.last().map_or(0, |last| last.start + last.text.len() + 1);
            self.files.push(File { start, ..file });
        }
        Ok(())
    }

    /// Returns the keys of all files as one table, without `include`.
    pub fn table(&self) -> Result<DeTable<'_>, Problem> {
        let mut whole = self.files[0].parse()?;
        whole.remove(include::KEY);
        for file in &self.files[1..] {
            let table = file.parse()?;
            if let Some((key, _)) = table.get_key_value(include::KEY) {
                let message = "only the main file may have `include`; list these files there";
                return Err(Problem { message: message.to_owned(), span: Some(key.span()) });
            }
            self.merge(&mut whole, table, "")?;
        }
        Ok(whole)
    }

    /// Fills in the placeholders of some or all of `table()`.
    pub fn substitute(&self, table: &mut DeTable<'_>) -> Result<(), Problem> {
        substitution::substitute(table, &self.folder, &mut self.secrets.borrow_mut())
    }

    pub fn iter(&self) -> impl Iterator<Item = &File> {
        self.files.iter()
    }

    pub fn main(&self) -> &File {
        &self.files[0]
    }

    /// Returns the file that holds a span, and the span within that file.
    pub fn locate(&self, span: &Range<usize>) -> (&File, Range<usize>) {
        let file = self.files.iter().rfind(|file| file.start <= span.start).unwrap_or(self.main());
        (file, span.start - file.start..span.end - file.start)
    }

    pub fn checksum(&self) -> u32 {
        self.iter().fold(0, |sum, file| checksum::extend(sum, file.plain_text.as_bytes()))
    }

    /// Adds the entries of `more` to `table`, whose keys are shown after `prefix`.
    fn merge<'a>(
        &self,
        table: &mut DeTable<'a>,
        more: DeTable<'a>,
        prefix: &str,
    ) -> Result<(), Problem> {
        for (key, value) in more {
            let name = format!("{prefix}{}", key.get_ref());
            let Some(earlier) = table.get_mut(&**key.get_ref()) else {
                table.insert(key, value);
                continue;
            };
            let (earlier_file, _) = self.locate(&earlier.span());
            match (earlier.get_mut(), value.into_inner()) {
                (DeValue::Table(parts), DeValue::Table(more)) if PART_TABLES.contains(&&*name) => {
                    self.merge(parts, more, &format!("{name}."))?;
                }
                _ => {
                    let path = &earlier_file.path;
                    let message = format!("`{name}` is also in {path:?}; keep it in one file only");
                    return Err(Problem { message, span: Some(key.span()) });
                }
            }
        }
        Ok(())
    }
}

fn shift(span: Range<usize>, by: usize) -> Range<usize> {
    span.start + by..span.end + by
}

fn shift_table(table: DeTable<'_>, by: usize) -> DeTable<'_> {
    let entries = table.into_iter().map(|(key, value)| {
        (Spanned::new(shift(key.span(), by), key.into_inner()), shift_value(value, by))
    });
    entries.collect()
}

fn shift_value(value: Spanned<DeValue<'_>>, by: usize) -> Spanned<DeValue<'_>> {
    let span = shift(value.span(), by);
    let shifted = match value.into_inner() {
        DeValue::Table(table) => DeValue::Table(shift_table(table, by)),
        DeValue::Array(items) => {
            DeValue::Array(items.into_iter().map(|item| shift_value(item, by)).collect())
        }
        scalar => scalar,
    };
    Spanned::new(span, shifted)
}
