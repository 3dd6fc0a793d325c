//! `http`: POSTs events to a URL.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use anyhow::{Context as _, Result, bail};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{RequestBuilder, StatusCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::transport::{LogEntries, Settled, StreamOptions, Transport, within};
use crate::event::Event;
use crate::fields::Rejection;
use crate::options::{Interval, Options, Problem, Secret, Section};
use crate::part::Context;
use crate::protocol::http::{
    self, BULK_REPLY_BYTES_MAX, BulkItem, BulkReply, Compression, Endpoint,
};
use crate::protocol::net::ClientTls;

const REQUEST_BYTES_WANTED: usize = 1 << 20;
/// A longer reply is not read to its end, so its connection cannot be used again.
const REPLY_BYTES_MAX: usize = 64 << 10;
const BULK_ADVICE: &str = "for a bulk API, use a sink of the type \"elasticsearch\", which writes \
    the actions itself, tries a failed item again and repeats nothing";

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpSink {
    /// The URL to POST to. Only its scheme, host and port are ever shown.
    url: Secret,
    /// How events become a request.
    #[serde(default)]
    format: Format,
    /// The most events in one request.
    #[serde(default = "default_batch_size")]
    batch_size: NonZeroUsize,
    /// How each request's body is compressed.
    #[serde(default)]
    compression: Compression,
    /// A token to send as `Authorization: Bearer`.
    token: Option<Secret>,
    /// Further request headers. `Content-Type` here replaces the format's.
    #[serde(default)]
    headers: BTreeMap<String, Secret>,
    /// The statuses that refuse an event for good. After any other status but 2xx, the request is
    /// tried again.
    #[serde(default = "default_reject_statuses")]
    reject_statuses: Vec<u16>,
    /// How long one request may take. Zero is no limit.
    #[serde(default = "default_timeout")]
    timeout: Interval,
    /// The TLS settings for an https URL.
    tls: Option<ClientTls>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Format {
    /// Each body, then a newline.
    #[default]
    Lines,
    /// An array of objects with `headers` and `body`, as Flume's http source takes.
    Json,
    /// One request for each event, with its body alone, as Flume's http sink sends.
    Body,
}

fn default_batch_size() -> NonZeroUsize {
    const { NonZeroUsize::new(1000).unwrap() }
}

fn default_reject_statuses() -> Vec<u16> {
    vec![400, 413, 422]
}

fn default_timeout() -> Interval {
    Interval::seconds(20)
}

/// The options after they have been checked.
#[derive(Clone)]
pub struct Resolved {
    options: HttpSink,
    endpoint: Endpoint,
}

struct Client {
    sink: Resolved,
    context: Context,
    client: reqwest::Client,
    /// The most events in the next request. It halves when a request is refused, until the event
    /// at fault is alone, and then grows back.
    events_max: usize,
}

enum Answer {
    Taken,
    /// A bulk API has answered 200, and has stored only the items without an error.
    SomeFailed(Vec<BulkItem>),
    /// The status is not a success. `words` has it too, with the server's reason.
    Refused {
        status: StatusCode,
        words: String,
    },
}

#[derive(Serialize)]
struct JsonEvent<'a> {
    headers: BTreeMap<&'a str, &'a str>,
    body: &'a str,
}

impl Options for HttpSink {
    type Resolved = Resolved;

    fn resolve(mut self, section: &Section<'_>) -> Result<Resolved, Problem> {
        let tls = self.tls.take();
        let mut endpoint = Endpoint::resolve(section, "", &self.url, self.token.as_ref(), tls)?;
        endpoint.add_headers(&self.headers).map_err(|error| section.problem("headers", error))?;
        if http::is_bulk_url(&endpoint.url) {
            section.warn("type", BULK_ADVICE);
        }
        if !self.reject_statuses.iter().all(|status| (300..600).contains(status)) {
            return Err(section.problem("reject_statuses", "expected statuses from 300 to 599"));
        }
        Ok(Resolved { options: self, endpoint })
    }
}

impl StreamOptions for Resolved {
    fn describe(&self) -> String {
        format!("POST to {}", self.endpoint.origin())
    }

    fn transport(&self, context: &Context) -> Result<Box<dyn Transport>> {
        let content_type = HeaderValue::from_static(match self.options.format {
            Format::Json => "application/json",
            Format::Lines | Format::Body => "text/plain",
        });
        Ok(Box::new(Client {
            sink: self.clone(),
            context: context.clone(),
            client: self.endpoint.client(HeaderMap::from_iter([(CONTENT_TYPE, content_type)]))?,
            events_max: usize::MAX,
        }))
    }
}

impl Client {
    async fn post(&self, request: RequestBuilder) -> Result<Answer> {
        let endpoint = &self.sink.endpoint;
        let response = http::send(request).await?;
        let status = response.status();
        if !status.is_success() {
            return Ok(Answer::Refused { status, words: endpoint.read_refusal(response).await });
        }
        if !http::is_bulk_url(&endpoint.url) {
            // The body is read only so that the connection can be used again.
            let _ = http::read_body(response, REPLY_BYTES_MAX).await;
            return Ok(Answer::Taken);
        }
        let body = http::read_body(response, BULK_REPLY_BYTES_MAX).await?;
        Ok(match BulkReply::parse(&body.context("its answer is over 64 MiB")?) {
            Some(reply) if reply.errors => {
                Answer::SomeFailed(reply.into_items().unwrap_or_default())
            }
            _ => Answer::Taken,
        })
    }

    /// Finds the events behind the failed items of a bulk request that had `count` events. An item
    /// comes of one event, or of two if its action and its document are lines of their own. If the
    /// numbers fit neither, all of the events are kept, so that none is lost.
    fn failed_events(&self, items: &[BulkItem], count: usize) -> Vec<(usize, Rejection)> {
        let rejection = |item: Option<&BulkItem>| {
            let words = item.map(BulkItem::describe).unwrap_or_default();
            let words = self.sink.endpoint.quote(words.as_bytes());
            Rejection::new("refused", format!("an item failed ({words}); {BULK_ADVICE}"))
        };
        let first_failed = items.iter().find(|item| item.error.is_some());
        let events_per_item = [1, 2].into_iter().find(|events| events * items.len() == count);
        let failed = (0..count).filter_map(|index| match events_per_item {
            Some(events) => {
                let item = &items[index / events];
                item.error.is_some().then(|| (index, rejection(Some(item))))
            }
            None => Some((index, rejection(first_failed))),
        });
        failed.collect()
    }
}

impl Transport for Client {
    fn probe(&mut self) -> Result<()> {
        within(&self.context, self.sink.options.timeout, self.sink.endpoint.probe())
            .with_context(|| format!("cannot {}", self.sink.describe()))
    }

    fn deliver(&mut self, events: &[Event<'_>], _: LogEntries<'_>) -> Result<Settled> {
        let HttpSink { format, batch_size, compression, reject_statuses, timeout, .. } =
            &self.sink.options;
        let (body, count) =
            encode(*format, events.iter().take(self.events_max.min(batch_size.get())))?;
        if count == 0 {
            return Ok(Settled::first_refused(
                "not_utf8",
                "JSON needs a body and headers in UTF-8",
            ));
        }
        let bytes = body.len();
        let failed = || format!("cannot {}", self.sink.describe());
        let request = compression.attach(self.client.post(self.sink.endpoint.url.clone()), body)?;
        let answer = within(&self.context, *timeout, self.post(request)).with_context(failed)?;
        let refused = match answer {
            Answer::Taken => Vec::new(),
            Answer::SomeFailed(items) => self.failed_events(&items, count),
            Answer::Refused { status, words } if !reject_statuses.contains(&status.as_u16()) => {
                bail!("{}: it answered {words}", failed());
            }
            Answer::Refused { words, .. } if count == 1 => {
                return Ok(Settled::first_refused("refused", format!("the peer answered {words}")));
            }
            Answer::Refused { .. } => {
                self.events_max = count / 2;
                return Ok(Settled::default());
            }
        };
        self.events_max = self.events_max.saturating_mul(2);
        Ok(Settled { refused, ..Settled::acknowledged(count, bytes) })
    }
}

/// Returns a request's body and the number of events in it. The body ends before any event that the
/// format cannot hold.
fn encode<'a>(
    format: Format,
    events: impl Iterator<Item = &'a Event<'a>>,
) -> Result<(Vec<u8>, usize)> {
    let mut out = Vec::new();
    let mut count = 0;
    for event in events {
        if count > 0 && out.len() + event.body.len() >= REQUEST_BYTES_WANTED {
            break;
        }
        match format {
            Format::Body => return Ok((event.body.to_vec(), 1)),
            Format::Lines => {
                out.extend_from_slice(event.body);
                out.push(b'\n');
            }
            Format::Json => {
                let Some(event) = JsonEvent::of(event) else { break };
                out.push(if count == 0 { b'[' } else { b',' });
                serde_json::to_writer(&mut out, &event)?;
            }
        }
        count += 1;
    }
    if format == Format::Json {
        out.push(b']');
    }
    Ok((out, count))
}

impl<'a> JsonEvent<'a> {
    fn of(event: &Event<'a>) -> Option<Self> {
        let headers =
            event.headers().map(|(name, value)| Some((name, str::from_utf8(value).ok()?)));
        Some(Self {
            headers: headers.collect::<Option<_>>()?,
            body: str::from_utf8(event.body).ok()?,
        })
    }
}
