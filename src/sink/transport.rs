//! What a streaming sink implements, so that the driver in `stream` can run it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::sync::Notify;

use crate::channel::{Channel, Watermark};
use crate::event::Event;
use crate::fields::Rejection;
use crate::options::Interval;
use crate::part::Context;
use crate::protocol::hop::{Reply, Request};

/// How long a request under way may still take after a reload has halted its sink.
const AFTER_HALT: Duration = Duration::from_secs(5);

pub trait StreamOptions: Send + Sync {
    /// Says in a few words where the events go. It opens no socket.
    fn describe(&self) -> String;

    /// Builds the transport without connecting, since a peer that is down must not stop the start.
    fn transport(&self, context: &Context) -> Result<Box<dyn Transport>>;

    /// Builds a link, if the peer may turn out to speak the hop. It opens no socket.
    fn link(&self, _context: &Context) -> Result<Option<Box<dyn Link>>> {
        Ok(None)
    }
}

/// Delivers events at least once. It runs on the sink's own thread, so it may block, though not for
/// ever.
pub trait Transport: Send {
    /// Tries the peer without sending an event, for `check --connect`.
    fn probe(&mut self) -> Result<()>;

    /// Settles as many events from the start of `events` as it likes. The rest are offered again at
    /// once. After an error all of them are offered again, with backoff. `events` is never empty.
    fn deliver(&mut self, events: &[Event<'_>], entries: LogEntries<'_>) -> Result<Settled>;
}

/// Gives the entry of the offered event with this index.
pub type LogEntries<'a> = &'a dyn Fn(usize) -> LogEntry;

/// Where an event stands in its channel. It is the same whenever the event is offered, also after a
/// crash, so a peer can tell a repeat by it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LogEntry {
    pub channel_id: u64,
    pub frame_offset: u64,
    /// The frame's arrival time and checksum.
    pub frame_digest: u64,
    /// The event's index in its frame.
    pub index: u32,
    pub arrival_ms: i64,
}

/// The error by which a transport says that its peer speaks the hop, and should be reached by the
/// link.
#[derive(Debug)]
pub struct SpeaksHop;

/// Carries the messages of a hop, in order. No call waits for the peer.
pub trait Link: Send {
    fn settings(&self) -> &LinkSettings;

    /// Begins to connect. `wake_up` is notified whenever `poll` or `has_room` may have a new
    /// answer.
    fn open(&mut self, wake_up: &Arc<Notify>);

    /// Drops whatever is on its way, in both directions.
    fn close(&mut self);

    /// Returns whether the link should be given more requests now. `send` accepts a request either
    /// way.
    fn has_room(&self) -> bool;

    fn send(&mut self, request: Request);

    fn poll(&mut self) -> Option<LinkEvent>;

    /// Returns the channel that the link leads to, if the link ends in this agent. Events there
    /// still wait to be published.
    fn buffer(&self) -> Option<&Arc<Channel>> {
        None
    }

    /// Gives a local buffer the watermark, once all events that it covers are settled. Other agents
    /// get the watermark in a report instead.
    fn pass_on(&mut self, _watermark: &Watermark) {}
}

/// The settings of a link. A zero duration is no limit.
pub struct LinkSettings {
    pub peer: String,
    pub timeout: Duration,
    pub reconnect_interval: Duration,
    /// The most events in one request.
    pub batch_size: usize,
}

pub enum LinkEvent {
    /// The link has connected to a peer that speaks the hop, and that takes requests of this size.
    Hop {
        bytes_max: usize,
    },
    /// The peer does not speak the hop, so the transport must be used.
    Plain,
    Reply(Reply),
    Lost(String),
}

impl Default for LinkSettings {
    fn default() -> Self {
        Self {
            peer: String::new(),
            timeout: Duration::ZERO,
            reconnect_interval: Duration::ZERO,
            batch_size: usize::MAX,
        }
    }
}

impl std::fmt::Display for SpeaksHop {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the peer speaks the hop")
    }
}

/// The outcome of one call of [`Transport::deliver`].
#[derive(Debug, Default)]
pub struct Settled {
    /// The number of events from the start that are acknowledged or refused.
    pub events: usize,
    /// The number of bytes that went to the peer.
    pub bytes: u64,
    /// The settled events that the peer will never take, each after its index.
    pub refused: Vec<(usize, Rejection)>,
}

impl Settled {
    pub fn acknowledged(events: usize, bytes: usize) -> Self {
        Self { events, bytes: bytes as u64, ..Self::default() }
    }

    pub fn first_refused(reason: &'static str, detail: impl Into<String>) -> Self {
        Self { events: 1, bytes: 0, refused: vec![(0, Rejection::new(reason, detail))] }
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
