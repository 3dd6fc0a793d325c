//! `avro`: takes batches from other agents, or from Flume and its clients, over Flume's RPC.

use std::io::{self, ErrorKind};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Outlet, Sender, SourceOptions};
use crate::options::{Interval, OneOrMany, Options, Problem, Section, Size};
use crate::part::{Context, Runner};
use crate::protocol::avro::rpc::{self, Call};
use crate::protocol::avro::{Compression, HEADERS_MAX, Packet, Wire};
use crate::protocol::net::{self, Address, Listen, ServerTls, Stream};

/// Far less than a sender's timeout, after which it would repeat a batch that is still waiting.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(3);
/// Replies are a few bytes.
const REPLY_LEVEL: u32 = 0;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AvroSource {
    /// One or more of "host:port", or a port alone for loopback.
    listen: OneOrMany<Address>,
    /// Must be the same at both ends.
    compression: Compression,
    /// The largest request, once unpacked. A larger one ends its connection.
    max_request: Size,
    /// Speak TLS.
    tls: Option<ServerTls>,
    /// A further connection is closed at once.
    max_connections: NonZeroUsize,
    /// A connection that is silent this long is closed. Zero is never.
    idle_timeout: Interval,
}

impl Default for AvroSource {
    fn default() -> Self {
        Self {
            listen: OneOrMany::default(),
            compression: Compression::None,
            max_request: Size(16 << 20),
            tls: None,
            max_connections: net::MAX_CONNECTIONS,
            idle_timeout: net::IDLE_TIMEOUT,
        }
    }
}

impl Options for AvroSource {
    type Resolved = Self;

    fn resolve(mut self, section: &Section<'_>) -> Result<Self, Problem> {
        if self.listen.0.is_empty() {
            return Err(section.problem("listen", "say where to listen, as in listen = 4141"));
        }
        if !(4 << 10..=1 << 30).contains(&self.max_request.0) {
            return Err(section.problem("max_request", "`max_request` runs from 4KiB to 1GiB"));
        }
        self.tls = section.nested(self.tls)?;
        Ok(self)
    }
}

impl SourceOptions for AvroSource {
    fn describe(&self) -> String {
        let addresses: Vec<_> = self.listen.0.iter().map(Address::to_string).collect();
        format!("Avro RPC on {}", addresses.join(", "))
    }

    fn open(&self, context: Context, outlet: Arc<Outlet>) -> anyhow::Result<Runner> {
        let &Self { compression, max_request, max_connections, idle_timeout, .. } = self;
        let (addresses, tls) = (&self.listen.0, self.tls.as_ref());
        let listener = Listen { addresses, tls, max_connections, idle_timeout }.bind(&context)?;
        let sender = Sender::new(outlet, &context);
        let shared = sender.clone();
        let serve = listener.serve(move |connection| {
            let wire = Wire::new(connection.stream, compression, REPLY_LEVEL);
            converse(wire, shared.clone(), max_request.0 as usize)
        });
        Ok(sender.runner(&context, async {
            serve.await;
            Ok(())
        }))
    }
}

async fn converse(mut wire: Wire<Stream>, sender: Sender, bytes_max: usize) -> io::Result<()> {
    let mut is_first = true;
    // After a stop, a busy sender's next batch could be written and never answered.
    while !sender.is_stopping() && wire.has_more().await? {
        let Packet { serial, payload } = wire.read(bytes_max).await?;
        let decode = move || Call::decode(&payload, is_first, bytes_max);
        let call = tokio::task::spawn_blocking(decode).await?.ok_or_else(|| {
            let what = "not a call of Flume's protocol, or an event has more headers than";
            io::Error::new(ErrorKind::InvalidData, format!("{what} {HEADERS_MAX}"))
        })?;
        is_first = false;
        let mut reply = call.greeting;
        if let Some(batch) = call.batch {
            rpc::put_status(&mut reply, sender.send_within(WAIT_FOR_ROOM, batch).await.is_ok());
        }
        wire.write(serial, &reply).await?;
    }
    Ok(())
}
