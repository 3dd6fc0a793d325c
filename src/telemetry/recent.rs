//! The last few things that happened to a part, for the status.

use std::collections::VecDeque;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Of objects, of errors and of failed files, for each part.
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
    /// The last time.
    pub at_ms: i64,
    pub message: String,
    pub times: u64,
}

/// Newest first.
#[derive(Clone, Default)]
pub struct Recent {
    pub objects: VecDeque<PublishedObject>,
    pub errors: VecDeque<RecentError>,
    pub failed_files: Vec<String>,
}

impl Recent {
    pub(super) fn add_object(&mut self, url: String, events: u64, bytes: u64) {
        let at_ms = Timestamp::now().as_millisecond();
        self.objects.truncate(RECENT_MAX - 1);
        self.objects.push_front(PublishedObject { at_ms, url, events, bytes });
    }

    /// A repeat is counted, so that one retry loop does not push out all else.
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

    pub(super) fn append_older(&mut self, older: Self) {
        self.objects.extend(older.objects);
        self.objects.truncate(RECENT_MAX);
        self.errors.extend(older.errors);
        self.errors.truncate(RECENT_MAX);
    }
}
