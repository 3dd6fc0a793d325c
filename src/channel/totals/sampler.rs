//! Reads a channel's accounts for one sink, and works out which totals the sink has settled.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::account::{Account, Totals};
use super::posting::accounts_among;
use crate::channel::{Channel, Cursor};

/// The most samples that wait for the sink. With fewer, totals are settled in larger steps.
const UNSETTLED_MAX: usize = 8;

/// The totals of each origin that writes to the channel itself, by the account's id.
type OwnTotals = BTreeMap<String, Totals>;

/// Ties accounts to offsets in the log, as a watermark is tied. It is not stored, so after a start
/// no totals are settled until the sink has passed the first sample.
pub struct Sampler {
    channel: Arc<Channel>,
    writer_id: u64,
    /// The offset at which the log ended at the latest sample.
    sampled_offset: Option<u64>,
    /// The latest sample, until it is synced. Before that, a power cut could take its totals back.
    unsynced: Option<(u64, Vec<Cursor>)>,
    unsettled: VecDeque<(u64, OwnTotals)>,
    settled: OwnTotals,
    accounts: Vec<Account>,
}

impl Sampler {
    /// Makes the channel keep totals from here on, for the sink with this writer id.
    pub fn new(channel: Arc<Channel>, writer_id: u64) -> Self {
        channel.keep_totals();
        Self {
            channel,
            writer_id,
            sampled_offset: None,
            unsynced: None,
            unsettled: VecDeque::new(),
            settled: OwnTotals::new(),
            accounts: Vec::new(),
        }
    }

    /// Takes a sample, and brings the accounts up to date with all that is synced. The sink must
    /// have published every event before `published_offset`.
    pub fn refresh(&mut self, published_offset: u64) {
        self.adopt_if_synced();
        self.sample();
        self.settle(published_offset);
    }

    /// Does what `refresh` does, and syncs the channel if the sample needs that.
    pub fn refresh_and_sync(&mut self, published_offset: u64) -> std::io::Result<()> {
        self.sample();
        if self.unsynced.is_some() {
            self.channel.sync()?;
            self.adopt_if_synced();
        }
        self.settle(published_offset);
        Ok(())
    }

    pub fn accounts(&self) -> &[Account] {
        &self.accounts
    }

    fn sample(&mut self) {
        if self.sampled_offset != Some(self.channel.written_offset()) {
            let (end, cursors) = self.channel.with_cursors_at_end(|cursors| {
                let accounts = cursors.values().flat_map(accounts_among);
                accounts.map(|(_, cursor)| cursor.clone()).collect()
            });
            self.sampled_offset = Some(end);
            self.unsynced = Some((end, cursors));
        }
        self.adopt_if_synced();
    }

    fn adopt_if_synced(&mut self) {
        let synced = self.channel.progress().synced.offset;
        let Some((end, cursors)) = self.unsynced.take_if(|(end, _)| *end <= synced) else { return };
        self.accounts = cursors.iter().filter_map(Cursor::state).collect();
        self.accounts.retain(|account| account.only_for.is_none_or(|id| id == self.writer_id));
        let mut own = OwnTotals::new();
        for account in &mut self.accounts {
            account.only_for = None;
            if account.is_origin() && !account.is_relayed {
                own.insert(account.id.clone(), account.totals);
            }
        }
        // The older samples stay, or a sink that always lags would never reach any.
        self.unsettled.truncate(UNSETTLED_MAX - 1);
        self.unsettled.push_back((end, own));
    }

    fn settle(&mut self, published_offset: u64) {
        let passed = self.unsettled.partition_point(|(end, _)| *end <= published_offset);
        if let Some((_, totals)) = self.unsettled.drain(..passed).next_back() {
            self.settled = totals;
        }
        for account in self.accounts.iter_mut().filter(|account| !account.is_relayed) {
            account.settled = self.settled.get(&account.id).copied();
        }
    }
}
