//! Translates a request in OTLP's JSON to protobuf, so that both encodings give the same events.
//!
//! It takes what the Collector takes: keys in either spelling, numbers with or without quotes,
//! severities by name, and `null` for an absent field. Unknown keys are ignored.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use serde::de::IgnoredAny;

use super::record::SEVERITIES;
use super::request::{ExportRequest, Limits, TOO_LARGE, refusal};
use super::value::{DEPTH_MAX, TOO_DEEP};
use super::wire::{self, Fault, WRONG_TYPE};
use crate::fields::document::unescaped;
use crate::fields::{self, without_bom};
use crate::protocol::http::Refusal;

const NOT_JSON: Fault = "it is not valid JSON";
const NOT_A_NUMBER: Fault = "a number is malformed, or does not fit its field";

/// A field's key in lower case, its number and its type.
type Field = (&'static str, u64, Type);

#[derive(Clone, Copy)]
enum Type {
    One(Message),
    List(Message),
    Text,
    Bool,
    Integer,
    Double,
    Nanoseconds,
    Severity,
    Base64,
    Hex,
}

#[derive(Clone, Copy)]
enum Message {
    Request,
    ResourceLogs,
    Resource,
    ScopeLogs,
    Scope,
    Record,
    KeyValue,
    AnyValue,
    Array,
    Map,
}

impl Message {
    fn fields(self) -> &'static [Field] {
        use Type::{Base64, Bool, Double, Hex, Integer, List, Nanoseconds, One, Severity, Text};
        match self {
            Self::Request => &[("resourcelogs", 1, List(Self::ResourceLogs))],
            Self::ResourceLogs => &[
                ("resource", 1, One(Self::Resource)),
                ("scopelogs", 2, List(Self::ScopeLogs)),
                ("schemaurl", 3, Text),
            ],
            Self::Resource => &[("attributes", 1, List(Self::KeyValue))],
            Self::ScopeLogs => &[
                ("scope", 1, One(Self::Scope)),
                ("logrecords", 2, List(Self::Record)),
                ("schemaurl", 3, Text),
            ],
            Self::Scope => {
                &[("name", 1, Text), ("version", 2, Text), ("attributes", 3, List(Self::KeyValue))]
            }
            Self::Record => &[
                ("timeunixnano", 1, Nanoseconds),
                ("severitynumber", 2, Severity),
                ("severitytext", 3, Text),
                ("body", 5, One(Self::AnyValue)),
                ("attributes", 6, List(Self::KeyValue)),
                ("traceid", 9, Hex),
                ("spanid", 10, Hex),
                ("observedtimeunixnano", 11, Nanoseconds),
                ("eventname", 12, Text),
            ],
            Self::KeyValue => &[("key", 1, Text), ("value", 2, One(Self::AnyValue))],
            Self::AnyValue => &[
                ("stringvalue", 1, Text),
                ("boolvalue", 2, Bool),
                ("intvalue", 3, Integer),
                ("doublevalue", 4, Double),
                ("arrayvalue", 5, One(Self::Array)),
                ("kvlistvalue", 6, One(Self::Map)),
                ("bytesvalue", 7, Base64),
            ],
            Self::Array => &[("values", 1, List(Self::AnyValue))],
            Self::Map => &[("values", 1, List(Self::KeyValue))],
        }
    }

    /// Finds a field by its key in lowerCamelCase or in snake_case.
    fn field(self, key: &[u8]) -> Option<&'static Field> {
        let letters = || key.iter().filter(|byte| **byte != b'_').map(u8::to_ascii_lowercase);
        self.fields().iter().find(|(name, ..)| letters().eq(name.bytes()))
    }
}

struct Translator {
    unreadable: Vec<(Vec<u8>, Fault)>,
    has_unknown_keys: bool,
    events_max: usize,
}

pub fn translate(body: &[u8], limits: Limits) -> Result<ExportRequest, Refusal> {
    let json = without_bom(body).trim_ascii();
    if json.is_empty() {
        return Ok(ExportRequest::default());
    }
    if let Err(error) = serde_json::from_slice::<IgnoredAny>(json) {
        let at = format!("line {}, column {}", error.line(), error.column());
        return Err(Refusal::bad_request(format!("the request is not valid JSON, at {at}")));
    }
    let mut translator =
        Translator { unreadable: Vec::new(), has_unknown_keys: false, events_max: limits.events };
    let protobuf = translator.message(Message::Request, json, 0).map_err(refusal)?;
    let Translator { unreadable, has_unknown_keys, .. } = translator;
    Ok(ExportRequest { protobuf, unreadable, has_unknown_keys })
}

impl Translator {
    /// Translates an object that lies within `depth` of OTLP's arrays and maps.
    fn message(&mut self, message: Message, json: &[u8], depth: usize) -> Result<Vec<u8>, Fault> {
        let depth = depth + usize::from(matches!(message, Message::Array | Message::Map));
        if depth > DEPTH_MAX {
            return Err(TOO_DEEP);
        }
        let mut out = Vec::new();
        let mut has_unknown_key = false;
        let mut rest = json.strip_prefix(b"{").ok_or(WRONG_TYPE)?;
        while let Some(key) = take_value(&mut rest)? {
            let value = take_value(&mut rest)?.ok_or(NOT_JSON)?;
            let key = value_text(key);
            match message.field(&key) {
                None => has_unknown_key = true,
                Some(_) if value == b"null" => {}
                Some(&(_, number, Type::One(inner))) => {
                    wire::put_bytes(&mut out, number, &self.message(inner, value, depth)?);
                }
                Some(&(_, number, Type::List(inner))) => {
                    let mut items = value.strip_prefix(b"[").ok_or(WRONG_TYPE)?;
                    while let Some(item) = take_value(&mut items)? {
                        if let Some(item) = self.item(inner, item, depth)? {
                            wire::put_bytes(&mut out, number, &item);
                        }
                    }
                }
                Some(&(_, number, scalar)) => put_scalar(&mut out, number, scalar, value)?,
            }
        }
        match message {
            Message::Request | Message::ResourceLogs | Message::ScopeLogs => {
                self.has_unknown_keys |= has_unknown_key;
            }
            // Ignoring the unknown keys would lose all that the sender meant to say.
            Message::Record | Message::AnyValue if has_unknown_key && out.is_empty() => {
                return Err("a record or a value has only keys that OTLP does not know");
            }
            _ => {}
        }
        Ok(out)
    }

    /// Translates an item of a list. Returns `None` for a record, or a group of records, that is
    /// set aside as unreadable.
    fn item(
        &mut self,
        message: Message,
        json: &[u8],
        depth: usize,
    ) -> Result<Option<Vec<u8>>, Fault> {
        let earlier = self.unreadable.len();
        let can_be_rejected =
            matches!(message, Message::ResourceLogs | Message::ScopeLogs | Message::Record);
        match self.message(message, json, depth) {
            Err(fault) if can_be_rejected && fault != TOO_LARGE => {
                // The whole item is set aside, so any of its records that already are get dropped
                // from the list. Otherwise they would be kept twice.
                self.unreadable.truncate(earlier);
                self.unreadable.push((json.to_vec(), fault));
                if earlier < self.events_max { Ok(None) } else { Err(TOO_LARGE) }
            }
            outcome => outcome.map(Some),
        }
    }
}

/// Takes the next key or value from within an object or an array that is known to be valid. Returns
/// `None` at the closing bracket.
fn take_value<'a>(rest: &mut &'a [u8]) -> Result<Option<&'a [u8]>, Fault> {
    let start = rest.iter().position(|byte| !b" \t\r\n,:".contains(byte)).ok_or(NOT_JSON)?;
    *rest = &rest[start..];
    if matches!(rest[0], b']' | b'}') {
        return Ok(None);
    }
    let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
    values.next().and_then(Result::ok).ok_or(NOT_JSON)?;
    Ok(rest.split_off(..values.byte_offset()))
}

/// Returns a string's text, or any other value as it is written.
fn value_text(json: &[u8]) -> Cow<'_, [u8]> {
    match json {
        [b'"', inner @ .., b'"'] if inner.contains(&b'\\') => unescaped(inner).into(),
        [b'"', inner @ .., b'"'] => inner.into(),
        _ => json.into(),
    }
}

fn put_scalar(out: &mut Vec<u8>, number: u64, scalar: Type, json: &[u8]) -> Result<(), Fault> {
    let text = value_text(json);
    let is_string = json.starts_with(b"\"");
    match scalar {
        Type::Text if is_string => wire::put_bytes(out, number, &text),
        Type::Base64 if is_string => wire::put_bytes(out, number, &from_base64(&text)?),
        Type::Hex if is_string => wire::put_bytes(out, number, &from_hex(&text)?),
        Type::Bool if matches!(json, b"true" | b"false") => {
            wire::put_varint(out, number, (json == b"true").into());
        }
        Type::Integer => wire::put_varint(out, number, integer::<i64>(&text)? as u64),
        Type::Severity => wire::put_varint(out, number, severity(&text)? as u64),
        Type::Nanoseconds => wire::put_fixed64(out, number, integer(&text)?),
        Type::Double => wire::put_fixed64(out, number, double(&text)?.to_bits()),
        _ => return Err(WRONG_TYPE),
    }
    Ok(())
}

/// Reads a whole number exactly, also in a form such as `1.7e18`.
fn integer<T: TryFrom<i128>>(text: &[u8]) -> Result<T, Fault> {
    match fields::scaled_with_exponent(text, 0) {
        Some((number, is_exact)) if is_exact => number.try_into().map_err(|_| NOT_A_NUMBER),
        _ => Err(NOT_A_NUMBER),
    }
}

/// Reads a number, `NaN` or `Infinity`. A number such as `1e999` is too large, and is no infinity.
fn double(text: &[u8]) -> Result<f64, Fault> {
    let number: f64 = String::from_utf8_lossy(text).parse().map_err(|_| NOT_A_NUMBER)?;
    let has_overflowed = number.is_infinite() && text.iter().any(u8::is_ascii_digit);
    if has_overflowed { Err(NOT_A_NUMBER) } else { Ok(number) }
}

/// Reads a severity's number, or a name such as `SEVERITY_NUMBER_INFO2`.
fn severity(text: &[u8]) -> Result<i32, Fault> {
    let Some(name) = text.strip_prefix(b"SEVERITY_NUMBER_") else { return integer(text) };
    let number_if_in = |(first, range): (i32, &str)| match name.strip_prefix(range.as_bytes())? {
        [] => Some(first),
        &[digit @ b'2'..=b'4'] => Some(first + i32::from(digit - b'1')),
        _ => None,
    };
    let found = (1..).step_by(4).zip(SEVERITIES).find_map(number_if_in);
    found.or((name == b"UNSPECIFIED").then_some(0)).ok_or("a severity's name is unknown")
}

fn from_base64(text: &[u8]) -> Result<Vec<u8>, Fault> {
    let unpadded = text.strip_suffix(b"==").or(text.strip_suffix(b"=")).unwrap_or(text);
    let decoded = STANDARD_NO_PAD.decode(unpadded).or_else(|_| URL_SAFE_NO_PAD.decode(unpadded));
    decoded.map_err(|_| "a `bytesValue` is not base64")
}

fn from_hex(text: &[u8]) -> Result<Vec<u8>, Fault> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(&pair[0])? * 16 + digit(pair.get(1)?)?) as u8);
    text.chunks(2)
        .map(byte)
        .collect::<Option<_>>()
        .ok_or("the id of a trace or a span is not in hex")
}
