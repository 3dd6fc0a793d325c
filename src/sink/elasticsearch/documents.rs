//! Writes each event as an action and a document of a bulk request.

use std::io::Write;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use schemars::JsonSchema;
use serde::Deserialize;

use super::index_name::{IndexNamer, bad_timestamp};
use crate::event::{Event, TIMESTAMP};
use crate::fields::document::{Document, FieldPath, Index, push_quoted};
use crate::fields::{Rejection, check_utf8, integer};
use crate::sink::transport::LogEntry;

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "DocumentInput")]
pub enum Input {
    /// A body that starts with `{` is JSON, and any other is text.
    #[default]
    Auto,
    /// The body is a JSON object, which is the document.
    Json,
    /// The body becomes the field `message`.
    Text,
}

#[derive(Clone)]
pub struct DocumentRules {
    pub input: Input,
    pub time_field: Option<FieldPath>,
    pub headers_field: Option<FieldPath>,
}

pub struct DocumentWriter {
    rules: DocumentRules,
    namer: IndexNamer,
    json_index: Index,
}

/// Returns the id of an event's document. Ids rise along the log, which the server stores best.
///
/// The form must never change: after an upgrade, the sink sends again what the release before it
/// had sent since its last save.
fn document_id(entry: &LogEntry) -> String {
    let mut id = Vec::with_capacity(28);
    id.extend(entry.channel_id.to_be_bytes());
    id.extend(entry.frame_offset.to_be_bytes());
    // A data folder that was copied or restored has other events at the same offsets. Without the
    // digest, the server would take them for repeats.
    id.extend(entry.frame_digest.to_be_bytes());
    id.extend(entry.index.to_be_bytes());
    BASE64_URL_SAFE_NO_PAD.encode(id)
}

impl DocumentWriter {
    pub fn new(rules: DocumentRules, namer: IndexNamer) -> Self {
        Self { rules, namer, json_index: Index::default() }
    }

    /// Returns whether the event is a blank line that holds no document.
    pub fn passes_over(&self, event: &Event<'_>) -> bool {
        self.rules.input != Input::Text && event.body.trim_ascii_start().is_empty()
    }

    /// Appends the event's two lines to `out`, or else nothing.
    pub fn write(
        &mut self,
        event: &Event<'_>,
        entry: &LogEntry,
        out: &mut Vec<u8>,
    ) -> Result<(), Rejection> {
        let start = out.len();
        self.write_lines(event, entry, out).inspect_err(|_| out.truncate(start))
    }

    fn write_lines(
        &mut self,
        event: &Event<'_>,
        entry: &LogEntry,
        out: &mut Vec<u8>,
    ) -> Result<(), Rejection> {
        let ms = time_ms(event, entry)?;
        out.extend(br#"{"create":{"_index":"#);
        push_quoted(out, self.namer.name(event, ms)?.as_bytes());
        out.extend(br#","_id":"#);
        push_quoted(out, document_id(entry).as_bytes());
        out.extend(b"}}\n{");

        let object = self.read_object(event.body)?;
        let document = object.map(|object| Document::new(object, &self.json_index));
        let lacks = |field: &&FieldPath| document.is_none_or(|json| json.find(field).is_none());
        if let Some(field) = self.rules.time_field.as_ref().filter(lacks) {
            let time = jiff::Timestamp::from_millisecond(ms).map_err(|_| bad_timestamp(event))?;
            push_key(out, field.as_str());
            write!(out, "\"{time:.3}\"").expect("a vector takes every write");
        }
        if let Some(field) = self.rules.headers_field.as_ref().filter(lacks) {
            push_key(out, field.as_str());
            push_headers(out, event)?;
        }
        match object {
            Some(object) => push_members(out, object),
            None => {
                push_key(out, "message");
                push_quoted(out, event.body);
            }
        }
        out.extend(b"}\n");
        Ok(())
    }

    /// Checks and indexes a body that is JSON, and returns its object. Returns `None` for text.
    fn read_object<'b>(&mut self, body: &'b [u8]) -> Result<Option<&'b [u8]>, Rejection> {
        let trimmed = body.trim_ascii();
        let is_object = trimmed.starts_with(b"{");
        if self.rules.input == Input::Text || (self.rules.input == Input::Auto && !is_object) {
            return check_utf8(body).map(|()| None);
        }
        self.json_index.read_anew(trimmed)?;
        if !is_object {
            return Err(Rejection::new("bad_object", "a document must be a JSON object"));
        }
        Ok(Some(trimmed))
    }
}

/// Returns the event's own time, or else that of its first arrival. Neither changes between tries.
fn time_ms(event: &Event<'_>, entry: &LogEntry) -> Result<i64, Rejection> {
    match event.header(TIMESTAMP) {
        Some(text) => integer(text).ok_or_else(|| bad_timestamp(event)),
        None => Ok(event.common.first_arrival_ms().unwrap_or(entry.arrival_ms)),
    }
}

/// Begins a member of the object that `out` ends in.
fn push_key(out: &mut Vec<u8>, key: &str) {
    push_comma(out);
    push_quoted(out, key.as_bytes());
    out.push(b':');
}

fn push_comma(out: &mut Vec<u8>) {
    if out.last() != Some(&b'{') {
        out.push(b',');
    }
}

fn push_headers(out: &mut Vec<u8>, event: &Event<'_>) -> Result<(), Rejection> {
    out.push(b'{');
    for (name, value) in event.headers() {
        check_utf8(value).map_err(|why| why.within(format_args!("header {name:?}")))?;
        push_key(out, name);
        push_quoted(out, value);
    }
    out.push(b'}');
    Ok(())
}

/// Appends the members of a valid JSON object as they are written, but on one line. In such an
/// object a newline can only stand between tokens.
fn push_members(out: &mut Vec<u8>, object: &[u8]) {
    let members = object[1..object.len() - 1].trim_ascii();
    if !members.is_empty() {
        push_comma(out);
        out.extend(members.iter().map(|&byte| if byte == b'\n' { b' ' } else { byte }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_form_of_an_id_is_fixed() {
        let entry =
            LogEntry { channel_id: 1, frame_offset: 2, frame_digest: 3, index: 4, arrival_ms: 5 };
        assert_eq!(document_id(&entry), "AAAAAAAAAAEAAAAAAAAAAgAAAAAAAAADAAAABA");
    }
}
