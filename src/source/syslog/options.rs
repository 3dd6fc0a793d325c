//! The keys of a `syslog` source.

use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::options::{Interval, OneOrMany, Options, Problem, Section, Size, Zone};
use crate::protocol::net::{self, Address, ServerTls};
use crate::source::socket::{ClientHeaders, Protocol};
use crate::source::text::{Encoding, MAX_LINE, check_max_line};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Syslog {
    /// One or more of "host:port", or a port alone for loopback.
    pub listen: OneOrMany<Address>,
    /// "tcp", "udp" or "both".
    pub protocol: Protocol,
    /// Speak TLS.
    pub tls: Option<ServerTls>,
    /// A further connection is closed at once.
    pub max_connections: NonZeroUsize,
    /// A connection that is silent this long is closed. Zero is never.
    pub idle_timeout: Interval,
    /// A longer message is refused.
    pub max_line: Size,
    /// Which fields stay in the body. With all four, the default, it is the message as it came.
    pub keep_fields: OneOrMany<Field>,
    /// The zone of a time that has no offset.
    pub time_zone: Zone,
    /// The messages' encoding, such as "gbk". Without one, bytes pass through.
    pub encoding: Encoding,
    /// What the headers for the fields are called.
    pub header_names: HeaderNames,
    /// Headers that say who sent the event.
    pub client_headers: ClientHeaders,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Field {
    Priority,
    Version,
    Timestamp,
    Hostname,
}

/// The defaults are Flume's.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HeaderNames {
    /// For the facility's number.
    pub facility: String,
    /// For the severity's number.
    pub severity: String,
    /// For the number that holds both.
    pub priority: String,
    /// For the version of an RFC 5424 message.
    pub version: String,
    /// For the host that the message names.
    pub host: String,
    /// For the word `Invalid`, on a message without a priority.
    pub status: String,
}

impl Field {
    pub const ALL: [Self; 4] = [Self::Priority, Self::Version, Self::Timestamp, Self::Hostname];
}

impl Default for Syslog {
    fn default() -> Self {
        Self {
            listen: OneOrMany::default(),
            protocol: Protocol::Tcp,
            tls: None,
            max_connections: net::MAX_CONNECTIONS,
            idle_timeout: net::IDLE_TIMEOUT,
            max_line: MAX_LINE,
            keep_fields: OneOrMany(Field::ALL.into()),
            time_zone: Zone(jiff::tz::TimeZone::system()),
            encoding: Encoding::default(),
            header_names: HeaderNames::default(),
            client_headers: ClientHeaders::default(),
        }
    }
}

impl Default for HeaderNames {
    fn default() -> Self {
        let [facility, severity, priority, version, host, status] =
            ["Facility", "Severity", "priority", "version", "host", "flume.syslog.status"]
                .map(str::to_owned);
        Self { facility, severity, priority, version, host, status }
    }
}

impl Options for Syslog {
    type Resolved = Self;

    fn resolve(mut self, section: &Section<'_>) -> Result<Self, Problem> {
        self.protocol.check(&self.listen.0, self.tls.is_some(), section)?;
        check_max_line(self.max_line, section)?;
        if self.encoding.line_ends().width() > 1 {
            return Err(section.problem("encoding", "syslog's framing does not allow UTF-16"));
        }
        self.tls = section.nested(self.tls)?;
        Ok(self)
    }
}
