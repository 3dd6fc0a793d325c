//! The first starts on a data folder that a killed release of format 1 or 2 left.
//!
//! The folder holds the channel of a `killed-v*` fixture, with its object sink. A group's buffer
//! is a channel like any other, so it needs no run of its own.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::plan::Layout;
use super::sabotage::{Sabotage, Sink};
use super::world::World;
use crate::agent::Until;
use crate::simulation::line::{Fate, Line};
use crate::simulation::process::STEPS_MAX;
use crate::simulation::site::medium::{Id, Medium};
const CHANNEL: &str = "/data/state/channels/a0";
const LEDGER: &str = "/data/state/channels/a0/sinks/sink0-0";
/// The store that the fixture's intents name.
const OLD_STORE: &str = "/proc/self/cwd/out/lake";

fn fixture(format: u8) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/killed-v{format}"))
}

fn make_file(medium: &mut Medium, path: &Path, bytes: &[u8]) -> Id {
    medium.make_folders(path.parent().unwrap());
    let id = medium.make_file(path, 0);
    medium.link(id, path).unwrap();
    medium.nodes[id].write(0, bytes);
    id
}

/// Copies the files of one of the fixture's folders, without its subfolders.
fn copy_files(medium: &mut Medium, from: &Path, to: &str) {
    let entries = fs::read_dir(from).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    for path in paths.iter().filter(|path| path.is_file()) {
        let mut bytes = fs::read(path).unwrap();
        if path.extension().is_some_and(|extension| extension == "state1") {
            // Only zeros are cut off. The shorter ledger must grow to be migrated, which is a
            // further step that can fail.
            bytes.truncate(2 << 10);
        }
        make_file(medium, &Path::new(to).join(path.file_name().unwrap()), &bytes);
    }
}

fn killed_world(seed: u64, sabotage: Sabotage) -> World {
    killed_world_of(1, seed, sabotage)
}

fn killed_world_of(format: u8, seed: u64, sabotage: Sabotage) -> World {
    let fixture = fixture(format);
    let mut world = World::laid_out(seed, sabotage, Layout::plain);
    let lines: Vec<_> = (0..500).map(|number| format!("sale {number:03} {:080}", 0)).collect();
    let mut medium = world.site.disk.medium.lock();
    copy_files(&mut medium, &fixture.join("data/channels/records"), CHANNEL);
    copy_files(&mut medium, &fixture.join("data/channels/records/sinks/lake"), LEDGER);

    // The audit reads what is below /out/0, so the old store has a second name there.
    copy_files(&mut medium, &fixture.join("out/lake/2018"), "/out/0/old/2018");
    let store = medium.find("/out/0/old".as_ref()).unwrap();
    medium.make_folders(Path::new(OLD_STORE).parent().unwrap());
    medium.link(store, OLD_STORE.as_ref()).unwrap();

    let half_read = lines[100..].join("\n") + "\n";
    let id = make_file(&mut medium, "/spool/half.log".as_ref(), half_read.as_bytes());
    let inode = fs::read_to_string(fixture.join("inode")).unwrap();
    medium.nodes[id].inode = inode.trim().parse().unwrap();
    medium.nodes.iter_mut().for_each(|node| node.sync());
    drop(medium);
    for (number, text) in lines.into_iter().enumerate() {
        let line = Line { fate: Fate::Once, number, time_ms: 0, spooled_ms: None };
        world.producer.lines.0.insert(text, line);
    }
    world
}

/// Returns the channel's segments and ledgers by name, without the zeros that growing a ledger
/// adds.
fn stored_files(world: &World) -> BTreeMap<String, Vec<u8>> {
    let medium = world.site.disk.medium.lock();
    let mut files = medium.files_below(medium.find(CHANNEL.as_ref()).unwrap());
    files.retain(|(name, _)| name.contains(".wal") || name.contains(".state"));
    let trimmed = |bytes: &[u8]| {
        let len = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        bytes[..len].to_vec()
    };
    files.into_iter().map(|(name, bytes)| (name, trimmed(bytes))).collect()
}

/// Checks that the format-1 release could not misread the folder. That release refuses a folder in
/// which any name ends in 2 or 3, and reads any other, which must then be as the release left it.
fn audit_for_old_release(world: &World, before: &BTreeMap<String, Vec<u8>>) -> Result<()> {
    let now = stored_files(world);
    let is_refused = now.keys().any(|name| name.ends_with(['2', '3']));
    ensure!(is_refused || now == *before, "the old release would misread the folder");
    Ok(())
}

/// Runs until a format-2 segment has been begun. Returns false if the process died first.
fn migrate(world: &mut World) -> bool {
    let Ok(mut process) = world.start(Until::Stopped) else { return false };
    let machine = &world.site.disk.machine;
    for _ in 0..STEPS_MAX {
        machine.pass(Duration::from_millis(100));
        if process.scheduler.step().is_err() || machine.is_dead() {
            return false;
        }
        let medium = world.site.disk.medium.lock();
        let names = &medium.nodes[medium.find(CHANNEL.as_ref()).unwrap()].names;
        if names.keys().any(|name| name.to_string_lossy().ends_with(".wal2")) {
            return true;
        }
    }
    panic!("the migration is stuck")
}

/// Lets the first start die after `calls` disk calls and the second at some call too, and then
/// drains and audits. Returns whether the first start got through the migration.
fn crash_and_drain(seed: u64, calls: u32) -> Result<bool> {
    let mut world = killed_world(seed, Sabotage::Nothing);
    let before = stored_files(&world);
    world.site.disk.machine.conditions.lock().calls_left = Some(calls);
    let is_migrated = migrate(&mut world);
    if fastrand::bool() {
        world.cut_power();
    }
    audit_for_old_release(&world, &before)?;
    world.site.disk.machine.conditions.lock().calls_left = Some(fastrand::u32(..=calls));
    migrate(&mut world);
    world.cut_power();
    audit_for_old_release(&world, &before)?;
    world.calm_life()?;
    world.audit()?;
    Ok(is_migrated)
}

fn crash_at_calls(first_seed: u64, every: usize) {
    let is_migrated = |&calls: &u32| {
        let seed = first_seed + u64::from(calls);
        crash_and_drain(seed, calls)
            .unwrap_or_else(|error| panic!("seed {seed}, call {calls}: {error:#}"))
    };
    let calls = (0..5000).step_by(every).find(is_migrated).expect("the migration never ends");
    assert!(calls > 50, "the migration made only {calls} disk calls");
}

/// Runs with crashes, power cuts, failed syncs, full disks and a failing store, from the first
/// start on.
fn run_amid_faults(seeds: std::ops::Range<u64>) {
    for seed in seeds {
        let outcome = killed_world(seed, Sabotage::Nothing).run();
        outcome.unwrap_or_else(|error| panic!("seed {seed}: {error:#}"));
    }
}

#[test]
fn a_crash_at_every_ninth_disk_call_loses_and_repeats_nothing() {
    crash_at_calls(0, 9);
}

#[test]
fn a_format_1_folder_drains_amid_faults() {
    run_amid_faults(0..15);
}

#[test]
#[ignore = "runs thousands of seeds"]
fn a_format_1_folder_drains_under_many_more_seeds() {
    (0..6).for_each(|round| crash_at_calls(round * 10_000, 1));
    run_amid_faults(15..300);
}

#[test]
fn a_failure_of_any_sync_loses_and_repeats_nothing() {
    let mut world = killed_world(0, Sabotage::Nothing);
    assert!(migrate(&mut world));
    let sites = world.site.disk.machine.conditions.lock().sync_sites.clone();
    for (seed, site) in (0..).zip(sites) {
        let mut world = killed_world(seed, Sabotage::Nothing);
        let before = stored_files(&world);
        for failing in [Some(site), Some(site), None] {
            let mut conditions = world.site.disk.machine.conditions.lock();
            // The limit on calls ends a process that would only try the sync again and again.
            conditions.failing = failing;
            conditions.calls_left = Some(fastrand::u32(200..400));
            drop(conditions);
            migrate(&mut world);
        }
        world.cut_power();
        let outcome = audit_for_old_release(&world, &before)
            .and_then(|()| world.calm_life())
            .and_then(|()| world.audit());
        outcome.unwrap_or_else(|error| panic!("{site:?}: {error:#}"));
    }
}

/// The format-2 release refuses a ledger in which any name ends in 3, and reads any other.
#[test]
#[ignore = "runs the agent once for each disk call, which is slow"]
fn a_crash_at_any_disk_call_of_the_first_start_leaves_a_format_2_ledger_whole() {
    let ledgers = |world: &World| {
        let mut files = stored_files(world);
        files.retain(|name, _| name.contains(".state"));
        files
    };
    for calls in 0.. {
        let mut world = killed_world_of(2, calls.into(), Sabotage::Nothing);
        let before = ledgers(&world);
        world.site.disk.machine.conditions.lock().calls_left = Some(calls);
        let has_started = world.start(Until::Stopped).is_ok();
        world.cut_power();
        let after = ledgers(&world);
        let is_refused = after.keys().any(|name| name.ends_with('3'));
        assert!(is_refused || after == before, "call {calls}: the old release would misread it");
        let outcome = world.calm_life().and_then(|_| world.audit());
        outcome.unwrap_or_else(|error| panic!("call {calls}: {error:#}"));
        if has_started {
            assert!(is_refused && calls > 20, "the start made {calls} disk calls");
            break;
        }
    }
}

#[test]
fn a_format_1_folder_drains_on_a_full_disk() {
    assert_drains_on_a_full_disk(1);
}

#[test]
fn a_format_2_folder_drains_on_a_full_disk() {
    assert_drains_on_a_full_disk(2);
}

fn assert_drains_on_a_full_disk(format: u8) {
    let mut world = killed_world_of(format, 0, Sabotage::Nothing);
    let mut medium = world.site.disk.medium.lock();
    // The ledgers keep the room that the old release had reserved for them.
    for copy in ["a", "b"].map(|copy| format!("{copy}.state{format}")) {
        let id = medium.find(&Path::new(LEDGER).join(&copy)).unwrap();
        let stored = fixture(format).join("data/channels/records/sinks/lake").join(copy);
        medium.nodes[id].reserved = stored.metadata().unwrap().len() as usize;
    }
    medium.free.insert("data".into(), 0);
    drop(medium);

    let mut process = world.start(Until::Stopped).unwrap();
    process.scheduler.parts::<Sink>().for_each(|(_, context)| context.stop.cancel());
    let is_drained = (0..STEPS_MAX).any(|_| {
        world.site.disk.machine.pass(Duration::from_millis(100));
        process.scheduler.step().unwrap();
        process.scheduler.parts::<Sink>().count() == 0
    });
    assert!(is_drained);
    drop(process);
    world.calm_life().unwrap();
    world.audit().unwrap();
}

#[test]
fn the_audit_notices_renames_that_are_not_synced() {
    let mut world = killed_world(0, Sabotage::Nothing);
    assert!(migrate(&mut world));
    let mut sites = world.site.disk.machine.conditions.lock().sync_sites.clone();
    sites.retain(|(file, _)| file.ends_with("journal.rs"));
    let is_misread = |site, seed| {
        let mut world = killed_world(seed, Sabotage::Sync(site));
        let before = stored_files(&world);
        world.start(Until::Stopped).unwrap();
        world.cut_power();
        audit_for_old_release(&world, &before).is_err()
    };
    assert!(sites.into_iter().any(|site| (0..20).any(|seed| is_misread(site, seed))));
}
