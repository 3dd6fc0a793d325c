//! What a streaming sink implements, so that the driver in `stream` can run it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::sync::Notify;

use crate::channel::{Channel, Watermark};
use crate::event::Event;
use crate::options::Interval;
use crate::part::Context;
use crate::protocol::hop::{Reply, Request};

/// The reason and the detail for an event that no request to its peer can hold.
pub const TOO_LARGE: (&str, &str) =
    ("too_large", "it is too large for one request, or has too many headers");
const AFTER_HALT: Duration = Duration::from_secs(5);

pub trait StreamOptions: Send + Sync {
    /// Where the events go, in a few words. Opens no socket.
    fn describe(&self) -> String;

    /// Needs no peer: one that is down must not stop the start.
    fn transport(&self, context: &Context) -> Result<Box<dyn Transport>>;

    /// For a peer that may turn out to speak the hop. Opens no socket.
    fn link(&self, _context: &Context) -> Result<Option<Box<dyn Link>>> {
        Ok(None)
    }
}

/// Runs on the sink's own thread, so it may block, though not for ever.
pub trait Transport: Send {
    /// Tries the peer without sending an event, for `check --connect`.
    fn probe(&mut self) -> Result<()>;

    /// Settles as many events from the start as it likes. The rest are offered again at once, and
    /// after an error all of them are, with backoff. `events` is never empty.
    fn deliver(&mut self, events: &[Event<'_>]) -> Result<Settled>;
}

/// A transport's error for a peer that should be reached by its link.
#[derive(Debug)]
pub struct SpeaksHop;

/// Carries the messages of a hop, in order. No call waits for the peer.
pub trait Link: Send {
    fn terms(&self) -> &Terms;

    /// Begins to connect. `wake_up` is notified whenever there may be news or room.
    fn open(&mut self, wake_up: &Arc<Notify>);

    /// Drops whatever is on its way, in both directions.
    fn close(&mut self);

    /// Whether it should be given more now. `send` takes any request.
    fn has_room(&self) -> bool;

    fn send(&mut self, request: Request);

    fn poll(&mut self) -> Option<Heard>;

    /// The channel in this agent that it leads to, where events still wait to be published.
    fn buffer(&self) -> Option<&Arc<Channel>> {
        None
    }

    /// Everything that `watermark` speaks of is settled. Other agents get it in a report.
    fn pass_on(&mut self, _watermark: &Watermark) {}
}

/// A zero duration is no limit.
pub struct Terms {
    pub peer: String,
    pub timeout: Duration,
    pub reconnect_interval: Duration,
    /// The most events in one request.
    pub batch_size: usize,
}

pub enum Heard {
    /// Connected to a peer that speaks the hop, and takes requests of this size.
    Hop {
        bytes_max: usize,
    },
    /// The peer does not speak it.
    Plain,
    Reply(Reply),
    Lost(String),
}

impl Default for Terms {
    fn default() -> Self {
        let (peer, timeout, reconnect_interval) = Default::default();
        Self { peer, timeout, reconnect_interval, batch_size: usize::MAX }
    }
}

impl std::fmt::Display for SpeaksHop {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the peer speaks the hop")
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
