//! Handles an optional channel that is too full even for its source's cursors.
//!
//! If those cursors stayed behind, a restart would make the source go back for the events that the
//! channel has gone without. So one note in the channel says that it has *lapsed*. It then counts
//! as standing where the source's other channels stand, and gets their cursors when it has room
//! again.
//!
//! A crash can leave a channel behind on an input without anything having been counted as dropped.
//! Such an input is noted as *behind* at the lapse, and is read again as usual.
//!
//! The notes are cursors of the source, under keys that no input has.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use super::wiring::is_wiring_note;
use crate::channel::{Change, Channel, Cursor, Draft, Key, Update, totals};
use crate::event::Batch;

/// The key of the note that the channel has lapsed. The note that an input is behind has this key
/// followed by the input's.
pub const LAPSED: &[u8] = b"\xff\xfflapsed:";

/// One source's cursors in all its channels.
#[derive(Clone, Copy)]
pub struct SourceCursors<'a> {
    pub source: &'a str,
    pub channels: &'a [Arc<Channel>],
}

/// Returns true for the key of a note of the outlet's, and false for the key of an input.
pub fn is_note(key: &[u8]) -> bool {
    key.starts_with(LAPSED) || key.starts_with(totals::KEY_PREFIX) || is_wiring_note(key)
}

fn behind_note(key: &[u8]) -> Key {
    [LAPSED, key].concat()
}

fn position(cursor: &Option<Cursor>) -> Option<u64> {
    cursor.as_ref().map(|cursor| cursor.position)
}

impl SourceCursors<'_> {
    /// Returns the keys that begin with `prefix` and have a cursor in some channel, without the
    /// notes.
    pub fn keys(self, prefix: &[u8]) -> BTreeSet<Key> {
        let stored = self.channels.iter().flat_map(|channel| self.keys_in(channel, prefix));
        stored.filter(|key| !is_note(key)).collect()
    }

    /// Returns the cursor that the channel has stored.
    pub fn stored(self, channel: &Channel, key: &[u8]) -> Option<Cursor> {
        channel.with_cursors(|cursors| cursors.get(self.source)?.get(key).cloned())
    }

    /// Returns where the channel counts as standing, which during a lapse is not what it has
    /// stored.
    pub fn standing(self, channel: &Channel, key: &[u8]) -> Option<Cursor> {
        let own = self.stored(channel, key);
        if !self.has_lapsed(channel) || self.is_noted_behind(channel, key) {
            return own;
        }
        let others = self.least_of_others(channel, key);
        if position(&own) <= position(&others) { others } else { own }
    }

    /// Returns where each channel counts as standing on an input, the least first.
    pub fn of_each_channel(self, key: &[u8]) -> Vec<Option<Cursor>> {
        let mut cursors: Vec<_> =
            self.channels.iter().map(|channel| self.standing(channel, key)).collect();
        cursors.sort_by_key(position);
        cursors
    }

    pub fn has_lapsed(self, channel: &Channel) -> bool {
        self.stored(channel, LAPSED).is_some()
    }

    /// Returns what a full channel must still be told in place of `changes`: that it has lapsed,
    /// and which cursors to forget. That is at most one change for each cursor, however long the
    /// channel stays full. Call this once the other channels have `changes`.
    pub fn in_place_of(self, channel: &Channel, changes: &[Change]) -> Vec<Change> {
        let mut told = Vec::new();
        let is_behind = |key: &Key, own: &Option<Cursor>| {
            position(own) < position(&self.least_of_others(channel, key))
        };
        if !self.has_lapsed(channel) && changes.iter().any(|(_, new)| new.is_some()) {
            let mut behind = self.keys(&[]);
            behind.retain(|key| is_behind(key, &self.stored(channel, key)));
            for (key, _) in changes.iter().filter(|(key, new)| !is_behind(key, new)) {
                behind.remove(key);
            }
            let notes = behind.iter().map(|key| behind_note(key)).chain([LAPSED.to_vec()]);
            told.extend(notes.map(|note| (note, Some(Cursor::at(0)))));
        }
        for (key, new) in changes {
            if new.is_none() && self.stored(channel, key).is_some() {
                told.push((key.clone(), None));
            }
            if self.is_noted_behind(channel, key) && (new.is_none() || !is_behind(key, new)) {
                told.push((behind_note(key), None));
            }
        }
        told
    }

    /// Ends a lapse if the channel has room for the cursors that it has missed, and returns whether
    /// it had. The end is synced at once, or a crash could bring the lapse back and hide the loss
    /// of later frames.
    pub fn end_lapse(self, channel: &Channel) -> io::Result<bool> {
        let mut changes: Vec<Change> = (self.keys(&[]).into_iter())
            .map(|key| (self.standing(channel, &key), key))
            .filter(|(standing, key)| *standing != self.stored(channel, key))
            .map(|(standing, key)| (key, standing))
            .collect();
        changes.extend(self.keys_in(channel, LAPSED).into_iter().map(|note| (note, None)));
        let has_room = channel.append(&self.draft(&Batch::default(), changes)?)?.is_some();
        if has_room {
            channel.sync()?;
        }
        Ok(has_room)
    }

    pub fn draft(self, batch: &Batch, changes: Vec<Change>) -> io::Result<Draft> {
        Draft::new(batch, Update::Changes { source: self.source.to_owned(), changes })
    }

    /// Writes and syncs `changes`, even if the channel is full. Returns false if the disk is full.
    pub fn write_durably(self, channel: &Channel, changes: Vec<Change>) -> io::Result<bool> {
        let end = channel.append_even_if_full(&self.draft(&Batch::default(), changes)?)?;
        channel.sync()?;
        Ok(end.is_some())
    }

    pub fn sync(self) -> io::Result<()> {
        self.channels.iter().try_for_each(|channel| channel.sync())
    }

    fn is_noted_behind(self, channel: &Channel, key: &[u8]) -> bool {
        self.stored(channel, &behind_note(key)).is_some()
    }

    /// Returns the least cursor among the other channels that have not lapsed.
    fn least_of_others(self, channel: &Channel, key: &[u8]) -> Option<Cursor> {
        let others = self.channels.iter().filter(|other| !std::ptr::eq(&***other, channel));
        let current = others.filter(|other| !self.has_lapsed(other));
        current.map(|other| self.stored(other, key)).min_by_key(position).flatten()
    }

    fn keys_in(self, channel: &Channel, prefix: &[u8]) -> Vec<Key> {
        channel.with_cursors(|cursors| {
            let own = cursors.get(self.source).into_iter();
            let later = own.flat_map(|own| own.range(prefix.to_vec()..)).map(|(key, _)| key);
            later.take_while(|key| key.starts_with(prefix)).cloned().collect()
        })
    }
}
