//! What the agent says about itself: each part's figures and troubles, and the log.

mod busy;
mod fleet;
pub mod logs;
mod member;
mod metric;
mod plugin_counters;
mod recent;
mod role;
mod span;
mod stats;
mod tap;
mod text;
mod timing;

pub use busy::BusyPeriods;
pub use fleet::{Fleet, SenderStatus};
pub use member::{MemberState, MemberStatus};
pub use metric::Metric;
pub use plugin_counters::PluginCounters;
pub use recent::{PublishedObject, RECENT_MAX, RecentError, RecentRejection};
pub use role::Role;
pub use span::in_current_span;
pub use stats::Stats;
pub use text::one_line;
pub use timing::Timing;
