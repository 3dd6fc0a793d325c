//! The events in a request's body.

use std::collections::BTreeMap;
use std::fmt;

use axum::http::StatusCode;
use encoding_rs::{Encoding, UTF_8};
use serde::Deserialize;
use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{Format, Refused};
use crate::base::varint;
use crate::event::{Batch, BatchBuilder, Event, HeaderBuf, Headers};
use crate::source::text::lines::{LinePosition, LineRules, LineSplitter};

/// Flume's form. Any other member is refused, since its data would be lost.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonEvent<'a> {
    #[serde(borrow)]
    headers: Option<BTreeMap<String, Option<&'a RawValue>>>,
    #[serde(borrow)]
    body: Option<&'a RawValue>,
}

/// Builds the batch while the array is read, so that tiny events take no more room than they had.
struct JsonEvents;

pub fn events(raw: &[u8], content_type: &str, format: Format) -> Result<Batch, Refused> {
    let bad = |cause: String| (StatusCode::BAD_REQUEST, cause);
    let (encoding, bom_len) = Encoding::for_bom(raw).unwrap_or((charset(content_type)?, 0));
    let (mut body, decoded) = (&raw[bom_len..], (encoding != UTF_8).then_some(encoding));
    let decode = |encoding: &'static Encoding| {
        (encoding.decode_without_bom_handling_and_without_replacement(&raw[bom_len..]))
            .ok_or_else(|| bad(format!("the body is not valid {}", encoding.name())))
    };
    let text = decoded.map(decode).transpose()?;
    body = text.as_ref().map_or(body, |text| text.as_bytes());
    if format == Format::Lines {
        let rules = LineRules { max_line: usize::MAX, ..LineRules::default() };
        let (mut splitter, len) = (LineSplitter::new(rules, LinePosition::default()), body.len());
        splitter.fill(&mut body, len).map_err(|error| bad(error.to_string()))?;
        return Ok(splitter.take(true).batch);
    }
    let mut json = serde_json::Deserializer::from_slice(body);
    json.deserialize_seq(JsonEvents).and_then(|batch| json.end().map(|()| batch)).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        bad(format!(
            "at line {line}, column {column}: expected [{{\"headers\": {{…}}, \"body\": \"…\"}}]; \
             for plain lines, give the source format = \"lines\""
        ))
    })
}

fn charset(content_type: &str) -> Result<&'static Encoding, Refused> {
    let mut parameters = content_type.split(';').filter_map(|part| part.split_once('='));
    match parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset")) {
        None => Ok(UTF_8),
        Some((_, label)) => Encoding::for_label_no_replacement(label.replace('"', "").as_bytes())
            .ok_or((StatusCode::UNSUPPORTED_MEDIA_TYPE, "unknown charset; send UTF-8".to_owned())),
    }
}

/// A string's content, or any other value as it is written.
fn text<E: serde::de::Error>(value: &RawValue) -> Result<String, E> {
    match value.get() {
        quoted if quoted.starts_with('"') => serde_json::from_str(quoted).map_err(E::custom),
        other => Ok(other.to_owned()),
    }
}

impl<'de> Visitor<'de> for JsonEvents {
    type Value = Batch;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of events")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Batch, A::Error> {
        let (mut batch, mut own) = (BatchBuilder::default(), Vec::new());
        while let Some(JsonEvent { headers, body }) = items.next_element()? {
            own.clear();
            for (name, value) in headers.into_iter().flatten() {
                if let Some(value) = value {
                    varint::put_bytes(&mut own, name.as_bytes());
                    varint::put_bytes(&mut own, text(value)?.as_bytes());
                }
            }
            let body = body.map(text).transpose()?.unwrap_or_default();
            let own = Headers::from_encoded(&own);
            batch.push(Event { body: body.as_bytes(), own, ..Event::default() });
        }
        Ok(batch.finish(HeaderBuf::default()))
    }
}
