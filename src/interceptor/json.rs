//! `json`: rejects lines that are not JSON, and copies fields to headers.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Interceptor;
use super::rewrite::rewrite;
use crate::event::Batch;
use crate::fields::{JsonFields, json_text, refuse_blank};
use crate::options::{OneOrMany, Options, Problem, Section};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Json {
    /// Each header to set, with the field to copy. A dot goes into an object.
    headers: BTreeMap<String, String>,
    /// A line is rejected if one of these fields is absent or null.
    required: OneOrMany<String>,
    /// Those of `headers`, then the required ones.
    #[serde(skip)]
    fields: JsonFields,
}

impl Options for Json {
    fn validate(&mut self, _section: &Section<'_>) -> Result<(), Problem> {
        let paths = self.headers.values().chain(&self.required.0);
        self.fields = JsonFields::new(paths.map(String::as_str));
        Ok(())
    }
}

impl Interceptor for Json {
    fn apply(&self, batch: Batch, _now_ms: i64) -> Batch {
        let mut found = vec![None; self.headers.len() + self.required.0.len()];
        rewrite(&batch, |event, edit| {
            refuse_blank(event.body)?;
            found.fill(None);
            self.fields.pick(event.body, &mut found)?;
            if found[self.headers.len()..].contains(&None) {
                return Err("missing_field");
            }
            for (name, value) in self.headers.keys().zip(&found) {
                if let Some(value) = value {
                    edit.set(name, &json_text(value)?);
                }
            }
            Ok(())
        })
    }
}
