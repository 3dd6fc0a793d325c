//! `json`: rejects lines that are not JSON, and copies fields to headers.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::fields::document::{Document, FieldPath, Index};
use crate::fields::{Rejection, missing_field};
use crate::interceptor::chain::editor::{Change, Edit, Editor};
use crate::interceptor::chain::effect::Effect;
use crate::interceptor::chain::links::{CopiedHeader, Summary};
use crate::interceptor::select::subject::{Subject, SubjectOptions};
use crate::options::{KeySet, OneOrMany, Options, Problem, Section};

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
    subject: Subject,
    headers: Vec<(String, FieldPath)>,
    required: Vec<FieldPath>,
}

impl Options for JsonOptions {
    type Resolved = Json;

    const ALSO: &'static [KeySet] = &[KeySet::of::<SubjectOptions>()];

    fn resolve(self, section: &Section<'_>) -> Result<Json, Problem> {
        let subject = section.parse_some::<SubjectOptions>()?;
        let headers = self.headers.into_iter().map(|(name, path)| (name, FieldPath::new(&path)));
        let required = self.required.0.iter().map(|path| FieldPath::new(path));
        Ok(Json { subject, headers: headers.collect(), required: required.collect() })
    }
}

impl Json {
    #[inline]
    fn copy(&self, json: Document<'_, '_>, edit: &mut Edit) -> Result<(), Rejection> {
        if let Some(absent) = self.required.iter().find(|path| json.get(path).is_none()) {
            return Err(missing_field(absent.as_str(), json.json(0)));
        }
        for (name, path) in &self.headers {
            if let Some(value) = json.get_text(path)? {
                edit.set(name, &value);
            }
        }
        Ok(())
    }
}

impl Editor for Json {
    fn effect(&self) -> Effect {
        Effect::setting(self.headers.iter().map(|(name, _)| name))
    }

    fn summary(&self) -> Summary {
        let mut summary = Summary::default();
        for (header, path) in &self.headers {
            let origin = path.as_str().to_owned();
            summary.copied_headers.push(CopiedHeader { header: header.clone(), origin });
        }
        summary
    }

    fn begin(&self) -> Change<'_> {
        let mut index = Index::default();
        Box::new(move |view, edit, _| {
            if self.subject == Subject::Body {
                return self.copy(view.json()?, edit);
            }
            let text = self.subject.require(view)?;
            index.forget();
            (index.read(&text).and_then(|()| self.copy(Document::new(&text, &index), edit)))
                .map_err(|why| self.subject.explain(why))
        })
    }
}
