//! One run: the machines meet, then crash amid faults, then finish in calm, and are audited.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::audit::Audit;
use super::books;
use super::data_folder::Backup;
use super::host::Host;
use super::layout::{self, Disks, Sabotage};
use super::network::Network;
use super::server::Server;
use crate::base::clock::Clock;
use crate::config::Config;
use crate::simulation::line::{Fate, Lines};
use crate::simulation::process::{ObjectPart, Process};
use crate::simulation::site::Site;
use crate::simulation::site::cloud::Cloud;
use crate::simulation::{Shared, chance, pick};
use crate::sink::stream;

const STEPS_PER_ROUND: u32 = 3;
const CALM_ROUNDS_MAX: u32 = 20_000;
/// The number of rounds in a row for which all must be done, since each machine sees only itself.
const DONE_ROUNDS: u32 = 40;

/// The number of spells of `DONE_ROUNDS` in which every writer must have recorded everything.
const RECORDING_SPELLS_MAX: u32 = 10;

pub struct World {
    hosts: Vec<Host>,
    configs: Vec<Config>,
    /// Each machine's agent, or `None` while the machine is down.
    processes: Vec<Option<Process>>,
    /// The latest copy of each machine's data folder.
    backups: Vec<Backup>,
    network: Shared<Network>,
    pub cloud: Shared<Cloud>,
    lines: Lines,
    pub audit: Audit,
    pub crashes: u32,
    pub markers_amid_faults: usize,
    /// Whether any sink has moved events in doubt out of its channel, into a file.
    pub has_parked: bool,
}

/// Tells whether an agent has passed on, or published and marked, all that has come to it.
fn is_done(Process { agent, scheduler }: &mut Process) -> bool {
    agent.channels().all(|channel| channel.written_offset() == channel.progress().synced.offset)
        && scheduler.parts::<stream::Driver>().all(|(sink, _)| {
            sink.is_drained() && sink.backlog.ledger.state().unpublished().events() == 0
        })
        && scheduler.parts::<ObjectPart>().all(|(ObjectPart { parts, .. }, _)| {
            parts.planner.is_drained()
                && parts.publisher.ledger.lock().objects().unmarked.is_empty()
        })
}

impl World {
    pub fn new(seed: u64, sabotage: Sabotage) -> Self {
        Self::with_disks(seed, sabotage, Disks::Reliable)
    }

    pub fn with_disks(seed: u64, sabotage: Sabotage, disks: Disks) -> Self {
        fastrand::seed(seed);
        let cloud = Shared::<Cloud>::default();
        cloud.lock().forbids_listing = chance(0.3);
        let network = Shared::<Network>::default();
        let host = |(index, role)| {
            let site = Site { cloud: cloud.clone(), ..Site::new(None) };
            let network = network.clone();
            Host { index, role, site, lines: Shared::default(), network, sabotage, disks }
        };
        let hosts: Vec<_> = layout::random().into_iter().enumerate().map(host).collect();
        Self {
            configs: hosts.iter().map(Host::config).collect(),
            processes: hosts.iter().map(|_| None).collect(),
            backups: vec![Backup::default(); hosts.len()],
            hosts,
            network,
            cloud,
            lines: Lines::default(),
            audit: Audit::default(),
            crashes: 0,
            markers_amid_faults: 0,
            has_parked: false,
        }
    }

    /// Returns the number of lines audited.
    pub fn run(&mut self) -> Result<usize> {
        // No marker can wait for a sender that has never been seen.
        self.calm_until(|world| world.have_all_met())?;

        self.network.lock().is_calm = false;
        let rounds = pick(&[100, 300, 600]);
        let restart_chance = pick(&[0.02, 0.1, 0.5]);
        for _ in 0..rounds {
            self.pass(pick(&[0, 20, 100, 500]));
            self.disturb();
            if self.hosts[0].disks != Disks::Reliable {
                self.disturb_data_folder();
            }
            self.round(restart_chance)?;
        }
        self.markers_amid_faults = self.audit.marked.len();
        if self.hosts[0].disks == Disks::Reliable && self.hosts[0].sabotage == Sabotage::Nothing {
            books::check_no_loss(&self.hosts)?;
        }

        self.network.lock().partitions.clear();
        for Host { site, .. } in &self.hosts {
            site.disk.medium.lock().free.clear();
            site.disk.machine.end_faults();
        }
        self.calm_until(|world| {
            // A wiped middle tier returns under new ids, and an operator retires its old ones.
            if world.audit.lost_folders > 0 {
                for Process { scheduler, .. } in world.processes.iter_mut().flatten() {
                    let servers = scheduler.parts::<Server>();
                    servers.for_each(|(server, _)| server.forget_silent_senders());
                }
            }
            world.processes.iter_mut().all(|process| process.as_mut().is_some_and(is_done))
        })?;
        self.await_records()?;
        while !self.cloud.lock().in_flight.is_empty() {
            self.cloud.lock().land_one();
        }
        self.audit.watch(&self.cloud.lock());
        let delivered = self.audit.check(&self.cloud.lock(), &self.hosts, &self.lines)?;
        books::check(&self.hosts, &delivered, self.audit.lost_folders > 0)?;
        Ok(self.lines.0.len())
    }

    /// Runs on until the books have no event on its way, or for longer than that may take.
    fn await_records(&mut self) -> Result<()> {
        for _ in 0..RECORDING_SPELLS_MAX {
            let is_deep = false;
            let report = books::report(&self.hosts, is_deep)?;
            let row = books::row(&report);
            let is_all_read = row.read == self.lines.0.len() as u64 && row.unchecked == 0;
            if is_all_read && row.on_their_way + report.objects.being_recorded == 0 {
                break;
            }
            for _ in 0..DONE_ROUNDS {
                self.pass(800);
                self.round(1.0)?;
            }
        }
        Ok(())
    }

    fn have_all_met(&self) -> bool {
        let pipes = self.network.lock().pipes.clone();
        let is_connected = |ends| {
            pipes.iter().map(|pipe| pipe.lock()).any(|pipe| pipe.ends == ends && pipe.is_accepted)
        };
        let has_met_targets = |host: &Host| {
            host.role.targets.iter().all(|&target| is_connected((host.index, target)))
        };
        self.hosts.iter().all(has_met_targets)
    }

    fn calm_until(&mut self, is_reached: impl Fn(&mut Self) -> bool) -> Result<()> {
        self.network.lock().is_calm = true;
        let mut rounds_in_a_row = 0;
        for _ in 0..CALM_ROUNDS_MAX {
            self.pass(100);
            self.round(1.0)?;
            rounds_in_a_row = if is_reached(self) { rounds_in_a_row + 1 } else { 0 };
            if rounds_in_a_row == DONE_ROUNDS {
                return Ok(());
            }
        }
        bail!("the fleet is stuck")
    }

    /// Lets each machine that is up take a few steps. Each of the others starts by `restart_chance`.
    fn round(&mut self, restart_chance: f32) -> Result<()> {
        for index in 0..self.hosts.len() {
            let outcome = match &mut self.processes[index] {
                Some(process) => {
                    (0..STEPS_PER_ROUND).try_for_each(|_| Ok(process.scheduler.step()?))
                }
                None if chance(restart_chance) => self.start(index),
                None => continue,
            };
            if let Some(process) = &mut self.processes[index] {
                ensure!(!process.has_found_damage(), "a crash was taken for damage");
                for (sink, _) in process.scheduler.parts::<stream::Driver>() {
                    self.has_parked |=
                        sink.backlog.grants.ranges.iter().any(|range| range.file.is_some());
                }
            }
            if outcome.is_err() || self.hosts[index].site.disk.machine.is_dead() {
                self.crash(index);
            }
            self.audit.watch(&self.cloud.lock());
        }
        Ok(())
    }

    fn start(&mut self, index: usize) -> Result<()> {
        let machine = &self.hosts[index].site.disk.machine;
        machine.end_faults();
        if !self.network.lock().is_calm {
            let mut conditions = machine.conditions.lock();
            conditions.calls_left = chance(0.2).then(|| fastrand::u32(1..200));
            conditions.sync_failures = pick(&[0.0, 0.0, 0.0, 0.01]);
            conditions.store_faults = pick(&[0.0, 0.05, 0.3]);
        }
        let mut process = self.hosts[index].start(&mut self.configs[index])?;
        let sinks = process.scheduler.parts::<stream::Driver>();
        self.audit.sinks.extend(sinks.map(|(_, context)| context.stats.clone()));
        self.processes[index] = Some(process);
        Ok(())
    }

    fn crash(&mut self, index: usize) {
        self.processes[index] = None;
        self.crashes += 1;
        if chance(0.5) {
            self.hosts[index].site.disk.medium.lock().lose_power();
            self.network.lock().cut_off(index);
        }
    }

    fn pass(&self, ms: u64) {
        self.hosts.iter().for_each(|host| host.site.disk.machine.pass(Duration::from_millis(ms)));
    }

    /// Perhaps copies, wipes or restores the data folder of a machine that is not an edge.
    fn disturb_data_folder(&mut self) {
        let index = fastrand::usize(..self.hosts.len());
        let Host { role, site, disks, .. } = &self.hosts[index];
        if role.is_edge || !chance(0.04) {
            return;
        }
        // A sender that is restored is refused until an operator gives it a new id, so only the
        // last tier has backups.
        if role.targets.is_empty() && chance(0.3) {
            self.backups[index] = Backup::take(site);
            return;
        }
        let backup = std::mem::take(&mut self.backups[index]);
        self.processes[index] = None;
        self.network.lock().cut_off(index);
        backup.restore(site);
        self.audit.lost_folders += 1;
        self.audit.restored_lines += backup.lines();
        self.audit.may_lose |= *disks == Disks::LostAndSmall;
    }

    /// Does what the rest of the world does between two rounds.
    fn disturb(&mut self) {
        let host = &self.hosts[fastrand::usize(..self.hosts.len())];
        let mut network = self.network.lock();
        let machine = &host.site.disk.machine;
        match fastrand::u32(..200) {
            0..80 if host.role.is_edge => {
                for _ in 0..pick(&[1, 3, 15]) {
                    host.lines.lock().push(self.lines.make(Fate::Once, machine.wall_ms(), None));
                }
            }
            80..86 => _ = machine.conditions.lock().calls_left.get_or_insert(fastrand::u32(1..40)),
            86..89 if !network.pipes.is_empty() => pick(&network.pipes).lock().is_cut = true,
            89..92 if !host.role.targets.is_empty() => {
                network.partitions.push((host.index, pick(&host.role.targets)));
            }
            92..95 => network.partitions.clear(),
            95..100 => self.cloud.lock().land_one(),
            100 if host.disks != Disks::Lost => {
                host.site.disk.medium.lock().free.insert("data".into(), pick(&[0, 3000]));
            }
            101..115 => host.site.disk.medium.lock().free.clear(),
            _ => {}
        }
    }
}
