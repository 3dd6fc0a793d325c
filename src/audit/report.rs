//! What an audit has found. The names of these fields are those of `spoolway audit --json`.

use serde::Serialize;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub sources: Vec<SourceRow>,
    pub buckets: Vec<BucketRow>,
    pub objects: ObjectCounts,
    /// Everything that fails the audit. Each text begins with a few words for its kind and a colon.
    pub problems: Vec<String>,
    /// What a reader should know, and is no fault.
    pub notes: Vec<String>,
}

/// The books of one source of one host. `read + added + repeated` is the sum of `filtered`,
/// `published`, `rejected`, `lost`, `on_their_way` and `before_the_books`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SourceRow {
    pub host: String,
    pub source: String,
    pub read: u64,
    pub added: u64,
    pub filtered: u64,
    pub published: u64,
    /// The events that were rejected and have not been replayed.
    pub rejected: u64,
    pub lost: u64,
    pub on_their_way: u64,
    /// The events that were delivered while no books were kept.
    pub before_the_books: u64,
    /// The events that were published more often than they were read.
    pub repeated: u64,
    /// The rejected events that a replay has taken. They count again by what became of them.
    pub replayed: u64,
    pub bytes_lost: u64,
    /// The files and objects that could not be read to their end.
    pub broken_files: u64,
    pub possible_repeats: u64,
    /// The share of `read` that only the writers have counted, and no source.
    pub unchecked: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct BucketRow {
    /// The folder below the sink's `url`.
    pub bucket: String,
    pub objects: u64,
    pub events: u64,
    /// The events of the bucket's time that were rejected and have not been replayed.
    pub rejected: u64,
    /// The events of the bucket's objects that are missing.
    pub lost: u64,
    /// The bucket's objects that differ from what was written.
    pub changed: u64,
    /// Whether no more events are expected, and no object is missing or changed.
    pub complete: bool,
    pub waits_for: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ObjectCounts {
    pub recorded: u64,
    pub bytes: u64,
    /// The recorded objects that are there with their size.
    pub found: u64,
    /// The objects whose content has been read and matches their record.
    pub verified: u64,
    /// The objects that lifecycle rules have removed.
    pub expired: u64,
    /// The files of a table that an engine has rewritten.
    pub compacted: u64,
    /// The objects whose record is on its way.
    pub being_recorded: u64,
    pub before_the_books: u64,
    /// The objects that something else has written.
    pub foreign: u64,
}
