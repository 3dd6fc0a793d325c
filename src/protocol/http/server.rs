//! Serves HTTP on a listener, with a token, a limit on bodies, and gzip.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Version, header};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use schemars::JsonSchema;
use serde::Deserialize;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio_util::sync::CancellationToken;

use super::body::{header_text, io_cause, receive};
use super::refusal::Refusal;
use super::{grpc, http2};
use crate::options::{KeySet, OneOrMany, Options, Problem, Secret, Section, Size};
use crate::part::Context;
use crate::protocol::net::{
    self, Account, ClientErrors, Connection, Listen, Metered, ProtocolLimits,
};

/// The response that a client reads when there is no room for its connection.
pub const BUSY_ANSWER: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\n\
    Connection: close\r\nContent-Type: text/plain\r\nContent-Length: 28\r\n\r\n\
    too many clients; try again\n";
const HEAD_BYTES_MAX: usize = 64 << 10;
/// The size of one read. It is small because hyper's buffer grows to twice the longest read, or to
/// the longest head, and keeps that size while the connection is idle.
const READ_BYTES: usize = 15 << 10;
const LARGEST_MAX_REQUEST: u64 = 256 << 20;

/// What a source does with the requests that the server receives.
pub trait Handler: Send + Sync + 'static {
    /// The methods that the handler takes, as the `Allow` header lists them.
    const METHODS: &'static str;

    /// Whether the server also speaks HTTP/2, and takes the message out of a gRPC call for the
    /// handler.
    const SERVES_GRPC: bool = false;
    /// The status for a body that is too slow in coming.
    const TOO_SLOW: StatusCode = StatusCode::REQUEST_TIMEOUT;

    /// Refuses a request by its head alone, before the body is read.
    fn check(&self, head: &Parts) -> Result<(), Refusal>;

    fn handle(
        &self,
        request: Request<'_>,
    ) -> impl Future<Output = Result<Response, Refusal>> + Send;

    /// Is called when a client has been told to send its request again.
    fn note_unavailable(&self);

    /// Puts a refusal in the form that the client expects.
    fn refusal_response(_head: &Parts, refusal: Refusal) -> Response {
        (refusal.status, refusal.cause + "\n").into_response()
    }
}

/// An authorized request whose body has been received whole.
pub struct Request<'a> {
    pub head: &'a Parts,
    /// The body, already unpacked if it was gzipped.
    pub body: Vec<u8>,
    pub peer: SocketAddr,
    /// The account that the body counts against, until the handler releases it or returns.
    pub account: &'a Account,
    pub client_errors: &'a ClientErrors,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ServerOptions {
    #[serde(skip)]
    pub listen: Listen,
    /// With a token, each request must send it as `Authorization: Bearer`. Of a list, any will do.
    token: Option<OneOrMany<Secret>>,
    /// A larger body, as sent or unpacked, is refused.
    max_request: Size,
}

struct Server<H> {
    options: ServerOptions,
    handler: H,
    client_errors: ClientErrors,
    stop: CancellationToken,
}

impl Default for ServerOptions {
    fn default() -> Self {
        Self { listen: Listen::default(), token: None, max_request: Size(16 << 20) }
    }
}

impl Options for ServerOptions {
    type Resolved = Self;

    fn resolve(self, section: &Section<'_>) -> Result<Self, Problem> {
        if let Some(OneOrMany(tokens)) = &self.token
            && (tokens.is_empty() || tokens.iter().any(|token| token.expose().trim().is_empty()))
        {
            return Err(section.problem("token", "`token` is empty, or lists an empty token"));
        }
        let mut tokens = self.token.iter().flat_map(|tokens| &tokens.0);
        if tokens.any(|token| token.expose().trim().contains('\n')) {
            let message = "a token has several lines; write a list, with one token in each item";
            return Err(section.problem("token", message));
        }
        if !(1..=LARGEST_MAX_REQUEST).contains(&self.max_request.0) {
            let message = "`max_request` must be from 1 byte to 256MiB";
            return Err(section.problem("max_request", message));
        }
        let limits = ProtocolLimits {
            message_bytes_max: self.body_bytes_max(),
            idle_timeout: Duration::from_secs(60),
            client_retries: true,
            busy_answer: BUSY_ANSWER,
        };
        Ok(Self { listen: Listen::parse(section, limits)?, ..self })
    }
}

impl ServerOptions {
    /// The keys of a server, for a source's [`Options::ALSO`].
    pub const KEYS: &[KeySet] = &[KeySet::of::<Self>(), Listen::KEY_SET];

    pub fn body_bytes_max(&self) -> usize {
        self.max_request.0 as usize
    }

    /// Binds the ports at once, and returns a future that serves them until the source stops.
    pub fn serve<H: Handler>(
        &self,
        context: &Context,
        handler: H,
    ) -> anyhow::Result<impl Future<Output = ()> + use<H>> {
        let mut listen = self.listen.clone();
        if H::SERVES_GRPC {
            listen.alpn = &["h2", "http/1.1"];
        }
        let listener = listen.bind(context)?;
        let server = Arc::new(Server {
            options: self.clone(),
            handler,
            client_errors: listener.client_errors.clone(),
            stop: context.stop.clone(),
        });
        Ok(listener.serve(move |connection| server.clone().serve_connection(connection)))
    }
}

impl<H: Handler> Server<H> {
    async fn serve_connection(self: Arc<Self>, connection: Connection) -> io::Result<()> {
        let Connection { mut stream, account, peer, .. } = connection;
        if !H::SERVES_GRPC {
            return self.serve_http1(stream, peer, account).await;
        }
        let mut start = [0; http2::PREFACE_START.len()];
        stream.read_exact(&mut start).await?;
        let (reader, writer) = tokio::io::split(stream);
        let reader = io::Cursor::new(start).chain(reader);
        if start != *http2::PREFACE_START {
            return self.serve_http1(tokio::io::join(reader, writer), peer, account).await;
        }
        let stop = self.stop.clone();
        let answer = move |request, account| {
            let server = self.clone();
            async move { server.answer(request, peer, &account).await }
        };
        http2::serve(reader, writer, account, &stop, answer).await
    }

    async fn serve_http1(
        &self,
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
        peer: SocketAddr,
        account: Account,
    ) -> io::Result<()> {
        let metered = Metered::new(&mut stream, account.clone()).with_reads_of(READ_BYTES);
        let service = hyper::service::service_fn(|request: hyper::Request<Incoming>| async {
            Ok::<_, Infallible>(self.answer(request.map(Body::new), peer, &account).await)
        });
        let mut builder = connection_builder();
        let served =
            builder.half_close(true).serve_connection(TokioIo::new(metered), service).await;
        account.keep(0);
        let (last_answer, outcome) = match served {
            // Hyper has already answered a request that it could not parse.
            Err(error) if error.is_parse() => (&[][..], Err(io::Error::other(error))),
            Err(error) => match io_cause(&error).filter(|cause| net::is_crowded_out(cause)) {
                Some(cause) => (BUSY_ANSWER, Err(io::Error::other(cause.to_string()))),
                None => (&[][..], Ok(())),
            },
            Ok(()) => (&[][..], Ok(())),
        };
        net::close_after(&mut stream, last_answer).await;
        outcome
    }

    async fn answer(
        &self,
        request: hyper::Request<Body>,
        peer: SocketAddr,
        account: &Account,
    ) -> Response {
        let (head, body) = request.into_parts();
        let bytes_max = self.options.body_bytes_max();
        let received = match self.check(&head) {
            Ok(()) if grpc::is_call(&head) => grpc::receive(&head, body, bytes_max, account).await,
            Ok(()) => receive(&head.headers, body, bytes_max, account).await,
            Err(refusal) => Err(refusal),
        };
        let is_body_unread = received.is_err();
        let client_errors = &self.client_errors;
        let outcome = match received {
            Ok(body) => {
                self.handler
                    .handle(Request { head: &head, body, peer, account, client_errors })
                    .await
            }
            Err(refusal) => Err(refusal),
        };
        account.keep(0);
        let mut response = outcome.unwrap_or_else(|refusal| self.refuse(&head, refusal, peer));
        // After a stop, a busy client's next request could be written and never answered. After a
        // long head, hyper would keep its large buffer.
        let must_close =
            is_body_unread || self.stop.is_cancelled() || head_bytes(&head) > READ_BYTES;
        if must_close && head.version != Version::HTTP_2 {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    fn check(&self, head: &Parts) -> Result<(), Refusal> {
        if !self.is_authorized(&head.headers) {
            let cause = "the bearer token is missing or wrong";
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, cause));
        }
        if !H::METHODS.split(", ").any(|method| head.method == method) {
            return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "send events with POST"));
        }
        self.handler.check(head)
    }

    fn is_authorized(&self, headers: &HeaderMap) -> bool {
        let Some(OneOrMany(tokens)) = &self.options.token else { return true };
        let (scheme, given) =
            header_text(headers, header::AUTHORIZATION).split_once(' ').unwrap_or_default();
        let given = given.trim().as_bytes();
        let is_given = |token: &Secret| given.ct_eq(token.expose().trim().as_bytes()).into();
        scheme.eq_ignore_ascii_case("bearer") && tokens.iter().any(is_given)
    }

    fn refuse(&self, head: &Parts, mut refusal: Refusal, peer: SocketAddr) -> Response {
        if refusal.status == StatusCode::REQUEST_TIMEOUT {
            refusal.status = H::TOO_SLOW;
        }
        let Refusal { status, cause } = &refusal;
        self.client_errors.note(peer, format!("answered {}: {cause}", status.as_u16()));
        let hint = match *status {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::METHOD_NOT_ALLOWED => Some([(header::ALLOW, H::METHODS)]),
            StatusCode::SERVICE_UNAVAILABLE => {
                self.handler.note_unavailable();
                Some([(header::RETRY_AFTER, "1")])
            }
            _ => None,
        };
        let response = if grpc::is_call(head) {
            grpc::refusal_response(&refusal)
        } else {
            H::refusal_response(head, refusal)
        };
        (hint, response).into_response()
    }
}

/// Returns hyper's settings with the limit on a request's head that all of the agent's ports share.
pub fn connection_builder() -> http1::Builder {
    let mut builder = http1::Builder::new();
    builder.max_buf_size(HEAD_BYTES_MAX);
    builder
}

fn head_bytes(head: &Parts) -> usize {
    let fields = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len());
    head.uri.path_and_query().map_or(0, |target| target.as_str().len()) + fields.sum::<usize>()
}
