//! Where records lie: the trait, and the folder `_audit/` of an object store.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use jiff::tz::Offset;

use super::record::Record;
use super::{DAY_MS, in_parallel};
use crate::store::{Created, Destination, Listed, Store};

/// The folder of the records, below a sink's `url` or a table's location.
pub const FOLDER: &str = "_audit";
/// A longer span is served by one listing of all days.
const DAYS_LISTED_APART_MAX: i64 = 40;

/// A function that opens the store at a destination. For a writer, it also prepares the store.
pub type OpenStore = Arc<dyn Fn(&Destination) -> Result<Arc<dyn Store>> + Send + Sync>;

/// Something that keeps the records of all writers of one lake. Every call may block.
pub trait RecordStore: Send + Sync {
    /// Returns a text that changes when the records go to another place.
    fn location(&self) -> String;

    /// Stores a record durably. Storing the same record again must change nothing.
    fn put(&self, record: &Record) -> Result<()>;

    /// Returns the records that were written in this span of epoch milliseconds, in any order. An
    /// inner error names a record that is there and is not valid.
    fn read(&self, span: Range<i64>) -> Result<Vec<Result<Record>>>;
}

/// Records as objects named `DAY/WRITER-SEQUENCE-TIME.json`, where the day is that of UTC.
pub struct RecordFolder {
    /// The folder that has [`FOLDER`] in it.
    root: Destination,
    open_store: OpenStore,
}

impl RecordFolder {
    pub fn new(root: Destination, open_store: OpenStore) -> Self {
        Self { root, open_store }
    }

    fn create(store: &dyn Store, name: &str, bytes: &[u8]) -> Result<()> {
        let mut staged = store.stage(name, bytes.len() as u64)?;
        staged.write_all(bytes).and_then(|()| staged.flush())?;
        for created in store.create(vec![(name.to_owned(), staged)]) {
            // Only an earlier try at the same record can have this name.
            let is_there = created? == Created::Yes || store.look(name)?.is_present();
            ensure!(is_there, "{name:?} was refused as taken, yet is not there");
        }
        Ok(())
    }

    fn read_folder(&self, folder: &Destination, span: &Range<i64>) -> Result<Vec<Result<Record>>> {
        let store = (self.open_store)(folder)?;
        let mut listed = Vec::new();
        let keep = |object: Listed| {
            if written_ms(&object.name).is_some_and(|ms| span.contains(&ms)) {
                listed.push(object);
            }
        };
        store.for_each_object(keep).with_context(|| format!("cannot list {folder}"))?;
        in_parallel(&listed, |object| {
            let url = folder.join(&object.name).url;
            let mut bytes = Vec::new();
            store.download(object, &mut bytes).with_context(|| format!("cannot read {url}"))?;
            Ok(Record::decode(&bytes).with_context(|| format!("{url} is not a valid record")))
        })
    }
}

impl RecordStore for RecordFolder {
    fn location(&self) -> String {
        self.root.join(FOLDER).to_string()
    }

    fn put(&self, record: &Record) -> Result<()> {
        let Record { book, sequence, written_ms, .. } = record;
        let day = day_of(*written_ms);
        let name = format!("{FOLDER}/{day}/{}-{sequence:06}-{written_ms}.json", book.writer);
        let store = (self.open_store)(&self.root)?;
        let outcome = Self::create(&*store, &name, &record.encode()?);
        if outcome.is_err() {
            // The lake's folder may have been removed, and the next try then needs it made again.
            // If that fails too, the next try reports the cause.
            let _ = store.prepare();
        }
        outcome
    }

    fn read(&self, span: Range<i64>) -> Result<Vec<Result<Record>>> {
        let days = span.start.div_euclid(DAY_MS)..=span.end.saturating_sub(1).div_euclid(DAY_MS);
        let folder = self.root.join(FOLDER);
        if days.end() - days.start() > DAYS_LISTED_APART_MAX {
            return self.read_folder(&folder, &span);
        }
        let mut records = Vec::new();
        for day in days {
            records.extend(self.read_folder(&folder.join(&day_of(day * DAY_MS)), &span)?);
        }
        Ok(records)
    }
}

fn day_of(ms: i64) -> String {
    Offset::UTC.to_datetime(Timestamp::from_millisecond(ms).unwrap_or_default()).date().to_string()
}

/// Returns the time in a record's name, or `None` for any other name.
fn written_ms(name: &str) -> Option<i64> {
    name.strip_suffix(".json")?.rsplit_once('-')?.1.parse().ok()
}
