//! Reads a ledger of format 2.
//!
//! The types here are that format, in the tagged encoding, so their names must never change. It had
//! no outbox: announcements and Iceberg's files had a list each, and a marker was an intent without
//! extents. It had no kind either, so the kind is inferred from the unfinished work.

use std::collections::{BTreeMap, VecDeque};
use std::io;

use serde::Deserialize;

use crate::base::tagged;
use crate::channel::{Position, Tallies};
use crate::event::InputId;
use crate::sink::ledger::{EventPosition, LedgerState, SinkState};
use crate::sink::object::state::{
    self as object, COMMIT_BATCH, CommitBatch, DATA_FILES, DataFile, Extents, HIVE, ICEBERG,
    Intent, MARKERS, Marked, Marker, OBJECT_STORE, ObjectState, WEBHOOK,
};
use crate::sink::stream::{Grants, STREAMING};
use crate::store::{Destination, Fingerprint};

#[derive(Default, Deserialize)]
pub struct Snapshot {
    pub writer_id: u64,
    pub resume: EventPosition,
    pub seen: Position,
    pub last_number: u64,
    pub targets: Vec<Target>,
    pub current: Vec<usize>,
    pub intents: BTreeMap<u64, Intent>,
    pub done: Vec<Extents>,
    pub unmarked: BTreeMap<String, i64>,
    /// Each announcement comes with the number of the last object that called for it.
    #[serde(default)]
    pub announcements: Vec<(Announcement, u64)>,
    #[serde(default)]
    pub appends: Appends,
    #[serde(default)]
    pub tallies: Tallies,
    #[serde(default)]
    pub holders: BTreeMap<String, Vec<usize>>,
    #[serde(default)]
    pub marked: Marked,
    #[serde(default)]
    pub grants: Grants,
}

#[derive(Deserialize)]
pub enum Entry {
    Advance { resume: EventPosition, seen: Position },
    Target(Target),
    Current { targets: Vec<usize> },
    Seal { number: u64, intent: Box<Intent> },
    Attempt { number: u64, fingerprint: Fingerprint },
    Redirect { number: u64, new_number: u64, target: usize },
    Done { number: u64 },
    Announce { announcement: Announcement, number: u64 },
    Announced { announcement: Announcement, number: u64 },
    Append(Append),
    Tally { input: InputId, events: u64, is_rejected: bool },
    Grants(Grants),
    Unmarked { folder: String, ends_ms: Option<i64> },
}

#[derive(Deserialize)]
pub struct Target {
    pub destination: Destination,
    pub format: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Announcement {
    to: Listener,
    destination: Destination,
    folder: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
enum Listener {
    Hive,
    Webhook,
}

#[derive(Default, Deserialize)]
pub struct Appends {
    described: BTreeMap<u64, Vec<DataFile>>,
    waiting: VecDeque<DataFile>,
    batch: Option<FileBatch>,
}

/// An Iceberg commit that is under way. It holds the first `files` entries of `Appends::waiting`.
#[derive(Deserialize)]
pub struct FileBatch {
    token: u64,
    files: usize,
}

#[derive(Deserialize)]
pub enum Append {
    Described(Box<DataFile>),
    Published { number: u64, fingerprint: Fingerprint },
    Batched(FileBatch),
    Settled { token: u64 },
    Discarded,
}

/// Replays the entries of format 2. What belongs in the outbox is collected until the end.
pub struct Replay<'a> {
    state: &'a mut LedgerState,
    announcements: BTreeMap<Announcement, u64>,
    files: VecDeque<DataFile>,
    batch: Option<FileBatch>,
}

pub fn restore(state: &mut LedgerState, snapshot: &[u8], records: &[Vec<u8>]) -> io::Result<()> {
    Replay::new(state, tagged::decode(snapshot)?)?.run(records, tagged::take)
}

impl<'a> Replay<'a> {
    pub fn new(state: &'a mut LedgerState, old: Snapshot) -> io::Result<Self> {
        state.writer_id = old.writer_id;
        state.resume = old.resume;
        state.seen = old.seen;
        state.tallies = old.tallies;
        *state.own_mut() = old.grants;
        *state.own_mut() = ObjectState {
            last_number: old.last_number,
            current: old.current,
            intents: old.intents,
            described: old.appends.described,
            done: old.done,
            unmarked: old.unmarked,
            holders: old.holders,
            marked: old.marked,
            ..ObjectState::default()
        };
        state.own_mut::<ObjectState>().after_decoding();
        let announcements = old.announcements.into_iter().collect();
        let Appends { waiting: files, batch, .. } = old.appends;
        let mut replay = Self { state, announcements, files, batch };
        old.targets.into_iter().try_for_each(|target| replay.add_target(target))?;
        Ok(replay)
    }

    /// `take_entry` decodes one entry from the start of a record, and moves past it.
    pub fn run(
        mut self,
        records: &[Vec<u8>],
        take_entry: fn(&mut &[u8]) -> io::Result<Entry>,
    ) -> io::Result<()> {
        for mut record in records.iter().map(Vec::as_slice) {
            while !record.is_empty() {
                self.apply(take_entry(&mut record)?)?;
            }
        }
        self.state.kind = self.infer_kind().to_owned();
        self.fill_outbox()
    }

    fn apply(&mut self, entry: Entry) -> io::Result<()> {
        let state = &mut *self.state;
        match entry {
            Entry::Advance { resume, seen } => state.advance(resume, seen),
            Entry::Tally { input, events, is_rejected } => {
                state.tallies.add(input, events, is_rejected);
            }
            Entry::Grants(grants) => state.apply_own(grants)?,
            Entry::Target(target) => self.add_target(target)?,
            Entry::Current { targets } => {
                state.apply_own(object::Entry::Current { outputs: targets })?
            }
            Entry::Seal { number, intent } => {
                state.apply_own(object::Entry::Seal { number, intent: *intent })?;
            }
            Entry::Attempt { number, fingerprint } => {
                state.apply_own(object::Entry::Attempt { number, fingerprint })?;
            }
            Entry::Redirect { number, new_number, target } => {
                state.apply_own(object::Entry::Redirect { number, new_number, output: target })?;
            }
            Entry::Done { number }
                if state.objects().intents.get(&number).is_some_and(is_marker) =>
            {
                state.own_mut::<ObjectState>().remove(number)?;
            }
            Entry::Done { number } => state.apply_own(object::Entry::Done { number })?,
            Entry::Unmarked { folder, ends_ms } => {
                state.apply_own(object::Entry::Unmarked { folder, ends_ms })?;
            }
            Entry::Announce { announcement, number } => {
                self.announcements.insert(announcement, number);
            }
            Entry::Announced { announcement, number } => {
                if self.announcements.get(&announcement) == Some(&number) {
                    self.announcements.remove(&announcement);
                }
            }
            Entry::Append(Append::Described(file)) => {
                state.apply_own(object::Entry::Describe(file))?;
            }
            Entry::Append(Append::Published { number, fingerprint }) => {
                self.files.extend(state.objects().data_file(number, fingerprint).cloned());
            }
            Entry::Append(Append::Batched(batch)) => self.batch = Some(batch),
            Entry::Append(Append::Settled { token }) => {
                if let Some(batch) = self.batch.take_if(|batch| batch.token == token) {
                    self.files.drain(..batch.files.min(self.files.len()));
                }
            }
            Entry::Append(Append::Discarded) => {
                self.batch = None;
                self.files.clear();
            }
        }
        Ok(())
    }

    fn add_target(&mut self, Target { destination, format }: Target) -> io::Result<()> {
        let (schema, new) = self.state.objects().find_schema(format);
        if let Some(entry) = new {
            self.state.apply_own(entry)?;
        }
        self.state.apply_own(object::Entry::Output(object::Output { destination, schema }))
    }

    /// Returns the name of the kind that can finish the ledger's work. The name is empty if there
    /// are no unfinished objects and no grants, since a sink of any kind may claim such a ledger.
    fn infer_kind(&self) -> &'static str {
        let objects = self.state.objects();
        let mut outputs = objects.intents.values().map(|intent| &objects.outputs[intent.output]);
        // The format of a table's files has the table's rules under the key "iceberg".
        let is_for_table = |output: &object::Output| {
            let format = &objects.schema(output.schema).format;
            serde_json::from_str::<serde_json::Value>(format)
                .is_ok_and(|format| format.get("iceberg").is_some())
        };
        if !self.files.is_empty() || outputs.any(is_for_table) {
            ICEBERG.name
        } else if !objects.intents.is_empty() {
            OBJECT_STORE.name
        } else if self.state.grants().is_unused() {
            ""
        } else {
            STREAMING.name
        }
    }

    fn fill_outbox(self) -> io::Result<()> {
        let Self { state, announcements, files, batch } = self;
        for (Announcement { to, destination, folder }, _) in announcements {
            let topic = if to == Listener::Hive { HIVE } else { WEBHOOK };
            state.outbox.restore(topic, &object::Announcement { destination, folder }, 0)?;
        }
        for (file, count) in files.iter().zip(1..) {
            let id = state.outbox.restore(DATA_FILES, file, file.summary.rows)?;
            if let Some(batch) = batch.as_ref().filter(|batch| batch.files == count) {
                let batch = CommitBatch { token: batch.token, last_file: id };
                state.outbox.restore(COMMIT_BATCH, &batch, 0)?;
            }
        }
        let markers = state.objects().intents.iter().filter(|(_, intent)| is_marker(intent));
        let numbers: Vec<_> = markers.map(|(number, _)| *number).collect();
        for number in numbers {
            let Intent { output, bucket, .. } = state.own_mut::<ObjectState>().remove(number)?;
            let (folder, file_name) = bucket.stem.rsplit_once('/').unwrap_or(("", &bucket.stem));
            let marker = Marker {
                destination: state.objects().outputs[output].destination.clone(),
                folder: folder.to_owned(),
                file_name: file_name.to_owned(),
            };
            state.outbox.restore(MARKERS, &marker, 0)?;
        }
        Ok(())
    }
}

fn is_marker(intent: &Intent) -> bool {
    intent.extents.iter().next().is_none()
}
