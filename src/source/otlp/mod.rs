//! The `otlp` source takes OpenTelemetry's logs, over gRPC and HTTP on the same ports.
//!
//! A request is one batch, and is answered once all of it is durable. Senders drop their data on
//! most errors, so every fault that may pass is answered with "unavailable", which they retry. A
//! record that cannot be read is kept as a rejected event, and the others are taken.
//!
//! Read `request.rs` first, which walks through a request in protobuf. `json.rs` translates the
//! other encoding into that one.

mod answer;
mod json;
mod record;
mod request;
#[cfg(test)]
mod tests;
mod value;
mod wire;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Response;
use schemars::JsonSchema;
use serde::Deserialize;

use super::sample::{Sample, SampleLine};
use super::socket::Protocol;
use super::{Outlet, Sender, SourceOptions};
use crate::options::{KeySet, Options, Problem, Section};
use crate::part::{Context, Runner};
use crate::protocol::http::{Handler, Refusal, Request, ServerOptions};
use crate::protocol::net::Turn;
use answer::Transport;
use request::{Decoded, ExportRequest, Limits};

/// How long a request waits for room in a full channel. An SDK tries only a few times, so a short
/// wait can save its records. The Collector repeats a call that has taken 5 s.
const ROOM_WITHIN: Duration = Duration::from_secs(1);
const KEPT_AS_REJECTED: &str = "these records cannot be read, and are kept as rejected events";
const NO_RECORDS: &str = "nothing is taken, since the request has unknown keys and no records; \
                          put the records in `resourceLogs`, `scopeLogs` and `logRecords`";

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Otlp {
    #[serde(skip)]
    server: ServerOptions,
}

/// Writes the records of each request to the channels.
struct LogsHandler {
    limits: Limits,
    sender: Sender,
}

impl Options for Otlp {
    type Resolved = Self;

    const ALSO: &'static [KeySet] = ServerOptions::KEYS;

    fn resolve(self, section: &Section<'_>) -> Result<Self, Problem> {
        Ok(Self { server: section.parse_some::<ServerOptions>()? })
    }
}

impl SourceOptions for Otlp {
    fn describe(&self) -> String {
        format!("OTLP over {}", Protocol::Tcp.describe(&self.server.listen.addresses))
    }

    fn read_sample(&self, text: &[u8], _: &Path) -> anyhow::Result<Sample> {
        let limits = Limits::new(self.server.body_bytes_max());
        let now_ms = jiff::Timestamp::now().as_millisecond();
        let Decoded { batch, .. } = json::translate(text, limits)
            .and_then(|request| request.decode(limits, now_ms))
            .map_err(|refusal| anyhow::anyhow!("expected OTLP's JSON: {}", refusal.cause))?;
        Ok((1..).zip(batch.iter().map(|event| SampleLine::event(event, &batch.common))).collect())
    }

    fn open(&self, context: Context, outlet: Arc<Outlet>) -> anyhow::Result<Runner> {
        let sender = Sender::new(outlet, &context);
        let limits = Limits::new(self.server.body_bytes_max());
        let serve = self.server.serve(&context, LogsHandler { limits, sender: sender.clone() })?;
        Ok(sender.runner(&context, futures::FutureExt::map(serve, Ok)))
    }
}

impl Handler for LogsHandler {
    const METHODS: &'static str = "POST";
    const SERVES_GRPC: bool = true;
    const TOO_SLOW: StatusCode = StatusCode::SERVICE_UNAVAILABLE;

    fn check(&self, head: &Parts) -> Result<(), Refusal> {
        Transport::of(head)?.check_path(head)
    }

    async fn handle(&self, request: Request<'_>) -> Result<Response, Refusal> {
        let Request { head, body, peer, account, client_errors } = request;
        let limits = self.limits;
        let transport = Transport::of(head)?;
        let export = if transport == Transport::HttpJson {
            in_turn(account.turn(0).await, move || json::translate(&body, limits)).await?.0
        } else {
            ExportRequest::new(body)
        };
        let has_unknown_keys = export.has_unknown_keys;
        let arrival_ms = self.sender.outlet.clock.wall_ms();
        let turn = account.turn_for(export.batch_bytes(), export.unreadable.len()).await;
        let (Decoded { batch, rejected }, turn) =
            in_turn(turn, move || export.decode(limits, arrival_ms)).await?;
        // OTLP demands that unknown keys are ignored, but a sender of other JSON would lose it all.
        if batch.events == 0 && has_unknown_keys {
            client_errors.note(peer, NO_RECORDS);
            return Ok(transport.success(0, Some(NO_RECORDS)));
        }
        if batch.events > 0 {
            let written = self.sender.write_within(ROOM_WITHIN, batch).await;
            drop(turn);
            account.keep(0);
            written.map_err(Refusal::try_again)?.synced().await;
        }
        Ok(transport.success(rejected, (rejected > 0).then_some(KEPT_AS_REJECTED)))
    }

    fn note_unavailable(&self) {
        // The client will send its records again, so their bucket is not complete.
        self.sender.note_held_up();
    }

    fn refusal_response(head: &Parts, refusal: Refusal) -> Response {
        Transport::of(head).unwrap_or(Transport::HttpJson).failure(refusal)
    }
}

/// Does work on a thread that may block. That thread holds the turn, because the work and its memory
/// go on even if the client cancels its call.
async fn in_turn<T: Send + 'static>(
    turn: Turn,
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<(T, Turn), Refusal> {
    let task = tokio::task::spawn_blocking(move || Ok((work()?, turn)));
    task.await.map_err(Refusal::try_again)?
}
