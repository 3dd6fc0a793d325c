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

/// A reader that decides what the socket's idle timeout means. HTTP/2 reads all the time, so a plain
/// timeout would cut off a client that only waits for the sync, or whose answer is not yet written.
///
/// A timeout is ignored while a request is being answered. The first one after that starts an
/// orderly close, and only the second one is an error.
struct BusyAwareReader<R> {
    reader: R,
    /// Each request that is being answered holds a clone of this.
    requests: Arc<()>,
    has_timed_out: bool,
    /// Cancelling this starts the orderly close.
    closing: CancellationToken,
}

/// Answers requests until the client leaves. If the client is idle or the source stops, the client
/// is told to send no more, and its open requests are still answered.
pub async fn serve<F: Future<Output = Response> + Send + 'static>(
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
    connection_account: Account,
    stop: &CancellationToken,
    answer: impl Fn(Request<Body>, Account) -> F,
) -> io::Result<()> {
    let closing = stop.child_token();
    let reader = BusyAwareReader {
        reader,
        requests: Arc::default(),
        has_timed_out: false,
        closing: closing.clone(),
    };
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
            // The connection's window is larger than all streams' windows together. Otherwise the
            // unread bytes of streams that wait for memory could block a stream that has memory.
            .initial_connection_window_size(2 * STREAMS_MAX * STREAM_WINDOW_BYTES)
            .serve_connection(TokioIo::new(tokio::io::join(reader, writer)), service)
    );
    let served = match closing.run_until_cancelled(connection.as_mut()).await {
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
        let is_busy = Arc::strong_count(&self.requests) > 1;
        if is_busy {
            self.has_timed_out = false;
        }
        match ready!(Pin::new(&mut self.reader).poll_read(context, buffer)) {
            Err(error) if error.kind() == ErrorKind::TimedOut && !self.has_timed_out => {
                if !is_busy {
                    self.has_timed_out = true;
                    self.closing.cancel();
                }
                // Polling the socket again starts its next timeout.
                context.waker().wake_by_ref();
                Poll::Pending
            }
            outcome => Poll::Ready(outcome),
        }
    }
}
