//! Writes and parses the record of a rejected event. Its JSON form is both a public contract and a
//! stored format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::options::RejectedFormat;
use super::text_or_bytes::{Base64, HeaderList, TextOrBytes};
use crate::base::{checksum, host};
use crate::channel::totals::Stamp;
use crate::event::{Event, Fact, Hidden};
use crate::telemetry::{OriginKey, RejectedExample, RejectedTally, Stats};

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub reason: String,
    pub detail: String,
    pub stage: Stage,
    pub sink: String,
    pub arrival_ms: i64,
    pub origin: Origin,
    pub headers: HeaderList,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    /// The body, in place of `body`, if it is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body_base64: Option<Base64>,
    /// What has become of the body, if it is not the true body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hidden: Option<Hidden>,
    pub replay: Trail,
}

/// The stage of the pipeline that rejected the event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Source,
    Interceptor,
    Selector,
    Sink,
}

/// Where a rejected event came from.
#[derive(Serialize, Deserialize)]
pub struct Origin {
    pub host: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// The first and last line of the range that holds the event, if `line` is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lines: Option<(u64, u64)>,
}

/// The part of a record that only a replay needs. Most fields hold one of the event's [`Fact`]s.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Trail {
    /// The writer id of the sink that kept the event. It tells this sink's records from those of
    /// other agents.
    pub writer: String,
    /// The number of headers, counted from the first, that the event shared with its batch.
    pub common_headers: usize,
    /// The headers that were set by interceptors which the event had not reached.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub later_headers: Vec<String>,
    /// The ids of the interceptors that the event had passed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub passed: Vec<String>,
    /// In a record of release 8b62334, the ids of the masks that have changed the only copy of the
    /// event. `anchored` and `lossy` are of that release too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub masks: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub anchored: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lossy: bool,
    /// Whether an earlier agent on the event's way rejected it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub upstream: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub channels: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub encoding: String,
    /// Whether the record is known to hold the event as it was rejected, openly or in `encrypted`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub whole: bool,
    /// This agent's source that took the event from the agent which rejected it. It is absent if
    /// other agents were in between.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
    /// The source under which an audit counts the event, if that is not the source in `origin`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_by: Option<String>,
    /// With `encrypted`, the checksum of the body that is shown, which tells if a user has edited it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body_checksum: Option<u32>,
    /// With `encrypted`, the checksum of the headers that are shown, which serves the same purpose.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headers_checksum: Option<u32>,
    /// The event as it was rejected, if the record does not show all of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encrypted: Option<String>,
}

impl HeaderList {
    /// Returns a checksum that ignores the order of the headers, which a JSON tool may change.
    pub fn checksum(&self) -> u32 {
        let mut sum = 0u32;
        for (name, value) in &self.0 {
            sum = sum.wrapping_add(checksum::of(&[name.as_bytes(), value.bytes()].join(&0)));
        }
        sum
    }
}

/// A rejected event, with what its sink knows about it.
pub struct Refused<'a> {
    pub event: Event<'a>,
    pub reason: &'a str,
    /// The sink's explanation. It is ignored if an earlier stage had rejected the event.
    pub detail: &'a str,
    /// The event's index in its frame. With `frame_events`, the index gives the event's line
    /// number.
    pub index: usize,
    pub frame_events: u32,
    pub arrival_ms: i64,
}

/// A writer of the records of one sink's rejected events.
pub struct RecordWriter {
    stats: Arc<Stats>,
    host: String,
    writer_id: u64,
}

impl RecordWriter {
    pub fn new(stats: Arc<Stats>, writer_id: u64) -> Self {
        Self { stats, host: host::name(), writer_id }
    }

    /// Appends the event's line to `out`.
    pub fn write(&self, refused: &Refused<'_>, format: RejectedFormat, out: &mut Vec<u8>) {
        match format {
            RejectedFormat::Text => out.extend_from_slice(refused.event.body),
            RejectedFormat::Json => serde_json::to_writer(&mut *out, &self.record(refused))
                .expect("a record has only strings for keys"),
        }
        out.push(b'\n');
    }

    /// Shows the event's reason, detail and origin in the status.
    pub fn show(&self, refused: &Refused<'_>) {
        let Record { reason, detail, origin, .. } = self.record(refused);
        let is_relayed = refused.event.fact(Fact::Host).is_some();
        let origin = if is_relayed { origin.describe_with_host() } else { origin.describe() };
        self.stats.note_rejection(reason, &detail, &origin);
    }

    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    /// Returns the key under which a tally counts the event. Its record gives the same key.
    pub fn origin_key<'a>(&'a self, event: &Event<'a>, reason: &'a str) -> OriginKey<'a> {
        OriginKey {
            reason,
            host: event.fact(Fact::Host).unwrap_or(&self.host),
            source: event.fact(Fact::Source).unwrap_or_default(),
            file: event.fact(Fact::File).unwrap_or_default(),
        }
    }

    pub fn example(&self, refused: &Refused<'_>) -> RejectedExample {
        self.record(refused).example()
    }

    fn record(&self, refused: &Refused<'_>) -> Record {
        let event = &refused.event;
        let text = |fact| event.fact(fact).map(str::to_owned);
        let list = |fact| -> Vec<_> {
            event.fact(fact).unwrap_or_default().split_whitespace().map(str::to_owned).collect()
        };
        let stage = match (event.rejected, event.fact(Fact::Stage)) {
            (None, _) => Stage::Sink,
            (Some(_), Some("interceptor")) => Stage::Interceptor,
            (Some(_), Some("selector")) => Stage::Selector,
            (Some(_), _) => Stage::Source,
        };
        let mut passed = list(Fact::Steps);
        let is_direct = event.fact(Fact::Upstream) == Some("direct");
        match stage {
            _ if event.fact(Fact::Upstream).is_some() && !is_direct => passed.clear(),
            Stage::Source => passed.clear(),
            // The event had entered the last of these interceptors, and had not come out.
            Stage::Interceptor => drop(passed.pop()),
            Stage::Selector | Stage::Sink => {}
        }
        let lines = event.fact(Fact::File).map(|_| event.lines()).unwrap_or_default();
        let range = lines.range();
        let only_line = range.and_then(|(first, last)| (first == last).then_some(first));
        let line = only_line.or_else(|| lines.line_at(refused.index, refused.frame_events));
        let headers: Vec<_> = event
            .headers()
            .map(|(name, value)| (name.to_owned(), TextOrBytes::new(value)))
            .collect();
        let channels = event.fact(Fact::Channels).unwrap_or_default().split_terminator('/');
        let body = str::from_utf8(event.body).ok();
        let added = event.fact(Fact::AddedHeaders);
        let later_headers = match added {
            Some(names) => names.lines().map(str::to_owned).collect(),
            None => event.common.stamped_after(passed.len()).map(str::to_owned).collect(),
        };
        let encrypted = text(Fact::Encrypted);
        let headers = HeaderList(headers);
        let read_by = Stamp::of(event.common).map(|stamp| stamp.origin.source);
        Record {
            reason: refused.reason.to_owned(),
            detail: if stage == Stage::Sink { refused.detail } else { event.detail() }.to_owned(),
            stage,
            sink: self.stats.name.clone(),
            arrival_ms: event.first_arrival_ms().unwrap_or(refused.arrival_ms),
            origin: Origin {
                host: text(Fact::Host).unwrap_or_else(|| self.host.clone()),
                source: text(Fact::Source),
                file: text(Fact::File),
                line,
                lines: if line.is_none() { range } else { None },
            },
            replay: Trail {
                writer: format!("{:016x}", self.writer_id),
                common_headers: headers.0.len() - event.own.iter().count(),
                later_headers,
                passed,
                masks: list(Fact::Masks),
                anchored: event.fact(Fact::Anchored).is_some(),
                upstream: event.fact(Fact::Upstream).is_some(),
                lossy: event.fact(Fact::Lossy).is_some(),
                channels: channels.map(str::to_owned).collect(),
                encoding: text(Fact::Encoding).unwrap_or_default(),
                whole: added.is_some(),
                via: if is_direct {
                    event.common.fact(Fact::Source).map(str::to_owned)
                } else {
                    None
                },
                read_by: read_by.filter(|source| Some(&**source) != event.fact(Fact::Source)),
                body_checksum: encrypted.as_ref().map(|_| checksum::of(event.body)),
                headers_checksum: encrypted.as_ref().map(|_| headers.checksum()),
                encrypted,
            },
            hidden: Hidden::of(event),
            headers,
            body: body.map(str::to_owned),
            body_base64: if body.is_none() { Some(Base64(event.body.to_vec())) } else { None },
        }
    }
}

impl Record {
    pub fn parse(line: &[u8]) -> anyhow::Result<Self> {
        let record: Self = serde_json::from_slice(line)?;
        let has_one_body = record.body.is_some() != record.body_base64.is_some();
        anyhow::ensure!(has_one_body, "it needs either `body` or `body_base64`");
        Ok(record)
    }

    pub fn count_in(&self, tally: &mut RejectedTally) {
        let Origin { host, source, file, .. } = &self.origin;
        let [source, file] = [source, file].map(|name| name.as_deref().unwrap_or_default());
        tally.add(OriginKey { reason: &self.reason, host, source, file }, 1, || self.example());
    }

    fn example(&self) -> RejectedExample {
        let detail = self.detail.clone();
        RejectedExample { line: self.origin.line, detail, upstream: self.replay.upstream }
    }

    /// Says where the event came from, with its host if the event came through another agent.
    pub fn describe_origin(&self) -> String {
        let is_relayed = self.replay.upstream || self.origin.host != host::name();
        if is_relayed { self.origin.describe_with_host() } else { self.origin.describe() }
    }

    pub fn body(&self) -> &[u8] {
        let bytes = self.body_base64.as_ref().map(|bytes| &bytes.0[..]);
        self.body.as_deref().map(str::as_bytes).or(bytes).unwrap_or_default()
    }
}

impl Origin {
    fn describe_with_host(&self) -> String {
        format!("{}:{}", self.host, self.describe())
    }

    fn describe(&self) -> String {
        match (&self.file, self.line, self.lines, &self.source) {
            (Some(file), Some(line), ..) => format!("{file}, line {line}"),
            (Some(file), _, Some((first, last)), _) => format!("{file}, lines {first} to {last}"),
            (Some(file), ..) => file.clone(),
            (.., Some(source)) => format!("source {source}"),
            _ => String::new(),
        }
    }
}
