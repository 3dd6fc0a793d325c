//! Adds the keys that all streaming sinks have to those of one type.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::options::{KeySet, Options, Problem, Section};
use crate::part::Context;
use crate::sink::rejected::{RejectedFormat, RejectedOptions};
use crate::sink::route::{Routed, Routes};
use crate::sink::transport::StreamOptions;

#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Streaming<T>(T);

pub struct StreamingSink<T> {
    own: T,
    rejected_format: RejectedFormat,
}

impl<T: Options> Options for Streaming<T> {
    type Resolved = StreamingSink<T::Resolved>;

    const ALSO: &'static [KeySet] = &[KeySet::of::<RejectedOptions>()];

    fn resolve(self, section: &Section<'_>) -> Result<Self::Resolved, Problem> {
        const { assert!(T::ALSO.is_empty(), "further keys must be listed in `ALSO` above") };
        let rejected_format = section.parse_some::<RejectedOptions>()?;
        Ok(StreamingSink { own: self.0.resolve(section)?, rejected_format })
    }
}

impl<T: StreamOptions> Routed for StreamingSink<T> {
    fn describe(&self) -> String {
        self.own.describe()
    }

    fn routes(&self, context: &Context) -> Result<Routes> {
        Ok(Routes::alone(Some(self.own.transport(context)?), self.own.link(context)?))
    }

    fn rejected_format(&self) -> RejectedFormat {
        self.rejected_format
    }
}
