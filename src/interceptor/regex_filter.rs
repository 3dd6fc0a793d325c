//! `regex_filter`: keeps the events that match, or those that do not.

use schemars::JsonSchema;
use serde::Deserialize;

use super::rewrite::rewrite;
use super::{Interceptor, Pass, TryAgain};
use crate::event::Batch;
use crate::fields::pattern::Pattern;
use crate::options::options_as_written;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RegexFilter {
    /// Looked for anywhere in the body.
    regex: Pattern,
    /// Drop the events that match, instead of keeping only them.
    #[serde(default)]
    exclude: bool,
}

options_as_written!(RegexFilter);

impl Interceptor for RegexFilter {
    fn apply(&mut self, batch: Batch, pass: &mut Pass) -> Result<Batch, TryAgain> {
        Ok(rewrite(&batch, |event, edit| {
            if self.regex.is_match(event.body)? == self.exclude {
                edit.discard();
                pass.filtered += 1;
            }
            Ok(())
        }))
    }
}
