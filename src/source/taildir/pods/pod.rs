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
        let id = metadata.annotations.static_id.unwrap_or(metadata.uid);
        (id, Self { labels: metadata.labels, owner })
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

/// Returns the id in a path such as `/var/log/pods/NAMESPACE_NAME_ID/CONTAINER/0.log`.
pub fn pod_id_in(path: &Path) -> Option<&str> {
    let folder = path.ancestors().nth(2)?.file_name()?.to_str()?;
    let id = folder.splitn(3, '_').nth(2)?;
    let is_id = id.len() >= 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    is_id.then_some(id)
}

/// Returns whether the kubelet runs the pod from a file. Such a pod's id is a plain hash.
pub fn is_static(id: &str) -> bool {
    !id.contains('-')
}
