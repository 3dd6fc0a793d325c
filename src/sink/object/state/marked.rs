//! The buckets that have their marker, so that a later event for one is known to be late.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// Past this many buckets, those that ended first are forgotten.
const REMEMBERED_MAX: usize = 10_000;

/// The end and the folder of each marked bucket. Both are needed, because a path such as `%H` gives
/// one folder to many buckets.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Marked(BTreeSet<(i64, String)>);

impl Marked {
    /// Adds a bucket, and returns the folder of the bucket that was forgotten to make room, if any.
    pub fn insert(&mut self, ends_ms: i64, folder: String) -> Option<String> {
        self.0.insert((ends_ms, folder));
        let forgotten = if self.0.len() > REMEMBERED_MAX { self.0.pop_first() } else { None };
        forgotten.map(|(_, folder)| folder)
    }

    /// Returns whether the bucket is marked. A bucket that may have been forgotten counts as
    /// marked.
    pub fn contains(&self, ends_ms: i64, folder: &str) -> bool {
        let bucket = (ends_ms, folder.to_owned());
        let may_be_forgotten =
            self.0.len() >= REMEMBERED_MAX && self.0.first().is_some_and(|first| bucket < *first);
        may_be_forgotten || self.0.contains(&bucket)
    }

    /// Returns the end and the folder of each bucket.
    pub fn into_buckets(self) -> impl Iterator<Item = (i64, String)> {
        self.0.into_iter()
    }

    /// Returns the end of the latest marked bucket with this folder.
    pub fn last_end_of(&self, folder: &str) -> Option<i64> {
        self.0.iter().rev().find(|(_, marked)| marked == folder).map(|(ends_ms, _)| *ends_ms)
    }

    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(_, folder)| folder.as_str())
    }
}
