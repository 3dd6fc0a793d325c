//! `json`: rejects lines that are not JSON, and copies fields to headers.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::rewrite::rewrite;
use super::{Interceptor, Pass, TryAgain};
use crate::event::Batch;
use crate::fields::{JsonFields, json_text, refuse_blank};
use crate::options::{OneOrMany, Options, Problem, Section};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JsonOptions {
    /// Each header to set, with the field to copy. A dot goes into an object.
    headers: BTreeMap<String, String>,
    /// A line is rejected if one of these fields is absent or null.
    required: OneOrMany<String>,
}

#[derive(Clone)]
pub struct Json {
    headers: Vec<String>,
    /// The field of each header, then the required ones.
    fields: JsonFields,
    field_count: usize,
}

impl Options for JsonOptions {
    type Resolved = Json;

    fn resolve(self, _: &Section<'_>) -> Result<Json, Problem> {
        let paths = self.headers.values().chain(&self.required.0);
        Ok(Json {
            fields: JsonFields::new(paths.map(String::as_str)),
            field_count: self.headers.len() + self.required.0.len(),
            headers: self.headers.into_keys().collect(),
        })
    }
}

impl Interceptor for Json {
    fn apply(&mut self, batch: Batch, _: &mut Pass) -> Result<Batch, TryAgain> {
        let mut found = vec![None; self.field_count];
        Ok(rewrite(&batch, |event, edit| {
            refuse_blank(event.body)?;
            found.fill(None);
            self.fields.pick(event.body, &mut found)?;
            if found[self.headers.len()..].contains(&None) {
                return Err("missing_field".into());
            }
            for (name, value) in self.headers.iter().zip(&found) {
                if let Some(value) = value {
                    edit.set(name, &json_text(value)?);
                }
            }
            Ok(())
        }))
    }
}
