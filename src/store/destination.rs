//! From a URL and the `store` keys to a store.

use std::fmt;
use std::sync::Arc;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::remote::RemoteStore;
use super::{LocalStore, Setup, Store, s3};
use crate::disk;
use crate::options::{Problem, Secret, Section};

const SCHEMES: &[&str] = &["file", "s3"];

/// Where objects go. Intents record it, so it holds no secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Destination {
    /// An absolute path, or `scheme://bucket/prefix`.
    pub url: String,
    pub endpoint: Option<String>,
}

/// A key that is left out is read from the environment.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StoreOptions {
    /// The URL of a server other than the provider's own, such as MinIO.
    pub endpoint: Option<String>,
    /// The bucket's region.
    pub region: Option<String>,
    /// With `secret_access_key`, static S3 credentials.
    pub access_key_id: Option<Secret>,
    /// The secret of `access_key_id`.
    pub secret_access_key: Option<Secret>,
    /// For temporary S3 credentials.
    pub session_token: Option<Secret>,
    /// Accept an `http://` endpoint.
    pub allow_http: Option<bool>,
    /// Put the bucket in the host name, not in the path.
    pub virtual_hosted: Option<bool>,
    /// Do not hash each object for its signature. Meant for TLS endpoints.
    pub unsigned_payload: Option<bool>,
    /// Publish to an endpoint that lacks create-only writes, looking before each write.
    pub allow_unconditional_put: bool,
}

impl StoreOptions {
    pub fn validate(&self, section: &Section<'_>) -> Result<(), Problem> {
        if self.access_key_id.is_some() != self.secret_access_key.is_some() {
            let message =
                "`access_key_id` and `secret_access_key` go together; give both or neither";
            return Err(section.problem("store", message));
        }
        let in_headers = [&self.access_key_id, &self.session_token].into_iter().flatten();
        let mut in_headers = in_headers.map(Secret::expose).chain(self.region.as_deref());
        if in_headers.any(|text| !text.trim().bytes().all(|byte| byte.is_ascii_graphic())) {
            let message = "a key id, token or region may hold only visible ASCII characters";
            return Err(section.problem("store", message));
        }
        let Some(endpoint) = &self.endpoint else { return Ok(()) };
        let message = match url::Url::parse(endpoint) {
            Ok(url) if !url.username().is_empty() || url.password().is_some() => {
                "credentials go in their own keys, not in the endpoint"
            }
            Ok(url) if url.scheme() == "https" => return Ok(()),
            Ok(url) if url.scheme() == "http" => {
                let allowed =
                    || std::env::var("AWS_ALLOW_HTTP").is_ok_and(|value| value != "false");
                if self.allow_http.unwrap_or_else(allowed) {
                    return Ok(());
                }
                "this endpoint is not encrypted; use https, or add allow_http = true"
            }
            _ => "the endpoint must be a URL such as \"https://minio.example.com:9000\"",
        };
        Err(section.problem("store.endpoint", message))
    }
}

impl Destination {
    /// Reads `written`, the value of `key`.
    pub fn parse(
        section: &Section<'_>,
        key: &str,
        written: &str,
        options: &StoreOptions,
    ) -> Result<Self, Problem> {
        let (scheme, rest) = written.trim().split_once("://").unwrap_or(("", written.trim()));
        let scheme = scheme.to_lowercase();
        if rest.is_empty() || rest.contains(char::is_control) {
            let message =
                format!("`{key}` must be a folder, or a URL such as \"s3://bucket/logs\"");
            return Err(section.problem(key, message));
        }
        let local = |path: &std::path::Path| {
            Ok(Self { url: section.resolve(path).to_string_lossy().into_owned(), endpoint: None })
        };
        match scheme.as_str() {
            "" => return local(rest.as_ref()),
            "file" => {
                let path = url::Url::parse(written).ok().and_then(|url| url.to_file_path().ok());
                let message = "a file URL has three slashes, as in \"file:///srv/logs\"";
                return local(&path.ok_or_else(|| section.problem(key, message))?);
            }
            known if SCHEMES.contains(&known) => {}
            _ => return Err(section.unknown(key, "URL scheme", &scheme, SCHEMES)),
        }
        let rest = rest.trim_end_matches('/');
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        if bucket.is_empty()
            || !bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        {
            let message = "a bucket's name has only letters, digits, `-`, `.` and `_`; \
                           a server and its credentials go under `store`";
            return Err(section.problem(key, message));
        }
        object_store::path::Path::parse(prefix).map_err(|error| section.problem(key, error))?;
        let endpoint = options.endpoint.clone().or_else(s3::default_endpoint);
        let endpoint = endpoint.map(|endpoint| endpoint.trim().trim_end_matches('/').to_owned());
        Ok(Self { url: format!("{scheme}://{rest}"), endpoint })
    }

    pub fn join(&self, name: &str) -> Self {
        Self { url: format!("{}/{name}", self.url.trim_end_matches('/')), ..self.clone() }
    }

    /// Makes a client. Opens no socket.
    pub fn open(&self, options: &StoreOptions, setup: &Setup) -> Result<Arc<dyn Store>> {
        let Some((scheme, rest)) =
            self.url.split_once("://").filter(|_| !self.url.starts_with('/'))
        else {
            let (disk, root) = (setup.disk.clone(), self.url.clone().into());
            return Ok(Arc::new(LocalStore::new(
                disk,
                root,
                setup.writer_id,
                disk::files_at_once(),
            )));
        };
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let client = match scheme {
            "s3" => s3::client(bucket, self.endpoint.as_deref(), options)?,
            _ => bail!("this build cannot write to {scheme}://"),
        };
        Ok(Arc::new(RemoteStore {
            client,
            prefix: prefix.to_owned(),
            allow_unconditional_put: options.allow_unconditional_put,
            setup: setup.clone(),
        }))
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)?;
        self.endpoint.iter().try_for_each(|endpoint| write!(f, " at {endpoint}"))
    }
}
