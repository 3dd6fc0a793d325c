//! Searches one piece of text, in each of its layers of escapes, and collects what is to be hidden.

use std::ops::Range;

use super::census::Census;
use super::detect::Kind;
use super::escapes::{Escaping, LAYERS_MAX};
use super::keys::KeyBuffers;
use super::layers::Layers;
use super::rules::Redact;
use crate::fields::pattern::{Budget, GaveUp, Groups, Pattern, Searcher};

/// A span of the written line that is to be hidden.
pub struct Match {
    pub span: Range<usize>,
    pub found_by: FoundBy,
    /// The span of a quote in the line, which is written on both sides of the stand-in. It is empty
    /// for most matches.
    pub quote: Range<usize>,
}

/// What has found a match, which decides its label and the text that is hashed.
#[derive(Clone, Copy)]
pub enum FoundBy {
    Kind(Kind),
    /// A pattern or a key. The value is hashed with all its escapes decoded.
    Search,
    /// A key in a URL's query. The value is hashed as for `Search`, with a space for each `+`.
    Query,
    /// An entry of `fields` or `columns`. Only the escapes of the string or column are decoded.
    Position(Option<Escaping>),
}

/// A part of a line that is searched by itself.
pub struct Piece<'a> {
    pub line: &'a [u8],
    pub span: Range<usize>,
    /// The escaping of the JSON string or CSV column that holds the piece.
    pub container: Option<Escaping>,
    /// The name of the JSON field that holds the piece, or else nothing.
    pub key: &'a [u8],
}

/// Which of the searches to run on a piece.
#[derive(Clone, Copy, Default)]
pub struct Wanted<'a> {
    pub kinds: bool,
    pub keys: bool,
    /// The line's budget for `patterns`, if they are wanted.
    pub patterns: Option<&'a Budget>,
}

/// The searchers and buffers of a `Redact`, with the matches in the line so far.
pub struct Search<'r> {
    rules: &'r Redact,
    patterns: Vec<Searcher<'r>>,
    key_buffers: KeyBuffers,
    layers: Layers,
    pub matches: Vec<Match>,
    /// Whether a pattern has given up, in which case its whole piece is hidden.
    pub has_given_up: bool,
    /// For each pattern, whether it has found anything since the caller cleared this list.
    pub pattern_hits: Vec<bool>,
}

impl Match {
    pub fn new(span: Range<usize>, found_by: FoundBy) -> Self {
        Self { span, found_by, quote: 0..0 }
    }
}

impl<'a> Piece<'a> {
    pub fn whole(line: &'a [u8]) -> Self {
        Self { line, span: 0..line.len(), container: None, key: b"" }
    }
}

impl<'r> Search<'r> {
    pub fn new(rules: &'r Redact) -> Self {
        Self {
            rules,
            patterns: rules.patterns.iter().map(Pattern::searcher).collect(),
            key_buffers: KeyBuffers::default(),
            layers: Layers::default(),
            matches: Vec::new(),
            has_given_up: false,
            pattern_hits: vec![false; rules.patterns.len()],
        }
    }

    /// Searches a piece, unless it cannot hold anything that is wanted.
    #[inline(always)]
    pub fn run(&mut self, piece: &Piece<'_>, mut wanted: Wanted<'_>) {
        let mut census = Census::default();
        wanted.kinds &= !self.rules.kinds.is_empty();
        if wanted.kinds {
            census = Census::of_span(piece.line, piece.span.clone());
            // A doubled quote is not counted as an escape, since decoding it changes no count.
            wanted.kinds = census.may_have_escapes() | census.may_have_any_kind();
        }
        if wanted.kinds || wanted.keys || (wanted.patterns.is_some() && !self.patterns.is_empty()) {
            self.search_layers(piece, wanted, census);
        }
    }

    /// Does the work of `run`. If kinds are wanted, `census` is that of the piece as it is written.
    fn search_layers(&mut self, piece: &Piece<'_>, wanted: Wanted<'_>, census: Census) {
        let written = &piece.line[piece.span.clone()];
        self.layers.decode(written, piece.container);
        if wanted.kinds {
            let mut censuses = [census; LAYERS_MAX + 1];
            for (depth, census) in censuses[..=self.layers.deepest].iter_mut().enumerate().skip(1) {
                *census = Census::of(self.layers.text(written, depth));
            }
            for &kind in &self.rules.kinds {
                self.find_kind(piece, kind, &censuses);
            }
        }
        let Self { layers, matches, .. } = self;
        let in_line = |depth, span| span_in_line(piece, layers, depth, span);
        if wanted.keys
            && let Some(keys) = &self.rules.keys
        {
            keys.find_values(written, layers, &mut self.key_buffers, |value| {
                if !value.span.is_empty() {
                    let span = in_line(layers.base, value.span);
                    let quote = in_line(layers.base, value.quote);
                    let found_by = if value.is_in_query { FoundBy::Query } else { FoundBy::Search };
                    matches.push(Match { span, found_by, quote });
                }
            });
        }
        let Some(budget) = wanted.patterns else { return };
        for (searcher, has_hit) in self.patterns.iter_mut().zip(&mut self.pattern_hits) {
            for depth in layers.base..=layers.deepest {
                let visit = |whole, groups: &Groups| {
                    let span = groups[1..].iter().flatten().next().cloned().unwrap_or(whole);
                    if !span.is_empty() && !layers.is_within_an_escape(depth, &span) {
                        matches.push(Match::new(in_line(depth, span), FoundBy::Search));
                        *has_hit = true;
                    }
                    Ok::<_, GaveUp>(())
                };
                if searcher.each(layers.text(written, depth), budget, visit).is_err() {
                    self.has_given_up = true;
                    matches.push(Match::new(piece.span.clone(), FoundBy::Search));
                }
            }
        }
    }

    /// Looks for one kind in each layer, since the `%41` of `LIKE '%4111…` is no escape. Where two
    /// layers show the same value, the deeper one has its true bounds, so that the `n` of
    /// `\nbob@example.com` is kept.
    #[inline]
    fn find_kind(&mut self, piece: &Piece<'_>, kind: Kind, censuses: &[Census]) {
        let Self { layers, matches, .. } = self;
        let written = &piece.line[piece.span.clone()];
        let first = matches.len();
        for depth in (layers.base..=layers.deepest).rev() {
            if !censuses[depth].may_have(kind, layers.text(written, depth)) {
                continue;
            }
            let deeper = first..matches.len();
            matches[deeper.clone()].sort_unstable_by_key(|found| found.span.end);
            kind.find(layers.text(written, depth), piece.key, |span| {
                let decoded = layers.map(span.clone(), depth, layers.deepest);
                // The `%ad` of `%adam@example.com` decodes to a byte that is not text, so it is
                // no escape, and the match in this layer counts as well as the deeper one.
                let first_byte = layers.text(written, layers.deepest)[decoded.start];
                let starts_as_text =
                    first_byte.is_ascii_graphic() || first_byte.is_ascii_whitespace();
                let span = span_in_line(piece, layers, depth, span);
                let deeper = &matches[deeper.clone()];
                let next = deeper.partition_point(|found| found.span.end < span.end);
                let is_known = deeper.get(next).is_some_and(|found| found.span.start < span.end);
                if !(is_known && starts_as_text) {
                    matches.push(Match::new(span, FoundBy::Kind(kind)));
                }
            });
        }
    }

    /// Sorts the matches, and joins those that overlap.
    pub fn merge(&mut self) {
        self.matches.sort_by_key(|found| (found.span.start, std::cmp::Reverse(found.span.end)));
        self.matches.dedup_by(|next, kept| {
            let overlaps = next.span.start < kept.span.end;
            if overlaps {
                kept.span.end = kept.span.end.max(next.span.end);
            }
            if next.span == kept.span && kept.quote.is_empty() {
                kept.quote = next.quote.clone();
            }
            overlaps
        });
    }

    /// Returns the value of a match, with its escapes decoded.
    pub fn decoded<'a>(&'a mut self, written: &'a [u8], found_by: FoundBy) -> &'a [u8] {
        if let FoundBy::Position(container) = found_by {
            self.layers.decode(written, container);
            return self.layers.text(written, self.layers.base);
        }
        self.layers.decode(written, None);
        self.layers.text(written, self.layers.deepest)
    }
}

fn span_in_line(
    piece: &Piece<'_>,
    layers: &Layers,
    depth: usize,
    span: Range<usize>,
) -> Range<usize> {
    let Range { start, end } = layers.written_span(depth, span);
    piece.span.start + start..piece.span.start + end
}
