//! One membership of the group. It takes records in rounds: gather them, check their topics, write
//! them, wait for the sync, and commit the offsets.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::member::{Member, Rebalance};
use super::offsets::{Offsets, PartitionName, offsets_in};
use super::partition::{Partition, Write};
use super::progress::Ends;
use super::record::Decoder;
use super::survey::Survey;
use crate::part::Context;
use crate::protocol::kafka::{REPLY_WITHIN, TopicId};
use crate::source::outlet::{Step, WriteId, WriteQueue};

/// The limit on gathering a round, which bounds both a record's wait and the rate of commits.
const LONGEST_ROUND: Duration = Duration::from_millis(100);
const CONNECTING: &str = "reaching Kafka";
const COMMITTING: &str = "committing offsets";
const MATCHING: &str = "matching topics";
pub const READING: &str = "reading from Kafka";

/// An error that ends the membership, after which the source joins the group again.
pub struct Rejoin(pub anyhow::Error);

pub struct Session {
    context: Context,
    consumer: Arc<BaseConsumer<Member>>,
    member: Arc<Member>,
    survey: Survey,
    decoder: Decoder,
    subscribed: Option<BTreeSet<String>>,
    /// The partitions assigned to this agent, by topic and number.
    held: BTreeMap<String, BTreeMap<i32, Partition>>,
    unsynced: VecDeque<Unsynced>,
    /// True until the first assignment, and again from each revocation to the next assignment.
    awaits_assignment: bool,
    doubts_connection: bool,
    /// Whether a round is gathered, and waits for the brokers to confirm the ids of its topics.
    awaits_check: bool,
    /// Whether some synced offset has not been committed to the group.
    needs_commit: bool,
}

/// An offset that may be committed once this write is synced.
struct Unsynced {
    write: WriteId,
    name: PartitionName,
    offset: u64,
}

impl Session {
    pub fn new(context: Context, consumer: BaseConsumer<Member>) -> io::Result<Self> {
        let member = consumer.context().clone();
        let options = member.options.clone();
        let observer = member.observer.clone();
        Ok(Self {
            survey: Survey::start(options, context.clone(), observer)?,
            context,
            consumer: Arc::new(consumer),
            decoder: Decoder::new(&member.options),
            member,
            subscribed: None,
            held: BTreeMap::new(),
            unsynced: VecDeque::new(),
            awaits_assignment: true,
            doubts_connection: false,
            awaits_check: false,
            needs_commit: false,
        })
    }

    /// Ends the last round, if it is synced, and gathers the next.
    pub fn step(&mut self, queue: &mut WriteQueue) -> Result<Step, Rejoin> {
        if !queue.is_written() {
            self.check_assignment()?;
        }
        if !queue.is_synced() {
            return Ok(Step::Blocked);
        }
        if !self.awaits_check {
            if let Some(partition) = self.partitions().find(|partition| partition.is_stale) {
                return Err(Rejoin(anyhow!(
                    "{partition} no longer holds the last record read from it, so it was made \
                     anew or cut short, and is read as a new one"
                )));
            }
            self.commit_synced(queue);
            if self.context.once && self.is_drained() {
                return Ok(Step::Finished);
            }
            if self.doubts_connection {
                self.check_connection();
            }
            self.follow_topics()?;
            self.gather()?;
        }
        self.awaits_check = !self.check_topics()?;
        if self.awaits_check {
            return Ok(Step::Idle(LONGEST_ROUND));
        }
        self.push_round(queue)?;
        Ok(Step::Worked)
    }

    pub fn caught_up_at_ms(&self) -> Option<i64> {
        self.survey.findings.lock().progress.caught_up_at_ms()
    }

    /// Subscribes by name to the topics that are to be read now.
    fn follow_topics(&mut self) -> Result<(), Rejoin> {
        let findings = self.survey.findings.lock();
        let Some(topics) = &findings.topics else { return Ok(()) };
        if findings.topics == self.subscribed {
            return Ok(());
        }
        let stats = &self.context.stats;
        let notice = topics.is_empty().then_some("no topic matches `topic_regex`");
        stats.warn_with_notice(MATCHING, notice.map(str::to_owned));
        if topics.is_empty() {
            self.consumer.unsubscribe();
        } else {
            let names: Vec<_> = topics.iter().map(String::as_str).collect();
            self.consumer.subscribe(&names).map_err(|error| Rejoin(error.into()))?;
        }
        self.subscribed = Some(topics.clone());
        Ok(())
    }

    /// Checks that the round's topics still have their ids, since the client silently goes on at
    /// the old offset in a topic that was made anew. Returns false if no broker answers.
    fn check_topics(&mut self) -> Result<bool, Rejoin> {
        let is_replaced = |partition: &Partition, ids: &BTreeMap<String, TopicId>| {
            let then_and_now = partition.topic_id().zip(ids.get(&partition.name.0));
            then_and_now.is_some_and(|(then, now)| then != now)
        };
        // The survey's ids may be older than the assignment, so a mismatch is only a reason to ask.
        let surveyed = self.survey.findings.lock().topic_ids.clone();
        let topics: BTreeSet<_> = (self.partitions())
            .filter(|partition| partition.topic_id().is_some())
            .filter(|partition| partition.has_unwritten() || is_replaced(partition, &surveyed))
            .map(|partition| partition.name.0.as_str())
            .collect();
        if topics.is_empty() {
            return Ok(true);
        }
        let ids = match self.member.observer.topic_ids(&topics) {
            Ok(ids) => ids,
            Err(error) => {
                self.context.stats.fail(CONNECTING, self.member.reporter.explain(error));
                self.doubts_connection = true;
                return Ok(false);
            }
        };
        match self.partitions().find(|partition| is_replaced(partition, &ids)) {
            Some(partition) => Err(Rejoin(anyhow!("topic {} was made anew", partition.name.0))),
            None => Ok(true),
        }
    }

    fn push_round(&mut self, queue: &mut WriteQueue) -> Result<(), Rejoin> {
        for partition in self.held.values_mut().flat_map(BTreeMap::values_mut) {
            for Write { batch, record_offsets, changes, offset } in partition.take_unwritten() {
                let write = queue.push_cuttable(batch, changes, move |position| {
                    record_offsets.partition_point(|offset| *offset < position) as u64
                });
                let name = partition.name.clone();
                self.unsynced.push_back(Unsynced { write, name, offset });
            }
        }
        if !queue.is_written() {
            self.check_assignment()?;
        }
        let positions = self.positions();
        self.survey.findings.lock().progress.set_positions(positions);
        Ok(())
    }

    fn has_stale_partition(&self) -> bool {
        self.partitions().any(|partition| partition.is_stale)
    }

    fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.held.values().flat_map(BTreeMap::values)
    }

    /// Fails if the group has taken the partitions away, since another member may be reading the
    /// same records by now.
    fn check_assignment(&self) -> Result<(), Rejoin> {
        if self.consumer.assignment_lost() {
            Err(Rejoin(anyhow!("the group has taken its partitions away")))
        } else {
            Ok(())
        }
    }

    /// Takes records until the round is full, its time is up, or the partitions move.
    fn gather(&mut self) -> Result<(), Rejoin> {
        let began = Instant::now();
        let limit = self.member.outlet.batch_bytes();
        let consumer = self.consumer.clone();
        let mut bytes = 0;
        while bytes < limit
            && let Some(time_left) = LONGEST_ROUND.checked_sub(began.elapsed())
        {
            match consumer.poll(time_left) {
                Some(Ok(record)) => bytes += self.take(&record),
                Some(Err(error)) => self.handle_error(&error)?,
                None if self.follow_rebalance()? => break,
                None => {}
            }
        }
        if bytes > 0 {
            self.context.stats.recover(READING);
        }
        Ok(())
    }

    /// Adds a record to its partition's batch, and returns the bytes that it adds to the round.
    fn take(&mut self, record: &BorrowedMessage<'_>) -> usize {
        let offset = record.offset() as u64;
        let time = record.timestamp().to_millis();
        let of_topic = self.held.get_mut(record.topic());
        let Some(partition) = of_topic.and_then(|held| held.get_mut(&record.partition())) else {
            return 0;
        };
        if !partition.is_new(offset, time) {
            self.needs_commit = true;
            return 0;
        }
        let event = self.decoder.event(record);
        partition.take(offset, time, event);
        event.body.len() + event.own.encoded().len()
    }

    /// Applies the rebalance that the last poll met. Returns true if there was one.
    fn follow_rebalance(&mut self) -> Result<bool, Rejoin> {
        let Some(rebalance) = self.member.rebalance.lock().take() else { return Ok(false) };
        self.awaits_assignment = !matches!(rebalance, Rebalance::Assigned(..));
        match rebalance {
            Rebalance::Failed(error) => Err(Rejoin(self.member.reporter.explain(error))),
            Rebalance::Revoked(gone) => {
                for entry in gone.elements() {
                    if let Some(of_topic) = self.held.get_mut(entry.topic()) {
                        of_topic.remove(&entry.partition());
                    }
                }
                Ok(true)
            }
            Rebalance::Assigned(partitions, at_ms) => {
                self.note_ends(&partitions, at_ms);
                if !partitions.is_empty() {
                    self.context.stats.recover(READING);
                }
                for partition in partitions {
                    let of_topic = self.held.entry(partition.name.0.clone()).or_default();
                    of_topic.insert(partition.name.1, partition);
                }
                let held = self.partitions().count();
                tracing::info!("{}: holds {held} of the group's partitions", self.context.stats);
                self.needs_commit = true;
                Ok(true)
            }
        }
    }

    /// Notes the ends of new partitions, since `--once` can be over before the survey has seen
    /// them.
    fn note_ends(&self, assigned: &[Partition], at_ms: i64) {
        let offsets = assigned
            .iter()
            .map(|partition| (partition.name.clone(), partition.extent.end))
            .collect();
        let progress = &mut self.survey.findings.lock().progress;
        progress.set_positions(None);
        progress.set_ends(Ends { at_ms, offsets });
    }

    fn handle_error(&mut self, error: &KafkaError) -> Result<(), Rejoin> {
        let cause = self.member.reporter.explain(error);
        match error.rdkafka_error_code() {
            _ if matches!(error, KafkaError::MessageConsumptionFatal(_)) => {
                return Err(Rejoin(cause));
            }
            Some(Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::Fatal) => {
                return Err(Rejoin(cause));
            }
            // One broker's absence is no failure, since the client goes to another.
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

    /// Commits the offsets that the channels have synced.
    pub fn commit_synced(&mut self, queue: &WriteQueue) {
        let synced =
            self.unsynced.iter().take_while(|offset| queue.has_synced(offset.write)).count();
        for Unsynced { name: (topic, number), offset, .. } in self.unsynced.drain(..synced) {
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

    /// Commits and waits for the answer, so that the group is never more than one round behind.
    fn commit(&mut self) -> Result<(), KafkaError> {
        let mut offsets = TopicPartitionList::new();
        for partition in self.partitions().filter(|partition| !partition.is_doubted) {
            let mut entry = offsets.add_partition(&partition.name.0, partition.name.1);
            entry.set_offset(Offset::Offset(partition.synced as i64))?;
            if let Some(commit_note) = &partition.note {
                entry.set_metadata(commit_note.text());
            }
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

    /// Returns how far each partition has been read, or `None` while the assignment is unknown.
    /// This asks the client, whose position also passes aborted records and the control records
    /// that end transactions.
    fn positions(&self) -> Option<Offsets> {
        let has_no_topic = self.subscribed.as_ref().is_some_and(BTreeSet::is_empty);
        if (self.awaits_assignment && !has_no_topic) || self.has_stale_partition() {
            return None;
        }
        let passed = self.consumer.position().and_then(|list| offsets_in(&list)).ok()?;
        let position = |partition: &Partition| {
            let passed = passed.get(&partition.name).copied();
            (partition.name.clone(), passed.unwrap_or(partition.first_to_fetch()))
        };
        Some(self.partitions().map(position).collect())
    }

    fn is_drained(&self) -> bool {
        self.positions().is_some_and(|positions| {
            self.partitions()
                .all(|partition| positions[&partition.name] >= partition.extent.stable_end)
        })
    }
}
