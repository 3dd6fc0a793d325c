//! Makes the cursor changes that bring a channel's accounts up to date.
//!
//! A change holds the whole account, so the totals outlast damage to earlier frames. The caller
//! must therefore append one change before it makes the next for the same owner.

use std::collections::BTreeMap;
use std::io;

use super::account::{Account, Counts, Origin, PERIOD_MS, Stamp};
use crate::base::checksum;
use crate::channel::{Change, Channel, Cursor, Key};
use crate::event::{Batch, Fact};

/// The keys of accounts begin with these bytes, as the key of no input does.
pub const KEY_PREFIX: &[u8] = b"\xff\xfftotals:";
/// Past this many accounts of one owner, those that have been idle longest are forgotten.
const ACCOUNTS_MAX: usize = 30_000;
/// Idle accounts are looked for each time that an owner has this many more.
const PRUNE_EVERY: usize = 64;
const IDLE_MS_MAX: i64 = 7 * 24 * 3_600_000;
const NAME_BYTES_MAX: usize = 100;

/// Whose events a posting counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// The events are counted for the first time.
    Read { host: String, source: String },
    /// A replay has made the events, for all sinks or for the sink with one writer id.
    Replayed { host: String, source: String, only_for: Option<u64> },
    /// An earlier agent has counted the events.
    Stamped { origin: Origin, period_ms: i64 },
}

/// What one frame adds to one account.
pub struct Posting<'a> {
    /// The name under which the frame's cursors are stored.
    pub owner: &'a str,
    pub subject: &'a Subject,
    pub counts: Counts,
    /// See [`Account::fork`].
    pub fork: Option<u32>,
}

impl Subject {
    fn key(&self) -> Key {
        let name = match self {
            Self::Read { host, .. } => format!("read/{host}"),
            Self::Replayed { host, source, only_for } => {
                format!("replayed/{:x}/{source}/{host}", only_for.unwrap_or(0))
            }
            Self::Stamped { origin, .. } => format!("stamped/{}", origin.id),
        };
        [KEY_PREFIX, name.as_bytes()].concat()
    }

    fn origin(&self, account_id: &str) -> Origin {
        let short = |name: &str| name[..name.floor_char_boundary(NAME_BYTES_MAX)].to_owned();
        match self {
            Self::Stamped { origin, .. } => origin.clone(),
            Self::Read { host, source } | Self::Replayed { host, source, .. } => Origin {
                id: account_id.to_owned(),
                host: short(host),
                source: short(source),
                is_replay: matches!(self, Self::Replayed { .. }),
            },
        }
    }
}

impl Channel {
    /// Appends to `changes` what adds the posting to its account, and stamps `batch` if the posting
    /// is the first to count it. Does nothing unless the channel keeps totals.
    pub fn post(
        &self,
        posting: &Posting<'_>,
        batch: &mut Batch,
        changes: &mut Vec<Change>,
    ) -> io::Result<()> {
        let Some(since_ms) = self.totals_since_ms() else { return Ok(()) };
        let Posting { owner, subject, counts, fork } = *posting;
        let key = subject.key();
        let now_ms = self.wall_ms();
        let mut account = self.account(owner, &key).unwrap_or_else(|| {
            changes.extend(self.idle_accounts(owner));
            self.new_account(owner, &key, now_ms)
        });
        let last_ms = account.totals.period_ms;
        let period_ms = match subject {
            Subject::Stamped { period_ms, .. } => *period_ms,
            _ if last_ms < since_ms || last_ms / PERIOD_MS < now_ms / PERIOD_MS => {
                now_ms.max(last_ms + 1)
            }
            _ => last_ms,
        };
        let start = account.totals.closing.passed();
        account.totals.add(period_ms, counts);
        account.origin = subject.origin(&account.id);
        account.fork = fork;
        if let Subject::Replayed { only_for, .. } = subject {
            account.only_for = *only_for;
        }
        changes.push((key, Some(Cursor::new(0, &account)?)));
        if account.is_origin() && batch.events > 0 {
            let end = account.totals.closing.passed();
            let stamp = Stamp { origin: account.origin, period_ms, start, end };
            batch.common.set_fact(Fact::Stamp, &stamp.to_string());
        }
        Ok(())
    }

    /// Returns the changes that store what is new in the accounts of an earlier channel.
    pub fn relay(&self, owner: &str, accounts: &[Account]) -> io::Result<Vec<Change>> {
        let mut changes = Vec::new();
        if self.totals_since_ms().is_none() {
            return Ok(changes);
        }
        let mut has_pruned = false;
        let mut updated = BTreeMap::new();
        for account in accounts {
            let key = [KEY_PREFIX, b"relayed/", account.id.as_bytes()].concat();
            let mut merged = Account { is_relayed: true, only_for: None, ..account.clone() };
            match self.account(owner, &key) {
                Some(stored) => {
                    // The same account may come by several ways, and so out of order.
                    if stored.totals.order() > merged.totals.order() {
                        merged.totals = stored.totals;
                    }
                    let settled = [stored.settled, merged.settled].into_iter().flatten();
                    merged.settled = settled.max_by_key(|totals| totals.order());
                    if merged == stored {
                        continue;
                    }
                }
                None if has_pruned => {}
                None => {
                    changes = self.idle_accounts(owner);
                    has_pruned = true;
                }
            }
            updated.insert(key, Some(Cursor::new(0, &merged)?));
        }
        changes.extend(updated);
        Ok(changes)
    }

    fn account(&self, owner: &str, key: &[u8]) -> Option<Account> {
        self.with_cursors(|cursors| cursors.get(owner)?.get(key)?.state())
    }

    fn new_account(&self, owner: &str, key: &[u8], now_ms: i64) -> Account {
        let name_digest = checksum::extend(checksum::of(owner.as_bytes()), key);
        let id = self.id() ^ u64::from(name_digest).rotate_left(32) ^ (now_ms as u64);
        Account {
            id: format!("{id:016x}"),
            began_ms: now_ms,
            channel_id: self.id(),
            folder_digest: checksum::of(self.folder().as_os_str().as_encoded_bytes()),
            ..Account::default()
        }
    }

    /// Returns the changes that forget idle accounts, if it is time to look for any.
    fn idle_accounts(&self, owner: &str) -> Vec<Change> {
        let now_ms = self.wall_ms();
        self.with_cursors(|cursors| {
            let all = cursors.get(owner).into_iter().flat_map(accounts_among);
            let count = all.clone().count();
            if count % PRUNE_EVERY != 0 && count < ACCOUNTS_MAX {
                return Vec::new();
            }
            let last_ms = |cursor: &Cursor| Some(cursor.state::<Account>()?.totals.period_ms);
            let mut by_age: Vec<_> = all.map(|(key, cursor)| (last_ms(cursor), key)).collect();
            by_age.sort();
            let idle = by_age.partition_point(|(last_ms, _)| *last_ms < Some(now_ms - IDLE_MS_MAX));
            by_age.truncate(idle.max(count.saturating_sub(ACCOUNTS_MAX * 9 / 10)));
            by_age.into_iter().map(|(_, key)| (key.clone(), None)).collect()
        })
    }
}

/// Returns the accounts among one owner's cursors.
pub(super) fn accounts_among(
    cursors: &BTreeMap<Key, Cursor>,
) -> impl Iterator<Item = (&Key, &Cursor)> + Clone {
    cursors.range(KEY_PREFIX.to_vec()..).take_while(|(key, _)| key.starts_with(KEY_PREFIX))
}
