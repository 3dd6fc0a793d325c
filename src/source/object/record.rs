//! What a cursor stores about an object, and the keys under which it is stored.

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::packing::Packing;
use crate::channel::{CursorState, Key};
use crate::source::outlet::{Outlet, Resume};
use crate::source::text::{Encoding, TextState};
use crate::store::Listed;

/// The first byte of the key of each object's cursor.
const OBJECT_TAG: u8 = b'o';
const URL_HASH_BYTES: usize = 16;

/// The start of the keys of an object's cursors, which is a hash of its URL.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ObjectId([u8; 1 + URL_HASH_BYTES]);

/// An object's rank among all objects, from the oldest to the newest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Rank {
    pub modified_ms: i64,
    /// A hash of the object's URL, which orders the objects of one instant.
    pub url_hash: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// The object's URL, for the report in case the object goes before it is read to its end. It is
    /// `None` once the object is finished or that report is made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    pub modified_ms: i64,
    pub size: u64,
    /// A hash of the store's version of the object.
    pub version: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub packing: Option<Packing>,
    /// The encoding with which the object was begun, even if the config has changed since.
    pub encoding: Encoding,
    pub lines: u64,
    /// The checksum of everything read so far, after decompression.
    pub crc: u32,
    pub text: TextState,
    pub is_finished: bool,
    /// Whether the object has a rest that cannot be read, as a cut archive has.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_broken: bool,
}

/// What the channels have stored about one version of an object.
pub struct StoredCursor {
    pub key: Key,
    pub resume: Resume,
    /// The state of the furthest cursor.
    pub record: Record,
    pub rank: Rank,
}

impl CursorState for Record {
    const KIND: &'static str = "object_store";

    fn from_format_1(_: &[u8]) -> Option<Self> {
        None
    }
}

fn hash<const BYTES: usize>(text: &str) -> [u8; BYTES] {
    let digest = digest(&SHA256, text.as_bytes());
    *digest.as_ref().first_chunk().expect("no more than SHA-256's 32 bytes are asked for")
}

pub fn version_hash(object: &Listed) -> u64 {
    u64::from_be_bytes(hash(&object.version))
}

impl ObjectId {
    pub fn of(url: &str) -> Self {
        let mut id = [OBJECT_TAG; 1 + URL_HASH_BYTES];
        id[1..].copy_from_slice(&hash::<URL_HASH_BYTES>(url));
        Self(id)
    }

    /// Makes the key of a new cursor. It ends in a random number, because a position only ever
    /// rises, and other content under the same URL starts over.
    pub fn new_key(self) -> Key {
        [&self.0[..], &fastrand::u64(..).to_be_bytes()].concat()
    }

    pub fn rank(self, modified_ms: i64) -> Rank {
        let url_hash = self.0.last_chunk().expect("an id has more than 8 bytes");
        Rank { modified_ms, url_hash: u64::from_be_bytes(*url_hash) }
    }

    /// Returns the object's cursors, without those that lie behind the `horizon`. A crash can leave
    /// such a cursor in only some of the channels, though all of them have its events.
    pub fn cursors(self, outlet: &Outlet, horizon: Option<Rank>) -> Vec<StoredCursor> {
        let stored = StoredCursor::with_prefix(outlet, &self.0);
        stored.filter(|stored| Some(stored.rank) > horizon).collect()
    }
}

impl Record {
    /// Returns true if the record is of the very version that the listing shows.
    pub fn is_of(&self, object: &Listed) -> bool {
        self.modified_ms == object.modified_ms
            && self.size == object.size
            && self.version == version_hash(object)
    }
}

impl StoredCursor {
    /// Returns the cursors of all objects.
    pub fn all(outlet: &Outlet) -> impl Iterator<Item = Self> {
        Self::with_prefix(outlet, &[OBJECT_TAG])
    }

    fn with_prefix<'o>(outlet: &'o Outlet, prefix: &[u8]) -> impl Iterator<Item = Self> + use<'o> {
        outlet.keys(prefix).into_iter().filter_map(|key| {
            let resume = outlet.resume(&key)?;
            let record = resume.furthest.state::<Record>()?;
            let rank = ObjectId(*key.first_chunk()?).rank(record.modified_ms);
            Some(Self { key, resume, record, rank })
        })
    }

    /// Returns true if some channel lacks a part of the object, and that has not been reported.
    pub fn is_unfinished(&self) -> bool {
        let least = self.resume.least.as_ref().map(|cursor| cursor.position);
        self.record.url.is_some() || least != Some(self.resume.furthest.position)
    }
}
