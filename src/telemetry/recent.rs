//! The last few things that happened to a part, for the status.

use std::collections::VecDeque;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// How many objects, errors, rejections and failed files the status keeps for each part.
pub const RECENT_MAX: usize = 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct PublishedObject {
    pub at_ms: i64,
    pub url: String,
    pub events: u64,
    pub bytes: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RecentError {
    /// When the error last happened.
    pub at_ms: i64,
    pub message: String,
    pub times: u64,
}

/// An example of why events were rejected.
#[derive(Clone, Serialize, Deserialize)]
pub struct RecentRejection {
    pub at_ms: i64,
    pub reason: String,
    pub detail: String,
    /// The file and line that the event came from, or else the name of its source.
    pub origin: String,
}

/// What has lately happened to one part. Each list has the newest first.
#[derive(Clone, Default)]
pub struct Recent {
    pub objects: VecDeque<PublishedObject>,
    pub errors: VecDeque<RecentError>,
    pub rejections: VecDeque<RecentRejection>,
    /// The failed files that are in the source's folder, or `None` if it does not look for any.
    pub failed_files: Option<Vec<String>>,
}

impl RecentRejection {
    /// Returns the origin and the detail, as far as they are known.
    pub fn describe(&self) -> String {
        let known = [&*self.origin, &*self.detail].into_iter().filter(|text| !text.is_empty());
        known.collect::<Vec<_>>().join(": ")
    }
}

impl Recent {
    pub(super) fn add_object(&mut self, url: String, events: u64, bytes: u64) {
        let at_ms = Timestamp::now().as_millisecond();
        self.objects.truncate(RECENT_MAX - 1);
        self.objects.push_front(PublishedObject { at_ms, url, events, bytes });
    }

    /// Adds an error. A repeated error is counted instead of added, so that one retry loop does not
    /// push out all other errors.
    pub(super) fn add_error(&mut self, message: String) {
        let earlier = self.errors.iter().position(|error| error.message == message);
        let before = earlier.and_then(|index| self.errors.remove(index));
        let times = before.map_or(0, |error| error.times) + 1;
        self.errors.truncate(RECENT_MAX - 1);
        self.errors.push_front(RecentError {
            at_ms: Timestamp::now().as_millisecond(),
            message,
            times,
        });
    }

    /// Adds a rejection. Only the latest of each reason stays, so that a common reason does not
    /// push out the others.
    pub(super) fn add_rejection(&mut self, reason: String, detail: String, origin: String) {
        self.rejections.retain(|earlier| earlier.reason != reason);
        self.rejections.truncate(RECENT_MAX - 1);
        let at_ms = Timestamp::now().as_millisecond();
        self.rejections.push_front(RecentRejection { at_ms, reason, detail, origin });
    }

    pub(super) fn append_older(&mut self, older: Self) {
        self.objects.extend(older.objects);
        self.objects.truncate(RECENT_MAX);
        self.rejections.extend(older.rejections);
        self.rejections.truncate(RECENT_MAX);
        self.errors.extend(older.errors);
        self.errors.truncate(RECENT_MAX);
    }
}
