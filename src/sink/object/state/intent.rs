//! The record of a sealed object, from its sealing until it is published.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::extents::Extents;
use crate::audit::Shares;
use crate::event::InputId;
use crate::store::Fingerprint;

/// The most that an intent with one attempt takes, in memory or on disk, apart from its texts and
/// extents.
const INTENT_BYTES: usize = 208;
/// The most that an entry of `rejected_by_bucket` takes, with the name of that field.
const REJECTED_BUCKET_BYTES: usize = 40;

/// An object's name, apart from the number in it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Bucket {
    /// The folders, and the file name up to its number.
    pub stem: String,
    pub suffix: String,
    /// The reason for which the object's events were rejected, if they were.
    pub rejected: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intent {
    /// An index into the state's outputs, which gives the destination and the schema's version.
    #[serde(rename = "target")]
    pub output: usize,
    pub bucket: Bucket,
    pub extents: Extents,
    pub events: u64,
    pub body_bytes: u64,
    pub first_arrival_ms: i64,
    /// The fingerprint of each version of the bytes that may have reached the store under this name.
    pub attempts: Vec<Fingerprint>,
    /// The number of the object's events that come from each input that gets a receipt.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub inputs: BTreeMap<InputId, u64>,
    /// Whose events they are, if the sink keeps books.
    #[serde(default, skip_serializing_if = "Shares::is_empty")]
    pub shares: Shares,
    /// The end of the object's time bucket, if the sink keeps books.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bucket_ends_ms: Option<i64>,
    /// For rejected events, how many would be in each time bucket, by the bucket's end.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub rejected_by_bucket: BTreeMap<i64, u64>,
}

impl Bucket {
    /// Returns each folder below the sink's `url` that the bucket's objects lie in, outermost first.
    /// Rejected events lie in none of them.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        let stem = if self.rejected.is_none() { &*self.stem } else { "" };
        stem.match_indices('/').map(|(slash, _)| &stem[..slash])
    }

    pub fn name(&self, number: u64) -> String {
        format!("{}{number}{}", self.stem, self.suffix)
    }
}

impl Intent {
    /// Returns roughly the bytes that the intent takes, in memory or on disk.
    pub fn size_bytes(&self) -> usize {
        INTENT_BYTES
            + self.bucket.rejected.as_ref().map_or(0, String::len)
            + self.bucket.stem.len()
            + self.bucket.suffix.len()
            + self.extents.size_bytes()
            + self.inputs.len() * size_of::<(InputId, u64)>()
            + self.shares.size_bytes()
            + self.rejected_by_bucket.len() * REJECTED_BUCKET_BYTES
    }
}
