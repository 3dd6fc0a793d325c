//! Writes one `LogRecord` as a line of JSON, together with its resource and its scope.

use super::value::{Attribute, close, put_integer, put_object, put_value};
use super::wire::{self, Fault};
use crate::fields::document::push_quoted;

const NANOS_PER_SECOND: u64 = 1_000_000_000;
/// Each of these names stands for four severity numbers, from 1 on.
pub const SEVERITIES: [&str; 6] = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"];

/// The JSON that all records of one resource share.
pub struct Resource {
    /// The text `"service":"NAME",`, or nothing if the resource has no `service.name`.
    service: Vec<u8>,
    /// The object that becomes the line's `resource`.
    attributes: Vec<u8>,
}

/// The JSON that all records of one scope share.
pub struct Scope(Vec<u8>);

/// Writes the records of one request, and keeps its buffers from one record to the next.
pub struct RecordWriter<'a> {
    /// The line that was written last.
    pub line: Vec<u8>,
    attributes: Vec<Attribute<'a>>,
    arrival_ns: u64,
    /// The last record's time in whole seconds, and the same as text. Formatting a date is slow, and
    /// most records of a request share their second.
    second: Option<(u64, String)>,
}

#[derive(Default)]
struct Record<'a> {
    time_ns: u64,
    observed_ns: u64,
    severity_number: i32,
    severity: &'a [u8],
    body: &'a [u8],
    trace_id: &'a [u8],
    span_id: &'a [u8],
    event_name: &'a [u8],
}

impl Resource {
    pub fn parse(message: &[u8]) -> Result<Self, Fault> {
        let attributes = Attribute::all_in(message, 1)?;
        let mut resource = Self { service: Vec::new(), attributes: Vec::new() };
        put_object(&mut resource.attributes, &attributes, 0)?;
        if let Some(service) = attributes.iter().rfind(|it| it.key == b"service.name") {
            resource.service.extend(br#""service":"#);
            put_value(&mut resource.service, service.value, 0)?;
            resource.service.push(b',');
        }
        Ok(resource)
    }
}

impl Scope {
    pub fn parse(message: &[u8]) -> Result<Self, Fault> {
        let mut json = vec![b'{'];
        put_text(&mut json, br#""name":"#, wire::find(message, 1)?);
        put_text(&mut json, br#""version":"#, wire::find(message, 2)?);
        let attributes = Attribute::all_in(message, 3)?;
        if !attributes.is_empty() {
            json.extend(br#""attributes":"#);
            put_object(&mut json, &attributes, 0)?;
        }
        close(&mut json, b'}');
        Ok(Self(json))
    }
}

impl<'a> RecordWriter<'a> {
    pub fn new(arrival_ms: i64) -> Self {
        let arrival_ns = (arrival_ms as u64).saturating_mul(1_000_000);
        Self { line: Vec::new(), attributes: Vec::new(), arrival_ns, second: None }
    }

    /// Writes the record to `self.line`, and returns its time in epoch milliseconds.
    pub fn write(
        &mut self,
        message: &'a [u8],
        resource: &Resource,
        scope: &Scope,
    ) -> Result<u64, Fault> {
        let record = self.parse(message)?;
        let known_time = [record.time_ns, record.observed_ns].into_iter().find(|time| *time != 0);
        let time_ns = known_time.unwrap_or(self.arrival_ns);
        self.start_line(time_ns);
        let line = &mut self.line;
        put_text(line, br#""severity":"#, record.severity_name());
        if record.severity_number != 0 {
            line.extend_from_slice(br#""severity_number":"#);
            put_integer(line, record.severity_number.into());
            line.push(b',');
        }
        if !record.body.is_empty() {
            line.extend_from_slice(br#""body":"#);
            put_value(line, record.body, 0)?;
            line.push(b',');
        }
        line.extend_from_slice(&resource.service);
        put_id(line, br#""trace_id":"#, record.trace_id);
        put_id(line, br#""span_id":"#, record.span_id);
        put_text(line, br#""event_name":"#, record.event_name);
        line.extend_from_slice(br#""attributes":"#);
        put_object(line, &self.attributes, 0)?;
        line.extend_from_slice(br#","resource":"#);
        line.extend_from_slice(&resource.attributes);
        line.extend_from_slice(br#","scope":"#);
        line.extend_from_slice(&scope.0);
        line.push(b'}');
        Ok(time_ns / 1_000_000)
    }

    /// Reads a record, whose attributes go to `self.attributes`.
    fn parse(&mut self, message: &'a [u8]) -> Result<Record<'a>, Fault> {
        let mut record = Record::default();
        self.attributes.clear();
        wire::each_field(message, |number, value| {
            match number {
                1 => record.time_ns = value.fixed64()?,
                2 => record.severity_number = value.varint()? as i32,
                3 => record.severity = value.bytes()?,
                5 => record.body = value.bytes()?,
                6 => Attribute::add_to(&mut self.attributes, value.bytes()?)?,
                9 => record.trace_id = value.bytes()?,
                10 => record.span_id = value.bytes()?,
                11 => record.observed_ns = value.fixed64()?,
                12 => record.event_name = value.bytes()?,
                _ => {}
            }
            Ok(())
        })?;
        Ok(record)
    }

    fn start_line(&mut self, time_ns: u64) {
        let second = time_ns / NANOS_PER_SECOND;
        self.second.take_if(|(known, _)| *known != second);
        let (_, text) = self.second.get_or_insert_with(|| {
            let time = jiff::Timestamp::from_second(second as i64);
            let time = time.expect("64 bits of nanoseconds end in the year 2554");
            (second, time.to_string().replace('Z', "."))
        });
        self.line.clear();
        self.line.extend_from_slice(br#"{"time":""#);
        self.line.extend_from_slice(text.as_bytes());
        // Adding one second gives ten digits, of which the last nine are the zero-padded fraction.
        let fraction = NANOS_PER_SECOND + time_ns % NANOS_PER_SECOND;
        self.line.extend_from_slice(&itoa::Buffer::new().format(fraction).as_bytes()[1..]);
        self.line.extend_from_slice(br#"Z","#);
    }
}

impl Record<'_> {
    fn severity_name(&self) -> &[u8] {
        match self.severity_number {
            number @ 1..=24 if self.severity.is_empty() => {
                SEVERITIES[(number as usize - 1) / 4].as_bytes()
            }
            _ => self.severity,
        }
    }
}

/// Writes a member and a comma, unless the text is empty. `key` has its quotes and its colon.
#[inline]
fn put_text(out: &mut Vec<u8>, key: &[u8], text: &[u8]) {
    if !text.is_empty() {
        out.extend_from_slice(key);
        push_quoted(out, text);
        out.push(b',');
    }
}

/// Writes an id in hex as `put_text` writes text. An id of all zeros means that there is none.
#[inline]
fn put_id(out: &mut Vec<u8>, key: &[u8], id: &[u8]) {
    if id.iter().any(|byte| *byte != 0) {
        let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
        out.extend_from_slice(key);
        out.push(b'"');
        out.extend(id.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
        out.extend_from_slice(br#"","#);
    }
}
