//! Takes a running agent from one config to the next, as a [`ReloadPlan`] says.
//!
//! [`Reload::check`] touches nothing, and finds every problem that can be known beforehand. Two
//! cannot: a sink that looks healthy and then does not drain in time, and a port that is free only
//! once an old source has stopped. In those cases [`Reload::apply`] starts the stopped parts of the
//! old config again.
//!
//! Read `plan` first, which has the table of what is kept.

mod plan;
pub mod stale;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use tokio::time::timeout;

use super::assembly::rules;
use super::data::{Orphans, rename_sources};
use super::supervisor::{Agent, lock_rules};
use crate::base::ports::Ports;
use crate::channel::Cursors;
use crate::config::Config;
use crate::source::outlet::Rules;
use crate::telemetry::{Metric, Role, Stats};
pub use plan::Names;
use plan::{ReloadPlan, next_channel, next_sink};

/// The time after which a part that does not stop is taken to be hung. The agent then ends, since
/// only a new process can be sure that the part writes no more.
const HALT_WITHIN: Duration = Duration::from_secs(120);
const HUNG: &str = "cannot reload: a part does not stop";

/// A change of config that has passed its checks.
pub struct Reload<'c> {
    old: &'c Config,
    new: &'c Config,
    plan: ReloadPlan,
    /// The new interceptors and routing of each kept source, by the source's name.
    rules: BTreeMap<String, Rules>,
    /// The ports that the starting sources will listen on.
    ports: Ports,
}

impl<'c> Reload<'c> {
    /// Checks that the agent can go from `old` to `new`. An error says why `new` is refused.
    pub fn check(agent: &Agent, old: &'c Config, new: &'c Config, stale: &Names) -> Result<Self> {
        let plan = ReloadPlan::new(old, new, stale);
        let mut reload = Self { old, new, plan, rules: BTreeMap::new(), ports: Ports::default() };
        let mut orphans = Orphans::new(new);
        for channel in agent.channels() {
            let name = reload.channel_name(&channel.stats().name);
            let mut cursors = channel.with_cursors(Cursors::clone);
            rename_sources(new, &mut cursors);
            orphans.check_cursors(&name, &cursors);
        }
        let stats = agent.stats();
        let failing = stats.iter().map(|part| &**part).filter(|part| !part.troubles().is_empty());
        reload.check_backlogs(failing, &mut orphans)?;
        orphans.refuse_any(&new.data_dir)?;

        for source in &new.sources {
            if reload.plan.kept.sources.contains(&source.id.name) {
                reload.rules.insert(source.id.name.clone(), rules(source)?);
            }
        }
        // A sink that is failing already must not stand in the way of other changes.
        for sink in &new.sinks {
            let name = &sink.id.name;
            if !reload.plan.kept.sinks.contains(name) && !stale.sinks.contains(name) {
                agent.assembly.check_for_reload(sink)?;
            }
        }
        reload.ports = agent.assembly.rehearse(new, &reload.plan.kept)?;
        Ok(reload)
    }

    /// Stops and starts the parts. After an inner error the old config is running. After an outer
    /// error the agent must end.
    pub async fn apply(mut self, agent: &mut Agent) -> Result<Result<()>> {
        let kept = &self.plan.kept;
        let mut stopped = agent.stats();
        stopped.retain(|part| !kept.has(part.role, &part.name));
        for part in &stopped {
            part.span().in_scope(|| tracing::info!("{part}: stopping for the reload"));
        }
        timeout(HALT_WITHIN, agent.remove_sources(kept)).await.ok().context(HUNG)??;
        agent.pause_sources(&self.plan.paused_sources)?;
        let is_drained = self.drain_sinks(agent).await?;
        timeout(HALT_WITHIN, agent.remove_sinks_and_channels(kept)).await.ok().context(HUNG)??;

        let start = |agent: &mut Agent, config| {
            agent.assembly.ports.offer_from(&self.ports, |source| kept.sources.contains(source));
            agent.start_rest(config, kept)
        };
        let backlogs = if is_drained { Ok(()) } else { self.refuse_backlogs(&stopped) };
        let outcome = backlogs.and_then(|()| start(agent, self.new));
        match &outcome {
            Ok(()) => {
                for outlet in agent.outlets() {
                    if let Some(rules) = self.rules.remove(&outlet.stats.name) {
                        *lock_rules(outlet) = rules;
                    }
                }
            }
            Err(error) => start(agent, self.old).with_context(|| {
                format!("cannot go back to the old config after this: {error:#}")
            })?,
        }
        agent.resume_sources();
        Ok(outcome)
    }

    /// Lets the sinks that must drain deliver everything. Returns false if `shutdown_timeout` was
    /// not enough.
    async fn drain_sinks(&self, agent: &mut Agent) -> Result<bool> {
        let ReloadPlan { kept, draining_sinks, .. } = &self.plan;
        if draining_sinks.is_empty() {
            return Ok(true);
        }
        // A group's member drains only once the group has returned. A group that drains needs its
        // members, so members are not halted here.
        let others: BTreeSet<_> = (self.old.sinks.iter().filter(|sink| sink.group.is_none()))
            .map(|sink| sink.id.name.clone())
            .filter(|name| !kept.sinks.contains(name) && !draining_sinks.contains(name))
            .collect();
        agent.halt_sinks(&others);
        let drained = timeout(self.new.shutdown_timeout, agent.drain_sinks(draining_sinks)).await;
        match drained {
            Ok(outcome) => outcome.map(|()| true),
            Err(_elapsed) => Ok(false),
        }
    }

    /// Refuses the new config if one of the `stopped` sinks had to drain and still has events.
    fn refuse_backlogs(&self, stopped: &[Arc<Stats>]) -> Result<()> {
        let mut orphans = Orphans::new(self.new);
        self.check_backlogs(stopped.iter().map(|part| &**part), &mut orphans)?;
        Ok(orphans.refuse_any(&self.new.data_dir)?)
    }

    /// Looks among `parts` for sinks that have to drain and still have events. Such a sink is an
    /// error if it changes its type, and is otherwise added to `orphans`.
    fn check_backlogs<'s>(
        &self,
        parts: impl Iterator<Item = &'s Stats>,
        orphans: &mut Orphans<'_>,
    ) -> Result<()> {
        for part in parts.filter(|part| part.role == Role::Sink) {
            let events = part.get(Metric::SinkLagEvents) + part.get(Metric::SinkUncommittedRows);
            if (events == 0) || !self.plan.draining_sinks.contains(&part.name) {
                continue;
            }
            let sink = self.old.sinks.iter().find(|sink| sink.id.name == part.name);
            let sink = sink.expect("a sink that drains is in the old config");
            if next_sink(sink, self.old, self.new).is_some() {
                bail!(
                    "{part}: it has {events} events in unfinished objects; \
                     leave its `type` as it is until they are delivered"
                );
            }
            orphans.add_sink(&part.name, &self.channel_name(&sink.channel), events);
        }
        Ok(())
    }

    /// Returns an old channel's name under the new config, or its old name if the channel is
    /// dropped.
    fn channel_name(&self, old_name: &str) -> String {
        next_channel(old_name, self.old, self.new).unwrap_or(old_name).to_owned()
    }
}
