//! `avro`: takes batches from other agents, or from Flume and its clients, over Flume's RPC.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Outlet, Sender, SourceOptions};
use crate::options::{KeySet, Options, Problem, Section, Size};
use crate::part::{Context, Runner};
use crate::protocol::avro::rpc::{self, Call};
use crate::protocol::avro::{Compression, FrameHead, HEADERS_MAX, Wire};
use crate::protocol::net::{self, Account, Address, Listen, Metered, Stream, Terms};

/// Far less than a sender's timeout, after which it would repeat a batch that is still waiting.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(3);
/// Replies are a few bytes.
const REPLY_LEVEL: u32 = 0;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AvroSource {
    #[serde(skip)]
    listen: Listen,
    /// Must be the same at both ends.
    compression: Compression,
    /// The largest request, once unpacked. A larger one ends its connection.
    max_request: Size,
}

/// One client's connection.
struct Conversation {
    wire: Wire<Stream>,
    account: Account,
    sender: Sender,
    bytes_max: usize,
    /// The first call and its reply begin with a handshake.
    is_first: bool,
}

impl Default for AvroSource {
    fn default() -> Self {
        let (listen, compression) = Default::default();
        Self { listen, compression, max_request: Size(16 << 20) }
    }
}

impl Options for AvroSource {
    type Resolved = Self;

    const ALSO: &'static [KeySet] = Listen::KEYS;

    fn resolve(self, section: &Section<'_>) -> Result<Self, Problem> {
        if !(4 << 10..=1 << 30).contains(&self.max_request.0) {
            return Err(section.problem("max_request", "`max_request` runs from 4KiB to 1GiB"));
        }
        let terms = Terms {
            message_bytes_max: self.max_request.0 as usize,
            idle_timeout: net::IDLE_TIMEOUT,
            client_retries: true,
            // A reply needs the number of a call.
            busy_answer: b"",
        };
        Ok(Self { listen: Listen::parse(section, terms)?, ..self })
    }
}

impl SourceOptions for AvroSource {
    fn describe(&self) -> String {
        let addresses: Vec<_> = self.listen.addresses.iter().map(Address::to_string).collect();
        format!("Avro RPC on {}", addresses.join(", "))
    }

    fn open(&self, context: Context, outlet: Arc<Outlet>) -> anyhow::Result<Runner> {
        let (compression, bytes_max) = (self.compression, self.max_request.0 as usize);
        let listener = self.listen.bind(&context)?;
        let sender = Sender::new(outlet, &context);
        let shared = sender.clone();
        let serve = listener.serve(move |connection| {
            let wire = Wire::new(connection.stream, compression, REPLY_LEVEL);
            let (account, sender) = (connection.account, shared.clone());
            Conversation { wire, account, sender, bytes_max, is_first: true }.run()
        });
        Ok(sender.runner(&context, async {
            serve.await;
            Ok(())
        }))
    }
}

impl Conversation {
    async fn run(mut self) -> io::Result<()> {
        // After a stop, a busy sender's next batch could be written and never answered.
        while !self.sender.is_stopping() && self.wire.has_more().await? {
            let head = FrameHead::read(self.wire.input(), self.bytes_max).await?;
            let reply = self.answer(head).await;
            self.account.keep(0);
            match reply {
                Ok(reply) => self.wire.write(head.serial, &reply).await?,
                Err(error) => return self.refuse(head, error).await,
            }
            self.is_first = false;
        }
        Ok(())
    }

    async fn answer(&mut self, head: FrameHead) -> io::Result<Vec<u8>> {
        let (is_first, bytes_max) = (self.is_first, self.bytes_max);
        let mut input = Metered::new(self.wire.input(), self.account.clone());
        let payload = head.read_payload(&mut input, bytes_max).await?;
        let received_at = Instant::now();
        let turn = self.account.turn(rpc::events_at_most(&payload)).await;
        let decode = move || Call::decode(&payload, is_first, bytes_max);
        let call = tokio::task::spawn_blocking(decode).await?.ok_or_else(|| {
            invalid(format!(
                "not a call of Flume's protocol, or an event has more headers than {HEADERS_MAX}"
            ))
        })?;
        let Call { greeting: mut reply, batch: Some(batch) } = call else {
            return Ok(call.greeting);
        };
        let events_max = net::events_max(bytes_max);
        if batch.events as usize > events_max {
            return Err(invalid(format!(
                "a call has over {events_max} events; send fewer at once"
            )));
        }
        let patience = WAIT_FOR_ROOM.saturating_sub(received_at.elapsed());
        let written = self.sender.write_within(patience, batch).await;
        drop(turn);
        self.account.keep(0);
        rpc::put_status(&mut reply, written.is_ok());
        if let Ok(receipt) = written {
            receipt.synced().await;
        }
        Ok(reply)
    }

    /// Tells the client why its connection ends, if it is we who end it.
    async fn refuse(mut self, head: FrameHead, error: io::Error) -> io::Result<()> {
        if net::is_crowded_out(&error) {
            self.sender.note_held_up();
        }
        if error.kind() == io::ErrorKind::InvalidData || net::is_crowded_out(&error) {
            let reply = rpc::error_reply(&error.to_string(), self.is_first, self.bytes_max);
            let frame = self.wire.frame(head.serial, &reply)?;
            net::close_after(&mut self.wire.into_stream(), &frame).await;
        }
        Err(error)
    }
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}
