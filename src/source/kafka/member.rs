//! This agent's place in the group: the client, and what it does when partitions come and go.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::options::KafkaSource;
use super::partition::Partition;
use crate::protocol::kafka::{REPLY_WITHIN, Reporter, without_value};
use crate::source::Outlet;

pub enum Rebalance {
    Assigned(Vec<Partition>),
    Revoked(TopicPartitionList),
    Failed(KafkaError),
}

pub struct Member {
    pub options: KafkaSource,
    pub outlet: Arc<Outlet>,
    pub reporter: Reporter,
    /// Left by the poll that met it, which then returns at once.
    pub rebalance: Mutex<Option<Rebalance>>,
}

impl Member {
    pub fn join(options: KafkaSource, outlet: Arc<Outlet>) -> Result<BaseConsumer<Self>> {
        let config = options.cluster().config(&[
            ("group.id", &options.group),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            // The client would skip deleted records in silence.
            ("auto.offset.reset", "error"),
            ("check.crcs", "true"),
            // A killed agent's partitions wait this long.
            ("session.timeout.ms", "10000"),
            ("topic.metadata.refresh.interval.ms", "30000"),
            ("queued.max.messages.kbytes", "8192"),
            ("queued.min.messages", "30000"),
            ("fetch.queue.backoff.ms", "5"),
        ]);
        let topics = options.subscription();
        let (reporter, rebalance) = Default::default();
        let member = Self { options, outlet, reporter, rebalance };
        let consumer: BaseConsumer<_> =
            config.create_with_context(member).map_err(without_value)?;
        consumer.subscribe(&topics.iter().map(String::as_str).collect::<Vec<_>>())?;
        Ok(consumer)
    }

    /// Sets the offset to fetch from on each of `assigned`.
    fn resume(
        &self,
        consumer: &BaseConsumer<Self>,
        assigned: &TopicPartitionList,
    ) -> KafkaResult<Vec<Partition>> {
        if assigned.count() == 0 {
            return Ok(Vec::new());
        }
        let edge = |which| {
            let mut asked = assigned.clone();
            asked.set_all_offsets(which)?;
            consumer.offsets_for_times(asked, REPLY_WITHIN)
        };
        // In this order, the group's offset cannot have passed the end that we see.
        let committed = consumer.committed_offsets(assigned.clone(), REPLY_WITHIN)?;
        let (starts, ends) = (edge(Offset::Beginning)?, edge(Offset::End)?);
        let mut partitions = Vec::new();
        for mut entry in assigned.elements() {
            let id = (entry.topic(), entry.partition());
            let edge = |list| offset_in(list, id)?.ok_or(KafkaError::NoMessageReceived);
            let (committed, kept) = (offset_in(&committed, id)?, edge(&starts)?..edge(&ends)?);
            let partition = Partition::resume(&self.options, &self.outlet, id, committed, kept);
            entry.set_offset(Offset::Offset(partition.first_to_fetch() as i64))?;
            partitions.push(partition);
        }
        Ok(partitions)
    }
}

pub fn offset_in(
    list: &TopicPartitionList,
    (topic, number): (&str, i32),
) -> KafkaResult<Option<u64>> {
    let Some(entry) = list.find_partition(topic, number) else { return Ok(None) };
    entry.error()?;
    Ok(entry.offset().to_raw().and_then(|offset| offset.try_into().ok()))
}

impl ClientContext for Member {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.reporter.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.reporter.error(error, reason);
    }
}

impl ConsumerContext for Member {
    /// The client waits for an answer even after a failure.
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        event: RDKafkaRespErr,
        moved: &mut TopicPartitionList,
    ) {
        let is_incremental =
            matches!(consumer.rebalance_protocol(), RebalanceProtocol::Cooperative);
        let outcome = if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            let partitions = self.resume(consumer, moved);
            let answer = if is_incremental {
                consumer.incremental_assign(moved)
            } else {
                consumer.assign(moved)
            };
            answer.and(partitions).map(Rebalance::Assigned)
        } else {
            let answer = if is_incremental {
                consumer.incremental_unassign(moved)
            } else {
                consumer.unassign()
            };
            answer.map(|()| Rebalance::Revoked(moved.clone()))
        };
        *self.rebalance.lock() = Some(outcome.unwrap_or_else(Rebalance::Failed));
    }
}
