//! One run: many lives of the agent amid faults, then a calm one, then the audit.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::audit::{Audit, check_notes};
use super::cloud::FOREIGN;
use super::machine::{chance, pick};
use super::plan::{Layout, Plan};
use super::process::Process;
use super::producer::Producer;
use super::sabotage::Sabotage;
use super::site::{Evidence, Site};
use crate::base::clock::Clock;
use crate::channel::{Position, Survey};
use crate::config::Invalid;

/// At each step of a stormy life.
const RELOAD_CHANCE: f32 = 0.005;
const CALM_STEPS_MAX: u32 = 50_000;

pub struct World {
    pub site: Site,
    pub plan: Plan,
    pub producer: Producer,
    pub audit: Audit,
    sabotage: Sabotage,
    /// Names that another writer has taken.
    foreign: BTreeSet<String>,
    /// How the clock may step.
    clock_steps_ms: &'static [i64],
    /// The latest time that the clock has shown.
    latest_ms: i64,
    pub crashes: u32,
}

impl World {
    pub fn new(seed: u64, sabotage: Sabotage) -> Self {
        Self::laid_out(seed, sabotage, Layout::random)
    }

    pub fn laid_out(seed: u64, sabotage: Sabotage, layout: fn() -> Layout) -> Self {
        fastrand::seed(seed);
        Self {
            site: Site::new(if let Sabotage::Sync(site) = sabotage { Some(site) } else { None }),
            plan: Plan::new(layout()),
            producer: Producer::default(),
            audit: Audit::default(),
            sabotage,
            foreign: BTreeSet::new(),
            clock_steps_ms: if chance(0.3) { &[-90_000, 90_000] } else { &[20_000] },
            latest_ms: 0,
            crashes: 0,
        }
    }

    /// Gives the number of lines audited.
    pub fn run(&mut self) -> Result<usize> {
        for _ in 0..fastrand::u32(1..7) {
            self.stormy_life()?;
            self.crashes += 1;
            if chance(0.4) {
                self.crash_in_recovery()?;
            }
            if chance(0.5) {
                self.cut_power();
            }
            check_notes(&self.site)?;
        }
        self.calm_life()?;
        self.cut_power();
        let data = self.site.data_dir();
        for name in data.channels()? {
            let folder = data.channel_folder(&name);
            let survey = Survey::take(&self.site.disk, &folder, Position::default())?;
            ensure!(survey.proven_offset == survey.end.offset, "a clean stop left a tail in doubt");
        }
        self.audit()?;
        self.calm_life()?;
        while !self.site.cloud.lock().in_flight.is_empty() {
            self.site.cloud.lock().land_one();
        }
        self.audit().context("after one more start")
    }

    fn stormy_life(&mut self) -> Result<()> {
        let machine = self.site.disk.machine.clone();
        {
            let mut conditions = machine.0.lock();
            conditions.fuse = chance(0.35).then(|| fastrand::u32(1..150));
            conditions.sync_failures = pick(&[0.0, 0.0, 0.01, 0.04]);
            conditions.store_faults = pick(&[0.0, 0.05, 0.3]);
            // Then the source fails at every file, and the agent lives on.
            let in_spool = conditions.sync_sites.iter().find(|site| site.0.ends_with("spooler.rs"));
            conditions.failing = in_spool.copied().filter(|_| chance(0.1));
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
        process.sinks.iter_mut().for_each(|sink| sink.is_slow = chance(0.2));
        let last_step = pick(&[10, 100, 250, 250]);
        for step in 0..last_step + 50 {
            if step == last_step {
                machine.0.lock().fuse.get_or_insert(fastrand::u32(1..60));
            }
            if chance(RELOAD_CHANCE) {
                let old = self.plan.edit();
                process = match process.reload(&old, &self.site, &self.plan) {
                    Err(error) if error.is::<Invalid>() => return Err(error),
                    // The next start finishes the renames, so there must be no more before it.
                    Err(_) => return Ok(()),
                    Ok(process) => process,
                };
                self.audit.note_start(&process);
            }
            let is_alive = self.disturb(&mut process) && process.step(false).is_ok();
            self.watch(&mut process, false)?;
            if !is_alive || machine.is_dead() {
                break;
            }
        }
        ensure!(!process.has_found_damage(), "a crash was taken for damage");
        machine.0.lock().fuse = Some(0);
        if chance(0.1) {
            self.plan.rename();
        }
        Ok(())
    }

    /// Starts that all fail at one sync, each leaving the next a half-done repair.
    fn crash_in_recovery(&mut self) -> Result<()> {
        let machine = self.site.disk.machine.clone();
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
        let machine = self.site.disk.machine.clone();
        {
            let mut conditions = machine.0.lock();
            (conditions.fuse, conditions.sync_failures, conditions.store_faults) = (None, 0.0, 0.0);
            conditions.failing = None;
            // Every bucket's grace is over.
            conditions.wall_ms = conditions.wall_ms.max(self.latest_ms) + 20_000;
        }
        self.site.disk.medium.lock().free.clear();
        self.producer.finish_copies(&mut self.site.disk.medium.lock());
        let mut process = self.start(true)?;
        for _ in 0..CALM_STEPS_MAX {
            machine.pass(Duration::from_millis(100));
            process.step(true)?;
            let is_finished = chance(0.2) && process.is_finished()?;
            self.watch(&mut process, true)?;
            if is_finished {
                ensure!(!process.has_found_damage(), "a crash was taken for damage");
                return Ok(process.channels.iter().try_for_each(|channel| channel.close())?);
            }
        }
        bail!("the agent is stuck")
    }

    pub fn start(&mut self, once: bool) -> Result<Process> {
        let process = Process::start(&self.site, &self.plan, self.sabotage, once)?;
        self.audit.note_start(&process);
        Ok(process)
    }

    fn watch(&mut self, process: &mut Process, is_draining: bool) -> Result<()> {
        let evidence = Evidence { site: &self.site, plan: &self.plan, lines: &self.producer.lines };
        self.audit.watch(process, evidence, is_draining)
    }

    /// What the rest of the world does meanwhile. False if the process has died of it.
    fn disturb(&mut self, process: &mut Process) -> bool {
        let machine = &self.site.disk.machine;
        machine.pass(Duration::from_millis(pick(&[0, 1, 20, 500])));
        self.latest_ms = self.latest_ms.max(machine.wall_ms());
        let dice = fastrand::u32(..400);
        if matches!(dice, 0..16 | 47..80) {
            self.audit.markers.look_for_markers(&self.site, self.producer.lines.0.len());
        }
        if let (47..80, Some(client)) = (dice, &mut process.client) {
            return client.post(&mut self.producer.lines, self.sabotage).is_ok();
        }
        let mut medium = self.site.disk.medium.lock();
        match dice {
            0..16 => self.producer.drop_file(&mut medium, machine.wall_ms(), self.latest_ms),
            16..24 => self.producer.finish_copies(&mut medium),
            24..30 => self.site.cloud.lock().land_one(),
            30..32 => _ = medium.free.insert(pick(&["data", "out"]).into(), pick(&[0, 100, 3000])),
            32..38 => medium.free.clear(),
            38 => {
                let step_ms = pick(self.clock_steps_ms);
                self.audit.markers.has_clock_stepped_back |= step_ms < 0;
                machine.0.lock().wall_ms += step_ms;
            }
            39..47 => {
                let ledger = process.sinks[0].parts.publisher.ledger.lock();
                let Some((number, intent)) = ledger.state().intents.last_key_value() else {
                    return true;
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
                } else if !self.site.cloud.lock().objects.contains_key(&url) {
                    self.site.cloud.lock().objects.insert(url.clone(), (0, FOREIGN.to_vec()));
                    self.foreign.insert(url);
                }
            }
            _ => {}
        }
        true
    }

    pub fn cut_power(&mut self) {
        let mut medium = self.site.disk.medium.lock();
        medium.lose_power();
        self.producer.recover(&mut medium, self.site.disk.machine.wall_ms());
    }

    /// Call after a calm life. Gives the number of lines audited.
    pub fn audit(&self) -> Result<usize> {
        let is_intact = |url: &String| self.site.cloud.lock().objects[url].1 == FOREIGN;
        ensure!(self.foreign.iter().all(is_intact), "an object was overwritten");
        let lines = &self.producer.lines;
        self.audit.check_all(Evidence { site: &self.site, plan: &self.plan, lines })
    }
}
