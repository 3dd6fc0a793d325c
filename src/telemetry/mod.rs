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

mod span;
mod stats;
mod tap;

mod timing;

pub use busy::BusyPeriods;
pub use inference::{NewColumn, RestKey, RestKeys, RestReason};
pub use logs::one_line;
pub use metric::Metric;
pub use peers::{Fleet, MemberState, MemberStatus, SenderStatus};
pub use plugin_counters::PluginCounters;
pub use recent::{PublishedObject, RECENT_MAX, RecentError, RecentRejection};

pub use span::in_current_span;
pub use stats::{DROPPED_KEYS_MAX, OTHER_KEYS, Role, Stats};
pub use timing::Timing;
