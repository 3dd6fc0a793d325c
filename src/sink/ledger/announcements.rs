//! The folders that a metastore or a webhook has yet to be told of.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::store::Destination;

/// The most that one takes, in memory or on disk, apart from its texts.
const ANNOUNCEMENT_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Listener {
    Hive,
    Webhook,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Announcement {
    pub to: Listener,
    pub destination: Destination,
    pub folder: String,
}

/// Each with the number of the last object that called for it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<(Announcement, u64)>", into = "Vec<(Announcement, u64)>")]
pub struct Announcements {
    waiting: BTreeMap<Announcement, u64>,
    size_bytes: usize,
}

impl Announcement {
    fn size_bytes(&self) -> usize {
        let Destination { url, endpoint } = &self.destination;
        ANNOUNCEMENT_BYTES
            + url.len()
            + endpoint.as_ref().map_or(0, String::len)
            + self.folder.len()
    }
}

impl Announcements {
    pub fn add(&mut self, announcement: Announcement, number: u64) {
        let bytes = announcement.size_bytes();
        if self.waiting.insert(announcement, number).is_none() {
            self.size_bytes += bytes;
        }
    }

    /// It stays if another object has called for it while it was being made.
    pub fn remove(&mut self, announcement: &Announcement, number: u64) {
        if self.waiting.get(announcement) == Some(&number) {
            self.waiting.remove(announcement);
            self.size_bytes -= announcement.size_bytes();
        }
    }

    pub fn to(&self, listener: Listener) -> Vec<(Announcement, u64)> {
        let own = self.waiting.iter().filter(|(it, _)| it.to == listener);
        own.map(|(it, number)| (it.clone(), *number)).collect()
    }

    pub fn contains(&self, announcement: &Announcement) -> bool {
        self.waiting.contains_key(announcement)
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }
}

impl From<Vec<(Announcement, u64)>> for Announcements {
    fn from(list: Vec<(Announcement, u64)>) -> Self {
        let mut all = Self::default();
        list.into_iter().for_each(|(announcement, number)| all.add(announcement, number));
        all
    }
}

impl From<Announcements> for Vec<(Announcement, u64)> {
    fn from(all: Announcements) -> Self {
        all.waiting.into_iter().collect()
    }
}
