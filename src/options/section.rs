//! One table of the config, which knows where each of its keys and values stands in the text.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::definition::{Definition, FileVersion};
use super::deserialize::{deserialize, field_names};
use super::problem::{Problem, missing_key, nearest, unknown};

/// A struct of keys as a config writes them. A field's doc comment is the key's description in the
/// schema.
pub trait Options: DeserializeOwned + JsonSchema {
    /// What the keys turn into once they are checked. The rest of the program sees only this type.
    type Resolved;

    /// Further keys of the same table, which `resolve` reads with [`Section::parse_some`].
    const ALSO: &'static [KeySet] = &[];

    /// Checks what the field types cannot, and makes paths absolute. It must open no socket, since
    /// `check` and `try` call it.
    fn resolve(self, section: &Section<'_>) -> Result<Self::Resolved, Problem>;
}

/// Implements [`Options`] for structs whose field types check all that there is to check.
macro_rules! options_as_written {
    ($($type:ty),*) => {$(
        impl $crate::options::Options for $type {
            type Resolved = Self;

            fn resolve(
                self,
                _: &$crate::options::Section<'_>,
            ) -> Result<Self, $crate::options::Problem> {
                Ok(self)
            }
        }
    )*};
}
pub(crate) use options_as_written;

/// A function that gives the schema of a struct of options.
pub type Keys = fn(&mut SchemaGenerator) -> Schema;

/// The keys of one struct of options.
pub struct KeySet {
    names: fn() -> &'static [&'static str],
    pub schema: Keys,
}

impl KeySet {
    pub const fn of<T: Options>() -> Self {
        Self { names: field_names::<T>, schema: T::json_schema }
    }
}

/// One value of a `type` key, with the function that reads such a table. It is made with [`kind!`].
pub struct Kind<T: ?Sized> {
    pub name: &'static str,
    pub parse: fn(&Section<'_>) -> Result<Box<T>, Problem>,
    pub own_keys: Keys,
    pub further_keys: &'static [KeySet],
}

macro_rules! kind {
    ($name:literal, $options:ty) => {
        $crate::options::Kind {
            name: $name,
            parse: |section| Ok(Box::new(section.parse::<$options>()?)),
            own_keys: <$options as schemars::JsonSchema>::json_schema,
            further_keys: <$options as $crate::options::Options>::ALSO,
        }
    };
}
pub(crate) use kind;

impl<T: ?Sized> Kind<T> {
    /// Returns the schemas that together have every key that `parse` reads.
    pub fn keys(&self) -> Vec<Keys> {
        let further = self.further_keys.iter().map(|keys| keys.schema);
        further.chain([self.own_keys]).collect()
    }
}

pub struct Section<'a> {
    /// The NAME of a table such as `[sinks.NAME]`. For other tables it is empty.
    pub name: String,
    table: DeTable<'a>,
    span: Range<usize>,
    /// The keys that have been read one by one, which `parse` therefore passes over.
    taken: Vec<&'static str>,
    loaded_files: RefCell<Vec<FileVersion>>,
    /// The top-level table that parts may read besides their own, which is `[java]`.
    shared: Option<Rc<Spanned<DeValue<'a>>>>,
    has_read_shared: Cell<bool>,
    /// The scheme of a URL that was given where a local path is meant.
    scheme_in_path: Cell<Option<String>>,
    folder: &'a Path,
    warnings: &'a RefCell<Vec<Problem>>,
}

impl<'a> Section<'a> {
    /// Makes the section of a whole config. Relative paths start at `folder`.
    pub fn root(table: DeTable<'a>, folder: &'a Path, warnings: &'a RefCell<Vec<Problem>>) -> Self {
        Self {
            name: String::new(),
            table,
            span: 0..0,
            taken: Vec::new(),
            loaded_files: RefCell::default(),
            shared: None,
            has_read_shared: Cell::default(),
            scheme_in_path: Cell::default(),
            folder,
            warnings,
        }
    }

    /// Reads one key, and keeps it from a later `parse`.
    pub fn take<T: DeserializeOwned>(&mut self, key: &'static str) -> Result<Option<T>, Problem> {
        self.take_value(key).map(|value| deserialize(value, Some(key), &[])).transpose()
    }

    pub fn require<T: DeserializeOwned>(&mut self, key: &'static str) -> Result<T, Problem> {
        self.take(key)?.ok_or_else(|| self.missing(key))
    }

    /// Makes the table under `key` readable from every section that is later taken from this one.
    pub fn share(&mut self, key: &'static str) {
        self.shared = self.take_value(key).map(Rc::new);
    }

    /// Reads the shared table, which then counts as part of this section's definition.
    pub fn shared<T: Options>(&self) -> Result<T::Resolved, Problem> {
        self.has_read_shared.set(true);
        match &self.shared {
            Some(table) => self.child((**table).clone(), "expected a table")?.parse::<T>(),
            None => Self::root(DeTable::new(), self.folder, self.warnings).parse::<T>(),
        }
    }

    /// Returns the tables under `key`, such as each `[sinks.NAME]`, with their names.
    pub fn named(&mut self, key: &'static str) -> Result<Vec<(String, Self)>, Problem> {
        let expected = format!("expected a table with a name, such as [{key}.main]");
        let Some(value) = self.take_value(key) else { return Ok(Vec::new()) };
        let tables = self.child(value, &expected)?.table.into_iter();
        tables
            .map(|(name, value)| {
                let name = String::from(name.into_inner());
                Ok((name.clone(), Self { name, ..self.child(value, &expected)? }))
            })
            .collect()
    }

    /// Returns the list of tables under `key`.
    pub fn list(&mut self, key: &'static str) -> Result<Vec<Self>, Problem> {
        let expected = format!("expected a list of tables: {key} = [{{ type = \"…\" }}]");
        let Some(value) = self.take_value(key) else { return Ok(Vec::new()) };
        let items = value.get_ref().as_array().ok_or_else(|| self.problem(key, &expected))?;
        items.iter().map(|item| self.child(item.clone(), &expected)).collect()
    }

    /// Returns the lists of tables under `key`, such as each `KEY.NAME = [{ … }]`, with their names.
    pub fn named_lists(&mut self, key: &'static str) -> Result<Vec<(String, Vec<Self>)>, Problem> {
        let expected = format!("expected named lists of tables: {key}.NAME = [{{ type = \"…\" }}]");
        let Some(value) = self.take_value(key) else { return Ok(Vec::new()) };
        let mut lists = Vec::new();
        for (name, value) in self.child(value, &expected)?.table {
            let name = String::from(name.into_inner());
            let not_a_list = || self.problem(&format!("{key}.{name}"), &expected);
            let items = value.get_ref().as_array().ok_or_else(not_a_list)?;
            let tables = items.iter().map(|item| self.child(item.clone(), &expected));
            lists.push((name, tables.collect::<Result<_, _>>()?));
        }
        Ok(lists)
    }

    /// Reads every key that is not yet taken. A key that `T` does not know is a mistake.
    pub fn parse<T: Options>(&self) -> Result<T::Resolved, Problem> {
        let further = T::ALSO.iter().flat_map(|keys| (keys.names)());
        let others: Vec<_> = self.taken.iter().chain(further).copied().collect();
        self.parse_keys::<T>(|key| !others.contains(&key), &others)
    }

    /// Reads only the keys that `T` has.
    pub fn parse_some<T: Options>(&self) -> Result<T::Resolved, Problem> {
        self.parse_keys::<T>(|key| field_names::<T>().contains(&key), &[])
    }

    /// Reads only the keys that `T` has, and keeps them from a later `parse`.
    pub fn take_some<T: Options>(&mut self) -> Result<T::Resolved, Problem> {
        let resolved = self.parse_some::<T>().map_err(|problem| {
            let mut absent = field_names::<T>().iter().filter(|key| !self.has(key));
            let missing = absent.find(|key| problem.message == missing_key(key));
            missing.map_or(problem, |key| self.missing(key))
        })?;
        self.taken.extend(field_names::<T>());
        Ok(resolved)
    }

    /// Resolves a table within this one, if it is there.
    pub fn nested<T: Options>(&self, table: Option<T>) -> Result<Option<T::Resolved>, Problem> {
        table.map(|table| table.resolve(self)).transpose()
    }

    pub fn has(&self, key: &str) -> bool {
        self.table.contains_key(key)
    }

    /// Returns the value of `key`, if it is a string.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.table.get(key)?.get_ref().as_str()
    }

    /// Returns whether `word` is a key or a string anywhere below this table. The keys in `aside`
    /// are not searched.
    pub fn mentions(&self, word: &str, aside: &[&str]) -> bool {
        let mut values = self.table.iter().filter(|(key, _)| !aside.contains(&&**key.get_ref()));
        values.any(|(_, value)| mentions(value.get_ref(), word))
    }

    /// Reads every key not yet taken, as the kind that the `type` key names.
    pub fn parse_kind<T: ?Sized>(&mut self, kinds: &[Kind<T>]) -> Result<Box<T>, Problem> {
        let written: String = self.require("type")?;
        match kinds.iter().find(|kind| kind.name.eq_ignore_ascii_case(written.trim())) {
            Some(kind) => (kind.parse)(self),
            None => {
                let names: Vec<_> = kinds.iter().map(|kind| kind.name).collect();
                Err(self.problem("type", unknown("type", &written, &names)))
            }
        }
    }

    /// Makes a problem that points at the value of `key`, which may be dotted, or else at the
    /// table.
    pub fn problem(&self, key: &str, message: impl ToString) -> Problem {
        let mut table = Some(&self.table);
        let mut span = self.span.clone();
        for part in key.split('.') {
            let Some(value) = table.and_then(|table| table.get(part)) else { break };
            (table, span) = (value.get_ref().as_table(), value.span());
        }
        Problem { message: message.to_string(), span: (span != (0..0)).then_some(span) }
    }

    /// Makes the problem of a value that is none of the `known` ones.
    pub fn unknown(&self, key: &str, what: &str, written: &str, known: &[&str]) -> Problem {
        self.problem(key, unknown(what, written, known))
    }

    pub fn warn(&self, key: &str, message: impl ToString) {
        self.warnings.borrow_mut().push(self.problem(key, message));
    }

    /// Makes a path absolute. A relative path starts at the config's folder.
    /// A URL is a mistake, which is reported once the table's keys are read.
    pub fn absolute_path(&self, path: &Path) -> PathBuf {
        if let Some(scheme) = path.to_str().and_then(url_scheme) {
            self.scheme_in_path.set(Some(scheme.to_owned()));
        }
        let mut resolved = PathBuf::new();
        for part in self.folder.join(path).components() {
            // A `..` after a symbolic link is kept, since it leads to the parent of the link's
            // target.
            if part == std::path::Component::ParentDir && !resolved.is_symlink() {
                resolved.pop();
            } else {
                resolved.push(part);
            }
        }
        resolved
    }

    /// Does what `absolute_path` does, for a file that the part loads at its start, or a folder of
    /// such files. If their content has changed, a reload restarts the part.
    pub fn path_to_load(&self, path: &Path) -> PathBuf {
        let path = self.absolute_path(path);
        self.loaded_files.borrow_mut().push(FileVersion::of(&path));
        path
    }

    /// Returns what the section's part was made from, without the `ignored` keys. Call this after
    /// parsing, which is when loaded files are recorded.
    pub fn definition(&self, ignored: &[&str]) -> Result<Definition, Problem> {
        let whole = Spanned::new(self.span.clone(), DeValue::Table(self.table.clone()));
        let mut table: toml::Table = deserialize(whole, None, &[])?;
        table.retain(|key, _| !ignored.contains(&key));
        let mut tables = vec![table];
        if let Some(shared) = &self.shared
            && self.has_read_shared.get()
        {
            tables.push(deserialize((**shared).clone(), None, &[])?);
        }
        Ok(Definition { tables, files: self.loaded_files.borrow().clone() })
    }

    /// Makes the problem of a missing key. It points at a misspelling of the key, if there is one.
    fn missing(&self, key: &str) -> Problem {
        let written = self.table.keys().map(|found| &**found.get_ref());
        let typo = nearest(key, written.filter(|found| !self.taken.contains(found)));
        match typo.and_then(|typo| self.table.get_key_value(typo)) {
            Some((typo, _)) => Problem {
                message: format!("unknown key `{}`; did you mean `{key}`?", typo.get_ref()),
                span: Some(typo.span()),
            },
            None => self.problem(key, missing_key(key)),
        }
    }

    /// Reads the keys that `is_wanted` picks. `other_keys` are offered as corrections of an unknown
    /// key, besides those of `T`.
    fn parse_keys<T: Options>(
        &self,
        is_wanted: impl Fn(&str) -> bool,
        other_keys: &[&str],
    ) -> Result<T::Resolved, Problem> {
        let wanted = self.table.iter().filter(|(key, _)| is_wanted(key.get_ref()));
        let table = wanted.map(|(key, value)| (key.clone(), value.clone())).collect();
        let table = Spanned::new(self.span.clone(), DeValue::Table(table));
        let resolved = deserialize::<T>(table, None, other_keys)?.resolve(self);
        self.refuse_urls_as_paths()?;
        resolved
    }

    /// Fails if `absolute_path` was given a URL, which would otherwise name a folder such as `s3:`.
    pub fn refuse_urls_as_paths(&self) -> Result<(), Problem> {
        let Some(scheme) = self.scheme_in_path.take() else { return Ok(()) };
        let message = "this must be a path on this machine, not a URL".to_owned();
        Err(Problem { message, span: find_url(&self.table, &scheme) })
    }

    fn take_value(&mut self, key: &'static str) -> Option<Spanned<DeValue<'a>>> {
        self.taken.push(key);
        self.table.get(key).cloned()
    }

    fn child(&self, value: Spanned<DeValue<'a>>, expected: &str) -> Result<Self, Problem> {
        let span = value.span();
        match value.into_inner() {
            DeValue::Table(table) => Ok(Self {
                name: String::new(),
                table,
                span,
                taken: Vec::new(),
                loaded_files: RefCell::default(),
                shared: self.shared.clone(),
                has_read_shared: Cell::default(),
                scheme_in_path: Cell::default(),
                ..*self
            }),
            _ => Err(Problem { message: expected.to_owned(), span: Some(span) }),
        }
    }
}

fn url_scheme(text: &str) -> Option<&str> {
    let (scheme, _) = text.trim_start().split_once("://")?;
    let is_scheme = scheme.starts_with(|first: char| first.is_ascii_alphabetic())
        && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-".contains(&byte));
    is_scheme.then_some(scheme)
}

/// Returns where a URL with this scheme stands in the table. A key such as `url` is passed over.
fn find_url(table: &DeTable<'_>, scheme: &str) -> Option<Range<usize>> {
    fn find_in(value: &Spanned<DeValue<'_>>, scheme: &str) -> Option<Range<usize>> {
        match value.get_ref() {
            DeValue::String(text) if url_scheme(text) == Some(scheme) => Some(value.span()),
            DeValue::Array(items) => items.iter().find_map(|item| find_in(item, scheme)),
            DeValue::Table(table) => find_url(table, scheme),
            _ => None,
        }
    }
    let mut values = table.iter().filter(|(key, _)| !key.get_ref().ends_with("url"));
    values.find_map(|(_, value)| find_in(value, scheme))
}

fn mentions(value: &DeValue<'_>, word: &str) -> bool {
    match value {
        // In a regex, a group's name stands in angle brackets.
        DeValue::String(text) => text.split(['<', '>']).any(|part| part == word),
        DeValue::Array(items) => items.iter().any(|item| mentions(item.get_ref(), word)),
        DeValue::Table(table) => (table.iter())
            .any(|(key, value)| key.get_ref() == word || mentions(value.get_ref(), word)),
        _ => false,
    }
}
