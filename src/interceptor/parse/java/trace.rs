//! Finds where an event's stack trace may start.

use super::field::{Field, Shape};
use super::layout::{Layout, Library, Piece, TraceAt};
use super::search::without_leading_colors;

const FRAME: &[u8] = b"\tat ";
/// The endings that mark a class as an exception, even without a package or a stack frame.
const SUFFIXES: [&str; 3] = ["Exception", "Error", "Throwable"];

/// One way to divide an event between its layout's pieces and a stack trace.
#[derive(Clone, Copy)]
pub struct Division {
    pub pieces_end: usize,
    /// The offset of the trace, or the event's length if it has none.
    pub trace_start: usize,
}

/// How well the text must look like a stack trace. A later round is tried only if the layout fits
/// no division of an earlier round.
#[derive(Clone, Copy)]
pub enum Round {
    /// The text has stack frames, or a line that names an exception.
    Likely,
    /// The event has no trace, or at most a line that names some class.
    NoTrace,
    /// A class without frames stands on the message's own line.
    WithoutFrames,
}

/// Lists the divisions of `text` for this round. Returns false if a trace is there and its start
/// cannot be found.
pub fn divide(
    text: &[u8],
    layout: &Layout,
    library: Library,
    round: Round,
    out: &mut Vec<Division>,
) -> bool {
    out.clear();
    let mut add_trace_on_line = |start: usize| {
        let extra = layout.empty_lines + usize::from(layout.trace_at == TraceAt::AfterEmptyLine);
        let pieces_end = without_empty_lines(&text[..start - 1], extra).len();
        out.push(Division { pieces_end, trace_start: start });
    };
    let may_lack_trace = match (round, layout.trace_at) {
        (_, TraceAt::Nowhere) => matches!(round, Round::NoTrace),
        (Round::NoTrace, TraceAt::SameLine) => true,
        (_, TraceAt::SameLine) => return divide_within_line(text, layout, library, round, out),
        (Round::Likely, _) => find_likely_traces(text, &mut add_trace_on_line),
        (Round::NoTrace, _) => {
            // Where the layout goes on after the message, any class may start a trace after it.
            if !matches!(
                layout.pieces.last(),
                Some(Piece::Field(Field { shape: Shape::Message, .. }))
            ) {
                let heads = later_lines(text).filter(|(_, line)| class_at_start(line).is_some());
                heads.for_each(|(start, _)| add_trace_on_line(start));
            }
            true
        }
        (Round::WithoutFrames, _) => false,
    };
    if may_lack_trace {
        let pieces_end = without_empty_lines(text, layout.empty_lines).len();
        out.push(Division { pieces_end, trace_start: text.len() });
    }
    true
}

fn without_empty_lines(text: &[u8], most: usize) -> &[u8] {
    &text[..text.len() - text.iter().rev().take(most).take_while(|byte| **byte == b'\n').count()]
}

/// Returns the offset and the text of each line but the first.
fn later_lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    memchr::memchr_iter(b'\n', text).map(|at| {
        let rest = &text[at + 1..];
        (at + 1, &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())])
    })
}

/// Returns the offset of the line break before the first stack frame.
fn find_first_frame(text: &[u8]) -> Option<usize> {
    memchr::memchr_iter(b'\n', text).find(|at| text[at + 1..].starts_with(FRAME))
}

/// Reports each line at which a trace may well start. Returns true if those lines may just as well
/// belong to the message.
fn find_likely_traces(text: &[u8], report: &mut dyn FnMut(usize)) -> bool {
    let Some(first_frame) = find_first_frame(text) else {
        let mut is_doubtful = false;
        for (start, line) in later_lines(text) {
            if let Some(class) = class_at_start(line).filter(|class| is_exception(class)) {
                report(start);
                // The JVM leaves out both frames and message of an exception that is thrown often.
                let rest = without_leading_colors(&text[start..])[class.len()..].trim_ascii();
                is_doubtful |= !matches!(rest, b"" | b": null");
            }
        }
        return is_doubtful;
    };
    let mut has_head = false;
    // The message may hold a trace of its own, so the exception's trace may follow a frame.
    let mut follows_frame = false;
    for (start, line) in later_lines(text).filter(|(_, line)| !line.is_empty()) {
        if (start <= first_frame || follows_frame) && class_at_start(line).is_some() {
            report(start);
            has_head = true;
        }
        follows_frame = line.starts_with(FRAME) || line.starts_with(b"\t... ");
    }
    if !has_head {
        // An exception's `toString` may write anything at all.
        let lines = later_lines(&text[..first_frame]).filter(|(_, line)| !line.is_empty());
        lines.for_each(|(start, _)| report(start));
    }
    !has_head
}

/// Does what `divide` does, for a layout that writes the trace without a line break before it.
fn divide_within_line(
    text: &[u8],
    layout: &Layout,
    library: Library,
    round: Round,
    out: &mut Vec<Division>,
) -> bool {
    let first_frame = find_first_frame(text);
    let end = match (round, first_frame) {
        (Round::Likely, Some(first_frame)) => first_frame,
        (Round::WithoutFrames, None) => text.len(),
        _ => return true,
    };
    // Where no text parts the trace from a field, Log4j writes a space and Logback nothing.
    let follows_field = matches!(layout.pieces.last(), Some(Piece::Field(_)));
    if follows_field && library == Library::Logback {
        return first_frame.is_none();
    }
    for start in 1..end {
        let before = &text[..start];
        if is_in_class_name(text[start - 1]) || class_at_start(&text[start..]).is_none() {
            continue;
        }
        // Log4j adds no space after white space, which may be the layout's if the field is empty.
        let has_added_space =
            follows_field && matches!(before, [.., last, b' '] if !last.is_ascii_whitespace());
        let may_be_empty = matches!(&layout.pieces[..], [.., Piece::Text(own), _] if before.ends_with(own.as_bytes()));
        if has_added_space {
            out.push(Division { pieces_end: start - 1, trace_start: start });
        }
        let follows_space = text[start - 1].is_ascii_whitespace();
        if !follows_field || (follows_space && (may_be_empty || !has_added_space)) {
            out.push(Division { pieces_end: start, trace_start: start });
        }
    }
    true
}

fn is_in_class_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"._$".contains(&byte)
}

fn is_exception(class: &[u8]) -> bool {
    SUFFIXES.iter().any(|suffix| class.len() > suffix.len() && class.ends_with(suffix.as_bytes()))
}

/// Returns the class with which the text starts, if the text starts as a trace does, with
/// `java.io.IOException: ` or the like.
fn class_at_start(text: &[u8]) -> Option<&[u8]> {
    let text = without_leading_colors(text);
    let (class, rest) =
        text.split_at(text.iter().take_while(|byte| is_in_class_name(**byte)).count());
    let own_name = memchr::memrchr2(b'.', b'$', class).and_then(|at| class.get(at + 1));
    let is_qualified = own_name
        .is_some_and(|first| first.is_ascii_uppercase() || first.is_ascii_digit())
        && class[0].is_ascii_alphabetic()
        && class.iter().any(u8::is_ascii_uppercase);
    let is_head = match rest {
        [] | [b'\n', ..] | [b':'] | [b':', b' ' | b'\n', ..] => is_qualified || is_exception(class),
        // Hadoop's and Thrift's exceptions write their details in other ways.
        [b'(' | b'{' | b' ', ..] => {
            is_exception(class) && rest.iter().take(80).any(|byte| b"(={".contains(byte))
        }
        _ => false,
    };
    is_head.then_some(class)
}

/// Returns true if the text starts as a line of a stack trace does.
pub fn is_part_of_trace(text: &[u8]) -> bool {
    text.starts_with(b"\t") || text.starts_with(b"Caused by: ") || class_at_start(text).is_some()
}
