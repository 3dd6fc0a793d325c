//! What is known of a pod, and how a log's path names its pod.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::channel::CursorState;
use crate::event::HeaderBuf;
use crate::protocol::kubernetes::Metadata;

/// The most labels that become headers. A collector refuses an event with over 256 headers.
const LABEL_HEADERS_MAX: usize = 200;

/// The id under which the kubelet keeps a pod's logs. Unlike a name, it is never used again.
pub type PodId = String;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pod {
    pub labels: BTreeMap<String, String>,
    /// The kind and the name of the object that controls the pod.
    owner: Option<(String, String)>,
    /// Whether this is the API server's copy of a static pod, whose id is in an annotation.
    is_mirror: bool,
}

impl CursorState for Pod {
    const KIND: &'static str = "pod";

    fn from_format_1(_: &[u8]) -> Option<Self> {
        None
    }
}

impl Pod {
    pub fn with_id(metadata: Metadata) -> (PodId, Self) {
        let controller = metadata.owner_references.into_iter().find(|owner| owner.controller);
        let owner = controller.map(|owner| (owner.kind, owner.name));
        let static_id = metadata.annotations.static_id.filter(|id| is_id(id));
        let pod = Self { labels: metadata.labels, owner, is_mirror: static_id.is_some() };
        (static_id.unwrap_or(metadata.uid), pod)
    }

    /// Returns whether this is news about the pod that is known under the same id. Whoever creates
    /// a pod can write any id in its annotation, so a mirror never replaces an ordinary pod.
    pub fn replaces(&self, known: &Self) -> bool {
        self != known && (known.is_mirror || !self.is_mirror)
    }

    pub fn add_headers(&self, headers: &mut HeaderBuf) {
        if let Some((kind, name)) = &self.owner {
            headers.set_if_absent("owner_kind", kind.as_bytes());
            headers.set_if_absent("owner", name.as_bytes());
        }
        if let Some(deployment) = self.deployment() {
            headers.set_if_absent("deployment", deployment.as_bytes());
        }
        for (name, value) in self.labels.iter().take(LABEL_HEADERS_MAX) {
            headers.set_if_absent(&format!("label.{name}"), value.as_bytes());
        }
    }

    /// A Deployment names each of its ReplicaSets by its own name and the hash in this label.
    fn deployment(&self) -> Option<&str> {
        let (_, name) = self.owner.as_ref().filter(|(kind, _)| kind == "ReplicaSet")?;
        name.strip_suffix(self.labels.get("pod-template-hash")?)?.strip_suffix('-')
    }
}

/// What a path such as `/var/log/pods/NAMESPACE_NAME_ID/CONTAINER/0.log` tells of its pod.
#[derive(Clone, Copy)]
pub struct PodFolder<'a> {
    pub namespace: &'a str,
    pub id: &'a str,
}

impl<'a> PodFolder<'a> {
    pub fn of(log: &'a Path) -> Option<Self> {
        let folder = log.ancestors().nth(2)?.file_name()?.to_str()?;
        let (namespace, rest) = folder.split_once('_')?;
        let (_name, id) = rest.split_once('_')?;
        is_id(id).then_some(Self { namespace, id })
    }
}

fn is_id(text: &str) -> bool {
    (32..=64).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

/// Returns whether the kubelet runs the pod from a file. Such a pod's id is a plain hash.
pub fn is_static(id: &str) -> bool {
    !id.contains('-')
}
