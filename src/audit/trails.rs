//! Sorts the records of all writers into one [`Trail`] for each origin, and finds the origins whose
//! data folder was wiped.

use std::collections::{BTreeMap, BTreeSet};

use super::inspection::Findings;
use super::journal::{Journal, Writer, key_of};
use super::record::{Record, StoredBatch};
use super::trail::{Outcome, Replacement, Trail};
use crate::channel::totals::{Account, Origin};

/// A writer records a change within this time, unless it is failing.
const RECORDED_WITHIN_MS: i64 = 150_000;

/// What the records say about all origins.
#[derive(Default)]
pub struct Trails {
    /// The trails by the origin's id. Events without an origin have one for each host and source.
    pub by_origin: BTreeMap<String, Trail>,
    /// For each origin, the time before which a writer may have published it without books.
    pub gap_until_ms: BTreeMap<String, i64>,
    /// The origins that are recorded by a writer which still has its data folder.
    with_present_writer: BTreeSet<String>,
    /// The origins that are recorded by a writer which has not stopped cleanly.
    with_unstopped_writer: BTreeSet<String>,
}

/// How many events replays have taken from one batch of rejected events.
#[derive(Clone, Copy, Default)]
struct Replays {
    once: u64,
    again: u64,
}

/// Returns what stays the same for a source when its data folder is wiped.
fn home_of(account: &Account) -> (Origin, u32) {
    (Origin { id: String::new(), ..account.origin.clone() }, account.folder_digest)
}

impl Trails {
    pub fn of(journals: &[Journal<'_>], now_ms: i64, findings: &Findings) -> Self {
        let mut trails = Self::default();
        let writers = journals.iter().flat_map(|journal| &journal.writers);
        let by_book: BTreeMap<_, _> = writers.map(|it| (key_of(&it.book), it)).collect();
        let open_writers = by_book.values().filter(|writer| writer.is_open()).count();
        let oldest_unrecorded_ms = findings.oldest_being_recorded.map_or(i64::MAX, |ms| ms as i64);
        let all_recorded_before_ms = oldest_unrecorded_ms.min(now_ms - RECORDED_WITHIN_MS);
        for journal in journals {
            for record in &journal.records {
                let writer = by_book[&key_of(&record.book)];
                // Another writer may have published settled events, and have yet to record them.
                let is_another_open = open_writers > usize::from(writer.is_open());
                let is_early = is_another_open && record.written_ms >= all_recorded_before_ms;
                trails.add_record(record, writer, is_early);
            }
            let replayed = journal.replayed();
            let replayed_again = journal.replayed_again();
            for (record, batch) in journal.batches() {
                let mut replays = Replays::default();
                if batch.rejected.is_some() {
                    replays.once = replayed.get(&*batch.name).copied().unwrap_or(0);
                    replays.again = replayed_again.get(&*batch.name).copied().unwrap_or(0);
                }
                trails.add_batch(record, batch, replays, findings);
            }
        }
        trails.by_origin.values_mut().for_each(Trail::undo_rollbacks);
        trails.settle_replaced();
        trails
    }

    fn trail_of(&mut self, origin: &Origin, record: &Record) -> &mut Trail {
        let Origin { id, host, source, .. } = origin;
        let key = if id.is_empty() { format!("/{source}/{host}") } else { id.clone() };
        if record.book.follows_gap {
            let until_ms = self.gap_until_ms.entry(key.clone()).or_default();
            *until_ms = record.book.since_ms.max(*until_ms);
        }
        self.by_origin.entry(key).or_insert_with(|| Trail::of(origin.clone()))
    }

    /// Adds a record's accounts and blank lines. If `is_early`, the record is so recent that another
    /// writer may not have recorded all the events which an edge calls settled.
    fn add_record(&mut self, record: &Record, writer: &Writer, is_early: bool) {
        let written_ms = record.written_ms;
        for account in &record.accounts {
            if !writer.is_replaced {
                self.with_present_writer.insert(account.origin.id.clone());
            }
            if !writer.has_stopped {
                self.with_unstopped_writer.insert(account.origin.id.clone());
            }
            let trail = self.trail_of(&account.origin, record);
            trail.add_account(account, written_ms);
            if let Some(settled) = account.settled
                && account.is_origin()
                && !(account.is_relayed && is_early)
            {
                trail.settle(settled);
            }
        }
        for share in &record.skipped {
            let outcome = Outcome { skipped: share.events, ..Outcome::default() };
            self.trail_of(&share.origin, record).add_share(share, outcome, written_ms);
        }
    }

    /// Adds a batch. If only some of its events were replayed, they are taken from its first shares.
    fn add_batch(
        &mut self,
        record: &Record,
        batch: &StoredBatch,
        mut replays: Replays,
        findings: &Findings,
    ) {
        let is_rejected = batch.rejected.is_some();
        let is_missing = findings.missing.contains(&(batch.name.clone(), batch.number));
        for share in &batch.shares {
            let replayed = replays.once.min(share.events);
            replays.once -= replayed;
            let replayed_again = replays.again.min(share.events);
            replays.again -= replayed_again;
            let mut outcome = Outcome { replayed, replayed_again, ..Outcome::default() };
            let fate = if is_missing {
                &mut outcome.missing
            } else if is_rejected {
                &mut outcome.rejected
            } else {
                &mut outcome.published
            };
            *fate = share.events - replayed;
            self.trail_of(&share.origin, record).add_share(share, outcome, record.written_ms);
        }
    }

    /// Finds each origin whose data folder has been replaced by a new one. All its totals are
    /// settled, since no more events can come from it.
    fn settle_replaced(&mut self) {
        let mut by_home = BTreeMap::<_, Vec<(Account, bool)>>::new();
        for trail in self.by_origin.values() {
            let Some(account) = &trail.account else { continue };
            let is_settled = trail.settled.is_some();
            by_home.entry(home_of(account)).or_default().push((account.clone(), is_settled));
        }
        for (id, trail) in &mut self.by_origin {
            let Some(account) = trail.account.clone() else { continue };
            let Some(&(latest, recorded_ms)) = trail.history.values().next_back() else { continue };
            // Two edges with the same name and folder may run side by side. So an edge has a successor
            // only if that began after the edge's last news.
            let later = by_home[&home_of(&account)].iter().filter(|(other, _)| {
                other.began_ms > account.began_ms
                    && (!account.is_relayed || other.began_ms >= recorded_ms)
            });
            let successor =
                later.clone().map(|(other, _)| other).min_by_key(|other| other.began_ms);
            if !account.is_relayed && self.with_present_writer.contains(id) {
                continue;
            }
            // An edge's successor sends its events the same way. So once some of those are settled,
            // whatever the edge had sent before has arrived too.
            if !account.is_relayed || later.clone().any(|(_, is_settled)| *is_settled) {
                trail.settle(latest);
            }
            // A channel also begins a new account for a source that has been idle for days.
            if let Some(successor) = successor
                && successor.channel_id != account.channel_id
                && !account.origin.is_replay
            {
                trail.replacement = Some(Replacement {
                    at_ms: successor.began_ms,
                    has_final_totals: !account.is_relayed
                        && !self.with_unstopped_writer.contains(id),
                });
            }
        }
    }
}
