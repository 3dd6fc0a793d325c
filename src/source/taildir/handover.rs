//! Lets a source go on where another `taildir` of its channels stands, so that splitting a source
//! in two, or moving a file from one source to another, sends nothing again.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::options::Taildir;
use super::record::Record;
use super::setup::Setup;
use super::tail::{Tail, Tails};
use crate::base::checksum;
use crate::channel::{Channel, Cursor, CursorState};
use crate::source::outlet::Resume;

/// The name of a tail's source, and the tail's key.
type TailName = (String, u64);

/// A checksum of the keys that select a source's files. A source takes over tails only when this
/// changes, since two sources may follow one file on purpose, and each must then read all of it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    checksum: u32,
}

impl Selection {
    pub fn of(options: &Taildir) -> Self {
        let mut parts: Vec<_> =
            options.patterns.iter().map(|(pattern, _)| pattern.identity()).collect();
        parts.extend(options.exclude.iter().map(|glob| format!("not {}", glob.as_str())));
        Self { checksum: checksum::of(parts.join("\n").as_bytes()) }
    }
}

impl CursorState for Selection {
    const KIND: &'static str = "taildir_selection";

    fn from_format_1(_: &[u8]) -> Option<Self> {
        None
    }
}

/// Returns the other sources' tails, with their keys, that this source selects and that each of its
/// channels has a cursor for. Any other file is new to some channel, and is read from its start.
/// The logs that this source was already reading, by its `own` tails, are left out.
pub fn tails_of_other_sources(own: &Tails, setup: &Setup) -> Vec<(u64, Tail)> {
    let channels = &setup.outlet.channels;
    let mut cursors: BTreeMap<TailName, Vec<Cursor>> = BTreeMap::new();
    for channel in channels {
        for (tail, cursor) in selected_cursors(channel, setup) {
            cursors.entry(tail).or_default().push(cursor);
        }
    }
    cursors.retain(|_, of_each| of_each.len() == channels.len());
    let take_over = |((_, key), of_each): (TailName, Vec<Cursor>)| {
        let least = of_each.into_iter().min_by_key(|cursor| cursor.position)?;
        let resume = Resume { least: Some(least.clone()), furthest: least, is_agreed: false };
        Some((key, Tail::resume(resume, setup)?))
    };
    let mut tails: Vec<_> = cursors.into_iter().filter_map(take_over).collect();
    let read = own.values().map(|tail| &tail.record).filter(|record| !record.is_dormant);
    let origins: HashSet<_> = read.clone().map(|record| &record.origin).collect();
    let files: HashSet<_> = read.map(|record| record.file).collect();
    tails.retain(|(_, tail)| {
        !origins.contains(&tail.record.origin) && !files.contains(&tail.record.file)
    });
    // A source that has given a log up still has a cursor for it, so the furthest goes first.
    tails.sort_by_key(|(_, tail)| Reverse(tail.position));
    tails
}

fn selected_cursors(channel: &Channel, setup: &Setup) -> Vec<(TailName, Cursor)> {
    let mut selected = Vec::new();
    let all = channel.with_cursors(Clone::clone);
    for (source, stored) in all.into_iter().filter(|(name, _)| *name != setup.outlet.stats.name) {
        for (key, cursor) in stored {
            if let Ok(key) = key.try_into()
                && let Some(record) = cursor.state::<Record>()
                && setup.options.pattern_of(&record.origin).is_some()
            {
                selected.push(((source.clone(), u64::from_be_bytes(key)), cursor));
            }
        }
    }
    selected
}
