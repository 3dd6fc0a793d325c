//! How far each source has read. The channel stores cursors without understanding them.

use std::collections::BTreeMap;
use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::tagged;

/// The name of one input of a source, such as a file or a partition.
pub type Key = Vec<u8>;

/// How far a source has read one of its inputs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    /// How far the input has been read. The position only ever rises, so an input that starts over
    /// gets a new key.
    pub position: u64,
    state: EncodedState,
    /// The number of the input's events that were meant for each channel, by the channel's id. It
    /// is counted only for an input that gets a receipt.
    #[serde(rename = "given", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub events_by_channel: BTreeMap<u64, u64>,
    /// The number of events that interceptors have made on the way to each channel, beyond one for
    /// each of the input's. It too is counted only for an input that gets a receipt.
    #[serde(rename = "added", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub added_by_channel: BTreeMap<u64, u64>,
}

/// What a source keeps beside a position, still encoded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
enum EncodedState {
    #[default]
    None,
    /// State that format 1 stored. Only the source can decode it, so it is carried as it is until
    /// the source next moves the cursor.
    Format1(#[serde(with = "serde_bytes")] Vec<u8>),
    Tagged {
        kind: String,
        #[serde(with = "serde_bytes")]
        fields: Vec<u8>,
    },
}

/// What one type of source keeps with each position. It is stored in the [`tagged`] encoding.
pub trait CursorState: Serialize + DeserializeOwned {
    /// The name that is stored with the state. It keeps a source from decoding the state of a
    /// source of another type that once had the same name.
    const KIND: &'static str;

    /// Decodes the state as format 1 stored it.
    fn from_format_1(bytes: &[u8]) -> Option<Self>;
}

impl Cursor {
    /// Makes a cursor that is only a position, without any state.
    pub fn at(position: u64) -> Self {
        Self { position, ..Self::default() }
    }

    pub fn new<T: CursorState>(position: u64, state: &T) -> io::Result<Self> {
        let state =
            EncodedState::Tagged { kind: T::KIND.to_owned(), fields: tagged::encode(state)? };
        Ok(Self { state, ..Self::at(position) })
    }

    pub fn from_format_1(position: u64, state: Vec<u8>) -> Self {
        Self { state: EncodedState::Format1(state), ..Self::at(position) }
    }

    /// Decodes the source's state. Returns `None` if the cursor has no state of this type.
    pub fn state<T: CursorState>(&self) -> Option<T> {
        match &self.state {
            EncodedState::Format1(bytes) => T::from_format_1(bytes),
            EncodedState::Tagged { kind, fields } if kind == T::KIND => tagged::decode(fields).ok(),
            EncodedState::Tagged { .. } | EncodedState::None => None,
        }
    }
}

/// A new cursor for a key, or `None` to forget the key.
pub type Change = (Key, Option<Cursor>);

/// All cursors of a channel, by source name and then by key.
pub type Cursors = BTreeMap<String, BTreeMap<Key, Cursor>>;

/// What one frame does to the channel's cursors.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Update {
    Changes { source: String, changes: Vec<Change> },
    Snapshot(Cursors),
}

impl Update {
    /// Returns whether the update only forgets cursors or is a snapshot. Such updates are rare, so
    /// a full channel still takes them.
    pub fn is_housekeeping(&self) -> bool {
        match self {
            Self::Snapshot(_) => true,
            Self::Changes { changes, .. } => changes.iter().all(|(_, cursor)| cursor.is_none()),
        }
    }

    pub fn apply(self, cursors: &mut Cursors) {
        match self {
            Self::Snapshot(snapshot) => *cursors = snapshot,
            Self::Changes { source, changes } => {
                let mut of_source = cursors.remove(&source).unwrap_or_default();
                for (key, cursor) in changes {
                    match cursor {
                        Some(cursor) => of_source.insert(key, cursor),
                        None => of_source.remove(&key),
                    };
                }
                if !of_source.is_empty() {
                    cursors.insert(source, of_source);
                }
            }
        }
    }
}
