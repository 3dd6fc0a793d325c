//! A `taildir` source and its channels, under logs that are rotated in made-up ways.
//!
//! `rotator` writes and rotates the logs, and `audit` compares them with what each channel
//! delivers. Read `world` first. `churn` is a second kind of run, under the short-lived logs of
//! `jobs`.
//!
//! `SEEDS=17..18 cargo test every_tailed_line -- --nocapture` replays one run and shows its steps.

mod audit;
mod churn;
mod files;
mod jobs;
mod rotator;
mod world;

use std::collections::BTreeSet;
use std::ops::Range;

use world::World;

fn run(seeds: Range<u64>) {
    let mut crashes = 0;
    let mut rotations = 0;
    let mut lines = 0;
    let mut failures = Vec::new();
    for seed in seeds.clone() {
        let mut world = World::new(seed, None);
        let narration = (seeds.end - seeds.start == 1).then(|| world.narrate());
        match world.run() {
            Ok(audited) => lines += audited,
            Err(error) => failures.push(format!("seed {seed}: {error:#}")),
        }
        if narration.is_some() {
            println!("{}", world.story());
        }
        crashes += world.crashes;
        rotations += world.generations();
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    println!("seeds {seeds:?}: {crashes} crashes, {rotations} generations, {lines} lines audited");
}

#[test]
fn every_tailed_line_arrives_once() {
    run(super::seeds_or(0..15));
}

#[test]
#[ignore = "runs a thousand seeds"]
fn tailed_lines_arrive_once_for_many_seeds() {
    run(15..1000);
}

#[test]
#[ignore = "runs hundreds of seeds"]
fn the_audit_notices_logs_that_are_read_before_they_are_synced() {
    let mut sites = BTreeSet::new();
    for seed in 0..20 {
        let mut world = World::new(seed, None);
        world.run().unwrap();
        sites.append(&mut world.machine.conditions.lock().sync_sites);
    }
    let first = sites.into_iter().find(|(file, _)| file.ends_with("taildir/tail.rs"));
    let site = first.expect("a look at a file syncs it");
    let seed = (0..2000).find(|seed| World::new(*seed, Some(site)).run().is_err());
    World::new(seed.expect("no seed failed"), None).run().expect("it fails with the sync too");
}
