//! Checks a sink's URL, and opens the store that the URL names.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::cloud::{CloudStore, azure, gcs, s3, s3_address};
use super::hdfs::HdfsStore;
use super::interface::Store;
use super::local::LocalStore;
use super::options::StoreOptions;
use super::setup::Setup;
use crate::base::disk;
use crate::options::{Problem, Section};

const SCHEMES: &[&str] = &["file", "s3", "gs", "az", "hdfs"];

/// The folder or prefix that objects are written to. The ledger records destinations, so a
/// destination holds no secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Destination {
    /// An absolute path, or a URL of the form `scheme://bucket/prefix`.
    /// The server's URL, where the scheme alone does not determine the server.
    pub url: String,
    pub endpoint: Option<String>,
}

impl Destination {
    /// Parses `written`, which is the value of the config key `key`.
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
        if key == "url" && scheme != "s3" && options.encryption.is_some() {
            return Err(section.problem("store.encryption", "only an s3:// store can do this"));
        }
        let local = |path: &std::path::Path| {
            Ok(Self {
                url: section.absolute_path(path).to_string_lossy().into_owned(),
                endpoint: None,
            })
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
        check_authority(&scheme, bucket).map_err(|message| section.problem(key, message))?;
        object_store::path::Path::parse(prefix).map_err(|error| section.problem(key, error))?;
        let endpoint = match scheme.as_str() {
            "s3" => options.endpoint.clone().or_else(s3::default_endpoint),
            "az" => Some(azure::endpoint(options).ok_or_else(|| {
                section.problem(key, "name the storage account: store = { account = \"…\" }")
            })?),
            "gs" => options.endpoint.clone(),
            _ => None,
        };
        let endpoint = endpoint.map(|endpoint| endpoint.trim().trim_end_matches('/').to_owned());
        if options.endpoint.is_none()
            && endpoint.as_ref().is_some_and(|endpoint| endpoint.starts_with("http://"))
            && !options.allows_http(if scheme == "az" {
                "AZURE_ALLOW_HTTP"
            } else {
                "AWS_ALLOW_HTTP"
            })
        {
            let message = "the environment names an endpoint that is not encrypted; use https, or \
                           add store = { allow_http = true }";
            return Err(section.problem(key, message));
        }
        if scheme == "s3"
            && let Some(endpoint) = &endpoint
        {
            check_virtual_host(section, endpoint, bucket, options)?;
        }
        Ok(Self { url: format!("{scheme}://{rest}"), endpoint })
    }

    /// Returns the destination of the folder or object `name` below this destination.
    pub fn join(&self, name: &str) -> Self {
        Self { url: format!("{}/{name}", self.url.trim_end_matches('/')), ..self.clone() }
    }

    /// Makes a client for the destination, without opening a socket.
    pub fn open(&self, options: &StoreOptions, setup: &Setup) -> Result<Arc<dyn Store>> {
        let Some((scheme, rest)) = self.split_scheme() else {
            let disk = setup.disk.clone();
            let root = self.url.clone().into();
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
            "az" => azure::client(bucket, self.endpoint.as_deref(), options)?,
            "gs" => gcs::client(bucket, self.endpoint.as_deref(), options)?,
            "hdfs" => return Ok(Arc::new(HdfsStore::new(bucket, prefix, options, setup))),
            _ => bail!("this build cannot write to {scheme}://"),
        };
        Ok(Arc::new(CloudStore {
            client,
            prefix: prefix.to_owned(),
            allow_unconditional_put: options.allow_unconditional_put,
            storage_class: options.storage_class.as_ref().map(|class| class.trim().to_owned()),
            rewrite_pause: if scheme == "gs" { gcs::REWRITE_PAUSE } else { Duration::ZERO },
            link: Arc::default(),
            setup: setup.clone(),
        }))
    }

    /// Splits the URL at `://`. Returns `None` for a local path, even if the path contains `://`.
    pub fn split_scheme(&self) -> Option<(&str, &str)> {
        if self.url.starts_with('/') { None } else { self.url.split_once("://") }
    }
}

/// Checks that the bucket's name can be put in front of the endpoint's host name, if the config
/// asks for that.
fn check_virtual_host(
    section: &Section<'_>,
    endpoint: &str,
    bucket: &str,
    options: &StoreOptions,
) -> Result<(), Problem> {
    if !s3::is_virtual_hosted(options) {
        return Ok(());
    }
    if s3_address::names_bucket(endpoint, bucket) {
        let message = format!(
            "the endpoint has the name `{bucket}` in it, and so is taken for the bucket's own \
             address; if that is the server's name, put `{bucket}.` before it"
        );
        section.warn("store.endpoint", message);
    }
    let address = s3_address::with_bucket_in_host(endpoint, bucket);
    address.map(drop).map_err(|error| section.problem("store.virtual_hosted", error))
}

/// Checks the part of a URL between `://` and the path.
fn check_authority(scheme: &str, authority: &str) -> Result<(), &'static str> {
    if scheme == "hdfs" {
        let is_server = url::Url::parse(&format!("hdfs://{authority}/")).is_ok();
        if !is_server || authority.contains(['@', '?', '#']) {
            return Err("write \"hdfs://host:8020/path\" or \"hdfs://nameservice/path\"; \
                        a user name goes under `store`");
        }
        return Ok(());
    }
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    if authority.is_empty() || !authority.chars().all(is_legal) {
        return Err("a bucket's name has only letters, digits, `-`, `.` and `_`; \
                    a server and its credentials go under `store`");
    }
    Ok(())
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)?;
        self.endpoint.iter().try_for_each(|endpoint| write!(f, " at {endpoint}"))
    }
}
