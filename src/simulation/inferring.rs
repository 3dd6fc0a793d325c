//! Three sinks infer the columns of one table from lines that disagree about their types. The
//! sinks crash and lose power, and the store refuses requests, loses replies and takes them late.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use super::process::{STEPS_MAX, parse};
use super::site::Site;
use super::site::cloud::Cloud;
use super::{Shared, chance, pick};
use crate::base::clock::Clock;
use crate::channel::{Channel, Draft, Reader, Update};
use crate::event::{BatchBuilder, Event, HeaderBuf};
use crate::format::InferredSchema;
use crate::harness::drift::{self, normal_form};
use crate::sink::Inlet;
use crate::sink::follow::LedgerLoan;
use crate::sink::object::state::OBJECT_STORE;
use crate::sink::object::{ObjectSinkOptions, Parts};
use crate::telemetry::{Role, Stats};

const URL: &str = "s3://cloud/t";
const WRITERS: u64 = 3;
const LINES_EACH: u64 = 40;

/// Makes the parts of a writer's sink, which has these keys besides its own.
pub type Assemble = Rc<dyn Fn(&Site, &str, Inlet) -> Result<Parts>>;

pub struct Writer {
    pub site: Site,
    assemble: Assemble,
    keys: String,
    lines: Vec<String>,
    life: Option<Life>,
}

/// A writer's process.
struct Life {
    channel: Arc<Channel>,
    parts: Parts,
}

impl Writer {
    fn new(number: u64, cloud: &Shared<Cloud>, assemble: Assemble) -> Self {
        let mut rng = Rng::with_seed(fastrand::u64(..));
        let first_era = fastrand::u64(..1 << 32);
        let line =
            |index| drift::line(&mut rng, number * LINES_EACH + index, first_era + index / 14);
        let keys =
            format!("roll.count = {}\nmax_columns = {}", pick(&[2, 7, 30]), pick(&[10, 1000]));
        let site = Site { cloud: cloud.clone(), ..Site::new(None) };
        Self { site, assemble, keys, lines: (0..LINES_EACH).map(line).collect(), life: None }
    }

    /// Ends the writer's life, perhaps with a power cut, and sets the conditions of its next life.
    fn crash(&mut self) {
        self.site.disk.machine.kill();
        self.life = None;
        if chance(0.5) {
            self.site.disk.medium.lock().lose_power();
        }
        let mut conditions = self.site.disk.machine.conditions.lock();
        conditions.calls_left = chance(0.7).then(|| fastrand::u32(60..400));
        conditions.store_faults = pick(&[0.0, 0.05, 0.2]);
    }

    fn start(&self) -> Result<Life> {
        let (channel, mut ledgers) = self.site.data_dir().open("records", 64 << 10, &["lake"])?;
        let ledger = ledgers.remove(0);
        let inlet = Inlet { channel: channel.clone(), ledger, scratch_folder: "/data".into() };
        let mut parts = (self.assemble)(&self.site, &self.keys, inlet)?;
        if chance(0.5) {
            parts.planner.expect_end();
        }
        Ok(Life { channel, parts })
    }

    /// Does one thing, and returns whether every line is published. An error ends the process.
    fn step(&mut self) -> Result<bool> {
        if self.life.is_none() {
            self.life = Some(self.start()?);
        }
        let Life { channel, parts } = self.life.as_mut().expect("the writer has been started");
        let machine = &self.site.disk.machine;
        machine.pass(Duration::from_millis(pick(&[1, 100, 3000])));
        let unsent = &self.lines[channel.progress().synced.event as usize..];
        match fastrand::u32(..10) {
            0 if !unsent.is_empty() => {
                let mut batch = BatchBuilder::default();
                for line in unsent.iter().take(fastrand::usize(1..8)) {
                    batch.push(Event { body: line.as_bytes(), ..Event::default() });
                }
                let batch = batch.finish(HeaderBuf::default());
                let no_cursors = Update::Changes { source: String::new(), changes: Vec::new() };
                channel.append(&Draft::new(&batch, no_cursors)?)?;
                channel.sync()?;
            }
            1 | 2 => {
                let index = fastrand::usize(..parts.followers.len());
                drop(parts.followers[index].step(&LedgerLoan::new(&parts.publisher.ledger)));
            }
            3..6 => {
                if let Some(bundle) = parts.schedule.next_bundle(machine.elapsed()) {
                    let outcomes =
                        parts.publisher.publish(&bundle, &mut Reader::new(channel.clone()))?;
                    parts.schedule.settle(outcomes, machine.elapsed());
                }
            }
            _ => drop(parts.planner.step(unsent.is_empty(), &mut parts.schedule.ready)?),
        }
        let uncommitted = parts.publisher.ledger.lock().state().outbox.events();
        Ok(unsent.is_empty() && uncommitted == 0 && parts.planner.is_drained())
    }
}

/// Runs writers through crashes, and then until each has delivered all its lines.
pub fn run_writers(
    cloud: &Shared<Cloud>,
    assemble: &Assemble,
    after_crash: impl Fn(),
) -> Result<Vec<Writer>> {
    let mut writers: Vec<_> =
        (0..WRITERS).map(|number| Writer::new(number, cloud, assemble.clone())).collect();
    for _ in 0..900 {
        let writer = &mut writers[fastrand::usize(..WRITERS as usize)];
        if chance(0.02) {
            cloud.lock().land_one();
        }
        if chance(0.02) || writer.site.disk.machine.is_dead() || writer.step().is_err() {
            writer.crash();
            after_crash();
        }
    }
    for writer in &mut writers {
        writer.crash();
        writer.site.disk.machine.end_faults();
        let mut steps = 0;
        while !writer.step()? {
            steps += 1;
            ensure!(steps < STEPS_MAX, "a writer is stuck");
        }
    }
    while !cloud.lock().in_flight.is_empty() {
        cloud.lock().land_one();
    }
    Ok(writers)
}

fn assemble_object_sink(site: &Site, keys: &str, mut inlet: Inlet) -> Result<Parts> {
    inlet.ledger.claim(OBJECT_STORE)?;
    let open_store = site.store_opener(inlet.ledger.state().writer_id);
    let options = parse::<ObjectSinkOptions>(&format!("url = '{URL}'\nformat = 'parquet'\n{keys}"));
    options.assemble(inlet, site.disk.machine.clone(), Stats::new(Role::Sink, "lake"), open_store)
}

/// Returns the number of schema files. With `loses_schemas`, the store forgets them at each crash.
fn run(seed: u64, loses_schemas: bool) -> Result<usize> {
    fastrand::seed(seed);
    let cloud = Shared::<Cloud>::default();
    cloud.lock().forbids_listing = chance(0.3);
    let assemble: Assemble = Rc::new(assemble_object_sink);
    let writers = run_writers(&cloud, &assemble, || {
        cloud.lock().objects.retain(|url, _| !(loses_schemas && url.contains("/_schema/")));
    })?;
    let objects = writers[0].site.objects_below(URL);
    audit_rows(&writers, objects.iter().filter(|it| it.holds_events()).map(|it| &it.bytes[..]))?;
    audit_schemas(&writers[0].site)
}

/// Checks that each line is in the table once with all its values, and that the files agree on types.
pub fn audit_rows<'a>(writers: &[Writer], files: impl Iterator<Item = &'a [u8]>) -> Result<()> {
    let mut types = BTreeMap::new();
    let mut found = Vec::new();
    for file in files {
        for (path, kind) in drift::leaves(file) {
            let first = types.entry(path.clone()).or_insert_with(|| kind.clone());
            ensure!(*first == kind, "the files disagree: {path:?} is {first} and {kind}");
        }
        found.extend(drift::rows(file).iter().map(|row| row.line().to_string()));
    }
    let lines = writers.iter().flat_map(|writer| &writer.lines);
    let mut sent: Vec<_> = lines.map(|line| normal_form(line).to_string()).collect();
    sent.sort();
    found.sort();
    ensure!(found == sent, "{} rows do not match the {} lines", found.len(), sent.len());
    Ok(())
}

/// Checks that each schema extends the one before it, and that each file has a stored schema.
fn audit_schemas(site: &Site) -> Result<usize> {
    let files = site.objects_below(&format!("{URL}/_schema"));
    let mut earlier = Vec::new();
    let mut widths = vec![0];
    for version in 1..=files.len() {
        let file = files.iter().find(|file| file.url.ends_with(&format!("/{version}.json")));
        let schema: InferredSchema =
            serde_json::from_slice(&file.context("a schema is missing")?.bytes)?;
        let paths = schema.paths();
        let has_grown = paths.len() > earlier.len() && earlier.iter().all(|it| paths.contains(it));
        ensure!(has_grown, "schema {version} does not extend the one before");
        widths.push(paths.len());
        earlier = paths;
    }
    for object in site.objects_below(URL).iter().filter(|it| it.holds_events()) {
        let width = drift::leaves(&object.bytes).len() - 1;
        ensure!(widths.contains(&width), "{} has columns that were never agreed", object.url);
    }
    Ok(files.len())
}

#[test]
fn inferring_writers_agree_and_publish_every_line_once() {
    let seeds = super::seeds_or(0..8);
    let schemas = seeds
        .clone()
        .map(|seed| run(seed, false).unwrap_or_else(|error| panic!("seed {seed}: {error:#}")));
    let schemas: usize = schemas.sum();
    assert!(schemas > seeds.count() * 2, "the schemas hardly grew: {schemas}");
}

#[test]
fn the_audit_notices_writers_that_do_not_share_a_schema() {
    let mut failures = (0..20).filter_map(|seed| run(seed, true).err());
    assert!(failures.any(|failure| failure.to_string().contains("disagree")));
}
