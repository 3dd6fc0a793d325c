//! `grok`: parses lines with regular expressions that are put together from named patterns.
//!
//! A pattern gives the values that it gives in Logstash, and no text of a line is lost. This file
//! turns a match into fields. `expansion` turns a pattern into regular expressions, with the names
//! in `library`, and `matcher` searches with them.

mod expansion;
mod library;
mod matcher;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use schemars::JsonSchema;
use serde::Deserialize;

use super::found::{Found, Type};
use super::parser::{Format, NO_MATCH, PARSER_KEYS, Parser, Read, UNMATCHED, nested_keys};
use crate::fields::Rejection;
use crate::interceptor::chain::links::LaterMasks;
use crate::options::{KeySet, OneOrMany, Options, Problem, Section};
use matcher::{Match, Matcher};

const BAD_NUMBER: &str = "bad_number";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GrokOptions {
    /// The patterns, such as "%{IP:client} %{NUMBER:bytes:int}". The first that matches is used.
    patterns: OneOrMany<String>,
    /// Further patterns, by the names that %{…} may use.
    #[serde(default)]
    definitions: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct Grok {
    patterns: Vec<GrokPattern>,
    has_nested_names: bool,
    masks: LaterMasks,
}

#[derive(Clone)]
struct GrokPattern {
    matcher: Matcher,
    fields: Vec<Field>,
    /// The name of the field for text outside the match, unless the event keeps that text anyway.
    unmatched: Option<String>,
}

#[derive(Clone)]
struct Field {
    name: String,
    captures: Vec<FieldCapture>,
}

/// One of the captures that set a field.
#[derive(Clone, Copy)]
struct FieldCapture {
    /// The capture's index in the expansion.
    index: usize,
    wanted: Type,
    is_number: bool,
}

impl Options for GrokOptions {
    type Resolved = Parser<Grok>;

    const ALSO: &'static [KeySet] = PARSER_KEYS;

    fn resolve(self, section: &Section<'_>) -> Result<Parser<Grok>, Problem> {
        if self.patterns.0.is_empty() {
            return Err(section.problem("patterns", "list a pattern"));
        }
        let mut parser = Parser::new(
            Grok { patterns: Vec::new(), has_nested_names: false, masks: LaterMasks::default() },
            section,
        )?;
        for text in &self.patterns.0 {
            let mut pattern = GrokPattern::new(text, &self.definitions)
                .map_err(|why| section.problem("patterns", why))?;
            let names = || pattern.fields.iter().map(|field| field.name.as_str());
            parser.format.has_nested_names |= names().any(|name| name.starts_with('['));
            if names().any(|name| parser.replaces_text(name)) {
                let prefix = if names().any(|name| name == UNMATCHED) { "_" } else { "" };
                pattern.unmatched = Some(format!("{prefix}{UNMATCHED}"));
            }
            parser.format.patterns.push(pattern);
        }
        Ok(parser)
    }
}

impl GrokPattern {
    fn new(text: &str, definitions: &BTreeMap<String, String>) -> Result<Self, String> {
        let expansion = expansion::expand(text, definitions)?;
        let matcher = Matcher::new(&expansion)?;
        let mut fields = Vec::<Field>::new();
        for (index, capture) in expansion.captures.iter().enumerate() {
            let name = field_name(&capture.field)?;
            let capture =
                FieldCapture { index, wanted: capture.wanted, is_number: capture.is_number };
            match fields.iter_mut().find(|field| field.name == name) {
                Some(field) => field.captures.push(capture),
                None => fields.push(Field { name, captures: vec![capture] }),
            }
        }
        if fields.is_empty() {
            return Err("this sets no field; name one, as in %{WORD:name}".to_owned());
        }
        // An object is written after a value of the same name, so that the clash rejects the line
        // and does not overwrite the object.
        fields.sort_by_key(|field| nested_keys(field.name.as_bytes()).map_or(0, Iterator::count));
        Ok(Self { matcher, fields, unmatched: None })
    }
}

/// Returns a plain name, or one of the form `[a][b]` for a field in an object.
fn field_name(written: &str) -> Result<String, String> {
    let keys: Vec<_> = written.split(['[', ']']).filter(|key| !key.is_empty()).collect();
    match keys[..] {
        [] => Err("a field's name cannot be empty".to_owned()),
        [only] => Ok(only.to_owned()),
        _ => Ok(format!("[{}]", keys.join("]["))),
    }
}

impl Field {
    /// Adds this field. As in Logstash, an empty capture sets nothing, and several make an array.
    fn add(&self, line: &[u8], matched: &Match<'_>, found: &mut Found) -> Result<(), Rejection> {
        let count_before = found.count();
        for &FieldCapture { index, wanted, is_number } in &self.captures {
            let span = matched.capture(index).unwrap_or_default();
            if is_number && is_cut_from_number(line, &span, &matched.whole()) {
                let complaint = "has a number that goes on outside the match; make the pattern \
                                 cover all of it";
                let why = Rejection::of_value(BAD_NUMBER, line, complaint);
                return Err(why.within(format_args!("field {:?}", self.name)));
            }
            let value = &line[span];
            if !value.is_empty() && found.typed(self.name.as_bytes(), value, wanted).is_none() {
                let why = Rejection::of_value(BAD_NUMBER, value, "is not a number of that type");
                return Err(why.within(format_args!("field {:?}", self.name)));
            }
        }
        if found.count() > count_before + 1 {
            found.gather_into_array(count_before);
        }
        Ok(())
    }
}

/// Returns true if the text outside the match continues the captured `number`, as `1,` does for
/// `234.50`.
fn is_cut_from_number(line: &[u8], number: &Range<usize>, matched: &Range<usize>) -> bool {
    if number.is_empty() {
        return false;
    }
    let before = &line[..matched.start];
    let after = &line[matched.end..];
    (number.start == matched.start && ends_within_number(before))
        || (number.end == matched.end && continues_number(after))
}

fn ends_within_number(text: &[u8]) -> bool {
    matches!(
        text,
        [.., b'0'..=b'9']
            | [.., b'0'..=b'9', b',' | b'.' | b'\'' | b'e' | b'E']
            | [.., b'0'..=b'9', b'e' | b'E', b'+' | b'-']
    )
}

fn continues_number(text: &[u8]) -> bool {
    matches!(
        text,
        [b'0'..=b'9', ..]
            | [b',' | b'.' | b'\'' | b'e' | b'E', b'0'..=b'9', ..]
            | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..]
    )
}

/// Adds the text before and after the match, unless that is only white space.
fn add_unmatched(
    name: &str,
    line: &[u8],
    matched: Range<usize>,
    masks: &LaterMasks,
    found: &mut Found,
) {
    let mut before = &line[..matched.start];
    let mut after = &line[matched.end..];
    let has_text = !(before.trim_ascii().is_empty() && after.trim_ascii().is_empty());
    let masked;
    if has_text && !masks.is_empty() {
        masked = without_cut_values(line, &matched, masks);
        before = &masked[0];
        after = &masked[1];
    }
    let parts: &[&[u8]] = match (before.trim_ascii(), after.trim_ascii()) {
        ([], []) => return,
        (_, []) => &[before],
        ([], _) => &[after],
        _ => &[before.trim_ascii_end(), b" ", after.trim_ascii_start()],
    };
    found.joined_text(name.as_bytes(), parts);
}

/// Returns the text before the match and the text after it. A mask cannot know a piece of a private
/// value that the match has cut off, or the value of a key in the match, so those are hidden here.
fn without_cut_values(line: &[u8], matched: &Range<usize>, masks: &LaterMasks) -> [Vec<u8>; 2] {
    const STAND_IN: &[u8] = b"[redacted]";
    let mut start = matched.start;
    let mut end = matched.end;
    let spans_after = masks.find(&line[matched.end..]).into_iter();
    let starts_after: HashSet<_> = spans_after.map(|span| matched.end + span.start).collect();
    for span in masks.find(line) {
        if span.start < matched.start && span.end > matched.start {
            start = start.min(span.start);
        }
        if span.end > end && !starts_after.contains(&span.start) {
            end = span.end;
        }
    }
    let stand_in = |is_cut| if is_cut { STAND_IN } else { b"" };
    [
        [&line[..start], stand_in(start < matched.start)].concat(),
        [stand_in(end > matched.end), &line[end..]].concat(),
    ]
}

impl Format for Grok {
    fn set_later_masks(&mut self, masks: LaterMasks) {
        self.masks = masks;
    }

    fn reader(&self) -> Read<'_> {
        let mut searches: Vec<_> =
            self.patterns.iter().map(|pattern| pattern.matcher.search()).collect();
        Box::new(move |line, found| {
            for (search, pattern) in searches.iter_mut().zip(&self.patterns) {
                let Some(matched) = search.first(line)? else { continue };
                for field in &pattern.fields {
                    field.add(line, &matched, found)?;
                }
                if let Some(name) = &pattern.unmatched {
                    add_unmatched(name, line, matched.whole(), &self.masks, found);
                }
                return Ok(());
            }
            Err(Rejection::of_value(NO_MATCH, line, "matches none of the `patterns`"))
        })
    }

    fn may_repeat_names(&self) -> bool {
        false
    }

    fn has_nested_names(&self) -> bool {
        self.has_nested_names
    }
}
