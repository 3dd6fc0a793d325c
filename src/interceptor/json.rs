//! `json`: rejects lines that are not JSON, and copies fields to headers.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::rewrite::rewrite;
use super::{Interceptor, Pass, TryAgain};
use crate::event::Batch;
use crate::fields::{JsonFields, json_text, missing_field, refuse_blank};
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
    required: Vec<String>,
}

impl Options for JsonOptions {
    type Resolved = Json;

    fn resolve(self, _: &Section<'_>) -> Result<Json, Problem> {
        let paths = self.headers.values().chain(&self.required.0);
        Ok(Json {
            fields: JsonFields::new(paths.map(String::as_str)),
            required: self.required.0,
            headers: self.headers.into_keys().collect(),
        })
    }
}

impl Interceptor for Json {
    fn apply(&mut self, batch: Batch, _: &mut Pass) -> Result<Batch, TryAgain> {
        let mut found = vec![None; self.headers.len() + self.required.len()];
        Ok(rewrite(&batch, |event, edit| {
            refuse_blank(event.body)?;
            found.fill(None);
            self.fields.pick(event.body, &mut found)?;
            if let Some(absent) = found[self.headers.len()..].iter().position(Option::is_none) {
                return Err(missing_field(&self.required[absent], event.body));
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
