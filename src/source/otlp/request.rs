//! Turns a request into a batch, with one event for each record.
//!
//! A request holds `ResourceLogs`, which hold `ScopeLogs`, which hold `LogRecord`s. Any of the three
//! that cannot be read becomes one rejected event with the bytes as they were sent.

use super::record::{RecordWriter, Resource, Scope};
use super::wire::{self, Fault};
use crate::event::{Batch, BatchBuilder, Event, HeaderBuf, TIMESTAMP};
use crate::fields::{BAD_OTLP_RECORD, check_utf8};
use crate::protocol::http::Refusal;
use crate::protocol::net;

/// The field number of the list in a request.
const RESOURCE_LOGS: u64 = 1;
/// The field number of the resource in a `ResourceLogs`, and of the scope in a `ScopeLogs`.
const SHARED: u64 = 1;
/// The field number of the list in a `ResourceLogs` and in a `ScopeLogs`.
const ITEMS: u64 = 2;
/// About what a line's own keys, its time and its header take.
const LINE_OVERHEAD_BYTES: usize = 192;
/// The events of a request may take this many times `max_request`, or `BATCH_BYTES_MAX` if that is
/// more. They are larger than the request, because each has a copy of its resource.
const GROWTH_MAX: usize = 4;
const BATCH_BYTES_MAX: usize = 64 << 20;
pub const TOO_LARGE: Fault = "its records are too many or too large, once each has a copy of its \
                              resource; send fewer at once, or raise `max_request`";

#[derive(Clone, Copy)]
pub struct Limits {
    pub events: usize,
    pub batch_bytes: usize,
}

/// A request in protobuf.
#[derive(Default)]
pub struct ExportRequest {
    pub protobuf: Vec<u8>,
    /// The parts of a request in JSON that could not be translated, each with the reason.
    pub unreadable: Vec<(Vec<u8>, Fault)>,
    /// Whether a request in JSON has an unknown key outside its records, such as `resourceSpans`.
    pub has_unknown_keys: bool,
}

pub struct Decoded {
    pub batch: Batch,
    /// How many of the batch's events are rejected.
    pub rejected: u64,
}

struct Decoder<'a> {
    writer: RecordWriter<'a>,
    headers: HeaderBuf,
    batch: BatchBuilder,
    rejected: u64,
    /// What the batch may still take.
    room: Limits,
}

impl Limits {
    pub fn new(request_bytes_max: usize) -> Self {
        let batch_bytes = BATCH_BYTES_MAX.max(GROWTH_MAX * request_bytes_max);
        Self { events: net::events_max(request_bytes_max), batch_bytes }
    }
}

impl ExportRequest {
    pub fn new(protobuf: Vec<u8>) -> Self {
        Self { protobuf, ..Self::default() }
    }

    /// Estimates the size of the batch, without reading any record.
    pub fn batch_bytes(&self) -> usize {
        let mut bytes = self.protobuf.len();
        // Faults are ignored here, since `decode` finds and reports them.
        let _ = wire::each_numbered(&self.protobuf, RESOURCE_LOGS, |resource_logs| {
            let resource = shared_part(resource_logs).unwrap_or_default();
            let _ = wire::each_numbered(resource_logs, ITEMS, |scope_logs| {
                let scope = shared_part(scope_logs).unwrap_or_default();
                let added = resource.len() + scope.len() + LINE_OVERHEAD_BYTES;
                let _ = wire::each_numbered(scope_logs, ITEMS, |_| {
                    bytes = bytes.saturating_add(added);
                    Ok(())
                });
                Ok(())
            });
            Ok(())
        });
        bytes
    }

    /// `arrival_ms` becomes the time of the records that have none.
    pub fn decode(&self, limits: Limits, arrival_ms: i64) -> Result<Decoded, Refusal> {
        let mut decoder = Decoder {
            writer: RecordWriter::new(arrival_ms),
            headers: HeaderBuf::default(),
            batch: BatchBuilder::with_capacity(self.batch_bytes().min(limits.batch_bytes)),
            rejected: 0,
            room: limits,
        };
        for (part, fault) in &self.unreadable {
            decoder.reject(part, fault).map_err(refusal)?;
        }
        wire::each_numbered(&self.protobuf, RESOURCE_LOGS, |logs| decoder.add_resource_logs(logs))
            .map_err(refusal)?;
        let batch = decoder.batch.finish(HeaderBuf::default());
        Ok(Decoded { batch, rejected: decoder.rejected })
    }
}

/// Returns the answer to a request that cannot be taken as a whole.
pub fn refusal(fault: Fault) -> Refusal {
    let cause = format!("cannot take the request: {fault}");
    if fault == TOO_LARGE { Refusal::too_large(cause) } else { Refusal::bad_request(cause) }
}

/// A part that cannot be read becomes a rejected event, so these methods fail only if the batch is
/// over its limits.
impl<'a> Decoder<'a> {
    fn add_resource_logs(&mut self, logs: &'a [u8]) -> Result<(), Fault> {
        match shared_part(logs).and_then(|resource| Resource::parse(&resource)) {
            Ok(resource) => {
                wire::each_numbered(logs, ITEMS, |logs| self.add_scope_logs(logs, &resource))
            }
            Err(fault) => self.reject(logs, fault),
        }
    }

    fn add_scope_logs(&mut self, logs: &'a [u8], resource: &Resource) -> Result<(), Fault> {
        match shared_part(logs).and_then(|scope| Scope::parse(&scope)) {
            Ok(scope) => {
                wire::each_numbered(logs, ITEMS, |record| self.add_record(record, resource, &scope))
            }
            Err(fault) => self.reject(logs, fault),
        }
    }

    fn add_record(
        &mut self,
        record: &'a [u8],
        resource: &Resource,
        scope: &Scope,
    ) -> Result<(), Fault> {
        let time_ms = match self.writer.write(record, resource, scope) {
            Ok(time_ms) => time_ms,
            Err(fault) => return self.reject(record, fault),
        };
        self.take_room(self.writer.line.len())?;
        self.headers.clear();
        self.headers.push_new(TIMESTAMP, itoa::Buffer::new().format(time_ms).as_bytes());
        let event = Event { body: &self.writer.line, own: self.headers.view(), ..Event::default() };
        match check_utf8(event.body) {
            Ok(()) => self.batch.push(event),
            Err(rejection) => {
                self.rejected += 1;
                self.batch.push_rejected(event, rejection.reason, &rejection.detail);
            }
        }
        Ok(())
    }

    fn reject(&mut self, part: &[u8], fault: Fault) -> Result<(), Fault> {
        self.take_room(part.len() + LINE_OVERHEAD_BYTES)?;
        self.rejected += 1;
        self.batch.push_rejected(Event { body: part, ..Event::default() }, BAD_OTLP_RECORD, fault);
        Ok(())
    }

    fn take_room(&mut self, bytes: usize) -> Result<(), Fault> {
        self.room.events = self.room.events.checked_sub(1).ok_or(TOO_LARGE)?;
        self.room.batch_bytes = self.room.batch_bytes.checked_sub(bytes).ok_or(TOO_LARGE)?;
        Ok(())
    }
}

/// Returns the resource or the scope, which may come after the items that share it. This also
/// checks that the list of items can be read to its end.
fn shared_part(logs: &[u8]) -> Result<Vec<u8>, Fault> {
    wire::each_numbered(logs, ITEMS, |_| Ok(()))?;
    // Protobuf lets a message come in several pieces, which mean the same as their bytes joined.
    let mut joined = Vec::new();
    wire::each_numbered(logs, SHARED, |piece| {
        joined.extend_from_slice(piece);
        Ok(())
    })?;
    Ok(joined)
}
