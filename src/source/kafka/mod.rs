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
#[cfg(feature = "kafka")]
mod zookeeper;

use super::{Outlet, SourceOptions};
use crate::part::{Context, Runner};
pub use options::KafkaSource;

impl SourceOptions for KafkaSource {
    fn describe(&self) -> String {
        let brokers = match &self.zookeeper {
            Some(ensemble) => format!("the brokers that ZooKeeper {ensemble} names"),
            None => self.brokers.0.join(", "),
        };
        let topics = self.subscription().join(", ");
        format!("Kafka topics {topics} at {brokers}, in group {}", self.group)
    }

    #[cfg(feature = "kafka")]
    fn open(&self, context: Context, outlet: Outlet) -> anyhow::Result<Runner> {
        let mut options = self.clone();
        let Some(ensemble) = options.zookeeper.take() else {
            return session::open(options, context, outlet);
        };
        Ok(Box::new(move || {
            let protocol = options.cluster().protocol();
            let Some(brokers) = zookeeper::wait_for_brokers(&ensemble, protocol, &context) else {
                return Ok(());
            };
            options.brokers.0 = brokers;
            session::open(options, context, outlet)?()
        }))
    }

    #[cfg(not(feature = "kafka"))]
    fn open(&self, _: Context, _: Outlet) -> anyhow::Result<Runner> {
        anyhow::bail!(crate::protocol::kafka::NO_CLIENT)
    }
}
