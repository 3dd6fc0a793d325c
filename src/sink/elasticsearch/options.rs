//! The keys of the `elasticsearch` sink.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::client::BulkClient;
use super::documents::{DocumentRules, Input};
use super::index_name::IndexNamer;
use crate::fields::document::FieldPath;
use crate::options::{Interval, Options, Problem, Secret, Section, Zone};
use crate::part::Context;
use crate::protocol::http::{Compression, Endpoint, is_bulk_url};
use crate::protocol::net::ClientTls;
use crate::sink::object::Template;
use crate::sink::transport::{StreamOptions, Transport};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ElasticsearchOptions {
    /// The server's URL. Only its scheme, host and port are ever shown.
    url: Secret,
    /// The name of each event's index, with escapes for its time and headers, as in "logs-%Y.%m.%d".
    index: Template,
    /// The zone of the time in `index`.
    #[serde(default)]
    time_zone: Zone,
    /// How a body becomes a document.
    #[serde(default)]
    input: Input,
    /// The field that gets the event's time, unless the document has it. An empty name adds none.
    #[serde(default = "default_time_field")]
    time_field: String,
    /// The field that gets the event's headers as an object, unless the document has it.
    #[serde(default)]
    headers_field: String,
    /// The ingest pipeline that the server runs on each document.
    pipeline: Option<String>,
    /// The user of a basic login.
    username: Option<String>,
    /// The password of a basic login.
    password: Option<Secret>,
    /// An API key in its encoded form, to send as `Authorization: ApiKey`.
    api_key: Option<Secret>,
    /// A token to send as `Authorization: Bearer`.
    token: Option<Secret>,
    /// Further request headers.
    #[serde(default)]
    headers: BTreeMap<String, Secret>,
    /// How each request's body is compressed. The servers take only gzip.
    #[serde(default)]
    compression: Compression,
    /// The most events in one request.
    #[serde(default = "default_batch_size")]
    batch_size: NonZeroUsize,
    /// How long one request may take. Zero is no limit.
    #[serde(default = "default_timeout")]
    timeout: Interval,
    /// The TLS settings for an https URL.
    tls: Option<ClientTls>,
}

#[derive(Clone)]
pub struct Elasticsearch {
    pub(super) endpoint: Endpoint,
    pub(super) bulk_url: Url,
    pub(super) namer: IndexNamer,
    pub(super) rules: DocumentRules,
    pub(super) compression: Compression,
    pub(super) batch_size: usize,
    pub(super) timeout: Interval,
    /// The `index` key as the config has it.
    index: String,
}

fn default_time_field() -> String {
    "@timestamp".to_owned()
}

fn default_batch_size() -> NonZeroUsize {
    const { NonZeroUsize::new(5000).unwrap() }
}

fn default_timeout() -> Interval {
    Interval::seconds(60)
}

impl ElasticsearchOptions {
    fn endpoint(&mut self, section: &Section<'_>) -> Result<Endpoint, Problem> {
        let logins: Vec<_> =
            ["username", "api_key", "token"].into_iter().filter(|key| section.has(key)).collect();
        if let [first, second, ..] = logins[..] {
            return Err(section.problem(second, format!("set `{first}` or `{second}`, not both")));
        }
        let tls = self.tls.take();
        let mut endpoint = Endpoint::resolve(section, "", &self.url, self.token.as_ref(), tls)?;
        if is_bulk_url(&endpoint.url) {
            return Err(section.problem("url", "leave out `/_bulk`, which the sink adds"));
        }
        match (&self.username, &self.password) {
            (Some(username), Some(password)) => endpoint.log_in(username, password.expose()),
            (None, None) => {}
            _ => return Err(section.problem("", "set both `username` and `password`")),
        }
        if let Some(key) = &self.api_key {
            let unfit = "`api_key` holds a character that HTTP does not allow";
            (endpoint.authorize("ApiKey", key.expose()))
                .map_err(|_| section.problem("api_key", unfit))?;
        }
        endpoint.add_headers(&self.headers).map_err(|error| section.problem("headers", error))?;
        Ok(endpoint)
    }
}

impl Options for ElasticsearchOptions {
    type Resolved = Elasticsearch;

    fn resolve(mut self, section: &Section<'_>) -> Result<Elasticsearch, Problem> {
        if self.compression == Compression::Zstd {
            return Err(section.problem("compression", "the bulk API takes only \"gzip\""));
        }
        let endpoint = self.endpoint(section)?;
        let namer = IndexNamer::new(self.index, self.time_zone.0)
            .map_err(|message| section.problem("index", message))?;
        let field = |name: &str| (!name.is_empty()).then(|| FieldPath::new(name));
        Ok(Elasticsearch {
            bulk_url: bulk_url(&endpoint.url, self.pipeline.as_deref()),
            endpoint,
            namer,
            rules: DocumentRules {
                input: self.input,
                time_field: field(&self.time_field),
                headers_field: field(&self.headers_field),
            },
            compression: self.compression,
            batch_size: self.batch_size.get(),
            timeout: self.timeout,
            index: section.text("index").unwrap_or_default().to_owned(),
        })
    }
}

fn bulk_url(server: &Url, pipeline: Option<&str>) -> Url {
    let mut url = server.clone();
    url.set_path(&format!("{}/_bulk", server.path().trim_end_matches('/')));
    // Without the filter, the reply for a short document is longer than the document.
    url.query_pairs_mut()
        .append_pair("filter_path", "errors,items.*.status,items.*.error")
        .extend_pairs(pipeline.map(|pipeline| ("pipeline", pipeline)));
    url
}

impl StreamOptions for Elasticsearch {
    fn describe(&self) -> String {
        format!("the index {} at {}", self.index, self.endpoint.origin())
    }

    fn transport(&self, context: &Context) -> Result<Box<dyn Transport>> {
        Ok(Box::new(BulkClient::new(self, context)?))
    }
}
