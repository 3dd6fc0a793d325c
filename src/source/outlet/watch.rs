//! Waiting for a source's channels.

use std::time::Duration;

use tokio::sync::watch;

use super::channels::Outlet;
use crate::channel::Progress;

/// A full disk gives no signal when it has room again, nor does an interceptor when it works again.
const RETRY_EVERY: Duration = Duration::from_millis(250);

pub struct ChannelWatch(Vec<watch::Receiver<Progress>>);

impl ChannelWatch {
    /// Make it before the write that may have to wait, so that no change is missed.
    pub fn new(outlet: &Outlet) -> Self {
        Self(outlet.channels.iter().map(|channel| channel.watch()).collect())
    }

    /// Ends when a channel has synced or freed space, or when it is time to try again anyway.
    pub async fn changed(&mut self) {
        let changes = self.0.iter_mut().map(|watch| Box::pin(watch.changed()));
        let _ = tokio::time::timeout(RETRY_EVERY, futures::future::select_all(changes)).await;
    }
}
