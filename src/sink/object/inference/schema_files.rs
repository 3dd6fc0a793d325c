//! Keeps the agreed schema in the objects `_schema/1.json`, `_schema/2.json` and so on.
//!
//! Each object holds the whole schema, and extends the one before it. A store never overwrites, so
//! of two writers that create the same number one wins, and the other starts over from the winner's.
//! That also makes a create harmless that lands long after its writer gave up.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::SchemaStore;
use crate::base::disk::LinuxDisk;
use crate::format::{Field, Format, InferredSchema, Kind, Limits};
use crate::sink::object::naming::Level;
use crate::sink::object::options::ObjectSink;
use crate::sink::object::publishing::{OpenStore, Stores};
use crate::store::{Created, Destination, Setup, Store};

const FOLDER: &str = "_schema";
/// No more than this is read of a schema file. The largest schema that a sink can write is smaller.
const FILE_BYTES_MAX: u64 = 32 << 20;

pub struct SchemaFiles {
    stores: Arc<Stores>,
    folder: Destination,
    format: Format,
    limits: Limits,
    /// The number of the latest file that has been read or created, or zero if there is none.
    version: u64,
    schema: InferredSchema,
}

impl SchemaFiles {
    pub fn new(options: &ObjectSink, stores: Arc<Stores>) -> Self {
        // Sinks that share a `url` and begin `path` with different folders write different tables.
        let levels = options.path.layout().map(|layout| layout.0).unwrap_or_default();
        let mut root = options.destination.clone();
        for level in &levels {
            let Level::Fixed(name) = level else { break };
            root = root.join(name);
        }
        Self {
            stores,
            folder: root.join(FOLDER),
            format: options.format.clone(),
            limits: options.inference_limits(),
            version: 0,
            schema: InferredSchema::default(),
        }
    }

    /// Reads the latest file, if the store shows one that is later than the known one.
    fn catch_up(&mut self, store: &dyn Store) -> Result<()> {
        let mut latest = self.version;
        // A listing finds the latest file even if earlier ones have expired. Its failure is ignored,
        // because a writer that may not list can still ask for each next number.
        let _ = store.for_each_object(|object| {
            let number = object.name.strip_suffix(".json").and_then(|it| it.parse::<u32>().ok());
            latest = latest.max(number.unwrap_or(0).into());
        });
        while store.look(&name_of(latest + 1))?.is_present() {
            latest += 1;
        }
        if latest > self.version { self.read(store, latest) } else { Ok(()) }
    }

    fn read(&mut self, store: &dyn Store, version: u64) -> Result<()> {
        let name = name_of(version);
        // The file's writer may have been killed before it synced the file, and `look` syncs it.
        store.look(&name)?;
        let mut json = Vec::new();
        store
            .read(&name, 0..FILE_BYTES_MAX, None, &mut json)
            .with_context(|| format!("cannot read {name}"))?;
        let unreadable = || format!("{name} is damaged or from a later release; restore it");
        let schema: InferredSchema = serde_json::from_slice(&json).with_context(unreadable)?;
        schema.check().map_err(anyhow::Error::msg).with_context(unreadable)?;
        self.schema = schema;
        self.version = version;
        Ok(())
    }

    fn extend(&mut self, wanted: &InferredSchema) -> Result<()> {
        let connection = self.stores.connection(&self.folder)?;
        let store = &*connection.store;
        self.catch_up(store)?;
        loop {
            let extended = self.schema.extended(wanted, &self.limits);
            if extended == self.schema {
                return Ok(());
            }
            connection.prepare()?;
            let version = self.version + 1;
            let created = create(store, version, &extended);
            match created.inspect_err(|_| connection.note_failure())? {
                Created::Yes => {
                    self.schema = extended;
                    self.version = version;
                }
                Created::Conflict => self.read(store, version)?,
            }
        }
    }
}

impl SchemaStore for SchemaFiles {
    fn agree(&mut self, wanted: &InferredSchema) -> Result<Format> {
        let format = self.extend(wanted).and_then(|()| {
            let format = self.format.with_inferred(self.schema.clone())?;
            check_types(&format, &self.schema)?;
            Ok(format)
        });
        format.with_context(|| format!("cannot use the schema in {}", self.folder))
    }
}

/// Fails if a listed column has the name of an agreed column and another type. Files would then
/// disagree about that column, and engines would refuse the table or convert its values.
fn check_types(format: &Format, agreed: &InferredSchema) -> Result<()> {
    let kinds: HashMap<_, _> =
        format.kinds().map(|(name, kind)| (name.to_lowercase(), kind)).collect();
    for Field { name, kind, .. } in &agreed.columns {
        let Some(written) = kinds.get(&name.to_lowercase()) else { continue };
        let stored = kind.to_kind().map_err(anyhow::Error::msg)?;
        ensure!(
            is_same_type(written, &stored),
            "the table has the column {name:?} as {stored}, and `columns` lists it as {written}; \
             give the listed column another name, or write to a new `url`"
        );
    }
    Ok(())
}

/// Engines merge structs by their members' names, so only the members that both have must agree.
fn is_same_type(one: &Kind, other: &Kind) -> bool {
    match (one, other) {
        (Kind::List(one), Kind::List(other)) => is_same_type(one, other),
        (Kind::Struct(members), Kind::Struct(others)) => members.iter().all(|(name, kind)| {
            let mut namesakes = others.iter().filter(|(other, _)| other == name);
            namesakes.all(|(_, other)| is_same_type(kind, other))
        }),
        _ => one.to_string() == other.to_string(),
    }
}

fn name_of(version: u64) -> String {
    format!("{version}.json")
}

fn create(store: &dyn Store, version: u64, schema: &InferredSchema) -> Result<Created> {
    let name = name_of(version);
    let mut json = serde_json::to_vec(schema)?;
    json.push(b'\n');
    let mut staged = store.stage(&name, json.len() as u64)?;
    staged.write_all(&json)?;
    staged.flush()?;
    store.create(vec![(name, staged)]).pop().expect("a store gives one result for each object")
}

impl ObjectSink {
    /// Returns what the config leaves for inferred columns.
    pub fn inference_limits(&self) -> Limits {
        let levels = self.path.layout().map(|layout| layout.0).unwrap_or_default();
        // Engines take a folder such as `day=1` for a column. A metastore does so for any folder.
        let partitions =
            levels.iter().filter(|it| matches!(it, Level::Keyed(_)) || self.hive.is_some());
        self.format.inference_limits(partitions.filter_map(Level::key))
    }

    /// Returns the sink's format, with the inferred columns that the store has. Writes nothing.
    pub fn format_in_store(&self, setup: Setup) -> Result<Format> {
        if self.format.inferred().is_none() {
            return Ok(self.format.clone());
        }
        let options = self.store.clone();
        let open: OpenStore = Box::new(move |destination| destination.open(&options, &setup));
        SchemaFiles::new(self, Arc::new(Stores::new(open))).agree(&InferredSchema::default())
    }

    /// Does what `format_in_store` does for a command that runs no agent, and fails if that leaves
    /// the table without columns. A table in a metastore may start so, since the sink adds them.
    pub fn stored_format(&self) -> Result<Format> {
        if self.format.inferred().is_none() {
            return Ok(self.format.clone());
        }
        let runtime = tokio::runtime::Runtime::new()?;
        let format = self.format_in_store(Setup {
            disk: Arc::new(LinuxDisk),
            runtime: runtime.handle().clone(),
            halt: Default::default(),
            writer_id: fastrand::u64(..),
            scratch_folder: std::env::temp_dir(),
        })?;
        ensure!(
            format.kinds().count() > 1 || self.hive.is_some(),
            "its columns are inferred, and {} has none yet; run the sink first",
            self.destination
        );
        Ok(format)
    }
}
