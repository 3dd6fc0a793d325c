//! `webhook`: POSTs a note of each complete bucket.

use anyhow::{Context as _, Result, anyhow};
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use schemars::JsonSchema;
use serde::Deserialize;

use super::delivery::{Answer, Listener, tell_all};
use crate::base::host;
use crate::options::{Interval, Options, Problem, Secret, Section};
use crate::part::Context;
use crate::protocol::http::{self, Endpoint};
use crate::protocol::net::ClientTls;
use crate::sink::follow::{ANNOUNCING, Follower, LedgerLoan, NextStep};
use crate::sink::object::naming::locate;
use crate::sink::object::state::Announcement;
use crate::sink::transport::within;
use crate::telemetry::Metric;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookOptions {
    /// The URL to POST to. Only its scheme, host and port are ever shown.
    url: Secret,
    /// A token to send as `Authorization: Bearer`.
    token: Option<Secret>,
    /// How long one request may take. It is 20 s unless set, and zero is no limit.
    timeout: Option<Interval>,
    /// The TLS settings for an https URL.
    tls: Option<ClientTls>,
}

#[derive(Clone)]
pub struct Webhook {
    endpoint: Endpoint,
    timeout: Interval,
}

struct Caller {
    webhook: Webhook,
    client: reqwest::Client,
    context: Context,
}

impl Options for WebhookOptions {
    type Resolved = Webhook;

    fn resolve(self, section: &Section<'_>) -> Result<Webhook, Problem> {
        let Self { url, token, timeout, tls } = self;
        let endpoint = Endpoint::resolve(section, "webhook.", &url, token.as_ref(), tls)?;
        Ok(Webhook { endpoint, timeout: timeout.unwrap_or(Interval::seconds(20)) })
    }
}

impl Webhook {
    pub fn follower(&self, context: &Context) -> Result<Box<dyn Follower>> {
        let client = self.endpoint.client(HeaderMap::new()).context("`webhook`")?;
        Ok(Box::new(Caller { webhook: self.clone(), client, context: context.clone() }))
    }

    pub fn probe(&self, context: &Context) -> Result<()> {
        within(context, self.timeout, self.endpoint.probe())
            .with_context(|| format!("cannot reach {}", self.describe()))
    }

    fn describe(&self) -> String {
        format!("the webhook at {}", self.endpoint.origin())
    }
}

impl Caller {
    fn post(&self, announcement: &Announcement, ledger: &LedgerLoan) -> Result<Answer> {
        let Announcement { destination, folder } = announcement;
        let rejected = ledger.with(|ledger| Ok(ledger.objects().rejected_in(folder)))?;
        let Self { webhook, client, context } = self;
        let body = serde_json::json!({
            "host": host::name(),
            "sink": context.stats.name,
            "bucket": folder,
            "rejected": rejected,
            "url": locate(destination.url.trim_end_matches('/'), folder),
        });
        let request = client.post(webhook.endpoint.url.clone());
        let request = request.header(CONTENT_TYPE, "application/json").body(body.to_string());
        let failed = format!("cannot announce {folder:?} to {}", webhook.describe());
        let refusal = within(context, webhook.timeout, async {
            let response = http::send(request).await?;
            if response.status().is_success() {
                return Ok(None);
            }
            Ok(Some(webhook.endpoint.read_refusal(response).await))
        });
        if let Some(refusal) = refusal.context(failed.clone())? {
            return Ok(Answer::Refused(anyhow!("{failed}: it answered {refusal}")));
        }
        context.stats.add(Metric::SinkWebhookCalls, 1);
        Ok(Answer::Taken)
    }
}

impl Follower for Caller {
    fn task(&self) -> &'static str {
        ANNOUNCING
    }

    fn step(&mut self, ledger: &LedgerLoan) -> Result<NextStep> {
        tell_all(Listener::Webhook, ledger, &self.context.stats, |what| self.post(what, ledger))
    }
}
