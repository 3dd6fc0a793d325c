//! Sends bulk requests, and settles each event by its own item of the reply.

use std::collections::HashMap;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{RequestBuilder, StatusCode};
use serde_json::Value as Json;

use super::documents::DocumentWriter;
use super::options::Elasticsearch;
use super::outcome::Outcome;
use crate::event::Event;
use crate::fields::Rejection;
use crate::part::Context;
use crate::protocol::http::{self, BULK_REPLY_BYTES_MAX, BulkReply};
use crate::sink::transport::{LogEntries, LogEntry, Settled, StreamOptions, Transport, within};

/// A request ends at this size, unless its one document is larger.
const REQUEST_BYTES_WANTED: usize = 4 << 20;

pub struct BulkClient {
    sink: Elasticsearch,
    context: Context,
    client: reqwest::Client,
    writer: DocumentWriter,
    /// The most events in the next request. It halves when the server finds a request too large,
    /// and then grows back.
    events_max: usize,
    /// The outcomes of the last request's events that follow a pending one. Events settle in order,
    /// so these are offered again, but they need not be sent again.
    answered: HashMap<LogEntry, Outcome>,
    /// Why the next event is pending. It is reported at the next call, so that the driver first
    /// moves past the events before it, and then pauses.
    failure: Option<anyhow::Error>,
}

/// One request, with the outcome of each event that it covers.
#[derive(Default)]
struct Attempt {
    body: Vec<u8>,
    outcomes: Vec<Outcome>,
    /// The index in `outcomes` of each document in `body`.
    sent: Vec<usize>,
}

struct Reply {
    status: StatusCode,
    body: Vec<u8>,
}

impl BulkClient {
    pub fn new(sink: &Elasticsearch, context: &Context) -> Result<Self> {
        let content_type = (CONTENT_TYPE, HeaderValue::from_static("application/x-ndjson"));
        let mut namer = sink.namer.clone();
        namer.bind_host()?;
        Ok(Self {
            sink: sink.clone(),
            context: context.clone(),
            client: sink.endpoint.client(HeaderMap::from_iter([content_type]))?,
            writer: DocumentWriter::new(sink.rules.clone(), namer),
            events_max: usize::MAX,
            answered: HashMap::new(),
            failure: None,
        })
    }

    fn prepare(&mut self, events: &[Event<'_>], entries: LogEntries<'_>) -> Attempt {
        let mut attempt = Attempt::default();
        let Attempt { body, outcomes, sent } = &mut attempt;
        let events_max = self.events_max.min(self.sink.batch_size);
        for (index, event) in events.iter().enumerate().take(events_max) {
            if !sent.is_empty() && body.len() + event.body.len() > REQUEST_BYTES_WANTED {
                break;
            }
            let entry = entries(index);
            outcomes.push(if let Some(outcome) = self.answered.get(&entry) {
                outcome.clone()
            } else if self.writer.passes_over(event) {
                Outcome::Done
            } else if let Err(why) = self.writer.write(event, &entry, body) {
                Outcome::Refused(why)
            } else {
                sent.push(index);
                Outcome::Pending(String::new())
            });
        }
        attempt
    }

    /// Sends `count` documents, and returns the outcome of each. Returns `None` if the request is
    /// too large and can be split.
    fn send(&self, body: Vec<u8>, count: usize) -> Result<Option<Vec<Outcome>>> {
        let Elasticsearch { endpoint, bulk_url, compression, .. } = &self.sink;
        let reply = self.exchange(compression.attach(self.client.post(bulk_url.clone()), body)?)?;
        if reply.status == StatusCode::PAYLOAD_TOO_LARGE {
            let detail = format!("the server answered {}", self.describe(&reply));
            let too_large = Outcome::Refused(Rejection::new("too_large", detail));
            return Ok((count == 1).then(|| vec![too_large]));
        }
        self.check(&reply)?;
        let nonsense =
            || anyhow!("its answer is not that of a bulk API: {}", self.describe(&reply));
        let bulk = BulkReply::parse(&reply.body).ok_or_else(nonsense)?;
        let has_errors = bulk.errors;
        match bulk.into_items() {
            Some(items) if items.len() == count => {
                Ok(Some(items.iter().map(|item| Outcome::of(item, endpoint)).collect()))
            }
            Some(items) => bail!("its answer has {} items for {count} documents", items.len()),
            None if has_errors => Err(nonsense()),
            None => Ok(Some(vec![Outcome::Done; count])),
        }
    }

    /// Settles the events before the first pending one, and remembers the outcomes after it.
    fn settle(&mut self, outcomes: Vec<Outcome>, entries: LogEntries<'_>) -> Settled {
        let mut settled = Settled::default();
        self.answered.clear();
        for (index, outcome) in outcomes.into_iter().enumerate() {
            match outcome {
                Outcome::Pending(words) if self.failure.is_none() => {
                    let error = anyhow!("it answered a document with {words}");
                    self.failure = Some(error.context(self.cannot_send()));
                }
                Outcome::Pending(_) => {}
                later if self.failure.is_some() => {
                    self.answered.insert(entries(index), later);
                }
                Outcome::Done => settled.events += 1,
                Outcome::Refused(why) => {
                    settled.refused.push((index, why));
                    settled.events += 1;
                }
            }
        }
        settled
    }

    fn greet(&self) -> Result<()> {
        let reply = self.exchange(self.client.get(self.sink.endpoint.url.clone()))?;
        if reply.status == StatusCode::FORBIDDEN {
            // A user who may only write cannot ask for the version. The server checks the login of
            // an empty bulk request too, and then calls the request bad.
            let reply = self.exchange(self.client.post(self.sink.bulk_url.clone()))?;
            return if reply.status == StatusCode::BAD_REQUEST {
                Ok(())
            } else {
                self.check(&reply)
            };
        }
        self.check(&reply)?;
        let about: Json = serde_json::from_slice(&reply.body).unwrap_or_default();
        ensure!(
            about["version"]["number"].is_string(),
            "its answer is not that of Elasticsearch or OpenSearch: {}",
            self.describe(&reply)
        );
        Ok(())
    }

    fn exchange(&self, request: RequestBuilder) -> Result<Reply> {
        within(&self.context, self.sink.timeout, async {
            let response = http::send(request).await?;
            let status = response.status();
            let body = http::read_body(response, BULK_REPLY_BYTES_MAX).await?;
            Ok(Reply { status, body: body.context("its answer is over 64 MiB")? })
        })
    }

    /// Fails with the server's words, unless the status is a success.
    fn check(&self, reply: &Reply) -> Result<()> {
        let hint = match reply.status.as_u16() {
            200..300 => return Ok(()),
            401 | 403 => "; check `username` and `password`, `api_key` or `token`, and the rights",
            _ => "",
        };
        bail!("it answered {}{hint}", self.describe(reply))
    }

    fn describe(&self, reply: &Reply) -> String {
        self.sink.endpoint.describe_answer(reply.status, &reply.body)
    }

    fn cannot_send(&self) -> String {
        format!("cannot send to {}", self.sink.describe())
    }
}

impl Transport for BulkClient {
    fn probe(&mut self) -> Result<()> {
        self.greet().with_context(|| self.cannot_send())
    }

    fn deliver(&mut self, events: &[Event<'_>], entries: LogEntries<'_>) -> Result<Settled> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        let Attempt { body, mut outcomes, sent } = self.prepare(events, entries);
        let bytes = body.len() as u64;
        if !sent.is_empty() {
            let answers = self.send(body, sent.len()).with_context(|| self.cannot_send())?;
            let Some(answers) = answers else {
                self.events_max = outcomes.len() / 2;
                return Ok(Settled::default());
            };
            for (index, answer) in sent.into_iter().zip(answers) {
                outcomes[index] = answer;
            }
        }
        self.events_max = self.events_max.saturating_mul(2);
        let settled = self.settle(outcomes, entries);
        match self.failure.take_if(|_| settled.events == 0) {
            Some(failure) => Err(failure),
            None => Ok(Settled { bytes, ..settled }),
        }
    }
}
