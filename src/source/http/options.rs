//! The keys of an `http` source.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::options::{KeySet, Options, Problem, Secret, Section, Size};
use crate::protocol::net::{HTTP_BUSY, Listen, Terms};

const LARGEST_MAX_REQUEST: u64 = 256 << 20;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    #[serde(skip)]
    pub listen: Listen,
    /// What a body holds: "json", Flume's array of events; "json_records"; "lines"; or "blob".
    pub format: Format,
    /// With it, a request needs `Authorization: Bearer` and this token.
    pub token: Option<Secret>,
    /// A larger body, as sent or unpacked, is refused.
    pub max_request: Size,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Json,
    JsonRecords,
    Lines,
    Blob,
}

impl Default for Http {
    fn default() -> Self {
        let listen = Listen::default();
        Self { listen, format: Format::Json, token: None, max_request: Size(16 << 20) }
    }
}

impl Options for Http {
    type Resolved = Self;

    const ALSO: &'static [KeySet] = Listen::KEYS;

    fn resolve(self, section: &Section<'_>) -> Result<Self, Problem> {
        if self.token.as_ref().is_some_and(|token| token.expose().trim().is_empty()) {
            return Err(section.problem("token", "`token` is empty"));
        }
        if !(1..=LARGEST_MAX_REQUEST).contains(&self.max_request.0) {
            let message = "`max_request` must be from 1 byte to 256MiB";
            return Err(section.problem("max_request", message));
        }
        let terms = Terms {
            message_bytes_max: self.max_request.0 as usize,
            idle_timeout: Duration::from_secs(60),
            client_retries: true,
            busy_answer: HTTP_BUSY,
        };
        Ok(Self { listen: Listen::parse(section, terms)?, ..self })
    }
}
