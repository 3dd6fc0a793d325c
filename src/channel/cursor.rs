//! How far each source has read. The channel stores cursors without understanding them.

use std::collections::BTreeMap;
use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::tagged;

/// Names one input of a source, such as a file or a partition.
pub type Key = Vec<u8>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    /// Only ever rises for one key; an input that starts over gets a new key.
    pub position: u64,
    state: State,
    /// For an input that gets a receipt: how many of its events were meant for each channel, by id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub given: BTreeMap<u64, u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
enum State {
    #[default]
    None,
    /// Only the source knows these bytes, so they stay until it next moves the cursor.
    Format1(#[serde(with = "serde_bytes")] Vec<u8>),
    Tagged {
        kind: String,
        #[serde(with = "serde_bytes")]
        fields: Vec<u8>,
    },
}

/// What one type of source keeps with each position. It is stored in the [`tagged`] encoding.
pub trait CursorState: Serialize + DeserializeOwned {
    /// Keeps a source from reading the state of another type that once had its name.
    const KIND: &'static str;

    fn from_format_1(bytes: &[u8]) -> Option<Self>;
}

impl Cursor {
    /// A position that needs no state.
    pub fn at(position: u64) -> Self {
        Self { position, ..Self::default() }
    }

    pub fn new<T: CursorState>(position: u64, state: &T) -> io::Result<Self> {
        let state = State::Tagged { kind: T::KIND.to_owned(), fields: tagged::encode(state)? };
        Ok(Self { state, ..Self::at(position) })
    }

    pub fn from_format_1(position: u64, state: Vec<u8>) -> Self {
        Self { state: State::Format1(state), ..Self::at(position) }
    }

    /// `None` if the cursor has no state of this type.
    pub fn state<T: CursorState>(&self) -> Option<T> {
        match &self.state {
            State::Format1(bytes) => T::from_format_1(bytes),
            State::Tagged { kind, fields } if kind == T::KIND => tagged::decode(fields).ok(),
            State::Tagged { .. } | State::None => None,
        }
    }
}

/// Sets a cursor, or forgets it.
pub type Change = (Key, Option<Cursor>);

/// By source name.
pub type Cursors = BTreeMap<String, BTreeMap<Key, Cursor>>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Update {
    Changes { source: String, changes: Vec<Change> },
    Snapshot(Cursors),
}

impl Update {
    /// Whether it sets no cursor of a running source. Such updates are few.
    pub fn only_tidies(&self) -> bool {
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
