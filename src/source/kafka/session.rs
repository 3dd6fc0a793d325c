//! One membership of the group. It takes records in rounds: gather, write, sync, tell the group.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::member::{Member, Rebalance, offset_in};
use super::partition::{Arrival, Partition};
use super::record::Decoder;
use crate::part::Context;
use crate::protocol::kafka::REPLY_WITHIN;
use crate::source::outlet::{Step, WriteId, WriteQueue};

/// Bounds both a record's wait and the rate of commits.
const LONGEST_ROUND: Duration = Duration::from_millis(100);
const CONNECTING: &str = "reaching Kafka";
const COMMITTING: &str = "committing offsets";
pub const READING: &str = "reading from Kafka";

/// Why the membership must end.
pub struct Rejoin(pub anyhow::Error);

pub struct Session {
    context: Context,
    consumer: Arc<BaseConsumer<Member>>,
    member: Arc<Member>,
    decoder: Decoder,
    /// By topic and number.
    held: BTreeMap<String, BTreeMap<i32, Partition>>,
    unsynced: VecDeque<Unsynced>,
    /// Until the first assignment, and from a revocation to the next.
    awaits_assignment: bool,
    doubts_connection: bool,
    /// The group lacks some offset that it could be told.
    needs_commit: bool,
}

/// An offset that the group may be told once this write is synced.
struct Unsynced {
    write: WriteId,
    topic: String,
    number: i32,
    offset: u64,
}

impl Session {
    pub fn new(context: Context, consumer: BaseConsumer<Member>) -> Self {
        let member = consumer.context().clone();
        Self {
            context,
            consumer: Arc::new(consumer),
            decoder: Decoder::new(&member.options),
            member,
            held: BTreeMap::new(),
            unsynced: VecDeque::new(),
            awaits_assignment: true,
            doubts_connection: false,
            needs_commit: false,
        }
    }

    /// Ends the last round, if it is synced, and gathers the next.
    pub fn step(&mut self, queue: &mut WriteQueue) -> Result<Step, Rejoin> {
        if !queue.is_written() {
            self.check_assignment()?;
        }
        if !queue.is_synced() {
            return Ok(Step::Blocked);
        }
        if let Some(partition) = self.partitions().find(|partition| partition.is_stale) {
            return Err(Rejoin(anyhow!(
                "{partition} no longer holds the last record read from it, so it was made anew or \
                 cut short, and is read as a new one"
            )));
        }
        self.commit_synced(queue);
        if self.context.once && self.is_drained() {
            return Ok(Step::Finished);
        }
        if self.doubts_connection {
            self.check_connection();
        }
        self.gather(queue)?;
        for partition in self.held.values_mut().flat_map(BTreeMap::values_mut) {
            self.unsynced.extend(end_batch(partition, queue));
        }
        if !queue.is_written() {
            self.check_assignment()?;
        }
        Ok(Step::Worked)
    }

    pub fn has_stale_partition(&self) -> bool {
        self.partitions().any(|partition| partition.is_stale)
    }

    fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.held.values().flat_map(BTreeMap::values)
    }

    /// Another member may be reading the same records by now.
    fn check_assignment(&self) -> Result<(), Rejoin> {
        match self.consumer.assignment_lost() {
            true => Err(Rejoin(anyhow!("the group has taken its partitions away"))),
            false => Ok(()),
        }
    }

    /// Takes records until the round is full, over in time, or must be written before the next.
    fn gather(&mut self, queue: &mut WriteQueue) -> Result<(), Rejoin> {
        let (began, limit) = (Instant::now(), self.member.outlet.batch_bytes());
        let (consumer, mut bytes) = (self.consumer.clone(), 0);
        while bytes < limit
            && queue.is_written()
            && let Some(patience) = LONGEST_ROUND.checked_sub(began.elapsed())
        {
            match consumer.poll(patience) {
                Some(Ok(record)) => bytes += self.take(&record, queue),
                Some(Err(error)) => self.note(&error)?,
                None if self.follow_rebalance()? => break,
                None => {}
            }
        }
        if bytes > 0 {
            self.context.stats.recover(READING);
        }
        Ok(())
    }

    /// Gives the bytes that it adds to the round.
    fn take(&mut self, record: &BorrowedMessage<'_>, queue: &mut WriteQueue) -> usize {
        let (offset, time) = (record.offset() as u64, record.timestamp().to_millis());
        let of_topic = self.held.get_mut(record.topic());
        let Some(partition) = of_topic.and_then(|held| held.get_mut(&record.partition())) else {
            return 0;
        };
        match partition.arrival(offset, time) {
            Arrival::Next => {}
            Arrival::PastStop => self.unsynced.extend(end_batch(partition, queue)),
            Arrival::Repeated => {
                partition.is_doubted = false;
                self.needs_commit = true;
                return 0;
            }
            Arrival::Unexpected => {
                partition.is_stale = true;
                self.unsynced.extend(end_batch(partition, queue));
                return 0;
            }
        }
        let event = self.decoder.event(record);
        partition.take(offset, time, event);
        event.body.len() + event.own.encoded().len()
    }

    /// True if there was one.
    fn follow_rebalance(&mut self) -> Result<bool, Rejoin> {
        let Some(rebalance) = self.member.rebalance.lock().take() else { return Ok(false) };
        self.awaits_assignment = !matches!(rebalance, Rebalance::Assigned(_));
        match rebalance {
            Rebalance::Failed(error) => Err(Rejoin(self.member.reporter.explain(error))),
            Rebalance::Revoked(gone) => {
                for entry in gone.elements() {
                    self.held.get_mut(entry.topic()).map(|held| held.remove(&entry.partition()));
                }
                Ok(true)
            }
            Rebalance::Assigned(partitions) => {
                if !partitions.is_empty() {
                    self.context.stats.recover(READING);
                }
                for partition in partitions {
                    let of_topic = self.held.entry(partition.topic.clone()).or_default();
                    of_topic.insert(partition.number, partition);
                }
                let held = self.partitions().count();
                tracing::info!("{}: holds {held} of the group's partitions", self.context.stats);
                self.needs_commit = true;
                Ok(true)
            }
        }
    }

    fn note(&mut self, error: &KafkaError) -> Result<(), Rejoin> {
        let cause = self.member.reporter.explain(error);
        match error.rdkafka_error_code() {
            _ if matches!(error, KafkaError::MessageConsumptionFatal(_)) => {
                return Err(Rejoin(cause));
            }
            Some(Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::Fatal) => {
                return Err(Rejoin(cause));
            }
            // One broker's absence is no failure; the client goes to another.
            Some(
                Code::BrokerTransportFailure
                | Code::AllBrokersDown
                | Code::Resolve
                | Code::OperationTimedOut
                | Code::Authentication
                | Code::SSL,
            ) => self.doubts_connection = true,
            _ => self.context.stats.fail(READING, cause),
        }
        Ok(())
    }

    fn check_connection(&mut self) {
        let topic = self.member.options.topics.0.first().map(String::as_str);
        match self.consumer.fetch_metadata(topic, REPLY_WITHIN) {
            Ok(_) => {
                self.doubts_connection = false;
                self.context.stats.recover(CONNECTING);
            }
            Err(_) => {
                let cause = self.member.reporter.explain("no broker answers");
                self.context.stats.fail(CONNECTING, cause);
            }
        }
    }

    /// Tells the group the offsets that the channels have synced.
    pub fn commit_synced(&mut self, queue: &WriteQueue) {
        let synced = self.unsynced.iter().take_while(|it| queue.has_synced(it.write)).count();
        for Unsynced { topic, number, offset, .. } in self.unsynced.drain(..synced) {
            if let Some(partition) = self.held.get_mut(&topic).and_then(|all| all.get_mut(&number))
            {
                partition.synced = offset;
                self.needs_commit = true;
            }
        }
        if self.needs_commit && !self.has_stale_partition() {
            match self.commit() {
                Ok(()) => self.context.stats.recover(COMMITTING),
                Err(error) => self.context.stats.fail(COMMITTING, error),
            }
        }
    }

    /// Waits for the answer, so that the group is never more than one round behind.
    fn commit(&mut self) -> Result<(), KafkaError> {
        let mut offsets = TopicPartitionList::new();
        for partition in self.partitions().filter(|partition| !partition.is_doubted) {
            let offset = Offset::Offset(partition.synced as i64);
            offsets.add_partition_offset(&partition.topic, partition.number, offset)?;
        }
        let outcome = match offsets.count() {
            0 => Ok(()),
            _ => self.consumer.commit(&offsets, CommitMode::Sync),
        };
        self.needs_commit = outcome.is_err();
        match outcome {
            Err(KafkaError::ConsumerCommit(Code::RebalanceInProgress)) => Ok(()),
            outcome => outcome,
        }
    }

    /// The client's position also passes the markers that end transactions.
    fn is_drained(&self) -> bool {
        let positions = self.consumer.position().unwrap_or_default();
        let is_at_end = |partition: &Partition| {
            let position = offset_in(&positions, (&partition.topic, partition.number));
            position.ok().flatten().unwrap_or(partition.first_to_fetch()) >= partition.end
        };
        !self.awaits_assignment && self.partitions().all(is_at_end)
    }
}

fn end_batch(partition: &mut Partition, queue: &mut WriteQueue) -> Option<Unsynced> {
    let (batch, change) = partition.end_batch()?;
    let (topic, number, offset) = (partition.topic.clone(), partition.number, partition.next);
    Some(Unsynced { write: queue.push(batch, vec![change]), topic, number, offset })
}
