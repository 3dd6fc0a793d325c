//! Decodes a text layer by layer, and maps positions in a layer back to the written bytes.

use std::ops::Range;

use super::escapes::{Decoded, ESCAPE_STARTS, Escaping, LAYERS_MAX};

/// A text with one layer of escapes decoded.
#[derive(Default)]
struct Layer {
    text: Vec<u8>,
    /// For each escape, the range of its value in `text`, and the range where it is written in the
    /// layer above.
    escapes: Vec<Escape>,
}

/// A text at each depth of decoding, where depth 0 is the text as it is written. The buffers are
/// reused for the next text.
#[derive(Default)]
pub struct Layers {
    layers: [Layer; LAYERS_MAX],
    /// The depth of the text itself. It is 1 if the JSON string or CSV column that holds the text
    /// has escapes of its own, and otherwise 0.
    pub base: usize,
    pub deepest: usize,
}

impl Layers {
    /// Decodes layer after layer, for as long as that changes anything. `container` is the escaping
    /// of the JSON string or CSV column that holds the text, which is decoded first and by itself.
    #[inline]
    pub fn decode(&mut self, written: &[u8], container: Option<Escaping>) {
        self.base = 0;
        self.deepest = 0;
        let is_quoted_column = container == Some(Escaping::DoubledQuote);
        if !is_quoted_column && !may_have_escapes(written) {
            return;
        }
        if container.is_some() {
            let first_byte = if is_quoted_column { b'"' } else { b'\\' };
            let starts = memchr::memchr_iter(first_byte, written);
            self.base = usize::from(self.layers[0].decode(written, starts));
        }
        self.deepest = self.base;
        while self.deepest < LAYERS_MAX {
            let (above, rest) = self.layers.split_at_mut(self.deepest);
            let text = above.last().map_or(written, |layer| &layer.text);
            if !rest[0].decode(text, escape_starts(text)) {
                break;
            }
            self.deepest += 1;
        }
    }

    #[inline]
    pub fn text<'a>(&'a self, written: &'a [u8], depth: usize) -> &'a [u8] {
        self.layers[..depth].last().map_or(written, |layer| &layer.text)
    }

    /// Maps a span from the text at one depth to the text at another, and widens it to whole
    /// escapes.
    pub fn map(&self, mut span: Range<usize>, from: usize, to: usize) -> Range<usize> {
        for layer in self.layers[..to].iter().skip(from) {
            span = translate(&layer.escapes, span, |(value, written)| (written, value));
        }
        for layer in self.layers[..from].iter().skip(to).rev() {
            span = translate(&layer.escapes, span, |(value, written)| (value, written));
        }
        span
    }

    /// Maps a span of the text at `depth` to the written bytes. The span is first taken down to the
    /// deepest layer, so that the result cuts through no escape.
    pub fn written_span(&self, depth: usize, span: Range<usize>) -> Range<usize> {
        self.map(self.map(span, depth, self.deepest), self.deepest, 0)
    }

    /// Returns whether a span of the text at `depth` is only a part of one escape, as the `20` of
    /// `%20` is.
    pub fn is_within_an_escape(&self, depth: usize, span: &Range<usize>) -> bool {
        let Some(below) = self.layers[..self.deepest].get(depth) else { return false };
        let before = below.escapes.partition_point(|(_, written)| written.start <= span.start);
        below.escapes[..before].last().is_some_and(|(_, written)| span.end <= written.end)
    }
}

#[inline]
pub fn may_have_escapes(text: &[u8]) -> bool {
    let [first, second, third] = ESCAPE_STARTS;
    memchr::memchr3(first, second, third, text).is_some()
}

#[inline]
fn escape_starts(text: &[u8]) -> impl Iterator<Item = usize> {
    let [first, second, third] = ESCAPE_STARTS;
    memchr::memchr3_iter(first, second, third, text)
}

type Escape = (Range<usize>, Range<usize>);

/// Maps a span from one side of the escapes to the other, and widens it to whole escapes.
fn translate(
    escapes: &[Escape],
    span: Range<usize>,
    sides: impl Fn(&Escape) -> (&Range<usize>, &Range<usize>),
) -> Range<usize> {
    let across = |at: usize, is_end: bool| {
        let before = escapes.partition_point(|escape| sides(escape).0.start < at);
        match escapes[..before].last().map(&sides) {
            None => at,
            Some((from, to)) if at >= from.end => to.end + (at - from.end),
            Some((_, to)) if is_end => to.end,
            Some((_, to)) => to.start,
        }
    };
    across(span.start, false)..across(span.end, true)
}

impl Layer {
    /// Decodes the escapes that begin at `starts`, and returns false if there are none.
    #[inline]
    fn decode(&mut self, written: &[u8], starts: impl Iterator<Item = usize>) -> bool {
        self.text.clear();
        self.escapes.clear();
        let mut copied = 0;
        for at in starts {
            if at < copied {
                // This byte is within the previous escape.
                continue;
            }
            let mut rest = written[at + 1..].iter().copied();
            let escaping = Escaping::starting_with(written[at]);
            let Some(decoded) = escaping.and_then(|kind| kind.decode(&mut rest)) else { continue };
            self.text.extend_from_slice(&written[copied..at]);
            let start = self.text.len();
            match decoded {
                Decoded::Byte(byte) => self.text.push(byte),
                Decoded::Char(character) => {
                    self.text.extend(character.encode_utf8(&mut [0; 4]).bytes())
                }
            }
            copied = written.len() - rest.len();
            self.escapes.push((start..self.text.len(), at..copied));
        }
        if copied > 0 {
            self.text.extend_from_slice(&written[copied..]);
        }
        copied > 0
    }
}
