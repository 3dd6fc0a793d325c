//! Running totals, from which an audit learns how many events the sinks ought to have.
//!
//! Each source has an [`Account`] in each of its channels. An account is a cursor, so it commits
//! with the events that it counts. Each counted batch carries a [`Stamp`], which names its origin
//! and the *period* in which it was read. Every later stage counts by that stamp, so all stages cut
//! their counts at the same events, however those are delayed, split or reordered on the way.
//!
//! - A stamp is set once, by the first source that counts the batch.
//! - A later source that drops or adds events has an account of its own for each origin.
//! - Totals only rise, and leave the agent only once they are synced.
//!
//! Read `account.rs` first. `posting.rs` changes accounts, and `sampler.rs` reads them for a sink.

mod account;
mod posting;
mod sampler;

pub use account::{Account, Counts, Origin, PERIOD_MS, Stamp, Totals};
pub use posting::{KEY_PREFIX, Posting, Subject};
pub use sampler::Sampler;
