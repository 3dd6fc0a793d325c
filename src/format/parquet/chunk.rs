//! Encodes one leaf column of a row group: its dictionary, if it has one, its pages of data, their
//! index, and its bloom filter.
//!
//! The library's column writer takes each text as a buffer of its own, which costs more than
//! parsing the line did. So the library writes only the pages' headers and the footer.

use std::borrow::Cow;
use std::io;

use bytes::Bytes;
use parquet::basic::{Encoding, PageType, Type as Physical};
use parquet::column::page::{CompressedPage, Page, PageWriteSpec, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats,
};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::dictionary::Dictionary;
use super::page::PageCells;
use super::page_codec::PageCodec;
use super::statistics::{extreme_texts, statistics};
use super::values::Values;
use super::{bloom, delta, hybrid, plain};
use crate::format::encoder::ColumnNulls;

/// An encoded column chunk, which is ready to be copied into the file.
pub struct Chunk {
    pub bytes: Bytes,
    pub summary: ColumnCloseResult,
    pub nulls: ColumnNulls,
}

/// What the config says about how one leaf is written.
#[derive(Clone, Copy)]
pub struct ChunkOptions {
    pub codec: PageCodec,
    pub allows_delta: bool,
    pub has_bloom_filter: bool,
}

/// The pages of a chunk so far, and what the footer will say of them.
struct Pages<'a> {
    leaf: &'a ColumnDescriptor,
    options: ChunkOptions,
    out: TrackedWrite<Vec<u8>>,
    uncompressed_bytes: usize,
    kinds: Vec<PageEncodingStats>,
    bounds: ColumnIndexBuilder,
    offsets: OffsetIndexBuilder,
    /// Values in the plain encoding, among which are the least and the greatest of every page.
    extremes: Vec<u8>,
}

impl Chunk {
    pub fn new(leaf: &ColumnDescPtr, values: Values, options: ChunkOptions) -> io::Result<Self> {
        let dictionary = Dictionary::of(&values.plain, leaf.physical_type());
        let mut pages = Pages::new(leaf, options);
        if let Some(Dictionary { values, len, .. }) = &dictionary {
            pages.write(values.clone(), |buf| Page::DictionaryPage {
                buf,
                num_values: *len,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            })?;
        }
        let data_offset = pages.out.bytes_written();
        let all_cells = PageCells::cut(leaf, &values);
        if let Some(dictionary) = &dictionary {
            pages.add_indices(&all_cells, dictionary)?;
        } else {
            pages.add_values(&all_cells, &values.plain)?;
        }

        let total = |count: fn(&PageCells) -> u32| all_cells.iter().map(count).sum::<u32>();
        let distinct = dictionary.as_ref().map_or(&values.plain, |it| &it.values);
        let Pages { out, uncompressed_bytes, kinds, bounds, offsets, extremes, .. } = pages;
        let bytes = Bytes::from(out.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(leaf.clone())
            .set_compression(options.codec.name)
            .set_encodings(kinds.iter().map(|it| it.encoding).chain([Encoding::RLE]).collect())
            .set_page_encoding_stats(kinds)
            .set_num_values(total(|it| it.cells).into())
            .set_dictionary_page_offset(dictionary.is_some().then_some(0))
            .set_statistics(statistics(leaf, &extremes, total(|it| it.nulls).into()))
            .set_data_page_offset(data_offset as i64)
            .set_total_uncompressed_size(uncompressed_bytes as i64)
            .set_total_compressed_size(bytes.len() as i64);
        let summary = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: total(|it| it.rows).into(),
            metadata: metadata.build()?,
            bloom_filter: options.has_bloom_filter.then(|| bloom::filter_of(leaf, distinct)),
            column_index: if bounds.valid() { Some(bounds.build()?) } else { None },
            offset_index: Some(offsets.build()),
        };
        Ok(Self { bytes, summary, nulls: values.nulls })
    }
}

impl<'a> Pages<'a> {
    fn new(leaf: &'a ColumnDescriptor, options: ChunkOptions) -> Self {
        Self {
            leaf,
            options,
            out: TrackedWrite::new(Vec::new()),
            uncompressed_bytes: 0,
            kinds: Vec::new(),
            bounds: ColumnIndexBuilder::new(leaf.physical_type()),
            offsets: OffsetIndexBuilder::new(),
            extremes: Vec::new(),
        }
    }

    /// Adds the pages of a chunk whose values are in a dictionary.
    fn add_indices(&mut self, pages: &[PageCells], dictionary: &Dictionary) -> io::Result<()> {
        let width = hybrid::width(dictionary.len - 1);
        let mut later = &dictionary.indices[..];
        for cells in pages {
            let indices;
            (indices, later) = later.split_at(cells.values());
            let mut data = Vec::new();
            cells.put_levels(self.leaf, &mut data);
            data.push(width as u8);
            hybrid::put(&mut data, indices, width);
            self.add_bounds(cells, &dictionary.values_at(self.leaf, indices));
            self.write_data(cells, data, Encoding::RLE_DICTIONARY)?;
        }
        Ok(())
    }

    /// Adds pages that hold their values, which are given as `Values::plain` has them. All the pages
    /// get the same encoding, as they do from other writers.
    fn add_values(&mut self, pages: &[PageCells], mut later: &[u8]) -> io::Result<()> {
        let physical = self.leaf.physical_type();
        let tries_delta =
            self.options.allows_delta && pages.iter().all(|it| it.values() >= delta::NUMBERS_MIN);
        let numbers = if tries_delta { delta::suitable_numbers(physical, later) } else { None };
        let mut values_before = 0;
        for cells in pages {
            let values;
            (values, later) = later.split_at(plain::len_of_first(self.leaf, later, cells.values()));
            let mut data = Vec::with_capacity(values.len() + cells.cells as usize / 2);
            cells.put_levels(self.leaf, &mut data);
            let mut encoding = Encoding::PLAIN;
            if let Some(numbers) = &numbers {
                encoding = Encoding::DELTA_BINARY_PACKED;
                delta::put(&mut data, &numbers[values_before..][..cells.values()]);
            } else if physical == Physical::BOOLEAN {
                hybrid::put_bits(&mut data, values.iter().map(|byte| u64::from(*byte)), 1);
            } else {
                data.extend_from_slice(values);
            }
            values_before += cells.values();
            self.add_bounds(cells, values);
            self.write_data(cells, data, encoding)?;
        }
        Ok(())
    }

    fn add_bounds(&mut self, cells: &PageCells, values: &[u8]) {
        let is_text = self.leaf.physical_type() == Physical::BYTE_ARRAY;
        let extremes: Cow<'_, [u8]> =
            if is_text { extreme_texts(values).into() } else { values.into() };
        let found = statistics(self.leaf, &extremes, cells.nulls.into());
        self.extremes.extend_from_slice(&extremes);
        let is_all_null = cells.values() == 0;
        let [least, greatest] = [found.min_bytes_opt(), found.max_bytes_opt()];
        // An index must have bounds for every page with values, and a NaN or an INT96 has none.
        if cells.rows == 0 || (least.is_none() && !is_all_null) {
            self.bounds.to_invalid();
        }
        let own = |bound: Option<&[u8]>| bound.unwrap_or_default().to_vec();
        self.bounds.append(is_all_null, own(least), own(greatest), cells.nulls.into());
    }

    fn write_data(
        &mut self,
        cells: &PageCells,
        data: Vec<u8>,
        encoding: Encoding,
    ) -> io::Result<()> {
        let written = self.write(data, |buf| Page::DataPage {
            buf,
            num_values: cells.cells,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;
        self.offsets.append_offset_and_size(written.offset as i64, written.compressed_size as i32);
        self.offsets.append_row_count(cells.rows.into());
        Ok(())
    }

    fn write(
        &mut self,
        content: Vec<u8>,
        page: impl FnOnce(Bytes) -> Page,
    ) -> io::Result<PageWriteSpec> {
        let len = content.len();
        let page = CompressedPage::new(page(self.options.codec.compress(content)?.into()), len);
        self.count(page.page_type(), page.encoding());
        let written = SerializedPageWriter::new(&mut self.out).write_page(page)?;
        self.uncompressed_bytes += written.uncompressed_size;
        Ok(written)
    }

    fn count(&mut self, page_type: PageType, encoding: Encoding) {
        match self.kinds.iter_mut().find(|it| it.page_type == page_type && it.encoding == encoding)
        {
            Some(kind) => kind.count += 1,
            None => self.kinds.push(PageEncodingStats { page_type, encoding, count: 1 }),
        }
    }
}
