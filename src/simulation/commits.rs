//! The commit step of the `iceberg` sink by itself, with real ledgers and manifests. Three writers
//! crash and lose power, the store answers 403, and the catalog refuses, loses replies and takes
//! requests late. Each writer expires snapshots and deletes their manifests.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use super::catalog::{Flaw, SimCatalog, Table, files_in};
use super::process::parse;
use super::site::Site;
use super::site::cloud::{Cloud, SimStore};
use super::{chance, pick};
use crate::format::{FileSummary, RowOptions, TableId};
use crate::sink::follow::LedgerLoan;
use crate::sink::iceberg::parts::{Attempt, Committer, Metadata, manifests_of};
use crate::sink::ledger::Ledger;
use crate::sink::object::state::{DATA_FILES, DataFile};
use crate::store::{Destination, Found};
use crate::telemetry::Metric;

const DATA: &str = "s3://cloud/t/data";

struct Writer {
    site: Site,
    ledger: Option<Arc<Mutex<Ledger>>>,
    committer: Committer,
}

impl Writer {
    fn new(table: &Arc<Mutex<Table>>, cloud: &Arc<Mutex<Cloud>>) -> Self {
        let site = Site::new(None);
        let machine = site.disk.machine.clone();
        let cloud = cloud.clone();
        let store = SimStore { machine: machine.clone(), cloud, url: String::new(), writer_id: 0 };
        let open = move |to: &Destination| {
            Ok(Arc::new(SimStore { url: to.url.clone(), ..store.clone() }) as _)
        };
        let catalog = SimCatalog { table: table.clone(), machine };
        let committer = catalog.committer(parse::<RowOptions>("infer = false"), Box::new(open));
        Self { site, ledger: None, committer }
    }

    /// Ends the writer's life, perhaps with a power cut, and sets the conditions of its next life.
    fn crash(&mut self) {
        self.site.disk.machine.kill();
        self.ledger = None;
        self.committer.last_vetting = None;
        if chance(0.5) {
            self.site.disk.medium.lock().lose_power();
        }
        let mut conditions = self.site.disk.machine.conditions.lock();
        conditions.calls_left = chance(0.7).then(|| fastrand::u32(30..200));
        conditions.store_faults = pick(&[0.0, 0.05, 0.15]);
    }

    fn ledger(&mut self) -> Result<Arc<Mutex<Ledger>>> {
        if self.ledger.is_none() {
            let (_, mut ledgers) = self.site.data_dir().open("records", 64 << 10, &["table"])?;
            self.ledger = Some(Arc::new(Mutex::new(ledgers.remove(0))));
        }
        Ok(self.ledger.clone().unwrap())
    }

    /// Records a file as the publisher does. After an error the ledger may or may not have it.
    fn publish(&mut self, name: &str) -> Result<()> {
        let ledger = self.ledger()?;
        let number = self.committer.clock.wall_ms() as u64;
        let table = TableId { name: "shop.t".into(), uuid: "u".into() };
        let file = DataFile {
            destination: self.committer.files.destination(DATA)?,
            name: name.to_owned(),
            number,
            summary: FileSummary { table, schema_id: Some(0), rows: 1, ..FileSummary::default() },
            ..DataFile::default()
        };
        let mut ledger = ledger.lock();
        ledger.post(DATA_FILES, &file, file.summary.rows)?;
        ensure!(ledger.commit()?, "the disk is full");
        Ok(())
    }

    fn attempt(&mut self) -> Result<Attempt> {
        let ledger = self.ledger()?;
        self.committer.attempt(&LedgerLoan::new(&ledger))
    }
}

/// Returns the number of files audited.
fn run(seed: u64, flaw: Flaw) -> Result<usize> {
    fastrand::seed(seed);
    let table = Table::new(flaw);
    let cloud = Arc::<Mutex<Cloud>>::default();
    if flaw == Flaw::ForbiddenIsAbsent {
        cloud.lock().misreads_403_as = Some(Found::Absent);
    }
    let mut writers: Vec<_> = (0..3).map(|_| Writer::new(&table, &cloud)).collect();
    let mut published = BTreeSet::new();
    for step in 0..120 {
        let writer = &mut writers[fastrand::usize(..3)];
        match fastrand::u32(..10) {
            _ if writer.site.disk.machine.is_dead() => writer.crash(),
            0 => writer.crash(),
            1 => table.lock().land_one(),
            2..5 => {
                let url = format!("{DATA}/{step}");
                cloud.lock().objects.insert(url.clone(), (0, Vec::new()));
                match writer.publish(&step.to_string()) {
                    Ok(()) => drop(published.insert(url)),
                    Err(_) => writer.crash(),
                }
            }
            // After so long a wait, the committer looks again whether each file is still there.
            5 => writer.site.disk.machine.pass(std::time::Duration::from_secs(7200)),
            _ => drop(writer.attempt()),
        }
    }
    for writer in &mut writers {
        writer.crash();
        writer.site.disk.machine.end_faults();
        while writer.attempt()? != Attempt::Finished {}
    }
    while !table.lock().in_flight.is_empty() {
        table.lock().land_one();
    }

    let found = files_in(&table, &writers[0].committer.files)?;
    ensure!(
        published.is_subset(&found),
        "the table lacks {:?}",
        published.difference(&found).next()
    );
    Ok(found.len())
}

#[test]
fn every_file_is_committed_once() {
    run_all(super::seeds_or(0..10));
}

#[test]
#[ignore = "runs dozens of seeds"]
fn files_are_committed_once_for_many_seeds() {
    run_all(10..40);
}

fn run_all(seeds: std::ops::Range<u64>) {
    let audited = seeds.clone().map(|seed| {
        run(seed, Flaw::Nothing).unwrap_or_else(|error| panic!("seed {seed}: {error:#}"))
    });
    println!("seeds {seeds:?}: {} files audited", audited.sum::<usize>());
}

#[test]
fn the_audit_notices_a_catalog_or_a_store_that_breaks_its_side() {
    for (flaw, words) in [
        (Flaw::IgnoresRequirements, "lacks"),
        (Flaw::ForgetsProperties, "twice"),
        (Flaw::ForbiddenIsAbsent, "lacks"),
    ] {
        let mut failures = (0..200).filter_map(|seed| run(seed, flaw).err());
        assert!(failures.any(|failure| failure.to_string().contains(words)), "{words}");
    }
}

#[test]
fn a_file_that_was_deleted_while_it_waited_is_left_out_and_counted() {
    let table = Table::new(Flaw::Nothing);
    let cloud = Arc::<Mutex<Cloud>>::default();
    let mut writer = Writer::new(&table, &cloud);
    ["kept", "deleted"].iter().for_each(|name| writer.publish(name).unwrap());
    cloud.lock().objects.insert(format!("{DATA}/kept"), (0, Vec::new()));
    writer.site.disk.machine.pass(std::time::Duration::from_secs(7200));
    assert!(writer.attempt().unwrap() == Attempt::Finished);
    assert_eq!(table.lock().metadata["snapshots"][0]["summary"]["total-records"], "1");
    assert_eq!(writer.committer.stats.get(Metric::SinkAbandonedRows), 1);
}

/// Has two writers commit once a minute to a table that keeps 20 minutes, and compares the largest
/// sizes in the second half of the commits with those in the first half.
fn assert_metadata_stops_growing(commits: usize) {
    fastrand::seed(1);
    let table = Table::new(Flaw::Nothing);
    table.lock().metadata["properties"]["history.expire.max-snapshot-age-ms"] = "1200000".into();
    let cloud = Arc::<Mutex<Cloud>>::default();
    let mut writers = [(); 2].map(|()| Writer::new(&table, &cloud));
    // Each half has the bytes of the metadata, the number of files beside it, and the number of
    // manifests that a commit must list.
    let mut largest = [[0; 3]; 2];
    for commit in 0..commits {
        for writer in &writers {
            writer.site.disk.machine.pass(std::time::Duration::from_secs(60));
        }
        let writer = &mut writers[commit % 2];
        cloud.lock().objects.insert(format!("{DATA}/{commit}"), (0, Vec::new()));
        writer.publish(&commit.to_string()).unwrap();
        assert!(writer.attempt().unwrap() == Attempt::Finished);
        // Expiry and merging run in tens, so the sizes peak just before one of them.
        if commit % 10 == 8 {
            let json = table.lock().metadata.clone();
            let metadata: Metadata = serde_json::from_value(json.clone()).unwrap();
            let head = metadata.head().unwrap().unwrap();
            let manifests = manifests_of(head, &writer.committer.files).unwrap().len();
            let sizes =
                [json.to_string().len(), cloud.lock().objects.len() - commit - 1, manifests];
            for (largest, size) in largest[commit * 2 / commits].iter_mut().zip(sizes) {
                *largest = size.max(*largest);
            }
        }
    }
    println!("{commits} commits: bytes, files and manifests by half: {largest:?}");
    let [[early_bytes, early_files, early_manifests], [bytes, files, manifests]] = largest;
    assert!(bytes <= early_bytes + early_bytes / 20, "{largest:?}");
    // Manifests are merged as digits carry, so each size class may hold up to nine.
    assert!(files <= early_files + 9 && manifests <= early_manifests + 9, "{largest:?}");
    let found = files_in(&table, &writers[0].committer.files).unwrap();
    assert_eq!(found.len(), commits);
    assert!(found.iter().all(|url| cloud.lock().objects.contains_key(url)));
}

#[test]
fn metadata_stops_growing() {
    assert_metadata_stops_growing(200);
}

#[test]
#[ignore = "takes half a minute"]
fn metadata_stops_growing_over_ten_thousand_commits() {
    assert_metadata_stops_growing(10_000);
}
