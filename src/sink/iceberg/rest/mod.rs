//! The client of Iceberg's REST catalog.
//!
//! This file has the calls, and is the one to read first. `session.rs` logs in and signs, and
//! `grants.rs` keeps the store credentials that come with a table. No error shows a secret.

mod grants;
mod options;
mod reply;
mod session;

use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, ensure};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::catalog::{Catalog, Outcome, Snapshots};
use super::metadata::Metadata;
use crate::part::Context;
use crate::protocol::http;
use crate::store::StoreOptions;
use grants::{Grants, Properties, StorageCredential};
pub use options::CatalogOptions;
use reply::Reply;
use session::Session;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');

/// A client of one catalog. A clone renews its OAuth token by itself, and shares `grants`.
#[derive(Clone)]
pub struct RestCatalog {
    pub session: Session,
    /// The routes are known once the catalog has been asked for its config.
    routes: Option<Routes>,
    /// The store credentials that have come with loaded tables, if the config asks for them.
    pub grants: Arc<Mutex<Grants>>,
}

#[derive(Clone)]
struct Routes {
    namespaces: String,
    /// What stands between a namespace's levels in a URL.
    separator: String,
}

/// The answer to a load.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Loaded {
    metadata_location: Option<String>,
    metadata: Metadata,
}

/// The rest of the answer to a load, which is read only if the config asks for credentials.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Vended {
    config: Option<Properties>,
    storage_credentials: Option<Vec<StorageCredential>>,
}

impl Routes {
    fn namespace(&self, name: &str) -> String {
        let levels = name.split('.').map(|level| utf8_percent_encode(level, ESCAPED).to_string());
        format!("{}/{}", self.namespaces, levels.collect::<Vec<_>>().join(&self.separator))
    }

    fn table(&self, table: &str) -> String {
        let (namespace, name) = table.rsplit_once('.').unwrap_or_default();
        format!("{}/tables/{}", self.namespace(namespace), utf8_percent_encode(name, ESCAPED))
    }
}

impl RestCatalog {
    /// Opens no socket.
    pub fn new(options: &CatalogOptions, store: &StoreOptions, context: &Context) -> Result<Self> {
        let session = Session::new(options, store, context)?;
        Ok(Self { session, routes: None, grants: Arc::default() })
    }

    /// Creates a table and the namespaces above it, and returns the table. Another writer may come
    /// first at any step.
    pub fn create(&mut self, table: &str, mut request: Json) -> Result<Metadata> {
        let (namespace, name) = table.rsplit_once('.').unwrap_or_default();
        let namespace_url = self.routes()?.namespace(namespace);
        let mut described = self.session.call(Method::GET, &namespace_url, None)?;
        if described.status == StatusCode::NOT_FOUND {
            self.create_namespace(namespace).context("cannot create its namespace")?;
            described = self.session.call(Method::GET, &namespace_url, None)?;
        }
        request["name"] = name.into();
        // Nessie fails on a request that leaves this out.
        request["stage-create"] = false.into();
        let tables_url = format!("{namespace_url}/tables");
        let mut reply = self.session.call(Method::POST, &tables_url, Some(&request))?;

        // Glue chooses no location itself, and some other catalogs accept only their own choice.
        if reply.status == StatusCode::BAD_REQUEST && request.get("location").is_none() {
            let described: Json = described.json().unwrap_or_default();
            let folder = described["properties"]["location"].as_str().with_context(|| {
                format!("{}; if the table needs a folder, set `location`", reply.describe())
            })?;
            let folder = folder.trim_end_matches('/').replacen("s3a://", "s3://", 1);
            request["location"] = format!("{folder}/{name}").into();
            reply = self.session.call(Method::POST, &tables_url, Some(&request))?;
        }
        if reply.status != StatusCode::CONFLICT {
            reply.check()?;
        }
        let created = self.load(table, Snapshots::Heads)?;
        created.with_context(|| match reply.check() {
            Ok(()) => "it has been created, yet is not there".to_owned(),
            Err(refusal) => refusal.to_string(),
        })
    }

    /// Creates a namespace, and first its parent if the catalog asks for that.
    fn create_namespace(&mut self, name: &str) -> Result<()> {
        let url = self.routes()?.namespaces;
        let request = json!({ "namespace": name.split('.').collect::<Vec<_>>(), "properties": {} });
        let mut reply = self.session.call(Method::POST, &url, Some(&request))?;
        // Catalogs differ in how they say that the parent is missing.
        if matches!(reply.status.as_u16(), 400 | 404 | 409)
            && let Some((parent, _)) = name.rsplit_once('.')
        {
            self.create_namespace(parent)?;
            reply = self.session.call(Method::POST, &url, Some(&request))?;
        }
        if reply.status == StatusCode::CONFLICT { Ok(()) } else { reply.check() }
    }

    fn routes(&mut self) -> Result<Routes> {
        if let Some(routes) = &self.routes {
            return Ok(routes.clone());
        }
        let CatalogOptions { url, warehouse, .. } = &self.session.options;
        let mut root = url.clone();
        let mut config_url = format!("{root}/v1/config");
        if let Some(warehouse) = warehouse {
            config_url += &format!("?warehouse={}", utf8_percent_encode(warehouse, ESCAPED));
        }
        let config: Json = self.session.call(Method::GET, &config_url, None)?.json()?;
        let [overrides, defaults] = ["overrides", "defaults"].map(|key| &config[key]);
        ensure!(overrides.is_object() || defaults.is_object(), "its answer is not a catalog's");
        if let Some(uri) = overrides["uri"].as_str() {
            let parsed = http::parse_url(uri).context("it names a `uri` that is not a URL")?;
            // A catalog behind a proxy for TLS may know only its plain address. The login must not
            // go there, and the configured URL has just been shown to work.
            if parsed.scheme() == "https" || !is_https(&root) {
                root = options::root_url(uri);
            }
        }
        let get = |key: &str| overrides[key].as_str().or(defaults[key].as_str());
        let base = format!("{root}/v1/{}", get("prefix").unwrap_or_default());
        let namespaces = format!("{}/namespaces", base.trim_end_matches('/'));
        let separator = get("namespace-separator").unwrap_or("%1F").to_owned();
        Ok(self.routes.insert(Routes { namespaces, separator }).clone())
    }

    /// Returns whether the configured URL is encrypted.
    pub fn is_https(&self) -> bool {
        is_https(&self.session.options.url)
    }

    /// Makes a request to a table's URL, and has `read` interpret the answer.
    fn ask<T>(
        &mut self,
        table: &str,
        query: &str,
        body: Option<&Json>,
        read: impl FnOnce(Reply) -> Result<T>,
    ) -> Result<T> {
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let url = self.routes().map(|routes| routes.table(table) + query);
        let outcome = url.and_then(|url| self.session.call(method, &url, body)).and_then(read);
        outcome.map_err(|error| anyhow!("the catalog at {}: {error:#}", self.session.options.url))
    }
}

fn is_https(url: &str) -> bool {
    http::parse_url(url).is_some_and(|url| url.scheme() == "https")
}

impl Catalog for RestCatalog {
    fn load(&mut self, table: &str, snapshots: Snapshots) -> Result<Option<Metadata>> {
        let query = if snapshots == Snapshots::Heads { "?snapshots=refs" } else { "" };
        let wants_credentials = self.session.options.vended_credentials;
        let read = |reply: Reply| {
            if reply.is_missing() {
                return Ok(None);
            }
            let vended = if wants_credentials { Some(reply.json::<Vended>()?) } else { None };
            Ok(Some((reply.json::<Loaded>()?, vended)))
        };
        let Some((loaded, vended)) = self.ask(table, query, None, read)? else { return Ok(None) };
        let mut metadata = loaded.metadata;
        metadata.metadata_location = loaded.metadata_location;
        if let Some(vended) = vended {
            self.grants.lock().note(
                table,
                &[metadata.location.clone(), metadata.folder("data"), metadata.folder("metadata")],
                &vended.config.unwrap_or_default(),
                &vended.storage_credentials.unwrap_or_default(),
                &*self.session.context.clock,
            );
        }
        Ok(Some(metadata))
    }

    fn commit(&mut self, table: &str, request: &Json) -> Result<Outcome> {
        self.ask(table, "", Some(request), |reply| {
            if reply.status == StatusCode::CONFLICT {
                return Ok(Outcome::Conflict(reply.describe()));
            }
            // A page that a proxy sends with a 200 is no sign that the table has the commit.
            let answer: Committed = reply.json()?;
            ensure!(answer.metadata.is_some(), "its answer is not a catalog's");
            Ok(Outcome::Applied)
        })
    }
}

/// The answer to a commit, of which only the shape matters.
#[derive(Deserialize)]
struct Committed {
    metadata: Option<serde::de::IgnoredAny>,
}
