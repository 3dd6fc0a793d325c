//! `http`: a request is one batch, and gets 200 once all of it is durable.

mod body;
mod request;

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::sync::Arc;

use axum::http::StatusCode;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use schemars::JsonSchema;
use serde::Deserialize;

use super::socket::Protocol;
use super::{Outlet, Sender, SourceOptions};
use crate::options::{Interval, OneOrMany, Options, Problem, Secret, Section, Size};
use crate::part::{Context, Runner};
use crate::protocol::net::{self, Address, Connection, Listen, ServerTls};
use request::Endpoint;

const LARGEST_MAX_REQUEST: u64 = 256 << 20;
const HEAD_BYTES_MAX: usize = 64 << 10;

/// A status, and what to tell the client.
type Refused = (StatusCode, String);

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    /// One or more of "host:port", or a port alone for loopback.
    pub listen: OneOrMany<Address>,
    /// Speak TLS.
    pub tls: Option<ServerTls>,
    /// A further connection is closed at once.
    pub max_connections: NonZeroUsize,
    /// A connection that is silent this long is closed. Zero is never.
    pub idle_timeout: Interval,
    /// What a body holds: "json", Flume's array of events, or "lines".
    pub format: Format,
    /// With it, a request needs `Authorization: Bearer` and this token.
    pub token: Option<Secret>,
    /// A larger body, as sent or unpacked, is refused.
    pub max_request: Size,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Json,
    Lines,
}

impl Default for Http {
    fn default() -> Self {
        Self {
            listen: OneOrMany::default(),
            tls: None,
            max_connections: net::MAX_CONNECTIONS,
            idle_timeout: Interval::seconds(60),
            format: Format::Json,
            token: None,
            max_request: Size(16 << 20),
        }
    }
}

impl Options for Http {
    fn validate(&mut self, section: &Section<'_>) -> Result<(), Problem> {
        Protocol::Tcp.validate(&self.listen.0, self.tls.as_mut(), section)?;
        if self.token.as_ref().is_some_and(|token| token.expose().trim().is_empty()) {
            return Err(section.problem("token", "`token` is empty"));
        }
        match self.max_request.0 {
            1..=LARGEST_MAX_REQUEST => Ok(()),
            _ => Err(section.problem("max_request", "`max_request` must be from 1 byte to 256MiB")),
        }
    }
}

impl SourceOptions for Http {
    fn describe(&self) -> String {
        format!("HTTP over {}", Protocol::Tcp.describe(&self.listen.0))
    }

    fn open(&self, context: Context, outlet: Outlet) -> anyhow::Result<Runner> {
        let &Self { max_connections, idle_timeout, .. } = self;
        let (addresses, tls) = (&self.listen.0, self.tls.as_ref());
        let listener = Listen { addresses, tls, max_connections, idle_timeout }.bind(&context)?;
        let sender = Sender::new(outlet, &context);
        let endpoint =
            Arc::new(Endpoint::new(self, sender.clone(), listener.client_errors.clone()));
        let serve = listener.serve(move |Connection { stream, peer, .. }| {
            let endpoint = endpoint.clone();
            let service = hyper::service::service_fn(move |request| {
                let endpoint = endpoint.clone();
                async move { Ok::<_, Infallible>(endpoint.answer(request, peer).await) }
            });
            let connection = http1::Builder::new()
                .half_close(true)
                .max_buf_size(HEAD_BYTES_MAX)
                .serve_connection(TokioIo::new(stream), service);
            async move {
                match connection.await {
                    Err(error) if error.is_parse() => Err(std::io::Error::other(error)),
                    _ => Ok(()),
                }
            }
        });
        Ok(sender.runner(&context, futures::FutureExt::map(serve, Ok)))
    }
}
