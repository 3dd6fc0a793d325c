//! The keys of an `http` source.

use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::options::{Interval, OneOrMany, Options, Problem, Secret, Section, Size};
use crate::protocol::net::{self, Address, ServerTls};
use crate::source::socket::Protocol;

const LARGEST_MAX_REQUEST: u64 = 256 << 20;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    /// One or more of "host:port", or a port alone for loopback.
    pub listen: OneOrMany<Address>,
    /// Speak TLS.
    pub tls: Option<ServerTls>,
    /// A further connection is closed at once.
    pub max_connections: NonZeroUsize,
    /// A connection that is silent this long is closed. Zero is never.
    pub idle_timeout: Interval,
    /// What a body holds: "json", Flume's array of events, or "lines".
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
    Lines,
}

impl Default for Http {
    fn default() -> Self {
        Self {
            listen: OneOrMany::default(),
            tls: None,
            max_connections: net::MAX_CONNECTIONS,
            idle_timeout: Interval::seconds(60),
            format: Format::Json,
            token: None,
            max_request: Size(16 << 20),
        }
    }
}

impl Options for Http {
    type Resolved = Self;

    fn resolve(mut self, section: &Section<'_>) -> Result<Self, Problem> {
        Protocol::Tcp.check(&self.listen.0, self.tls.is_some(), section)?;
        self.tls = section.nested(self.tls)?;
        if self.token.as_ref().is_some_and(|token| token.expose().trim().is_empty()) {
            return Err(section.problem("token", "`token` is empty"));
        }
        match self.max_request.0 {
            1..=LARGEST_MAX_REQUEST => Ok(self),
            _ => Err(section.problem("max_request", "`max_request` must be from 1 byte to 256MiB")),
        }
    }
}
