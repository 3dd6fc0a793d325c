//! Takes each channel's share of a batch through that channel's own interceptors.

use crate::event::Batch;
use crate::interceptor::{Chain, Pass, TryAgain};

/// The chain of each channel that has one, in the order of the source's channels.
#[derive(Default)]
pub struct ChannelChains(pub Vec<Option<Chain>>);

/// What the channels' own interceptors have done to one batch.
#[derive(Default)]
pub struct Branched {
    pub filtered: u32,
    pub unmatched: u32,
    /// The number of events that each channel's interceptors have added, by the channel's index.
    added: Vec<u32>,
}

impl Branched {
    pub fn added_in(&self, channel: usize) -> u32 {
        self.added.get(channel).copied().unwrap_or(0)
    }
}

impl ChannelChains {
    /// Replaces each of the `shares` with what its channel's interceptors make of it.
    pub fn apply(&self, shares: &mut [Batch], now_ms: i64) -> Result<Branched, TryAgain> {
        let mut branched = Branched::default();
        for (chain, share) in self.0.iter().zip(shares) {
            let Some(chain) = chain else {
                branched.added.push(0);
                continue;
            };
            let mut pass = Pass { now_ms, ..Pass::default() };
            let after = chain.apply(share.clone(), &mut pass)?;
            branched.filtered += pass.filtered;
            branched.unmatched += pass.unmatched;
            let made = after.events.saturating_add(pass.filtered);
            branched.added.push(made.saturating_sub(share.events));
            *share = after;
        }
        Ok(branched)
    }
}
