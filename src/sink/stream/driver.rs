//! The main loop of a streaming sink. It reads events, gives them to a member, and moves on when
//! they are acknowledged.
//!
//! [`Driver::step`] waits only inside a transport. With links alone it never does, so the simulation
//! drives the same code.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::backlog::Backlog;
use super::backlog::unpublished::Entry;
use super::balancer::{Balancer, Member};
use super::doubt_review::{review_doubts, review_unpublished};
use super::hop::window::Pace;
use super::hop::{Connection, PeerStatus, Stage};
use super::plain::Delivery;
use super::rejected::Rejects;
use super::{Fault, KEEPING, READING};
use crate::base::host;
use crate::channel::WatermarkReader;
use crate::channel::totals::Sampler;
use crate::part::Context;
use crate::protocol::hop::{Hello, Report};
use crate::sink::interface::Inlet;
use crate::sink::rejected::RejectedFormat;
use crate::sink::route::{Policy, Route, Routes};
use crate::sink::transport::{Settled, SpeaksHop};
use crate::telemetry::{Metric, Timing};

/// How often the position is saved, and so about how much a crash repeats to a plain peer.
const UPKEEP_EVERY: Duration = Duration::from_millis(250);
const TOTALS_EVERY: Duration = Duration::from_secs(1);
/// How long an ending sink waits for answers that are on their way.
const LEAVE_WITHIN: Duration = Duration::from_secs(2);
/// How many of the channel's batches a member's turn lasts under load balancing.
const TURN_BATCHES: u64 = 8;

pub struct Driver {
    context: Context,
    pub backlog: Backlog,
    balancer: Balancer,
    pace: Pace,
    rejects: Rejects,
    watermarks: WatermarkReader,
    /// The log offset for which `watermarks` was last asked.
    settled_offset: u64,
    /// The channel's running totals, if a member has a link to send them on.
    totals: Option<Sampler>,
    totals_at: Duration,
    sender_id: u64,
    wake_up: Arc<Notify>,
    upkeep_at: Duration,
    /// Whether the sink is ending, and so begins nothing new.
    is_leaving: bool,
}

impl Driver {
    pub fn new(routes: Routes, format: RejectedFormat, context: Context, inlet: Inlet) -> Self {
        let state = inlet.ledger.state();
        let hello = Hello {
            channel_id: inlet.channel.id(),
            sender_id: state.grants().sender_id.unwrap_or(state.writer_id),
            run: fastrand::u64(..),
            host: host::name(),
            sink: context.stats.name.clone(),
            ..Hello::default()
        };
        let links = routes.members.iter().filter_map(|route| route.link.as_ref());
        let buffers: Vec<_> = links.filter_map(|link| link.buffer().cloned()).collect();
        inlet.ledger.declare_buffers(&buffers);
        let has_links = routes.members.iter().any(|route| route.link.is_some());
        let totals = has_links.then(|| Sampler::new(inlet.channel.clone(), state.writer_id));
        let members = routes.members.into_iter().map(|Route { name, transport, link }| {
            let hello = Hello { member: name.clone(), ..hello.clone() };
            let connection = link.map(|link| Connection::new(link, hello, context.clone()));
            Member::new(name, transport, connection)
        });
        Self {
            balancer: Balancer::new(members.collect(), routes.rules, context.clone()),
            rejects: Rejects::new(context.clone(), &inlet.scratch_folder, format, state.writer_id),
            watermarks: inlet.channel.watermarks(),
            settled_offset: 0,
            totals,
            totals_at: Duration::ZERO,
            sender_id: hello.sender_id,
            backlog: Backlog::new(inlet.channel, inlet.ledger, &context),
            context,
            pace: Pace::default(),
            wake_up: Arc::default(),
            upkeep_at: Duration::ZERO,
            is_leaving: false,
        }
    }

    /// Runs until the sink has been told to stop and has delivered everything, or until it is
    /// halted. An error means that writing the ledger failed, which is final.
    pub fn run(mut self) -> io::Result<()> {
        let buffers = self.balancer.connections().filter_map(|it| it.link.buffer().cloned());
        let channels = buffers.chain([self.backlog.channel.clone()]);
        let mut watches: Vec<_> = channels.map(|channel| channel.watch()).collect();
        let mut leave_by = None;
        let wake_up = self.wake_up.clone();
        loop {
            watches.iter_mut().for_each(|watch| watch.mark_unchanged());
            let is_draining = self.context.stop.is_cancelled();
            let has_worked = self.step()?;
            if self.is_leaving && !self.context.halt.is_cancelled() && !self.is_drained() {
                // A welcome has shown that a member has lost events.
                self.is_leaving = false;
                leave_by = None;
                continue;
            } else if self.is_leaving {
                let leave_by = *leave_by.get_or_insert_with(|| Instant::now() + LEAVE_WITHIN);
                if self.balancer.connections().all(|it| it.is_over()) || Instant::now() >= leave_by
                {
                    self.backlog.close_grant();
                    return self.save();
                }
            } else if self.context.halt.is_cancelled() || (is_draining && self.is_drained()) {
                self.is_leaving = true;
                continue;
            }
            if has_worked || is_draining != self.context.stop.is_cancelled() {
                continue;
            }
            let changes =
                futures::future::select_all(watches.iter_mut().map(|it| Box::pin(it.changed())));
            let woken = futures::future::select(changes, Box::pin(wake_up.notified()));
            if self.is_leaving {
                // `Context::wait` would return at once after a halt.
                let wait = async { tokio::time::timeout(UPKEEP_EVERY, woken).await };
                let _ = self.context.runtime.block_on(wait);
            } else {
                self.context.wait(self.next_due(), woken)
            }
        }
    }

    /// Does what can be done now, and returns false if that was nothing. An error means that
    /// writing the ledger failed, which is final.
    pub fn step(&mut self) -> io::Result<bool> {
        let has_worked = match self.work() {
            Ok(has_worked) => {
                [READING, KEEPING].into_iter().for_each(|task| self.context.stats.recover(task));
                has_worked
            }
            Err(Fault::Transient(task, error)) => {
                self.context.stats.fail(task, format!("{error:#}; trying again"));
                // The connections are closed because their replies go unread while the fault lasts.
                self.balancer.connections().for_each(Connection::close);
                false
            }
            Err(Fault::Fatal(error)) => return Err(error),
        };
        self.upkeep()?;
        Ok(has_worked)
    }

    pub fn is_drained(&self) -> bool {
        self.backlog.is_empty() && self.rejects.is_saved()
    }

    fn work(&mut self) -> Result<bool, Fault> {
        self.rejects.save().map_err(Fault::keeping)?;
        self.backlog.recover()?;
        // After `channel settle --new-id`, no receiver's stream offset says what it has lost.
        if self.backlog.ledger.state().unpublished().sender_id != self.sender_id {
            self.backlog.ledger.record(Entry::Reset { sender_id: self.sender_id })?;
        }
        let has_events = self.backlog.fill()?;
        self.balancer.set_needed(has_events || !self.backlog.grants.ranges.is_empty());
        (0..self.balancer.members.len()).try_for_each(|index| self.listen(index))?;
        review_doubts(&mut self.backlog, &self.balancer, &self.context)?;
        review_unpublished(&mut self.backlog, &self.balancer, &self.context)?;
        if self.is_leaving || self.context.halt.is_cancelled() {
            return Ok(false);
        }
        // The replies may have freed a range, which `fill` must pick up.
        let has_events = self.backlog.fill()?;
        let mut has_worked = if has_events { self.give()? } else { false };
        for connection in self.balancer.connections() {
            has_worked |= connection.send(&mut self.backlog, &mut self.rejects)?;
        }
        Ok(has_worked)
    }

    fn listen(&mut self, index: usize) -> Result<(), Fault> {
        let Member { connection: Some(connection), rests_until, .. } =
            &mut self.balancer.members[index]
        else {
            return Ok(());
        };
        let may_open = !self.is_leaving && self.context.clock.elapsed() >= *rests_until;
        if connection.stage == Stage::Closed && may_open {
            connection.open(&self.wake_up);
        }
        match connection.listen(&mut self.backlog)? {
            Some(PeerStatus::Works) => self.balancer.note_working(index),
            Some(PeerStatus::Failed(cause)) => self.balancer.note_failure(index, &cause),
            None => {}
        }
        Ok(())
    }

    /// Gives the events in hand to a member. Returns false if no member can take events now.
    fn give(&mut self) -> Result<bool, Fault> {
        let Some(index) = self.balancer.choose(&self.backlog) else { return Ok(false) };
        if self.balancer.members[index].stage() == Stage::Plain {
            return self.deliver(index).map(|()| true);
        }
        let batch_bytes = self.backlog.channel.batch_bytes() as u64;
        let ahead = |log_offset| match self.balancer.policy() {
            Policy::Failover => {
                self.pace.grant(self.context.clock.elapsed(), log_offset, batch_bytes)
            }
            Policy::RoundRobin | Policy::Random => TURN_BATCHES * batch_bytes,
        };
        self.backlog.give(&self.balancer.members[index].name, ahead);
        self.balancer.note_given(index);
        Ok(true)
    }

    /// Delivers the events in hand through transports, until the members with links are due for
    /// attention.
    fn deliver(&mut self, mut index: usize) -> Result<(), Fault> {
        let slices = self.backlog.in_hand();
        let stats = self.context.stats.clone();
        let channel_id = self.backlog.channel.id();
        let mut delivery = Delivery::new(&slices);
        let began = Instant::now();
        delivery.settle(&Settled::default(), &mut self.backlog, &mut self.rejects, &stats)?;
        while !delivery.unsettled().is_empty() {
            self.upkeep()?;
            let member = &mut self.balancer.members[index];
            let asked_at = Instant::now();
            let transport = member.transport.as_mut().expect("a plain peer has a transport");
            let entries = |index| delivery.log_entry(channel_id, index);
            match transport.deliver(delivery.unsettled(), &entries) {
                Ok(settled) => {
                    stats.observe(Timing::Publish, asked_at.elapsed());
                    self.balancer.note_working(index);
                    self.balancer.note_given(index);
                    delivery.settle(&settled, &mut self.backlog, &mut self.rejects, &stats)?;
                }
                Err(_) if self.context.halt.is_cancelled() => {}
                Err(error) if error.is::<SpeaksHop>() => {
                    member.connection.iter_mut().for_each(Connection::close);
                }
                Err(error) => self.balancer.note_failure(index, &format!("{error:#}")),
            }
            // A halt takes effect only between attempts, so that a reload repeats nothing.
            if self.context.halt.is_cancelled() || began.elapsed() >= UPKEEP_EVERY {
                break;
            }
            match self.balancer.choose(&self.backlog) {
                Some(next) if self.balancer.members[next].stage() == Stage::Plain => index = next,
                _ => break,
            }
        }
        Ok(())
    }

    /// Updates the lag metrics and sends a report to each peer. It also saves the position, if a
    /// save is due or would make room for a waiting source.
    fn upkeep(&mut self) -> io::Result<()> {
        self.send_totals()?;
        let Context { clock, stats, .. } = &self.context;
        let now_ms = clock.wall_ms();
        let oldest_ms = self.backlog.oldest_arrival_ms();
        let settled_offset = self.backlog.settled_offset();
        if settled_offset < std::mem::replace(&mut self.settled_offset, settled_offset) {
            // Events are sent again, so the watermark that had been reached would be too late.
            self.watermarks = self.backlog.channel.watermarks();
        }
        let watermark = self.watermarks.at(settled_offset);
        let report = Report {
            watermark_ms: watermark.at_ms.map(|at_ms| at_ms.min(now_ms)),
            lag_events: self.backlog.lag_events(),
            lag_seconds: oldest_ms.map_or(0, |oldest| (now_ms - oldest).max(0)) as u64 / 1000,
        };
        stats.set(Metric::SinkLagEvents, report.lag_events);
        stats.set(Metric::SinkLagSeconds, report.lag_seconds);
        for connection in self.balancer.connections() {
            connection.link.pass_on(&watermark);
            connection.report(&report, self.is_leaving);
        }
        let waits = self.balancer.connections().filter_map(|it| it.peer_forget_sender_after);
        if let Some(longest_wait) = waits.max() {
            self.watermarks.set_forget_sender_after(longest_wait);
        }
        let is_due = clock.elapsed() >= self.upkeep_at;
        if is_due && self.balancer.policy() != Policy::Failover {
            self.backlog.close_grant();
        }
        if is_due || (self.backlog.channel.progress().is_full && self.backlog.has_moved_on()) {
            self.save()?;
        }
        Ok(())
    }

    /// Sends the running totals each second, and once more before the sink ends.
    fn send_totals(&mut self) -> io::Result<()> {
        let now = self.context.clock.elapsed();
        let Some(totals) = &mut self.totals else { return Ok(()) };
        if now < self.totals_at && !self.is_leaving {
            return Ok(());
        }
        self.totals_at = now + TOTALS_EVERY;
        let kept_offset = self.backlog.ledger.state().kept_offset();
        totals.refresh(kept_offset.min(self.backlog.settled_offset()));
        self.balancer.connections().try_for_each(|it| it.send_totals(totals.accounts()))
    }

    /// Saves the position, unless rejected events that it has passed are not yet durable.
    fn save(&mut self) -> io::Result<()> {
        self.upkeep_at = self.context.clock.elapsed() + UPKEEP_EVERY;
        let _busy = self.context.stats.busy();
        let unpublished = self.backlog.ledger.state().unpublished().events();
        self.context.stats.set(Metric::SinkUnpublishedEvents, unpublished);
        if self.rejects.is_saved() { self.backlog.save() } else { Ok(()) }
    }

    /// Returns how long the driver may sleep before it has something to do.
    fn next_due(&self) -> Duration {
        let now = self.context.clock.elapsed();
        let rests = self.balancer.members.iter().filter_map(|it| it.rests_until.checked_sub(now));
        rests.fold(UPKEEP_EVERY, Ord::min)
    }
}
