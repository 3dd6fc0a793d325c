//! Sends events and sorts out the brokers' answers.

use std::collections::{BTreeSet, HashSet};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer, ProducerContext};

use super::batch_size::BatchSize;
use super::options::KafkaSink;
use crate::event::Event;
use crate::protocol::avro::put_event;
use crate::protocol::kafka::{
    KEY_HEADER, REPLY_WITHIN, Reporter, ValueFormat, is_topic_name, without_value,
};
use crate::sink::transport::{LogEntries, Settled, Transport};
use crate::telemetry::Stats;

/// The client never forgets a topic, and headers can name any number of them. Past this many, the
/// client is replaced.
const TOPICS_MAX: usize = 1000;
const POLL: Duration = Duration::from_millis(1);

pub struct KafkaTransport {
    options: KafkaSink,
    producer: BaseProducer<Answers>,
    batch_size: BatchSize,
    /// The topics that headers have named to this client.
    topics: HashSet<String>,
    /// Whether only one event is sent at a time, as it is until the first success and after a
    /// failure. This way, the events behind a stuck event are not repeated at each try.
    sends_singly: bool,
    datum: Vec<u8>,
}

#[derive(Default)]
struct Answers {
    reporter: Reporter,
    /// Each event's index, and the error if it was not written.
    received: Mutex<Vec<(usize, Option<Code>)>>,
}

#[derive(Clone, Copy)]
enum Outcome {
    Written { bytes: usize },
    Refused(&'static str),
    Failed(Code),
}

impl Outcome {
    /// If the broker turned down the event's batch, returns the reason for rejecting the event
    /// should it also fail alone.
    fn batch_refusal(self) -> Option<&'static str> {
        match self {
            Self::Failed(Code::MessageSizeTooLarge) => Some("too_large"),
            Self::Failed(Code::InvalidTimestamp) => Some("bad_timestamp"),
            Self::Failed(Code::InvalidRecord | Code::InvalidDifferentRecord) => Some("bad_record"),
            _ => None,
        }
    }
}

impl KafkaTransport {
    pub fn new(options: KafkaSink, stats: Arc<Stats>) -> Result<Self> {
        let batch_size = BatchSize::new(&options, stats);
        let producer = connect(&options, batch_size.bytes())?;
        Ok(Self {
            options,
            producer,
            batch_size,
            topics: HashSet::new(),
            sends_singly: true,
            datum: Vec::new(),
        })
    }

    /// Readies a client whose batches fit the topics of `events`. The size is fixed in a client, so
    /// a smaller one takes a new client.
    fn fit_batches(&mut self, events: &[Event<'_>]) -> Result<()> {
        let mut unasked = BTreeSet::new();
        if self.sends_singly || self.batch_size.was_refused {
            unasked.insert(self.options.topic.as_str());
        }
        if let Some(header) = &self.options.topic_header {
            let named = events.iter().filter_map(|it| str::from_utf8(it.header(header)?).ok());
            for topic in named.map(str::trim) {
                let is_due = self.batch_size.was_refused || !self.topics.contains(topic);
                if is_due && is_topic_name(topic) && unasked.len() <= TOPICS_MAX + 1 {
                    unasked.insert(topic);
                }
            }
        }
        if self.batch_size.fit(self.producer.client(), &unasked) {
            self.producer = connect(&self.options, self.batch_size.bytes())?;
        }
        Ok(())
    }

    /// Sends events, and finds those at fault. A broker turns down a whole batch for its size or
    /// for one record. Its events are then sent again by halves, so that only an event which fails
    /// alone is refused, and none is written twice.
    fn send_and_sift(&mut self, events: &[Event<'_>]) -> Vec<Outcome> {
        let mut outcomes = self.send_all(events);
        if events.len() == 1 {
            return vec![outcomes[0].batch_refusal().map_or(outcomes[0], Outcome::Refused)];
        }
        let is_suspect = |index: &usize| outcomes[*index].batch_refusal().is_some();
        let suspects: Vec<_> = (0..outcomes.len()).filter(is_suspect).collect();
        for half in suspects.chunks(suspects.len().div_ceil(2).max(1)) {
            let again: Vec<_> = half.iter().map(|&index| events[index]).collect();
            for (&index, outcome) in half.iter().zip(self.send_and_sift(&again)) {
                self.batch_size.was_refused |= matches!(
                    (outcomes[index], outcome),
                    (Outcome::Failed(Code::MessageSizeTooLarge), Outcome::Written { .. })
                );
                outcomes[index] = outcome;
            }
            if half.iter().any(|&index| matches!(outcomes[index], Outcome::Failed(_))) {
                break;
            }
        }
        outcomes
    }

    /// Sends events and waits for every answer. It may stop early, and then returns fewer outcomes
    /// than there are events.
    fn send_all(&mut self, events: &[Event<'_>]) -> Vec<Outcome> {
        let mut outcomes = Vec::with_capacity(events.len());
        for (index, event) in events.iter().enumerate() {
            match self.enqueue(index, event).unwrap_or_else(Outcome::Refused) {
                Outcome::Failed(Code::QueueFull) if index > 0 => break,
                outcome => outcomes.push(outcome),
            }
            if self.topics.len() > TOPICS_MAX {
                break;
            }
        }
        let awaited =
            outcomes.iter().filter(|outcome| matches!(outcome, Outcome::Written { .. })).count();
        while self.producer.context().received.lock().len() < awaited {
            self.producer.poll(POLL);
        }
        for (index, error) in self.producer.context().received.lock().drain(..) {
            if let Some((outcome, code)) = outcomes.get_mut(index).zip(error) {
                *outcome = Outcome::Failed(code);
            }
        }
        outcomes
    }

    /// Hands one event to the client. `Written` stands until the broker says otherwise. An error is
    /// the reason for rejecting the event.
    fn enqueue(&mut self, index: usize, event: &Event<'_>) -> Result<Outcome, &'static str> {
        let options = &self.options;
        let named = parsed::<String>(event, &options.topic_header, "bad_topic")?;
        let topic = named.as_ref().unwrap_or(&options.topic);
        if named.is_some() && !self.topics.contains(topic) {
            if !is_topic_name(topic) {
                return Err("bad_topic");
            }
            self.topics.insert(topic.clone());
        }
        let value = match options.format {
            ValueFormat::Body => event.body,
            ValueFormat::FlumeEvent => {
                self.datum.clear();
                put_event(&mut self.datum, event);
                &self.datum
            }
        };
        let mut record = BaseRecord::<[u8], _, _>::with_opaque_to(topic, index).payload(value);
        record.key = event.header(KEY_HEADER);
        record.timestamp = parsed(event, &options.timestamp_header, "bad_timestamp")?;
        if record.timestamp.is_some_and(i64::is_negative) {
            return Err("bad_timestamp");
        }
        let partition = parsed(event, &options.partition_header, "bad_partition")?;
        record.partition = partition.or(options.partition).map(i32::from);
        for (ours, key) in &options.record_headers {
            if let value @ Some(_) = event.header(ours) {
                let headers = record.headers.take().unwrap_or_else(OwnedHeaders::new);
                record.headers = Some(headers.insert(Header { key, value }));
            }
        }
        Ok(match self.producer.send(record).map_err(|(error, _)| code_of(&error)) {
            Ok(()) => Outcome::Written { bytes: value.len() },
            Err(Code::MessageSizeTooLarge) => Outcome::Refused("too_large"),
            Err(code) => Outcome::Failed(code),
        })
    }

    /// Tells a failure that is the event's own fault from one that the config or the cluster must
    /// mend.
    fn classify_failure(&self, event: &Event<'_>, code: Code) -> Outcome {
        let named = |header: &Option<String>| event.header(header.as_deref()?);
        let names_topic = named(&self.options.topic_header)
            .is_some_and(|topic| topic.trim_ascii() != self.options.topic.as_bytes());
        match code {
            Code::UnknownTopic
            | Code::UnknownTopicOrPartition
            | Code::InvalidTopic
            | Code::TopicAuthorizationFailed
                if names_topic =>
            {
                Outcome::Refused("bad_topic")
            }
            Code::UnknownPartition if named(&self.options.partition_header).is_some() => {
                Outcome::Refused("bad_partition")
            }
            _ => Outcome::Failed(code),
        }
    }

    fn explain(&self, error: impl std::fmt::Display) -> anyhow::Error {
        // Polling makes the client report its errors.
        self.producer.poll(POLL);
        self.producer.context().reporter.explain(error)
    }
}

impl Transport for KafkaTransport {
    fn probe(&mut self) -> Result<()> {
        let topic = &self.options.topic;
        let metadata = self.producer.client().fetch_metadata(Some(topic), REPLY_WITHIN);
        let metadata = metadata.map_err(|_| self.explain("no broker answers"))?;
        match metadata.topics().iter().find_map(|topic| topic.error()).map(Code::from) {
            // A topic without a leader is still being created.
            None | Some(Code::LeaderNotAvailable) => Ok(()),
            Some(code) => bail!("topic {topic}: {code}"),
        }
    }

    fn deliver(&mut self, mut events: &[Event<'_>], _: LogEntries<'_>) -> Result<Settled> {
        if self.topics.len() > TOPICS_MAX || self.producer.client().fatal_error().is_some() {
            self.producer = connect(&self.options, self.batch_size.bytes())?;
            self.topics.clear();
        }
        if self.sends_singly {
            self.probe()?;
            events = events.get(..1).unwrap_or_default();
        }
        self.fit_batches(events)?;
        let mut settled = Settled::default();
        for (event, outcome) in events.iter().zip(self.send_and_sift(events)) {
            let outcome = if let Outcome::Failed(code) = outcome {
                self.classify_failure(event, code)
            } else {
                outcome
            };
            self.sends_singly = matches!(outcome, Outcome::Failed(_));
            match outcome {
                Outcome::Written { bytes } => settled.bytes += bytes as u64,
                Outcome::Refused(reason) => settled.refused.push((settled.events, reason.into())),
                Outcome::Failed(code) if settled.events == 0 => {
                    return Err(self.explain(format_args!("cannot write to Kafka: {code}")));
                }
                Outcome::Failed(_) => break,
            }
            settled.events += 1;
        }
        Ok(settled)
    }
}

fn connect(options: &KafkaSink, batch_bytes: usize) -> Result<BaseProducer<Answers>> {
    let mut config = options.cluster().config(&[
        ("acks", "all"),
        ("enable.idempotence", "true"),
        // This is the Java client's partitioner, so that a key keeps its partition.
        ("partitioner", "murmur2_random"),
        ("message.timeout.ms", "30000"),
        ("topic.metadata.propagation.max.ms", "3000"),
    ]);
    config.set("batch.size", batch_bytes.to_string());
    // The sink waits for an answer to every record.
    config.set("delivery.report.only.error", "false");
    config.create_with_context(Answers::default()).map_err(without_value)
}

/// Parses the header that a config key names. Returns `None` if the key is not set or the event
/// lacks the header, and `refusal` if the value does not parse.
fn parsed<T: FromStr>(
    event: &Event<'_>,
    header: &Option<String>,
    refusal: &'static str,
) -> Result<Option<T>, &'static str> {
    let value = header.as_deref().and_then(|name| event.header(name));
    let parse = |value| str::from_utf8(value).ok()?.trim().parse().ok();
    value.map(|value| parse(value).ok_or(refusal)).transpose()
}

fn code_of(error: &KafkaError) -> Code {
    error.rdkafka_error_code().unwrap_or(Code::Unknown)
}

impl ClientContext for Answers {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.reporter.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.reporter.error(error, reason);
    }
}

impl ProducerContext for Answers {
    type DeliveryOpaque = usize;

    fn delivery(&self, answer: &DeliveryResult<'_>, index: usize) {
        let error = answer.as_ref().err().map(|(error, _)| code_of(error));
        self.received.lock().push((index, error));
    }
}
