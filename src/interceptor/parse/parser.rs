//! What all parsers share: where the text comes from, and where the values go.

use schemars::JsonSchema;
use serde::Deserialize;

use super::found::Found;
use crate::event::TIMESTAMP;
use crate::fields::document::{DocumentMut, FieldPath, NodeId, push_quoted};
use crate::fields::{Rejection, check_utf8, refuse_blank, utf8, without_bom};
use crate::interceptor::chain::editor::{Change, Edit, Editor, View};
use crate::interceptor::chain::links::{LaterMasks, Links, Summary};
use crate::interceptor::select::subject::{Subject, SubjectOptions};
use crate::options::{KeySet, Options, Problem, Section};

/// The reason for rejecting a line that is in another format.
pub const NO_MATCH: &str = "no_match";
/// The reason for rejecting a line that fits its format in more than one way.
pub const AMBIGUOUS: &str = "ambiguous";
/// The field for text that no other field takes.
pub const UNMATCHED: &str = "unmatched";

/// The keys that every parser has.
pub const PARSER_KEYS: &[KeySet] = &[KeySet::of::<SubjectOptions>(), KeySet::of::<OutputOptions>()];

pub type Read<'s> = Box<dyn FnMut(&[u8], &mut Found) -> Result<(), Rejection> + 's>;

pub trait Format: Clone + Send + Sync {
    /// Returns the function that parses each line. This is called once for each batch.
    fn reader(&self) -> Read<'_>;

    /// Returns whether a line can have the same name twice. If it cannot, lines are not searched
    /// for repeated names.
    fn may_repeat_names(&self) -> bool {
        true
    }

    /// Returns whether a name of the form `[a][b]` stands for the field `b` of the object `a`.
    fn has_nested_names(&self) -> bool {
        false
    }

    /// Returns the names of the fields, if the format numbers those that are repeated.
    fn field_names(&self) -> Vec<String> {
        Vec::new()
    }

    /// Takes the masks that follow the parser, if the format may cut what they hide in two.
    fn set_later_masks(&mut self, _masks: LaterMasks) {}
}

/// Returns the keys in a name of the form `[a][b]`, or `None` for any other name.
pub fn nested_keys(name: &[u8]) -> Option<impl Iterator<Item = &[u8]>> {
    let keys = name.strip_prefix(b"[")?.split(|byte| b"[]".contains(byte));
    Some(keys.filter(|key| !key.is_empty()))
}

/// Returns a name of the form `[a][b]` as `a.b`, and any other name as it is.
fn dotted<'a>(name: &'a [u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
    let Some(keys) = nested_keys(name) else { return name };
    buffer.clear();
    for key in keys {
        buffer.push(b'.');
        buffer.extend_from_slice(key);
    }
    &buffer[1..]
}

#[derive(Clone, Deserialize, JsonSchema)]
pub struct OutputOptions {
    /// Whether the values become JSON "fields" of the body, or "headers".
    #[serde(default)]
    output: Output,
    /// The object to put the fields in. The default is the top level of the line.
    target: Option<FieldPath>,
    /// Whether to reject a line in another format. If false, the line goes on as it is, and is
    /// counted.
    required: Option<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Output {
    #[default]
    Fields,
    Headers,
}

impl Options for OutputOptions {
    type Resolved = Self;

    fn resolve(self, section: &Section<'_>) -> Result<Self, Problem> {
        if self.output == Output::Headers && self.target.is_some() {
            Err(section.problem("target", "`target` is for fields, not for headers"))
        } else {
            Ok(self)
        }
    }
}

#[derive(Clone)]
pub struct Parser<F> {
    pub(super) format: F,
    subject: Subject,
    keys: OutputOptions,
    may_repeat_names: bool,
}

impl<F: Format> Parser<F> {
    pub fn new(format: F, section: &Section<'_>) -> Result<Self, Problem> {
        let subject = section.parse_some::<SubjectOptions>()?;
        let keys = section.parse_some::<OutputOptions>()?;
        Ok(Self { may_repeat_names: format.may_repeat_names(), format, subject, keys })
    }

    /// Returns whether setting a value of this name removes the parsed text from the event.
    pub fn replaces_text(&self, name: &str) -> bool {
        let mut buffer = Vec::new();
        let name = String::from_utf8_lossy(dotted(name.as_bytes(), &mut buffer));
        match (&self.subject, self.keys.output, &self.keys.target) {
            (Subject::Body, Output::Fields, _) => true,
            (Subject::Header(header), Output::Headers, _) => *header == name,
            (Subject::Field(path), Output::Fields, None) => path.as_str() == name,
            (Subject::Field(path), Output::Fields, Some(target)) => {
                path == target || path.as_str() == format!("{}.{name}", target.as_str())
            }
            _ => false,
        }
    }

    #[inline]
    fn write_fields(
        &self,
        found: &Found,
        view: &mut View<'_>,
        edit: &mut Edit,
        quoted: &mut Vec<u8>,
    ) -> Result<(), Rejection> {
        let is_flat = !self.format.has_nested_names();
        let repeats_a_name = || self.may_repeat_names && found.repeats_a_name();
        if self.subject == Subject::Body
            && self.keys.target.is_none()
            && is_flat
            && !repeats_a_name()
        {
            found.put_object(edit.body());
            return Ok(());
        }
        let mut json = match self.subject {
            Subject::Body => view.new_json(edit)?,
            _ => view.change_json(edit)?,
        };
        let mut object = 0;
        if let Some(path) = &self.keys.target {
            let known = json.read().find(path).filter(|node| json.read().is_object(*node));
            object = known.map_or_else(|| json.set(path, b"{}"), Ok)?;
        }
        for (name, mut value, is_text) in found.iter() {
            if is_text {
                quoted.clear();
                push_quoted(quoted, value);
                value = quoted;
            }
            match nested_keys(name) {
                Some(keys) if !is_flat => put_nested(&mut json, object, keys, value)?,
                _ => drop(json.put(object, name, value)?),
            }
        }
        Ok(())
    }
}

/// Sets the value that `keys` lead to from `node`, and creates the objects on the way.
fn put_nested<'k>(
    json: &mut DocumentMut<'_>,
    mut node: NodeId,
    keys: impl Iterator<Item = &'k [u8]>,
    value: &[u8],
) -> Result<(), Rejection> {
    for key in keys {
        let known = json.read().member(node, key);
        node = known.map_or_else(|| json.put(node, key, b"null"), Ok)?;
    }
    json.replace(node, value).map(drop)
}

impl<F: Format> Editor for Parser<F> {
    fn summary(&self) -> Summary {
        Summary { fields: self.format.field_names(), ..Summary::default() }
    }

    fn link(&mut self, links: &Links<'_>) {
        self.format.set_later_masks(links.later_masks());
    }

    fn begin(&self) -> Change<'_> {
        let mut read = self.format.reader();
        let mut found = Found::default();
        let mut buffer = Vec::new();
        let has_nested_names = self.format.has_nested_names();
        let is_required = self.keys.required != Some(false);
        Box::new(move |view, edit, pass| {
            found.clear();
            if !is_required && self.subject.read(view)?.is_none() {
                pass.unmatched += 1;
                return Ok(());
            }
            let text = self.subject.require(view)?;
            match read(without_bom(&text), &mut found) {
                Err(why) if why.reason == NO_MATCH && !is_required => {
                    pass.unmatched += 1;
                    return Ok(());
                }
                Err(why) => {
                    return Err(self.subject.explain(refuse_blank(&text).err().unwrap_or(why)));
                }
                Ok(()) => {}
            }
            if let Some(micros) = found.micros {
                edit.set_time(TIMESTAMP, micros);
            }
            if self.keys.output == Output::Fields {
                check_utf8(&text).map_err(|why| self.subject.explain(why))?;
                return self.write_fields(&found, view, edit, &mut buffer);
            }
            // An edit keeps the first value that is set for a name. Going backwards makes the last
            // one win, as it does for fields.
            for (name, value, is_text) in found.iter().rev() {
                if is_text || value != b"null" {
                    let name = if has_nested_names { dotted(name, &mut buffer) } else { name };
                    edit.set(utf8(name)?, value);
                }
            }
            Ok(())
        })
    }
}
