//! What a streaming sink implements, so that the driver in `stream` or a group can run it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};

use super::rejected::RejectedFormat;
use crate::channel::{Channel, Watermark};
use crate::event::Event;
use crate::options::Interval;
use crate::part::Context;

const AFTER_HALT: Duration = Duration::from_secs(5);

pub trait StreamOptions: Send + Sync {
    /// Where the events go, in a few words. Opens no socket.
    fn describe(&self) -> String;

    /// Needs no peer: one that is down must not stop the start.
    fn transport(&self, context: &Context) -> Result<Box<dyn Transport>>;

    fn rejected_format(&self) -> RejectedFormat {
        RejectedFormat::default()
    }
}

/// Runs on the sink's own thread, so it may block, though not for ever.
pub trait Transport: Send {
    /// Tries the peer without sending an event, for `check --connect`.
    fn probe(&mut self) -> Result<()>;

    /// Settles as many events from the start as it likes. The rest are offered again at once, and
    /// after an error all of them are, with backoff. `events` is never empty.
    fn deliver(&mut self, events: &[Event<'_>]) -> Result<Settled>;

    /// Everything that `watermark` speaks of is settled. For a transport that can pass it on.
    fn pass_on(&mut self, _watermark: &Watermark) {}

    /// Whether it has a place of its own for events that are marked rejected.
    fn takes_rejected(&self) -> bool {
        false
    }

    /// The channels in which delivered events still wait to be published.
    fn buffers(&self) -> Vec<Arc<Channel>> {
        Vec::new()
    }
}

#[derive(Debug, Default)]
pub struct Settled {
    /// How many from the start are acknowledged or refused.
    pub events: usize,
    /// What went to the peer.
    pub bytes: u64,
    /// Those of them that the peer will never take: the index, and a short fixed word for why.
    pub refused: Vec<(usize, &'static str)>,
    /// Why they were refused, in words, if there is more to say.
    pub detail: String,
}

impl Settled {
    pub fn acknowledged(events: usize, bytes: usize) -> Self {
        Self { events, bytes: bytes as u64, ..Self::default() }
    }

    pub fn first_refused(reason: &'static str, detail: impl Into<String>) -> Self {
        Self { events: 1, bytes: 0, refused: vec![(0, reason)], detail: detail.into() }
    }
}

/// Runs an exchange with a peer on the sink's thread. A zero `timeout` is no limit.
pub fn within<T>(
    context: &Context,
    timeout: Interval,
    exchange: impl Future<Output = Result<T>>,
) -> Result<T> {
    context.runtime.block_on(async {
        // A reload gives a request under way a moment, since cutting it off repeats its events.
        let halted = async {
            context.halt.cancelled().await;
            tokio::time::sleep(AFTER_HALT).await;
        };
        tokio::select! {
            outcome = exchange => outcome,
            () = halted => bail!("no answer before the reload"),
            () = tokio::time::sleep(timeout.0), if !timeout.0.is_zero() => {
                bail!("no answer within `timeout`, {:?}", timeout.0)
            }
        }
    })
}
