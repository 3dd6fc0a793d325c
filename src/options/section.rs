//! One table of the config, which knows where each of its keys and values stands in the text.

use std::cell::RefCell;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::{Kind, Options, Problem};

pub struct Section<'a> {
    table: DeTable<'a>,
    span: Range<usize>,
    /// Keys read one by one, and so kept from `parse`.
    taken: Vec<&'static str>,
    folder: &'a Path,
    warnings: &'a RefCell<Vec<Problem>>,
}

impl<'a> Section<'a> {
    /// Relative paths start at `folder`.
    pub fn root(table: DeTable<'a>, folder: &'a Path, warnings: &'a RefCell<Vec<Problem>>) -> Self {
        Self { table, span: 0..0, taken: Vec::new(), folder, warnings }
    }

    pub fn take<T: DeserializeOwned>(&mut self, key: &'static str) -> Result<Option<T>, Problem> {
        self.take_value(key).map(|value| deserialize(value, Some(key), &[])).transpose()
    }

    pub fn require<T: DeserializeOwned>(&mut self, key: &'static str) -> Result<T, Problem> {
        self.take(key)?.ok_or_else(|| {
            let written = self.table.keys().map(|found| &**found.get_ref());
            let typo = nearest(key, written.filter(|found| !self.taken.contains(found)));
            match typo.and_then(|typo| self.table.get_key_value(typo)) {
                Some((typo, _)) => Problem {
                    message: format!("unknown key `{}`; did you mean `{key}`?", typo.get_ref()),
                    span: Some(typo.span()),
                },
                None => self.problem(key, format!("the key `{key}` is missing from this table")),
            }
        })
    }

    /// The tables under `key`, such as each `[sinks.NAME]`.
    pub fn named(&mut self, key: &'static str) -> Result<Vec<(String, Self)>, Problem> {
        let expected = format!("expected a table with a name, such as [{key}.main]");
        let Some(value) = self.take_value(key) else { return Ok(Vec::new()) };
        let tables = self.child(value, &expected)?.table.into_iter();
        tables
            .map(|(name, value)| Ok((name.into_inner().into(), self.child(value, &expected)?)))
            .collect()
    }

    /// The list of tables under `key`.
    pub fn list(&mut self, key: &'static str) -> Result<Vec<Self>, Problem> {
        let expected = format!("expected a list of tables: {key} = [{{ type = \"…\" }}]");
        let Some(value) = self.take_value(key) else { return Ok(Vec::new()) };
        let items = value.get_ref().as_array().ok_or_else(|| self.problem(key, &expected))?;
        items.iter().map(|item| self.child(item.clone(), &expected)).collect()
    }

    /// Reads every key not yet taken.
    pub fn parse<T: Options>(&self) -> Result<T, Problem> {
        let mut rest = self.table.clone();
        self.taken.iter().for_each(|key| drop(rest.remove(*key)));
        let rest = Spanned::new(self.span.clone(), DeValue::Table(rest));
        let mut options: T = deserialize(rest, None, &self.taken)?;
        options.validate(self)?;
        Ok(options)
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

    /// Points at the value of `key`, which may be dotted, or else at the table.
    pub fn problem(&self, key: &str, message: impl ToString) -> Problem {
        let (mut table, mut span) = (Some(&self.table), self.span.clone());
        for part in key.split('.') {
            let Some(value) = table.and_then(|table| table.get(part)) else { break };
            (table, span) = (value.get_ref().as_table(), value.span());
        }
        Problem { message: message.to_string(), span: (span != (0..0)).then_some(span) }
    }

    /// A value that is none of the `known` ones.
    pub fn unknown(&self, key: &str, what: &str, written: &str, known: &[&str]) -> Problem {
        self.problem(key, unknown(what, written, known))
    }

    pub fn warn(&self, key: &str, message: impl ToString) {
        self.warnings.borrow_mut().push(self.problem(key, message));
    }

    pub fn resolve(&self, path: &Path) -> PathBuf {
        let mut resolved = PathBuf::new();
        for part in self.folder.join(path).components() {
            // `..` is taken away only where no link can give it another meaning.
            if part == std::path::Component::ParentDir && !resolved.is_symlink() {
                resolved.pop();
            } else {
                resolved.push(part);
            }
        }
        resolved
    }

    fn take_value(&mut self, key: &'static str) -> Option<Spanned<DeValue<'a>>> {
        self.taken.push(key);
        self.table.get(key).cloned()
    }

    fn child(&self, value: Spanned<DeValue<'a>>, expected: &str) -> Result<Self, Problem> {
        let span = value.span();
        match value.into_inner() {
            DeValue::Table(table) => Ok(Self { table, span, taken: Vec::new(), ..*self }),
            _ => Err(Problem { message: expected.to_owned(), span: Some(span) }),
        }
    }
}

/// The likeliest intended word, if any is close.
pub fn nearest<'k>(written: &str, known: impl IntoIterator<Item = &'k str>) -> Option<&'k str> {
    let written = written.to_lowercase();
    let scored =
        known.into_iter().map(|word| (strsim::jaro_winkler(&written, &word.to_lowercase()), word));
    scored
        .filter(|(score, word)| {
            *score > 0.8 || word.len() > 2 && strsim::osa_distance(&written, word) == 1
        })
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, word)| word)
}

fn unknown(what: &str, written: &str, known: &[&str]) -> String {
    match nearest(written, known.iter().copied()) {
        Some(word) => format!("unknown {what} `{written}`; did you mean `{word}`?"),
        None if known.is_empty() => format!("unknown {what} `{written}`; there is none to choose"),
        None => format!("unknown {what} `{written}`; choose from: {}", known.join(", ")),
    }
}

/// Deserializes, accepting a keyword in any letter case and putting errors in a user's words.
fn deserialize<T: DeserializeOwned>(
    mut value: Spanned<DeValue<'_>>,
    key: Option<&str>,
    other_keys: &[&str],
) -> Result<T, Problem> {
    loop {
        let mut problem: Problem = match T::deserialize(ValueDeserializer::from(value.clone())) {
            Ok(parsed) => return Ok(parsed),
            Err(error) => error.into(),
        };
        // serde quotes the word that it met, then each that it would accept.
        let quoted: Vec<&str> = problem.message.split('`').skip(1).step_by(2).collect();
        let is_top = problem.span.as_ref().is_some_and(|span| has_key_at(value.get_ref(), span));
        let found = problem.span.clone().and_then(|span| find(&mut value, key, &span));
        problem.message = match (&quoted[..], found) {
            ([written, known @ ..], _) if problem.message.starts_with("unknown field") => {
                unknown("key", written, &[known, if is_top { other_keys } else { &[] }].concat())
            }
            ([missing], _) if problem.message.starts_with("missing field") => {
                format!("the key `{missing}` is missing from this table")
            }
            ([written, known @ ..], Some((key, DeValue::String(text))))
                if problem.message.starts_with("unknown variant") =>
            {
                match known.iter().find(|word| word.eq_ignore_ascii_case(written.trim())) {
                    Some(word) if *word != text => {
                        *text = word.to_string().into();
                        continue;
                    }
                    _ => unknown(&format!("`{key}` value"), written, known),
                }
            }
            (_, Some((key, _))) => format!("`{key}`: {}", problem.message),
            (_, None) => return Err(problem),
        };
        return Err(problem);
    }
}

fn has_key_at(value: &DeValue<'_>, span: &Range<usize>) -> bool {
    value.as_table().is_some_and(|table| table.keys().any(|key| key.span() == *span))
}

/// The value that stands at `span`, and its key.
fn find<'v, 'a>(
    value: &'v mut Spanned<DeValue<'a>>,
    key: Option<&str>,
    span: &Range<usize>,
) -> Option<(String, &'v mut DeValue<'a>)> {
    if let Some(key) = key.filter(|_| value.span() == *span) {
        return Some((key.to_owned(), value.get_mut()));
    }
    match value.get_mut() {
        DeValue::Table(table) => {
            table.iter_mut().find_map(|(key, value)| find(value, Some(key.get_ref()), span))
        }
        DeValue::Array(items) => items.iter_mut().find_map(|item| find(item, key, span)),
        _ => None,
    }
}
