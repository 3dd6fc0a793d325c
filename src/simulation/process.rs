//! One life of the agent: its real parts, with the dice in place of its threads.

use std::cell::RefCell;
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::cloud::SimStore;
use super::machine::{chance, pick};
use super::producer::{MAX_LINE, SPOOL};
use super::world::World;
use crate::agent::{self, DataDir};
use crate::base::clock::Clock;
use crate::channel::{Channel, Reader};
use crate::config::Config;
use crate::event::Batch;
use crate::interceptor::{Interceptor, Pass, TryAgain};
use crate::options::{Options, Section};
use crate::sink::Inlet;
use crate::sink::object::{ObjectSinkOptions, Parts};
use crate::source::outlet::{Driver, Step};
use crate::source::spooldir::{SpooldirOptions, Spooler};
use crate::store::{Destination, LocalStore, Store};
use crate::telemetry::{Metric, Role, Stats};

/// The config, some of which changes between one life and the next.
pub struct Plan {
    on_complete: &'static str,
    /// The channel of each sink. Sink `n` writes below `/out/n` or `s3://cloud/n`.
    pub channels: Vec<&'static str>,
    capacity: u64,
    sink_keys: Vec<String>,
    /// Counts the renamings of every part, whose name ends in it.
    pub generation: u32,
}

pub struct Process {
    source: Driver<Spooler>,
    has_source_finished: bool,
    pub channels: Vec<Arc<Channel>>,
    pub sinks: Vec<Sink>,
}

pub struct Sink {
    pub parts: Parts,
    channel: Arc<Channel>,
    /// Handed to a worker that has not run yet.
    bundles: Vec<Vec<u64>>,
}

/// An interceptor that now and then asks for its batch again.
#[derive(Clone)]
struct Flaky;

impl Interceptor for Flaky {
    fn apply(&mut self, batch: Batch, _: &mut Pass) -> Result<Batch, TryAgain> {
        if chance(0.3) { Err(TryAgain(anyhow::anyhow!("not now"))) } else { Ok(batch) }
    }
}

impl Plan {
    pub fn new() -> Self {
        let channels = pick(&[&["a"][..], &["a"], &["a", "a"], &["a", "b"]]).to_vec();
        let on_complete = pick(&["rename", "delete", "keep"]);
        let mut plan =
            Self { on_complete, channels, capacity: 0, sink_keys: Vec::new(), generation: 0 };
        plan.change();
        plan
    }

    pub fn change(&mut self) {
        self.capacity = pick(&[4 << 10, 16 << 10, 64 << 10]);
        let keys = |sink: usize| {
            let url = format!("{}/{sink}/{}", pick(&["/out", "s3://cloud"]), pick(&["x", "y"]));
            let path = pick(&[
                "path = ''",
                "path = '%H/%M'",
                "path = '%{key}/%H%M'",
                "path = '%M'\nsuccess.grace = '1s'",
            ]);
            let (count, size, interval) =
                (pick(&[0, 3, 10, 40]), pick(&[0, 300, 9000]), pick(&["0", "2s", "1m"]));
            format!(
                "url = '{url}'\n{path}\nfile_prefix = 'part'\ncompression = '{}'\n\
                 roll = {{ count = {count}, size = {size}, interval = '{interval}' }}",
                pick(&["none", "none", "gzip"])
            )
        };
        self.sink_keys = (0..self.channels.len()).map(keys).collect();
    }

    fn source_keys(&self) -> String {
        format!("dir = '{SPOOL}'\non_complete = '{}'\nmax_line = {MAX_LINE}", self.on_complete)
    }

    fn config(&self) -> Config {
        let now = self.generation;
        let table = |kind: &str, name: &str| {
            let renamed =
                now.checked_sub(1).map(|before| format!("renamed_from = '{name}{before}'"));
            format!("\n[{kind}.{name}{now}]\n{}\n", renamed.unwrap_or_default())
        };
        let mut channels = self.channels.clone();
        channels.dedup();
        let names: Vec<_> = channels.iter().map(|name| format!("{name}{now}")).collect();
        let mut text = format!(
            "data_dir = '/data/state'{}type = 'spooldir'\nchannels = {names:?}\n{}\n\
             interceptors = [{{ type = 'regex_extractor', regex = '^(?<key>[pq])' }}]",
            table("sources", "spool"),
            self.source_keys().replace(SPOOL, "/")
        );
        text.extend(channels.iter().map(|name| table("channels", name)));
        for (index, channel) in self.channels.iter().enumerate() {
            text += &table("sinks", &format!("sink{index}-"));
            text += &format!(
                "type = 'object_store'\nchannel = '{channel}{now}'\n{}",
                self.sink_keys[index]
            );
        }
        let mut config = Config::parse(&text, Path::new("/agent.toml")).unwrap();
        // Far below what a config may ask for, so that short runs fill and roll.
        config.channels.iter_mut().for_each(|channel| channel.capacity = self.capacity);
        if !self.sink_keys.iter().any(|keys| keys.contains("%{key}")) {
            config.sources[0].interceptors.clear();
        }
        if chance(0.3) {
            config.sources[0].interceptors.push(Arc::new(Flaky));
        }
        config
    }
}

fn parse<T: Options>(keys: &str) -> T::Resolved {
    let (table, warnings) =
        (toml::de::DeTable::parse(keys).unwrap().into_inner(), RefCell::default());
    Section::root(table, Path::new("/"), &warnings).parse::<T>().unwrap()
}

impl Process {
    /// With `once`, the source finishes when it has read what is there.
    pub fn start(world: &World, once: bool) -> anyhow::Result<Self> {
        let (plan, data) = (&world.plan, world.data_dir());
        let config = plan.config();
        let mut opened = agent::open(&data, &config)?;
        let outlet = agent::outlet(&data, &config.sources[0], &opened)?;
        let source = parse::<SpooldirOptions>(&plan.source_keys());
        let mut sinks = Vec::new();
        for (sink, keys) in config.sinks.iter().zip(&plan.sink_keys) {
            let (channel, name) = (opened.channels[&sink.channel].clone(), &sink.id.name);
            let ledger = opened.ledgers.remove(name).unwrap();
            let open_store = stores(world, &data, ledger.state().writer_id);
            let inlet =
                Inlet { channel: channel.clone(), ledger, scratch_folder: data.root.clone() };
            let options = parse::<ObjectSinkOptions>(keys);
            let parts = options.assemble(
                inlet,
                data.clock.clone(),
                Stats::new(Role::Sink, name),
                Box::new(open_store),
            )?;
            sinks.push(Sink { parts, channel, bundles: Vec::new() });
        }
        let mut spooler = Spooler::new(source, data.disk.clone(), outlet.clone(), 3);
        if once {
            spooler.end_with_present_files();
        }
        Ok(Self {
            source: Driver::new(spooler, outlet),
            has_source_finished: false,
            channels: opened.channels.into_values().collect(),
            sinks,
        })
    }

    /// Lets one of the agent's threads do one thing.
    pub fn step(&mut self, clock: &dyn Clock, is_draining: bool) -> io::Result<()> {
        let sink = fastrand::usize(..self.sinks.len());
        let Sink { parts, channel, bundles } = &mut self.sinks[sink];
        match fastrand::u32(..10) {
            0..4 if self.has_source_finished => {}
            0..4 => self.has_source_finished = self.source.step(false)? == Step::Finished,
            4 => channel.sync()?,
            5..8 => {
                parts.planner.step(is_draining, &mut parts.schedule.ready)?;
                if bundles.len() < 3 && chance(0.7) {
                    bundles.extend(parts.schedule.next_bundle(clock.elapsed()));
                }
            }
            _ if bundles.is_empty() => {}
            _ => {
                let bundle = bundles.swap_remove(fastrand::usize(..bundles.len()));
                let outcomes =
                    parts.publisher.publish(&bundle, &mut Reader::new(channel.clone()))?;
                parts.schedule.settle(outcomes, clock.elapsed());
            }
        }
        Ok(())
    }

    /// Whether the source has read everything, and the sinks have published it.
    pub fn is_finished(&mut self) -> io::Result<bool> {
        self.channels.iter().try_for_each(|channel| channel.sync())?;
        Ok(self.has_source_finished
            && self
                .sinks
                .iter()
                .all(|sink| sink.bundles.is_empty() && sink.parts.planner.is_drained()))
    }

    pub fn has_found_damage(&self) -> bool {
        self.channels.iter().any(|channel| channel.stats().get(Metric::ChannelDamage) > 0)
    }
}

fn stores(
    world: &World,
    data: &DataDir,
    writer_id: u64,
) -> impl Fn(&Destination) -> anyhow::Result<Arc<dyn Store>> + use<> {
    let (disk, machine, cloud) =
        (data.disk.clone(), world.disk.machine.clone(), world.cloud.clone());
    move |Destination { url, .. }| {
        Ok(match url.starts_with('/') {
            true => Arc::new(LocalStore::new(disk.clone(), url.into(), writer_id, 2)),
            false => Arc::new(SimStore {
                machine: machine.clone(),
                cloud: cloud.clone(),
                url: url.clone(),
                writer_id,
            }),
        })
    }
}
