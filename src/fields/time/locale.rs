//! The names of months, weekdays and halves of the day in other languages.

use std::sync::Arc;

use pure_rust_locales::{Locale as Glibc, locale_match};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A prefix of at least this many letters can stand for a name, as in "Sept" and "avr.".
const SHORTEST_PREFIX: usize = 3;

/// A language, perhaps with its country: "de", "pt-BR" or "zh_CN".
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Locale {
    tag: String,
    /// The names of each kind, in the order of `NameKind`.
    names: Arc<[Names; 3]>,
}

#[derive(Clone, Copy, Debug)]
pub enum NameKind {
    Month,
    Weekday,
    HalfOfDay,
}

/// Each spelling in lower case, longest first, with the English abbreviation that it stands for.
#[derive(Debug)]
struct Names(Vec<(Vec<char>, &'static str)>);

impl TryFrom<String> for Locale {
    type Error = String;

    fn try_from(tag: String) -> Result<Self, String> {
        match find(&tag) {
            Some(glibc) => Ok(Self::new(tag, glibc)),
            None => Err(format!(
                "unknown locale {tag:?}; write it as in \"de\", \"pt_BR\" or \"zh_CN\""
            )),
        }
    }
}

impl From<Locale> for String {
    fn from(locale: Locale) -> Self {
        locale.tag
    }
}

/// Finds a locale. A language without a country takes the country with the same code, or else the
/// first country that has the language.
fn find(tag: &str) -> Option<Glibc> {
    let mut parts = tag.trim().split('.').next()?.split(['_', '-']);
    let language = parts.next()?.to_lowercase();
    let of =
        |country: &str| Glibc::try_from(&*format!("{language}_{}", country.to_uppercase())).ok();
    if let Some(country) = parts.next_back() {
        return of(country);
    }
    let mut countries = ('A'..='Z').flat_map(|a| ('A'..='Z').map(move |b| format!("{a}{b}")));
    of(&language).or_else(|| countries.find_map(|country| of(&country)))
}

/// Returns a locale's lists for each kind of name. The first list of each kind has the
/// abbreviations.
fn lists(glibc: Glibc) -> [Vec<&'static [&'static str]>; 3] {
    let months = vec![
        locale_match!(glibc => LC_TIME::ABMON),
        locale_match!(glibc => LC_TIME::MON),
        locale_match!(glibc => LC_TIME::ALT_MON).unwrap_or_default(),
    ];
    let weekdays =
        vec![locale_match!(glibc => LC_TIME::ABDAY), locale_match!(glibc => LC_TIME::DAY)];
    let halves_of_day: Vec<&[&str]> =
        vec![locale_match!(glibc => LC_TIME::AM_PM), &["a.m.", "p.m."], &["a. m.", "p. m."]];
    [months, weekdays, halves_of_day]
}

fn lower(letter: char) -> char {
    letter.to_lowercase().next().unwrap_or(letter)
}

impl Locale {
    pub fn english() -> Self {
        Self::new("en".into(), Glibc::POSIX)
    }

    fn new(tag: String, glibc: Glibc) -> Self {
        let own = lists(glibc);
        let english = lists(Glibc::POSIX);
        Self { tag, names: Arc::new([0, 1, 2].map(|kind| Names::new(&own[kind], &english[kind]))) }
    }

    /// Returns the English abbreviation for the name that `text` starts with, and the text after
    /// that name.
    pub fn take<'a>(&self, kind: NameKind, text: &'a str) -> Option<(&'static str, &'a str)> {
        let initial = lower(text.chars().next()?);
        let mut names = self.names[kind as usize].0.iter().filter(|(name, _)| name[0] == initial);
        names.find_map(|(name, english)| {
            let mut rest = text.chars();
            let is_match = name.iter().all(|letter| rest.next().map(lower) == Some(*letter));
            is_match.then_some((*english, rest.as_str()))
        })
    }
}

impl Names {
    /// Collects a language's names. English names are understood too, unless the language uses the
    /// same spelling.
    fn new(own: &[&[&str]], english: &[&'static [&'static str]]) -> Self {
        let mut names = Vec::new();
        for language in [own, english] {
            let whole: Vec<(Vec<char>, &'static str)> = (language.iter())
                .flat_map(|list| list.iter().zip(english[0]))
                .map(|(name, meaning)| {
                    (name.trim().trim_end_matches('.').chars().map(lower).collect(), *meaning)
                })
                .collect();
            names.extend(whole.iter().filter(|(name, _)| !name.is_empty()).cloned());
            for (name, meaning) in &whole {
                let prefixes = (SHORTEST_PREFIX..name.len()).map(|len| &name[..len]);
                let is_clear = |prefix: &&[char]| {
                    whole
                        .iter()
                        .all(|(other, means)| means == meaning || !other.starts_with(prefix))
                };
                names.extend(prefixes.filter(is_clear).map(|prefix| (prefix.to_vec(), *meaning)));
            }
        }
        // The sort is stable, so of two equal spellings the one that was added first counts.
        names.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
        Self(names)
    }
}
