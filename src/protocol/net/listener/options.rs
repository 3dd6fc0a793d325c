//! The keys that every listening source has.

use std::num::NonZeroUsize;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::options::{Interval, KeySet, OneOrMany, Options, Problem, Section, Size};
use crate::protocol::net::Address;
use crate::protocol::net::tls::ServerTls;

pub const IDLE_TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_CONNECTIONS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
const MAX_MEMORY: u64 = 32 << 20;
/// The limit on a request's events. It is more than fit into the 2 MiB that an `avro` sink sends at
/// once.
const EVENTS_MAX: usize = 750_000;
/// A larger `max_request` allows one event for so many of its bytes.
const BYTES_PER_EVENT: usize = 24;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct ListenKeys {
    /// One or more of "host:port", or a port alone for loopback.
    listen: OneOrMany<Address>,
    /// With this table, the listener speaks TLS.
    tls: Option<ServerTls>,
    /// The most connections at once. A further connection is refused.
    max_connections: NonZeroUsize,
    /// The memory that the messages of all clients may take together, until they are in the
    /// channel.
    max_memory: Option<Size>,
    /// A connection that is silent this long is closed. Zero is never.
    idle_timeout: Option<Interval>,
}

/// What a listener's limits need to know of its protocol.
#[derive(Clone, Copy, Default)]
pub struct ProtocolLimits {
    /// The longest line, or the largest request.
    pub message_bytes_max: usize,
    /// The default of `idle_timeout`.
    pub idle_timeout: Duration,
    /// Whether the client sends a refused message again. If not, its message waits for memory
    /// without a time limit.
    pub client_retries: bool,
    /// The answer that a client reads when there is no room for it. It is empty if the protocol has
    /// no such answer.
    pub busy_answer: &'static [u8],
}

/// Where a source listens, and within which limits.
#[derive(Clone, Default)]
pub struct Listen {
    pub addresses: Vec<Address>,
    pub tls: Option<ServerTls>,
    /// The protocols that TLS offers to clients by name.
    pub alpn: &'static [&'static str],
    /// The limit on connections, which counts all the addresses together.
    pub(super) max_connections: usize,
    pub(super) max_memory: usize,
    pub(super) limits: ProtocolLimits,
}

impl Default for ListenKeys {
    fn default() -> Self {
        Self {
            listen: OneOrMany::default(),
            tls: None,
            max_connections: MAX_CONNECTIONS,
            max_memory: None,
            idle_timeout: None,
        }
    }
}

impl Options for ListenKeys {
    type Resolved = Self;

    fn resolve(mut self, section: &Section<'_>) -> Result<Self, Problem> {
        if self.listen.0.is_empty() {
            let message = "the key `listen` is needed: a port on loopback, or \"host:port\"";
            return Err(section.problem("listen", message));
        }
        self.tls = section.nested(self.tls)?;
        Ok(self)
    }
}

impl Listen {
    pub const KEY_SET: KeySet = KeySet::of::<ListenKeys>();
    /// The keys of a listener, for a source's [`Options::ALSO`].
    pub const KEYS: &[KeySet] = &[Self::KEY_SET];

    pub fn parse(section: &Section<'_>, mut limits: ProtocolLimits) -> Result<Self, Problem> {
        let keys = section.parse_some::<ListenKeys>()?;
        let largest = limits.message_bytes_max as u64;
        let max_memory = keys.max_memory.map_or(MAX_MEMORY.max(2 * largest), |size| size.0);
        if max_memory < 2 * largest {
            let least = bytesize::ByteSize(2 * largest);
            let message = format!(
                "`max_memory` must be at least {least}, which is twice `max_line` or `max_request`"
            );
            return Err(section.problem("max_memory", message));
        }
        limits.idle_timeout = keys.idle_timeout.map_or(limits.idle_timeout, |interval| interval.0);
        Ok(Self {
            addresses: keys.listen.0,
            tls: keys.tls,
            alpn: &[],
            max_connections: keys.max_connections.get(),
            max_memory: usize::try_from(max_memory).unwrap_or(usize::MAX),
            limits,
        })
    }
}

/// Returns the most events that one request may have. Each event costs memory once it has headers,
/// however short it is.
pub fn events_max(request_bytes_max: usize) -> usize {
    EVENTS_MAX.max(request_bytes_max / BYTES_PER_EVENT)
}
