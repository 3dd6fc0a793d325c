//! `search_replace`: replaces every match in the body, of rejected events too.

use schemars::JsonSchema;
use serde::Deserialize;

use super::mask::{Mask, is_anchored};
use super::rewrite::rewrite_all;
use super::{Interceptor, Pass, TryAgain};
use crate::event::Batch;
use crate::fields::Rejection;
use crate::fields::pattern::{Pattern, Searcher};
use crate::options::{Options, Problem, Section};

/// How much longer replacing may make a body.
const GROWTH_BYTES_MAX: usize = 16 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchReplaceOptions {
    /// What to replace.
    regex: Pattern,
    /// In Java's syntax: `$1` or `${name}` is a group, and `\` makes the next character literal.
    #[serde(default)]
    replacement: String,
}

#[derive(Clone)]
pub struct SearchReplace {
    regex: Pattern,
    parts: Vec<ReplacementPart>,
    is_anchored: bool,
}

#[derive(Clone)]
enum ReplacementPart {
    Text(String),
    Group(usize),
}

impl Options for SearchReplaceOptions {
    type Resolved = SearchReplace;

    fn resolve(self, section: &Section<'_>) -> Result<SearchReplace, Problem> {
        let parts = parse(&self.replacement, &self.regex.group_names())
            .map_err(|error| section.problem("replacement", error))?;
        Ok(SearchReplace {
            is_anchored: is_anchored(self.regex.as_str()),
            regex: self.regex,
            parts,
        })
    }
}

fn parse(replacement: &str, groups: &[Option<&str>]) -> Result<Vec<ReplacementPart>, &'static str> {
    const NO_GROUP: &str = r"a `$` here names no group of `regex`; write `\$` for the sign itself";
    let (mut parts, mut text) = (Vec::new(), String::new());
    let mut rest = replacement.chars().peekable();
    while let Some(next) = rest.next() {
        match next {
            '\\' => text.push(rest.next().ok_or(r"it ends in `\`; write `\\` for a backslash")?),
            '$' => {
                let mut group = None;
                if rest.next_if_eq(&'{').is_some() {
                    let name: String = std::iter::from_fn(|| rest.next_if(|c| *c != '}')).collect();
                    rest.next().ok_or(NO_GROUP)?;
                    group = groups.iter().position(|found| *found == Some(&name));
                    group = group.or(name.parse().ok().filter(|number| *number < groups.len()));
                } else {
                    // Digits are taken for as long as they name a group.
                    while let Some(digit) = rest.peek().and_then(|digit| digit.to_digit(10))
                        && let number = group.unwrap_or(0) * 10 + digit as usize
                        && number < groups.len()
                    {
                        group = Some(number);
                        rest.next();
                    }
                }
                parts.push(ReplacementPart::Text(std::mem::take(&mut text)));
                parts.push(ReplacementPart::Group(group.ok_or(NO_GROUP)?));
            }
            _ => text.push(next),
        }
    }
    parts.push(ReplacementPart::Text(text));
    Ok(parts)
}

impl SearchReplace {
    #[inline]
    fn replace(
        &self,
        searcher: &mut Searcher<'_>,
        old: &[u8],
        new: &mut Vec<u8>,
    ) -> Result<(), Rejection> {
        let mut copied = 0;
        searcher.each(old, |whole, groups| {
            new.extend_from_slice(old.get(copied..whole.start).unwrap_or_default());
            copied = whole.end;
            for part in &self.parts {
                new.extend_from_slice(match part {
                    ReplacementPart::Text(text) => text.as_bytes(),
                    ReplacementPart::Group(number) => {
                        &old[groups[*number].clone().unwrap_or_default()]
                    }
                });
            }
            if new.len() > copied + GROWTH_BYTES_MAX {
                return Err(Rejection::new("too_long", "`replacement` would add over 16 MiB"));
            }
            Ok(())
        })?;
        new.extend_from_slice(&old[copied..]);
        Ok(())
    }
}

impl Interceptor for SearchReplace {
    fn apply(&mut self, batch: Batch, _: &mut Pass) -> Result<Batch, TryAgain> {
        let replace = |old: &[u8]| {
            let mut new = Vec::new();
            self.replace(&mut self.regex.searcher(), old, &mut new).ok().map(|()| new)
        };
        let mask = Mask { replace, is_anchored: self.is_anchored };
        let mut searcher = self.regex.searcher();
        Ok(rewrite_all(
            &batch,
            |event, out| mask.push_masked(event, out),
            |event, edit| self.replace(&mut searcher, event.body, edit.body()),
        ))
    }
}
