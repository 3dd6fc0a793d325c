//! Iceberg's REST catalog, with a token or with OAuth's client credentials.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use url::form_urlencoded;

use super::catalog::Catalog;
use super::metadata::Metadata;
use super::rest_options::CatalogOptions;
use crate::options::Interval;
use crate::part::Context;
use crate::protocol::http::{self, Endpoint};
use crate::sink::transport::within;

/// The answer to a commit holds every snapshot, at about 600 bytes each.
const REPLY_BYTES_MAX: usize = 256 << 20;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');
/// Some catalogs answer so to a token that has expired.
const EXPIRED: u16 = 419;

pub struct RestCatalog {
    options: CatalogOptions,
    context: Context,
    client: reqwest::Client,
    /// Once the catalog has been asked.
    routes: Option<Routes>,
    /// From OAuth, and when to renew it.
    token: Option<(String, Duration)>,
}

#[derive(Clone)]
struct Routes {
    namespaces: String,
    /// What stands between a namespace's levels in a URL.
    separator: String,
}

struct Reply {
    status: StatusCode,
    body: Vec<u8>,
}

impl Routes {
    /// The URL of a table, and that of all tables in its namespace.
    fn urls(&self, table: &str) -> (String, String) {
        let mut parts: Vec<_> =
            table.split('.').map(|it| utf8_percent_encode(it, ESCAPED).to_string()).collect();
        let name = parts.pop().unwrap_or_default();
        let all = format!("{}/{}/tables", self.namespaces, parts.join(&self.separator));
        (format!("{all}/{name}"), all)
    }
}

impl Reply {
    /// The server's own words, unless it has done what was asked.
    fn check(&self) -> Result<&Self> {
        if self.status.is_success() {
            return Ok(self);
        }
        let body: Json = serde_json::from_slice(&self.body).unwrap_or_default();
        let words = [&body["error"]["message"], &body["error_description"], &body["error"]];
        let words = words.into_iter().find_map(Json::as_str).unwrap_or_default();
        let words: String = words.chars().take(500).collect();
        let hint = match self.status.as_u16() {
            401 | 403 | EXPIRED => {
                "; check `catalog.token` or `catalog.client_secret`, and its rights"
            }
            _ => "",
        };
        bail!("it answered {} {words:?}{hint}", self.status)
    }

    fn json<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.check()?.body).context("its answer is not a catalog's")
    }
}

impl RestCatalog {
    /// Opens no socket.
    pub fn new(options: &CatalogOptions, context: &Context) -> Result<Self> {
        let url = http::parse_url(&options.url).context("`catalog.url` is not a URL")?;
        let endpoint = Endpoint::new(url, options.token.as_ref(), options.tls.clone())?;
        let client = endpoint.client(HeaderMap::new())?;
        let options = options.clone();
        let context = context.clone();
        Ok(Self { options, context, client, routes: None, token: None })
    }

    /// Makes its namespace too. Another writer may come first at either step.
    pub fn create(&mut self, table: &str, mut request: Json) -> Result<()> {
        let routes = self.routes()?;
        let mut levels = table.split('.').collect::<Vec<_>>();
        let (_, tables) = routes.urls(table);
        request["name"] = levels.pop().into();
        let mut reply = self.call(Method::POST, &tables, Some(&request))?;
        if reply.status == StatusCode::NOT_FOUND {
            let namespace = json!({ "namespace": levels });
            let made = self.call(Method::POST, &routes.namespaces, Some(&namespace))?;
            if made.status != StatusCode::CONFLICT {
                made.check().context("cannot create its namespace")?;
            }
            reply = self.call(Method::POST, &tables, Some(&request))?;
        }
        if reply.status == StatusCode::CONFLICT { Ok(()) } else { reply.check().map(drop) }
    }

    fn routes(&mut self) -> Result<Routes> {
        if let Some(routes) = &self.routes {
            return Ok(routes.clone());
        }
        let root = format!("{}/v1", self.options.url);
        let query = self
            .options
            .warehouse
            .as_ref()
            .map(|warehouse| format!("?warehouse={}", utf8_percent_encode(warehouse, ESCAPED)));
        let url = format!("{root}/config{}", query.unwrap_or_default());
        let config: Json = self.call(Method::GET, &url, None)?.json()?;
        let get =
            |key: &str| config["overrides"][key].as_str().or(config["defaults"][key].as_str());
        let base = format!("{root}/{}", get("prefix").unwrap_or_default());
        let namespaces = format!("{}/namespaces", base.trim_end_matches('/'));
        let separator = get("namespace-separator").unwrap_or("%1F").to_owned();
        Ok(self.routes.insert(Routes { namespaces, separator }).clone())
    }

    fn call(&mut self, method: Method, url: &str, body: Option<&Json>) -> Result<Reply> {
        let mut request = self.client.request(method.clone(), url);
        if let Some(body) = body {
            request = request.header(CONTENT_TYPE, "application/json").body(body.to_string());
        }
        let now = self.context.clock.elapsed();
        let cached = self.token.as_ref().filter(|(_, renew_at)| now < *renew_at);
        let may_be_stale = cached.is_some();
        let oauth_token = match cached {
            Some((token, _)) => Some(token.clone()),
            None => self.log_in().context("the OAuth login failed")?,
        };
        // Without OAuth, the client itself sends the config's `token`, if there is one.
        if let Some(token) = oauth_token {
            request = request.bearer_auth(token);
        }
        let reply = self.send(request)?;
        if matches!(reply.status.as_u16(), 401 | EXPIRED)
            && self.token.take().is_some()
            && may_be_stale
        {
            return self.call(method, url, body);
        }
        Ok(reply)
    }

    /// `None` without OAuth.
    fn log_in(&mut self) -> Result<Option<String>> {
        let CatalogOptions { url, client_id, client_secret, oauth_url, scope, .. } = &self.options;
        let Some((id, secret)) = client_id.as_ref().zip(client_secret.as_ref()) else {
            return Ok(None);
        };
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("grant_type", "client_credentials"), ("client_id", id)])
            .append_pair("client_secret", secret.expose().trim())
            .append_pair("scope", scope.as_deref().unwrap_or("catalog"))
            .finish();
        let request =
            self.client.post(oauth_url.clone().unwrap_or(format!("{url}/v1/oauth/tokens")));
        let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form);
        let granted: Json = self.send(request)?.json()?;
        let token = granted["access_token"].as_str().context("its answer has no token")?;
        let life = Duration::from_secs(granted["expires_in"].as_u64().unwrap_or(3600).min(86_400));
        self.token = Some((token.to_owned(), self.context.clock.elapsed() + life * 3 / 4));
        Ok(Some(token.to_owned()))
    }

    fn send(&self, request: RequestBuilder) -> Result<Reply> {
        within(&self.context, self.options.timeout.unwrap_or(Interval::seconds(30)), async {
            let response = http::send(request).await?;
            let status = response.status();
            let body = http::read_body(response, REPLY_BYTES_MAX).await?;
            Ok(Reply {
                status,
                body: body.context("its answer is over 256 MiB; expire snapshots")?,
            })
        })
    }

    fn failed(&self, error: anyhow::Error) -> anyhow::Error {
        anyhow!("the catalog at {}: {error:#}", self.options.url)
    }
}

impl Catalog for RestCatalog {
    fn load(&mut self, table: &str) -> Result<Option<Metadata>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Loaded {
            metadata_location: Option<String>,
            metadata: Metadata,
        }
        let url = self.routes().map(|routes| routes.urls(table).0 + "?snapshots=refs");
        let reply = url.and_then(|url| self.call(Method::GET, &url, None));
        let loaded = reply.and_then(|reply| {
            // A proxy's 404 says nothing about the table.
            let is_missing = reply.status == StatusCode::NOT_FOUND
                && serde_json::from_slice::<Json>(&reply.body)
                    .is_ok_and(|it| it["error"].is_object());
            (!is_missing).then(|| reply.json::<Loaded>()).transpose()
        });
        let loaded = loaded.map_err(|error| self.failed(error))?;
        let Some(Loaded { metadata_location, mut metadata }) = loaded else { return Ok(None) };
        metadata.metadata_location = metadata_location;
        Ok(Some(metadata))
    }

    fn commit(&mut self, table: &str, request: &Json) -> Result<bool> {
        let url = self.routes().map(|routes| routes.urls(table).0);
        let reply = url.and_then(|url| self.call(Method::POST, &url, Some(request)));
        let outcome = reply.and_then(|reply| {
            if reply.status == StatusCode::CONFLICT {
                Ok(false)
            } else {
                reply.check().map(|_| true)
            }
        });
        outcome.map_err(|error| self.failed(error))
    }
}
