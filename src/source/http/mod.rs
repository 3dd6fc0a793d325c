//! The `http` source. A request is one batch, and is answered with 200 once all of it is durable.
//! A refused request leaves nothing in the channel.
//!
//! `protocol::http` receives the requests. This folder turns their bodies into events, starting in
//! `body.rs`.

mod body;
mod charset;
mod flume_json;
mod json;
mod lenient;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;

use super::sample::{Sample, SampleLine};
use super::socket::Protocol;
use super::{Outlet, Sender, SourceOptions};
use crate::options::{KeySet, Options, Problem, Section};
use crate::part::{Context, Runner};
use crate::protocol::http::{Handler, Refusal, Request, ServerOptions, header_text};
use crate::protocol::net;
use body::{Format, Parsed};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    #[serde(skip)]
    server: ServerOptions,
    /// What a body holds: "json", Flume's array of events; "json_records"; "lines"; or "blob".
    format: Format,
}

/// Writes the events of each request to the channels.
struct EventHandler {
    format: Format,
    events_max: usize,
    sender: Sender,
}

impl Options for Http {
    type Resolved = Self;

    const ALSO: &'static [KeySet] = ServerOptions::KEYS;

    fn resolve(self, section: &Section<'_>) -> Result<Self, Problem> {
        Ok(Self { server: section.parse_some::<ServerOptions>()?, ..self })
    }
}

impl SourceOptions for Http {
    fn describe(&self) -> String {
        format!("HTTP over {}", Protocol::Tcp.describe(&self.server.listen.addresses))
    }

    fn read_sample(&self, text: &[u8], _: &Path) -> anyhow::Result<Sample> {
        let events_max = net::events_max(self.server.body_bytes_max());
        let Parsed { batch, .. } = body::parse(text.to_vec(), "", "", self.format, events_max)
            .map_err(|Refusal { status, cause }| {
                anyhow::anyhow!("the source answers {status}: {cause}")
            })?;
        Ok((1..).zip(batch.iter().map(|event| SampleLine::event(event, &batch.common))).collect())
    }

    fn open(&self, context: Context, outlet: Arc<Outlet>) -> anyhow::Result<Runner> {
        let sender = Sender::new(outlet, &context);
        let events_max = net::events_max(self.server.body_bytes_max());
        let handler = EventHandler { format: self.format, events_max, sender: sender.clone() };
        let serve = self.server.serve(&context, handler)?;
        Ok(sender.runner(&context, futures::FutureExt::map(serve, Ok)))
    }
}

impl Handler for EventHandler {
    const METHODS: &'static str = "POST, PUT, GET";

    fn check(&self, head: &Parts) -> Result<(), Refusal> {
        // The first and last lines of a partial body could be halves (RFC 9110, section 14.5).
        if head.method == Method::PUT && head.headers.contains_key(header::CONTENT_RANGE) {
            return Err(Refusal::bad_request("send a whole body, without `Content-Range`"));
        }
        // A form's boundaries and the heads of its parts would become events.
        let content_type = header_text(&head.headers, header::CONTENT_TYPE).to_lowercase();
        if content_type.starts_with("multipart/") && self.format != Format::Blob {
            return Err(Refusal::unsupported("send the events as the body itself, not in a form"));
        }
        Ok(())
    }

    async fn handle(&self, request: Request<'_>) -> Result<Response, Refusal> {
        let Request { head, body, peer, account, client_errors } = request;
        let Self { format, events_max, .. } = *self;
        let turn = account.turn(body::events_at_most(&body, format)).await;
        let content_type = header_text(&head.headers, header::CONTENT_TYPE).to_owned();
        let query = head.uri.query().unwrap_or_default().to_owned();
        let parse = move || body::parse(body, &content_type, &query, format, events_max);
        let parsed = tokio::task::spawn_blocking(parse).await.map_err(Refusal::try_again)??;
        if parsed.has_ignored_members {
            client_errors.note(peer, "members other than `headers` and `body` are left out");
        }
        let written = self.sender.write_within(Duration::ZERO, parsed.batch).await;
        drop(turn);
        account.keep(0);
        written.map_err(Refusal::try_again)?.synced().await;
        Ok(StatusCode::OK.into_response())
    }

    fn note_unavailable(&self) {
        // The client will send its events again, so their bucket is not complete.
        self.sender.note_held_up();
    }
}
