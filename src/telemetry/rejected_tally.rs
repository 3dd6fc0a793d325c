//! Counts rejected events by reason, host and file, in bounded memory.
//!
//! When the tally is full, further files count under their host, then further hosts under their
//! reason, and then everything else together. So the total is exact however many inputs reject.

use serde::{Deserialize, Serialize};

/// The number of entries from which a tally takes no further file, host and reason.
const ENTRIES_MAX: [usize; 3] = [100, 150, 170];
/// The most bytes that are kept of a name or a detail.
const TEXT_BYTES_MAX: usize = 1024;

/// Why events were rejected, and where they came from. An empty name is unknown, or stands for all
/// that the tally had no room for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct OriginKey<'a> {
    pub reason: &'a str,
    pub host: &'a str,
    pub source: &'a str,
    pub file: &'a str,
}

/// One entry of a tally. This is stored, and is part of the status, so its field names are a public
/// contract.
#[derive(Clone, Serialize, Deserialize)]
pub struct RejectedOrigin {
    pub reason: String,
    pub host: String,
    pub source: String,
    pub file: String,
    pub events: u64,
    #[serde(flatten)]
    pub example: RejectedExample,
}

/// What the record of an entry's first event says about that event.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RejectedExample {
    pub line: Option<u64>,
    pub detail: String,
    /// Whether an earlier agent rejected the event, in which case a replay needs that agent's config.
    pub upstream: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RejectedTally(Vec<RejectedOrigin>);

fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(TEXT_BYTES_MAX)]
}

impl OriginKey<'_> {
    /// Returns the key, and then the ever broader keys under which a full tally counts it.
    fn broadened(self) -> [Self; 4] {
        let [reason, host, source, file] =
            [self.reason, self.host, self.source, self.file].map(shortened);
        [
            Self { reason, host, source, file },
            Self { reason, host, ..Self::default() },
            Self { reason, ..Self::default() },
            Self::default(),
        ]
    }
}

impl RejectedOrigin {
    fn key(&self) -> OriginKey<'_> {
        OriginKey { reason: &self.reason, host: &self.host, source: &self.source, file: &self.file }
    }
}

impl RejectedTally {
    /// Makes a tally of events about which only the reason is known.
    pub fn of_unknown_origin(reason: &str, events: u64) -> Self {
        let mut tally = Self::default();
        tally.add(OriginKey { reason, ..OriginKey::default() }, events, RejectedExample::default);
        tally
    }

    pub fn events(&self) -> u64 {
        self.0.iter().map(|origin| origin.events).sum()
    }

    /// Returns the entries, those with the most events first.
    pub fn into_origins(mut self) -> Vec<RejectedOrigin> {
        self.0.sort_by_key(|origin| std::cmp::Reverse(origin.events));
        self.0
    }

    /// Returns whether adding this key would make an entry, and so ask for an example.
    pub fn is_new(&self, key: OriginKey<'_>) -> bool {
        self.find(key).is_err()
    }

    /// Counts events. `example` is called only if they get an entry of their own.
    pub fn add(
        &mut self,
        key: OriginKey<'_>,
        events: u64,
        example: impl FnOnce() -> RejectedExample,
    ) {
        match self.find(key) {
            Ok(index) => self.0[index].events += events,
            Err(key) => {
                let mut example = example();
                example.detail = shortened(&example.detail).to_owned();
                if key.file.is_empty() {
                    example.line = None;
                }
                let [reason, host, source, file] =
                    [key.reason, key.host, key.source, key.file].map(str::to_owned);
                self.0.push(RejectedOrigin { reason, host, source, file, events, example });
            }
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        for origin in &other.0 {
            self.add(origin.key(), origin.events, || origin.example.clone());
        }
    }

    /// Takes the events of `other` out of the entries that may hold them. Returns how many of
    /// those events were found.
    pub fn subtract(&mut self, other: &Self) -> u64 {
        let mut found = 0;
        for origin in &other.0 {
            let key = origin.key();
            let mut left = origin.events;
            for broader in key.broadened() {
                left -= self.take(left, |own| own == broader);
            }
            left -= self.take(left, |own| own.broadened().contains(&key));
            found += origin.events - left;
        }
        found
    }

    /// Takes up to `events` out of the entries that `is_chosen` accepts, and returns how many it
    /// took.
    pub fn take(&mut self, events: u64, is_chosen: impl Fn(OriginKey<'_>) -> bool) -> u64 {
        let mut left = events;
        for origin in &mut self.0 {
            if left > 0 && is_chosen(origin.key()) {
                let taken = left.min(origin.events);
                origin.events -= taken;
                left -= taken;
            }
        }
        self.0.retain(|origin| origin.events > 0);
        events - left
    }

    /// Returns the index of the entry that counts this key, or else the key of the entry to make.
    fn find<'k>(&self, key: OriginKey<'k>) -> Result<usize, OriginKey<'k>> {
        let keys = key.broadened();
        let position = |key| self.0.iter().rposition(|origin| origin.key() == key);
        for (key, entries_max) in keys.into_iter().zip(ENTRIES_MAX) {
            match position(key) {
                Some(index) => return Ok(index),
                None if self.0.len() < entries_max => return Err(key),
                None => {}
            }
        }
        position(OriginKey::default()).ok_or(OriginKey::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tally_of(numbers: impl Iterator<Item = u32>) -> RejectedTally {
        let mut tally = RejectedTally::default();
        for number in numbers {
            let reason = &format!("reason_{}", number / 100);
            let host = &format!("host-{}", number / 2);
            let file = &format!("{number}{}", "é".repeat(TEXT_BYTES_MAX));
            tally.add(OriginKey { reason, host, source: "s", file }, 2, RejectedExample::default);
        }
        tally
    }

    #[test]
    fn any_number_of_files_hosts_and_reasons_is_counted_exactly_in_bounded_room() {
        let tally = tally_of(0..5000);
        assert_eq!(tally.events(), 10_000);
        assert_eq!(tally.0.len(), ENTRIES_MAX[2] + 1);
        assert!(tally.0.iter().all(|origin| origin.file.len() <= TEXT_BYTES_MAX));
        assert_eq!(tally.0.iter().filter(|origin| !origin.file.is_empty()).count(), ENTRIES_MAX[0]);
    }

    #[test]
    fn events_leave_the_entry_that_counts_them_and_no_other() {
        let mut tally = tally_of(0..120);
        assert_eq!(tally.subtract(&tally_of([3, 110].into_iter())), 4);
        assert_eq!(tally.subtract(&tally_of([3, 500].into_iter())), 0);
        assert_eq!(tally.events(), 236);
        assert!(!tally.0.iter().any(|origin| origin.file.starts_with("3é")));
        assert_eq!(tally.subtract(&RejectedTally::of_unknown_origin("reason_1", 99)), 38);
    }
}
