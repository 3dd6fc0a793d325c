//! Keeps the indexes that a source's steps have made of a batch's lines, so that a sink need not
//! scan those lines again.
//!
//! A line is looked up by where it lies in memory. The batch's bytes cannot change while they are
//! held here, so a line that is found is the very line that was indexed.

use std::ops::Range;

use bytes::Bytes;

use super::index::{Index, Node};

#[derive(Debug, Default)]
pub struct BatchIndex {
    /// The batch's data.
    data: Bytes,
    /// The lines that have an index, in their order in `data`.
    lines: Vec<Line>,
    /// The nodes of the lines. A batch that was worked on in pieces has a list for each piece.
    pieces: Vec<Vec<Node>>,
}

#[derive(Debug)]
struct Line {
    /// Where the line is in the batch's data.
    span: Range<usize>,
    piece: usize,
    /// Where the line's nodes are in the list of its piece.
    nodes: Range<usize>,
}

/// Collects the indexes of a batch while that batch is being built.
#[derive(Default)]
pub struct BatchIndexBuilder {
    lines: Vec<Line>,
    nodes: Vec<Node>,
}

impl BatchIndexBuilder {
    /// Adds the line at `span` of the batch's data, if `index` has read that line. `batch_bytes` is
    /// about the size that the batch will have.
    #[inline]
    pub fn push(&mut self, span: Range<usize>, index: &Index, batch_bytes: usize) {
        // A line of very many small values is left out, since its nodes would dwarf it.
        if index.nodes.is_empty() || size_of_val(&*index.nodes) > 4 * span.len() + 64 {
            return;
        }
        if self.lines.is_empty() {
            // The nodes of a usual log take about as much memory as its text.
            self.nodes.reserve(batch_bytes / size_of::<Node>() * 5 / 4);
        }
        let first = self.nodes.len();
        self.nodes.extend_from_slice(&index.nodes);
        self.lines.push(Line { span, piece: 0, nodes: first..self.nodes.len() });
    }

    /// Returns `None` if no line has an index.
    pub fn finish(self, data: &Bytes) -> Option<BatchIndex> {
        let Self { lines, nodes } = self;
        (!lines.is_empty()).then(|| BatchIndex { data: data.clone(), lines, pieces: vec![nodes] })
    }
}

impl BatchIndex {
    /// Joins the indexes of the pieces of `data`. Returns `None` unless `data` is exactly those
    /// pieces, one after the other.
    pub fn join(data: &Bytes, pieces: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        let mut whole = Self { data: data.clone(), ..Self::default() };
        let mut rest = &data[..];
        for piece in pieces {
            let piece = piece?;
            let offset = data.len() - rest.len();
            rest = rest.strip_prefix(&piece.data[..])?;
            whole.lines.extend(piece.lines.into_iter().map(|line| Line {
                span: offset + line.span.start..offset + line.span.end,
                piece: whole.pieces.len() + line.piece,
                nodes: line.nodes,
            }));
            whole.pieces.extend(piece.pieces);
        }
        rest.is_empty().then_some(whole)
    }

    /// Follows the lines into a copy of their batch. `moves` pairs each line of this index's batch,
    /// in order, with its copy in `data`. A line whose copy differs loses its nodes.
    pub fn move_to<'a>(
        self,
        data: &Bytes,
        moves: impl Iterator<Item = (&'a [u8], &'a [u8])>,
    ) -> Self {
        let mut old_lines = self.lines.into_iter().peekable();
        let mut lines = Vec::with_capacity(old_lines.len());
        for (old, new) in moves {
            if let Some(line) = old_lines.next_if(|line| line.span == span_in(&self.data, old))
                && old == new
            {
                lines.push(Line { span: span_in(data, new), ..line });
            }
        }
        Self { data: data.clone(), lines, pieces: self.pieces }
    }

    /// Returns whether `data` is the same memory as the indexed batch. An equal copy does not count,
    /// because lines are looked up by their address.
    pub fn is_of(&self, data: &[u8]) -> bool {
        std::ptr::eq(&self.data[..], data)
    }

    /// Returns the memory that the index and its batch take.
    pub fn size_bytes(&self) -> usize {
        let nodes: usize = self.pieces.iter().map(Vec::capacity).sum();
        self.data.len() + size_of_val(&*self.lines) + nodes * size_of::<Node>()
    }

    /// Gives `index` the nodes of `line`, and returns whether the line is one that has them. `next`
    /// remembers which line comes next, which spares a search while lines are asked for in order.
    #[inline]
    pub fn load(&self, line: &[u8], next: &mut usize, index: &mut Index) -> bool {
        let span = span_in(&self.data, line);
        if self.lines.get(*next).is_none_or(|known| known.span != span) {
            *next = self.lines.partition_point(|known| known.span.start < span.start);
        }
        let Some(known) = self.lines.get(*next).filter(|known| known.span == span) else {
            return false;
        };
        *next += 1;
        index.nodes.clear();
        index.nodes.extend_from_slice(&self.pieces[known.piece][known.nodes.clone()]);
        debug_assert!(index.agrees_with(line), "the nodes are those of this line");
        true
    }
}

/// Returns where a line lies in `data`. For a line that lies elsewhere, the span is outside `data`.
#[inline]
fn span_in(data: &[u8], line: &[u8]) -> Range<usize> {
    let start = line.as_ptr().addr().wrapping_sub(data.as_ptr().addr());
    start..start.wrapping_add(line.len())
}
