//! Gives each batch to one member, and to the next if that one fails.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::{GroupOptions, Policy};
use crate::event::Event;
use crate::part::Context;
use crate::sink::stream::{Settled, Transport};
use crate::telemetry::{Metric, one_line};

const FIRST_REST: Duration = Duration::from_secs(1);

pub struct Dispatcher {
    context: Context,
    policy: Policy,
    longest_rest: Duration,
    members: Vec<Member>,
    /// The member after the last one that worked.
    turn: usize,
}

struct Member {
    name: String,
    transport: Box<dyn Transport>,
    /// While it is failing.
    rest: Option<Rest>,
}

#[derive(Clone, Copy)]
struct Rest {
    length: Duration,
    until: Duration,
}

impl Dispatcher {
    pub fn new(options: &GroupOptions, context: Context) -> Self {
        let (policy, longest_rest) = (options.policy, options.max_backoff.0);
        Self { context, policy, longest_rest, members: Vec::new(), turn: 0 }
    }

    pub fn add(&mut self, name: &str, transport: Box<dyn Transport>) {
        self.members.push(Member { name: name.to_owned(), transport, rest: None });
    }

    /// Resting members come last, since even they are better than none.
    fn order(&self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.members.len()).collect();
        match self.policy {
            Policy::Failover => {}
            Policy::RoundRobin => order.rotate_left(self.turn),
            Policy::Random => fastrand::shuffle(&mut order),
        }
        let now = self.context.clock.elapsed();
        order.sort_by_key(|&index| self.members[index].rest.is_some_and(|rest| now < rest.until));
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
            let Member { name, transport, rest } = &mut self.members[index];
            let cause = match transport.deliver(events) {
                Ok(settled) => {
                    if rest.take().is_some() {
                        tracing::info!("{stats}: member {name} works again");
                    }
                    stats.add(Metric::SinkErrors, causes.len() as u64);
                    self.turn = index + 1;
                    return Ok(settled);
                }
                Err(error) if halt.is_cancelled() => return Err(error),
                Err(error) => one_line(&format!("{name}: {error:#}")),
            };
            if rest.is_none() {
                tracing::warn!("{stats}: passing over member {cause}");
            }
            let length = rest.map_or(FIRST_REST, |rest| rest.length * 2).min(self.longest_rest);
            *rest = Some(Rest { length, until: clock.elapsed() + length });
            causes.push(cause);
        }
        bail!("every member is failing: {}", causes.join("; "))
    }

    fn takes_rejected(&self) -> bool {
        self.members.iter().all(|member| member.transport.takes_rejected())
    }
}
