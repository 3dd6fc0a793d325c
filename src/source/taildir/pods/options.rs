//! The `kubernetes` table of a `taildir` source.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::selector::LabelSelector;
use crate::options::{OneOrMany, Options, Problem, Section};
use crate::protocol::http::{parse_url, resolve_tls};
use crate::protocol::kubernetes::ApiServer;
use crate::protocol::net::ClientTls;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct KubernetesOptions {
    /// The name of the node whose logs these are.
    node: String,
    /// Only the pods of these namespaces are collected. The default is all.
    namespaces: OneOrMany<String>,
    /// The pods of these namespaces are left out.
    exclude_namespaces: OneOrMany<String>,
    /// Only the pods that match this selector are collected, such as "app=web, tier notin (db)".
    labels: Option<LabelSelector>,
    /// The API server. By default the agent asks its own cluster, as its pod's service account.
    url: Option<String>,
    /// With `url`, a file that holds the bearer token.
    token_file: Option<PathBuf>,
    /// With `url`, the authority to trust and a client certificate.
    tls: Option<ClientTls>,
}

#[derive(Clone)]
pub struct Kubernetes {
    pub node: String,
    namespaces: Vec<String>,
    exclude_namespaces: Vec<String>,
    pub labels: LabelSelector,
    server: Option<ApiServer>,
}

impl Options for KubernetesOptions {
    type Resolved = Kubernetes;

    fn resolve(self, section: &Section<'_>) -> Result<Kubernetes, Problem> {
        let problem =
            |key: &str, message: &str| section.problem(&format!("kubernetes.{key}"), message);
        let node = self.node.trim().to_lowercase();
        if node.is_empty() {
            return Err(problem("node", "the key `node` is needed, such as \"${env:NODE_NAME}\""));
        }
        if !is_name(&node, &['-', '.']) {
            return Err(problem("node", "expected a node's name, such as \"worker-1\""));
        }
        // A name that no namespace can have would silently drop every line, or exclude nothing.
        let lists =
            [("namespaces", &self.namespaces), ("exclude_namespaces", &self.exclude_namespaces)];
        for (key, OneOrMany(names)) in lists {
            if !names.iter().all(|name| is_name(name, &['-'])) {
                let message =
                    "expected whole names in lower case, such as [\"shop\", \"kube-system\"]";
                return Err(problem(key, message));
            }
        }
        let server = match &self.url {
            Some(url) => Some(ApiServer {
                url: parse_url(url).ok_or_else(|| {
                    problem("url", "expected a URL such as \"https://host:6443\"")
                })?,
                token_file: self.token_file.map(|path| section.absolute_path(&path)),
                tls: resolve_tls(section, "kubernetes.", self.tls)?,
            }),
            None if self.token_file.is_some() || self.tls.is_some() => {
                return Err(problem("url", "`token_file` and `tls` need the key `url`"));
            }
            None => None,
        };
        if server.as_ref().is_some_and(|it| it.tls.is_some() && it.url.scheme() == "http") {
            return Err(problem("tls", "`tls` needs a URL that begins with https://"));
        }
        Ok(Kubernetes {
            node,
            namespaces: self.namespaces.0,
            exclude_namespaces: self.exclude_namespaces.0,
            labels: self.labels.unwrap_or_default(),
            server,
        })
    }
}

impl Kubernetes {
    /// Returns the server to ask. The default is looked for only now, so that a config can be
    /// checked outside its cluster.
    pub fn server(&self) -> anyhow::Result<ApiServer> {
        self.server.clone().map_or_else(ApiServer::of_own_cluster, Ok)
    }

    pub fn selects_namespace(&self, namespace: &[u8]) -> bool {
        let is_in = |list: &[String]| list.iter().any(|name| name.as_bytes() == namespace);
        (self.namespaces.is_empty() || is_in(&self.namespaces)) && !is_in(&self.exclude_namespaces)
    }
}

/// Returns whether the text has only lower-case letters, digits and the given punctuation.
fn is_name(text: &str, punctuation: &[char]) -> bool {
    let is_allowed = |it: char| matches!(it, 'a'..='z' | '0'..='9') || punctuation.contains(&it);
    !text.is_empty() && text.chars().all(is_allowed)
}
