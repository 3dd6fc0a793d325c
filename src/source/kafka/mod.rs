//! `kafka`: reads topics as a member of a consumer group.
//!
//! A partition's offset is a cursor in the frame that holds its records, so one agent takes each
//! record once. The group is told after the sync, for the sake of the other members.

#[cfg(feature = "kafka")]
mod member;
mod options;
#[cfg(feature = "kafka")]
mod partition;
#[cfg(feature = "kafka")]
mod record;
#[cfg(feature = "kafka")]
mod session;

use super::{Outlet, SourceOptions};
use crate::part::{Context, Runner};
pub use options::KafkaSource;

impl SourceOptions for KafkaSource {
    fn describe(&self) -> String {
        let (topics, brokers) = (self.subscription().join(", "), self.brokers.0.join(", "));
        format!("Kafka topics {topics} at {brokers}, in group {}", self.group)
    }

    #[cfg(feature = "kafka")]
    fn open(&self, context: Context, outlet: Outlet) -> anyhow::Result<Runner> {
        session::open(self.clone(), context, outlet)
    }

    #[cfg(not(feature = "kafka"))]
    fn open(&self, _: Context, _: Outlet) -> anyhow::Result<Runner> {
        anyhow::bail!(crate::kafka::NO_CLIENT)
    }
}
