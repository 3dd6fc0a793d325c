//! A source's way into its channels.
//!
//! Each channel keeps its own cursor for each input. After a crash they may differ, so the source
//! resumes from the least, ends a batch at each of the others, and the outlet gives every channel
//! only what it lacks. A channel that gets none of a batch's events still gets its cursors.

mod pending;
mod routing;
mod sender;

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use crate::base::clock::Clock;
use crate::channel::{Change, Channel, Cursor, Key, Update};
use crate::event::Batch;
use crate::interceptor::Interceptor;
use crate::telemetry::{Metric, Stats};
use pending::ChannelWrite;
pub use pending::PendingWrite;
pub use routing::{Routing, SelectorOptions};
pub use sender::{Receipt, Sender};

pub struct Outlet {
    pub stats: Arc<Stats>,
    pub clock: Arc<dyn Clock>,
    pub interceptors: Vec<Box<dyn Interceptor>>,
    pub channels: Vec<Arc<Channel>>,
    pub routing: Routing,
}

/// Where the channels stand on one input.
pub struct Resume {
    /// `None` if some channel has nothing of it.
    pub least: Option<Cursor>,
    pub furthest: Cursor,
    /// The positions at which a batch must end, rising.
    pub stops: Vec<u64>,
    pub is_agreed: bool,
}

impl Outlet {
    pub fn batch_bytes(&self) -> usize {
        self.channels.iter().map(|channel| channel.batch_bytes()).min().unwrap_or(1)
    }

    /// The keys that begin with `prefix` and have a cursor in some channel.
    pub fn keys(&self, prefix: &[u8]) -> BTreeSet<Key> {
        let mut keys = BTreeSet::new();
        for channel in &self.channels {
            channel.with_cursors(|cursors| {
                let own = cursors.get(&self.stats.name).into_iter();
                let later = own.flat_map(|own| own.range(prefix.to_vec()..)).map(|(key, _)| key);
                keys.extend(later.take_while(|key| key.starts_with(prefix)).cloned());
            });
        }
        keys
    }

    pub fn resume(&self, key: &[u8]) -> Option<Resume> {
        let mut cursors: Vec<_> =
            self.channels.iter().map(|channel| self.cursor_in(channel, key)).collect();
        cursors.sort_by_key(|cursor| cursor.as_ref().map(|cursor| cursor.position));
        Some(Resume {
            least: cursors.first()?.clone(),
            furthest: cursors.last()?.clone()?,
            stops: cursors.iter().flatten().map(|cursor| cursor.position).collect(),
            is_agreed: cursors.iter().all(|cursor| *cursor == cursors[0]),
        })
    }

    /// Runs the interceptors and makes a frame for each channel. `changes` say where the source
    /// stands after `batch`.
    pub fn prepare(&self, mut batch: Batch, changes: Vec<Change>) -> io::Result<PendingWrite> {
        let (taken, taken_bytes) = (batch.events, batch.data.len());
        for interceptor in &self.interceptors {
            batch = interceptor.apply(batch, self.clock.wall_ms());
        }
        let (batches, unrouted) = self.routing.split(&batch, self.channels.len());
        let tally = [
            (Metric::SourceEvents, taken.into()),
            (Metric::SourceBytes, taken_bytes as u64),
            (Metric::SourceFiltered, (taken.saturating_sub(batch.events) + unrouted).into()),
        ];

        let mut shares = Vec::new();
        for (index, (channel, batch)) in self.channels.iter().zip(batches).enumerate() {
            let mut has_batch = false;
            let mut changes = changes.clone();
            changes.retain(|(key, new)| {
                let old = self.cursor_in(channel, key).map(|old| old.position);
                let new = new.as_ref().map(|new| new.position);
                has_batch |= new.is_some() && old >= new;
                new.is_none() || old <= new
            });
            let lacking = if has_batch { Batch::default() } else { batch };
            if lacking.events > 0 || !changes.is_empty() {
                let update = Update::Changes { source: self.stats.name.clone(), changes };
                let is_optional = self.routing.is_optional(index);
                shares.push(ChannelWrite::new(channel.clone(), &lacking, update, is_optional)?);
            }
        }
        Ok(PendingWrite::new(shares, self.stats.clone(), tally))
    }

    fn cursor_in(&self, channel: &Channel, key: &[u8]) -> Option<Cursor> {
        channel.with_cursors(|cursors| cursors.get(&self.stats.name)?.get(key).cloned())
    }
}
