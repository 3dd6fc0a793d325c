//! Picks fields from a line of JSON in one pass, without building its tree.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, de};
use serde_json::value::RawValue;

use super::detail::{encoding_hint, shown, utf8};
use super::reason::{MISSING_FIELD, Reason, Rejection};

const NOT_JSON: Reason = "not_json";

/// The wanted fields, as a tree of keys.
#[derive(Clone, Debug, Default)]
pub struct JsonFields {
    /// Which of the paths end here.
    slots: Vec<usize>,
    keys: BTreeMap<String, JsonFields>,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Picker<'p, 'a> {
    fields: &'p JsonFields,
    found: &'p mut [Option<&'a str>],
}

impl JsonFields {
    /// `a.b` is the field `b` of the object `a`, or a key with a dot in it.
    pub fn new<'p>(paths: impl IntoIterator<Item = &'p str>) -> Self {
        let mut root = Self::default();
        for (slot, mut path) in paths.into_iter().enumerate() {
            let mut node = &mut root;
            loop {
                node.keys.entry(path.into()).or_default().slots.push(slot);
                let Some((first, rest)) = path.split_once('.') else { break };
                (node, path) = (node.keys.entry(first.into()).or_default(), rest);
            }
        }
        root
    }

    /// Checks the whole line, and puts the JSON of each path's value in its slot, unless it is null.
    pub fn pick<'a>(&self, line: &'a [u8], found: &mut [Option<&'a str>]) -> Result<(), Rejection> {
        let line = utf8(line)?;
        let mut parser = serde_json::Deserializer::from_str(line);
        let parsed = match line.trim_ascii_start().starts_with('{') {
            true => parser.deserialize_map(Picker { fields: self, found }),
            false => IgnoredAny::deserialize(&mut parser).map(drop),
        };
        parsed.and_then(|()| parser.end()).map_err(|error| not_json(line, &error))
    }
}

#[cold]
fn not_json(line: &str, error: &serde_json::Error) -> Rejection {
    let bare = line.trim_ascii();
    let is_of_a_list =
        bare == "[" || bare == "]" || (bare.starts_with('{') && bare.ends_with("},"));
    let is_a_piece = error.is_eof() || line.starts_with([' ', '\t', '}']);
    let hint = encoding_hint(line.as_bytes())
        .or(is_of_a_list
            .then_some("the file seems to be one array, and needs an object on each line"))
        .or(is_a_piece.then_some("if an object spans lines, set the source's `multiline`"));
    // A long line is cut short, so it is shown from the value in which the fault is.
    let before = &line.as_bytes()[..error.column().saturating_sub(1).min(line.len())];
    let value_start = before.iter().rposition(|byte| b",:{[".contains(byte)).map_or(0, |at| at + 1);
    let rest = shown(line.as_bytes()[value_start..].trim_ascii());
    Rejection::new(NOT_JSON, format!("the line is not JSON: {error}, near {rest}")).with_hint(hint)
}

/// For a line of JSON that has no value at `path`.
#[cold]
pub fn missing_field(path: &str, line: &[u8]) -> Rejection {
    let found = match serde_json::from_slice::<BTreeMap<String, IgnoredAny>>(line) {
        Ok(object) => {
            let keys: Vec<_> = object.into_keys().collect();
            format!("the line's keys are {}", shown(keys.join(", ").as_bytes()))
        }
        Err(_) => "the line is not one object".into(),
    };
    Rejection::new(MISSING_FIELD, format!("field {path:?} is absent or null; {found}"))
}

/// A string's text, or any other value as it is written.
pub fn json_text(json: &str) -> Result<Cow<'_, [u8]>, Rejection> {
    if !json.starts_with('"') {
        return Ok(json.as_bytes().into());
    }
    Ok(match serde_json::from_str::<Text<'_>>(json).map_err(|error| not_json(json, &error))?.0 {
        Cow::Borrowed(text) => text.as_bytes().into(),
        Cow::Owned(text) => text.into_bytes().into(),
    })
}

impl<'a> Visitor<'a> for Picker<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some((Text(key), value)) = object.next_entry::<Text<'a>, &'a RawValue>()? {
            let (Some(wanted), value) = (self.fields.keys.get(&*key), value.get()) else {
                continue;
            };
            for slot in &wanted.slots {
                self.found[*slot] = (value != "null").then_some(value);
            }
            if !wanted.keys.is_empty() {
                wanted
                    .pick(value.as_bytes(), self.found)
                    .map_err(|why| de::Error::custom(why.detail))?;
            }
        }
        Ok(())
    }
}
