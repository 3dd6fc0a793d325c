//! `avro`: sends to Flume over its RPC, and to another agent over the
//! [hop](crate::protocol::hop).

mod link;

use std::num::NonZeroUsize;
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::transport::{
    Link, LinkSettings, LogEntries, Settled, SpeaksHop, StreamOptions, Transport, within,
};
use crate::event::Event;
use crate::options::{Interval, Options, Problem, Section};
use crate::part::Context;
use crate::protocol::avro::rpc::{self, Peer};
use crate::protocol::avro::{Compression, Wire};
use crate::protocol::net::{Address, ClientTls, Connector, Stream};
use link::{NO_HANDSHAKE, REPLY_BYTES_MAX, Socket, SocketLink};

/// The most events that Flume's memory channel takes at once by default.
const FLUME_BATCH_EVENTS: usize = 100;
const CALL_BYTES_WANTED: usize = 2 << 20;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AvroSink {
    /// The host and port of the other agent's avro source.
    address: Address,
    /// The most events in one request. The default is 100 for an Avro peer such as Flume, and no
    /// limit over the hop.
    batch_size: Option<NonZeroUsize>,
    /// The compression, which must be the same at both ends.
    #[serde(default)]
    compression: Compression,
    /// The level of deflate, from 0, which only stores, to 9.
    #[serde(default = "default_level")]
    compression_level: u32,
    /// How long connecting, or one request, may take. Zero is no limit.
    #[serde(default = "default_timeout")]
    timeout: Interval,
    /// How often to connect anew, so that a load balancer can spread the senders.
    reconnect_interval: Option<Interval>,
    /// With this table, the sink speaks TLS.
    tls: Option<ClientTls>,
}

fn default_level() -> u32 {
    1
}

fn default_timeout() -> Interval {
    Interval::seconds(20)
}

/// Sends Flume's calls to a peer that does not offer the hop.
struct Client {
    options: AvroSink,
    context: Context,
    connector: Connector,
    session: Option<Session>,
}

struct Session {
    wire: Wire<Stream>,
    serial: u32,
    began: Instant,
    peer: Peer,
    call: Vec<u8>,
}

impl Options for AvroSink {
    type Resolved = Self;

    fn resolve(mut self, section: &Section<'_>) -> Result<Self, Problem> {
        if self.compression_level > 9 {
            return Err(section.problem("compression_level", "the level runs from 0 to 9"));
        }
        self.tls = section.nested(self.tls)?;
        Ok(self)
    }
}

impl StreamOptions for AvroSink {
    fn describe(&self) -> String {
        format!("Avro RPC to {}", self.address)
    }

    fn transport(&self, context: &Context) -> Result<Box<dyn Transport>> {
        let connector = Connector::new(self.address.clone(), self.tls.as_ref())?;
        let options = self.clone();
        let context = context.clone();
        Ok(Box::new(Client { options, context, connector, session: None }))
    }

    fn link(&self, context: &Context) -> Result<Option<Box<dyn Link>>> {
        let settings = LinkSettings {
            peer: self.address.to_string(),
            timeout: self.timeout.0,
            reconnect_interval: self.reconnect_interval.map(|it| it.0).unwrap_or_default(),
            batch_size: self.batch_size.map_or(usize::MAX, NonZeroUsize::get),
        };
        let connector = Connector::new(self.address.clone(), self.tls.as_ref())?;
        let socket =
            Socket { connector, compression: self.compression, level: self.compression_level };
        Ok(Some(Box::new(SocketLink {
            settings,
            socket,
            runtime: context.runtime.clone(),
            open: None,
        })))
    }
}

impl Client {
    fn connect(&self) -> Result<Session> {
        let AvroSink { address, compression, compression_level, timeout, .. } = &self.options;
        let connect = async {
            let wire = Wire::new(self.connector.connect().await?, *compression, *compression_level);
            let began = Instant::now();
            let mut session =
                Session { wire, serial: 0, began, peer: Peer::Avro, call: Vec::new() };
            rpc::put_hello(&mut session.call);
            let greeting = session.exchange().await.context(NO_HANDSHAKE)?;
            session.peer = rpc::take_greeting(&greeting)?;
            Ok(session)
        };
        within(&self.context, *timeout, connect)
            .with_context(|| format!("cannot connect to {address}"))
    }

    /// Returns the last session, unless it is due for renewal or the peer has closed it while it
    /// was idle.
    fn usable_session(&mut self) -> Option<Session> {
        let mut session = self.session.take()?;
        let renewal = self.options.reconnect_interval.filter(|interval| !interval.0.is_zero());
        let is_due = renewal.is_some_and(|interval| session.began.elapsed() >= interval.0);
        let _runtime = self.context.runtime.enter();
        let has_spoken = futures::FutureExt::now_or_never(session.wire.has_more()).is_some();
        (!is_due && !has_spoken).then_some(session)
    }
}

impl Transport for Client {
    fn probe(&mut self) -> Result<()> {
        self.connect().map(drop)
    }

    fn deliver(&mut self, events: &[Event<'_>], _: LogEntries<'_>) -> Result<Settled> {
        let mut session = self.usable_session().map_or_else(|| self.connect(), Ok)?;
        ensure!(session.peer == Peer::Avro, SpeaksHop);
        let AvroSink { address, batch_size, timeout, .. } = &self.options;
        let settled = within(&self.context, *timeout, session.send(events, *batch_size))
            .with_context(|| format!("cannot send to {address}"))?;
        self.session = Some(session);
        Ok(settled)
    }
}

impl Session {
    async fn send(
        &mut self,
        events: &[Event<'_>],
        batch_size: Option<NonZeroUsize>,
    ) -> Result<Settled> {
        let events = events.iter().take(batch_size.map_or(FLUME_BATCH_EVENTS, NonZeroUsize::get));
        self.call.clear();
        let count = rpc::put_call(&mut self.call, events, CALL_BYTES_WANTED);
        let is_taken = rpc::take_status(&self.exchange().await?)?;
        ensure!(
            is_taken,
            "it answered FAILED: its channel is full, or `batch_size` is over its transactionCapacity"
        );
        Ok(Settled::acknowledged(count, self.call.len()))
    }

    async fn exchange(&mut self) -> Result<Vec<u8>> {
        self.serial = self.serial.wrapping_add(1);
        self.wire.write(self.serial, &self.call).await?;
        ensure!(self.wire.has_more().await?, "it closed the connection");
        let reply = self.wire.read(REPLY_BYTES_MAX).await?;
        ensure!(reply.serial == self.serial, "it answered another request");
        Ok(reply.payload)
    }
}
