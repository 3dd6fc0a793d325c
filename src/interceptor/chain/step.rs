//! Gives each configured interceptor an id, by which a replay knows what an event has been through.

use aws_lc_rs::hmac;
use schemars::JsonSchema;
use serde::Deserialize;

use super::links::{Links, Summary};
use super::{Interceptor, InterceptorOptions};
use crate::base::checksum;
use crate::options::{Problem, Section, options_as_written};

/// An interceptor's options together with its id.
pub struct Step {
    id: String,
    stored_id: String,
    options: Box<dyn InterceptorOptions>,
}

/// An interceptor's keys, whatever they are.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
struct AnyKeys(serde_json::Value);

options_as_written!(AnyKeys);

impl Step {
    /// Computes the id from the type and a checksum of the keys. The layout and order of the keys
    /// make no difference.
    pub fn new(
        kind: &str,
        section: &Section<'_>,
        options: Box<dyn InterceptorOptions>,
    ) -> Result<Self, Problem> {
        let AnyKeys(mut keys) = section.parse::<AnyKeys>()?;
        let stored_id = format!("{kind}:{}", checksum_of(keys.clone()));
        // Records show the id, and a checksum gives away bits of what it covers.
        if let Some(secret) = keys.get_mut("hash_key") {
            let key = hmac::Key::new(hmac::HMAC_SHA256, secret.to_string().as_bytes());
            *secret = hmac::sign(&key, b"spoolway step id").as_ref().into();
        }
        Ok(Self { id: format!("{kind}:{}", checksum_of(keys)), stored_id, options })
    }
}

pub fn checksum_of(mut keys: serde_json::Value) -> String {
    keys.sort_all_objects();
    format!("{:08x}", checksum::of(keys.to_string().as_bytes()))
}

impl InterceptorOptions for Step {
    fn build(&self) -> anyhow::Result<Box<dyn Interceptor>> {
        self.options.build()
    }

    fn id(&self) -> &str {
        &self.id
    }

    fn stored_id(&self) -> &str {
        &self.stored_id
    }

    fn summary(&self) -> Summary {
        self.options.summary()
    }

    fn link(&mut self, links: &Links<'_>) {
        self.options.link(links);
    }
}

/// Returns the `type` of the interceptor with this id.
pub fn kind_of(id: &str) -> &str {
    id.split_once(':').map_or(id, |(kind, _)| kind)
}

/// Makes an entry of `KINDS` as `kind!` does, and wraps the parsed options in a `Step`.
macro_rules! step {
    ($name:literal, $options:ty) => {
        $crate::options::Kind {
            parse: |section| {
                let options = Box::new(section.parse::<$options>()?);
                Ok(Box::new($crate::interceptor::chain::step::Step::new($name, section, options)?))
            },
            ..$crate::options::kind!($name, $options)
        }
    };
}
pub(in crate::interceptor) use step;
