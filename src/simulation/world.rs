//! One run: many lives of the agent amid faults, then a calm one, then the audit.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;

use super::cloud::{Cloud, FOREIGN};
use super::disk::SimDisk;
use super::machine::{Machine, SyncSite, chance, pick};
use super::medium::Medium;
use super::process::{Plan, Process};
use super::producer::{Producer, SPOOL};
use crate::agent::DataDir;
use crate::base::clock::Clock;
use crate::channel::{Position, Survey};
use crate::config::Invalid;
use crate::sink::ledger::Entry;

const CALM_STEPS_MAX: u32 = 50_000;

/// A safeguard to do without, to show that the audit notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    Nothing,
    Sync(SyncSite),
    /// A restarted sink does not know what it had tried to publish.
    Intents,
}

pub struct World {
    pub disk: SimDisk,
    pub cloud: Arc<Mutex<Cloud>>,
    pub plan: Plan,
    pub producer: Producer,
    sabotage: Sabotage,
    /// Names that another writer has taken.
    foreign: BTreeSet<String>,
    pub crashes: u32,
}

impl World {
    pub fn new(seed: u64, sabotage: Sabotage) -> Self {
        fastrand::seed(seed);
        let machine =
            Machine::new(if let Sabotage::Sync(site) = sabotage { Some(site) } else { None });
        let mut medium = Medium::new();
        for volume in [SPOOL, "/data", "/out"].map(Path::new) {
            let id = medium.make(volume, true, 0);
            medium.link(id, volume).unwrap();
        }
        medium.nodes[0].sync();
        let disk = SimDisk {
            machine,
            medium: Arc::new(Mutex::new(medium)),
            has_unnamed_files: chance(0.8),
        };
        let (cloud, producer, foreign) = Default::default();
        Self { disk, cloud, plan: Plan::new(), producer, sabotage, foreign, crashes: 0 }
    }

    pub fn data_dir(&self) -> DataDir {
        DataDir {
            disk: Arc::new(self.disk.clone()),
            clock: self.disk.machine.clone(),
            root: "/data/state".into(),
            ledger_size_step: 2 << 10,
        }
    }

    /// Gives the number of lines audited.
    pub fn run(&mut self) -> Result<usize> {
        for _ in 0..fastrand::u32(1..10) {
            self.stormy_life()?;
            self.crashes += 1;
            if chance(0.4) {
                self.crash_in_recovery()?;
            }
            if chance(0.5) {
                self.cut_power();
            }
            self.audit_notes()?;
        }
        self.calm_life()?;
        self.cut_power();
        for name in self.data_dir().channels()? {
            let folder = self.data_dir().channel_folder(&name);
            let survey = Survey::take(&self.disk, &folder, Position::default())?;
            ensure!(survey.proven_offset == survey.end.offset, "a clean stop left a tail in doubt");
        }
        self.audit()?;
        self.calm_life()?;
        while !self.cloud.lock().in_flight.is_empty() {
            self.cloud.lock().land_one();
        }
        self.audit().context("after one more start")
    }

    fn stormy_life(&mut self) -> Result<()> {
        let machine = self.disk.machine.clone();
        {
            let mut conditions = machine.0.lock();
            conditions.fuse = chance(0.35).then(|| fastrand::u32(1..150));
            conditions.sync_failures = pick(&[0.0, 0.0, 0.01, 0.04]);
            conditions.store_faults = pick(&[0.0, 0.05, 0.3]);
        }
        if chance(0.3) {
            self.plan.change();
        }
        let mut process = match self.start(false) {
            Err(error) if error.is::<Invalid>() => return Err(error),
            Err(_) => return Ok(()),
            Ok(process) => process,
        };
        ensure!(!process.has_found_damage(), "a crash was taken for damage");
        let last_step = pick(&[10, 100, 250, 250]);
        for step in 0..last_step + 50 {
            if step == last_step {
                machine.0.lock().fuse.get_or_insert(fastrand::u32(1..60));
            }
            self.disturb(&process);
            if process.step(&*machine, false).is_err() || machine.is_dead() {
                break;
            }
        }
        ensure!(!process.has_found_damage(), "a crash was taken for damage");
        machine.0.lock().fuse = Some(0);
        self.plan.generation += u32::from(chance(0.1));
        Ok(())
    }

    /// Starts that all fail at one sync, each leaving the next a half-done repair.
    fn crash_in_recovery(&mut self) -> Result<()> {
        let machine = self.disk.machine.clone();
        {
            let mut conditions = machine.0.lock();
            (conditions.fuse, conditions.sync_failures) = (None, 0.0);
            let sites = conditions.sync_sites.iter().copied().map(Some).chain([None]);
            conditions.failing = pick(&sites.collect::<Vec<_>>());
        }
        for _ in 0..2 {
            let is_damaged = self.start(false).is_ok_and(|process| process.has_found_damage());
            ensure!(!is_damaged, "a crash was taken for damage");
            self.crashes += 1;
        }
        machine.0.lock().failing = None;
        Ok(())
    }

    pub fn calm_life(&mut self) -> Result<()> {
        let machine = self.disk.machine.clone();
        {
            let mut conditions = machine.0.lock();
            (conditions.fuse, conditions.sync_failures, conditions.store_faults) = (None, 0.0, 0.0);
        }
        self.disk.medium.lock().free.clear();
        self.producer.finish_copies(&mut self.disk.medium.lock());
        let mut process = self.start(true)?;
        for _ in 0..CALM_STEPS_MAX {
            machine.pass(Duration::from_millis(100));
            process.step(&*machine, true)?;
            if chance(0.1) && process.is_finished()? {
                ensure!(!process.has_found_damage(), "a crash was taken for damage");
                return Ok(process.channels.iter().try_for_each(|channel| channel.close())?);
            }
        }
        bail!("the agent is stuck")
    }

    pub fn start(&self, once: bool) -> Result<Process> {
        let process = Process::start(self, once)?;
        for sink in process.sinks.iter().filter(|_| self.sabotage == Sabotage::Intents) {
            let mut ledger = sink.parts.publisher.ledger.lock();
            for (number, intent) in ledger.state().intents.clone() {
                ledger.record(Entry::Redirect {
                    number,
                    new_number: number,
                    target: intent.target,
                })?;
            }
        }
        Ok(process)
    }

    /// What the rest of the world does meanwhile.
    fn disturb(&mut self, process: &Process) {
        let (machine, mut medium) = (&self.disk.machine, self.disk.medium.lock());
        machine.pass(Duration::from_millis(pick(&[0, 1, 20, 500])));
        match fastrand::u32(..400) {
            0..16 => {
                self.producer.drop_file(&mut medium, machine.wall_ms() - pick(&[0, 5000, 5000]))
            }
            16..24 => self.producer.finish_copies(&mut medium),
            24..30 => self.cloud.lock().land_one(),
            30..32 => _ = medium.free.insert(pick(&["data", "out"]).into(), pick(&[0, 100, 3000])),
            32..38 => medium.free.clear(),
            38 => machine.0.lock().wall_ms += pick(&[-90_000, 90_000]),
            39..47 => {
                let ledger = process.sinks[0].parts.publisher.ledger.lock();
                let Some((number, intent)) = ledger.state().intents.last_key_value() else {
                    return;
                };
                let url = ledger.state().targets[intent.target]
                    .destination
                    .join(&intent.bucket.name(*number))
                    .url;
                if url.starts_with('/') {
                    let id = medium.make(url.as_ref(), false, 0);
                    medium.nodes[id].write(0, FOREIGN);
                    medium.nodes[id].sync();
                    let _ = medium.link(id, url.as_ref());
                } else if !self.cloud.lock().objects.contains_key(&url) {
                    self.cloud.lock().objects.insert(url.clone(), (0, FOREIGN.to_vec()));
                    self.foreign.insert(url);
                }
            }
            _ => {}
        }
    }

    pub fn cut_power(&mut self) {
        let mut medium = self.disk.medium.lock();
        medium.lose_power();
        self.producer.recover(&mut medium, self.disk.machine.wall_ms());
    }

    fn audit_notes(&self) -> Result<()> {
        for (name, bytes) in self.disk.medium.lock().files_below(0) {
            let is_whole = || bytes.ends_with(b"the rest.\n") && !bytes.contains(&0);
            ensure!(
                !name.ends_with(".note") || name.contains("/.") || is_whole(),
                "{name} is torn"
            );
        }
        Ok(())
    }

    pub fn audit(&self) -> Result<usize> {
        self.audit_notes()?;
        let (medium, cloud) = (self.disk.medium.lock(), self.cloud.lock());
        ensure!(
            self.foreign.iter().all(|url| cloud.objects[url].1 == FOREIGN),
            "an object was overwritten"
        );
        let files = medium.files_below(0);
        for sink in 0..self.plan.channels.len() {
            let prefixes = [format!("out/{sink}/"), format!("s3://cloud/{sink}/")];
            let local = files.iter().map(|(name, bytes)| (name, *bytes));
            let remote = cloud.objects.iter().map(|(url, (_, bytes))| (url, &bytes[..]));
            let mut copies = BTreeMap::<String, u32>::new();
            for (name, bytes) in local.chain(remote) {
                if !prefixes.iter().any(|prefix| name.starts_with(prefix))
                    || name.contains("/_")
                    || bytes == FOREIGN
                {
                    continue;
                }
                let mut text = String::new();
                match name.ends_with(".gz") {
                    true => flate2::read::MultiGzDecoder::new(bytes).read_to_string(&mut text),
                    false => (&*bytes).read_to_string(&mut text),
                }?;
                ensure!(text.ends_with('\n'), "{name} is empty or ends in mid-line");
                for line in text.split_terminator('\n') {
                    ensure!(
                        self.producer.lines.contains_key(line),
                        "{name} has the torn line {line:?}"
                    );
                    *copies.entry(line.to_owned()).or_default() += 1;
                }
            }
            for (line, &is_required) in &self.producer.lines {
                let copies = copies.get(line).copied().unwrap_or(0);
                ensure!(
                    copies == 1 || copies == 0 && !is_required,
                    "sink {sink} has {copies} of {line:?}"
                );
            }
        }
        Ok(self.producer.lines.len() * self.plan.channels.len())
    }
}
