//! Finds the columns of a delimited line that are to be hidden.

use std::ops::Range;

use super::escapes::Escaping;
use super::hider::Hider;
use super::keys::Keys;
use super::names::WORD_SEPARATORS;
use super::rules::{Redact, StandIn};
use super::search::{FoundBy, Match, Piece, Wanted};
use crate::fields::{Heading, Rejection, Shape};

/// The columns to hide, for the lines under one heading.
pub struct ColumnPlan {
    shape: Shape,
    /// The indices of the columns, in order.
    hidden: Vec<usize>,
    /// Whether a stand-in can hold the delimiter, so that its column needs quotes.
    needs_quotes: bool,
}

impl ColumnPlan {
    /// Returns `None` if the lines have no columns, or if the rules do not concern columns.
    pub fn new(rules: &Redact, heading: &Heading) -> Result<Option<Self>, Rejection> {
        let has_columns = heading.delimiter.is_some() || rules.dialect.delimiter.is_some();
        if rules.columns.is_empty() && !(has_columns && rules.keys.is_some()) {
            return Ok(None);
        }
        let shape = Shape::new(&rules.dialect, heading);
        let mut hidden: Vec<_> =
            rules.columns.iter().map(|key| shape.index(key)).collect::<Result<_, _>>()?;
        if let Some(keys) = &rules.keys {
            for (index, name) in shape.names().unwrap_or_default().iter().enumerate() {
                if matches_column(keys, name) {
                    hidden.push(index);
                }
            }
        }
        hidden.sort_unstable();
        let stand_in = match &rules.stand_in {
            StandIn::Text(text) => text,
            StandIn::Label => "[redacted]",
            StandIn::Hash(_) => "[redacted:0123456789abcdef]",
        };
        let delimiter = shape.dialect.delimiter();
        let needs_quotes = memchr::memmem::find(stand_in.as_bytes(), delimiter).is_some();
        Ok(Some(Self { shape, hidden, needs_quotes }))
    }
}

impl Hider<'_> {
    /// Hides the planned columns, and the values of `keys` within the other columns.
    pub fn search_columns(&mut self, line: &[u8], plan: &ColumnPlan, may_have_keys: bool) {
        if plan.hidden.is_empty() && !may_have_keys {
            return;
        }
        let keys = Wanted { keys: may_have_keys, ..Wanted::default() };
        let dialect = &plan.shape.dialect;
        let mut spans = std::mem::take(&mut self.column_spans);
        spans.clear();
        let has_good_quotes = dialect.split_spans(line, &mut spans).is_ok()
            && !(dialect.is_quoting() && is_cut_at_escaped_quote(line, &spans));
        if has_good_quotes && plan.shape.check_width(spans.len()).is_ok() {
            for (index, span) in spans.iter().enumerate() {
                let piece = content_of(line, span.clone(), dialect.is_quoting());
                let count = self.search.matches.len();
                if plan.hidden.binary_search(&index).is_err() {
                    self.search.run(&piece, keys);
                } else if !piece.span.is_empty() {
                    let found_by = FoundBy::Position(piece.container);
                    self.search.matches.push(Match::new(piece.span.clone(), found_by));
                }
                if plan.needs_quotes
                    && piece.container.is_none()
                    && self.search.matches.len() > count
                {
                    self.to_quote.push(piece.span);
                }
            }
        } else {
            // The values of a broken row are under the wrong names. Each missing column may have
            // moved the first private value to the left, and any delimiter may be part of it.
            self.search.run(&Piece::whole(line), keys);
            if let Some(first) = plan.hidden.first() {
                let names = plan.shape.names().map_or(0, <[_]>::len);
                let index = first.saturating_sub(names.saturating_sub(spans.len()));
                let start = spans.get(index).or(spans.last()).map_or(0, |span| span.start);
                self.search.matches.push(Match::new(start..line.len(), FoundBy::Search));
            }
        }
        self.column_spans = spans;
    }
}

/// Returns whether an entry of `keys` matches a column's name, in which spaces, `_` and `-` are
/// ignored.
pub fn matches_column(keys: &Keys, name: &str) -> bool {
    let joined: Vec<u8> = name.bytes().filter(|byte| !WORD_SEPARATORS.contains(byte)).collect();
    keys.matches(name.as_bytes()) || keys.matches(&joined)
}

/// Returns whether the line's writer has escaped a quote with a backslash, which CSV does not know.
/// In `"a\",b"`, that quote seems to end a column, and a later column is left with the true end.
#[inline]
fn is_cut_at_escaped_quote(line: &[u8], spans: &[Range<usize>]) -> bool {
    let columns = spans.iter().map(|span| &line[span.clone()]);
    let mut later = columns.skip_while(|column| !column.ends_with(br#"\""#)).skip(1);
    later.any(|column| column.ends_with(b"\"") && !column.trim_ascii_start().starts_with(b"\""))
}

/// Returns a column's value, without the spaces and quotes around it.
fn content_of(line: &[u8], span: Range<usize>, is_quoting: bool) -> Piece<'_> {
    let start = span.end - line[span.clone()].trim_ascii_start().len();
    let end = start + line[span].trim_ascii().len();
    let is_quoted = is_quoting && matches!(line[start..end], [b'"', .., b'"']);
    let span = if is_quoted { start + 1..end - 1 } else { start..end };
    Piece { line, span, container: is_quoted.then_some(Escaping::DoubledQuote), key: b"" }
}
