//! How far each source has read. The channel stores cursors without understanding them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Names one input of a source, such as a file or a partition.
pub type Key = Vec<u8>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    /// Only ever rises for one key; an input that starts over gets a new key.
    pub position: u64,
    pub state: Vec<u8>,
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
