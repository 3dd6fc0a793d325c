//! Decides which lines belong to one event, by a pattern or by the form of stack traces.
//!
//! The decision depends only on the lines from the event's first line on. So a source that starts
//! again at any event gets the same events, and its cursor needs no state. Read this file first,
//! then `trace.rs`, which follows a trace through the kinds of line in `kind.rs`.

mod kind;
#[cfg(test)]
mod tests;
mod trace;

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::{self, Deserializer};

use crate::fields::pattern::Pattern;
use crate::fields::without_bom;
pub use trace::{Trace, Verdict};

#[derive(Clone, Debug)]
pub enum Multiline {
    /// A line that matches begins an event, and any other is added to the event before it.
    Start(Pattern),
    /// The same rule, but a blank line is added only if more of the event follows it.
    StartKeepingBlankLines(Pattern),
    /// The rule of `Start`, as a parser's layout has supplied it. Lines are added only to a line
    /// that matches, so that the lines of a log in another format stay apart.
    Implied(Pattern),
    /// Only the lines of stack traces are joined.
    Auto,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StartOptions {
    /// A line that matches begins an event. Any other is added to the event before it.
    start: Pattern,
    /// Keeps the blank lines between an event's other lines, even with `skip_blank_lines`.
    #[serde(default)]
    keep_blank_lines: bool,
}

impl Multiline {
    /// Returns what `judge` needs for an event that begins with this line, or `None` if no line may
    /// be added to the event. `verdict` is what `judge` has said of the line, if it was asked.
    #[inline]
    pub(super) fn begin(&self, line: &[u8], verdict: Option<Verdict>) -> Option<Trace> {
        match self {
            Self::Auto => Trace::begin(without_bom(line)),
            Self::Implied(_) if verdict == Some(Verdict::Starts) => Some(Trace::default()),
            Self::Implied(start) if !starts_event(start, line) => None,
            Self::StartKeepingBlankLines(_) if line.trim_ascii_start().is_empty() => None,
            Self::Start(_) | Self::StartKeepingBlankLines(_) | Self::Implied(_) => {
                Some(Trace::default())
            }
        }
    }

    /// Decides whether the next line belongs to the event that has this `trace`.
    #[inline]
    pub(super) fn judge(&self, trace: &mut Trace, line: &[u8]) -> Verdict {
        match self {
            Self::Auto => trace.judge(without_bom(line)),
            Self::StartKeepingBlankLines(_) if line.trim_ascii_start().is_empty() => {
                Verdict::Unsure
            }
            Self::Start(start) | Self::StartKeepingBlankLines(start) | Self::Implied(start) => {
                if starts_event(start, line) {
                    Verdict::Starts
                } else {
                    Verdict::Joins
                }
            }
        }
    }

    /// Returns whether `skip_blank_lines` leaves the blank lines within an event alone.
    pub(super) fn keeps_blank_lines(&self) -> bool {
        matches!(self, Self::Auto | Self::StartKeepingBlankLines(_))
    }
}

/// Returns true if the line begins an event. So does a line on which the pattern's search gives up.
/// A BOM, as where files were joined, does not hide the start of an event.
fn starts_event(start: &Pattern, line: &[u8]) -> bool {
    let is_start = |text: &[u8]| start.is_match(text).unwrap_or(true);
    let text = without_bom(line);
    is_start(text) || (text.len() < line.len() && is_start(line))
}

impl<'de> Deserialize<'de> for Multiline {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Multiline;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(r#""auto", or a table with `start`"#)
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Multiline, E> {
                if text.trim().eq_ignore_ascii_case("auto") {
                    Ok(Multiline::Auto)
                } else {
                    Err(E::invalid_value(de::Unexpected::Str(text), &self))
                }
            }

            fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Multiline, A::Error> {
                let options =
                    StartOptions::deserialize(de::value::MapAccessDeserializer::new(table))?;
                Ok(if options.keep_blank_lines {
                    Multiline::StartKeepingBlankLines(options.start)
                } else {
                    Multiline::Start(options.start)
                })
            }
        }

        input.deserialize_any(Visitor)
    }
}

impl JsonSchema for Multiline {
    fn schema_name() -> Cow<'static, str> {
        "Multiline".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let auto = json_schema!({ "type": "string", "enum": ["auto"] });
        json_schema!({ "anyOf": [auto, generator.subschema_for::<StartOptions>()] })
    }
}
