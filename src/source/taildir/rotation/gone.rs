//! Remembers the logs that are gone, at no cost to a scan and in little memory.
//!
//! Once a tail's loss is reported and every channel has that cursor, the tail is dropped. Only a few
//! hashes remain, by which a file that could hold its content brings the tail back from its cursor.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::time::Duration;

use crate::source::taildir::content::signature::{CONCLUSIVE_BYTES, Signature, checkpoint_ends};
use crate::source::taildir::files::listing::{FileId, Listing};
use crate::source::taildir::files::names::{family, folder_of, shorter_names};
use crate::source::taildir::record::Record;
use crate::source::taildir::setup::Setup;
use crate::source::taildir::tail::{Tail, TailState, Tails};

/// Past this many logs, the oldest are forgotten early.
const LOGS_MAX: usize = 50_000;
/// Of the logs that share a hash, only this many of the latest are brought back.
const TIES_RECALLED: usize = 16;
/// A lost tail stays for this long, so that a waiting file does not bring it back at every scan.
const DROPPED_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct GoneLogs {
    /// The time of each log's loss, and the log's key.
    by_age: BTreeSet<(i64, u64)>,
    /// Each hash of each log, and the log's key.
    by_hash: BTreeSet<(u64, u64)>,
}

impl GoneLogs {
    /// Takes the tail over if its loss is reported and saved. Returns true if the tail can go.
    pub fn adopt(&mut self, key: u64, tail: &Tail, setup: &Setup) -> bool {
        let Some(loss) = tail.record.loss else { return false };
        let is_saved = |stored: Tail| {
            !stored.is_unsaved
                && stored.position == tail.position
                && stored.record.loss == Some(loss)
        };
        if tail.is_loss_unreported() || tail.is_unsaved || !stored(key, setup).is_some_and(is_saved)
        {
            return false;
        }
        self.by_age.insert((loss.at_ms, key));
        self.by_hash.extend(hashes(&tail.record).map(|hash| (hash, key)));
        true
    }

    /// Takes over the tails that have been lost for a while, and returns the keys of the logs that
    /// are to be forgotten. While no file matches, a disk may be missing, so no log is too old.
    pub fn tidy(&mut self, tails: &mut Tails, listing: &Listing, setup: &Setup) -> Vec<u64> {
        let kept_since_ms = if listing.matched_patterns.is_empty() {
            i64::MIN
        } else {
            setup.wall_ms() - setup.options.forget_after.0.as_millis() as i64
        };
        let now = setup.now();
        let mut forgotten = Vec::new();
        tails.retain(|&key, tail| {
            let (TailState::Lost { since }, Some(loss)) = (tail.state, tail.record.loss) else {
                return true;
            };
            if loss.at_ms <= kept_since_ms && !tail.is_loss_unreported() {
                forgotten.push(key);
                return false;
            }
            now < since + DROPPED_AFTER || !self.adopt(key, tail, setup)
        });
        while let Some(&(at_ms, key)) = self.by_age.first()
            && (at_ms <= kept_since_ms || self.by_age.len() > LOGS_MAX)
        {
            self.by_age.pop_first();
            self.take(key, setup);
            forgotten.push(key);
        }
        forgotten
    }

    /// Brings back the tail of this very file, which has been away.
    pub fn recall_file(&mut self, id: FileId, tails: &mut Tails, setup: &Setup) {
        self.recall(hash(id), tails, setup);
    }

    /// Brings back the tails after which `path` may be named.
    pub fn recall_name(&mut self, path: &Path, tails: &mut Tails, setup: &Setup) {
        for name in shorter_names(path).chain([path.to_owned()]) {
            self.recall(hash(name), tails, setup);
        }
    }

    /// Brings back the tails whose content the file at `path` may start with.
    pub fn recall_content(
        &mut self,
        path: &Path,
        signature: &Signature,
        tails: &mut Tails,
        setup: &Setup,
    ) {
        for hash in content_hashes(path, signature) {
            self.recall(hash, tails, setup);
        }
    }

    fn recall(&mut self, hash: u64, tails: &mut Tails, setup: &Setup) {
        let alike = self.by_hash.range((hash, 0)..=(hash, u64::MAX));
        let keys: Vec<_> = alike.rev().take(TIES_RECALLED).map(|(_, key)| *key).collect();
        for key in keys {
            tails.extend(self.take(key, setup).map(|tail| (key, tail)));
        }
    }

    fn take(&mut self, key: u64, setup: &Setup) -> Option<Tail> {
        let tail = stored(key, setup)?;
        self.by_age.remove(&(tail.record.loss?.at_ms, key));
        for hash in hashes(&tail.record) {
            self.by_hash.remove(&(hash, key));
        }
        Some(tail)
    }
}

fn stored(key: u64, setup: &Setup) -> Option<Tail> {
    Tail::resume(setup.outlet.resume(&key.to_be_bytes())?, setup)
}

fn hashes(record: &Record) -> impl Iterator<Item = u64> {
    let has_own_file = record.loss.is_some_and(|loss| !loss.is_truncated);
    let file = has_own_file.then(|| hash(record.file));
    let content = content_hashes(&record.path, &record.seen).last();
    let names = [hash(family(&record.origin)), hash(family(&record.path))];
    names.into_iter().chain(file).chain(content)
}

/// Returns a hash for each checkpoint of the content, up to the first that is conclusive. The
/// hashes of earlier checkpoints include the folder, since logs in other folders often share a
/// banner.
fn content_hashes(path: &Path, signature: &Signature) -> impl Iterator<Item = u64> {
    let lengths = std::iter::once(0).chain(checkpoint_ends());
    let starts = lengths.take_while(|len| *len <= CONCLUSIVE_BYTES).zip(signature.keys());
    let folder = hash(folder_of(path));
    starts.map(move |(len, key)| if len < CONCLUSIVE_BYTES { key ^ folder } else { key })
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
