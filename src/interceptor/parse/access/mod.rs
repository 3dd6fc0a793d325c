//! `nginx` and `apache`: parse access logs.
//!
//! A line is split as its server wrote it, or rejected. `nginx` and `apache` read a server's format
//! into a `template`, `layout` prepares that for reading, and `split` finds the values in a line by
//! their `shape`. This file, which is the one to read first, turns the values into fields.

mod apache;
mod layout;
mod nginx;
mod shape;
mod split;
mod template;

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;

use super::escapes::unescaped;
use super::found::{Found, TIME, Type};
use super::parser::{AMBIGUOUS, Format, NO_MATCH, PARSER_KEYS, Parser, Read};
use crate::fields::Rejection;
use crate::options::{KeySet, Options, Problem, Section, Zone};
use layout::{Kind, Layout, REQUEST_PARTS, Value};
use split::{Failure, split};
use template::{Escapes, Template};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NginxOptions {
    /// The server's `log_format`, or "combined" or "main". The default reads both of those.
    format: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApacheOptions {
    /// The server's `LogFormat`, or "combined", "vhost_combined" or "common". The default reads
    /// all of those.
    format: Option<String>,
    /// The server's time zone, for a `%{…}t` that shows none.
    time_zone: Option<Zone>,
}

#[derive(Clone)]
pub struct AccessLog {
    /// The layouts that a line may have. The first that fits is used.
    layouts: Vec<Layout>,
}

impl Options for NginxOptions {
    type Resolved = Parser<AccessLog>;

    const ALSO: &'static [KeySet] = PARSER_KEYS;

    fn resolve(self, section: &Section<'_>) -> Result<Self::Resolved, Problem> {
        let own = self.format.as_deref();
        let formats = if own.is_some() { own.as_slice() } else { nginx::STOCK_FORMATS };
        let log = AccessLog::new(formats, nginx::templates, None);
        Parser::new(log.map_err(|why| section.problem("format", why))?, section)
    }
}

impl Options for ApacheOptions {
    type Resolved = Parser<AccessLog>;

    const ALSO: &'static [KeySet] = PARSER_KEYS;

    fn resolve(self, section: &Section<'_>) -> Result<Self::Resolved, Problem> {
        let own = self.format.as_deref();
        let formats = if own.is_some() { own.as_slice() } else { apache::STOCK_FORMATS };
        let zone = self.time_zone.map(|zone| zone.0);
        let log = AccessLog::new(formats, apache::templates, zone.as_ref());
        Parser::new(log.map_err(|why| section.problem("format", why))?, section)
    }
}

/// The memory that is reused from one line to the next.
struct Scratch {
    /// The offset at which each value ends.
    ends: Vec<usize>,
    unescaped: Vec<u8>,
}

impl AccessLog {
    fn new(
        formats: &[&str],
        templates: fn(&str) -> Result<Vec<Template>, String>,
        zone: Option<&TimeZone>,
    ) -> Result<Self, String> {
        let mut layouts = Vec::new();
        for format in formats {
            for template in templates(format)? {
                layouts.push(Layout::new(template, zone)?);
            }
        }
        Ok(Self { layouts })
    }

    #[inline]
    fn read(&self, line: &[u8], found: &mut Found, scratch: &mut Scratch) -> Result<(), Rejection> {
        let has_backslash = memchr::memchr(b'\\', line).is_some();
        let mut closest: Option<(&Layout, usize, usize)> = None;
        for layout in &self.layouts {
            if !layout.start.is_empty() && !line.starts_with(&layout.start) {
                continue;
            }
            let has_escapes = has_backslash && layout.escapes != Escapes::None;
            let ends = &mut scratch.ends[..layout.values.len()];
            match split(layout, line, has_escapes, ends) {
                Ok(()) => return add_values(layout, line, has_escapes, found, scratch),
                Err(Failure::Ambiguous) => return Err(ambiguous(line)),
                Err(Failure::Misfit { value, offset }) => {
                    if closest.is_none_or(|(.., furthest)| offset > furthest) {
                        closest = Some((layout, value, offset));
                    }
                }
            }
        }
        let why = match closest {
            Some((layout, value, offset)) => misfit(layout.values.get(value), &line[offset..]),
            None => Rejection::of_value(NO_MATCH, line, "does not start as the format does"),
        };
        Err(why.with_hint(Some("set `format` to the directive in the server's config")))
    }
}

#[cold]
fn ambiguous(line: &[u8]) -> Rejection {
    Rejection::of_value(AMBIGUOUS, line, "can be split in more than one way").with_hint(Some(
        "in the server's format, put quotes around each value that a client can choose",
    ))
}

#[cold]
fn misfit(value: Option<&Value>, rest: &[u8]) -> Rejection {
    let Some(Value { name, shape, until, .. }) = value else {
        return Rejection::of_value(NO_MATCH, rest, "follows the last value");
    };
    let mut complaint = format!("does not start with {}", shape.description());
    if !until.is_empty() {
        complaint += &format!(" and then {:?}", String::from_utf8_lossy(until));
    }
    Rejection::of_value(NO_MATCH, rest, complaint).within(format_args!("`{name}`"))
}

/// Adds the fields of a line that has been split.
#[inline]
fn add_values(
    layout: &Layout,
    line: &[u8],
    has_escapes: bool,
    found: &mut Found,
    scratch: &mut Scratch,
) -> Result<(), Rejection> {
    let mut start = layout.start.len();
    for (value, &end) in layout.values.iter().zip(&scratch.ends) {
        let written = &line[start..end];
        start = end + value.until.len();
        let name = value.name.as_bytes();
        let text = if has_escapes { unescaped(written, &mut scratch.unescaped) } else { written };
        match (&value.kind, written) {
            (Kind::Plain(Type::Integer | Type::Float), b"" | b"-") => found.json(name, "null"),
            (Kind::Time(_), b"-") => found.json(TIME.as_bytes(), "null"),
            (_, b"-") if layout.escapes.has_dash_for_absent() => found.json(name, "null"),
            (_, b"\"\"") if layout.escapes == Escapes::Apache => found.text(name, b""),
            (Kind::Plain(wanted), _) => found.typed(name, text, *wanted).ok_or_else(|| {
                Rejection::of_value(NO_MATCH, written, "is not a number")
                    .within(format_args!("`{}`", value.name))
            })?,
            (Kind::Request(wanted_parts), _) => add_request(name, text, *wanted_parts, found),
            (Kind::Time(reader), _) => found.time(reader, written)?,
            (Kind::PathAndArgs, _) if text.contains(&b'?') => found.text(name, text),
            (Kind::PathAndArgs, _) => match text.strip_suffix(b"-").unwrap_or(text) {
                b"-" => found.json(name, "null"),
                path => found.text(name, path),
            },
        }
    }
    Ok(())
}

/// Adds the request, and its parts if it has the form of an HTTP request line.
#[inline]
fn add_request(name: &[u8], request: &[u8], wanted_parts: [bool; 3], found: &mut Found) {
    found.text(name, request);
    let Some(parts) = shape::request_parts(request) else { return };
    for (index, part) in parts.into_iter().enumerate() {
        if wanted_parts[index] {
            found.text(REQUEST_PARTS[index].as_bytes(), part);
        }
    }
}

impl Format for AccessLog {
    fn reader(&self) -> Read<'_> {
        let values_max = self.layouts.iter().map(|layout| layout.values.len()).max().unwrap_or(0);
        let mut scratch = Scratch { ends: vec![0; values_max], unescaped: Vec::new() };
        Box::new(move |line, found| self.read(line, found, &mut scratch))
    }

    fn field_names(&self) -> Vec<String> {
        let values = self.layouts.iter().flat_map(|layout| &layout.values);
        values.map(|value| value.name.clone()).collect()
    }

    fn may_repeat_names(&self) -> bool {
        false
    }
}
