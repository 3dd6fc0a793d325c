//! Gives each batch to one member, and to the next if that one fails.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::channel::{Channel, Watermark};
use crate::event::Event;
use crate::part::Context;
use crate::sink::transport::{Settled, Transport};
use crate::telemetry::{MemberState, MemberStatus, Metric, one_line};

const FIRST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    /// The first in `sinks` that works.
    Failover,
    /// Each in turn.
    RoundRobin,
    /// Any that works.
    Random,
}

pub struct Dispatcher {
    context: Context,
    policy: Policy,
    longest_pause: Duration,
    members: Vec<Member>,
    /// The member after the last one that worked.
    turn: usize,
}

struct Member {
    name: String,
    transport: Box<dyn Transport>,
    /// While it is failing.
    pause: Option<Pause>,
    error: Option<String>,
    has_delivered: bool,
}

#[derive(Clone, Copy)]
struct Pause {
    length: Duration,
    until: Duration,
}

impl Dispatcher {
    pub fn new(policy: Policy, longest_pause: Duration, context: Context) -> Self {
        Self { context, policy, longest_pause, members: Vec::new(), turn: 0 }
    }

    pub fn add(&mut self, name: &str, transport: Box<dyn Transport>) {
        self.members.push(Member {
            name: name.to_owned(),
            transport,
            pause: None,
            error: None,
            has_delivered: false,
        });
        self.report();
    }

    fn report(&self) {
        let status = |(index, member): (usize, &Member)| {
            let is_chosen = match self.policy {
                Policy::Failover => index + 1 == self.turn,
                Policy::RoundRobin | Policy::Random => member.has_delivered,
            };
            let state = match (&member.error, is_chosen) {
                (Some(_), _) => MemberState::Failing,
                (None, true) => MemberState::InUse,
                (None, false) => MemberState::Standby,
            };
            MemberStatus { name: member.name.clone(), state, error: member.error.clone() }
        };
        self.context.stats.set_members(self.members.iter().enumerate().map(status).collect());
    }

    /// Paused members come last, so they are still tried when all others fail.
    fn order(&self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.members.len()).collect();
        match self.policy {
            Policy::Failover => {}
            Policy::RoundRobin => order.rotate_left(self.turn),
            Policy::Random => fastrand::shuffle(&mut order),
        }
        let now = self.context.clock.elapsed();
        order
            .sort_by_key(|&index| self.members[index].pause.is_some_and(|pause| now < pause.until));
        order
    }
}

impl Transport for Dispatcher {
    fn probe(&mut self) -> Result<()> {
        let failure = |Member { name, transport, .. }: &mut Member| {
            transport.probe().err().map(|error| format!("{name}: {error:#}"))
        };
        let causes: Vec<_> = self.members.iter_mut().filter_map(failure).collect();
        ensure!(causes.is_empty(), causes.join("; "));
        Ok(())
    }

    fn deliver(&mut self, events: &[Event<'_>]) -> Result<Settled> {
        let mut causes = Vec::new();
        for index in self.order() {
            let Context { stats, clock, halt, .. } = &self.context;
            let Member { name, transport, pause, error, has_delivered } = &mut self.members[index];
            let cause = match transport.deliver(events) {
                Ok(settled) => {
                    if pause.take().is_some() {
                        tracing::info!("{stats}: member {name} works again");
                    }
                    stats.add(Metric::SinkErrors, causes.len() as u64);
                    (*error, *has_delivered) = (None, true);
                    self.turn = index + 1;
                    self.report();
                    return Ok(settled);
                }
                Err(error) if halt.is_cancelled() => return Err(error),
                Err(error) => one_line(&format!("{error:#}")),
            };
            if pause.is_none() {
                tracing::warn!("{stats}: passing over member {name}: {cause}");
            }
            let length =
                pause.map_or(FIRST_PAUSE, |pause| pause.length * 2).min(self.longest_pause);
            *pause = Some(Pause { length, until: clock.elapsed() + length });
            causes.push(format!("{name}: {cause}"));
            *error = Some(cause);
            self.report();
        }
        bail!("every member is failing: {}", causes.join("; "))
    }

    fn buffers(&self) -> Vec<Arc<Channel>> {
        self.members.iter().flat_map(|member| member.transport.buffers()).collect()
    }

    fn pass_on(&mut self, watermark: &Watermark) {
        self.members.iter_mut().for_each(|member| member.transport.pass_on(watermark));
    }

    fn takes_rejected(&self) -> bool {
        self.members.iter().all(|member| member.transport.takes_rejected())
    }
}
