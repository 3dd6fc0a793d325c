//! Bodies in JSON. Each item goes into the batch as it is read, so tiny ones take little room.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::refused::{Refused, bad_request};
use crate::event::{Batch, BatchBuilder, Event, HeaderBuf};
use crate::protocol::avro::HEADERS_MAX;

/// Flume's form. Any other member is refused, since its data would be lost.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FlumeEvent<'a> {
    #[serde(borrow)]
    headers: Option<JsonHeaders<'a>>,
    #[serde(borrow)]
    body: Option<&'a RawValue>,
}

#[derive(Default)]
struct JsonHeaders<'a>(BTreeMap<String, Option<&'a RawValue>>);

/// Hands each item of an array to a function.
struct EachItem<T, F>(F, PhantomData<T>);

pub fn flume_events(json: &[u8]) -> Result<Batch, Refused> {
    let (mut batch, mut own) = (BatchBuilder::default(), HeaderBuf::default());
    let outcome = each_item(json, |FlumeEvent { headers, body }| {
        own.clear();
        for (name, value) in headers.unwrap_or_default().0 {
            if let Some(value) = value {
                own.push_new(&name, text(value)?.as_bytes());
            }
        }
        let body = body.map(text).transpose()?.unwrap_or_default();
        batch.push(Event { body: body.as_bytes(), own: own.view(), ..Event::default() });
        Ok(())
    });
    outcome.map(|()| batch.finish(HeaderBuf::default())).map_err(|error| {
        let expected = format!(
            "[{{\"headers\": {{…}}, \"body\": \"…\"}}], with at most {HEADERS_MAX} headers each; \
             for other bodies, give the source format = \"json_records\" or \"lines\""
        );
        malformed(&error, &expected)
    })
}

/// An array of objects, or objects one after another. Each is an event's body, on one line.
pub fn records(json: &[u8]) -> Result<Batch, Refused> {
    let (mut batch, mut line) = (BatchBuilder::default(), String::new());
    let mut push = |record: &RawValue| {
        if !record.get().starts_with('{') {
            return Err(serde_json::Error::custom("not an object"));
        }
        // A string holds no bare line end, so this takes only white space away.
        line.clear();
        line.extend(record.get().split(['\n', '\r']).map(str::trim_ascii));
        batch.push(Event { body: line.as_bytes(), ..Event::default() });
        Ok(())
    };
    let outcome = match json.trim_ascii_start().starts_with(b"[") {
        true => each_item(json, &mut push),
        false => serde_json::Deserializer::from_slice(json)
            .into_iter()
            .try_for_each(|record| push(record?)),
    };
    let expected = "an array of objects, or objects one after another";
    outcome
        .map(|()| batch.finish(HeaderBuf::default()))
        .map_err(|error| malformed(&error, expected))
}

/// The parser's own words are left out, since they can quote the body into the log.
fn malformed(error: &serde_json::Error, expected: &str) -> Refused {
    bad_request(match (error.line(), error.column()) {
        (0, _) => format!("expected {expected}"),
        (line, column) => format!("at line {line}, column {column}: expected {expected}"),
    })
}

/// A string's content, or any other value as it is written.
fn text(value: &RawValue) -> serde_json::Result<String> {
    match value.get() {
        quoted if quoted.starts_with('"') => serde_json::from_str(quoted),
        other => Ok(other.to_owned()),
    }
}

fn each_item<'de, T: Deserialize<'de>>(
    json: &'de [u8],
    take: impl FnMut(T) -> serde_json::Result<()>,
) -> serde_json::Result<()> {
    let mut parser = serde_json::Deserializer::from_slice(json);
    parser.deserialize_seq(EachItem(take, PhantomData))?;
    parser.end()
}

impl<'de, T, F> Visitor<'de> for EachItem<T, F>
where
    T: Deserialize<'de>,
    F: FnMut(T) -> serde_json::Result<()>,
{
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            // A new error gets its position in the whole body.
            (self.0)(item).map_err(|_| A::Error::custom("a bad item"))?;
        }
        Ok(())
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for JsonHeaders<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for JsonHeaders<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of headers")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = entries.next_entry()? {
            self.0.insert(name, value);
            if self.0.len() > HEADERS_MAX {
                return Err(A::Error::custom("too many headers"));
            }
        }
        Ok(self)
    }
}
