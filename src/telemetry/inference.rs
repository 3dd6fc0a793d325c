//! What a sink says about its inferred columns: which are new, and which keys go to `_rest`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::metric::Metric;
use super::stats::{OTHER_KEYS, Stats};

/// The most keys that are counted by name for each reason. The rest count under `OTHER_KEYS`, and
/// so does a key that is longer than `KEY_BYTES_MAX`.
const KEYS_MAX: usize = 50;
const KEY_BYTES_MAX: usize = 200;

#[derive(Default)]
pub(super) struct Inference {
    /// The list is no longer than the table's schema.
    new_columns: Vec<NewColumn>,
    rest_keys: RestKeys,
}

/// An inferred column, or a scalar within one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewColumn {
    /// The path, such as `items[].price`.
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
}

/// Why a value is in `_rest`. The status shows the variants' names, so they must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RestReason {
    WrongType,
    MoreExact,
    RepeatedKey,
    NameClash,
    BadName,
    DataKeys,
    MaxColumns,
    NoType,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RestKey {
    pub key: String,
    pub reason: RestReason,
    pub values: u64,
}

/// The number of values in `_rest`, for each reason and key.
#[derive(Debug, Default)]
pub struct RestKeys(BTreeMap<RestReason, BTreeMap<String, u64>>);

impl RestKeys {
    /// Counts values, and returns whether their key is listed for the first time.
    pub fn add(&mut self, key: &str, reason: RestReason, values: u64) -> bool {
        let counts = self.0.entry(reason).or_default();
        let has_room = counts.len() < KEYS_MAX && key.len() <= KEY_BYTES_MAX;
        let key = if has_room || counts.contains_key(key) { key } else { OTHER_KEYS };
        if let Some(count) = counts.get_mut(key) {
            *count += values;
            return false;
        }
        counts.insert(key.to_owned(), values);
        true
    }

    pub fn merge(&mut self, other: &Self) {
        for RestKey { key, reason, values } in other.list() {
            self.add(&key, reason, values);
        }
    }

    /// Lists the keys, the commonest first.
    pub fn list(&self) -> Vec<RestKey> {
        let mut keys = Vec::new();
        for (&reason, counts) in &self.0 {
            let listed =
                |(key, &values): (&String, &u64)| RestKey { key: key.clone(), reason, values };
            keys.extend(counts.iter().map(listed));
        }
        keys.sort_by_key(|key| Reverse(key.values));
        keys
    }
}

impl Stats {
    /// Keeps for the status, and logs, the columns that the sink's table has just gained.
    pub fn note_new_columns(&self, columns: Vec<NewColumn>) {
        if !columns.is_empty() {
            let names: Vec<_> = columns.iter().map(NewColumn::to_string).collect();
            self.span().in_scope(|| tracing::info!("{self}: new columns: {}", names.join(", ")));
            self.inference.lock().new_columns.extend(columns);
        }
    }

    pub fn new_columns(&self) -> Vec<NewColumn> {
        self.inference.lock().new_columns.clone()
    }

    /// Counts the values that an object has in `_rest`, and logs each new key once.
    pub fn note_rest_keys(&self, keys: &RestKeys) {
        for RestKey { key, reason, values } in keys.list() {
            if reason == RestReason::WrongType {
                self.add(Metric::SinkValuesMisfit, values);
            }
            if self.inference.lock().rest_keys.add(&key, reason, values) {
                let _entered = self.span().enter();
                tracing::info!("{self}: values of {key:?} go to `_rest`, since {reason}");
            }
        }
    }

    pub fn rest_keys(&self) -> Vec<RestKey> {
        self.inference.lock().rest_keys.list()
    }
}

impl fmt::Display for NewColumn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.name, self.kind)
    }
}

/// Shows the reason as a clause that follows "since".
impl fmt::Display for RestReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::WrongType => "they do not fit their column's type",
            Self::MoreExact => "their column has them without their nanoseconds or last digits",
            Self::RepeatedKey => "the key is repeated, and its column has only the last value",
            Self::NameClash => "another column has that name, perhaps in another letter case",
            Self::BadName => "the key is blank, too long or has a control character",
            Self::DataKeys => "the keys there look like data, such as ids",
            Self::MaxColumns => "the table has reached `max_columns`",
            Self::NoType => "they are empty, nested too deeply, or too long for any type of number",
        })
    }
}
