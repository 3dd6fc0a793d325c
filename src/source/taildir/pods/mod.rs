//! Gives the lines of a pod's log that pod's labels, owner and node, and selects pods.
//!
//! No line is sent with labels that are only guessed. While a log's pod is not known, its lines
//! wait in their file. If a list that began after the log was found lacks the pod too, the pod is
//! gone and its labels cannot be had, so its lines are rejected. The exception is a node on which
//! the server has shown no pod at all. Its name is probably misspelt, so the lines go on waiting.
//!
//! Each pod is stored as a cursor of the source, until it is deleted and no log of it is left. So
//! its labels outlast the pod, a restart and an outage of the API server. This file has those rules,
//! and `watch.rs` the task that talks to the server.

mod options;
mod pod;
mod selector;
mod watch;

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Instrument;

use crate::channel::{Change, Cursor};
use crate::event::{Batch, BatchBuilder, Event, HeaderBuf};
use crate::part::Context;
use crate::source::Outlet;
use crate::telemetry::{Metric, Stats};
pub use options::{Kubernetes, KubernetesOptions};
use pod::{Pod, PodFolder, PodId, is_static};
use watch::{WatchState, Watcher};

/// The start of the key of a pod's cursor. The pod's id follows.
pub const KEY_PREFIX: &[u8] = b"pod/";
pub const UNKNOWN_POD: &str = "unknown_pod";
const FINDING_NODE: &str = "finding its node";
/// How often the source looks for pods that are deleted and have no log. A pod is forgotten when it
/// is found twice in a row, since a single scan may miss a log.
const FORGET_EVERY: Duration = Duration::from_secs(60);
/// A static pod runs before the API server knows of it, and the kubelet may take this long to tell.
const STATIC_POD_WITHIN: Duration = Duration::from_secs(120);

pub struct Pods {
    options: Kubernetes,
    known: HashMap<PodId, Pod>,
    /// The pods whose cursors the channels lack, or must drop.
    unsaved: HashSet<PodId>,
    /// The pods that have a log and are not known. If a list that begins after the given time still
    /// lacks such a pod, the pod is gone.
    missing: HashMap<PodId, Instant>,
    /// The pods that were deleted and had no log at the last round of forgetting.
    unused: HashSet<PodId>,
    forget_at: Instant,
    /// These two are copied from the watch together with its pods, so that `known` has every pod
    /// of the list that `listed_at` dates.
    listed_at: Option<Instant>,
    is_watch_failing: bool,
    /// Whether the server has shown any pod on the node since the start.
    has_seen_pod: bool,
    /// Whether lines wait because the server has shown no pod on the node.
    is_node_in_doubt: bool,
    watch: Arc<Mutex<WatchState>>,
    stats: Arc<Stats>,
    _ends_watch: DropGuard,
}

/// What is to be done with the next lines of a log.
pub enum Verdict {
    /// They are sent with these further headers.
    Send(HeaderBuf),
    /// The config does not select their pod.
    Filter,
    /// They are rejected, with this explanation.
    Reject(String),
}

impl Pods {
    /// Restores the stored pods, and starts the watch.
    pub fn open(options: &Kubernetes, context: &Context, outlet: &Outlet) -> anyhow::Result<Self> {
        let mut known = HashMap::new();
        let mut unsaved = HashSet::new();
        for key in outlet.keys(KEY_PREFIX) {
            let id = String::from_utf8_lossy(&key[KEY_PREFIX.len()..]).into_owned();
            let Some(stored) = outlet.resume(&key) else { continue };
            if !stored.is_agreed {
                unsaved.insert(id.clone());
            }
            known.extend(stored.furthest.state().map(|pod| (id, pod)));
        }
        let stats = context.stats.clone();
        let watch = Arc::<Mutex<WatchState>>::default();
        let server = options.server()?;
        let node = options.node.clone();
        let watcher = Watcher::new(server, node, watch.clone(), stats.clone());
        let end = CancellationToken::new();
        let task = end.clone().run_until_cancelled_owned(watcher.run());
        context.runtime.spawn(task.instrument(stats.span().clone()));
        Ok(Self {
            options: options.clone(),
            known,
            unsaved,
            missing: HashMap::new(),
            unused: HashSet::new(),
            forget_at: Instant::now(),
            listed_at: None,
            is_watch_failing: false,
            has_seen_pod: false,
            is_node_in_doubt: false,
            watch,
            stats,
            _ends_watch: end.drop_guard(),
        })
    }

    /// Returns whether lines may wait for a fault that has been reported, and may not end soon.
    pub fn is_failing(&self) -> bool {
        self.is_watch_failing || self.is_node_in_doubt
    }

    /// Takes over what the watch has learned. `logs` are the paths of all logs that may still be
    /// read. Returns the changes to the pods' cursors, which must be written before further lines.
    pub fn update<'a>(&mut self, logs: impl Iterator<Item = &'a Path>) -> io::Result<Vec<Change>> {
        let mut watch = self.watch.lock();
        self.listed_at = watch.listed_at;
        self.is_watch_failing = watch.is_failing;
        for (_, (id, pod)) in watch.changed.drain() {
            self.has_seen_pod = true;
            if self.known.get(&id).is_none_or(|known| pod.replaces(known)) {
                self.unsaved.insert(id.clone());
                self.known.insert(id, pod);
            }
        }
        if self.listed_at.is_some() && Instant::now() >= self.forget_at {
            self.forget_at = Instant::now() + FORGET_EVERY;
            let with_logs: HashSet<_> = logs.filter_map(PodFolder::of).map(|it| it.id).collect();
            self.missing.retain(|id, _| with_logs.contains(id.as_str()));
            let is_unused =
                |id: &&PodId| !watch.present.contains(*id) && !with_logs.contains(id.as_str());
            let unused: HashSet<_> = self.known.keys().filter(is_unused).cloned().collect();
            for id in unused.intersection(&self.unused) {
                self.known.remove(id);
                self.unsaved.insert(id.clone());
            }
            self.unused = unused;
        }
        if self.is_node_in_doubt && (self.has_seen_pod || self.missing.is_empty()) {
            self.is_node_in_doubt = false;
            self.stats.recover(FINDING_NODE);
        }
        let change = |id: PodId| {
            let cursor = self.known.get(&id).map(|pod| Cursor::new(0, pod)).transpose()?;
            Ok(([KEY_PREFIX, id.as_bytes()].concat(), cursor))
        };
        self.unsaved.drain().map(change).collect()
    }

    /// Judges a log by its paths and by the headers that those give. Returns `None` if its lines
    /// must wait.
    pub fn judge(&mut self, paths: [&Path; 2], headers: &HeaderBuf) -> Option<Verdict> {
        let folder = paths.into_iter().find_map(PodFolder::of);
        let in_folder = folder.map(|folder| folder.namespace.as_bytes());
        let namespace = in_folder.or_else(|| headers.view().get("namespace"));
        if namespace.is_some_and(|namespace| !self.options.selects_namespace(namespace)) {
            return Some(Verdict::Filter);
        }
        let Some(PodFolder { id, .. }) = folder else {
            let detail = "the file's path names no pod, as the paths below /var/log/pods do";
            return Some(Verdict::Reject(detail.to_owned()));
        };
        // Stored labels may be outdated, so they are used only once the server has been asked.
        if self.listed_at.is_none() && !self.is_watch_failing {
            return None;
        }
        let Some(pod) = self.known.get(id) else { return self.judge_missing(id) };
        if !self.options.labels.matches(&pod.labels) {
            return Some(Verdict::Filter);
        }
        let mut headers = HeaderBuf::default();
        headers.set("node", self.options.node.as_bytes());
        headers.set("pod_uid", id.as_bytes());
        pod.add_headers(&mut headers);
        Some(Verdict::Send(headers))
    }

    fn judge_missing(&mut self, id: &str) -> Option<Verdict> {
        let now = Instant::now();
        let expected_from = if is_static(id) { now + STATIC_POD_WITHIN } else { now };
        let expected_from = *self.missing.entry(id.to_owned()).or_insert(expected_from);
        if self.listed_at.is_none_or(|listed_at| listed_at < expected_from) {
            self.watch.lock().wants_list |= now >= expected_from;
            return None;
        }
        let node = &self.options.node;
        if self.has_seen_pod {
            return Some(Verdict::Reject(format!(
                "the node {node:?} has no pod {id}; either the pod was deleted before the agent \
                 saw it, or `kubernetes.node` is wrong"
            )));
        }
        if !std::mem::replace(&mut self.is_node_in_doubt, true) {
            let cause = format!(
                "Kubernetes has no pod on the node {node:?}, so the lines wait in their files; \
                 set `kubernetes.node` to a name that `kubectl get nodes` shows"
            );
            self.stats.fail(FINDING_NODE, cause);
        }
        None
    }

    /// Carries a verdict out on a batch.
    pub fn apply(&self, verdict: Verdict, mut batch: Batch) -> Batch {
        match verdict {
            Verdict::Send(headers) => {
                batch.common.add_missing(headers.view(), HeaderBuf::default().view());
                batch
            }
            Verdict::Filter => {
                self.stats.add(Metric::SourceEvents, batch.events.into());
                self.stats.add(Metric::SourceFiltered, batch.events.into());
                Batch::default()
            }
            Verdict::Reject(detail) => {
                let mut rejected = BatchBuilder::default();
                for event in batch.iter() {
                    match event {
                        Event { rejected: Some(_), .. } => rejected.push(event),
                        _ => rejected.push_rejected(event, UNKNOWN_POD, &detail),
                    }
                }
                rejected.finish(batch.common)
            }
        }
    }
}
