//! Serves one connection of HTTP/2.
//!
//! Each stream has its own account in the listener's memory, as a connection of HTTP/1 has. A stream
//! that waits for memory is not read, so flow control stops its client and the other streams go on.

use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::body::Body;
use axum::response::Response;
use futures::TryStreamExt;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http2::Builder;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::io::{ReaderStream, StreamReader};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::body::io_cause;
use crate::protocol::net::{Account, Metered};

/// The first bytes that a client of HTTP/2 sends. No method of HTTP/1 starts so.
pub const PREFACE_START: &[u8; 3] = b"PRI";
/// The most requests at once on one connection. A client queues the others.
const STREAMS_MAX: u32 = 8;
/// The most bytes that a client may send on a stream that is not being read.
const STREAM_WINDOW_BYTES: u32 = 64 << 10;
const READ_BYTES: usize = 16 << 10;

/// A reader that is not idle while requests are being answered. HTTP/2 reads all the time, so the
/// timeout would otherwise cut off a client that only waits for the sync.
struct BusyAwareReader<R> {
    reader: R,
    /// Each request that is being answered holds a clone of this.
    requests: Arc<()>,
}

/// Answers requests until the client leaves or is idle. At a stop the client is told to send no
/// more, and its open requests are still answered.
pub async fn serve<F: Future<Output = Response> + Send + 'static>(
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
    connection_account: Account,
    stop: &CancellationToken,
    answer: impl Fn(Request<Body>, Account) -> F,
) -> io::Result<()> {
    let reader = BusyAwareReader { reader, requests: Arc::default() };
    let requests = Arc::downgrade(&reader.requests);
    let service = hyper::service::service_fn(|request: Request<Incoming>| {
        let account = connection_account.open_another();
        let response = answer(request.map(|body| metered(body, account.clone())), account);
        let busy = requests.upgrade();
        let respond = async move {
            let _busy = busy;
            Ok::<_, Infallible>(response.await)
        };
        respond.in_current_span()
    });
    let mut connection = pin!(
        Builder::new(TokioExecutor::new())
            .max_concurrent_streams(STREAMS_MAX)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            // With less, the streams that wait for memory could block the one that has it.
            .initial_connection_window_size(2 * STREAMS_MAX * STREAM_WINDOW_BYTES)
            .serve_connection(TokioIo::new(tokio::io::join(reader, writer)), service)
    );
    let served = match stop.run_until_cancelled(connection.as_mut()).await {
        Some(served) => served,
        None => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    match served {
        Err(error) if io_cause(&error).is_none() => Err(io::Error::other(error)),
        _ => Ok(()),
    }
}

/// Returns a body that is read only as far as the account has room for it.
fn metered(body: Incoming, account: Account) -> Body {
    let reader = StreamReader::new(Body::new(body).into_data_stream().map_err(io::Error::other));
    Body::from_stream(ReaderStream::with_capacity(Metered::new(reader, account), READ_BYTES))
}

impl<R: AsyncRead + Unpin> AsyncRead for BusyAwareReader<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let outcome = ready!(Pin::new(&mut self.reader).poll_read(context, buffer));
        let is_busy = Arc::strong_count(&self.requests) > 1;
        if is_busy && outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::TimedOut) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(outcome)
    }
}
