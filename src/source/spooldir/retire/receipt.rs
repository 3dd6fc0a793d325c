//! Makes a file's receipt, and tells whether one is still to be written.

use std::collections::BTreeMap;

use serde::Serialize;

use super::sinks::Sinks;
use crate::base::file_name;
use crate::channel::{Cursor, Key};
use crate::source::Outlet;
use crate::source::spooldir::record::{Record, input_id, receipt_key};

/// One line of the receipts file. The field names are a public contract.
#[derive(Serialize)]
pub struct Receipt<'a> {
    /// The id must stay the first field, since recovery knows a torn line by its start.
    id: String,
    time: String,
    source: &'a str,
    file: String,
    size: u64,
    crc32c: String,
    lines: u64,
    /// Why the file could not be read to its end.
    error: Option<&'a str>,
    sinks: BTreeMap<&'a str, Counts>,
}

/// What became of a file's lines in one sink. The other counts add up to `lines` plus `added`.
#[derive(Serialize)]
struct Counts {
    /// The events that interceptors have made beyond one for each line, if they have made any.
    #[serde(skip_serializing_if = "Option::is_none")]
    added: Option<u64>,
    published: u64,
    filtered: u64,
    rejected: u64,
    missing: u64,
}

impl<'a> Receipt<'a> {
    /// Makes a file's receipt. `sinks` are in the order of the outlet's channels, and must all have
    /// passed the file.
    pub fn new(
        outlet: &'a Outlet,
        sinks: &'a [Sinks],
        key: &[u8],
        cursor: &Cursor,
        record: &'a Record,
    ) -> Option<Self> {
        let input = input_id(key)?;
        let refused = record.flaws.refused_lines();
        let lines = record.text.count_lines(record.lines).saturating_sub(record.joined_lines?);
        let mut by_sink = BTreeMap::new();
        for (channel, sinks) in outlet.channels.iter().zip(sinks) {
            let given = cursor.events_by_channel.get(&channel.id()).copied().unwrap_or(0);
            let added = cursor.added_by_channel.get(&channel.id()).copied();
            for (name, tally) in sinks.tallies(input) {
                let counts = Counts {
                    added,
                    published: tally.published,
                    filtered: (lines + added.unwrap_or(0)).saturating_sub(refused + given),
                    rejected: refused + tally.rejected,
                    missing: given.saturating_sub(tally.published + tally.rejected),
                };
                by_sink.insert(name, counts);
            }
        }
        let time = jiff::Timestamp::from_millisecond(outlet.clock.wall_ms()).unwrap_or_default();
        Some(Self {
            id: format!("{input:032x}-{}", cursor.position),
            time: time.to_string(),
            source: &outlet.stats.name,
            file: file_name::exact(record.path()),
            size: record.size,
            crc32c: format!("{:08x}", record.crc),
            lines,
            error: record.flaws.broken.as_deref(),
            sinks: by_sink,
        })
    }
}

/// Returns the key and the position of the cursor that a receipt is for.
pub fn parse_id(id: &str) -> Option<(Key, u64)> {
    let (input, position) = id.split_once('-')?;
    Some((u128::from_str_radix(input, 16).ok()?.to_be_bytes().into(), position.parse().ok()?))
}

/// Returns the cursor of a file that is read and counted to its end, but has no receipt yet.
pub fn unwritten(outlet: &Outlet, key: &[u8]) -> Option<(Cursor, Record)> {
    let cursor = outlet.resume(key).filter(|resume| resume.is_agreed)?.furthest;
    let record = cursor.state::<Record>()?;
    let written_for = outlet.resume(&receipt_key(key)).map(|note| note.furthest.position);
    let is_counted = record.is_finished && record.joined_lines.is_some();
    (is_counted && written_for != Some(cursor.position)).then_some((cursor, record))
}
