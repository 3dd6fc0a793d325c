//! The commit step of the `iceberg` sink by itself, with real ledgers and manifests. Three writers
//! crash and lose power, the store answers 403, and the catalog refuses, loses replies and takes
//! requests late.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;
use serde_json::{Value as Json, json};

use super::site::Site;
use super::site::cloud::{Cloud, SimStore};
use super::site::machine::Machine;
use super::{chance, pick};
use crate::format::{FileSummary, TableId};
use crate::sink::follow::LedgerLoan;
use crate::sink::iceberg::parts::{
    Attempt, Catalog, Committer, Files, Metadata, entry, file, listed, manifests_of, read,
};
use crate::sink::ledger::Ledger;
use crate::sink::object::state::{DATA_FILES, DataFile};
use crate::store::{Destination, Found, StoreOptions};
use crate::telemetry::{Metric, Role, Stats};

const DATA: &str = "s3://cloud/t/data";

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    Nothing,
    IgnoresRequirements,
    ForgetsProperties,
    /// The store's client takes a 403 to mean that a data file has been deleted.
    ForbiddenIsAbsent,
}

struct Table {
    metadata: Json,
    in_flight: Vec<Json>,
    flaw: Flaw,
}

struct SimCatalog {
    table: Arc<Mutex<Table>>,
    machine: Arc<Machine>,
}

struct Writer {
    site: Site,
    ledger: Option<Arc<Mutex<Ledger>>>,
    committer: Committer,
}

impl Table {
    fn new(flaw: Flaw) -> Arc<Mutex<Self>> {
        let metadata = json!({
            "format-version": 2, "table-uuid": "u", "location": "s3://cloud/t", "properties": {},
            "schemas": [{ "schema-id": 0 }], "partition-specs": [{ "spec-id": 0, "fields": [] }],
        });
        Arc::new(Mutex::new(Self { metadata, in_flight: Vec::new(), flaw }))
    }

    /// Applies a commit unless its requirement fails. Every snapshot but the newest expires at
    /// once.
    fn apply(&mut self, request: &Json) -> bool {
        let table = &mut self.metadata;
        let [add, _, set] = [0, 1, 2].map(|at| &request["updates"][at]);
        if request["requirements"][1]["snapshot-id"] != table["current-snapshot-id"]
            && self.flaw != Flaw::IgnoresRequirements
        {
            return false;
        }
        table["current-snapshot-id"] = add["snapshot"]["snapshot-id"].clone();
        table["last-sequence-number"] = add["snapshot"]["sequence-number"].clone();
        table["snapshots"] = json!([add["snapshot"]]);
        if self.flaw != Flaw::ForgetsProperties {
            let properties = table["properties"].as_object_mut().unwrap();
            properties.extend(set["updates"].as_object().unwrap().clone());
        }
        true
    }

    fn land_one(&mut self) {
        if !self.in_flight.is_empty() {
            let request = self.in_flight.swap_remove(fastrand::usize(..self.in_flight.len()));
            self.apply(&request);
        }
    }
}

impl SimCatalog {
    fn request(&self) -> Result<()> {
        self.machine.call()?;
        ensure!(!chance(self.machine.conditions.lock().store_faults), "timed out");
        Ok(())
    }
}

impl Catalog for SimCatalog {
    fn load(&mut self, _: &str) -> Result<Option<Metadata>> {
        self.request()?;
        let mut table = self.table.lock();
        let loaded = serde_json::from_value(table.metadata.clone())?;
        // Just after a load is the worst moment for an old commit to land.
        if chance(0.5) {
            table.land_one();
        }
        Ok(Some(loaded))
    }

    fn commit(&mut self, _: &str, request: &Json) -> Result<bool> {
        if self.request().is_err() {
            self.table.lock().in_flight.extend(chance(0.8).then(|| request.clone()));
            bail!("timed out");
        }
        let is_done = self.table.lock().apply(request);
        self.request().map(|()| is_done)
    }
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
        let committer = Committer {
            table: "shop.t".into(),
            catalog: Box::new(SimCatalog { table: table.clone(), machine: machine.clone() }),
            files: Files::new(StoreOptions::default(), Box::new(open)),
            clock: machine,
            stats: Stats::new(Role::Sink, "table"),
            rejected: None,
            last_vetting: None,
            watermarks: None,
        };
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

    let metadata: Metadata = serde_json::from_value(table.lock().metadata.clone())?;
    let files = &writers[0].committer.files;
    let mut found = BTreeSet::new();
    for manifest in manifests_of(metadata.head()?.expect("something is committed"), files)? {
        read(&files.read(manifest.text(listed::PATH).unwrap())?, |added| {
            let url = added.get(entry::FILE).text(file::PATH).unwrap();
            ensure!(found.insert(url.to_owned()), "the table has {url} twice");
            Ok(())
        })?;
    }
    ensure!(
        published.is_subset(&found),
        "the table lacks {:?}",
        published.difference(&found).next()
    );
    Ok(found.len())
}

#[test]
fn every_file_is_committed_once() {
    let seeds = super::seeds_or(0..40);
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
