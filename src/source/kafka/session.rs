//! Takes records in rounds: gather, write, sync, then tell the group.
//!
//! What is not yet written can always be dropped, since Kafka gives it again. So whatever goes
//! wrong, the remedy is the same: leave the group, join it again, and resume from the cursors.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{future, io};

use anyhow::{Context as _, Result, anyhow};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::member::{Member, Rebalance, offset_in};
use super::options::KafkaSource;
use super::partition::{Arrival, Partition};
use super::record::Decoder;
use crate::base::backoff::Backoff;
use crate::part::{Context, Runner};
use crate::protocol::kafka::REPLY_WITHIN;
use crate::source::Outlet;

/// Bounds both a record's wait and the rate of commits.
const LONGEST_ROUND: Duration = Duration::from_millis(100);
const CONNECTING: &str = "reaching Kafka";
const COMMITTING: &str = "committing offsets";
const READING: &str = "reading from Kafka";

/// Why a membership ends.
enum End {
    Finished,
    Rejoin(anyhow::Error),
    Unwritable(io::Error),
}

struct Session<'a> {
    context: &'a Context,
    consumer: &'a BaseConsumer<Member>,
    member: &'a Member,
    decoder: Decoder,
    /// By topic and number.
    held: BTreeMap<String, BTreeMap<i32, Partition>>,
    /// Until the first assignment, and from a revocation to the next.
    awaits_assignment: bool,
    doubts_connection: bool,
    /// The group lacks some offset that it could be told.
    owes_commit: bool,
}

pub fn open(options: KafkaSource, context: Context, outlet: Outlet) -> Result<Runner> {
    let outlet = Arc::new(outlet);
    let mut consumer = Member::join(options, outlet.clone())?;
    Ok(Box::new(move || {
        let mut backoff = Backoff::default();
        loop {
            let mut session = Session::new(&context, &consumer);
            let Err(end) = session.run();
            let options = match session.partitions().any(|partition| partition.is_stale) {
                true => session.member.options_from_the_start(),
                false => session.member.options.clone(),
            };
            leave(consumer)?;
            match end {
                End::Finished => return Ok(()),
                End::Unwritable(error) => return Err(error).context("cannot write to its channel"),
                End::Rejoin(cause) => {
                    context.stats.fail(READING, format!("{cause}; joining again"))
                }
            }
            context.wait(backoff.next_delay(), future::pending::<()>());
            consumer = Member::join(options, outlet.clone())?;
        }
    }))
}

/// Saying goodbye to the group takes long when the brokers are away.
fn leave(consumer: BaseConsumer<Member>) -> io::Result<()> {
    let (left, has_left) = mpsc::channel::<()>();
    std::thread::Builder::new().spawn(move || drop((consumer, left)))?;
    let _ = has_left.recv_timeout(REPLY_WITHIN);
    Ok(())
}

impl<'a> Session<'a> {
    fn new(context: &'a Context, consumer: &'a BaseConsumer<Member>) -> Self {
        let member = consumer.context();
        Self {
            context,
            consumer,
            member,
            decoder: Decoder::new(&member.options),
            held: BTreeMap::new(),
            awaits_assignment: true,
            doubts_connection: false,
            owes_commit: false,
        }
    }

    fn run(&mut self) -> Result<Infallible, End> {
        loop {
            self.gather()?;
            self.write()?;
            if self.context.stop.is_cancelled() || (self.context.once && self.is_drained()) {
                return Err(End::Finished);
            }
            if self.doubts_connection {
                self.check_connection();
            }
        }
    }

    fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.held.values().flat_map(BTreeMap::values)
    }

    fn gather(&mut self) -> Result<(), End> {
        let (began, limit) = (Instant::now(), self.member.outlet.batch_bytes());
        let mut bytes = 0;
        while bytes < limit
            && let Some(patience) = LONGEST_ROUND.checked_sub(began.elapsed())
        {
            match self.consumer.poll(patience) {
                Some(Ok(record)) => bytes += self.take(&record)?,
                Some(Err(error)) => self.note(&error)?,
                None => self.follow_rebalance()?,
            }
        }
        if bytes > 0 {
            self.context.stats.recover(READING);
        }
        Ok(())
    }

    /// Gives the bytes that it adds to the round.
    fn take(&mut self, record: &BorrowedMessage<'_>) -> Result<usize, End> {
        let (offset, time) = (record.offset() as u64, record.timestamp().to_millis());
        loop {
            let of_topic = self.held.get_mut(record.topic());
            let Some(partition) = of_topic.and_then(|held| held.get_mut(&record.partition()))
            else {
                return Ok(0);
            };
            match partition.arrival(offset, time) {
                Arrival::Next => {
                    let event = self.decoder.event(record);
                    partition.take(offset, time, event);
                    return Ok(event.body.len() + event.own.encoded().len());
                }
                Arrival::Repeated => {
                    partition.is_doubted = false;
                    self.owes_commit = true;
                    return Ok(0);
                }
                Arrival::Unexpected => partition.is_stale = true,
                Arrival::PastStop => {}
            }
            self.write()?;
        }
    }

    fn follow_rebalance(&mut self) -> Result<(), End> {
        let Some(rebalance) = self.member.rebalance.lock().take() else { return Ok(()) };
        self.awaits_assignment = !matches!(rebalance, Rebalance::Assigned(_));
        match rebalance {
            Rebalance::Failed(error) => Err(End::Rejoin(self.member.reporter.explain(error))),
            Rebalance::Revoked(gone) => {
                for entry in gone.elements() {
                    self.held.get_mut(entry.topic()).map(|held| held.remove(&entry.partition()));
                }
                Ok(())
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
                self.owes_commit = true;
                self.write()
            }
        }
    }

    fn note(&mut self, error: &KafkaError) -> Result<(), End> {
        let cause = self.member.reporter.explain(error);
        match error.rdkafka_error_code() {
            _ if matches!(error, KafkaError::MessageConsumptionFatal(_)) => {
                return Err(End::Rejoin(cause));
            }
            Some(Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::Fatal) => {
                return Err(End::Rejoin(cause));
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

    /// Writes a frame for each partition that has news, waits for the sync, and commits.
    fn write(&mut self) -> Result<(), End> {
        let (context, outlet) = (self.context, &self.member.outlet);
        let mut progress: Vec<_> = outlet.channels.iter().map(|channel| channel.watch()).collect();
        let mut await_progress = || {
            let changes = progress.iter_mut().map(|watch| Box::pin(watch.changed()));
            context.wait(LONGEST_ROUND, futures::future::select_all(changes));
        };
        let (mut pending_writes, mut outcome) = (Vec::new(), Ok(()));
        'partitions: for partition in self.held.values_mut().flat_map(BTreeMap::values_mut) {
            let Some((batch, change)) = partition.end_batch() else { continue };
            let mut pending = outlet.prepare(batch, vec![change]).map_err(End::Unwritable)?;
            loop {
                if self.consumer.assignment_lost() {
                    outcome = Err(End::Rejoin(anyhow!("the group has taken its partitions away")));
                    break 'partitions;
                } else if pending.try_write().map_err(End::Unwritable)? {
                    break;
                } else if context.stop.is_cancelled() {
                    outcome = Err(End::Finished);
                    break 'partitions;
                }
                await_progress();
            }
            partition.written = partition.next;
            pending_writes.push(pending);
        }
        while !pending_writes.iter().all(|pending| pending.is_synced()) {
            await_progress();
        }
        if let Some(partition) = self.partitions().find(|partition| partition.is_stale) {
            return Err(End::Rejoin(anyhow!(
                "{partition} no longer holds the last record read from it, so it was made anew or \
                 cut short, and is read as a new one"
            )));
        }
        if self.owes_commit || !pending_writes.is_empty() {
            match self.commit() {
                Ok(()) => context.stats.recover(COMMITTING),
                Err(error) => context.stats.fail(COMMITTING, error),
            }
        }
        outcome
    }

    /// Waits for the answer, so that the group is never more than one round behind.
    fn commit(&mut self) -> Result<(), KafkaError> {
        let mut offsets = TopicPartitionList::new();
        for partition in self.partitions().filter(|partition| !partition.is_doubted) {
            let offset = Offset::Offset(partition.written as i64);
            offsets.add_partition_offset(&partition.topic, partition.number, offset)?;
        }
        let outcome = match offsets.count() {
            0 => Ok(()),
            _ => self.consumer.commit(&offsets, CommitMode::Sync),
        };
        self.owes_commit = outcome.is_err();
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
