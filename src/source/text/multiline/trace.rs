//! Follows the stack traces of Java, Python, Go, .NET, Node and Ruby, line by line.
//!
//! An exception's message may hold any text, so its later lines look like ordinary ones. Such lines
//! are in doubt until a line follows that can only be part of the trace.

use memchr::memmem;

use super::kind::Kind;
use crate::fields::document::push_quoted;

/// The most lines in a row that may be in doubt.
const UNSURE_LINES_MAX: u16 = 200;
/// The field of a JSON or logfmt record that gets the trace after the record.
const TRACE_FIELD: &str = "stack_trace";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// The line belongs to the event, and so do the lines in doubt before it.
    Joins,
    /// The line belongs to the event only if a later line does.
    Unsure,
    /// The event has ended before this line, and before the lines in doubt.
    Starts,
}

/// What the lines of an event so far say about the next line.
#[derive(Clone, Copy, Default)]
pub struct Trace {
    phase: Phase,
    /// Whether the event's first line is JSON or logfmt.
    follows_record: bool,
    /// Whether the trace is Ruby's, in which a cause looks just like a new exception.
    is_ruby: bool,
    unsure_lines: u16,
    /// Whether a line in doubt is not blank.
    has_unsure_text: bool,
}

/// The part of a trace that the last line was in.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    /// The event is an ordinary line so far.
    #[default]
    Ordinary,
    /// An unknown line has come, which the next line may show to be a function or an exception.
    Unknown,
    /// An exception's message has begun, and its frames have not.
    Message,
    Frames,
    /// Python's frames have begun, and the exception will follow them.
    PythonFrames,
    /// Python's exception has come, after which the trace ends unless a chained one follows.
    PythonMessage,
    /// The next line with text names an exception, whatever its form.
    BeforeException,
    /// Node's source text and its caret are expected.
    NodeSource,
    GoMessage,
    GoFrames,
}

impl Trace {
    /// Begins an event with this line. Returns `None` for a blank line, to which nothing is added.
    pub(super) fn begin(line: &[u8]) -> Option<Self> {
        let kind = Kind::of(line);
        let is_ruby = matches!(kind, Kind::RubyError | Kind::RubyFrame);
        let phase = phase_begun_by(kind).unwrap_or_default();
        let trace =
            Self { phase, follows_record: kind == Kind::Record, is_ruby, ..Self::default() };
        (kind != Kind::Blank).then_some(trace)
    }

    pub(super) fn judge(&mut self, line: &[u8]) -> Verdict {
        let kind = Kind::of(line);
        let (mut verdict, mut phase) = self.step(kind, line);
        // A record takes every trace that follows it, since a trace alone would fit no table.
        if verdict == Verdict::Starts
            && self.follows_record
            && !self.has_unsure_text
            && kind != Kind::DotnetLogged
            && let Some(first_phase) = phase_begun_by(kind)
        {
            let is_certain = matches!(kind, Kind::Uncaught | Kind::Traceback | Kind::RubyError);
            verdict = if is_certain { Verdict::Joins } else { Verdict::Unsure };
            phase = first_phase;
        }
        self.phase = phase;
        self.is_ruby |= matches!(kind, Kind::RubyError | Kind::RubyFrame);
        if verdict == Verdict::Unsure {
            self.unsure_lines += 1;
            self.has_unsure_text |= kind != Kind::Blank;
        } else {
            self.unsure_lines = 0;
            self.has_unsure_text = false;
        }
        if self.unsure_lines > UNSURE_LINES_MAX { Verdict::Starts } else { verdict }
    }

    /// Returns the verdict on a line, and the phase after the line.
    fn step(&self, kind: Kind, line: &[u8]) -> (Verdict, Phase) {
        use Verdict::{Joins, Starts, Unsure};
        let phase = self.phase;
        let is_indented = line.first().is_some_and(u8::is_ascii_whitespace);
        let is_sure = !self.has_unsure_text;
        match (phase, kind) {
            (_, Kind::Logged | Kind::DotnetLogged | Kind::Record) => (Starts, phase),
            (Phase::Unknown, Kind::GoFile) => (Joins, Phase::GoFrames),
            (Phase::Unknown, Kind::Frame) if self.follows_record => (Joins, Phase::Frames),
            (Phase::Unknown, _) => (Starts, phase),
            (_, Kind::Blank) => (Unsure, phase),

            (Phase::NodeSource, Kind::Caret) => (Joins, Phase::BeforeException),
            (Phase::NodeSource, _) if self.unsure_lines < 3 => (Unsure, phase),
            (Phase::NodeSource, _) => (Starts, phase),
            (Phase::PythonFrames, _) if is_indented => (Joins, phase),
            (Phase::PythonFrames, _) if names_a_class(line) => (Joins, Phase::PythonMessage),
            (Phase::Ordinary | Phase::Message | Phase::BeforeException, Kind::Traceback)
                if is_sure =>
            {
                (Joins, Phase::PythonFrames)
            }
            (Phase::BeforeException, _) if !is_indented => (Joins, Phase::Message),
            (Phase::Message | Phase::Frames | Phase::PythonMessage, Kind::PythonChain) => {
                (Joins, Phase::BeforeException)
            }
            (Phase::PythonMessage, Kind::Remark) => (Joins, phase),
            (Phase::PythonMessage, Kind::Indented) if self.unsure_lines == 0 => (Joins, phase),
            (Phase::PythonMessage, Kind::Other | Kind::Indented | Kind::Caret) => (Unsure, phase),
            (Phase::PythonMessage, _) => (Starts, phase),

            (Phase::Ordinary | Phase::GoMessage | Phase::GoFrames, Kind::Goroutine)
            | (_, Kind::GoFile) => (Joins, Phase::GoFrames),
            (Phase::GoFrames, Kind::Remark) if is_sure => (Joins, phase),
            (Phase::GoFrames, _) if is_indented && is_sure => (Joins, phase),
            (Phase::GoFrames, Kind::Other | Kind::Exception | Kind::QualifiedException) => {
                (Unsure, Phase::Unknown)
            }
            (Phase::GoFrames, _) => (Starts, phase),
            (Phase::GoMessage, Kind::Frame | Kind::Traceback) => (Starts, phase),
            (Phase::GoMessage, _) => (Unsure, phase),

            (_, Kind::Frame | Kind::RubyFrame) => (Joins, Phase::Frames),
            (_, Kind::Cause) => (Joins, Phase::Message),
            (_, Kind::RubyError) if self.is_ruby && is_sure => (Joins, Phase::Message),
            (Phase::Ordinary, Kind::QualifiedException) => (Joins, Phase::Message),
            (Phase::Ordinary, Kind::Exception) => (Unsure, Phase::Message),
            (Phase::Ordinary, Kind::Other) => (Unsure, Phase::Unknown),
            (Phase::Message | Phase::Frames, Kind::Remark) => (Joins, phase),
            (Phase::Message, Kind::Other) if mentions_an_error(line) => (Starts, phase),
            (Phase::Message, Kind::Caret) => (Joins, phase),
            (Phase::Message, Kind::Other | Kind::Indented) => (Unsure, phase),
            // Python shows a syntax error as a frame, a caret and then the exception.
            (Phase::Frames, Kind::Caret) => (Joins, Phase::PythonFrames),
            // Node prints an error's properties in braces after its frames.
            (Phase::Frames, Kind::Other) if line.trim_ascii_end() == b"}" => (Joins, phase),
            (Phase::Frames | Phase::BeforeException, Kind::Indented) => (Joins, Phase::Frames),
            _ => (Starts, phase),
        }
    }

    /// Returns the event's first line with the other lines as one more field, if the first line is
    /// a record and has a trace after it. `text` is the event's lines, joined with LF.
    #[inline]
    pub fn fold_into_record(&self, text: &[u8]) -> Option<Vec<u8>> {
        if !self.follows_record {
            return None;
        }
        let (record, trace) = text.split_at(memchr::memchr(b'\n', text)?);
        let record = record.trim_ascii_end();
        let is_json = crate::fields::without_bom(record).starts_with(b"{");
        let key_of =
            |name: &str| if is_json { format!(r#""{name}""#) } else { format!(" {name}=") };
        let mut key = key_of(TRACE_FIELD);
        let mut number = 1u64;
        while memmem::find(record, key.as_bytes()).is_some() && number < 1 << 62 {
            key = key_of(&format!("{TRACE_FIELD}_{number}"));
            number *= 2;
        }
        let mut folded = if is_json {
            [&record[..record.len() - 1], b",", key.as_bytes(), b":"].concat()
        } else {
            [record, key.as_bytes()].concat()
        };
        push_quoted(
            &mut folded,
            String::from_utf8_lossy(trace).trim_start_matches('\n').as_bytes(),
        );
        if is_json {
            folded.push(b'}');
        }
        Some(folded)
    }
}

/// Returns the phase after a line of this kind, if such a line can begin a trace or a part of one.
fn phase_begun_by(kind: Kind) -> Option<Phase> {
    Some(match kind {
        Kind::Uncaught
        | Kind::QualifiedException
        | Kind::Exception
        | Kind::Cause
        | Kind::RubyError => Phase::Message,
        Kind::Frame | Kind::RubyFrame | Kind::DotnetLogged => Phase::Frames,
        Kind::Traceback => Phase::PythonFrames,
        Kind::PythonChain => Phase::BeforeException,
        Kind::NodeLocation => Phase::NodeSource,
        Kind::GoPanic => Phase::GoMessage,
        Kind::Goroutine | Kind::GoFile => Phase::GoFrames,
        _ => return None,
    })
}

/// Returns true if the line may have frames of its own, as after Node's `console.error("no", error)`.
fn mentions_an_error(line: &[u8]) -> bool {
    memmem::find(line, b"Error: ").is_some()
}

/// Returns true if the line is a name, alone or before a colon, as Python's exceptions are.
fn names_a_class(line: &[u8]) -> bool {
    let name = line.trim_ascii_end().split(|byte| *byte == b':').next().unwrap_or_default();
    !name.is_empty() && !name.contains(&b' ')
}
