//! Several machines, each with its own disk, joined by a network that cuts, delays and partitions.
//! They run the real ends of the hop, sink groups, buffers and object sinks.
//!
//! Each seed draws the machines (`layout`), and `host` makes each one's config. Read `world` first.
//!
//! `SEEDS=17..18 cargo test every_fleet_line` replays one run, and a wider range runs more.

mod audit;
mod bad_senders;
mod books;
mod data_folder;
mod feed;
mod host;
mod layout;
mod network;
mod server;
mod world;

use std::ops::Range;

use layout::{Disks, Sabotage};
use world::World;

#[test]
fn every_fleet_line_arrives_once() {
    run_with_kept_folders(super::seeds_or(0..5));
}

#[test]
fn every_fleet_line_outlasts_a_lost_data_folder() {
    run_with_lost_folders(super::seeds_or(0..4));
}

#[test]
#[ignore = "runs dozens of seeds"]
fn fleet_lines_arrive_once_for_many_seeds() {
    run_with_kept_folders(5..30);
    run_with_lost_folders(4..16);
}

fn run_with_kept_folders(seeds: Range<u64>) {
    let mut crashes = 0;
    let mut lines = 0;
    let mut markers = 0;
    let mut parked = 0;
    let mut repeats = 0;
    for seed in seeds.clone() {
        let mut world = World::new(seed, Sabotage::Nothing);
        lines += world.run().unwrap_or_else(|error| panic!("seed {seed}: {error:#}"));
        crashes += world.crashes;
        markers += world.markers_amid_faults;
        parked += u32::from(world.has_parked);
        repeats += world.audit.possible_repeats();
    }
    println!(
        "seeds {seeds:?}: {crashes} crashes, {lines} lines audited, {markers} buckets marked amid \
         faults, {parked} runs with ranges parked, {repeats} possible repeats after a timeout"
    );
}

fn run_with_lost_folders(seeds: Range<u64>) {
    let mut folders = 0;
    let mut lines = 0;
    let mut repeats = 0;
    let mut lost = 0;
    for seed in seeds.clone() {
        let disks = if seed % 4 == 3 { Disks::LostAndSmall } else { Disks::Lost };
        let mut world = World::with_disks(seed, Sabotage::Nothing, disks);
        lines += world.run().unwrap_or_else(|error| panic!("seed {seed}: {error:#}"));
        folders += world.audit.lost_folders;
        repeats += world.audit.possible_repeats();
        lost += world.audit.counted_as_lost();
    }
    println!(
        "seeds {seeds:?}: {folders} data folders wiped or restored, {lines} lines audited, \
         {repeats} possible repeats, {lost} counted as lost for lack of room"
    );
}

#[test]
fn a_fleet_seed_replays_exactly() {
    let outcome = |seed| {
        let mut world = World::new(seed, Sabotage::Nothing);
        world.run().unwrap();
        format!("{:?}", world.cloud.lock().objects)
    };
    assert!(outcome(0) == outcome(0) && outcome(0) != outcome(1));
}

#[test]
#[ignore = "runs hundreds of seeds"]
fn the_audit_notices_each_sabotage_of_a_fleet() {
    for (sabotage, words) in [
        (Sabotage::NoCursorCheck, "twice"),
        (Sabotage::NoGrant, "twice"),
        (Sabotage::SendersForgotten, "after its marker"),
        (Sabotage::WritersUnlisted, "after its marker"),
        (Sabotage::NothingKept, "is lost"),
    ] {
        let disks = if sabotage == Sabotage::NothingKept { Disks::Lost } else { Disks::Reliable };
        let failure = (0..2000).find_map(|seed| {
            let error = format!("{:#}", World::with_disks(seed, sabotage, disks).run().err()?);
            let mut control = World::with_disks(seed, Sabotage::Nothing, disks);
            control.run().expect("the seed fails without sabotage too");
            error.contains(words).then(|| format!("seed {seed}: {error}"))
        });
        println!("{sabotage:?}: {}", failure.unwrap_or_else(|| panic!("{sabotage:?} passes")));
    }
}
