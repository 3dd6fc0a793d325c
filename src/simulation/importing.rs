//! An `object_store` source and its channels, over a store that lists late and out of order, breaks
//! off its downloads, and has objects uploaded again, added to, replaced and expired.
//!
//! `SEEDS=17..18 cargo test every_imported_line` replays one run.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};

use super::process::{Process, Stepped, SteppedSink, SteppedSource, parse};
use super::site::Site;
use super::site::machine::Machine;
use super::{Shared, chance, pick, seeds_or};
use crate::agent::Until;
use crate::base::checksum;
use crate::base::clock::Clock;
use crate::channel::{FrameOrGap, Reader};
use crate::config::Config;
use crate::part::Context;
use crate::sink::Inlet;
use crate::source::object::{Limits, ObjectReader, ObjectSourceOptions};
use crate::source::outlet::Driver;
use crate::store::{BundleLimit, Created, Found, Listed, Page, Staged, Store, Unreadable};
use crate::telemetry::Metric;

/// The number of objects that a source with a horizon remembers.
const FEW: usize = 3;

#[derive(Clone)]
struct Object {
    lines: Vec<String>,
    bytes: Vec<u8>,
    modified_ms: i64,
    /// The time from which listings show the object.
    listed_from_ms: i64,
}

/// The store's objects, by their names.
type Objects = Shared<BTreeMap<String, Object>>;

struct UnrulyStore {
    machine: Arc<Machine>,
    objects: Objects,
}

impl UnrulyStore {
    fn request(&self) -> Result<()> {
        self.machine.call()?;
        ensure!(!chance(self.machine.conditions.lock().store_faults), "the connection broke");
        Ok(())
    }
}

impl Store for UnrulyStore {
    fn list(&self, page_token: Option<&str>, limit: usize) -> Result<Page> {
        self.request()?;
        let after = page_token.map(|token| token.parse::<u32>().unwrap());
        let order = |object: &Listed| checksum::of(object.name.as_bytes());
        let mut objects = Vec::new();
        for (name, object) in &*self.objects.lock() {
            if object.listed_from_ms <= self.machine.wall_ms() {
                objects.push(Listed {
                    name: name.clone(),
                    size: object.bytes.len() as u64,
                    version: checksum::of(&object.bytes).to_string(),
                    modified_ms: object.modified_ms,
                    linked_name: None,
                });
            }
        }
        objects.retain(|object| Some(order(object)) > after);
        objects.sort_by_key(order);
        let len = limit.min(fastrand::usize(1..12));
        let next_token = (objects.len() > len).then(|| order(&objects[len - 1]).to_string());
        objects.truncate(len);
        Ok(Page { objects, next_token })
    }

    fn read(
        &self,
        name: &str,
        range: Range<u64>,
        version: Option<&str>,
        out: &mut dyn Write,
    ) -> Result<()> {
        self.request()?;
        let objects = self.objects.lock();
        let bytes = &objects.get(name).context("not found")?.bytes;
        ensure!(version == Some(&checksum::of(bytes).to_string()), Unreadable::Replaced);
        let bytes = &bytes[range.start as usize..range.end as usize];
        let (first, second) = bytes.split_at(bytes.len() / 2);
        out.write_all(first)?;
        self.request()?;
        Ok(out.write_all(second)?)
    }

    fn prepare(&self) -> Result<()> {
        unreachable!("a source changes no store")
    }

    fn bundle_limit(&self) -> BundleLimit {
        unreachable!("a source changes no store")
    }

    fn stage(&self, _: &str, _: u64) -> Result<Staged> {
        unreachable!("a source changes no store")
    }

    fn create(&self, _: Vec<(String, Staged)>) -> Vec<Result<Created>> {
        unreachable!("a source changes no store")
    }

    fn look(&self, _: &str) -> Result<Found> {
        unreachable!("a source only lists and reads")
    }

    fn delete(&self, _: &str) -> Result<()> {
        unreachable!("a source changes no store")
    }

    fn may_land_late(&self) -> bool {
        true
    }
}

#[derive(Default)]
struct Delivered {
    /// The offset up to which the channel has been read.
    offset: u64,
    /// The number of times that each line has come.
    counts: BTreeMap<String, u32>,
}

/// A sink that never fails, and whose position survives every crash.
struct CountingSink {
    inlet: Inlet,
    delivered: Shared<Delivered>,
}

impl Stepped for CountingSink {
    fn step(&mut self, context: &Context) -> io::Result<bool> {
        let Delivered { offset, counts } = &mut *self.delivered.lock();
        let mut reader = Reader::new(self.inlet.channel.clone());
        while let Some(found) = reader.frame_or_gap_at(*offset)? {
            *offset = found.end_offset();
            if let FrameOrGap::Frame(frame) = found {
                for event in frame.batch.iter() {
                    *counts.entry(String::from_utf8_lossy(event.body).into()).or_default() += 1;
                }
            }
        }
        self.inlet.channel.release(&context.stats.name, *offset)?;
        Ok(context.stop.is_cancelled())
    }
}

struct World {
    site: Site,
    machine: Arc<Machine>,
    config: Config,
    objects: Objects,
    delivered: Vec<Shared<Delivered>>,
    /// Whether the source remembers so few objects that it needs a horizon.
    has_horizon: bool,
    /// The objects that have been replaced or deleted, which need not have been read.
    gone: Vec<Object>,
    lines_made: u32,
    /// The objects that the agent has reported as not delivered, over all its lives.
    reported: u64,
    /// The most cursors that a channel had at the end of the last life.
    cursors: usize,
}

impl World {
    fn new(seed: u64) -> Self {
        fastrand::seed(seed);
        let site = Site::new(None);
        let machine = site.disk.machine.clone();
        let has_horizon = chance(0.5);
        let remember = if has_horizon { FEW } else { 1000 };
        let keys = format!("url = 'gs://old/logs'\nremember = {remember}\npoll_interval = '1s'");
        let channels = pick(&[&["a"][..], &["a", "b"], &["a", "b", "c"]]);
        let mut text =
            format!("[sources.old]\ntype = 'object_store'\nchannels = {channels:?}\n{keys}\n");
        for name in channels {
            text +=
                &format!("[channels.{name}]\n[sinks.{name}]\ntype = 'null'\nchannel = '{name}'\n");
        }
        let mut config = Config::parse(&text, Path::new("/agent.toml")).unwrap();
        for channel in &mut config.channels {
            channel.capacity = pick(&[16 << 10, 64 << 10]);
        }
        let objects = Objects::default();
        let store = Arc::new(UnrulyStore { machine: machine.clone(), objects: objects.clone() });
        let source = parse::<ObjectSourceOptions>(&keys);
        let limits =
            Limits { keys_in_a_poll: 8, piece_bytes: pick(&[300, 5000]), download_threads: 0 };
        config.sources[0].options = SteppedSource::new(move |context, outlet| {
            let reader = ObjectReader::new(&source, store.clone(), limits, context, outlet.clone());
            Ok(Driver::new(reader, outlet))
        });
        let delivered: Vec<Shared<Delivered>> =
            channels.iter().map(|_| Shared::default()).collect();
        for (mut sink, delivered) in
            std::mem::take(&mut config.sinks).into_iter().zip(delivered.clone())
        {
            sink.options = SteppedSink::replacing(sink.options.into(), move |_, inlet| {
                Ok(CountingSink { inlet, delivered: delivered.clone() })
            });
            config.sinks.push(sink);
        }
        let gone = Vec::new();
        Self {
            site,
            machine,
            config,
            objects,
            delivered,
            has_horizon,
            gone,
            lines_made: 0,
            reported: 0,
            cursors: 0,
        }
    }

    fn new_lines(&mut self) -> Vec<String> {
        let first = self.lines_made;
        self.lines_made += pick(&[1, 5, 150]);
        (first..self.lines_made).map(|number| format!("line {number} of the logs")).collect()
    }

    fn put(&self, name: String, lines: Vec<String>, age_ms: i64, delay_ms: i64) {
        let mut bytes = (lines.join("\n") + "\n").into_bytes();
        if name.ends_with(".gz") {
            let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            packer.write_all(&bytes).unwrap();
            bytes = packer.finish().unwrap();
        }
        let now_ms = self.machine.wall_ms();
        let object = Object {
            lines,
            bytes,
            modified_ms: now_ms - age_ms,
            listed_from_ms: now_ms + delay_ms,
        };
        self.objects.lock().insert(name, object);
    }

    fn add_object(&mut self, age_ms: i64) {
        let name = format!("{}/{}{}", fastrand::u8(..4), self.lines_made, pick(&["", ".gz"]));
        let lines = self.new_lines();
        self.put(name, lines, age_ms, pick(&[0, 0, 3000, 100_000]));
    }

    fn change_store(&mut self) {
        let chosen = fastrand::choice(self.objects.lock().clone());
        let Some((name, mut object)) = chosen else { return self.add_object(0) };
        // Only a source that remembers every object can know any object again.
        match fastrand::u32(..8) {
            0 if !self.has_horizon => self.put(name, object.lines, 0, 0),
            1 if !self.has_horizon => {
                object.lines.extend(self.new_lines());
                self.put(name, object.lines, 0, 0);
            }
            2 if !self.has_horizon => {
                let lines = self.new_lines();
                self.put(name, lines, 0, 0);
                self.gone.push(object);
            }
            3 if !self.has_horizon => self.gone.extend(self.objects.lock().remove(&name)),
            _ => self.add_object(pick(&[0, 0, 0, 10_000, 90_000_000])),
        }
    }

    fn end(&mut self, process: &Process) {
        self.reported += process.agent.stats()[0].get(Metric::SourceFilesFailed);
        let counts = process
            .agent
            .channels()
            .map(|channel| channel.with_cursors(|all| all.get("old").map_or(0, BTreeMap::len)));
        self.cursors = counts.max().unwrap();
    }

    fn faulty_life(&mut self) {
        self.machine.end_faults();
        self.machine.conditions.lock().store_faults = pick(&[0.0, 0.05, 0.2]);
        let Ok(mut process) = Process::start(&self.site, &self.config, Until::Stopped) else {
            return;
        };
        self.machine.conditions.lock().calls_left = Some(fastrand::u32(1..500));
        for _ in 0..600 {
            self.machine.pass(Duration::from_millis(pick(&[0, 1, 300, 3000])));
            if chance(0.03) {
                self.change_store();
            }
            if process.scheduler.step().is_err() || self.machine.is_dead() {
                break;
            }
        }
        self.machine.kill();
        self.end(&process);
        drop(process);
        if chance(0.5) {
            self.site.disk.medium.lock().lose_power();
        }
    }

    fn calm_life(&mut self) -> Result<()> {
        self.machine.end_faults();
        self.machine.pass(Duration::from_secs(200));
        let mut process = Process::start(&self.site, &self.config, Until::InputEnds)?;
        process.ship_all(&self.config, |_| Ok(()))?;
        self.end(&process);
        Ok(())
    }

    fn run(&mut self) -> Result<()> {
        for _ in 0..pick(&[0, 20]) {
            self.add_object(fastrand::i64(0..9) * 10_000_000);
        }
        for _ in 0..fastrand::u32(1..6) {
            self.faulty_life();
        }
        self.calm_life()?;
        self.audit()?;
        // Expiry is no loss, and a further start reads nothing again.
        let reported = self.reported;
        let (expired, kept) = std::mem::take(&mut *self.objects.lock())
            .into_iter()
            .partition(|(_, object)| object.modified_ms < self.machine.wall_ms() - 50_000_000);
        *self.objects.lock() = kept;
        self.gone.extend(BTreeMap::into_values(expired));
        self.calm_life()?;
        ensure!(self.reported == reported, "a start without new objects has reported some");
        // The wiring and the horizon have a cursor each.
        ensure!(!self.has_horizon || self.cursors <= FEW + 2, "{} cursors are kept", self.cursors);
        self.audit().context("after one more start")
    }

    fn audit(&self) -> Result<()> {
        let objects = self.objects.lock();
        for delivered in &self.delivered {
            let counts = &delivered.lock().counts;
            if let Some((line, count)) = counts.iter().find(|(_, count)| **count > 1) {
                bail!("{line:?} has come {count} times");
            }
            let come = |object: &Object| {
                object.lines.iter().filter(|line| counts.contains_key(*line)).count()
            };
            let mut unread = 0;
            for (name, object) in
                objects.iter().filter(|(_, object)| come(object) < object.lines.len())
            {
                let is_late = object.listed_from_ms - object.modified_ms > 60_000;
                ensure!(
                    self.has_horizon && is_late && come(object) == 0,
                    "{name} is not read whole"
                );
                unread += 1;
            }
            let torn =
                self.gone.iter().filter(|object| (1..object.lines.len()).contains(&come(object)));
            // An object that was added to and then went may have been read whole as it first was.
            let torn = torn.filter(|object| object.lines.len() == 150).count() as u64;
            ensure!(
                unread + torn <= self.reported,
                "{unread} unread and {torn} torn, {} reported",
                self.reported
            );
            let known: usize = objects.values().chain(&self.gone).map(come).sum();
            ensure!(known == counts.len(), "some lines were never written");
        }
        Ok(())
    }
}

fn run(seeds: Range<u64>) {
    let outcomes =
        seeds.map(|seed| World::new(seed).run().map_err(|error| format!("seed {seed}: {error:#}")));
    let failures: Vec<_> = outcomes.filter_map(Result::err).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_imported_line_arrives_once() {
    run(seeds_or(0..20));
}

#[test]
#[ignore = "runs hundreds of seeds"]
fn imported_lines_arrive_once_for_many_seeds() {
    run(20..300);
}

#[test]
fn the_audit_notices_a_source_that_has_lost_its_cursors() {
    let mut world = World::new(0);
    world.add_object(0);
    world.calm_life().unwrap();
    world.audit().unwrap();
    let process = Process::start(&world.site, &world.config, Until::Stopped).unwrap();
    process.agent.channels().for_each(|channel| channel.edit_cursors(BTreeMap::clear).unwrap());
    drop(process);
    world.calm_life().unwrap();
    assert!(world.audit().unwrap_err().to_string().contains("has come 2 times"));
}
