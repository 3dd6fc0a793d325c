//! The `avro` source takes batches from Flume and its clients over Flume's RPC, and from other
//! agents over the [hop](crate::protocol::hop).
//!
//! Every connection starts in `client.rs`, and moves to `hop.rs` if it says hello. Either way,
//! events are acknowledged only once they are durable in every channel.

mod admit;
mod client;
mod hop;
mod known_senders;
mod restore;
mod sender;
mod session;

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Outlet, Sender, SourceOptions};
use crate::options::{KeySet, Options, Problem, Section, Size};
use crate::part::{Context, Runner};
use crate::protocol::avro::{Compression, Wire};
use crate::protocol::net::{self, Address, Connection, Listen, ProtocolLimits};
use hop::Client;
pub use known_senders::KnownSenders;
#[cfg(test)]
pub use known_senders::{Refusal, SENDERS_MAX};
#[cfg(test)]
pub use sender::NOTE;
#[cfg(test)]
pub use session::{Progress, Session};

const UPKEEP_EVERY: Duration = Duration::from_millis(500);
/// The compression level of replies, which are only a few bytes long.
const REPLY_LEVEL: u32 = 0;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AvroSource {
    #[serde(skip)]
    listen: Listen,
    /// The compression, which must be the same at both ends.
    compression: Compression,
    /// The largest request, once unpacked. A larger one ends its connection.
    max_request: Size,
}

impl Default for AvroSource {
    fn default() -> Self {
        Self {
            listen: Listen::default(),
            compression: Compression::None,
            max_request: Size(16 << 20),
        }
    }
}

impl Options for AvroSource {
    type Resolved = Self;

    const ALSO: &'static [KeySet] = Listen::KEYS;

    fn resolve(self, section: &Section<'_>) -> Result<Self, Problem> {
        if !(4 << 10..=1 << 30).contains(&self.max_request.0) {
            return Err(section.problem("max_request", "`max_request` runs from 4KiB to 1GiB"));
        }
        let limits = ProtocolLimits {
            message_bytes_max: self.max_request.0 as usize,
            idle_timeout: net::IDLE_TIMEOUT,
            client_retries: true,
            // There is no busy answer, since a reply needs the serial of a call.
            busy_answer: b"",
        };
        Ok(Self { listen: Listen::parse(section, limits)?, ..self })
    }
}

impl SourceOptions for AvroSource {
    fn describe(&self) -> String {
        let addresses: Vec<_> = self.listen.addresses.iter().map(Address::to_string).collect();
        format!("Avro RPC on {}", addresses.join(", "))
    }

    fn open(&self, context: Context, outlet: Arc<Outlet>) -> anyhow::Result<Runner> {
        let compression = self.compression;
        let bytes_max = self.max_request.0 as usize;
        let mut listener = self.listen.bind(&context)?;
        listener.stop_within += hop::WAIT_FOR_SINKS;
        let known_senders = KnownSenders::open(outlet.clone());
        let sender = Sender::new(outlet, &context);
        let shared = sender.clone();
        let shared_senders = known_senders.clone();
        let serve = listener.serve(move |Connection { stream, account, peer, owner, .. }| {
            let wire = Wire::new(stream, compression, REPLY_LEVEL);
            let sender = shared.clone();
            let known_senders = shared_senders.clone();
            client::serve(Client { wire, account, sender, known_senders, bytes_max, peer, owner })
        });
        let upkeep_sender = sender.clone();
        Ok(sender.runner(&context, async move {
            let mut serve = std::pin::pin!(serve);
            let mut is_serving = true;
            while is_serving {
                is_serving = tokio::time::timeout(UPKEEP_EVERY, &mut serve).await.is_err();
                let known_senders = known_senders.clone();
                // If the upkeep fails, `off_thread` ends the runner.
                let _ = upkeep_sender.off_thread(move || known_senders.upkeep()).await;
            }
            Ok(())
        }))
    }
}
