//! `regex_filter`: keeps the events that match, or those that do not.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Interceptor;
use super::rewrite::rewrite;
use crate::event::Batch;
use crate::fields::pattern::Pattern;
use crate::options::Options;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RegexFilter {
    /// Looked for anywhere in the body.
    regex: Pattern,
    /// Drop the events that match, instead of keeping only them.
    #[serde(default)]
    exclude: bool,
}

impl Options for RegexFilter {}

impl Interceptor for RegexFilter {
    fn apply(&self, batch: Batch, _now_ms: i64) -> Batch {
        rewrite(&batch, |event, edit| {
            if self.regex.is_match(event.body)? == self.exclude {
                edit.discard();
            }
            Ok(())
        })
    }
}
