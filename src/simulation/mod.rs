//! A seeded simulation of the real source, channel and sink over a disk and a store that misbehave.
//!
//! `SEEDS=17..18 cargo test every_line` replays one run, and a wider range runs more.

mod cloud;
mod disk;
mod machine;
mod medium;
mod migration;
mod process;
mod producer;
mod world;

use std::collections::BTreeSet;
use std::ops::Range;

use world::{Sabotage, World};

const SEARCH: Range<u64> = 0..2000;

fn first_failure(seeds: Range<u64>, sabotage: Sabotage) -> Option<String> {
    seeds.into_iter().find_map(|seed| {
        let error = World::new(seed, sabotage).run().err()?;
        World::new(seed, Sabotage::Nothing).run().expect("the seed fails without sabotage too");
        Some(format!("seed {seed}: {error:#}"))
    })
}

#[test]
fn every_line_arrives_once() {
    let seeds = std::env::var("SEEDS").unwrap_or_else(|_| "0..300".to_owned());
    let (first, end) = seeds.split_once("..").expect("SEEDS is a range, such as 0..1000");
    let (mut crashes, mut lines) = (0, 0);
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let mut world = World::new(seed, Sabotage::Nothing);
        lines += world.run().unwrap_or_else(|error| panic!("seed {seed}: {error:#}"));
        crashes += world.crashes;
    }
    println!("seeds {seeds}: {crashes} crashes, {lines} lines audited");
}

#[test]
fn a_seed_replays_exactly() {
    let outcome = |seed| {
        let mut world = World::new(seed, Sabotage::Nothing);
        world.run().unwrap();
        let medium = world.disk.medium.lock();
        format!("{:?} {:?}", medium.files_below(0), world.cloud.lock().objects)
    };
    (0..5).for_each(|seed| {
        assert!(outcome(seed) == outcome(seed) && outcome(seed) != outcome(seed + 1))
    });
}

#[test]
fn the_audit_notices_forgotten_intents() {
    let failure = first_failure(SEARCH, Sabotage::Intents).expect("no seed failed");
    assert!(failure.contains("has 2 of"), "{failure}");
}

#[test]
#[ignore = "runs thousands of seeds"]
fn the_audit_notices_each_missing_sync() {
    let mut sites = BTreeSet::new();
    for seed in 0..100 {
        let mut world = World::new(seed, Sabotage::Nothing);
        world.run().unwrap();
        sites.append(&mut world.disk.machine.0.lock().sync_sites);
    }
    assert!(sites.len() > 10, "the simulation reaches only {sites:?}");
    sites.retain(|&site| {
        let failure = first_failure(SEARCH, Sabotage::Sync(site));
        println!("{}:{} {}", site.0, site.1, failure.as_deref().unwrap_or("NOT NOTICED"));
        failure.is_none()
    });
    assert!(sites.is_empty(), "these syncs are not shown to be needed: {sites:?}");
}
