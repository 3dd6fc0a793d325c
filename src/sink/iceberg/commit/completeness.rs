//! Works out up to which time a table is complete, for the summary of a snapshot.
//!
//! Each writer that keeps books leaves its own time in a property of the table. A snapshot has the
//! earliest of those times.

use std::collections::BTreeSet;
use std::io;

use jiff::{SignedDuration, Timestamp};

use crate::channel::{DEFAULT_FORGET_SENDER_AFTER, WatermarkReader};
use crate::sink::iceberg::metadata::Metadata;
use crate::sink::ledger::Ledger;
use crate::sink::object::state::{DATA_FILES, DataFile};

pub const SUMMARY_KEY: &str = "spoolway.complete-until";
const PROPERTY_PREFIX: &str = "spoolway.complete-until.";

/// The times that one commit sets.
pub struct Completeness {
    /// The name of the writer's own property in the table.
    pub property: String,
    pub own: Timestamp,
    pub of_table: Timestamp,
}

/// Returns the time up to which the table has all that the writer's sources could read, once
/// `batch` is committed. Returns `None` if the sink keeps no books, or its sources are behind.
pub fn own_time_ms(
    ledger: &Ledger,
    batch: &[DataFile],
    watermarks: &mut WatermarkReader,
) -> io::Result<Option<i64>> {
    let books = &ledger.objects().books;
    if books.is_off() {
        return Ok(None);
    }
    let waiting = ledger.state().outbox.messages(DATA_FILES)?;
    let mut later: BTreeSet<_> = waiting.iter().map(|(_, file)| file.number).collect();
    for file in batch {
        later.remove(&file.number);
    }
    Ok(watermarks.at(books.least_offset_of(&later).min(ledger.state().needed_offset())).at_ms)
}

impl Completeness {
    /// A writer that has committed nothing for as long as a marker would wait is taken to be gone.
    pub fn new(table: &Metadata, writer_id: u64, own_ms: i64) -> Option<Self> {
        let property = format!("{PROPERTY_PREFIX}{writer_id:016x}");
        let own = Timestamp::from_millisecond(own_ms).ok()?;
        let silence_max = SignedDuration::try_from(DEFAULT_FORGET_SENDER_AFTER).ok()?;
        let others = table
            .properties
            .iter()
            .filter(|(name, _)| name.starts_with(PROPERTY_PREFIX) && **name != property);
        let times = others.filter_map(|(_, time)| time.parse::<Timestamp>().ok());
        let awaited = times.filter(|time| own.duration_since(*time) < silence_max);
        let of_table = awaited.fold(own, Ord::min);
        Some(Self { property, own, of_table })
    }
}
