//! The task that keeps up with the node's pods, by one list and then one watch.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;

use super::pod::{Pod, PodId};
use crate::base::backoff::Backoff;
use crate::protocol::kubernetes::{ApiServer, Change, Metadata};
use crate::telemetry::Stats;

const WATCHING: &str = "watching pods";
/// A watch that is resumed first reports the pods that came and went meanwhile, which no list has.
/// So a list replaces the watch only once the watch has been silent for this long.
const CAUGHT_UP_AFTER: Duration = Duration::from_secs(1);

/// What the task and the source tell one another.
#[derive(Default)]
pub struct WatchState {
    /// The pods that are new or changed, by their `uid`, until the source takes them.
    pub changed: HashMap<String, (PodId, Pod)>,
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
    server: ApiServer,
    node: String,
    state: Arc<Mutex<WatchState>>,
    stats: Arc<Stats>,
    caught_up_after: Duration,
}

impl WatchState {
    fn note(&mut self, metadata: Metadata, is_present: bool) {
        let uid = metadata.uid.clone();
        let (id, pod) = Pod::with_id(metadata);
        if is_present {
            self.present.insert(id.clone());
        } else {
            self.present.remove(&id);
        }
        self.changed.insert(uid, (id, pod));
    }
}

impl Watcher {
    pub fn new(
        server: ApiServer,
        node: String,
        state: Arc<Mutex<WatchState>>,
        stats: Arc<Stats>,
    ) -> Self {
        Self { server, node, state, stats, caught_up_after: CAUGHT_UP_AFTER }
    }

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
            let Ok(change) = tokio::time::timeout(self.caught_up_after, watch.next()).await else {
                *backoff = Backoff::default();
                if self.state.lock().wants_list {
                    // The silence may be an outage. If the list fails, the version stays as it is.
                    *since = self.list().await?;
                    return Ok(());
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
            self.state.lock().note(metadata, is_present);
        }
        *version = None;
        Ok(())
    }

    /// Lists the pods, and returns the list's version.
    async fn list(&self) -> Result<String> {
        let began = Instant::now();
        let list = self.server.list_pods(&self.node).await?;
        let mut state = self.state.lock();
        state.present.clear();
        for pod in list.items.into_iter().flatten() {
            let is_present = true;
            state.note(pod.metadata, is_present);
        }
        state.listed_at = Some(began);
        state.wants_list = false;
        Ok(list.metadata.resource_version)
    }
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use axum::http::Uri;

    use super::*;
    use crate::telemetry::Role;

    #[tokio::test]
    async fn an_answer_that_is_no_list_proves_nothing_and_the_watch_can_resume() {
        let answer = |uri: Uri| async move {
            if uri.to_string().contains("watch=true") {
                Body::from_stream(futures::stream::pending::<std::io::Result<Vec<u8>>>())
            } else {
                Body::from(r#"{"kind":"Status","metadata":{}}"#)
            }
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        let server = ApiServer { url, token_file: None, tls: None };
        let stats = Stats::new(Role::Source, "pods");
        let mut watcher = Watcher::new(server, "n1".into(), Arc::default(), stats);
        watcher.caught_up_after = Duration::from_millis(1);
        watcher.state.lock().wants_list = true;

        let mut version = Some("7".to_owned());
        let error = watcher.watch(&mut version, &mut Backoff::default()).await.unwrap_err();
        assert_eq!(error.to_string(), "the answer is not a list of pods");
        assert_eq!(version.as_deref(), Some("7"));
        assert_eq!(watcher.state.lock().listed_at, None);
    }
}
