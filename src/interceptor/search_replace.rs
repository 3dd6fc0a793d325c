//! `search_replace`: replaces every match in the body.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Interceptor;
use super::rewrite::rewrite;
use crate::event::Batch;
use crate::fields::pattern::Pattern;
use crate::options::{Options, Problem, Section};

/// How much longer replacing may make a body.
const GROWTH_BYTES_MAX: usize = 16 << 20;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchReplace {
    /// What to replace.
    regex: Pattern,
    /// In Java's syntax: `$1` or `${name}` is a group, and `\` makes the next character literal.
    #[serde(default)]
    replacement: String,
    #[serde(skip)]
    pieces: Vec<ReplacementPart>,
}

#[derive(Clone)]
enum ReplacementPart {
    Text(String),
    Group(usize),
}

impl Options for SearchReplace {
    fn validate(&mut self, section: &Section<'_>) -> Result<(), Problem> {
        self.pieces = parse(&self.replacement, &self.regex.group_names())
            .map_err(|error| section.problem("replacement", error))?;
        Ok(())
    }
}

fn parse(replacement: &str, groups: &[Option<&str>]) -> Result<Vec<ReplacementPart>, &'static str> {
    const NO_GROUP: &str = r"a `$` here names no group of `regex`; write `\$` for the sign itself";
    let (mut pieces, mut text) = (Vec::new(), String::new());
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
                pieces.push(ReplacementPart::Text(std::mem::take(&mut text)));
                pieces.push(ReplacementPart::Group(group.ok_or(NO_GROUP)?));
            }
            _ => text.push(next),
        }
    }
    pieces.push(ReplacementPart::Text(text));
    Ok(pieces)
}

impl Interceptor for SearchReplace {
    fn apply(&self, batch: Batch, _now_ms: i64) -> Batch {
        let mut searcher = self.regex.searcher();
        rewrite(&batch, |event, edit| {
            let (old, new, mut copied) = (event.body, edit.body(), 0);
            searcher.each(old, |whole, groups| {
                new.extend_from_slice(old.get(copied..whole.start).unwrap_or_default());
                copied = whole.end;
                for piece in &self.pieces {
                    new.extend_from_slice(match piece {
                        ReplacementPart::Text(text) => text.as_bytes(),
                        ReplacementPart::Group(number) => {
                            &old[groups[*number].clone().unwrap_or_default()]
                        }
                    });
                }
                if new.len() > copied + GROWTH_BYTES_MAX { Err("too_long") } else { Ok(()) }
            })?;
            new.extend_from_slice(&old[copied..]);
            Ok(())
        })
    }
}
