//! The formats that have a line for each event.

use std::io;

use crate::event::{Batch, Event, Layout};
use crate::format::compression::{Codec, Stream};
use crate::format::encoder::{Encoder, Finished, Output};
use crate::format::options::{Container, FormatOptions};

/// Lines are passed on whenever this much is gathered, since headers can make them far larger than
/// their batch.
const GATHERED_BYTES: usize = 256 << 10;

pub struct Text<'a> {
    format: Container,
    append_newline: bool,
    lines: Vec<u8>,
    stream: Stream<'a>,
}

impl<'a> Text<'a> {
    pub fn new(options: &FormatOptions, codec: Codec, out: Output<'a>) -> io::Result<Self> {
        let format = options.format;
        let append_newline = options.append_newline != Some(false);
        Ok(Self { format, append_newline, lines: Vec::new(), stream: Stream::new(codec, out)? })
    }

    fn flush_lines(&mut self) -> io::Result<()> {
        self.stream.write(&self.lines)?;
        self.lines.clear();
        Ok(())
    }
}

impl Encoder for Text<'_> {
    fn write(&mut self, batch: &Batch, _arrival_ms: i64) -> io::Result<()> {
        if self.format == Container::Text && self.append_newline && batch.layout == Layout::Lines {
            self.flush_lines()?;
            return self.stream.write(&batch.data);
        }
        let common = if self.format == Container::Json { json_members(batch) } else { Vec::new() };
        for event in batch.iter() {
            match self.format {
                Container::HeaderAndText => put_header_and_text(&mut self.lines, &event),
                Container::Json => put_json(&mut self.lines, &event, &common)?,
                _ => self.lines.extend_from_slice(event.body),
            }
            if self.append_newline {
                self.lines.push(b'\n');
            }
            if self.lines.len() >= GATHERED_BYTES {
                self.flush_lines()?;
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> io::Result<Finished> {
        self.flush_lines()?;
        self.stream.finish().map(|()| Finished::default())
    }
}

fn put_header_and_text(out: &mut Vec<u8>, event: &Event<'_>) {
    out.push(b'{');
    for (index, (name, value)) in event.headers().enumerate() {
        let comma = if index == 0 { "" } else { ", " };
        for part in [comma.as_bytes(), name.as_bytes(), b"=", value] {
            out.extend_from_slice(part);
        }
    }
    out.extend_from_slice(b"} ");
    out.extend_from_slice(event.body);
}

/// The name of a header, and the header as a member of a JSON object unless it is not UTF-8.
type Member<'a> = (&'a str, Option<Vec<u8>>);

/// Encodes a batch's common headers once, since a pod's labels can be longer than its lines.
fn json_members(batch: &Batch) -> Vec<Member<'_>> {
    let encode = |(name, value)| {
        let mut member = Vec::new();
        (name, put_member(&mut member, name, value).ok().map(|()| member))
    };
    batch.common.view().iter().map(encode).collect()
}

fn put_json(out: &mut Vec<u8>, event: &Event<'_>, common: &[Member<'_>]) -> io::Result<()> {
    out.extend_from_slice(br#"{"headers":{"#);
    for (_, member) in common.iter().filter(|(name, _)| event.own.get(name).is_none()) {
        out.extend_from_slice(member.as_ref().ok_or(io::ErrorKind::InvalidData)?);
    }
    for (name, value) in event.own.iter() {
        put_member(out, name, value)?;
    }
    out.pop_if(|last| *last == b',');
    out.extend_from_slice(br#"},"body":"#);
    put_string(out, event.body)?;
    out.push(b'}');
    Ok(())
}

/// Appends `"name":"value",`.
fn put_member(out: &mut Vec<u8>, name: &str, value: &[u8]) -> io::Result<()> {
    serde_json::to_writer(&mut *out, name)?;
    out.push(b':');
    put_string(out, value)?;
    out.push(b',');
    Ok(())
}

fn put_string(out: &mut Vec<u8>, text: &[u8]) -> io::Result<()> {
    Ok(serde_json::to_writer(out, simdutf8::basic::from_utf8(text).map_err(io::Error::other)?)?)
}
