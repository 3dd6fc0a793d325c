//! `remove_field`: takes fields out of a line of JSON.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::fields::document::FieldPath;
use crate::interceptor::chain::editor::{Change, Editor};
use crate::interceptor::chain::effect::{Effect, Hiding};
use crate::interceptor::chain::links::Links;
use crate::options::{OneOrMany, options_as_written};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveField {
    /// The fields to remove, such as "a.b[0]".
    names: OneOrMany<FieldPath>,
}

options_as_written!(RemoveField);

impl Editor for RemoveField {
    fn effect(&self) -> Effect {
        Effect::hiding(Hiding::ByName)
    }

    fn link(&mut self, links: &Links<'_>) {
        self.names.0.extend(links.renamed_fields(&self.names.0));
    }

    fn begin(&self) -> Change<'_> {
        let mut found = Vec::new();
        Box::new(move |view, edit, _| {
            found.clear();
            let json = view.json()?;
            for path in &self.names.0 {
                json.find_all(path, &mut |node| found.push(node));
            }
            if !found.is_empty() {
                view.change_json(edit)?.remove(&mut found);
            }
            Ok(())
        })
    }
}
