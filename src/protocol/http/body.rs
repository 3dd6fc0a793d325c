//! Receives a request's body, and unpacks it as it comes.

use std::error::Error;
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use flate2::write::MultiGzDecoder;
use futures::StreamExt;

use super::refusal::Refusal;
use crate::protocol::net::{Account, is_crowded_out, make_room};

const BODY_WITHIN: Duration = Duration::from_secs(300);
/// The memory that the decoder's window and buffers take.
const GZIP_STATE_BYTES: usize = 112 << 10;
/// The most output that one write to the decoder produces.
const GZIP_WRITE_BYTES: usize = 32 << 10;

/// Returns the whole body, unpacked. The body may not exceed `bytes_max`, either as sent or
/// unpacked.
pub async fn receive(
    headers: &HeaderMap,
    body: Body,
    bytes_max: usize,
    account: &Account,
) -> Result<Vec<u8>, Refusal> {
    let is_gzipped = is_gzipped(headers)?;
    check_size(usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX), bytes_max)?;
    let mut gzip = None;
    if is_gzipped {
        gzip = Some(start_gzip(account).await?);
    }
    let read = async {
        let mut chunks = body.into_data_stream();
        let mut plain = Vec::new();
        let mut sent = 0;
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|error| broken_body(&error))?;
            sent += chunk.len();
            check_size(sent, bytes_max)?;
            match &mut gzip {
                Some(gzip) => unpack(gzip, &chunk, bytes_max, account).await?,
                None => {
                    make_room(&mut plain, chunk.len());
                    plain.extend_from_slice(&chunk);
                }
            }
        }
        gzip.map_or(Ok(plain), |gzip| finish_gzip(gzip, bytes_max))
    };
    tokio::time::timeout(BODY_WITHIN, read).await.unwrap_or_else(|_| Err(too_slow()))
}

/// Unpacks gzip that has been received whole.
pub async fn gunzip(
    packed: &[u8],
    bytes_max: usize,
    account: &Account,
) -> Result<Vec<u8>, Refusal> {
    let mut gzip = start_gzip(account).await?;
    unpack(&mut gzip, packed, bytes_max, account).await?;
    finish_gzip(gzip, bytes_max)
}

async fn start_gzip(account: &Account) -> Result<MultiGzDecoder<Vec<u8>>, Refusal> {
    account.add(GZIP_STATE_BYTES).await.map_err(Refusal::unavailable)?;
    Ok(MultiGzDecoder::new(Vec::new()))
}

fn finish_gzip(gzip: MultiGzDecoder<Vec<u8>>, bytes_max: usize) -> Result<Vec<u8>, Refusal> {
    let whole = gzip.finish().map_err(cannot_unpack)?;
    check_size(whole.len(), bytes_max).map(|()| whole)
}

/// Unpacks one chunk. Each write produces little output, so the account is charged before much
/// memory is held.
async fn unpack(
    gzip: &mut MultiGzDecoder<Vec<u8>>,
    mut packed: &[u8],
    bytes_max: usize,
    account: &Account,
) -> Result<(), Refusal> {
    while !packed.is_empty() {
        make_room(gzip.get_mut(), GZIP_WRITE_BYTES);
        let before = gzip.get_ref().len();
        match gzip.write(packed).map_err(cannot_unpack)? {
            0 => return Err(cannot_unpack("it goes on after its end")),
            taken => packed = &packed[taken..],
        }
        let after = gzip.get_ref().len();
        check_size(after, bytes_max)?;
        account.add(after - before).await.map_err(Refusal::unavailable)?;
    }
    Ok(())
}

/// Returns whether the body is gzipped, and refuses any other coding. Hyper undoes only the last
/// transfer coding, which is always `chunked`.
fn is_gzipped(headers: &HeaderMap) -> Result<bool, Refusal> {
    let content = codings(headers, header::CONTENT_ENCODING);
    let mut transfer = codings(headers, header::TRANSFER_ENCODING);
    transfer.pop();
    let is_gzip = |coding: &String| coding == "gzip" || coding == "x-gzip";
    match (&content[..], &transfer[..]) {
        ([], []) => Ok(false),
        ([only], []) | ([], [only]) if is_gzip(only) => Ok(true),
        (_, []) => Err(Refusal::unsupported("only gzip is unpacked, and only once")),
        _ => Err(Refusal::new(
            StatusCode::NOT_IMPLEMENTED,
            "send `Transfer-Encoding: chunked` alone",
        )),
    }
}

/// Returns the codings that a header lists. The list may be spread over several lines of the head.
fn codings(headers: &HeaderMap, name: HeaderName) -> Vec<String> {
    let items = headers.get_all(name).iter().flat_map(|line| line.as_bytes().split(|&b| b == b','));
    let items = items.map(|item| String::from_utf8_lossy(item).trim().to_lowercase());
    items.filter(|item| !item.is_empty() && item != "identity").collect()
}

/// Returns a header's value, or an empty string if the header is absent or is not ASCII.
pub fn header_text(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).map(HeaderValue::to_str).and_then(Result::ok).unwrap_or_default()
}

fn check_size(size: usize, limit: usize) -> Result<(), Refusal> {
    let cause = || format!("the body is over {limit} bytes; send less, or raise `max_request`");
    if size <= limit { Ok(()) } else { Err(Refusal::too_large(cause())) }
}

/// Returns the failed read or write behind one of hyper's errors.
pub fn io_cause<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a io::Error> {
    anyhow::Chain::new(error).find_map(|cause| cause.downcast_ref())
}

fn broken_body(error: &axum::Error) -> Refusal {
    match io_cause(error) {
        Some(cause) if is_crowded_out(cause) => Refusal::unavailable(cause),
        Some(cause) if cause.kind() == ErrorKind::TimedOut => too_slow(),
        Some(cause) => Refusal::bad_request(format!("cannot read the body: {cause}")),
        None => Refusal::bad_request(error),
    }
}

fn too_slow() -> Refusal {
    Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body is too slow in coming")
}

fn cannot_unpack(cause: impl std::fmt::Display) -> Refusal {
    Refusal::bad_request(format!("cannot unpack the body: {cause}"))
}
