//! A regular expression in the config, matched against bytes.
//!
//! Matching takes linear time, unless the pattern needs lookaround or a backreference. A byte that
//! is not UTF-8 counts as one unknown character, so that `.*` does not stop at it.

mod budget;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;
use std::str::FromStr;

use super::detail::encoding_hint;
use super::reason::Rejection;
use crate::options::from_string;
pub use budget::{Budget, GaveUp, thread_cpu_time};
use budget::{Metered, until_spent};

#[derive(Clone, Debug)]
pub struct Pattern(Engine);

#[derive(Clone, Debug)]
enum Engine {
    Linear(regex::bytes::Regex),
    Backtracking(Box<fancy_regex::Regex>),
}

/// Finds groups, reusing its memory from one text to the next.
pub struct Searcher<'p> {
    engine: &'p Engine,
    locations: Option<regex::bytes::CaptureLocations>,
    groups: Vec<Option<Range<usize>>>,
}

/// The span of each group of a match. The first group is the whole match.
pub type Groups = [Option<Range<usize>>];

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Ok(linear) = regex::bytes::Regex::new(text) {
            return Ok(Self(Engine::Linear(linear)));
        }
        fancy_regex::Regex::new(text)
            .map(|regex| Self(Engine::Backtracking(regex.into())))
            .map_err(|error| format!("not a regular expression: {error}"))
    }
}
from_string!(Pattern);

impl Pattern {
    pub fn as_str(&self) -> &str {
        match &self.0 {
            Engine::Linear(regex) => regex.as_str(),
            Engine::Backtracking(regex) => regex.as_str(),
        }
    }

    /// Returns a pattern that matches only a whole text, as Java's `matches` does.
    pub fn whole(&self) -> Result<Self, String> {
        format!(r"\A(?:{})\z", self.as_str()).parse()
    }

    /// Lists the name of each group, starting with the whole match.
    pub fn group_names(&self) -> Vec<Option<&str>> {
        match &self.0 {
            Engine::Linear(regex) => regex.capture_names().collect(),
            Engine::Backtracking(regex) => regex.capture_names().collect(),
        }
    }

    /// Returns whether the pattern matches anywhere in `text`.
    pub fn is_match(&self, text: &[u8]) -> Result<bool, GaveUp> {
        let budget = &Budget::for_line(text);
        let text = &*substitute_invalid(text);
        match &self.0 {
            Engine::Linear(regex) => Ok(regex.is_match(text.as_bytes())),
            Engine::Backtracking(regex) => {
                until_spent(|| regex.is_match(&Metered { text, budget }))
            }
        }
    }

    /// Makes the rejection for a line that had to match and did not.
    #[cold]
    pub fn no_match(&self, line: &[u8]) -> Rejection {
        Rejection::of_value("no_match", line, format_args!("has no match for `{}`", self.as_str()))
            .with_hint(encoding_hint(line))
    }

    pub fn searcher(&self) -> Searcher<'_> {
        Searcher { engine: &self.0, locations: None, groups: Vec::new() }
    }
}

impl Searcher<'_> {
    pub fn first(&mut self, text: &[u8]) -> Result<Option<&Groups>, GaveUp> {
        Ok(self
            .find_at(&substitute_invalid(text), 0, &Budget::for_line(text))?
            .map(|_| &self.groups[..]))
    }

    /// Visits every match. As in Java, an empty match may directly follow another match.
    pub fn each<E: From<GaveUp>>(
        &mut self,
        text: &[u8],
        budget: &Budget,
        mut visit: impl FnMut(Range<usize>, &Groups) -> Result<(), E>,
    ) -> Result<(), E> {
        let text = substitute_invalid(text);
        let mut start = 0;
        while start <= text.len()
            && let Some(whole) = self.find_at(&text, start, budget)?
        {
            start = whole.end;
            if whole.is_empty() {
                let next = text.get(start..).and_then(|rest| rest.chars().next());
                start += next.map_or(1, char::len_utf8);
            }
            visit(whole, &self.groups)?;
        }
        Ok(())
    }

    fn find_at(
        &mut self,
        text: &str,
        start: usize,
        budget: &Budget,
    ) -> Result<Option<Range<usize>>, GaveUp> {
        budget.spend(text.len() - start)?;
        self.groups.clear();
        match self.engine {
            Engine::Linear(regex) => {
                let found = self.locations.get_or_insert_with(|| regex.capture_locations());
                if regex.captures_read_at(found, text.as_bytes(), start).is_some() {
                    let spans = (0..found.len()).map(|group| found.get(group));
                    self.groups.extend(spans.map(|span| span.map(|(start, end)| start..end)));
                }
            }
            Engine::Backtracking(regex) => {
                let text = Metered { text, budget };
                if let Some(found) = until_spent(|| regex.captures_from_pos(&text, start))? {
                    self.groups.extend((0..found.len()).map(|group| found.get(group)));
                }
            }
        }
        Ok(self.groups.first().cloned().flatten())
    }
}

/// A search that was given up is a reason to reject the event.
impl From<GaveUp> for Rejection {
    fn from(_: GaveUp) -> Self {
        let detail = "the pattern takes too long on this line; \
                      write it without lookaround and backreferences, or bound its repeats";
        Self::new("regex_gave_up", detail)
    }
}

/// Replaces each byte that is not UTF-8 with ASCII's "substitute" character, which keeps every
/// offset.
fn substitute_invalid(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = simdutf8::basic::from_utf8(bytes) {
        return text.into();
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| '\x1a'));
    }
    text.into()
}
