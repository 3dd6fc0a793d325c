//! One life of a simulated agent.
//!
//! The daemon's own [`Agent`] opens the data folder, builds the parts from a config, and orders
//! every reload and stop. Only the threads are missing: where the daemon would start a part's main
//! loop, the [`Scheduler`] gets the part, and steps it at random moments. `stepped` has the options
//! that a config is given for that purpose, and `object_sink` steps an `object_store` sink.

mod object_sink;
mod stepped;

use std::any::Any;
use std::io;
use std::pin::pin;
use std::sync::{Arc, LazyLock, Weak, mpsc};
use std::task::{Poll, Waker};

use anyhow::{Result, bail};
use tokio::runtime::{Builder, Runtime};
use tokio_util::sync::CancellationToken;

use super::site::Site;
use super::{chance, pick};
use crate::agent::{Agent, Assembly, Completion, Reload, Until, stale};
use crate::channel::Channel;
use crate::config::Config;
use crate::part::{Context, Runner};
use crate::replay::{Report, Request};
use crate::telemetry::{Metric, Role};
pub use object_sink::ObjectPart;
pub use stepped::{Stepped, SteppedSink, SteppedSource, parse};

/// The number of steps after which an agent that should finish is taken to be stuck.
pub const STEPS_MAX: u32 = 50_000;
/// The capacity of each channel during a replay, which is enough for every rejected line.
const CAPACITY_FOR_REPLAY: u64 = 128 << 10;

/// The runtime that the agent's timers belong to. Nothing drives it, so no timer ever fires.
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

/// A running agent. Dropping it is a crash.
pub struct Process {
    pub agent: Agent,
    pub scheduler: Scheduler,
}

/// The stand-in for the agent's threads.
pub struct Scheduler {
    running: Vec<Running>,
    launched: mpsc::Receiver<Running>,
    /// The agent's channels. The references are weak, since a reload waits for the last strong one.
    channels: Vec<Weak<Channel>>,
}

/// A source or a sink that has not yet returned.
struct Running {
    part: Box<dyn Stepped>,
    context: Context,
    completion: Completion,
}

impl Process {
    /// Starts the agent. Each source and sink of `config` must have stepped options.
    pub fn start(site: &Site, config: &Config, until: Until) -> Result<Self> {
        let (sender, launched) = mpsc::channel();
        let launch = move |runner: Runner, completion: Completion| {
            if completion.stats.role == Role::Channel {
                // A channel's loop only syncs, which the scheduler does in its stead.
                completion.report(Ok(()));
            } else {
                let (part, context) = stepped::take_part(runner);
                sender.send(Running { part, context, completion }).unwrap();
            }
            Ok(())
        };
        let assembly = Assembly {
            data: site.data_dir(),
            saves_unreplayed: false,
            ports: Default::default(),
            runtime: RUNTIME.handle().clone(),
            launch: Arc::new(launch),
            until,
        };
        let agent = Agent::start(assembly, config)?;
        let mut scheduler = Scheduler { running: Vec::new(), launched, channels: Vec::new() };
        scheduler.adopt_parts(&agent);
        Ok(Self { agent, scheduler })
    }

    /// Reloads as the daemon does, and calls `after_step` after each step that this takes. An error
    /// is a refusal or a failure, and the caller must treat either as the end of the process.
    pub fn reload(
        &mut self,
        old: &Config,
        new: &Config,
        after_step: impl FnMut(&mut Scheduler) -> Result<()>,
    ) -> Result<()> {
        let have_host_files_changed = chance(0.1);
        let mut stale = stale::find(old, &self.agent.stats(), have_host_files_changed);
        if chance(0.3) {
            stale.sources.insert(old.sources[0].id.name.clone());
        }
        let reload = Reload::check(&self.agent, old, new, &stale)?;
        self.scheduler.drive(reload.apply(&mut self.agent), after_step)???;
        self.scheduler.adopt_parts(&self.agent);
        Ok(())
    }

    /// Runs to the end as `--once` does, and calls `after_step` after each step.
    pub fn ship_all(
        &mut self,
        config: &Config,
        after_step: impl FnMut(&mut Scheduler) -> Result<()>,
    ) -> Result<()> {
        self.scheduler.drive(self.agent.ship_all(config), after_step)?
    }

    /// Replays a sink's rejected events in one go. The data folder's disk must have room.
    pub fn replay(&self, config: &Config, sink: &str) -> Result<Report> {
        let request = Request {
            sink: sink.to_owned(),
            reason: None,
            date: None,
            edge_config: None,
            adopt: false,
            config_checksum: config.checksum,
        };
        // A replay waits in real time for room, and no sink can make any while this thread waits.
        self.agent.channels().for_each(|channel| channel.set_capacity(CAPACITY_FOR_REPLAY));
        let _entered = RUNTIME.enter();
        let report = self.agent.replay_job(config, request, CancellationToken::new())?.run();
        let channels = self.agent.channels_by_name();
        for wanted in &config.channels {
            channels[&wanted.id.name].set_capacity(wanted.capacity);
        }
        report
    }

    pub fn has_found_damage(&self) -> bool {
        self.agent.channels().any(|channel| channel.stats().get(Metric::ChannelDamage) > 0)
    }
}

impl Scheduler {
    /// Lets the sources, a channel or a sink do one thing. An error ends the process.
    pub fn step(&mut self) -> io::Result<()> {
        match fastrand::u32(..10) {
            0..4 => self.names(Role::Source).iter().try_for_each(|name| self.step_part(name)),
            4 => pick(&self.channels).upgrade().map_or(Ok(()), |channel| channel.sync()),
            _ => fastrand::choice(self.names(Role::Sink))
                .map_or(Ok(()), |sink| self.step_part(&sink)),
        }
    }

    /// Steps the source or sink of this name, unless it has returned.
    pub fn step_part(&mut self, name: &str) -> io::Result<()> {
        let index = self.running.iter().position(|running| running.context.stats.name == name);
        let Some(index) = index else { return Ok(()) };
        let Running { part, context, .. } = &mut self.running[index];
        let has_returned = part.step(context)?;
        if has_returned {
            self.running.remove(index).completion.report(Ok(()));
        }
        Ok(())
    }

    /// Returns the running parts of one type, each with its context.
    pub fn parts<T: Stepped>(&mut self) -> impl Iterator<Item = (&mut T, &Context)> {
        self.running.iter_mut().filter_map(|Running { part, context, .. }| {
            Some(((&mut **part as &mut dyn Any).downcast_mut()?, &*context))
        })
    }

    fn names(&self, role: Role) -> Vec<String> {
        let stats = self.running.iter().map(|running| &running.context.stats);
        stats.filter(|stats| stats.role == role).map(|stats| stats.name.clone()).collect()
    }

    /// Takes over the parts that the agent has started since the last call.
    fn adopt_parts(&mut self, agent: &Agent) {
        self.running.extend(self.launched.try_iter());
        self.channels = agent.channels().map(Arc::downgrade).collect();
    }

    /// Steps the parts for as long as the agent's `work` waits for them.
    fn drive<T>(
        &mut self,
        work: impl Future<Output = T>,
        mut after_step: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<T> {
        let _entered = RUNTIME.enter();
        let mut work = pin!(work);
        let mut task = std::task::Context::from_waker(Waker::noop());
        for _ in 0..STEPS_MAX {
            if let Poll::Ready(outcome) = work.as_mut().poll(&mut task) {
                return Ok(outcome);
            }
            let stepped = self.step();
            after_step(self)?;
            stepped?;
        }
        bail!("the agent is stuck")
    }
}
