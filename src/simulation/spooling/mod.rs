//! A `spooldir` source, and sometimes a client's requests, into one or two `object_store` sinks.
//!
//! Each seed draws a config (`plan`), and runs it through crashes, power cuts, full disks, store
//! faults, reloads, config edits and replays (`world`). The audits then check the lines, the markers, the
//! webhook and the receipts. Read `world` first. `migration` runs the same on a data folder in
//! format 1.

mod audit;
mod client;
mod edits;
mod last_watermark;
mod marker_audit;
mod migration;
mod moved_store;
mod plan;
mod producer;
mod receipt_audit;
mod receipt_recovery;
mod sabotage;
mod webhook;
mod world;

use std::collections::BTreeSet;
use std::ops::Range;

use sabotage::Sabotage;
use world::World;

use crate::telemetry::Metric;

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
    run_all(super::seeds_or(0..12));
}

#[test]
#[ignore = "runs dozens of seeds"]
fn lines_arrive_once_for_many_seeds() {
    run_all(12..40);
}

fn run_all(seeds: std::ops::Range<u64>) {
    let mut crashes = 0;
    let mut lines = 0;
    let mut marked = 0;
    let mut late = 0;
    let mut dropped = 0;
    let mut receipts = 0;
    let mut replayed = 0;
    let mut announced = 0;
    let mut edits = 0;
    let mut failures = Vec::new();
    for seed in seeds.clone() {
        let mut world = World::new(seed, Sabotage::Nothing);
        match world.run() {
            Ok(audited) => lines += audited,
            Err(error) => {
                failures.push(format!("seed {seed}: {error:#}"));
                continue;
            }
        }
        crashes += world.crashes;
        edits += world.edits;
        marked += world.audit.markers.count();
        receipts += world.audit.receipts.checked.len();
        replayed += world.replayed_lines;
        announced += world.plan.webhook.lock().all.len();
        for sink in 0..world.plan.layout.sinks.len() {
            late += world.audit.total(sink, Metric::SinkLateEvents);
            dropped += world.audit.total(sink, Metric::ChannelDropped);
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    println!(
        "seeds {seeds:?}: {crashes} crashes, {lines} lines audited, {marked} buckets marked amid \
         faults, {late} late events, {dropped} drops from optional channels, {receipts} receipts, \
         {replayed} lines replayed, {announced} buckets announced, {edits} edits of the wiring"
    );
}

#[test]
fn a_seed_replays_exactly() {
    let outcome = |seed| {
        let mut world = World::new(seed, Sabotage::Nothing);
        world.run().unwrap();
        let medium = world.site.disk.medium.lock();
        format!("{:?} {:?}", medium.files_below(0), world.site.cloud.lock().objects)
    };
    (0..2).for_each(|seed| {
        assert!(outcome(seed) == outcome(seed) && outcome(seed) != outcome(seed + 1))
    });
}

/// Each sabotage, with words from the complaint that it must draw from the audit.
const SABOTAGES: &[(Sabotage, &str)] = &[
    (Sabotage::TalliesForgotten, " says Counts"),
    (Sabotage::ReplaysForgotten, "has 2 of"),
    (Sabotage::ForbiddenIsForeign, "has 2 of"),
    (Sabotage::WebhookCalledOnce, "never announced"),
    (Sabotage::Intents, "has 2 of"),
    (Sabotage::MarkersByClock, " marks "),
    (Sabotage::MarkersWhileFailing, " marks "),
    (Sabotage::CaughtUpOnlyAtTheEnd, "does not come"),
    (Sabotage::MarkerAtNewUrl, "has markers in"),
    (Sabotage::UncountedLateEvents, "late lines and counts"),
    (Sabotage::UncountedDrops, "drops"),
    (Sabotage::CursorsAlwaysFit, "in a capacity of"),
    (Sabotage::RefusedRequestKept, "refused or routed elsewhere"),
    (Sabotage::EverySinkSeals, "sealed early"),
];

#[test]
fn the_audit_notices_markers_by_the_clock() {
    let failure = first_failure(SEARCH, Sabotage::MarkersByClock).expect("no seed failed");
    assert!(failure.contains(" marks "), "{failure}");
}

#[test]
#[ignore = "runs hundreds of seeds"]
fn the_audit_notices_each_sabotage() {
    for &(sabotage, words) in SABOTAGES {
        let mut failures = SEARCH.filter_map(|seed| first_failure(seed..seed + 1, sabotage));
        let failure = failures.find(|failure| failure.contains(words));
        println!("{sabotage:?}: {}", failure.unwrap_or_else(|| panic!("{sabotage:?} passes")));
    }
}

#[test]
#[ignore = "runs thousands of seeds"]
fn the_audit_notices_each_missing_sync() {
    let mut sites = BTreeSet::new();
    for seed in 0..100 {
        let mut world = World::new(seed, Sabotage::Nothing);
        world.run().unwrap();
        sites.append(&mut world.site.disk.machine.conditions.lock().sync_sites);
    }
    assert!(sites.len() > 10, "the simulation reaches only {sites:?}");
    sites.retain(|&site| {
        let failure = if receipt_recovery::loses_a_receipt(Some(site)) {
            Some("a power cut takes a receipt that a start has found".to_owned())
        } else {
            first_failure(SEARCH, Sabotage::Sync(site))
        };
        println!("{}:{} {}", site.0, site.1, failure.as_deref().unwrap_or("NOT NOTICED"));
        failure.is_none()
    });
    assert!(sites.is_empty(), "these syncs are not shown to be needed: {sites:?}");
}
