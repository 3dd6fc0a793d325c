//! The task that keeps up with the node's pods, by one list and then one watch.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;

use super::pod::{Pod, PodId};
use crate::base::backoff::Backoff;
use crate::protocol::kubernetes::{ApiServer, Change};
use crate::telemetry::Stats;

const WATCHING: &str = "watching pods";
/// A watch that has been silent this long has told all that it missed, and may make way for a list.
const CAUGHT_UP_AFTER: Duration = Duration::from_secs(1);

/// What the task and the source tell one another.
#[derive(Default)]
pub struct WatchState {
    /// The pods that are new or changed, until the source takes them.
    pub changed: HashMap<PodId, Pod>,
    /// The pods that exist, as far as is known.
    pub present: HashSet<PodId>,
    /// When the last successful list began. A pod that was made before then has been in `changed`,
    /// unless it was deleted unseen.
    pub listed_at: Option<Instant>,
    /// Whether the last request has failed.
    pub is_failing: bool,
    /// Whether the source waits for a list, to be sure that some pod does not exist.
    pub wants_list: bool,
}

pub struct Watcher {
    pub server: ApiServer,
    pub node: String,
    pub state: Arc<Mutex<WatchState>>,
    pub stats: Arc<Stats>,
}

impl Watcher {
    pub async fn run(self) {
        // A broken watch goes on from this version, so that it also learns of pods that came and
        // went meanwhile.
        let mut version = None;
        let mut backoff = Backoff::default();
        loop {
            if let Err(error) = self.watch(&mut version, &mut backoff).await {
                let origin = self.server.url.origin().ascii_serialization();
                let cause = format!("cannot watch the pods at {origin}: {error:#}; trying again");
                self.stats.fail(WATCHING, cause);
                self.state.lock().is_failing = true;
            }
            tokio::time::sleep(backoff.next_delay()).await;
        }
    }

    /// Follows one watch to its end. It lists first if there is no version to go on from.
    async fn watch(&self, version: &mut Option<String>, backoff: &mut Backoff) -> Result<()> {
        let since = match version {
            Some(since) => since,
            None => version.insert(self.list().await?),
        };
        let mut watch = self.server.watch_pods(&self.node, since).await?;
        self.stats.recover(WATCHING);
        self.state.lock().is_failing = false;
        loop {
            let Ok(change) = tokio::time::timeout(CAUGHT_UP_AFTER, watch.next()).await else {
                *backoff = Backoff::default();
                if self.state.lock().wants_list {
                    break;
                }
                continue;
            };
            let (metadata, is_present) = match change? {
                None => return Ok(()),
                Some(Change::Expired) => break,
                Some(Change::Bookmark(metadata)) => {
                    *since = metadata.resource_version;
                    continue;
                }
                Some(Change::Present(metadata)) => (metadata, true),
                Some(Change::Deleted(metadata)) => (metadata, false),
            };
            since.clone_from(&metadata.resource_version);
            let (id, pod) = Pod::with_id(metadata);
            let mut state = self.state.lock();
            if is_present {
                state.present.insert(id.clone());
            } else {
                state.present.remove(&id);
            }
            state.changed.insert(id, pod);
        }
        *version = None;
        Ok(())
    }

    /// Lists the pods, and returns the list's version.
    async fn list(&self) -> Result<String> {
        let began = Instant::now();
        let list = self.server.list_pods(&self.node).await?;
        let pods = list.items.into_iter().flatten().map(|pod| Pod::with_id(pod.metadata));
        let pods: HashMap<_, _> = pods.collect();
        let mut state = self.state.lock();
        state.present = pods.keys().cloned().collect();
        state.changed.extend(pods);
        state.listed_at = Some(began);
        state.wants_list = false;
        Ok(list.metadata.resource_version)
    }
}
