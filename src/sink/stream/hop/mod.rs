//! The sending end of one hop. It never waits and has no socket, so the simulation can drive it.
//!
//! An acknowledgement settles a range. A range that was sent but is not settled is *in doubt*, and
//! stays with its member until the member answers or `doubt.rs` frees it. `resend.rs` brings settled
//! ranges back if the member loses them.

pub mod doubt;
mod packing;
pub mod resend;
pub mod window;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use super::Fault;
use super::backlog::Backlog;
use super::backlog::tally::Counts;
use super::backlog::unpublished::Unpublished;
use super::rejected::Rejects;
use crate::channel::totals::Account;
use crate::part::Context;
use crate::protocol::hop::{Hello, Piece, Reply, Report, Request};
use crate::sink::transport::{Link, LinkEvent};
use crate::telemetry::{Metric, Timing};
use packing::{Limits, Packed, pack};
use window::Window;

const REPORT_EVERY: Duration = Duration::from_secs(1);
const TOO_LARGE: &str = "it is too large for one request, or has too many headers";
const COPIED: &str = "it has had other events under this sink's ids, so this data folder is a copy \
                      or was restored";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Closed,
    Opening,
    /// The peer does not speak the hop.
    Plain,
    Ready,
}

pub enum PeerStatus {
    /// The peer has acknowledged a range, or all that it was sent.
    Works,
    Failed(String),
}

pub struct Connection {
    pub link: Box<dyn Link>,
    pub stage: Stage,
    /// How long the peer's markers wait for a silent sender, as its last welcome said.
    pub peer_forget_sender_after: Option<Duration>,
    hello: Hello,
    context: Context,
    bytes_max: usize,
    /// The stream offset up to which the peer had everything at the welcome.
    peer_offset_at_connect: u64,
    /// The ranges that have been sent, which are the first of the member's ranges.
    in_flight: VecDeque<InFlight>,
    window: Window,
    /// The time at which each unanswered request was made.
    unanswered: VecDeque<Duration>,
    /// The time at which the peer last answered, or began to owe an answer.
    waiting_since: Duration,
    opened_at: Duration,
    has_delivered: bool,
    report_at: Duration,
    /// The accounts that this connection has carried, by id, or `None` if the peer takes none.
    sent_accounts: Option<BTreeMap<String, Account>>,
}

struct InFlight {
    number: u64,
    /// The stream offset whose acknowledgement settles the range.
    end: u64,
    bytes: u64,
    counts: Counts,
    sent_at: Duration,
}

impl Connection {
    pub fn new(link: Box<dyn Link>, hello: Hello, context: Context) -> Self {
        Self {
            link,
            stage: Stage::Closed,
            peer_forget_sender_after: None,
            hello,
            context,
            bytes_max: 0,
            peer_offset_at_connect: 0,
            in_flight: VecDeque::new(),
            window: Window::default(),
            unanswered: VecDeque::new(),
            waiting_since: Duration::ZERO,
            opened_at: Duration::ZERO,
            has_delivered: false,
            report_at: Duration::ZERO,
            sent_accounts: None,
        }
    }

    pub fn is_local(&self) -> bool {
        self.link.buffer().is_some()
    }

    pub fn open(&mut self, wake_up: &Arc<Notify>) {
        let now = self.context.clock.elapsed();
        self.waiting_since = now;
        self.opened_at = now;
        self.report_at = now;
        self.stage = Stage::Opening;
        self.window = Window::default();
        self.has_delivered = false;
        self.unanswered = [now].into();
        self.link.open(wake_up);
    }

    pub fn close(&mut self) {
        self.link.close();
        self.in_flight.clear();
        self.unanswered.clear();
        self.stage = Stage::Closed;
    }

    /// Handles what the peer has said. The caller must close the connection after a failure or a
    /// fault.
    pub fn listen(&mut self, backlog: &mut Backlog) -> Result<Option<PeerStatus>, Fault> {
        let mut status = None;
        let now = self.context.clock.elapsed();
        while let Some(event) = self.link.poll() {
            self.waiting_since = now;
            status = self.take(event, backlog)?.or(status);
            if let Some(PeerStatus::Failed(_)) = status {
                return Ok(status);
            }
        }
        let timeout = self.link.settings().timeout;
        if !self.unanswered.is_empty() && !timeout.is_zero() && now >= self.waiting_since + timeout
        {
            return Ok(self.failure(format!("no answer within `timeout`, {timeout:?}")));
        }
        if self.is_due_for_renewal() && self.in_flight.is_empty() {
            self.close();
        }
        Ok(status)
    }

    fn take(
        &mut self,
        event: LinkEvent,
        backlog: &mut Backlog,
    ) -> Result<Option<PeerStatus>, Fault> {
        let member = &self.hello.member;
        let stats = &self.context.stats;
        match (self.stage, event) {
            (_, LinkEvent::Lost(cause)) => return Ok(self.failure(cause)),
            (Stage::Opening, LinkEvent::Plain) => {
                doubt::give_up_on(backlog, member, "their peer no longer speaks the hop", stats);
                resend::leave_to_peer(backlog, member, "its peer does not speak the hop", stats)?;
                self.close();
                self.stage = Stage::Plain;
            }
            (Stage::Opening, LinkEvent::Hop { bytes_max }) => {
                self.bytes_max = bytes_max;
                self.unanswered = [self.waiting_since].into();
                let known = backlog.ledger.state().unpublished().members.get(member);
                let acknowledged = known.map_or(0, |known| known.acknowledged);
                self.link.send(Request::Hello(Hello { acknowledged, ..self.hello.clone() }));
            }
            (
                Stage::Opening,
                LinkEvent::Reply(Reply::Welcome { position, forget_sender_after_ms, takes_totals }),
            ) => {
                if !doubt::fits(backlog, member, position)? {
                    let channel = &backlog.channel.stats().name;
                    return Ok(self.failure(format!(
                        "{COPIED}; stop the agent and run \
                         `spoolway channel settle {channel} --sink {} --new-id`",
                        self.hello.sink
                    )));
                }
                let peer = if self.is_local() { None } else { Some(&*self.link.settings().peer) };
                resend::review_welcome(backlog, member, peer, position, stats)?;
                self.note_answer();
                self.stage = Stage::Ready;
                self.sent_accounts = takes_totals.then(BTreeMap::new);
                self.peer_offset_at_connect = position.least;
                self.peer_forget_sender_after = Some(Duration::from_millis(forget_sender_after_ms));
            }
            (Stage::Ready, LinkEvent::Reply(Reply::Synced { stream_offset, published }))
                if !self.unanswered.is_empty() =>
            {
                self.note_answer();
                let has_settled = self.settle(stream_offset, backlog)?;
                Unpublished::note_published(&mut backlog.ledger, &self.hello.member, published)?;
                return Ok((has_settled || self.in_flight.is_empty()).then_some(PeerStatus::Works));
            }
            (stage, LinkEvent::Reply(Reply::Closing { cause, position })) => {
                if let (Stage::Ready, Some(position)) = (stage, position) {
                    doubt::take_back(backlog, member, position, self.is_local(), stats)?;
                    Unpublished::note_published(&mut backlog.ledger, member, position.published)?;
                }
                return Ok(self.failure(cause));
            }
            _ => return Ok(self.failure("it answered out of turn".to_owned())),
        }
        Ok(None)
    }

    fn note_answer(&mut self) {
        if let Some(asked_at) = self.unanswered.pop_front() {
            self.window.note_answer(self.context.clock.elapsed() - asked_at);
        }
    }

    /// Settles the ranges that end at or before `stream_offset`. Returns true if there were any.
    fn settle(&mut self, stream_offset: u64, backlog: &mut Backlog) -> Result<bool, Fault> {
        let Context { stats, clock, .. } = &self.context;
        let before = self.in_flight.len();
        while self.in_flight.front().is_some_and(|sent| sent.end <= stream_offset)
            && let Some(sent) = self.in_flight.pop_front()
        {
            let range = backlog.remove(sent.number).expect("a range in flight is listed");
            sent.counts.record(&mut backlog.ledger)?;
            backlog.keep(&self.hello.member, &range, stream_offset)?;
            stats.add(Metric::SinkEvents, range.events);
            stats.add(Metric::SinkBytes, sent.bytes);
            stats.observe(Timing::Publish, clock.elapsed() - sent.sent_at);
            self.has_delivered = true;
        }
        Ok(self.in_flight.len() < before)
    }

    /// Returns whether the connection has sent all its member's ranges, and can send another.
    pub fn wants_more(&self, backlog: &Backlog) -> bool {
        self.has_room() && backlog.ranges_of(&self.hello.member).count() == self.in_flight.len()
    }

    /// Sends the member's ranges as far as there is room. Returns true if it sent any.
    pub fn send(&mut self, backlog: &mut Backlog, rejects: &mut Rejects) -> Result<bool, Fault> {
        let mut has_sent = false;
        while self.has_room() {
            let next = backlog.ranges_of(&self.hello.member).nth(self.in_flight.len()).cloned();
            let Some(range) = next else { break };
            if !backlog.are_grants_saved()? {
                break;
            }
            let mut slices = backlog.read(&range)?.slices;
            let mut counts = Counts::of(&slices, self.is_local());
            slices.retain(|slice| slice.end() + range.shift > self.peer_offset_at_connect);
            let events_max = self.link.settings().batch_size;
            let limits =
                Limits { bytes_max: self.bytes_max, events_max, is_local: self.is_local() };
            let Packed { mut requests, too_large } = pack(slices, range.shift, limits);
            for slice in &too_large {
                let event = slice.batch.iter().next().expect("a slice has an event");
                let (reason, detail) =
                    event.rejected.map_or(("too_large", TOO_LARGE), |reason| (reason, ""));
                rejects.add(&slice.refused(0, event, reason, detail));
                counts.reject(&event);
            }
            rejects.save().map_err(Fault::keeping)?;
            let pieces = requests.iter().flatten();
            self.in_flight.push_back(InFlight {
                number: range.number,
                end: pieces.clone().last().map_or(0, Piece::end),
                bytes: pieces.map(|piece| piece.batch.data.len() as u64).sum(),
                counts,
                sent_at: self.context.clock.elapsed(),
            });
            // Only an answer settles a range, so an empty request is sent if the peer lacks nothing
            // of the range.
            if requests.is_empty() {
                requests.push(Vec::new());
            }
            for pieces in requests {
                self.ask(Request::Events { pieces });
            }
            has_sent = true;
        }
        Ok(has_sent)
    }

    /// Sends the accounts that have changed since this connection last carried them.
    pub fn send_totals(&mut self, accounts: &[Account]) -> io::Result<()> {
        let (Stage::Ready, Some(sent)) = (self.stage, &mut self.sent_accounts) else {
            return Ok(());
        };
        let is_changed = |account: &&Account| sent.get(&account.id) != Some(*account);
        let changed: Vec<_> = accounts.iter().filter(is_changed).cloned().collect();
        sent.extend(changed.iter().map(|account| (account.id.clone(), account.clone())));
        for request in Request::of_totals(changed, self.bytes_max)? {
            self.ask(request);
        }
        Ok(())
    }

    /// Sends the report if one is due. The last report is sent as soon as no range is in flight.
    pub fn report(&mut self, report: &Report, is_last: bool) {
        let now = self.context.clock.elapsed();
        if !is_last && self.report_at == Duration::MAX {
            // The sink was about to end, and has found more to do.
            self.report_at = now;
        }
        let is_due = if is_last { self.in_flight.is_empty() } else { now >= self.report_at };
        if self.stage == Stage::Ready && is_due && self.report_at != Duration::MAX {
            self.report_at = if is_last { Duration::MAX } else { now + REPORT_EVERY };
            self.ask(Request::Report(report.clone()));
        }
    }

    /// Returns whether the last report has been answered, or none is owed, so that the sink may
    /// end.
    pub fn is_over(&self) -> bool {
        self.unanswered.is_empty()
            && (self.stage != Stage::Ready || self.report_at == Duration::MAX)
    }

    fn ask(&mut self, request: Request) {
        let now = self.context.clock.elapsed();
        if self.unanswered.is_empty() {
            self.waiting_since = now;
        }
        self.unanswered.push_back(now);
        self.link.send(request);
    }

    fn has_room(&self) -> bool {
        let bytes = self.in_flight.iter().map(|sent| sent.bytes).sum();
        self.stage == Stage::Ready
            && self.link.has_room()
            && self.window.has_room(self.in_flight.len(), bytes)
            && !self.is_due_for_renewal()
    }

    fn is_due_for_renewal(&self) -> bool {
        let interval = self.link.settings().reconnect_interval;
        let now = self.context.clock.elapsed();
        self.stage == Stage::Ready
            && self.has_delivered
            && !interval.is_zero()
            && now >= self.opened_at + interval
    }

    fn failure(&self, cause: String) -> Option<PeerStatus> {
        let verb = if self.stage == Stage::Opening { "connect" } else { "send" };
        Some(PeerStatus::Failed(if self.is_local() {
            cause
        } else {
            format!("cannot {verb} to {}: {cause}", self.link.settings().peer)
        }))
    }
}
