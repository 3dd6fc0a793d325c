//! Both ends of HTTP: a server for sources that take requests, and an endpoint that sinks call.
//!
//! Read `server.rs` first for the one, and `endpoint.rs` for the other. The server checks the token
//! before it reads a body, and counts every byte that it holds against the listener's memory. An
//! endpoint follows no redirect, and its errors never show the URL, which may hold a secret. It
//! quotes a server's words only through `reason.rs`, which masks what the endpoint has sent.

mod body;
mod bulk;
mod compression;
mod endpoint;
pub mod grpc;
mod http2;
mod reason;
mod refusal;
mod server;

pub use body::header_text;
pub use bulk::{BULK_REPLY_BYTES_MAX, BulkItem, BulkReply, is_bulk_url};
pub use compression::Compression;
pub use endpoint::{Endpoint, parse_url, read_body, resolve_tls, secret_header, send};
pub use refusal::Refusal;
pub use server::{BUSY_ANSWER, Handler, Request, ServerOptions, connection_builder};
