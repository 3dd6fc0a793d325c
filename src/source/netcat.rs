//! `netcat`: lines over TCP, each answered once it is durable, or in UDP datagrams.

use std::io;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::AsyncWriteExt;

use super::sample::{self, Sample};
use super::socket::{Client, ClientHeaders, MessageReader, Protocol, Server};
use super::{Outlet, SourceOptions};
use crate::event::{BatchBuilder, Event};
use crate::options::{Interval, OneOrMany, Options, Problem, Section, Size};
use crate::part::{Context, Runner};
use crate::protocol::net::{self, Address, Listen, ServerTls, Stream};
use crate::source::text::{Encoding, LineRules, LineSplitter, MAX_LINE, check_max_line};

const ACCEPTED: &[u8] = b"OK\n";
const TOO_LONG: &[u8] = b"FAILED: the line is longer than max_line\n";

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Netcat {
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
    /// Over TCP, answer each line with `OK` once it is durable.
    pub ack: bool,
    /// A longer line is refused.
    pub max_line: Size,
    /// Keep the CR of a CRLF.
    pub keep_cr: bool,
    /// The lines' encoding, such as "gbk". Without one, bytes pass through.
    pub encoding: Encoding,
    /// Headers that say who sent the event.
    pub client_headers: ClientHeaders,
}

impl Default for Netcat {
    fn default() -> Self {
        Self {
            listen: OneOrMany::default(),
            protocol: Protocol::Tcp,
            tls: None,
            max_connections: net::MAX_CONNECTIONS,
            idle_timeout: net::IDLE_TIMEOUT,
            ack: true,
            max_line: MAX_LINE,
            keep_cr: false,
            encoding: Encoding::default(),
            client_headers: ClientHeaders::default(),
        }
    }
}

impl Options for Netcat {
    type Resolved = Self;

    fn resolve(mut self, section: &Section<'_>) -> Result<Self, Problem> {
        self.protocol.check(&self.listen.0, self.tls.is_some(), section)?;
        check_max_line(self.max_line, section)?;
        self.tls = section.nested(self.tls)?;
        Ok(self)
    }
}

impl SourceOptions for Netcat {
    fn describe(&self) -> String {
        format!("lines over {}", self.protocol.describe(&self.listen.0))
    }

    fn decoding(&self) -> Option<super::Decoding> {
        Some(super::Decoding(self.encoding, Default::default()))
    }

    fn read_sample(&self, text: &[u8], _: &Path) -> anyhow::Result<Sample> {
        Ok(sample::lines(self.line_rules(), text, &self.client_headers.of_example()))
    }

    fn open(&self, context: Context, outlet: Arc<Outlet>) -> anyhow::Result<Runner> {
        let &Self { protocol, max_connections, idle_timeout, .. } = self;
        let (addresses, tls) = (&self.listen.0, self.tls.as_ref());
        let listen = Listen { addresses, tls, max_connections, idle_timeout };
        let server = Server { listen, protocol, client_headers: &self.client_headers };
        server.open(self.clone(), &context, outlet)
    }
}

impl Netcat {
    fn line_rules(&self) -> LineRules {
        let &Self { max_line, keep_cr, encoding, .. } = self;
        LineRules { max_line: max_line.0 as usize, keep_cr, encoding, ..LineRules::default() }
    }
}

impl MessageReader for Netcat {
    async fn converse(&self, mut stream: Stream, client: &Client) -> io::Result<()> {
        let (mut splitter, mut answered, mut acks) =
            (LineSplitter::new(self.line_rules()), 0, self.ack);
        loop {
            let is_end = match splitter.receive(&mut stream).await {
                Err(_) if splitter.read_offset() > splitter.position().offset => {
                    client.refuse_unfinished_line();
                    return Ok(());
                }
                received => received? == 0,
            };
            let lines = splitter.take(is_end);
            // A line is refused as soon as it is too long, since its end may never come.
            let last = splitter.position().lines + u64::from(splitter.passed().is_some());
            let mut answers = Vec::new();
            for line in std::mem::replace(&mut answered, last) + 1..=last {
                let is_refused = line > splitter.position().lines
                    || lines.refused.binary_search_by_key(&line, |refused| refused.0).is_ok();
                if is_refused {
                    client.refuse_long_line();
                }
                answers.extend_from_slice(if is_refused { TOO_LONG } else { ACCEPTED });
            }
            if lines.batch.events > 0 {
                let Some(receipt) = client.write(lines.batch).await else { return Ok(()) };
                if acks {
                    receipt.synced().await;
                }
            }
            // A client that has hung up may still have lines on the way.
            acks = acks && stream.write_all(&answers).await.is_ok() && stream.flush().await.is_ok();
            if is_end {
                return stream.shutdown().await.or(Ok(()));
            }
        }
    }

    fn read_datagram(&self, datagram: &[u8], client: &Client, events: &mut BatchBuilder) {
        let lines = LineSplitter::split_whole(self.line_rules(), datagram);
        lines.refused.iter().for_each(|_| client.refuse_long_line());
        for event in lines.batch.iter() {
            events.push(Event { own: client.headers.view(), ..event });
        }
    }
}
