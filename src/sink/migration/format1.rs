//! Reads the records of a format-1 ledger.
//!
//! The types here are that format, in postcard's encoding: the order and types of their fields
//! and variants must never change.

use std::collections::BTreeMap;
use std::io;

use serde::Deserialize;

use super::format2::{self, Replay};
use crate::sink::ledger::{self, LedgerState};
use crate::sink::object::state as object;
use crate::{channel, store};

#[derive(Deserialize)]
struct Position {
    offset: u64,
    event: u64,
}

#[derive(Deserialize)]
struct EventPosition {
    frame: Position,
    at: u32,
}

#[derive(Deserialize)]
struct Target {
    url: String,
    endpoint: Option<String>,
    format: String,
}

#[derive(Deserialize)]
struct Extents {
    encoded: Vec<u8>,
    base: (u64, u32),
    last: Option<(u64, u32, u32)>,
}

#[derive(Deserialize)]
struct Fingerprint {
    len: u64,
    crc: u32,
}

#[derive(Deserialize)]
struct Intent {
    target: usize,
    stem: String,
    suffix: String,
    rejected: Option<String>,
    /// This flag is not needed, because markers are the only intents without extents.
    _is_marker: bool,
    extents: Extents,
    events: u64,
    body_bytes: u64,
    first_arrival_ms: i64,
    attempts: Vec<Fingerprint>,
}

#[derive(Deserialize)]
enum Entry {
    Advance { resume: EventPosition, seen: Position },
    Target(Target),
    Current(Vec<usize>),
    Seal { number: u64, intent: Intent },
    Attempt { number: u64, fingerprint: Fingerprint },
    Redirect { number: u64, new_number: u64, target: usize },
    Done { number: u64 },
    Unmarked { folder: String, ends_ms: Option<i64> },
}

#[derive(Deserialize)]
struct Snapshot {
    writer_id: u64,
    resume: EventPosition,
    seen: Position,
    last_number: u64,
    targets: Vec<Target>,
    current: Vec<usize>,
    intents: BTreeMap<u64, Intent>,
    done: Vec<Extents>,
    unmarked: BTreeMap<String, i64>,
}

pub fn restore(state: &mut LedgerState, snapshot: &[u8], records: &[Vec<u8>]) -> io::Result<()> {
    Replay::new(state, decode_snapshot(snapshot)?)?.run(records, take_entry)
}

fn decode_snapshot(bytes: &[u8]) -> io::Result<format2::Snapshot> {
    let old: Snapshot = postcard::from_bytes(bytes).map_err(io::Error::other)?;
    Ok(format2::Snapshot {
        writer_id: old.writer_id,
        resume: event_position(old.resume),
        seen: position(old.seen),
        last_number: old.last_number,
        targets: old.targets.into_iter().map(target).collect(),
        current: old.current,
        intents: old.intents.into_iter().map(|(number, old)| (number, intent(old))).collect(),
        done: old.done.into_iter().map(extents).collect(),
        unmarked: old.unmarked,
        ..format2::Snapshot::default()
    })
}

pub fn take_entry(record: &mut &[u8]) -> io::Result<format2::Entry> {
    let (old, unread) = postcard::take_from_bytes(record).map_err(io::Error::other)?;
    *record = unread;
    Ok(match old {
        Entry::Advance { resume, seen } => {
            format2::Entry::Advance { resume: event_position(resume), seen: position(seen) }
        }
        Entry::Target(old) => format2::Entry::Target(target(old)),
        Entry::Current(targets) => format2::Entry::Current { targets },
        Entry::Seal { number, intent: old } => {
            format2::Entry::Seal { number, intent: Box::new(intent(old)) }
        }
        Entry::Attempt { number, fingerprint: old } => {
            format2::Entry::Attempt { number, fingerprint: fingerprint(old) }
        }
        Entry::Redirect { number, new_number, target } => {
            format2::Entry::Redirect { number, new_number, target }
        }
        Entry::Done { number } => format2::Entry::Done { number },
        Entry::Unmarked { folder, ends_ms } => format2::Entry::Unmarked { folder, ends_ms },
    })
}

fn position(Position { offset, event }: Position) -> channel::Position {
    channel::Position { offset, event }
}

fn event_position(EventPosition { frame, at }: EventPosition) -> ledger::EventPosition {
    ledger::EventPosition { frame: position(frame), at }
}

fn target(Target { url, endpoint, format }: Target) -> format2::Target {
    format2::Target { destination: store::Destination { url, endpoint }, format }
}

fn extents(Extents { encoded, base, last }: Extents) -> object::Extents {
    object::Extents { encoded, base, last }
}

fn fingerprint(Fingerprint { len, crc }: Fingerprint) -> store::Fingerprint {
    store::Fingerprint { len, crc }
}

fn intent(old: Intent) -> object::Intent {
    let Intent { stem, suffix, rejected, .. } = old;
    object::Intent {
        output: old.target,
        bucket: object::Bucket { stem, suffix, rejected },
        extents: extents(old.extents),
        events: old.events,
        body_bytes: old.body_bytes,
        first_arrival_ms: old.first_arrival_ms,
        attempts: old.attempts.into_iter().map(fingerprint).collect(),
        ..object::Intent::default()
    }
}
