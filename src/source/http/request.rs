//! Answers one request.

use std::io::Read;
use std::net::SocketAddr;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use hyper::body::Incoming;
use subtle::ConstantTimeEq;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::body::{self, Refused};
use super::options::{Format, Http};
use crate::protocol::net::ClientErrors;
use crate::source::Sender;

/// The bodies being received take at most this many times `max_request` together.
const LARGEST_AT_ONCE: usize = 4;
const BODY_WITHIN: Duration = Duration::from_secs(300);

pub struct Endpoint {
    options: Http,
    sender: Sender,
    client_errors: ClientErrors,
    bytes: Semaphore,
    /// Bounds what is held unpacked, between parsing and the sync.
    unpacking: Semaphore,
}

impl Endpoint {
    pub fn new(options: &Http, sender: Sender, client_errors: ClientErrors) -> Self {
        let bytes =
            Semaphore::new((LARGEST_AT_ONCE * options.max_request.0 as usize).max(64 << 20));
        let unpacking = Semaphore::new(LARGEST_AT_ONCE);
        Self { options: options.clone(), sender, client_errors, bytes, unpacking }
    }

    pub async fn answer(&self, request: Request<Incoming>, peer: SocketAddr) -> Response {
        let Err((status, cause)) = self.take(request).await else {
            return StatusCode::OK.into_response();
        };
        self.client_errors.note(peer, format!("answered {}: {cause}", status.as_u16()));
        let hint = match status {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::METHOD_NOT_ALLOWED => Some([(header::ALLOW, "POST, PUT, GET")]),
            StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "1")]),
            _ => None,
        };
        (status, hint, cause + "\n").into_response()
    }

    async fn take(&self, request: Request<Incoming>) -> Result<(), Refused> {
        let (head, body) = request.into_parts();
        if !self.is_authorized(&head.headers) {
            return Err((StatusCode::UNAUTHORIZED, "the bearer token is missing or wrong".into()));
        }
        if ![Method::POST, Method::PUT, Method::GET].contains(&head.method) {
            return Err((StatusCode::METHOD_NOT_ALLOWED, "send events with POST".into()));
        }
        let is_compressed = match &*text(&head.headers, header::CONTENT_ENCODING).to_lowercase() {
            "" | "identity" => false,
            "gzip" => true,
            _ => return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, "only gzip is unpacked".into())),
        };
        let (raw, _room) =
            (tokio::time::timeout(BODY_WITHIN, self.receive(body)).await).map_err(|_| {
                (StatusCode::REQUEST_TIMEOUT, "the body is too slow in coming".into())
            })??;
        let _turn = match is_compressed {
            true => self.unpacking.acquire().await.ok(),
            false => None,
        };
        let (format, limit) = (self.options.format, self.options.max_request.0);
        let parse = move || events(raw, is_compressed, &head.headers, format, limit);
        let batch = tokio::task::spawn_blocking(parse).await.map_err(unavailable)??;
        self.sender.try_send(batch).await.map_err(unavailable)
    }

    fn is_authorized(&self, headers: &HeaderMap) -> bool {
        let Some(token) = &self.options.token else { return true };
        let (scheme, given) =
            text(headers, header::AUTHORIZATION).split_once(' ').unwrap_or_default();
        let (given, token) = (given.trim().as_bytes(), token.expose().trim().as_bytes());
        scheme.eq_ignore_ascii_case("bearer") && given.ct_eq(token).into()
    }

    async fn receive(
        &self,
        body: Incoming,
    ) -> Result<(Vec<u8>, Option<SemaphorePermit<'_>>), Refused> {
        let limit = self.options.max_request.0;
        check_size(body.size_hint().lower(), limit)?;
        let (mut chunks, mut raw) = (Body::new(body).into_data_stream(), Vec::new());
        let mut room: Option<SemaphorePermit<'_>> = None;
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
            check_size((raw.len() + chunk.len()) as u64, limit)?;
            let mut more = (self.bytes.try_acquire_many(chunk.len() as u32))
                .map_err(|_| unavailable("too many large requests at once"))?;
            room.take().into_iter().for_each(|held| more.merge(held));
            room = Some(more);
            raw.extend_from_slice(&chunk);
        }
        Ok((raw, room))
    }
}

fn events(
    mut raw: Vec<u8>,
    is_compressed: bool,
    headers: &HeaderMap,
    format: Format,
    limit: u64,
) -> Result<crate::event::Batch, Refused> {
    if is_compressed {
        let compressed = std::mem::take(&mut raw);
        (flate2::read::MultiGzDecoder::new(&compressed[..]).take(limit + 1).read_to_end(&mut raw))
            .map_err(|error| {
                (StatusCode::BAD_REQUEST, format!("cannot unpack the body: {error}"))
            })?;
        check_size(raw.len() as u64, limit)?;
    }
    body::events(&raw, text(headers, header::CONTENT_TYPE), format)
}

fn text(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).map(HeaderValue::to_str).and_then(Result::ok).unwrap_or_default()
}

fn check_size(size: u64, limit: u64) -> Result<(), Refused> {
    let cause = || format!("the body is over {limit} bytes; send less, or raise `max_request`");
    if size <= limit { Ok(()) } else { Err((StatusCode::PAYLOAD_TOO_LARGE, cause())) }
}

fn unavailable(cause: impl std::fmt::Display) -> Refused {
    (StatusCode::SERVICE_UNAVAILABLE, format!("{cause}; try again"))
}
