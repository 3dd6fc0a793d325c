//! Keeps a source exact when its channels or its selector are edited.
//!
//! Before a source writes a cursor, each of its channels gets a durable *note* of the source's
//! wiring, which is its channels and its selector. The note answers two questions:
//! - A channel without cursors may be new to the source, or a crash may have taken its first frames.
//!   A new channel starts where the source stands, and any other gets what it lacks.
//! - A crash can leave a *gap*: events that some channels have had their share of, and others not.
//!   A gap is filled by the wiring that began it. Another selector could send an event to a second
//!   channel, or to a channel that has passed it.
//!
//! The note is a cursor of the source, under a key that no input has.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

use super::lapse::{LAPSED, SourceCursors, is_note};
use super::selector::Selector;
use crate::channel::{Change, Channel, Cursor, CursorState, Key};
use crate::event::Batch;

/// The key of the note. The note's position rises with each change, so the latest note is known.
const NOTE: &[u8] = b"\xff\xffwiring";

/// What one channel has stored for one source: its cursors and its notes.
pub type StoredCursors = BTreeMap<Key, Cursor>;

/// Where a source sends its events. This type is stored tagged, as are the two below.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Wiring {
    channel_ids: Vec<u64>,
    selector: Option<Selector>,
}

/// The gaps that an earlier wiring has left.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Gaps {
    wiring: Wiring,
    /// The position at which the gap ends, for each input that has one.
    ends: BTreeMap<Key, u64>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Note {
    wiring: Wiring,
    /// The gaps that are still open, oldest first.
    gaps: Vec<Gaps>,
}

impl CursorState for Note {
    const KIND: &'static str = "wiring";

    fn from_format_1(_: &[u8]) -> Option<Self> {
        None
    }
}

pub(super) fn is_wiring_note(key: &[u8]) -> bool {
    key == NOTE
}

/// Returns the number of inputs that have a cursor.
pub fn count_inputs(stored: &StoredCursors) -> usize {
    inputs(stored).count()
}

/// Returns true if a crash has left these channels at different positions in some input. A channel
/// that has lapsed counts as standing where the others do.
pub fn have_gap(channels: &[&StoredCursors]) -> bool {
    let positions = |stored| inputs(stored).map(|(key, cursor)| (key, cursor.position));
    let mut current = channels.iter().copied().filter(|stored| !stored.contains_key(LAPSED));
    let Some(first) = current.next() else { return false };
    current.any(|other| !positions(first).eq(positions(other)))
}

fn inputs(stored: &StoredCursors) -> impl Iterator<Item = (&Key, &Cursor)> {
    stored.iter().filter(|(key, _)| !is_note(key))
}

/// Returns the latest of the notes, with its position.
fn latest<'c>(notes: impl Iterator<Item = &'c Cursor>) -> Option<(u64, Note)> {
    let cursor = notes.max_by_key(|cursor| cursor.position)?;
    Some((cursor.position, cursor.state()?))
}

/// Gives the source's furthest cursors to each of its channels that is new to it. The source must
/// not be running.
///
/// `stored` is what the data folder held for the source, also in channels that the source leaves.
/// `is_created` tells whether a channel did not exist then.
pub(super) fn join_new_channels(
    cursors: SourceCursors<'_>,
    selector: Option<&Selector>,
    stored: &[&StoredCursors],
    is_created: impl Fn(&Channel) -> bool,
) -> io::Result<()> {
    let note = latest(stored.iter().filter_map(|stored| stored.get(NOTE)));
    let noted_ids = note.map(|(_, note)| note.wiring.channel_ids);
    let is_new = |channel: &Channel| {
        let has_cursors = channel.with_cursors(|all| all.contains_key(cursors.source));
        match &noted_ids {
            Some(ids) => !has_cursors && !ids.contains(&channel.id()),
            // A release without notes wrote these cursors, so any older channel may have a gap.
            None => is_created(channel),
        }
    };
    let mut has_changed = noted_ids.as_ref().is_some_and(|ids| *ids != channel_ids(cursors));
    for channel in cursors.channels.iter().filter(|channel| is_new(channel)) {
        let changes = furthest_cursors(stored);
        if !changes.is_empty() {
            has_changed = true;
            if !cursors.write_durably(channel, changes)? {
                return Err(io::ErrorKind::StorageFull.into());
            }
        }
    }
    if has_changed {
        record(cursors, selector)?.ok_or(io::ErrorKind::StorageFull)?;
    }
    Ok(())
}

fn furthest_cursors(stored: &[&StoredCursors]) -> Vec<Change> {
    let mut furthest = BTreeMap::<&Key, &Cursor>::new();
    for (key, cursor) in stored.iter().flat_map(|stored| inputs(stored)) {
        let known = furthest.entry(key).or_insert(cursor);
        if cursor.position > known.position {
            *known = cursor;
        }
    }
    furthest.into_iter().map(|(key, cursor)| (key.clone(), Some(cursor.clone()))).collect()
}

fn channel_ids(cursors: SourceCursors<'_>) -> Vec<u64> {
    cursors.channels.iter().map(|channel| channel.id()).collect()
}

/// Brings the note in every channel up to date, and returns the gaps that earlier wirings have
/// left. Returns `None` if the disk is full, in which case the source must write no cursor yet.
pub(super) fn record(
    cursors: SourceCursors<'_>,
    selector: Option<&Selector>,
) -> io::Result<Option<Vec<Gaps>>> {
    let wiring = Wiring { channel_ids: channel_ids(cursors), selector: selector.cloned() };
    let notes: Vec<_> =
        cursors.channels.iter().filter_map(|channel| cursors.stored(channel, NOTE)).collect();
    let mut position = 0;
    let mut gaps = Vec::new();
    if let Some((noted_position, noted)) = latest(notes.iter()) {
        position = noted_position;
        gaps = noted.gaps;
        if noted.wiring == wiring && notes.len() == cursors.channels.len() && gaps.is_empty() {
            let is_everywhere = notes.iter().all(|note| note.position == position);
            if is_everywhere {
                return Ok(Some(gaps));
            }
        }
        if noted.wiring != wiring && (noted.wiring.selector.is_some() || selector.is_some()) {
            gaps.push(Gaps::find(cursors, noted.wiring));
        }
    }
    gaps.iter_mut().for_each(|gaps| gaps.forget_filled(cursors));
    gaps.retain(|gaps| !gaps.ends.is_empty());

    // What the earlier wiring has written must be durable first, or a power cut could open a gap
    // that the note does not list.
    cursors.sync()?;
    let note = Note { wiring, gaps };
    let cursor = Cursor::new(position + 1, &note)?;
    for channel in cursors.channels {
        if !cursors.write_durably(channel, vec![(NOTE.to_vec(), Some(cursor.clone()))])? {
            return Ok(None);
        }
    }
    Ok(Some(note.gaps))
}

impl Gaps {
    /// Lists every input with its furthest cursor. Call `forget_filled` next, which keeps only the
    /// inputs on which the channels differ.
    fn find(cursors: SourceCursors<'_>, wiring: Wiring) -> Self {
        let ends = cursors.keys(&[]).into_iter().filter_map(|key| {
            let furthest = cursors.of_each_channel(&key).pop()??;
            Some((key, furthest.position))
        });
        Self { wiring, ends: ends.collect() }
    }

    fn forget_filled(&mut self, cursors: SourceCursors<'_>) {
        self.ends.retain(|key, end| is_in_gap(cursors, key, *end));
    }

    /// Returns the wiring of the batch that ends at `position` of an input, if the batch fills one
    /// of these gaps.
    pub(super) fn wiring_at(
        &self,
        cursors: SourceCursors<'_>,
        key: &[u8],
        position: u64,
    ) -> Option<&Wiring> {
        let is_listed = self.ends.get(key).is_some_and(|end| position <= *end);
        (is_listed && is_in_gap(cursors, key, position)).then_some(&self.wiring)
    }
}

/// Returns true if some channels have reached this position of the input, and others have not.
fn is_in_gap(cursors: SourceCursors<'_>, key: &[u8], position: u64) -> bool {
    let standing = cursors.of_each_channel(key);
    let reached = standing.iter().flatten().filter(|cursor| cursor.position >= position).count();
    (1..standing.len()).contains(&reached)
}

impl Wiring {
    /// Returns the share of the batch for each of the source's present channels, and the number of
    /// events that go to no channel.
    pub(super) fn split(&self, batch: &Batch, cursors: SourceCursors<'_>) -> (Vec<Batch>, u32) {
        let count = self.channel_ids.len();
        let (shares, unrouted) = match &self.selector {
            Some(selector) => selector.split(batch, count),
            None => (vec![batch.clone(); count], 0),
        };
        let mut by_id: BTreeMap<_, _> = self.channel_ids.iter().copied().zip(shares).collect();
        let shares = cursors.channels.iter().map(|channel| by_id.remove(&channel.id()));
        (shares.map(Option::unwrap_or_default).collect(), unrouted)
    }
}
