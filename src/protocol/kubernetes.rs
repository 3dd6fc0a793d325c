//! Lists and watches the pods of one node, which is all that the agent asks of Kubernetes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use reqwest::header::{ACCEPT, HeaderMap};
use reqwest::{Response, StatusCode};
use serde::Deserialize;
use serde_json::value::RawValue;
use url::Url;

use super::http::{Endpoint, parse_url, read_body, send};
use super::net::ClientTls;
use crate::options::Secret;

/// The folder in which a pod finds its own token and its cluster's authority.
const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const ANSWER_WITHIN: Duration = Duration::from_secs(30);
/// The server is asked to end a watch after this long, so one that lasts much longer is dead.
const WATCH_FOR: Duration = Duration::from_secs(300);
/// The limit on a list, and on one event of a watch.
const ANSWER_BYTES_MAX: usize = 64 << 20;

#[derive(Clone)]
pub struct ApiServer {
    pub url: Url,
    /// This file is read for each request, since the kubelet replaces a token before it expires.
    pub token_file: Option<PathBuf>,
    pub tls: Option<ClientTls>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub uid: String,
    pub resource_version: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: Annotations,
    pub owner_references: Vec<Owner>,
}

#[derive(Default, Deserialize)]
pub struct Annotations {
    /// For a static pod, this is the id that the kubelet uses in place of the `uid`.
    #[serde(rename = "kubernetes.io/config.mirror")]
    pub static_id: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub kind: String,
    pub name: String,
    pub controller: bool,
}

#[derive(Deserialize)]
pub struct Object {
    pub metadata: Metadata,
}

#[derive(Deserialize)]
pub struct PodList {
    pub metadata: Metadata,
    pub items: Option<Vec<Object>>,
}

/// What a watch reports.
pub enum Change {
    /// A pod is new or has changed.
    Present(Metadata),
    Deleted(Metadata),
    /// No pod has changed up to this version.
    Bookmark(Metadata),
    /// The server cannot tell the changes since the given version, so a new list is needed.
    Expired,
}

pub struct Watch {
    response: Response,
    /// What has been received and not yet parsed. Each event is one line.
    unparsed: Vec<u8>,
}

impl ApiServer {
    /// Returns the server of the cluster in which the agent runs as a pod.
    pub fn of_own_cluster() -> Result<Self> {
        let [host, port] = ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"]
            .map(|name| std::env::var(name).unwrap_or_default());
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        let url = parse_url(&format!("https://{host}:{port}"))
            .context("the agent does not run in a pod, so `kubernetes.url` is needed")?;
        let folder = PathBuf::from(SERVICE_ACCOUNT);
        let tls = ClientTls { ca: Some(folder.join("ca.crt")), ..ClientTls::default() };
        Ok(Self { url, token_file: Some(folder.join("token")), tls: Some(tls) })
    }

    /// Returns the pods as they are now. The request names no version, since the server could then
    /// answer from a stale cache.
    pub async fn list_pods(&self, node: &str) -> Result<PodList> {
        let response = self.get(node, "PartialObjectMetadataList", &[], Duration::ZERO).await?;
        let body = read_body(response, ANSWER_BYTES_MAX).await?;
        let list = serde_json::from_slice(&body.context("the list of pods is over 64 MiB")?);
        // An error's `Status` has `metadata` too, and must not pass for a node without pods.
        list.ok()
            .filter(|list: &PodList| !list.metadata.resource_version.is_empty())
            .context("the answer is not a list of pods")
    }

    /// Starts to watch for the changes after a version.
    pub async fn watch_pods(&self, node: &str, version: &str) -> Result<Watch> {
        let seconds = WATCH_FOR.as_secs().to_string();
        let query = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", version),
            ("timeoutSeconds", seconds.as_str()),
        ];
        let response = self.get(node, "PartialObjectMetadata", &query, WATCH_FOR).await?;
        Ok(Watch { response, unparsed: Vec::new() })
    }

    /// Asks for the node's pods without their specs. `lasts` is how long the server is expected to
    /// keep the answer open, which is zero for a list.
    async fn get(
        &self,
        node: &str,
        kind: &str,
        query: &[(&str, &str)],
        lasts: Duration,
    ) -> Result<Response> {
        let client = self.endpoint()?.client(HeaderMap::new())?;
        let mut url = self.url.clone();
        url.set_path(&format!("{}/api/v1/pods", self.url.path().trim_end_matches('/')));
        url.query_pairs_mut()
            .append_pair("fieldSelector", &format!("spec.nodeName={node}"))
            .extend_pairs(query);
        let accept = format!("application/json;as={kind};g=meta.k8s.io;v=v1,application/json");
        let request = client.get(url).header(ACCEPT, accept).timeout(lasts + ANSWER_WITHIN);
        let response = tokio::time::timeout(ANSWER_WITHIN, send(request)).await;
        let response = response.context("it does not answer")??;
        match response.status() {
            status if status.is_success() || status == StatusCode::GONE => Ok(response),
            status if matches!(status.as_u16(), 401 | 403) => bail!(
                "it answered {status}; the agent's account must be allowed to `list` and `watch` \
                 pods in all namespaces"
            ),
            status => bail!("it answered {status}"),
        }
    }

    fn endpoint(&self) -> Result<Endpoint> {
        let read = |path: &PathBuf| {
            let token = std::fs::read_to_string(path);
            anyhow::Ok(token.with_context(|| format!("cannot read {path:?}"))?.parse::<Secret>()?)
        };
        let token = self.token_file.as_ref().map(read).transpose()?;
        Endpoint::new(self.url.clone(), token.as_ref(), self.tls.clone())
    }
}

impl Watch {
    /// Returns the next change, or `None` once the server has ended the watch. Cancelling the
    /// future loses nothing.
    pub async fn next(&mut self) -> Result<Option<Change>> {
        if self.response.status() == StatusCode::GONE {
            return Ok(Some(Change::Expired));
        }
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unparsed) {
                let line: Vec<_> = self.unparsed.drain(..=end).collect();
                return parse_change(&line).context("the watch sent a malformed event").map(Some);
            }
            if self.unparsed.len() > ANSWER_BYTES_MAX {
                bail!("an event of the watch is over 64 MiB");
            }
            match self.response.chunk().await.map_err(reqwest::Error::without_url)? {
                Some(chunk) => self.unparsed.extend_from_slice(&chunk),
                None => return Ok(None),
            }
        }
    }
}

fn parse_change(line: &[u8]) -> serde_json::Result<Change> {
    #[derive(Deserialize)]
    struct Event<'a> {
        r#type: &'a str,
        object: &'a RawValue,
    }

    let event: Event<'_> = serde_json::from_slice(line)?;
    let change = match event.r#type {
        "ADDED" | "MODIFIED" => Change::Present,
        "DELETED" => Change::Deleted,
        "BOOKMARK" => Change::Bookmark,
        // The usual error is 410, for a version that is too old. A new list mends the others too.
        _ => return Ok(Change::Expired),
    };
    serde_json::from_str(event.object.get()).map(|Object { metadata }| change(metadata))
}
