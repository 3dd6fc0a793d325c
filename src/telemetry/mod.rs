//! What the agent says about itself: each part's metrics and failures, and the log. Start at
//! [`Stats`], of which each part has one.

#[cfg(test)]
mod alert_tests;
mod busy;
mod inference;
pub mod logs;
mod metric;
mod peers;
mod plugin_counters;
mod recent;
mod rejected_tally;
mod span;
mod stats;
mod tap;
mod timing;
mod unreplayed;

pub use busy::BusyPeriods;
pub use inference::{NewColumn, RestKey, RestKeys, RestReason};
pub use logs::one_line;
pub use metric::Metric;
pub use peers::{Fleet, MemberState, MemberStatus, SILENT_AFTER_MS, SenderStatus};
pub use plugin_counters::PluginCounters;
pub use recent::{PublishedObject, RECENT_MAX, RecentError, RecentRejection};
pub use rejected_tally::{OriginKey, RejectedExample, RejectedOrigin, RejectedTally};
pub use span::in_current_span;
pub use stats::{DROPPED_KEYS_MAX, OTHER_KEYS, Role, Stats};
pub use timing::Timing;
pub use unreplayed::RejectedObject;
