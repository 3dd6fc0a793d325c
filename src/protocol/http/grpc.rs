//! gRPC's calls with one message each way. A message follows a flag for compression and its length,
//! and the outcome of a call is in the trailer `grpc-status`.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, StatusCode, Version, header};
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, Full};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::body::{self, header_text};
use super::refusal::Refusal;
use crate::protocol::net::Account;

const CONTENT_TYPE: &str = "application/grpc";
const ENCODING: HeaderName = HeaderName::from_static("grpc-encoding");
const STATUS: HeaderName = HeaderName::from_static("grpc-status");
const ESCAPED_IN_MESSAGES: &AsciiSet = &CONTROLS.add(b'%');
const PREFIX_BYTES: usize = 5;

pub fn is_call(head: &Parts) -> bool {
    let subtype = header_text(&head.headers, header::CONTENT_TYPE).strip_prefix(CONTENT_TYPE);
    head.version == Version::HTTP_2 && matches!(subtype, Some("" | "+proto"))
}

/// Returns the call's message, unpacked.
pub(super) async fn receive(
    head: &Parts,
    body: Body,
    bytes_max: usize,
    account: &Account,
) -> Result<Vec<u8>, Refusal> {
    let mut framed = body::receive(&head.headers, body, bytes_max, account).await?;
    let not_one_message = || Refusal::bad_request("expected exactly one message of gRPC");
    let (&[is_compressed, len @ ..], message) =
        framed.split_first_chunk::<PREFIX_BYTES>().ok_or_else(not_one_message)?;
    if u32::from_be_bytes(len) as usize != message.len() {
        return Err(not_one_message());
    }
    if is_compressed == 0 {
        framed.drain(..PREFIX_BYTES);
        Ok(framed)
    } else if header_text(&head.headers, ENCODING) == "gzip" {
        body::gunzip(message, bytes_max, account).await
    } else {
        Err(Refusal::unsupported("only gzip is unpacked"))
    }
}

/// Returns the response to a call that has succeeded.
pub fn response(message: &[u8]) -> Response {
    let framed = [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat();
    let trailers = HeaderMap::from_iter([(STATUS, 0.into())]);
    let trailers = std::future::ready(Some(Ok::<_, Infallible>(trailers)));
    let body = Full::new(bytes::Bytes::from(framed)).with_trailers(trailers);
    ([(header::CONTENT_TYPE, CONTENT_TYPE)], Body::new(body)).into_response()
}

pub(super) fn refusal_response(refusal: &Refusal) -> Response {
    let message = utf8_percent_encode(&refusal.cause, ESCAPED_IN_MESSAGES).to_string();
    let fixed = [("content-type", CONTENT_TYPE), ("grpc-accept-encoding", "gzip")];
    let status = [(STATUS, u16::from(code(refusal.status)))];
    (fixed, status, [("grpc-message", message)], ()).into_response()
}

/// Returns the code of gRPC that means the same as a refusal's status.
pub fn code(status: StatusCode) -> u8 {
    const INVALID_ARGUMENT: u8 = 3;
    const RESOURCE_EXHAUSTED: u8 = 8;
    const UNIMPLEMENTED: u8 = 12;
    const UNAVAILABLE: u8 = 14;
    const UNAUTHENTICATED: u8 = 16;
    match status {
        StatusCode::BAD_REQUEST => INVALID_ARGUMENT,
        StatusCode::PAYLOAD_TOO_LARGE => RESOURCE_EXHAUSTED,
        StatusCode::SERVICE_UNAVAILABLE => UNAVAILABLE,
        StatusCode::UNAUTHORIZED => UNAUTHENTICATED,
        _ => UNIMPLEMENTED,
    }
}
