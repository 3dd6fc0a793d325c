//! A TCP listener. No client can hold up another, or the agent's stop.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::address::Address;
use super::client_errors::ClientErrors;
use super::idle::IdleLimited;
use super::server_tls::ServerTls;
use super::stream::Stream;
use crate::options::Interval;
use crate::part::Context;

pub const MAX_CONNECTIONS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
pub const IDLE_TIMEOUT: Interval = Interval::seconds(3600);
const HANDSHAKE_WITHIN: Duration = Duration::from_secs(10);
/// How long a stop waits for the open connections.
const STOP_WITHIN: Duration = Duration::from_secs(2);

/// The keys that every listening source has.
pub struct Listen<'a> {
    pub addresses: &'a [Address],
    pub tls: Option<&'a ServerTls>,
    /// Over all the addresses.
    pub max_connections: NonZeroUsize,
    pub idle_timeout: Interval,
}

pub struct Listener {
    sockets: Vec<TcpListener>,
    tls: Option<TlsAcceptor>,
    max_connections: usize,
    idle_timeout: Duration,
    stop: CancellationToken,
    pub client_errors: ClientErrors,
}

pub struct Connection {
    /// Fails with `TimedOut` when idle too long. During a stop that is a fraction of a second.
    pub stream: Stream,
    pub peer: SocketAddr,
    pub local: SocketAddr,
}

impl Listen<'_> {
    /// Under `--once` nothing is bound, and `serve` returns at once.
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
        let sockets = self.addresses.iter().filter(|_| !context.once).map(|address| {
            bind(address).with_context(|| format!("cannot listen on {address}; change `listen`"))
        });
        Ok(Listener {
            sockets: sockets.collect::<Result<_>>()?,
            tls: self.tls.map(ServerTls::acceptor).transpose()?,
            max_connections: self.max_connections.get(),
            idle_timeout: self.idle_timeout.0,
            stop: context.stop.clone(),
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
        let (handler, mut tasks) = (Arc::new(handler), JoinSet::new());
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
                Ok((_, peer)) if tasks.len() >= self.max_connections => {
                    let open = tasks.len();
                    let cause =
                        format!("refused, as {open} are connected; raise `max_connections`");
                    self.client_errors.note(peer, cause);
                }
                Ok((socket, peer)) => {
                    let opening =
                        open(socket, peer, self.tls.clone(), self.idle_timeout, self.stop.clone());
                    let (handler, client_errors) = (handler.clone(), self.client_errors.clone());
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
        let _ = timeout(STOP_WITHIN, async { while tasks.join_next().await.is_some() {} }).await;
        tasks.shutdown().await;
    }
}

async fn open(
    socket: TcpStream,
    peer: SocketAddr,
    tls: Option<TlsAcceptor>,
    idle_timeout: Duration,
    stop: CancellationToken,
) -> io::Result<Connection> {
    socket.set_nodelay(true)?;
    let local = socket.local_addr()?;
    let socket = IdleLimited::new(socket, idle_timeout, stop);
    let stream: Stream = match tls {
        None => Box::new(socket),
        Some(tls) => Box::new(timeout(HANDSHAKE_WITHIN, tls.accept(socket)).await??),
    };
    Ok(Connection { stream, peer, local })
}

/// The ordinary ways for a connection to end, a health check's among them.
fn is_ordinary_end(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, TimedOut, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionReset | TimedOut | UnexpectedEof)
}
