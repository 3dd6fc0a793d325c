//! What a sink that rolls objects keeps in its ledger: its intents, schemas and marked buckets.
//!
//! These types are stored tagged, so the names of their fields and variants must not change. A new
//! variant needs no migration, and neither does a new field with `#[serde(default)]`.
//!
//! - Each event before the ledger's position is published, or is in exactly one intent.
//! - An intent names an output, which names the version of the schema that its object is built with.
//!   So an object is always rebuilt as it was sealed, whatever the config says by then.

mod books;
mod extents;
mod inherit;
mod intent;
mod marked;
mod messages;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use serde::{Deserialize, Serialize};

use crate::channel::Tallies;
use crate::sink::ledger::{
    EventPosition, Handover, Ledger, LedgerState, SinkEntry, SinkKind, SinkState,
};
use crate::store::{Destination, Fingerprint};
pub use books::{BookEntry, Books, Unrecorded};
pub use extents::{Extents, Merged};
pub use intent::{Bucket, Intent};
pub use marked::Marked;
pub use messages::{
    Announcement, COMMIT_BATCH, CommitBatch, DATA_FILES, DataFile, HIVE, MARKERS, Marker, WEBHOOK,
};

pub const OBJECT_STORE: SinkKind = SinkKind { name: "object_store", state: ObjectState::NAME };
pub const ICEBERG: SinkKind = SinkKind { name: "iceberg", state: ObjectState::NAME };
pub const CLICKHOUSE: SinkKind = SinkKind { name: "clickhouse", state: ObjectState::NAME };

/// The most bytes that the ledger stores for a marked or unmarked folder, besides its name.
const FOLDER_BYTES: usize = 24;

/// Past this many time buckets with rejected events, those that ended first are forgotten.
const REJECTED_BUCKETS_MAX: usize = 10_000;

/// Versions start at 1 and rise by one with each schema that the ledger does not hold.
pub type SchemaVersion = u32;

/// Everything that decides an object's bytes besides its events: container, columns and codec.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schema {
    pub version: SchemaVersion,
    /// A `Format`, as JSON.
    pub format: String,
}

/// Where objects go, and which schema they are built with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Output {
    pub destination: Destination,
    pub schema: SchemaVersion,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Entry {
    Schema(Schema),
    #[serde(rename = "Target")]
    Output(Output),
    /// Names the outputs of the config that is running.
    Current {
        #[serde(rename = "targets")]
        outputs: Vec<usize>,
    },
    Seal {
        number: u64,
        intent: Intent,
    },
    /// These bytes are about to be offered to the store.
    Attempt {
        number: u64,
        fingerprint: Fingerprint,
    },
    /// Describes an attempt's bytes for the table that they go into if they land.
    Describe(Box<DataFile>),
    /// The intent has not landed and cannot land, so it starts over with this number and output.
    Redirect {
        number: u64,
        new_number: u64,
        #[serde(rename = "target")]
        output: usize,
    },
    Done {
        number: u64,
    },
    /// A folder awaits its marker if `ends_ms` is set. Otherwise its marker has been posted.
    Unmarked {
        folder: String,
        ends_ms: Option<i64>,
    },
    /// An output holds objects of an unmarked folder, which an earlier ledger has published.
    Holder {
        folder: String,
        output: usize,
    },
    /// An earlier ledger has marked these buckets.
    Marked(Marked),
    /// The folders that await a marker get none.
    ForgetUnmarked,
    Books(BookEntry),
    /// Drops the schemas that neither an intent nor the running config uses.
    ForgetUnusedSchemas,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ObjectState {
    /// The highest number that an object's name has been given.
    pub last_number: u64,
    pub schemas: Vec<Schema>,
    pub last_schema_version: SchemaVersion,
    #[serde(rename = "targets")]
    pub outputs: Vec<Output>,
    /// The indexes of the outputs of the config that last ran.
    pub current: Vec<usize>,
    /// The unfinished intents, by the number in their name.
    pub intents: BTreeMap<u64, Intent>,
    /// The description of each attempt of an intent that is bound for a table.
    pub described: BTreeMap<u64, Vec<DataFile>>,
    /// The extents of published objects that reach past the ledger's position. A restart skips them.
    pub done: Vec<Extents>,
    /// The folders that await a marker, each with the time at which its bucket ends.
    pub unmarked: BTreeMap<String, i64>,
    /// For each unmarked folder, one output for each destination that holds objects of the folder.
    pub holders: BTreeMap<String, Vec<usize>>,
    pub marked: Marked,
    /// How many rejected events would be in each time bucket, by the bucket's end.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub rejected_by_bucket: BTreeMap<i64, u64>,
    #[serde(default, skip_serializing_if = "Books::is_off")]
    pub books: Books,
    #[serde(skip)]
    pub sizes: Sizes,
}

/// Estimates of the bytes that the state takes, in memory or on disk.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sizes {
    /// The size of `intents` and `done`.
    pub intents: usize,
    /// The size of `unmarked`, `holders` and `marked`.
    markers: usize,
    described: usize,
}

impl LedgerState {
    pub fn objects(&self) -> &ObjectState {
        self.own()
    }
}

impl Ledger {
    pub fn objects(&self) -> &ObjectState {
        self.state().objects()
    }

    /// Returns the version of the schema with this format, and records the schema if it is new.
    pub fn schema_version(&mut self, format: String) -> io::Result<SchemaVersion> {
        let (version, new) = self.objects().find_schema(format);
        if let Some(entry) = new {
            self.record(entry)?;
        }
        Ok(version)
    }

    /// Drops the schemas that neither an intent nor the running config uses. Afterwards the index
    /// of any other output still gives its destination, but must not be used for a new intent.
    pub fn forget_unused_schemas(&mut self) -> io::Result<()> {
        let state = self.objects();
        if state.used_schemas().len() == state.schemas.len() {
            return Ok(());
        }
        self.record(Entry::ForgetUnusedSchemas)
    }

    /// Returns the index of an output, and records the output if it is new.
    pub fn output_index(&mut self, output: Output) -> io::Result<usize> {
        if let Some(index) = self.objects().outputs.iter().position(|known| *known == output) {
            return Ok(index);
        }
        self.record(Entry::Output(output))?;
        Ok(self.objects().outputs.len() - 1)
    }
}

impl SinkEntry for Entry {
    type Owner = ObjectState;
}

impl SinkState for ObjectState {
    const NAME: &'static str = "objects";

    type Entry = Entry;

    fn apply(&mut self, entry: Entry, resume: EventPosition, tallies: &Tallies) -> io::Result<()> {
        match entry {
            Entry::Schema(schema) => {
                self.last_schema_version = schema.version;
                self.schemas.push(schema);
            }
            Entry::Output(output) => self.outputs.push(output),
            Entry::Current { outputs } => self.current = outputs,
            Entry::Seal { number, intent } => {
                for (input, events) in &intent.inputs {
                    tallies.add(*input, *events, intent.bucket.rejected.is_some());
                }
                for (ends_ms, events) in &intent.rejected_by_bucket {
                    *self.rejected_by_bucket.entry(*ends_ms).or_default() += events;
                }
                while self.rejected_by_bucket.len() > REJECTED_BUCKETS_MAX {
                    self.rejected_by_bucket.pop_first();
                }
                self.insert(number, intent)?;
            }
            Entry::Books(entry) => self.books.apply(entry),
            Entry::ForgetUnusedSchemas => self.forget_unused_schemas(),
            Entry::Attempt { number, fingerprint } => {
                let intent = self.intents.get_mut(&number).ok_or_else(|| not_sealed(number))?;
                intent.attempts.push(fingerprint);
            }
            Entry::Describe(file) => {
                self.sizes.described += file.size_bytes();
                self.described.entry(file.number).or_default().push(*file);
            }
            Entry::Redirect { number, new_number, output } => {
                let intent = self.remove(number)?;
                self.insert(new_number, Intent { output, attempts: Vec::new(), ..intent })?;
            }
            Entry::Done { number } => {
                let Intent { extents, bucket, output, .. } = self.remove(number)?;
                bucket.folders().for_each(|folder| self.note_holder(folder, output));
                if extents.reaches_past(resume) {
                    self.sizes.intents += extents.size_bytes();
                    self.done.push(extents);
                }
            }
            Entry::Unmarked { folder, ends_ms: Some(ends_ms) } => {
                // The name is stored twice, in `unmarked` and in `holders`.
                let bytes = 2 * folder_bytes(&folder);
                if self.unmarked.insert(folder, ends_ms).is_none() {
                    self.sizes.markers += bytes;
                }
            }
            Entry::Unmarked { folder, ends_ms: None } => {
                if let Some(ends_ms) = self.remove_unmarked(&folder) {
                    self.note_marked(ends_ms, folder);
                }
            }
            Entry::Holder { folder, output } => self.note_holder(&folder, output),
            Entry::Marked(marked) => {
                marked.into_buckets().for_each(|(ends_ms, path)| self.note_marked(ends_ms, path));
            }
            Entry::ForgetUnmarked => {
                for folder in self.unmarked.clone().keys() {
                    self.remove_unmarked(folder);
                }
            }
        }
        Ok(())
    }

    fn needed_offset(&self) -> Option<u64> {
        let firsts = self.intents.values().filter_map(|intent| intent.extents.iter().next());
        firsts.map(|extent| extent.frame).min()
    }

    fn undelivered(&self) -> u64 {
        self.intents.values().map(|intent| intent.events).sum()
    }

    /// An `object_store` sink cannot commit a table's files, and an `iceberg` sink cannot put plain
    /// objects into its table. Objects of rejected events are the same for both, so either can
    /// finish them. A streaming sink can finish no object.
    fn hand_over(ledger: &mut Ledger, next: SinkKind) -> io::Result<Handover> {
        let can_finish =
            |intent: &Intent| next.state == Self::NAME && intent.bucket.rejected.is_some();
        // A new ledger may have inherited markers before its first claim. An `iceberg` sink counts
        // the announcements that it gives up, and a streaming sink would never look at them.
        let state = ledger.state();
        let stranded = match next {
            OBJECT_STORE => 0,
            ICEBERG | CLICKHOUSE => state.outbox.count(MARKERS),
            _ => state.due_announcements(),
        };
        let has_messages = state.outbox.count(DATA_FILES) + stranded > 0;
        if has_messages || !ledger.objects().intents.values().all(can_finish) {
            return Ok(Handover::Refused { unfinished: "unfinished objects" });
        }
        if let Some(first) = state.objects().unmarked.keys().next()
            && next != OBJECT_STORE
        {
            tracing::warn!(
                "the sink whose state is in {:?} has another `type`, so {} of its buckets get no \
                 marker; the first is {first:?}",
                ledger.folder(),
                state.objects().unmarked.len()
            );
        }
        Ok(Handover::Done)
    }

    fn discard(ledger: &mut Ledger) -> io::Result<()> {
        let numbers: Vec<_> = ledger.objects().intents.keys().copied().collect();
        for number in numbers {
            ledger.record(Entry::Done { number })?;
        }
        ledger.give_up_markers()?;
        ledger.acknowledge_all(DATA_FILES)?;
        ledger.acknowledge_all(COMMIT_BATCH)
    }

    fn size_bytes(&self) -> usize {
        let counts = self.books.size_bytes() + 18 * self.rejected_by_bucket.len();
        self.sizes.intents + self.sizes.markers + self.sizes.described + counts
    }

    fn advance(&mut self, resume: EventPosition) {
        for passed in self.done.extract_if(.., |extents| !extents.reaches_past(resume)) {
            self.sizes.intents -= passed.size_bytes();
        }
    }

    fn after_decoding(&mut self) {
        let intents = self.intents.values().map(Intent::size_bytes);
        let unmarked = self.unmarked.keys().map(|folder| 2 * folder_bytes(folder));
        self.sizes = Sizes {
            intents: intents.chain(self.done.iter().map(Extents::size_bytes)).sum(),
            markers: unmarked.chain(self.marked.folders().map(folder_bytes)).sum(),
            described: self.described.values().flatten().map(DataFile::size_bytes).sum(),
        };
    }

    /// Intents and holders refer to outputs by index, so outputs are dropped only while there are
    /// neither. The outputs of the last config stay, so that an unchanged schema keeps its version
    /// through a restart.
    fn compact(&mut self) {
        if !self.intents.is_empty() || !self.holders.is_empty() {
            return;
        }
        let current = self.current.iter().filter_map(|&index| self.outputs.get(index).cloned());
        self.outputs = current.collect();
        self.current = (0..self.outputs.len()).collect();
        self.schemas.retain(|schema| self.outputs.iter().any(|used| used.schema == schema.version));
    }
}

impl ObjectState {
    pub fn schema(&self, version: SchemaVersion) -> &Schema {
        let schema = self.schemas.iter().find(|schema| schema.version == version);
        schema.expect("a schema is recorded before an output names it")
    }

    /// Returns the version for a format, and the entry that must be applied if the format is new.
    pub fn find_schema(&self, format: String) -> (SchemaVersion, Option<Entry>) {
        if let Some(known) = self.schemas.iter().find(|schema| schema.format == format) {
            return (known.version, None);
        }
        let version = self.last_schema_version + 1;
        (version, Some(Entry::Schema(Schema { version, format })))
    }

    fn used_schemas(&self) -> BTreeSet<SchemaVersion> {
        let of_intents = self.intents.values().map(|intent| &intent.output);
        self.current.iter().chain(of_intents).map(|&index| self.outputs[index].schema).collect()
    }

    /// Holders and running parts refer to outputs by index, so every output stays. One whose schema
    /// is dropped names the running config's schema instead.
    fn forget_unused_schemas(&mut self) {
        let Some(&current) = self.current.first() else { return };
        let substitute = self.outputs[current].schema;
        let used = self.used_schemas();
        self.schemas.retain(|schema| used.contains(&schema.version));
        for output in self.outputs.iter_mut().filter(|output| !used.contains(&output.schema)) {
            output.schema = substitute;
        }
    }

    /// Returns whether the config that last ran writes to this destination.
    pub fn is_current(&self, destination: &Destination) -> bool {
        self.current.iter().any(|&index| self.outputs[index].destination == *destination)
    }

    /// Returns how many events of a marked folder's time were rejected.
    pub fn rejected_in(&self, folder: &str) -> u64 {
        let ends_ms = self.marked.last_end_of(folder);
        ends_ms.and_then(|ends_ms| self.rejected_by_bucket.get(&ends_ms)).copied().unwrap_or(0)
    }

    /// Returns the description of the attempt with this fingerprint, if it is bound for a table.
    pub fn data_file(&self, number: u64, fingerprint: Fingerprint) -> Option<&DataFile> {
        self.described.get(&number)?.iter().find(|file| file.fingerprint == fingerprint)
    }

    /// Notes that an output holds objects of a folder. The folder's marker goes to that output's
    /// destination, even if `url` has changed by then.
    fn note_holder(&mut self, folder: &str, output: usize) {
        if !self.unmarked.contains_key(folder) {
            return;
        }
        let destination = |index: usize| self.outputs.get(index).map(|known| &known.destination);
        let holders = self.holders.entry(folder.to_owned()).or_default();
        if !holders.iter().any(|&holder| destination(holder) == destination(output)) {
            holders.push(output);
        }
    }

    /// Ends a folder's wait for its marker, and returns the end of its bucket.
    fn remove_unmarked(&mut self, folder: &str) -> Option<i64> {
        let ends_ms = self.unmarked.remove(folder)?;
        self.holders.remove(folder);
        self.sizes.markers -= 2 * folder_bytes(folder);
        Some(ends_ms)
    }

    fn note_marked(&mut self, ends_ms: i64, folder: String) {
        if self.marked.contains(ends_ms, &folder) {
            return;
        }
        self.sizes.markers += folder_bytes(&folder);
        if let Some(forgotten) = self.marked.insert(ends_ms, folder) {
            self.sizes.markers -= folder_bytes(&forgotten);
        }
    }

    fn insert(&mut self, number: u64, intent: Intent) -> io::Result<()> {
        self.last_number = self.last_number.max(number);
        self.sizes.intents += intent.size_bytes();
        match self.intents.insert(number, intent) {
            None => Ok(()),
            Some(_) => Err(io::Error::other(format!("the ledger seals object {number} twice"))),
        }
    }

    /// Takes out an intent, and forgets the descriptions of its attempts.
    pub fn remove(&mut self, number: u64) -> io::Result<Intent> {
        let intent = self.intents.remove(&number).ok_or_else(|| not_sealed(number))?;
        self.sizes.intents -= intent.size_bytes();
        for file in self.described.remove(&number).unwrap_or_default() {
            self.sizes.described -= file.size_bytes();
        }
        Ok(intent)
    }
}

fn folder_bytes(folder: &str) -> usize {
    FOLDER_BYTES + folder.len()
}

fn not_sealed(number: u64) -> io::Error {
    io::Error::other(format!("the ledger names object {number}, which it has not sealed"))
}
