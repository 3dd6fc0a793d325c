//! Reads through the escapes of JSON, URLs and web servers, and leads back to the written bytes.

use std::ops::Range;

/// Enough for a URL within JSON within JSON.
const LAYERS_MAX: usize = 3;

/// A text with one layer of escapes decoded.
#[derive(Default)]
struct Layer {
    text: Vec<u8>,
    /// Each escape: where its value is in `text`, and where it is written in the layer above.
    escapes: Vec<(Range<usize>, Range<usize>)>,
}

/// Keeps its memory from one text to the next.
#[derive(Default)]
pub struct Layers {
    layers: [Layer; LAYERS_MAX],
    depth: usize,
}

impl Layers {
    /// Decodes for as long as that changes anything. Gives the depth, which is 0 for plain text.
    #[inline]
    pub fn decode(&mut self, written: &[u8]) -> usize {
        self.depth = 0;
        while self.depth < LAYERS_MAX {
            let (above, rest) = self.layers.split_at_mut(self.depth);
            if !rest[0].decode(above.last().map_or(written, |layer| &layer.text)) {
                break;
            }
            self.depth += 1;
        }
        self.depth
    }

    #[inline]
    pub fn text<'a>(&'a self, written: &'a [u8], depth: usize) -> &'a [u8] {
        self.layers[..depth].last().map_or(written, |layer| &layer.text)
    }

    /// Where a span of the text at `depth` is written. It cuts through no escape.
    pub fn written_span(&self, depth: usize, mut span: Range<usize>) -> Range<usize> {
        for layer in self.layers[..self.depth].iter().skip(depth) {
            span = translate(&layer.escapes, span, |(value, written)| (written, value));
        }
        for layer in self.layers[..self.depth].iter().rev() {
            span = translate(&layer.escapes, span, |(value, written)| (value, written));
        }
        span
    }
}

type Escape = (Range<usize>, Range<usize>);

/// Takes a span from one side of the escapes to the other, and widens it to whole ones.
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
    /// False if there is no escape.
    #[inline]
    fn decode(&mut self, written: &[u8]) -> bool {
        self.text.clear();
        self.escapes.clear();
        let mut copied = 0;
        for at in memchr::memchr2_iter(b'\\', b'%', written) {
            let escape = Some(&written[at..]).filter(|_| at >= copied).and_then(escape_at);
            let Some((value, len)) = escape else { continue };
            self.text.extend_from_slice(&written[copied..at]);
            let start = self.text.len();
            match value {
                Value::Byte(byte) => self.text.push(byte),
                Value::Char(it) => self.text.extend(it.encode_utf8(&mut [0; 4]).bytes()),
            }
            copied = at + len;
            self.escapes.push((start..self.text.len(), at..copied));
        }
        if copied > 0 {
            self.text.extend_from_slice(&written[copied..]);
        }
        copied > 0
    }
}

enum Value {
    Byte(u8),
    Char(char),
}

/// The value and length of the escape that `text` starts with.
fn escape_at(text: &[u8]) -> Option<(Value, usize)> {
    let hex = |span: Range<usize>| {
        let digit = |sum: u32, byte: &u8| Some(sum * 16 + char::from(*byte).to_digit(16)?);
        text.get(span)?.iter().try_fold(0, digit)
    };
    Some(match *text {
        [b'%', ..] => (Value::Byte(hex(1..3)? as u8), 3),
        [_, b'x', ..] => (Value::Byte(hex(2..4)? as u8), 4),
        [_, b'u', ..] => {
            let first = hex(2..6)? as u16;
            let second = hex(8..12).filter(|_| text[6..8] == *br"\u").map(|unit| unit as u16);
            let decoded = char::decode_utf16([first].into_iter().chain(second)).next()?;
            let decoded = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
            (Value::Char(decoded), 6 * decoded.len_utf16())
        }
        [_, letter, ..] => {
            let place = br#""\/bfnrt"#.iter().position(|known| *known == letter)?;
            (Value::Byte(b"\"\\/\x08\x0c\n\r\t"[place]), 2)
        }
        _ => return None,
    })
}
