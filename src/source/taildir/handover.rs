//! Lets a new source go on where another `taildir` of its channels stands, so that splitting a
//! source in two sends nothing again.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::record::Record;
use super::setup::Setup;
use super::tail::Tail;
use crate::channel::{Channel, Cursor};
use crate::source::outlet::Resume;

/// The name of a tail's source, and the tail's key.
type TailName = (String, u64);

/// Returns the other sources' tails, with their keys, that this source selects and that each of its
/// channels has a cursor for. Any other file is new to some channel, and is read from its start.
pub fn tails_of_other_sources(setup: &Setup) -> Vec<(u64, Tail)> {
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
