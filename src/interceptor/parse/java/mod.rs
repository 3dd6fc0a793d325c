//! `log4j` and `logback` parse a line by the pattern that wrote it, and split off its stack trace.
//!
//! These libraries escape nothing, so a value can hold the very text that parts it from the next.
//! The parser therefore does not stop at the first split that fits the pattern. It looks for a
//! second, and rejects the line if there is one.
//!
//! Read this file first. `syntax` parses the pattern, and `layout` makes a list of pieces of it.
//! `field` says which values a piece can have, and `search` counts the splits of a line. `trace`
//! finds the stack trace, and `multiline` tells the source where an event starts.

mod field;
mod layout;
mod multiline;
mod search;
mod syntax;
mod time;
mod trace;

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::Deserialize;

use super::found::{Found, TIME, Type, time_reader};
use super::parser::{AMBIGUOUS, Format, NO_MATCH, PARSER_KEYS, Parser, Read};
use crate::fields::{Rejection, TimeReader};
use crate::options::{KeySet, Options, Problem, Section, Zone, options_as_written};
use field::{Levels, Shape};
use layout::{Colors, EXCEPTION, Layout, Library, Piece};
use search::{Search, without_leading_colors};
use trace::{Division, Round};

const ESCAPE: u8 = 0x1b;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JavaLogOptions {
    /// The layout's pattern, such as "%d [%thread] %-5level %logger - %msg%n".
    pattern: String,
    /// The zone of times that show none, unless the pattern names one.
    #[serde(default)]
    time_zone: Zone,
    /// What happens to a line that fits the pattern in more than one way.
    #[serde(default)]
    on_ambiguous: OnAmbiguous,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum OnAmbiguous {
    /// Reject the line.
    #[default]
    Reject,
    /// Give each field in turn the shortest value that fits.
    Shortest,
}

#[derive(Clone)]
pub struct JavaLog {
    library: Library,
    /// The forms that a line can take if it has colours. The list is empty if the pattern has none.
    colored: Vec<Layout>,
    plain: Layout,
    time: Option<TimeReader>,
    on_ambiguous: OnAmbiguous,
}

/// The keys of a parser that decide how its source joins lines.
#[derive(Deserialize, JsonSchema)]
struct Scope {
    pattern: String,
    required: Option<bool>,
}

options_as_written!(Scope);

/// Returns a regular expression for the first line of an event, if this interceptor is a Java
/// layout that reads the body.
pub fn implied_event_start(section: &Section<'_>) -> Result<Option<String>, Problem> {
    let Some(library) = library_of(section) else { return Ok(None) };
    if section.has("header") || section.has("field") {
        return Ok(None);
    }
    let Scope { pattern, required } = section.parse_some::<Scope>()?;
    // A test of a header picks whole files or containers. Any other condition shows that the log
    // mixes formats, whose lines must not be added to a Java event.
    let has_condition = section.has("when") || section.has("unless");
    if required == Some(false) || (has_condition && !section.mentions("header", &[])) {
        return Ok(Some(multiline::NOT_IN_TRACE.to_owned()));
    }
    let options =
        JavaLogOptions { pattern, time_zone: Zone::default(), on_ambiguous: OnAmbiguous::Reject };
    let log = JavaLog::new(options, library).map_err(|why| section.problem("pattern", why))?;
    let has_colors = !log.colored.is_empty();
    Ok(Some(multiline::first_line(&log.plain, has_colors)))
}

fn library_of(section: &Section<'_>) -> Option<Library> {
    match section.text("type")?.trim().to_ascii_lowercase().as_str() {
        "log4j" => Some(Library::Log4j),
        "logback" => Some(Library::Logback),
        _ => None,
    }
}

impl Options for JavaLogOptions {
    type Resolved = Parser<JavaLog>;

    const ALSO: &'static [KeySet] = PARSER_KEYS;

    fn resolve(self, section: &Section<'_>) -> Result<Self::Resolved, Problem> {
        let library = library_of(section).expect("only these two types have these options");
        let log = JavaLog::new(self, library).map_err(|why| section.problem("pattern", why))?;
        Parser::new(log, section)
    }
}

impl JavaLog {
    fn new(options: JavaLogOptions, library: Library) -> Result<Self, String> {
        let nodes = syntax::parse(&options.pattern)?;
        let plain = Layout::new(&nodes, library, Colors::Omitted)?;
        let with_colors = Layout::new(&nodes, library, Colors::Written)?;
        let mut colored = Vec::new();
        if with_colors.trailing_colors > 0 {
            let mut after_event = with_colors.clone();
            after_event.pieces.splice(..0, vec![Piece::Color; with_colors.trailing_colors]);
            colored.push(after_event);
        }
        if !colored.is_empty()
            || with_colors.pieces.iter().any(|piece| matches!(piece, Piece::Color))
        {
            colored.push(with_colors);
        }
        let mut reader = None;
        if let Some(time) = plain.event_time() {
            let zone = time.zone.as_ref().map_or(Ok(options.time_zone), |name| name.parse())?;
            let formats: Vec<_> = time.formats.iter().map(String::as_str).collect();
            reader = Some(time_reader(&formats, zone.0)?);
        }
        Ok(Self { library, colored, plain, time: reader, on_ambiguous: options.on_ambiguous })
    }
}

impl Format for JavaLog {
    fn field_names(&self) -> Vec<String> {
        self.plain.fields().map(|(_, field)| field.name.clone()).collect()
    }

    fn may_repeat_names(&self) -> bool {
        let mut names = HashSet::from([EXCEPTION]);
        !self.plain.fields().all(|(_, field)| names.insert(&field.name))
    }

    fn reader(&self) -> Read<'_> {
        let splits_wanted = match self.on_ambiguous {
            OnAmbiguous::Reject => 2,
            OnAmbiguous::Shortest => 1,
        };
        let search = Search::new(splits_wanted);
        let mut reader = Reader { log: self, search, divisions: Vec::new(), buffer: Vec::new() };
        Box::new(move |text, found| reader.read(text, found))
    }
}

/// A parser with the buffers that it reuses from one line to the next.
struct Reader<'a> {
    log: &'a JavaLog,
    search: Search,
    divisions: Vec<Division>,
    buffer: Vec<u8>,
}

impl Reader<'_> {
    fn read(&mut self, mut text: &[u8], found: &mut Found) -> Result<(), Rejection> {
        let log = self.log;
        let mut colored = &[][..];
        if !log.colored.is_empty() && memchr::memchr(ESCAPE, text).is_some() {
            colored = &log.colored;
            // The colours after the last event's line end are a line of their own.
            if let Some(at) = memchr::memrchr(b'\n', text)
                && at + 1 < text.len()
                && without_leading_colors(&text[at + 1..]).is_empty()
            {
                text = &text[..at];
            }
        }
        self.search.begin_event(text.len());
        for layout in colored.iter().chain([&log.plain]) {
            for levels in [Levels::Standard, Levels::Any] {
                self.search.levels = levels;
                for round in [Round::Likely, Round::NoTrace, Round::WithoutFrames] {
                    if let Some(division) = self.find_split(text, layout, round)? {
                        return self.put_values(text, layout, division, found);
                    }
                }
            }
        }
        let hint = "to keep a stack trace with its line, set the source's `multiline`";
        Err(Rejection::of_value(NO_MATCH, text, "is not written by `pattern`")
            .with_hint(trace::is_part_of_trace(text).then_some(hint)))
    }

    /// Returns the division of the only split in this round, or `None` if there is no split.
    fn find_split(
        &mut self,
        text: &[u8],
        layout: &Layout,
        round: Round,
    ) -> Result<Option<Division>, Rejection> {
        if !trace::divide(text, layout, self.log.library, round, &mut self.divisions) {
            let detail =
                "nothing parts the stack trace from the value before it; put `%n` before `%ex`";
            return Err(Rejection::new(AMBIGUOUS, detail));
        }
        let mut first = None;
        for division in &self.divisions {
            self.search.run(&layout.pieces, &text[..division.pieces_end]);
            if self.search.splits > 0 {
                first.get_or_insert(*division);
            }
        }
        if self.search.splits > 1 || self.search.has_given_up() {
            let hint = "put brackets around the layout's threads and MDC values, or set \
                        on_ambiguous = \"shortest\" if they never hold the text that follows them";
            let why = Rejection::of_value(AMBIGUOUS, text, "fits `pattern` in more than one way");
            return Err(why.with_hint(Some(hint)));
        }
        Ok(first)
    }

    fn put_values(
        &mut self,
        text: &[u8],
        layout: &Layout,
        division: Division,
        found: &mut Found,
    ) -> Result<(), Rejection> {
        for (index, field) in layout.fields() {
            let Some(span) = self.search.span(index) else { continue };
            let written = &text[span];
            let value = field.value(written).unwrap_or(written.into());
            let name = field.name.as_bytes();
            match (&field.shape, &self.log.time) {
                (Shape::Time(time), Some(reader)) if field.name == TIME => {
                    found.time(reader, time.with_fraction(&value, &mut self.buffer))?;
                }
                // Java writes `?` or nothing for a number that it does not know.
                (Shape::Number, _) => {
                    if found.typed(name, &value, Type::Integer).is_none() {
                        found.json(name, "null");
                    }
                }
                (Shape::CorrelationId, _) => found.text(name, value.trim_ascii()),
                _ if field.name == EXCEPTION => put_exception(&value, found),
                _ => found.text(name, &value),
            }
        }
        put_exception(&text[division.trace_start..], found);
        Ok(())
    }
}

fn put_exception(trace: &[u8], found: &mut Found) {
    let trace = without_leading_colors(trace).trim_ascii();
    if !trace.is_empty() {
        found.text(EXCEPTION.as_bytes(), trace);
    }
}
