//! `sample`: keeps a share of the events, which it chooses by a hash.
//!
//! The choice depends on the hashed value alone. So an event that is read again after a crash has
//! the same fate, and hosts keep the same keys. The manual gives the rule, which must never change.

use aws_lc_rs::digest::{Context, SHA256};
use schemars::JsonSchema;
use serde::Deserialize;

use super::locator::Locator;
use super::subject::Subject;
use crate::fields::pattern::Pattern;
use crate::fields::{ColumnKey, Delimiter, DialectOptions};
use crate::interceptor::chain::editor::{Change, Editor};
use crate::interceptor::chain::effect::Effect;
use crate::options::{Options, Problem, Section};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SampleOptions {
    /// The share of the values to keep, above 0 and up to 100.
    percent: f64,
    /// The JSON field to hash instead of the body, such as "trace_id".
    field: Option<String>,
    /// The header to hash instead of the body.
    header: Option<String>,
    /// The value to hash is this pattern's first group, or else its whole match.
    regex: Option<Pattern>,
    /// The number or name of the column to hash instead of the body.
    column: Option<ColumnKey>,
    /// Whether to read CSV's quotes. The default is true for a delimiter of one character.
    quoting: Option<bool>,
    /// The delimiter of the columns. The default is that of the source's `csv`, or else a comma.
    delimiter: Option<Delimiter>,
    /// A text to hash before each value, so that another salt chooses other values.
    #[serde(default)]
    salt: String,
}

#[derive(Clone)]
pub struct Sample {
    locator: Locator,
    salt: String,
    /// The events whose hash is below this are kept. It is 2^64 if all are.
    hash_limit: u128,
}

impl Options for SampleOptions {
    type Resolved = Sample;

    fn resolve(self, section: &Section<'_>) -> Result<Sample, Problem> {
        let Self { percent, field, header, regex, column, quoting, delimiter, salt } = self;
        if !(percent > 0.0 && percent <= 100.0) {
            let message = "`percent` is the share to keep, and must be above 0 and at most 100";
            return Err(section.problem("percent", message));
        }
        let locator = if ["column", "field", "regex", "header"].iter().any(|key| section.has(key)) {
            let dialect = DialectOptions { delimiter, quoting, is_trimming: true };
            Locator::choose(section, dialect, column, &field, &regex, &header)?
        } else {
            Locator::Whole(Subject::Body)
        };
        let hash_limit = (percent / 100.0 * (1u128 << 64) as f64) as u128;
        Ok(Sample { locator, salt, hash_limit })
    }
}

impl Sample {
    fn hash(&self, value: &[u8]) -> u64 {
        let mut hasher = Context::new(&SHA256);
        hasher.update(self.salt.as_bytes());
        hasher.update(value);
        u64::from_be_bytes(*hasher.finish().as_ref().first_chunk().expect("a digest has 32 bytes"))
    }
}

impl Editor for Sample {
    fn effect(&self) -> Effect {
        Effect::none()
    }

    fn begin(&self) -> Change<'_> {
        let mut finder = self.locator.finder();
        Box::new(move |view, edit, _| {
            if u128::from(self.hash(&finder.find(view)?)) >= self.hash_limit {
                edit.discard();
            }
            Ok(())
        })
    }
}
