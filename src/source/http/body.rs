//! The events in a request's body.

use std::collections::BTreeMap;
use std::fmt;

use axum::http::StatusCode;
use encoding_rs::UTF_8;
use serde::Deserialize;
use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::options::Format;
use crate::event::{Batch, BatchBuilder, Event, HeaderBuf};
use crate::source::text::{Encoding, LineRules, LineSplitter, OnUndecodable};

/// A status, and what to tell the client.
pub type Refused = (StatusCode, String);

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
    let (encoding, bom_len) = charset(content_type)?.with_bom_of(raw);
    let body = encoding.decode(&raw[bom_len..], OnUndecodable::Refuse);
    let body = body.ok_or_else(|| bad("the body is not valid in its charset".to_owned()))?;
    if format == Format::Lines {
        let rules =
            LineRules { max_line: usize::MAX, encoding: Encoding::Binary, ..LineRules::default() };
        return Ok(LineSplitter::split_whole(rules, &body).batch);
    }
    let mut json = serde_json::Deserializer::from_slice(&body);
    json.deserialize_seq(JsonEvents).and_then(|batch| json.end().map(|()| batch)).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        bad(format!(
            "at line {line}, column {column}: expected [{{\"headers\": {{…}}, \"body\": \"…\"}}]; \
             for plain lines, give the source format = \"lines\""
        ))
    })
}

/// Many clients say UTF-8 whatever they send, so such bytes pass through unchecked.
fn charset(content_type: &str) -> Result<Encoding, Refused> {
    let mut parameters = content_type.split(';').filter_map(|part| part.split_once('='));
    let label = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"));
    match label.map(|(_, label)| label.replace('"', "").parse()) {
        Some(Ok(Encoding::Named(named))) if named != UTF_8 => Ok(Encoding::Named(named)),
        Some(Ok(_)) | None => Ok(Encoding::ByBom),
        Some(Err(_)) => {
            Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, "unknown charset; send UTF-8".to_owned()))
        }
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
        let (mut batch, mut own) = (BatchBuilder::default(), HeaderBuf::default());
        while let Some(JsonEvent { headers, body }) = items.next_element()? {
            own.clear();
            for (name, value) in headers.into_iter().flatten() {
                if let Some(value) = value {
                    own.push_new(&name, text(value)?.as_bytes());
                }
            }
            let body = body.map(text).transpose()?.unwrap_or_default();
            batch.push(Event { body: body.as_bytes(), own: own.view(), ..Event::default() });
        }
        Ok(batch.finish(HeaderBuf::default()))
    }
}
