//! Cuts a leaf's cells into pages, and encodes their levels.

use std::iter::repeat_n;

use parquet::schema::types::ColumnDescriptor;

use super::hybrid;
use super::values::Values;
use crate::format::columns::kind::Level;

/// A chunk gets a page for this many bytes of values. Smaller pages would compress less well,
/// and only unit tests want them.
const PAGE_BYTES_MIN: usize = if cfg!(test) { 2 << 10 } else { 64 << 10 };
/// Each page takes room in the file's index, so a chunk has no more than this.
const PAGES_MAX: usize = 16;

/// The cells of some whole rows, without their values.
#[derive(Default)]
pub struct PageCells {
    /// The cells' levels as runs.
    levels: Vec<(Level, u32)>,
    pub rows: u32,
    pub cells: u32,
    pub nulls: u32,
}

impl PageCells {
    /// Cuts the cells into pages with equal numbers of rows. There is at least one page.
    pub fn cut(leaf: &ColumnDescriptor, values: &Values) -> Vec<Self> {
        let row_starts = values.levels.iter().filter(|(level, _)| level.repeated == 0);
        let rows: u32 = row_starts.map(|(_, count)| count).sum();
        let page_count = (values.plain.len() / PAGE_BYTES_MIN).clamp(1, PAGES_MAX);
        let page_rows = rows.div_ceil(page_count as u32);
        let defined_max = leaf.max_def_level();
        let mut pages = Vec::new();
        let mut page = Self::default();
        for &(level, mut left) in &values.levels {
            let starts_rows = level.repeated == 0;
            while left > 0 {
                if starts_rows && page.rows == page_rows {
                    pages.push(std::mem::take(&mut page));
                }
                let count = if starts_rows { left.min(page_rows - page.rows) } else { left };
                page.levels.push((level, count));
                page.cells += count;
                page.rows += count * u32::from(starts_rows);
                page.nulls += count * u32::from(level.defined < defined_max);
                left -= count;
            }
        }
        pages.push(page);
        pages
    }

    /// Returns the number of cells that are not null.
    pub fn values(&self) -> usize {
        (self.cells - self.nulls) as usize
    }

    /// Appends the levels, with which a page begins.
    pub fn put_levels(&self, leaf: &ColumnDescriptor, out: &mut Vec<u8>) {
        self.put_level(out, |level| level.repeated, leaf.max_rep_level());
        self.put_level(out, |level| level.defined, leaf.max_def_level());
    }

    /// Appends one kind of level, after its length. Levels that can only be zero are left out.
    fn put_level(&self, out: &mut Vec<u8>, pick: impl Fn(Level) -> i16, greatest: i16) {
        if greatest == 0 {
            return;
        }
        let mut encoded = Vec::new();
        let width = hybrid::width(greatest as u32);
        if let &[(level, count)] = &self.levels[..] {
            hybrid::put_run(&mut encoded, pick(level) as u32, count as usize, width);
        } else {
            let mut each = Vec::with_capacity(self.cells as usize);
            for &(level, count) in &self.levels {
                each.extend(repeat_n(pick(level) as u32, count as usize));
            }
            hybrid::put(&mut encoded, &each, width);
        }
        out.extend_from_slice(&(encoded.len() as u32).to_le_bytes());
        out.extend_from_slice(&encoded);
    }
}
