//! Listening sockets, with their limits on clients. No client can hold up another, or the agent's
//! stop.
//!
//! This file has the TCP listener, and `datagrams.rs` its UDP counterpart.

mod admission;
mod client_errors;
mod datagrams;
mod idle;
mod options;

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::part::Context;
use crate::protocol::net::Address;
use crate::protocol::net::Stream;
use crate::protocol::net::memory::{Account, Budget};
use crate::protocol::net::tls::owner_of;
pub use admission::{ConnectionKind, close_after, leaves_descriptors, turn_away};
pub use client_errors::ClientErrors;
pub use datagrams::Datagrams;
use idle::IdleLimited;
pub use options::{IDLE_TIMEOUT, Listen, ProtocolLimits, events_max};

const HANDSHAKE_WITHIN: Duration = Duration::from_secs(10);
/// How long a stop waits for the open connections, unless their protocol needs longer.
const STOP_WITHIN: Duration = Duration::from_secs(2);
/// Keepalive probes find a client that has vanished, and keep a firewall from forgetting a silent
/// one.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(120)).with_interval(Duration::from_secs(30));

pub struct Listener {
    sockets: Vec<TcpListener>,
    tls: Option<TlsAcceptor>,
    max_connections: usize,
    idle_timeout: Duration,
    busy_answer: &'static [u8],
    budget: Arc<Budget>,
    stop: CancellationToken,
    pub stop_within: Duration,
    pub client_errors: ClientErrors,
}

pub struct Connection {
    /// The stream fails with `TimedOut` when it is idle too long, which during a stop is a fraction
    /// of a second.
    pub stream: Stream,
    /// The connection's share of the listener's memory. Read through a [`Metered`](super::Metered)
    /// stream on this account, after any unpacking.
    pub account: Account,
    pub peer: SocketAddr,
    pub local: SocketAddr,
    /// A digest of the names in the client's certificate, or empty if the client showed none.
    pub owner: Vec<u8>,
}

impl Listen {
    /// Binds the ports. Under `--once` nothing is bound, and `serve` returns at once.
    pub fn bind(&self, context: &Context) -> Result<Listener> {
        let _entered = context.runtime.enter();
        let bind = |address: &Address| {
            let socket = address.take_or_bind("TCP", context, std::net::TcpListener::bind)?;
            // The default backlog is too short for a fleet that reconnects together.
            SockRef::from(&socket).listen(libc::SOMAXCONN)?;
            socket.set_nonblocking(true)?;
            let address = socket.local_addr()?;
            tracing::info!(%address, "{}: listening on {address} (TCP)", context.stats);
            TcpListener::from_std(socket)
        };
        let addresses = if context.once { &[][..] } else { &self.addresses };
        let sockets = addresses.iter().map(|address| {
            bind(address).with_context(|| format!("cannot listen on {address}; change `listen`"))
        });
        let limits = self.limits;
        Ok(Listener {
            sockets: sockets.collect::<Result<_>>()?,
            tls: self.tls.as_ref().map(|tls| tls.acceptor(self.alpn)).transpose()?,
            max_connections: self.max_connections,
            idle_timeout: limits.idle_timeout,
            // A client that expects TLS could not read a plain answer.
            busy_answer: if self.tls.is_some() { b"" } else { limits.busy_answer },
            budget: Budget::new(self.max_memory, limits.message_bytes_max, limits.client_retries),
            stop: context.stop.clone(),
            stop_within: STOP_WITHIN,
            client_errors: ClientErrors::new(context.stats.clone()),
        })
    }
}

impl Listener {
    /// Gives each connection a task, until the stop. A handler's error is counted and logged.
    pub async fn serve<H, F>(self, handler: H)
    where
        H: Fn(Connection) -> F + Send + Sync + 'static,
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let handler = Arc::new(handler);
        let mut tasks = JoinSet::new();
        let mut sockets = self.sockets;
        while !sockets.is_empty() {
            let accepts = sockets.iter().map(|socket| Box::pin(socket.accept()));
            let accept = self.stop.run_until_cancelled(futures::future::select_all(accepts));
            let Some(accepted) = accept.await.map(|(accepted, ..)| accepted) else { break };
            // The ports take turns, so that a busy one cannot starve the others.
            sockets.rotate_left(1);
            while tasks.try_join_next().is_some() {}
            match accepted {
                Err(error) => {
                    self.client_errors.note("cannot accept a connection", error);
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                Ok((socket, peer)) if tasks.len() >= self.max_connections => {
                    let open = tasks.len();
                    let cause =
                        format!("refused, as {open} are connected; raise `max_connections`");
                    self.client_errors.note(peer, cause);
                    turn_away(socket, self.busy_answer);
                }
                Ok((socket, peer)) if !leaves_descriptors(&socket, ConnectionKind::Ordinary) => {
                    let cause = "refused, as few file descriptors are left; \
                                 raise `LimitNOFILE` or `ulimit -n`";
                    self.client_errors.note(peer, cause);
                    turn_away(socket, self.busy_answer);
                }
                Ok((socket, peer)) => {
                    let tls = self.tls.clone();
                    let account = self.budget.account();
                    let opening =
                        open(socket, peer, account, tls, self.idle_timeout, self.stop.clone());
                    let handler = handler.clone();
                    let client_errors = self.client_errors.clone();
                    let task = async move {
                        match async { handler(opening.await?).await }.await {
                            Err(error) if !is_ordinary_end(&error) => {
                                client_errors.note(peer, error)
                            }
                            _ => {}
                        }
                    };
                    tasks.spawn(task.in_current_span());
                }
            }
        }
        drop(sockets);
        let _ =
            timeout(self.stop_within, async { while tasks.join_next().await.is_some() {} }).await;
        tasks.shutdown().await;
    }
}

async fn open(
    socket: TcpStream,
    peer: SocketAddr,
    account: Account,
    tls: Option<TlsAcceptor>,
    idle_timeout: Duration,
    stop: CancellationToken,
) -> io::Result<Connection> {
    socket.set_nodelay(true)?;
    SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE)?;
    let local = socket.local_addr()?;
    let socket = IdleLimited::new(socket, idle_timeout, stop);
    let (owner, stream): (_, Stream) = match tls {
        None => (Vec::new(), Box::new(socket)),
        Some(tls) => {
            let stream = timeout(HANDSHAKE_WITHIN, tls.accept(socket)).await??;
            (owner_of(stream.get_ref().1)?, Box::new(stream))
        }
    };
    Ok(Connection { stream, account, peer, local, owner })
}

/// Returns whether the error is an ordinary way for a connection to end, as a health check's does.
fn is_ordinary_end(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, TimedOut, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionReset | TimedOut | UnexpectedEof)
}
