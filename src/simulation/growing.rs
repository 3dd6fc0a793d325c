//! Three `iceberg` sinks infer the columns of one table from lines that disagree about their types.
//! The writers and their crashes are those of `inferring`, and the catalog misbehaves too.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;
use parking_lot::Mutex;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::Type;
use serde_json::Value as Json;

use super::Shared;
use super::catalog::{Flaw, SimCatalog, Table, files_in};
use super::inferring::{Assemble, audit_rows, run_writers};
use super::process::parse;
use super::site::Site;
use super::site::cloud::Cloud;
use crate::sink::Inlet;
use crate::sink::follow::{Follower, LedgerLoan, NextStep};
use crate::sink::iceberg::parts::{Committer, Files, Metadata, Storage, TableSchema};
use crate::sink::iceberg::{IcebergOptions, IcebergSink};
use crate::sink::object::state::ICEBERG;
use crate::sink::object::{Backend, Parts};
use crate::telemetry::{Role, Stats};

/// Each step makes one attempt at a commit.
struct Commits(Committer);

impl Follower for Commits {
    fn task(&self) -> &'static str {
        "committing"
    }

    fn step(&mut self, ledger: &LedgerLoan) -> Result<NextStep> {
        self.0.attempt(ledger)?;
        Ok(NextStep::WhenWoken { pause: Default::default() })
    }
}

fn options(keys: &str) -> IcebergSink {
    parse::<IcebergOptions>(&format!(
        "catalog.url = 'http://127.0.0.1:1'\ntable = 'shop.t'\n{keys}"
    ))
}

fn assemble(shared: &Shared<Table>, site: &Site, keys: &str, inlet: Inlet) -> Result<Parts> {
    let Inlet { channel, mut ledger, .. } = inlet;
    ledger.claim(ICEBERG)?;
    let writer_id = ledger.state().writer_id;
    let options = options(keys);
    let catalog = || SimCatalog { table: shared.clone(), machine: site.disk.machine.clone() };
    let table: Metadata = serde_json::from_value(shared.lock().metadata.clone())?;
    let sink = options.object_sink(&table, &Storage::default(), writer_id)?;
    let schema_store = TableSchema {
        name: options.table.clone(),
        rows: options.rows.clone(),
        catalog: Box::new(catalog()),
        written_for: Arc::new(Mutex::new(Some(table.revision()))),
        table,
    };
    let mut parts = sink.assemble_with(
        Backend { schema_store: Some(Box::new(schema_store)), ..Backend::default() },
        Arc::new(Mutex::new(ledger)),
        channel,
        site.disk.machine.clone(),
        Stats::new(Role::Sink, "lake"),
        site.store_opener(writer_id),
    )?;
    let committer = catalog().committer(options.rows, site.store_opener(writer_id));
    parts.followers.push(Box::new(Commits(committer)));
    Ok(parts)
}

/// Returns the number of the table's schemas.
fn run(seed: u64, flaw: Flaw) -> Result<usize> {
    fastrand::seed(seed);
    let table = Table::new(flaw);
    let creation = options("").creation.expect("a sink without columns creates its table");
    {
        let metadata = &mut table.lock().metadata;
        metadata["schemas"][0]["fields"] = creation["schema"]["fields"].clone();
        metadata["last-column-id"] = 1.into();
        metadata["properties"] = creation["properties"].clone();
    }
    let shared = table.clone();
    let assemble: Assemble = Rc::new(move |site, keys, inlet| assemble(&shared, site, keys, inlet));
    let writers = run_writers(&Shared::<Cloud>::default(), &assemble, || table.lock().land_one())?;
    while !table.lock().in_flight.is_empty() {
        table.lock().land_one();
    }

    let store = Files::new(Storage::default(), writers[0].site.store_opener(0));
    let files = files_in(&table, &store)?.into_iter().map(|url| store.read(&url));
    let files = files.collect::<Result<Vec<_>>>()?;
    let metadata: Metadata = serde_json::from_value(table.lock().metadata.clone())?;
    let mut paths = BTreeMap::new();
    add_paths(metadata.schema()?, "", &mut paths)?;
    for file in &files {
        let reader = SerializedFileReader::new(Bytes::from(file.clone()))?;
        audit_ids(reader.metadata().file_metadata().schema(), "", &paths)?;
    }
    audit_rows(&writers, files.iter().map(Vec::as_slice))?;
    Ok(metadata.schemas.len())
}

/// Notes the dotted path of each field within an Iceberg type, by the field's id. Fails as Iceberg
/// does if two fields have the same id or path.
fn add_paths(kind: &Json, parent: &str, paths: &mut BTreeMap<i64, String>) -> Result<()> {
    let members = kind["fields"].as_array().into_iter().flatten();
    let members = members.map(|it| (&it["id"], it["name"].as_str().unwrap(), &it["type"]));
    let element = kind.get("element").map(|element| (&kind["element-id"], "element", element));
    for (id, name, kind) in members.chain(element) {
        let path = format!("{parent}.{name}");
        ensure!(paths.values().all(|other| *other != path), "two fields are named {path:?}");
        ensure!(paths.insert(id.as_i64().unwrap(), path.clone()).is_none(), "two have the id {id}");
        add_paths(kind, &path, paths)?;
    }
    Ok(())
}

/// Checks that readers, who go by ids, find each field of a file under its own name.
fn audit_ids(group: &Type, parent: &str, paths: &BTreeMap<i64, String>) -> Result<()> {
    for field in group.get_fields() {
        let mut path = parent.to_owned();
        // The group that repeats a list's items is no field of the table.
        if field.get_basic_info().repetition() != parquet::basic::Repetition::REPEATED {
            path = format!("{parent}.{}", field.name());
            let in_table = paths.get(&i64::from(field.get_basic_info().id()));
            ensure!(in_table == Some(&path), "readers take {path:?} for {in_table:?}");
        }
        if field.is_group() {
            audit_ids(field, &path, paths)?;
        }
    }
    Ok(())
}

#[test]
fn inferring_writers_grow_one_table_and_commit_every_line_once() {
    let seeds = super::seeds_or(0..4);
    let schemas = seeds.clone().map(|seed| {
        run(seed, Flaw::Nothing).unwrap_or_else(|error| panic!("seed {seed}: {error:#}"))
    });
    let schemas: usize = schemas.sum();
    assert!(schemas > seeds.count() * 3, "the schemas hardly grew: {schemas}");
}

#[test]
#[ignore = "searches many seeds, since few of them let two schemas race"]
fn the_audit_notices_a_catalog_that_takes_a_schema_which_is_out_of_date() {
    let mut failures =
        (0..1000).filter_map(|seed| run(seed, Flaw::IgnoresSchemaRequirements).err());
    assert!(failures.any(|failure| failure.to_string().contains("readers take")));
}
