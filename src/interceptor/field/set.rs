//! `set`: gives fields and headers a value, which may include the values of headers.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::event::Event;
use crate::fields::document::{FieldPath, push_quoted};
use crate::fields::{Rejection, utf8};
use crate::interceptor::chain::editor::{Change, Editor};
use crate::interceptor::chain::effect::{Effect, Hiding};
use crate::interceptor::chain::links::Links;
use crate::interceptor::select::subject::missing_header;
use crate::options::{Options, Problem, Section};

/// The key under which the `toml` crate passes on a date or time that is not in quotes.
const TOML_TIME_KEY: &str = "$__toml_private_datetime";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SetOptions {
    /// Each JSON field with its value. In a string, %{name} stands for a header.
    fields: BTreeMap<String, Value>,
    /// Each header with its value, in which %{name} stands for a header.
    headers: BTreeMap<String, String>,
    /// Whether a field or header that is there already keeps its value.
    preserve_existing: bool,
}

#[derive(Clone)]
pub struct Set {
    fields: Vec<(FieldPath, FieldValue)>,
    headers: Vec<(String, Template)>,
    preserves_existing: bool,
}

#[derive(Clone)]
enum FieldValue {
    Text(Template),
    Json(String),
}

/// A text with `%{name}` in it, as pieces of literal text, each with the name of the header that
/// follows it.
#[derive(Clone)]
struct Template(Vec<(String, Option<String>)>);

impl Template {
    fn parse(mut rest: &str) -> Result<Self, &'static str> {
        let mut parts = Vec::new();
        while let Some((text, after)) = rest.split_once("%{") {
            if text.ends_with('%') {
                parts.push((format!("{text}{{"), None));
                rest = after;
                continue;
            }
            let name;
            (name, rest) = (after.split_once('}'))
                .ok_or("a `%{` has no `}`; write `%%{` for those two characters")?;
            parts.push((text.to_owned(), Some(name.to_owned())));
        }
        parts.push((rest.to_owned(), None));
        Ok(Self(parts))
    }

    fn leave_out_headers(&mut self) {
        self.0.iter_mut().for_each(|(_, header)| *header = None);
    }

    #[inline]
    fn fill(&self, event: &Event<'_>, out: &mut Vec<u8>) -> Result<(), Rejection> {
        out.clear();
        for (text, header) in &self.0 {
            out.extend_from_slice(text.as_bytes());
            if let Some(name) = header {
                out.extend_from_slice(event.header(name).ok_or_else(|| missing_header(name))?);
            }
        }
        Ok(())
    }
}

/// Adds a field for each leaf of `value`. TOML reads `a.b = 1` as a table, which must not replace
/// the rest of `a`.
fn flatten(
    path: String,
    value: Value,
    out: &mut Vec<(String, FieldValue)>,
) -> Result<(), &'static str> {
    match value {
        Value::Object(table) if !table.is_empty() => {
            for (key, value) in table {
                flatten(format!("{path}.{key}"), value, out)?;
            }
        }
        Value::String(text) => out.push((path, FieldValue::Text(Template::parse(&text)?))),
        other => out.push((path, FieldValue::Json(other.to_string()))),
    }
    Ok(())
}

impl Options for SetOptions {
    type Resolved = Set;

    fn resolve(self, section: &Section<'_>) -> Result<Set, Problem> {
        if self.fields.is_empty() && self.headers.is_empty() {
            return Err(section.problem("", "set `fields` or `headers`, as { name = \"value\" }"));
        }
        let mut fields = Vec::new();
        let mut headers = Vec::new();
        for (path, value) in self.fields {
            if value.to_string().contains(TOML_TIME_KEY) {
                return Err(section.problem("fields", "JSON has no times; put this one in quotes"));
            }
            flatten(path, value, &mut fields).map_err(|why| section.problem("fields", why))?;
        }
        for (name, text) in self.headers {
            let template = Template::parse(&text).map_err(|why| section.problem("headers", why))?;
            headers.push((name, template));
        }
        let fields =
            fields.into_iter().map(|(path, value)| (FieldPath::new(&path), value)).collect();
        Ok(Set { fields, headers, preserves_existing: self.preserve_existing })
    }
}

impl Editor for Set {
    fn effect(&self) -> Effect {
        let names = || self.headers.iter().map(|(name, _)| name);
        let mut effect =
            Effect { rewrites_body: !self.fields.is_empty(), ..Effect::setting(names()) };
        if self.preserves_existing {
            return effect;
        }
        if !self.fields.is_empty() {
            effect.hiding = Hiding::ByName;
        }
        // A rejected event may lack the headers that the values include.
        let mut without_headers = self.clone();
        for (_, value) in &mut without_headers.fields {
            if let FieldValue::Text(template) = value {
                template.leave_out_headers();
            }
        }
        without_headers.headers.iter_mut().for_each(|(_, template)| template.leave_out_headers());
        effect.fallbacks.push(Box::new(without_headers));
        effect.hiding_headers(names())
    }

    fn link(&mut self, links: &Links<'_>) {
        if self.preserves_existing {
            return;
        }
        let mut fields = Vec::new();
        for (path, value) in &self.fields {
            let renamed = links.renamed_fields(std::slice::from_ref(path));
            fields.extend(renamed.into_iter().map(|path| (path, value.clone())));
        }
        // These come first, so that a value which the config gives to such a field counts.
        self.fields.splice(..0, fields);
    }

    fn begin(&self) -> Change<'_> {
        let mut text = Vec::new();
        let mut quoted = Vec::new();
        Box::new(move |view, edit, _| {
            let event = view.event;
            for (name, template) in &self.headers {
                if !(self.preserves_existing && event.header(name).is_some()) {
                    template.fill(&event, &mut text)?;
                    edit.set(name, &text);
                }
            }
            if self.fields.is_empty() {
                return Ok(());
            }
            let mut json = view.change_json(edit)?;
            for (path, value) in &self.fields {
                match value {
                    _ if self.preserves_existing && json.read().get(path).is_some() => continue,
                    FieldValue::Json(value) => json.overwrite(path, value.as_bytes())?,
                    FieldValue::Text(template) => {
                        template.fill(&event, &mut text)?;
                        utf8(&text).map_err(|why| why.within(format_args!("field {path:?}")))?;
                        quoted.clear();
                        push_quoted(&mut quoted, &text);
                        json.overwrite(path, &quoted)?
                    }
                };
            }
            Ok(())
        })
    }
}
