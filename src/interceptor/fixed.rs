//! `static`: gives every event the same header.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Interceptor, InterceptorOptions};
use crate::event::Batch;
use crate::options::Options;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fixed {
    /// The header's name.
    key: String,
    /// Its value. An event that has the header already keeps its own.
    value: String,
}

impl Options for Fixed {}

impl InterceptorOptions for Fixed {
    fn build(&self) -> anyhow::Result<Box<dyn Interceptor>> {
        Ok(Box::new(self.clone()))
    }
}

impl Interceptor for Fixed {
    fn apply(&self, mut batch: Batch, _now_ms: i64) -> Batch {
        if batch.common.view().get(&self.key).is_none() {
            batch.common.set(&self.key, self.value.as_bytes());
        }
        batch
    }
}
