//! `kafka`: writes events to a topic, at least once. An event counts as sent when every in-sync
//! replica has it.

mod options;
#[cfg(feature = "kafka")]
mod producer;

use super::stream::{Courier, StreamOptions};
use crate::part::Context;
pub use options::KafkaSink;

impl StreamOptions for KafkaSink {
    fn describe(&self) -> String {
        format!("Kafka topic {} at {}", self.topic, self.brokers.0.join(", "))
    }

    #[cfg(feature = "kafka")]
    fn courier(&self, _: &Context) -> anyhow::Result<Box<dyn Courier>> {
        Ok(Box::new(producer::KafkaCourier::new(self.clone())?))
    }

    #[cfg(not(feature = "kafka"))]
    fn courier(&self, _: &Context) -> anyhow::Result<Box<dyn Courier>> {
        anyhow::bail!(crate::kafka::NO_CLIENT)
    }
}
